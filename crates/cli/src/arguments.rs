//! The command line.

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use miniptx::Diagnostic;

use crate::bench::Bench;
use crate::build::Build;
use crate::eval::Eval;
use crate::explain::Explain;
use crate::failure::Format;
use crate::front_door::FrontDoor;
use crate::repl::Repl;
use crate::uir;

/// Compiles an array formula into fused GPU or CPU code, and runs it.
///
/// Without a command, shows the formula's raw and optimized trees and writes its kernel to generated.ptx.
#[derive(Parser)]
#[command(name = "miniptx", bin_name = "miniptx", version, args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub front_door: FrontDoor,
    /// How errors and traps are written to standard error
    #[arg(long, global = true, value_enum, default_value_t, value_name = "FORMAT")]
    pub diagnostics: Format,
}

#[derive(Subcommand)]
pub enum Command {
    /// Compile a formula, and show or save one stage of it
    Build(Build),
    /// Run a formula on files and numbers
    Eval(Eval),
    /// Show which part of a formula became which GPU instruction, and why
    Explain(Explain),
    /// Run a .uir file. Exits with 0 if its asserts hold, 1 if one fails, 2 if it is invalid
    Run(uir::Run),
    /// Print a shorter .uir file with the same %out
    Simplify(uir::File),
    /// Print a .uir file as one C function
    Render(uir::File),
    /// Evaluate formulas line by line, keeping definitions and arrays
    Repl(Repl),
    /// Measure compile time, run time and code size at each level
    Bench(Bench),
    /// Say which devices and tools this machine has, and how to get the others
    Doctor,
    /// Print the script that teaches a shell these commands and options
    Completions { shell: Shell },
}

pub fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "miniptx", &mut script);
    String::from_utf8_lossy_owned(script)
}

impl Arguments {
    /// A formula may look like an option or a command, so the words are sorted before the parser sees them: the
    /// command, then the options, then `--` and everything else.
    pub fn read(words: impl IntoIterator<Item = OsString>) -> Result<Arguments, clap::Error> {
        let mut parser = Arguments::command();
        parser.build();
        let mut words = words.into_iter();
        let (mut sorted, mut options, mut others) = (Vec::from_iter(words.next()), Vec::new(), Vec::new());
        let mut has_source = false;
        while let Some(word) = words.next() {
            let text = word.to_string_lossy().into_owned();
            let may_be_command = sorted.len() == 1 && others.is_empty();
            if text == "--" {
                others.extend(words.next());
            } else if let Some(option) = spelled_option(&parser, &text) {
                has_source |= option.get_id() == "file";
                options.push(word);
                if option.get_action().takes_values()
                    && !text.contains('=')
                    && (text.len() == 2 || text.starts_with("--"))
                {
                    options.extend(words.next());
                }
            } else if may_be_command && parser.find_subcommand(&text).is_some() {
                sorted.push(word);
            } else if may_be_command && text.len() > 1 && text.bytes().all(|byte| byte.is_ascii_alphabetic()) {
                return Err(mistyped_command(&mut parser, &text));
            } else if text.starts_with('-')
                && text != miniptx_data::STANDARD_STREAM
                && (has_source || !others.is_empty())
            {
                // Too late to be the formula, so the parser can say which option it resembles.
                options.push(word);
            } else {
                others.push(word);
            }
        }
        let separator = (!others.is_empty() && sorted.last().is_none_or(|word| word != "help")).then(|| "--".into());
        Arguments::try_parse_from(sorted.into_iter().chain(options).chain(separator).chain(others))
    }
}

/// The option of any command that `word` spells exactly.
fn spelled_option<'p>(parser: &'p clap::Command, word: &str) -> Option<&'p clap::Arg> {
    let name = match word {
        "-O0" | "-O1" | "-O2" => "-O",
        _ if word.starts_with("--") => word.split_once('=').map_or(word, |(name, _)| name),
        _ => word,
    };
    let commands = [parser].into_iter().chain(parser.get_subcommands());
    commands.flat_map(clap::Command::get_arguments).find(|option| match name.strip_prefix("--") {
        Some(long) => option.get_long() == Some(long),
        None => option.get_short().is_some_and(|short| name == format!("-{short}")),
    })
}

fn mistyped_command(parser: &mut clap::Command, word: &str) -> clap::Error {
    let names = parser.get_subcommands().map(clap::Command::get_name);
    let guess = Diagnostic::new("", Default::default(), "").with_suggestion(word, names).mend.clone();
    let guess = guess.map(|guess| format!("; {guess}")).unwrap_or_default();
    let message = format!("there is no command `{word}`{guess}\nIf it is a formula, write `miniptx -- {word}`.");
    parser.error(ErrorKind::InvalidSubcommand, message)
}
