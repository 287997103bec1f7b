//! How the command fails: what it says, and with which status.

use std::path::Path;
use std::{fmt, io};

use miniptx::{Error, Located};
use miniptx_ir::Span;
use serde_json::{Value, json};

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    /// For people, with the source marked
    #[default]
    Text,
    /// One object to a line
    Json,
}

#[derive(Debug)]
pub enum Failure {
    /// Anything that has no place in the source.
    Plain {
        code: &'static str,
        message: String,
        mend: Option<String>,
    },
    Formula(Located),
    Trap(Box<miniptx::Trap>),
    /// A `.uir` file that breaks a rule, passes a limit or cannot be read.
    Invalid {
        file: String,
        at: Option<miniptx::uir::Position>,
        message: String,
    },
    /// The name of an assert in a `.uir` file.
    AssertFailed(String),
}

/// The place of an outside front end's diagnostic that has none.
pub const NOWHERE: Span = Span { start: u32::MAX, end: u32::MAX };

const USAGE: &str = "usage";
const BUG: &str = "bug";

impl Failure {
    pub(crate) fn new(code: &'static str, message: impl Into<String>) -> Failure {
        Failure::Plain { code, message: message.into(), mend: None }
    }

    /// The command line is wrong, whatever the formula and the files hold.
    pub(crate) fn usage(message: impl Into<String>) -> Failure {
        Failure::new(USAGE, message)
    }

    pub(crate) fn io(verb: &str, path: &Path, error: io::Error) -> Failure {
        Failure::new("io", format!("cannot {verb} {}: {error}", path.display()))
    }

    pub(crate) fn help(mut self, help: impl Into<String>) -> Failure {
        if let Failure::Plain { mend, .. } = &mut self {
            *mend = Some(help.into());
        }
        self
    }

    /// Tells the user, and gives the exit status.
    pub(crate) fn report(&self, format: Format) -> u8 {
        let (prefix, status) = match self {
            Failure::Trap(_) => ("miniptx: trap", 101),
            Failure::Invalid { .. } => ("invalid", 2),
            Failure::AssertFailed(_) => ("assert failed", 1),
            Failure::Plain { code: USAGE, .. } => ("MiniPTX error", 2),
            Failure::Plain { code: BUG, .. } => ("MiniPTX error", 70),
            _ => ("MiniPTX error", 1),
        };
        crate::note(&match format {
            Format::Text => format!("{prefix}: {}\n", self.to_string().trim_end()),
            Format::Json => format!("{}\n", self.to_json()),
        });
        status
    }

    fn to_json(&self) -> Value {
        let located = |located: &Located| {
            let ((file, line, column), diagnostic) = (located.place(), &located.diagnostic);
            let Span { start, end } = diagnostic.span;
            json!({
                "code": diagnostic.code, "message": diagnostic.message, "mend": diagnostic.mend,
                "file": file, "line": line, "column": column, "start": start, "end": end,
            })
        };
        match self {
            Failure::Plain { code, message, mend } => json!({ "code": code, "message": message, "mend": mend }),
            Failure::Formula(error) => located(error),
            Failure::Invalid { file, at, message } => {
                let (line, column) = at.map(|at| (at.line, at.column)).unzip();
                json!({ "code": "invalid", "message": message, "file": file, "line": line, "column": column })
            }
            Failure::AssertFailed(name) => json!({ "code": "assert-failed", "message": format!("%{name}") }),
            Failure::Trap(trap) => {
                let mut object = located(&trap.located);
                object["element"] = json!(trap.element);
                object
            }
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Failure::Plain { code, message, mend } => {
                let (first, rest) = message.split_at(message.find('\n').unwrap_or(message.len()));
                write!(f, "{first} [{code}]{rest}")?;
                mend.iter().try_for_each(|mend| write!(f, "\n  = help: {mend}"))
            }
            Failure::Formula(located) => Error::Formula(located.clone()).fmt(f),
            Failure::Trap(trap) => trap.fmt(f),
            Failure::Invalid { file, at: Some(at), message } => {
                write!(f, "{file}:{}:{}: {message}", at.line, at.column)
            }
            Failure::Invalid { file, at: None, message } => write!(f, "{file}: {message}"),
            Failure::AssertFailed(name) => write!(f, "%{name}"),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        let code = match error {
            Error::Formula(Located { diagnostic, .. }) if diagnostic.span == NOWHERE => {
                let (code, message) = (diagnostic.code.clone().leak(), diagnostic.message.clone());
                return Failure::Plain { code, message, mend: diagnostic.mend.clone() };
            }
            Error::Formula(located) => return Failure::Formula(located),
            Error::Trap(trap) => return Failure::Trap(trap),
            Error::Input(_) => "input",
            Error::Device(_) => "device",
            Error::OutOfMemory(_) => "out-of-memory",
            Error::Interrupted => "interrupted",
            Error::Bug(_) => BUG,
        };
        Failure::new(code, error.to_string())
    }
}

impl From<miniptx_data::Error> for Failure {
    fn from(error: miniptx_data::Error) -> Failure {
        match error {
            miniptx_data::Error::File { code, message, mend } => Failure::Plain { code, message, mend },
            miniptx_data::Error::Run(error) => error.into(),
            miniptx_data::Error::Unwanted => Failure::new("io", "an output's reader has gone away"),
        }
    }
}
