//! Where results go.

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use miniptx::{ArrayInfo, DType};

use crate::array::{order_of, size_of_dense};
use crate::arrays::{npy, npz, tensors};
use crate::format::Format;
use crate::memory::Space;
use crate::table::{self, Sheet};
use crate::{Error, Named, Progress, Replacement, Result, STANDARD_STREAM, Table, csv, picture};

/// A result that is yet to be computed.
pub struct Expected {
    pub name: String,
    pub layout: ArrayInfo,
}

pub struct Output {
    path: PathBuf,
    format: Format,
    /// `None` for standard output.
    replacement: Option<Replacement>,
    pub results: Range<usize>,
    /// Whether the result is computed straight into the file.
    is_mapped: bool,
}

impl Output {
    /// Whether the file can hold only row-major arrays.
    pub fn needs_rows(path: &Path) -> bool {
        matches!(Format::to_write(path), Ok(Format::Safetensors))
    }

    pub fn prepare(paths: &[PathBuf], expected: &[Expected], kept: Option<&Table>) -> Result<Vec<Output>> {
        let takes_all = matches!(paths, [only] if !Format::to_write(only).is_ok_and(|format| !format.holds_several()));
        if !paths.is_empty() && !takes_all && paths.len() != expected.len() {
            let why = format!("the formula has {} result(s), but -o names {} file(s)", expected.len(), paths.len());
            return Err(Error::new("output", why).help("give one -o for each result, or one table or .npz for all"));
        }
        let (mut outputs, mut targets) = (Vec::new(), HashSet::new());
        for (number, path) in paths.iter().enumerate() {
            let results = if takes_all { 0..expected.len() } else { number..number + 1 };
            let open = || {
                let format = Format::to_write(path)?;
                check(format, &expected[results.clone()], kept)?;
                let replacement = (path != Path::new(STANDARD_STREAM)).then(|| Replacement::new(path)).transpose()?;
                Ok(Output { path: path.clone(), format, replacement, results: results.clone(), is_mapped: false })
            };
            let output = open().map_err(|error: Error| error.during("write", path))?;
            if !targets.insert(output.replacement.as_ref().map(|new| new.target().to_owned())) {
                return Err(Error::new("output", format!("two results would both be written to {}", path.display())));
            }
            outputs.push(output);
        }
        Ok(outputs)
    }

    /// Room for one of this output's results, or else for its mask. The `layout` is moved to its place there.
    pub fn space(&mut self, layout: &mut ArrayInfo, is_result: bool) -> Result<Space> {
        let (bytes, folder) = (size_of_dense(layout), self.replacement.as_ref().and_then(Replacement::folder));
        let space = match &self.replacement {
            Some(new) if is_result && self.format == Format::Npy && folder.is_some() => {
                let header = npy::header(layout.dtype, &layout.shape, order_of(layout));
                (layout.address, self.is_mapped) = (header.len(), true);
                Space::in_file(new.file(), header.len() + bytes).map(|mut space| {
                    space.as_mut()[..header.len()].copy_from_slice(&header);
                    space
                })
            }
            _ => Space::new(bytes, folder.unwrap_or(&std::env::temp_dir())),
        };
        space.map_err(|error| Error::from(error).during("write", &self.path))
    }

    pub fn write(self, all: &[Named], kept: Option<&Table>, progress: Progress) -> Result<Option<Replacement>> {
        let written = self.encode(&all[self.results.clone()], kept, progress);
        written.map_err(|error| error.during("write", &self.path)).map(|()| self.replacement)
    }

    fn encode(&self, results: &[Named], kept: Option<&Table>, progress: Progress) -> Result<()> {
        let has_gaps = |result: &&Named| result.array.missing.is_some() && !result.array.dtype().is_float();
        if let Some(Named { name, array }) = results.iter().find(has_gaps)
            && matches!(self.format, Format::Npy | Format::Npz | Format::Safetensors)
        {
            return Err(Error::format(format!(
                "`{name}` has missing elements, and an array of {} has no NaN for them",
                array.dtype()
            ))
            .help("write a table, cast the result with f64(...), or fill them, as in where(isnan(x), 0, x)"));
        }
        let mut out: BufWriter<Box<dyn Write + Send>> = BufWriter::new(match &self.replacement {
            Some(new) => Box::new(new.file()),
            None => Box::new(io::stdout()),
        });
        let sheet = || Sheet::new(results, kept, progress);
        match self.format {
            Format::Npy if self.is_mapped => {}
            Format::Npy => npy::write(&mut out, &results[0].array)?,
            Format::Npz => npz::write(&mut out, results)?,
            Format::Safetensors => tensors::write(&mut out, results)?,
            Format::Png => picture::write(&mut out, &results[0].array)?,
            Format::Csv | Format::Tsv => csv::write(&mut out, &sheet(), self.format)?,
            Format::Parquet => table::parquet::write(&mut out, &sheet())?,
            Format::ArrowFile | Format::ArrowStream => table::ipc::write(&mut out, &sheet(), self.format)?,
        }
        Ok(out.flush()?)
    }
}

fn check(format: Format, results: &[Expected], kept: Option<&Table>) -> Result<()> {
    if kept.is_some() && !format.is_table() {
        return Err(Error::format("--append keeps a table's columns, and this format is not one for tables"));
    }
    if !matches!(format, Format::Safetensors | Format::Csv | Format::Tsv | Format::Png)
        && results.iter().any(|result| result.layout.dtype == DType::Bf16)
    {
        return Err(Error::format("its format has no type for bf16").help("cast the result, as in f32(...)"));
    }
    match format {
        Format::Safetensors if results.iter().any(|result| result.name == "__metadata__") => {
            Err(Error::format("its format keeps the name `__metadata__` for itself").help("rename the result"))
        }
        Format::Png => picture::check(&results[0].layout.shape),
        _ if format.is_table() => Sheet::check(results, kept),
        _ => Ok(()),
    }
}
