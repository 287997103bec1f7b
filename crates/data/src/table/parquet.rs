//! Parquet. Row groups are decoded and encoded in parallel, and kept columns are copied without decoding.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Schema, SchemaRef};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ArrowSchemaConverter, ProjectionMask, add_encoded_arrow_schema_to_metadata};
use parquet::basic::Compression;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::{ColumnPath, Type, TypePtr};

use super::{Batches, Cells, Contents, Kept, Part, Sheet, arrow, times};
use crate::error::decode;
use crate::parallel::in_order;
use crate::{Error, Named, Result};

const ROWS_PER_BATCH: usize = 1 << 16;
const CELLS_PER_GROUP: usize = 1 << 19;

pub struct File {
    bytes: Bytes,
    metadata: ArrowReaderMetadata,
}

impl File {
    pub fn open(bytes: Bytes) -> Result<File> {
        let metadata = decode(|| ArrowReaderMetadata::load(&bytes, Default::default()).map_err(Error::damaged))?;
        let Some(schema) = times::with_long_range(metadata.schema(), metadata.parquet_schema()) else {
            return Ok(File { bytes, metadata });
        };
        let options = ArrowReaderOptions::new().with_schema(schema);
        let metadata = ArrowReaderMetadata::try_new(metadata.metadata().clone(), options).map_err(Error::damaged)?;
        Ok(File { bytes, metadata })
    }

    pub fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    fn groups(&self) -> &[RowGroupMetaData] {
        self.metadata.metadata().row_groups()
    }

    fn decode(&self, groups: Vec<usize>, columns: ProjectionMask) -> Result<Batches<'static>> {
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.bytes.clone(), self.metadata.clone());
        let builder = builder.with_row_groups(groups).with_projection(columns).with_batch_size(ROWS_PER_BATCH);
        decode(|| builder.build().map(arrow::guarded).map_err(Error::damaged))
    }

    pub fn batches(&self) -> Result<Batches<'static>> {
        self.decode((0..self.groups().len()).collect(), ProjectionMask::all())
    }

    /// Gives `take` each part's number of rows, its cells of the `columns`, and the fraction that is done.
    pub fn read(&self, columns: &[usize], mut take: impl FnMut(usize, Vec<Cells>, f64) -> Result<()>) -> Result<()> {
        // A table without rows still has types.
        take(0, arrow::cells(&RecordBatch::new_empty(self.schema().clone()), columns.iter().copied())?, 0.0)?;
        // A batch has its columns in the order of the file.
        let mut sorted = columns.to_vec();
        sorted.sort_unstable();
        let in_batch = || columns.iter().map(|column| sorted.partition_point(|other| other < column));
        let wanted = ProjectionMask::roots(self.metadata.parquet_schema(), sorted.iter().copied());
        let decode_group = |group: usize| {
            let part = |batch: Result<RecordBatch>| {
                batch.and_then(|batch| Ok((batch.num_rows(), arrow::cells(&batch, in_batch())?)))
            };
            let parts = self.decode(vec![group], wanted.clone())?.map(part).collect::<Result<Vec<_>>>()?;
            if parts.iter().map(|part| part.0 as i64).sum::<i64>() != self.groups()[group].num_rows() {
                return Err(Error::damaged(format!(
                    "row group {group} has another number of rows than the footer says"
                )));
            }
            Ok((group, parts))
        };
        in_order(0..self.groups().len(), decode_group, |(group, parts)| {
            let done = (group + 1) as f64 / self.groups().len() as f64;
            parts.into_iter().try_for_each(|(rows, cells)| take(rows, cells, done))
        })
    }

    fn copy_group<W: Write + Send>(
        &self,
        group: usize,
        to: &mut SerializedRowGroupWriter<W>,
    ) -> Result<(), ParquetError> {
        let group = &self.groups()[group];
        group.columns().iter().try_for_each(|chunk| {
            let (bytes_written, rows_written) = (chunk.compressed_size() as u64, group.num_rows() as u64);
            let (metadata, bloom_filter, column_index, offset_index) = (chunk.clone(), None, None, None);
            let chunk =
                ColumnCloseResult { bytes_written, rows_written, metadata, bloom_filter, column_index, offset_index };
            to.append_column(&self.bytes, chunk)
        })
    }
}

fn failed(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) => io::Error::other(cause).into(),
        other => Error::format(other),
    }
}

/// Encodes row groups of one schema.
struct Encoder {
    schema: SchemaRef,
    root: TypePtr,
    factory: ArrowRowGroupWriterFactory,
}

impl Encoder {
    fn new(schema: SchemaRef, properties: Arc<WriterProperties>) -> Result<Encoder, ParquetError> {
        let root = ArrowSchemaConverter::new().convert(&schema)?.root_schema_ptr();
        let model = SerializedFileWriter::new(io::sink(), root.clone(), properties)?;
        Ok(Encoder { factory: ArrowRowGroupWriterFactory::try_new(&model, schema.clone())?, schema, root })
    }

    fn encode(&self, arrays: &[ArrayRef]) -> Result<Vec<ArrowColumnChunk>, ParquetError> {
        let (mut writers, mut chunks) = (self.factory.create_column_writers(0)?.into_iter(), Vec::new());
        for (field, array) in self.schema.fields().iter().zip(arrays) {
            for (leaf, mut writer) in compute_leaves(field, array)?.iter().zip(&mut writers) {
                writer.write(leaf)?;
                chunks.push(writer.close()?);
            }
        }
        Ok(chunks)
    }
}

pub fn write(out: impl Write + Send, sheet: &Sheet) -> Result<()> {
    let (schema, arrays) = sheet.as_arrow()?;
    let copied =
        sheet.kept.and_then(|table| if let Contents::Parquet(file) = &table.contents { Some(file) } else { None });
    let schema = if copied.is_some() { schema } else { times::storable_schema(&schema)? };
    // Computed numbers seldom repeat, so a dictionary of them only takes time.
    let plain = sheet.columns.iter().map(|column| ColumnPath::new(vec![column.name.clone()]));
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk);
    let notes = copied.and_then(|file| file.metadata.metadata().file_metadata().key_value_metadata().cloned());
    let properties = properties.set_key_value_metadata(notes).set_offset_index_disabled(true);
    let mut properties =
        plain.fold(properties, |properties, path| properties.set_column_dictionary_enabled(path, false)).build();
    add_encoded_arrow_schema_to_metadata(&schema, &mut properties);
    let properties = Arc::new(properties);

    let encoded = if copied.is_some() { Arc::new(Schema::new(sheet.new_fields().collect::<Vec<_>>())) } else { schema };
    let encoder = Encoder::new(encoded, properties.clone()).map_err(failed)?;
    let old_fields = copied.map_or(&[][..], |file| file.metadata.parquet_schema().root_schema().get_fields());
    let root = Type::group_type_builder("schema").with_fields([old_fields, encoder.root.get_fields()].concat()).build();
    let mut writer = SerializedFileWriter::new(out, Arc::new(root.map_err(failed)?), properties).map_err(failed)?;

    let encode = |columns: &[Named], part: Part| {
        let storable: Vec<_> = arrays(columns, part)?.iter().map(times::storable).collect::<Result<_>>()?;
        encoder.encode(&storable).map_err(failed)
    };
    let mut add_group = |chunks: Vec<ArrowColumnChunk>| {
        let number = writer.flushed_row_groups().len();
        let mut group = writer.next_row_group()?;
        copied.map(|file| file.copy_group(number, &mut group)).transpose()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close().map(drop)
    };
    let add_group = |chunks| decode(|| add_group(chunks).map_err(failed));
    match copied {
        Some(file) => {
            let parts = file.groups().iter().map(|group| Ok((group.num_rows() as usize, Kept::Nothing)));
            sheet.write_these(parts, encode, add_group)?
        }
        None => sheet.write_parts(CELLS_PER_GROUP, encode, add_group)?,
    }
    writer.close().map(drop).map_err(failed)
}
