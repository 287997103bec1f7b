//! Results as the columns of a table, after any that are kept from another.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema, SchemaRef};

use super::{Contents, Kind, Table, arrow};
use crate::output::Expected;
use crate::parallel::in_order;
use crate::{Error, Named, Progress, Result};

/// A spreadsheet takes no more.
const MOST_COLUMNS: usize = 16_384;

type ToArrays<'a> = Box<dyn Fn(&[Named], Part) -> Result<Vec<ArrayRef>> + Sync + 'a>;

pub struct Sheet<'a> {
    /// Vectors of one length.
    pub columns: Vec<Named>,
    pub kept: Option<&'a Table>,
    rows: usize,
    progress: Progress<'a>,
}

/// Rows that are encoded together.
pub struct Part {
    pub rows: Range<usize>,
    pub kept: Kept,
}

pub enum Kept {
    Nothing,
    /// Where the rows are in the text.
    Text(Range<usize>),
    Batch(RecordBatch),
}

fn column_names(name: &str, shape: &[usize]) -> Vec<String> {
    shape.get(1).map_or(vec![name.into()], |&width| (0..width).map(|column| format!("{name}_{column}")).collect())
}

impl<'a> Sheet<'a> {
    pub fn check(results: &[Expected], kept: Option<&Table>) -> Result<()> {
        let mut rows = kept.map(Table::rows);
        let mut names: HashSet<String> = kept.iter().flat_map(|table| table.names.clone()).collect();
        for Expected { name, layout } in results {
            if !matches!(layout.shape[..], [] | [_] | [_, 1..=MOST_COLUMNS]) {
                return Err(Error::format(format!("`{name}` has the shape {:?}", layout.shape))
                    .help(format!("a table holds numbers, vectors, and matrices of 1 to {MOST_COLUMNS} columns")));
            }
            if let Some(&own) = layout.shape.first()
                && let others = *rows.get_or_insert(own)
                && own != others
            {
                return Err(Error::format(format!("`{name}` has {own} rows, but the other columns have {others}"))
                    .help("`pad` it, or write it to a file of its own"));
            }
            if let Some(taken) = column_names(name, &layout.shape).into_iter().find(|name| !names.insert(name.clone()))
            {
                return Err(Error::new("column", format!("the table already has a column `{taken}`"))
                    .help("give the result a name of its own, as in \"total = a + b; total\""));
            }
        }
        Ok(())
    }

    /// The `results` have passed [`Sheet::check`]. A number is repeated in every row.
    pub fn new(results: &[Named], kept: Option<&'a Table>, progress: Progress<'a>) -> Sheet<'a> {
        let length = || results.iter().find_map(|result| result.array.shape().first().copied()).unwrap_or(1);
        let rows = kept.map_or_else(length, Table::rows);
        let mut columns = Vec::new();
        for Named { name, array } in results {
            let names = column_names(name, array.shape()).into_iter().enumerate();
            columns.extend(names.map(|(column, name)| Named { name, array: array.column(&[0, column], rows) }));
        }
        Sheet { columns, kept, rows, progress }
    }

    /// Runs `encode` on parts of about `cells` cells, or on those of the kept table, and `write`s the outcomes in order.
    pub fn write_parts<T: Send>(
        &self,
        cells: usize,
        encode: impl Fn(&[Named], Part) -> Result<T> + Sync,
        write: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let (rows, step) = (self.rows, (cells / self.columns.len()).max(1));
        let batch = |batch: Result<RecordBatch>| batch.map(|batch| (batch.num_rows(), Kept::Batch(batch)));
        let parts: Box<dyn Iterator<Item = _> + Send> = match self.kept.map(|table| &table.contents) {
            None => Box::new((0..rows).step_by(step).map(|start| Ok((step.min(rows - start), Kept::Nothing)))),
            Some(Contents::Text(text)) => Box::new(text.parts().map(|(count, bytes)| Ok((count, Kept::Text(bytes))))),
            Some(Contents::Parquet(file)) => Box::new(file.batches()?.map(batch)),
            Some(Contents::Ipc(file)) => Box::new(file.batches()?.map(batch)),
        };
        self.write_these(parts, encode, write)
    }

    /// Like [`Sheet::write_parts`], given the number of rows in each part.
    pub fn write_these<T: Send>(
        &self,
        parts: impl Iterator<Item = Result<(usize, Kept)>> + Send,
        encode: impl Fn(&[Named], Part) -> Result<T> + Sync,
        mut write: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let (columns, table, total, mut end) = (&self.columns, self.kept, self.rows, 0);
        let placed = parts.map(|part| {
            let (count, kept) =
                part.map_err(|error| table.into_iter().fold(error, |error, table| table.blame(error)))?;
            end += count;
            (end <= total)
                .then(|| Part { rows: end - count..end, kept })
                .ok_or_else(|| Error::damaged("the input's columns differ in length"))
        });
        let work = |part: Result<Part>| part.and_then(|part| Ok((part.rows.end, encode(columns, part)?)));
        in_order(placed, work, |(end, encoded)| {
            (self.progress)("writing", end as f64 / total.max(1) as f64);
            write(encoded)
        })
    }

    /// The fields of the results alone.
    pub fn new_fields(&self) -> impl Iterator<Item = Field> {
        self.columns.iter().map(|Named { name, array }| Field::new(name, arrow::data_type(array.dtype()), true))
    }

    /// The schema, and what gives a part's columns in it.
    pub fn as_arrow(&self) -> Result<(SchemaRef, ToArrays<'a>)> {
        let mut text = None;
        let kept = match self.kept.map(|table| &table.contents) {
            None => Schema::empty(),
            Some(Contents::Text(file)) => {
                let (_, kinds) = text.insert((file, file.kinds()?));
                let data_type = |kind: &Option<Kind>| {
                    kind.map_or(arrow_schema::DataType::Utf8, |kind| arrow::data_type(kind.dtype()))
                };
                Schema::new(
                    file.names
                        .iter()
                        .zip(&*kinds)
                        .map(|(name, kind)| Field::new(name, data_type(kind), true))
                        .collect::<Vec<_>>(),
                )
            }
            Some(Contents::Parquet(file)) => (**file.schema()).clone(),
            Some(Contents::Ipc(file)) => (*file.schema).clone(),
        };
        let fields: Vec<_> = kept.fields.iter().cloned().chain(self.new_fields().map(Arc::new)).collect();
        let arrays = move |columns: &[Named], part: Part| {
            let mut arrays = match (part.kept, &text) {
                (Kept::Text(bytes), Some((file, kinds))) => file.as_arrow(bytes, kinds)?,
                (Kept::Batch(batch), _) => batch.columns().into(),
                _ => Vec::new(),
            };
            arrays.extend(columns.iter().map(|column| arrow::from_column(&column.array, part.rows.clone())));
            Ok(arrays)
        };
        Ok((Arc::new(Schema::new_with_metadata(fields, kept.metadata)), Box::new(arrays)))
    }
}
