//! The `miniptx` command, as a library so that the Python wheel can install it too.

mod arguments;
mod bench;
mod build;
mod doctor;
mod eval;
mod explain;
mod failure;
mod front_door;
mod inputs;
mod jit;
mod outside;
mod progress;
mod repl;
mod show;
mod source;
pub mod toolchain;
mod uir;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::panic;
use std::path::Path;

use arguments::{Arguments, Command};
pub use failure::Failure;
use failure::Result;
use miniptx_data::{Replacement, STANDARD_STREAM};

/// Runs the command whose name and arguments these are, and gives its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = Vec::from_iter(arguments);
    if let Some(status) = outside::Answer::to(&arguments) {
        return status;
    }
    let arguments = match Arguments::read(arguments) {
        Ok(arguments) => arguments,
        Err(usage) => {
            _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        panic::set_hook(Box::new(|_| {}));
    }
    let outcome = miniptx::contain(|| Ok(run(&arguments))).unwrap_or_else(|bug| Err(bug.into()));
    outcome.map_or_else(|failure| failure.report(arguments.diagnostics), |()| 0)
}

fn run(arguments: &Arguments) -> Result<()> {
    match &arguments.command {
        None => arguments.front_door.run(),
        Some(Command::Build(build)) => build.run(),
        Some(Command::Eval(eval)) => eval.run(),
        Some(Command::Explain(explain)) => explain.run(),
        Some(Command::Run(run)) => run.run(),
        Some(Command::Simplify(file)) => file.simplify(),
        Some(Command::Render(file)) => file.render(),
        Some(Command::Repl(repl)) => repl.run(arguments.diagnostics),
        Some(Command::Bench(bench)) => bench.run(),
        Some(Command::Doctor) => doctor::run(),
        Some(Command::Completions { shell }) => print(&arguments::completions(*shell)),
    }
}

/// Writes to standard output. A reader that has gone away, like `head`, is no error.
fn print(text: &(impl AsRef<[u8]> + ?Sized)) -> Result<()> {
    let mut out = std::io::stdout().lock();
    match out.write_all(text.as_ref()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::io("write", Path::new("standard output"), error))
        }
        _ => Ok(()),
    }
}

/// Replaces the file at `path` and then prints `report`, or prints only `contents` if the path is `-`.
fn save(path: &Path, contents: &[u8], report: &str) -> Result<()> {
    if path == STANDARD_STREAM {
        return print(contents);
    }
    Replacement::write(path, contents)?.commit()?;
    print(report)
}

/// Writes to standard error, which leaves nowhere to report a failure.
fn note(text: &str) {
    _ = std::io::stderr().write_all(text.as_bytes());
}
