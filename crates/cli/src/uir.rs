//! `miniptx run`, `simplify` and `render`, which follow the `.uir` format's contract.

use std::fmt::Write;
use std::io::Read;
use std::path::{Path, PathBuf};

use miniptx::uir::{self, Goal, Invalid, Module, Position, Verdict, limits};
use miniptx::{Error, Options, Source};

use crate::eval::Runner;
use crate::failure::{Failure, Result};

#[derive(clap::Args)]
pub struct File {
    /// A .uir file
    #[arg(value_name = "FILE")]
    path: PathBuf,
}

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    file: File,
    /// If the asserts hold, print what each buffer ends with
    #[arg(long)]
    dump: bool,
    /// Give debuggers and profilers the file's lines
    #[arg(short = 'g')]
    debug: bool,
    #[command(flatten)]
    runner: Runner,
}

impl Run {
    pub fn run(&self) -> Result<()> {
        run(&self.file.path, self.dump, &self.runner.apply(Options { debug: self.debug, ..Options::default() }))
    }
}

/// Runs a file and, if it `dumps`, prints what each buffer ends with.
pub fn run(path: &Path, dumps: bool, options: &Options) -> Result<()> {
    let goal = if dumps { Goal::Both } else { Goal::Verdict };
    let ending = with_module(path, |module, source| {
        let (outcome, mut dump) = (uir::run_from(source, module, goal, options)?, String::new());
        match outcome.verdict {
            Verdict::Pass => {}
            Verdict::AssertFailed(name) => return Ok(Err(Failure::AssertFailed(name.into()))),
            Verdict::Invalid(invalid) => return Err(invalid.into()),
        }
        for (buffer, elements) in outcome.buffers().filter(|_| dumps) {
            _ = write!(dump, "%{} = [", buffer.name);
            elements.enumerate().for_each(|(k, x)| _ = write!(dump, "{}{x}", if k == 0 { "" } else { " " }));
            dump += "]\n";
        }
        Ok(Ok(dump))
    })?;
    crate::print(&ending?)
}

impl File {
    pub fn simplify(&self) -> Result<()> {
        crate::print(&with_module(&self.path, |module, _| Ok(module.simplify()?))?)
    }

    pub fn render(&self) -> Result<()> {
        crate::print(&with_module(&self.path, |module, _| uir::render(module, &Options::default()))?)
    }
}

pub fn is_uir(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("uir"))
}

/// Reads and checks a file, and gives `work` its module and its source.
pub fn with_module<T>(
    path: &Path,
    work: impl FnOnce(&Module, Source) -> std::result::Result<T, uir::Failure>,
) -> Result<T> {
    let invalid =
        |at: Option<Position>, message: String| Failure::Invalid { file: path.display().to_string(), at, message };
    let (mut bytes, enough) = (Vec::new(), limits::FILE_BYTES as u64 + 1);
    let read = std::fs::File::open(path).and_then(|file| file.take(enough).read_to_end(&mut bytes));
    read.map_err(|error| invalid(None, format!("cannot read it: {error}")))?;
    let source =
        || Source::new(path.display().to_string(), String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'));
    let outcome = Module::parse(&bytes).map_err(uir::Failure::from).and_then(|module| work(&module, source()));
    outcome.map_err(|failure| match failure {
        uir::Failure::Invalid(Invalid { at, message }) => invalid(Some(at), message),
        uir::Failure::Error(Error::OutOfMemory(message) | Error::Input(message)) => invalid(None, message),
        uir::Failure::Error(error) => error.into(),
    })
}
