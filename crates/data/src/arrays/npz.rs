//! NumPy's `.npz` format: a zip archive of `.npy` files.

use std::io::{self, Cursor, Write};

use bytes::Bytes;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::npy;
use crate::memory::Spool;
use crate::{Array, Error, Named, Result};

pub fn read(file: &Bytes, choose: impl FnOnce(&[String]) -> Result<usize>) -> Result<Array> {
    let damaged = |error| Error::damaged(format!("{error} (as a .npz archive)"));
    let mut archive = ZipArchive::new(Cursor::new(&file[..])).map_err(damaged)?;
    let names = archive.file_names().map(|name| name.map(|name| name.strip_suffix(".npy").unwrap_or(&name).to_owned()));
    let names = names.collect::<Result<Vec<_>, _>>().map_err(damaged)?;
    let mut member = archive.by_index(choose(&names)?).map_err(damaged)?;
    let start = member.data_start().filter(|_| member.compression() == CompressionMethod::Stored);
    let stored = start.and_then(|start| file.get(start as usize..)?.get(..member.size() as usize));
    let complain =
        |error: io::Error| if error.kind() == io::ErrorKind::Other { error.into() } else { Error::damaged(error) };
    // Reading a member to its end checks its checksum.
    if let Some(stored) = stored {
        let array = npy::read(file.slice_ref(stored))?;
        io::copy(&mut member, &mut io::sink()).map_err(complain)?;
        return Ok(array);
    }
    let mut spool = Spool::one_of(1)?;
    io::copy(&mut member, &mut spool).map_err(complain)?;
    npy::read(spool.finish()?.freeze())
}

pub fn write(out: impl Write, results: &[Named]) -> Result<()> {
    let mut archive = ZipWriter::new_stream(out);
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for Named { name, array } in results {
        // A name is the user's text, and must not lead whoever unpacks the archive out of their folder.
        archive.start_file(format!("{}.npy", name.replace(['/', '\\'], "_")), options).map_err(io::Error::from)?;
        npy::write(&mut archive, array)?;
    }
    archive.finish().map_err(io::Error::from)?;
    Ok(())
}
