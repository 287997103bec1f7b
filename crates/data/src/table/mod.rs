//! Tables: named columns of one length, whose cells may be missing.

pub mod arrow;
mod column;
pub mod ipc;
pub mod parquet;
mod sheet;
mod times;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use bytes::Bytes;
use miniptx::{ArrayInfo, DType};

use self::column::Column;
pub use self::column::{Cells, Kind};
pub use self::sheet::{Kept, Part, Sheet};
use crate::csv::Text;
use crate::error::{excerpt, listed};
use crate::format::Format;
use crate::{Array, Decimal, Error, Progress, Result};

type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + Send + 'a>;

pub struct Table {
    path: PathBuf,
    pub(crate) names: Vec<String>,
    pub(crate) contents: Contents,
    /// Known once any columns have been read.
    rows: OnceLock<usize>,
}

pub(crate) enum Contents {
    Text(Text),
    Parquet(parquet::File),
    Ipc(ipc::File),
}

impl Table {
    /// The `wanted` names help to find the header of a text file.
    pub(crate) fn open(
        path: &Path,
        format: Format,
        bytes: Bytes,
        wanted: &[&str],
        decimal: Option<Decimal>,
    ) -> Result<Table> {
        let names = |schema: &SchemaRef| schema.fields().iter().map(|field| field.name().trim().to_owned()).collect();
        let (names, contents) = match format {
            Format::Parquet => {
                parquet::File::open(bytes).map(|file| (names(file.schema()), Contents::Parquet(file)))?
            }
            Format::Csv => Text::open(bytes, wanted, decimal).map(|text| (text.names.clone(), Contents::Text(text)))?,
            _ => ipc::File::open(bytes, format).map(|file| (names(&file.schema), Contents::Ipc(file)))?,
        };
        Ok(Table { path: path.into(), names, contents, rows: OnceLock::new() })
    }

    /// Where no column has exactly this name, one in another case will do.
    pub(crate) fn position(&self, wanted: &str) -> Result<usize> {
        let is_exact = self.names.iter().any(|name| name == wanted);
        let matches = |name: &str| if is_exact { name == wanted } else { name.to_lowercase() == wanted.to_lowercase() };
        let mut found = (0..self.names.len()).filter(|&position| matches(&self.names[position]));
        match (found.next(), found.next()) {
            (Some(position), None) => Ok(position),
            (Some(first), Some(second)) => Err(Error::new(
                "column",
                format!("its columns {} and {} are both named `{}`", first + 1, second + 1, excerpt(wanted)),
            )
            .help("rename one of them")),
            _ => Err(Error::new("column", format!("it has no column `{}`", excerpt(wanted))).help(self.hint(wanted))),
        }
    }

    fn hint(&self, wanted: &str) -> String {
        let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        match (self.names.iter().find(|name| letters(name) == letters(wanted)), &self.contents) {
            (_, Contents::Text(text)) if !text.has_header() => "its first row holds numbers, not names".into(),
            (Some(name), _) => format!("write `{}`, with the backticks if it is not a plain name", excerpt(name)),
            _ if self.names.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER)) => {
                format!("its header is not UTF-8, and reads {}; save the file as UTF-8", listed(&self.names))
            }
            _ => format!("its columns are {}; give any other input as NAME=VALUE", listed(&self.names)),
        }
    }

    /// The columns at these distinct `positions`, in one pass over the file.
    pub(crate) fn read(&self, positions: &[usize], progress: Progress) -> Result<Vec<Array>> {
        let column = |&position: &usize| Column::new(&self.names[position], positions.len());
        let mut columns = positions.iter().map(column).collect::<Result<Vec<_>>>()?;
        let mut rows = 0;
        let take = |count: usize, part: Vec<Cells>, done: f64| {
            rows += count;
            progress("reading", done);
            columns.iter_mut().zip(part).try_for_each(|(column, cells)| column.append(cells))
        };
        match &self.contents {
            Contents::Text(text) => text.read(positions, take)?,
            Contents::Parquet(file) => file.read(positions, take)?,
            Contents::Ipc(file) => file.read(positions, take)?,
        }
        self.rows.get_or_init(|| rows);
        columns.into_iter().map(Column::finish).collect()
    }

    /// Its only column, or else all of them as a matrix.
    pub(crate) fn whole(&self, progress: Progress) -> Result<Array> {
        let labels = self.row_labels();
        let all: Vec<_> = (0..self.names.len()).filter(|&column| !labels.contains(&self.names[column])).collect();
        let pick = || format!("write FILE:KEY for one of the columns {}", listed(&self.names));
        let mut columns =
            self.read(&all, progress).map_err(|error| if all.len() > 1 { error.help(pick()) } else { error })?;
        if columns.len() == 1 {
            return Ok(columns.remove(0));
        }
        let mut joined = Column::new("all", 1)?;
        let (rows, dtypes) = (self.rows(), columns.iter().map(Array::dtype));
        let fit_i64 = |dtype: DType| !dtype.is_float() && dtype != DType::U64;
        let dtype = dtypes
            .reduce(|a, b| match a == b {
                true => a,
                false if fit_i64(a) && fit_i64(b) => DType::I64,
                false => DType::F64,
            })
            .ok_or_else(|| Error::format("it has no columns"))?;
        for column in &columns {
            for start in (0..rows).step_by(1 << 16) {
                joined.append(Cells::of_elements(
                    dtype,
                    (start..rows.min(start + (1 << 16))).map(|row| column.get(&[row])),
                ))?;
            }
        }
        Ok(by_columns(joined.finish()?, [rows, columns.len()]))
    }

    /// The columns in which pandas has stored its index.
    fn row_labels(&self) -> Vec<String> {
        let schema = match &self.contents {
            Contents::Text(_) => return Vec::new(),
            Contents::Parquet(file) => file.schema(),
            Contents::Ipc(file) => &file.schema,
        };
        let notes = schema.metadata().get("pandas").and_then(|text| serde_json::from_str(text).ok());
        let notes: serde_json::Value = notes.unwrap_or_default();
        notes["index_columns"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|name| name.as_str().map(Into::into))
            .collect()
    }

    pub(crate) fn rows(&self) -> usize {
        *self.rows.get().expect("a table is handed out once it has been read")
    }

    /// Says that `error` is about this file, though another is being written.
    pub(crate) fn blame(&self, error: Error) -> Error {
        error.during("read", &self.path)
    }
}

/// The vector `array` as a column-major matrix.
fn by_columns(array: Array, shape: [usize; 2]) -> Array {
    let step = array.layout.strides[0];
    let (shape_of_all, strides) = (shape[..].into(), [step, step * shape[0] as isize][..].into());
    let missing = array.missing.map(|missing| by_columns(*missing, shape).into());
    Array { bytes: array.bytes, layout: ArrayInfo { shape: shape_of_all, strides, ..array.layout }, missing }
}
