//! What every command shares: where the formula comes from, and how it is optimized.

use std::fmt::Write;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use miniptx::{Call, Diagnostic, Error, Formula, Level, Located, Options, Pipeline, Source, Target};
use miniptx_data::{STANDARD_STREAM, file_and_key};
use miniptx_ir::Program;
use miniptx_opt::Round;

use crate::failure::{Failure, Result};
use crate::inputs::Inputs;
use crate::outside::Outside;
use crate::uir::{is_uir, with_module};

/// Enough of a file to see that it is too long for a formula.
const MOST_BYTES_READ: u64 = 8 << 20;

#[derive(clap::Args)]
pub struct Compiler {
    /// Read the formula from a file, or with - from standard input
    #[arg(short = 'f', long, value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Call this function of the source, with the inputs as its arguments
    #[arg(long, value_name = "NAME")]
    pub entry: Option<String>,
    /// Have this program turn the source into IR text
    #[arg(long, value_name = "PATH")]
    frontend: Option<PathBuf>,
    /// How hard to optimize: -O0, -O1 or -O2. Every level gives the same bits
    #[arg(short = 'O', value_name = "LEVEL", default_value_t = 2, value_parser = clap::value_parser!(u8).range(..=2))]
    level: u8,
    /// Run just these passes; or `print` the pipeline and stop, or `trace` its rounds
    #[arg(long, value_name = "A,B|print|trace")]
    passes: Option<String>,
    /// Allow fused multiply-add, reassociation and approximate functions
    #[arg(long)]
    fast_math: bool,
    /// Give debuggers and profilers the source's lines, and on the CPU its variables
    #[arg(short = 'g')]
    debug: bool,
}

impl Compiler {
    /// Prints the pipeline if that is all that was asked for, and says whether it was.
    pub fn only_prints_passes(&self) -> Result<bool> {
        let asked = self.passes.as_deref() == Some("print");
        if asked {
            crate::print(&pipeline(&self.options()?).to_string())?;
        }
        Ok(asked)
    }

    /// The source, from `-f` or else the first of `words`, and the words that are left.
    pub fn source<'w>(&self, words: &'w [String]) -> Result<(Source, &'w [String])> {
        match (&self.file, words) {
            (Some(path), _) if is_uir(path) && self.frontend.is_none() => {
                Err(Failure::usage(format!("{} is no formula", path.display())).help("run it with `miniptx run`"))
            }
            (Some(path), _) => Ok((Source::new(path.display().to_string(), read(path)?), words)),
            (None, [text, ..]) if (text.ends_with(".mptx") || is_uir(text.as_ref())) && Path::new(text).is_file() => {
                Err(Failure::usage(format!("{text} is a file, not a formula")).help("write -f before it"))
            }
            (None, [text, rest @ ..]) => Ok((Source::formula(text), rest)),
            (None, []) => {
                Err(Failure::usage("there is no formula").help("write one in quotes, or name a file with -f"))
            }
        }
    }

    pub fn options(&self) -> Result<Options> {
        let pipeline = match self.passes.as_deref() {
            None | Some("print" | "trace") => None,
            Some(list) => {
                let names: Vec<_> = list.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
                Some(Pipeline::of_passes(&names).map_err(|unknown| Failure::new("unknown-pass", unknown.to_string()))?)
            }
        };
        let level = [Level::O0, Level::O1, Level::O2][usize::from(self.level)];
        Ok(Options { level, pipeline, fast_math: self.fast_math, debug: self.debug, ..Options::default() })
    }

    /// The formula of `source`. An outside front end's inputs are those that `words` name.
    pub fn formula(&self, source: Source, words: &[String], options: Options) -> Result<Formula> {
        let Some(path) = &self.frontend else {
            return Ok(Formula::from_source(source, self.entry.as_deref(), options)?);
        };
        Ok(Formula::from_frontend(Outside::new(path, source, self.entry.clone(), words), options))
    }

    /// The file that `-f` names, if it is a `.uir` file, which `words` cannot go with.
    pub fn uir_file(&self, words: &[String]) -> Result<Option<&Path>> {
        let path = self.file.as_deref().filter(|path| is_uir(path));
        if path.is_some() && !words.is_empty() {
            return Err(Failure::usage("a .uir file is a graph already: it takes no inputs"));
        }
        Ok(path)
    }

    /// The formula, and a call to compile it for, whose inputs `words` may give types to.
    pub fn sample(&self, words: &[String], options: Options) -> Result<(Formula, Call)> {
        let (formula, call) = if let Some(path) = self.uir_file(words)? {
            with_module(path, |module, source| Ok(miniptx::uir::formula(module, source, &options)?))?
        } else {
            let (source, words) = self.source(words)?;
            let formula = self.formula(source, words, options)?;
            let call = Inputs::read(&formula, words, true)?.call(&formula);
            (formula, call)
        };
        self.trace(&formula, &call)?;
        Ok((formula, call))
    }

    /// Refuses to put code in place of the source, or of a file that `words` give an input.
    pub fn require_unread(&self, output: &Path, words: &[String]) -> Result<()> {
        let inputs = words.iter().filter_map(|word| word.split_once('=')).map(|(_, text)| file_and_key(text).0);
        let mut read = self.file.as_deref().into_iter().chain(inputs).filter_map(|path| path.canonicalize().ok());
        if output.canonicalize().is_ok_and(|output| read.any(|path| path == output)) {
            let why = format!("{} is an input, and would be lost", output.display());
            return Err(Failure::new("output", why).help("write another file"));
        }
        Ok(())
    }

    /// Refuses `--frontend` for `what` needs our own parser.
    pub fn own_language_only(&self, what: &str) -> Result<()> {
        let refusal = || Failure::usage(format!("--frontend does not work with {what}"));
        if self.frontend.is_some() { Err(refusal().help("use it with `eval`, `build` or `bench`")) } else { Ok(()) }
    }

    /// With `--passes trace`, shows what each round does to the program for `call`.
    pub fn trace(&self, formula: &Formula, call: &Call) -> Result<()> {
        if self.passes.as_deref() != Some("trace") {
            return Ok(());
        }
        let mut rounds = Vec::new();
        optimize(formula, call, Some(&mut rounds))?;
        let (pipeline, mut text) = (pipeline(formula.options()), String::new());
        for (stage, heading) in pipeline.stages.iter().zip(pipeline.to_string().lines()) {
            _ = writeln!(text, "{heading}");
            for Round { number, nodes, time, .. } in rounds.iter().filter(|round| round.stage == stage.name) {
                _ = writeln!(text, "  round {number}: {nodes} nodes, {time:.1?}");
            }
        }
        crate::note(&text);
        Ok(())
    }
}

fn pipeline(options: &Options) -> Pipeline {
    options.for_target(Target::Interpreter).pipeline
}

/// The program as the scheduler gets it, or as it was written if there is no pass to run.
pub fn optimize(formula: &Formula, call: &Call, trace: Option<&mut Vec<Round>>) -> Result<Program> {
    let (mut program, options) = (formula.program(call)?, formula.options().for_target(Target::Interpreter));
    if !options.pipeline.stages.is_empty() {
        miniptx_schedule::optimize(&mut program, &options, trace).map_err(|error| Error::Bug(error.to_string()))?;
    }
    Ok(program)
}

/// Applies one of the front end's own functions to the text.
pub fn inspect<T>(source: &Source, look: impl FnOnce(&str) -> std::result::Result<T, Diagnostic>) -> Result<T> {
    look(&source.text).map_err(|diagnostic| Failure::Formula(Located { diagnostic, source: Arc::new(source.clone()) }))
}

pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let mut read_from = |source: &mut dyn Read| source.take(MOST_BYTES_READ).read_to_end(&mut bytes);
    let outcome = if path == STANDARD_STREAM {
        read_from(&mut std::io::stdin())
    } else {
        std::fs::File::open(path).and_then(|mut file| read_from(&mut file))
    };
    if outcome.map_err(|error| Failure::io("read", path, error))? as u64 == MOST_BYTES_READ {
        return Err(Failure::new("too-long", format!("{} is past the limit of 4 MB of text", path.display())));
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
        Failure::new("encoding", format!("line {line} of {} is not UTF-8 text", path.display()))
            .help("save the file as UTF-8")
    })
}
