//! `miniptx eval`.

use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use miniptx::{Device, Formula, Options};
use miniptx_data::{Decimal, Evaluation, Named, Outcome, Reading, Replacement, STANDARD_STREAM};
use miniptx_ir::DEFAULT_MAX_STEPS;

use crate::failure::{Failure, Result};
use crate::inputs::Inputs;
use crate::jit::{self, Jit};
use crate::progress::Progress;
use crate::show::show;
use crate::source::Compiler;

#[derive(clap::Args)]
#[command(
    override_usage = "miniptx eval [OPTIONS] <FORMULA | -f FILE> [NAME=FILE[:KEY] | NAME=NUMBER]... [TABLE] [-o PATH]..."
)]
pub struct Eval {
    /// The formula, then its inputs, like x=data.npy, w=model.npz:w or k=2.5. A table's columns are the other inputs
    #[arg(value_name = "FORMULA, NAME=VALUE, TABLE")]
    words: Vec<String>,
    /// A file for each result, or one for all: .npy .npz .safetensors .csv .tsv .parquet .arrow .png, or - for CSV on
    /// standard output. Without any, the results are printed
    #[arg(short, long, value_name = "PATH")]
    output: Vec<PathBuf>,
    /// Write the table's own columns too, before the results
    #[arg(long)]
    append: bool,
    /// The decimal mark of a text table that leaves it open, as 1,234 does
    #[arg(long, value_name = "point|comma")]
    decimal: Option<Decimal>,
    #[command(flatten)]
    runner: Runner,
    #[command(flatten)]
    jit: jit::Flags,
    #[command(flatten)]
    compiler: Compiler,
}

/// Where and how far a formula runs.
#[derive(clap::Args)]
pub struct Runner {
    /// auto, cpu, gpu, gpu:N, c or interp. All give the same bits
    #[arg(long, default_value = "auto")]
    device: Device,
    /// How many threads the CPU uses [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Trap when an element has gone round `while` loops this often
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_STEPS)]
    max_steps: u64,
}

impl Runner {
    /// Sets the number of threads, and adds the rest to `options`.
    pub fn apply(&self, options: Options) -> Options {
        if let Some(threads) = self.threads {
            miniptx::set_num_threads(threads.get());
        }
        Options { device: self.device, max_steps: self.max_steps, ..options }
    }
}

impl Eval {
    pub fn run(&self) -> Result<()> {
        if self.compiler.only_prints_passes()? {
            return Ok(());
        }
        let options = self.runner.apply(self.compiler.options()?);
        match self.compiler.uir_file(&self.words)? {
            Some(path) if self.output.is_empty() => return crate::uir::run(path, true, &options),
            Some(_) => return Err(Failure::usage("the buffers of a .uir file are printed; it takes no -o")),
            None => {}
        }
        let (source, words) = self.compiler.source(&self.words)?;
        let formula = &self.compiler.formula(source, words, options)?;
        match self.evaluate(formula, words)? {
            Outcome::Results(results) => results.iter().try_for_each(|Named { array, .. }| {
                crate::print(&show(array.dtype(), array.shape(), |position| array.get(position)))
            }),
            // An output may replace an input, which some systems refuse while that is mapped. By now none is.
            Outcome::Written(files) => Ok(files.into_iter().try_for_each(Replacement::commit)?),
        }
    }

    fn evaluate(&self, formula: &Formula, words: &[String]) -> Result<Outcome> {
        let (tables, words): (Vec<_>, Vec<_>) = words.iter().cloned().partition(|word| is_table(formula, word));
        if tables.len() > 1 {
            let failure = Failure::usage(format!("`{}` and `{}` are both tables", tables[0], tables[1]));
            return Err(failure.help("take a column of the second with NAME=FILE:COLUMN"));
        }
        if self.append && tables.is_empty() {
            return Err(Failure::usage("--append keeps the columns of a table, and none is given"));
        }
        let standard_output = [PathBuf::from(STANDARD_STREAM)];
        let outputs = if self.append && self.output.is_empty() { &standard_output } else { &self.output[..] };
        // Rows on the terminal are their own sign of progress.
        let is_quiet = outputs.contains(&standard_output[0]) && std::io::stdout().is_terminal();
        let bar = (!is_quiet).then(Progress::new);
        let progress = &|doing, done| bar.iter().for_each(|bar| bar.show(doing, done));

        let reading = Reading::new(self.decimal, progress);
        let mut inputs = Inputs::read_with(formula, &words, false, &reading)?;
        let table = tables.first().map(|path| inputs.complete_from(formula, Path::new(path), &reading)).transpose()?;
        self.compiler.trace(formula, &inputs.call(formula))?;
        let mut jit = Jit::new(self.jit);
        if jit.is_eager() {
            jit.define(&formula.source().text, formula.source(), &inputs.by_name(formula), formula.options())?;
        }
        let kept = table.as_ref().filter(|_| self.append);
        let is_kept =
            |output: &&PathBuf| self.append && output.canonicalize().ok() == Path::new(&tables[0]).canonicalize().ok();
        outputs.iter().filter(|output| !is_kept(output)).try_for_each(|output| reading.require_replaceable(output))?;
        let outcome = Evaluation { formula, inputs: inputs.data(), outputs, kept, progress }.run();
        drop(bar);
        let outcome = match outcome {
            // A reader that has gone away, like `head`, is no error.
            Err(miniptx_data::Error::Unwanted) if outputs.len() == 1 => Outcome::Written(Vec::new()),
            outcome => outcome?,
        };
        jit.called(formula.source(), self.compiler.entry.as_deref())?;
        jit.finish();
        Ok(outcome)
    }
}

/// Whether `word` names a file, and not an input or a stray part of the formula.
fn is_table(formula: &Formula, word: &str) -> bool {
    let path = Path::new(word);
    match word.split_once('=') {
        Some((name, _)) => formula.position(name).is_err() && path.exists(),
        None => word == STANDARD_STREAM || path.exists() || path.extension().is_some(),
    }
}
