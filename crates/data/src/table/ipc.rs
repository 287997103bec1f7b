//! Arrow's own format, as a file (also known as Feather) or as a stream.

use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::{ArrowError, SchemaRef};
use bytes::Bytes;

use super::{Batches, Cells, Sheet, arrow};
use crate::error::decode;
use crate::format::Format;
use crate::{Error, Result};

const CELLS_PER_BATCH: usize = 1 << 18;

/// A stream that was not cut short ends so.
const END_OF_STREAM: &[u8] = b"\xff\xff\xff\xff\0\0\0\0";

pub struct File {
    bytes: Bytes,
    format: Format,
    pub schema: SchemaRef,
}

/// Arrow's readers do not say how far they are, so this counts the bytes that they read.
struct Counted(Cursor<Bytes>, Arc<AtomicUsize>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| _ = self.1.fetch_add(count, Relaxed))
    }
}

impl Seek for Counted {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

fn reader(
    bytes: &Bytes,
    format: Format,
    columns: Option<Vec<usize>>,
    count: Arc<AtomicUsize>,
) -> Result<Box<dyn RecordBatchReader + Send>> {
    let cursor = Counted(Cursor::new(bytes.clone()), count);
    decode(|| match format {
        Format::ArrowFile => Ok(Box::new(FileReader::try_new(cursor, columns).map_err(Error::damaged)?)
            as Box<dyn RecordBatchReader + Send>),
        _ if !bytes.ends_with(END_OF_STREAM) => Err(Error::damaged("the Arrow stream has no end mark")),
        _ => Ok(Box::new(StreamReader::try_new(cursor, columns).map_err(Error::damaged)?)),
    })
}

impl File {
    pub fn open(bytes: Bytes, format: Format) -> Result<File> {
        Ok(File { schema: reader(&bytes, format, None, Arc::default())?.schema(), bytes, format })
    }

    pub fn batches(&self) -> Result<Batches<'static>> {
        Ok(arrow::guarded(reader(&self.bytes, self.format, None, Arc::default())?))
    }

    /// Gives `take` each part's number of rows, its cells of the `columns`, and the fraction that is done.
    pub fn read(&self, columns: &[usize], mut take: impl FnMut(usize, Vec<Cells>, f64) -> Result<()>) -> Result<()> {
        // A table without rows still has types.
        let empty = RecordBatch::new_empty(self.schema.clone());
        take(0, arrow::cells(&empty, columns.iter().copied())?, 0.0)?;
        let count = Arc::<AtomicUsize>::default();
        arrow::guarded(reader(&self.bytes, self.format, Some(columns.into()), count.clone())?).try_for_each(
            |batch| {
                let (batch, done) = (batch?, count.load(Relaxed) as f64 / self.bytes.len() as f64);
                take(batch.num_rows(), arrow::cells(&batch, 0..columns.len())?, done)
            },
        )?;
        if self.format == Format::ArrowStream && count.load(Relaxed) < self.bytes.len() {
            return Err(Error::format("another Arrow stream follows the first").help("write their batches as one"));
        }
        Ok(())
    }
}

pub fn write(out: impl Write, sheet: &Sheet, format: Format) -> Result<()> {
    let failed = |error| match error {
        ArrowError::IoError(_, error) => Error::from(error),
        other => io::Error::other(other).into(),
    };
    let (schema, arrays) = sheet.as_arrow()?;
    let batch = |columns: &_, part| RecordBatch::try_new(schema.clone(), arrays(columns, part)?).map_err(failed);
    if format == Format::ArrowFile {
        let mut writer = FileWriter::try_new(out, &schema).map_err(failed)?;
        sheet.write_parts(CELLS_PER_BATCH, batch, |batch| writer.write(&batch).map_err(failed))?;
        writer.finish().map_err(failed)
    } else {
        let mut writer = StreamWriter::try_new(out, &schema).map_err(failed)?;
        sheet.write_parts(CELLS_PER_BATCH, batch, |batch| writer.write(&batch).map_err(failed))?;
        writer.finish().map_err(failed)
    }
}
