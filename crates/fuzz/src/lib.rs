//! Random formulas and `.uir` files, on which every level and device has to give the bits, or the trap, of a direct
//! evaluation. A difference is shrunk, and traced to the first pass that causes it.

mod generate;
mod reference;
mod shrink;
mod subject;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Mutex;
use std::thread;

use miniptx::{Level, Pipeline};
use miniptx_exam::Candidate;

pub use generate::generate;
pub use subject::Subject;

/// The back ends that need no GPU.
pub const HOST_DEVICES: [&str; 7] =
    ["interp", "emulated-sm_90", "emulated-sm_50/plain/O2", "emulated-avx2", "cpu", "avx2", "c"];

/// For the reference, which recurses.
const STACK_BYTES: usize = 64 << 20;

pub struct Fuzzer {
    pub candidates: Vec<Candidate>,
    /// Whether programs may trap.
    pub traps: bool,
    /// The passes of each level. Tests plant faults in them.
    pub pipeline: Box<dyn Fn(Level) -> Pipeline + Sync>,
}

/// A program on which something went wrong.
#[derive(Clone, Debug)]
pub struct Finding {
    pub subject: Subject,
    pub culprit: Culprit,
    pub fault: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Culprit {
    /// It refused a well-typed program, or made one that breaks a rule of the IR or traps against its promise.
    FrontEnd,
    /// The candidate agrees until this pass is added to those before it.
    Pass(String, &'static str),
    /// The candidate differs with no pass at all.
    BackEnd(String),
    /// The candidate differed once and not again, as in a race.
    Unrepeatable(String),
}

#[derive(Default)]
pub struct Report {
    pub programs: usize,
    /// Those of which a call traps.
    pub trapping: usize,
    pub differences: usize,
    pub front_end_failures: usize,
    /// How many kernels of each strategy agreed.
    pub strategies: BTreeMap<&'static str, usize>,
}

/// The candidates for a device: one for each level, unless it names its own.
pub fn candidates(device: &str) -> Result<Vec<Candidate>, String> {
    let levels: &[&str] = if device.contains("/O") { &[""] } else { &["/O0", "/O1", "/O2"] };
    levels.iter().map(|level| format!("{device}{level}").parse()).collect()
}

impl Fuzzer {
    pub fn new(candidates: Vec<Candidate>, traps: bool) -> Fuzzer {
        Fuzzer { candidates, traps, pipeline: Box::new(Pipeline::for_level) }
    }

    /// Tries the program of each seed, on all cores, and hands each finding to `found` at once.
    pub fn run(&self, seeds: Range<u64>, found: impl Fn(Finding) + Sync) -> Report {
        let (seeds, report) = (Mutex::new(seeds), Mutex::new(Report::default()));
        let next_seed = || seeds.lock().expect("no worker panicked").next();
        let try_seed = |seed| {
            subject::contained(|| Ok(self.try_seed(seed, &report))).unwrap_or_else(|bug| {
                eprintln!("the fuzzer itself fails on seed {seed}: {bug}");
                panic!("{bug}")
            })
        };
        let work = || std::iter::from_fn(next_seed).filter_map(try_seed).for_each(&found);
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
                thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).expect("a thread");
            }
        });
        report.into_inner().expect("no worker panicked")
    }

    fn try_seed(&self, seed: u64, report: &Mutex<Report>) -> Option<Finding> {
        let report = || report.lock().expect("no worker panicked");
        let subject = generate(seed, self.traps);
        report().programs += 1;
        let truth = subject.truth().and_then(|truth| match truth.first_trap() {
            Some(trap) if !self.traps => Err(format!("it was written not to trap, but: {trap}")),
            _ => Ok(truth),
        });
        let truth = match truth {
            Ok(truth) => truth,
            Err(fault) => {
                report().front_end_failures += 1;
                return Some(Finding { subject, culprit: Culprit::FrontEnd, fault });
            }
        };
        report().trapping += usize::from(truth.first_trap().is_some());
        for &candidate in &self.candidates {
            match subject.compare(&truth, candidate, self.pipeline_of(candidate)) {
                Ok(used) => {
                    used.into_iter().for_each(|strategy| *report().strategies.entry(strategy).or_default() += 1)
                }
                Err(fault) => {
                    report().differences += 1;
                    return Some(self.diagnose(subject, candidate, fault));
                }
            }
        }
        None
    }

    fn pipeline_of(&self, candidate: Candidate) -> Pipeline {
        (self.pipeline)(candidate.options().level)
    }

    fn diagnose(&self, subject: Subject, candidate: Candidate, fault: String) -> Finding {
        let pipeline = self.pipeline_of(candidate);
        let fault_of = |subject: &Subject, pipeline| subject.compare(&subject.truth().ok()?, candidate, pipeline).err();
        let subject = shrink::shrink(subject, |smaller| fault_of(smaller, pipeline.clone()).is_some());
        let passes: Vec<_> = pipeline.passes().collect();
        let needed = (0..=passes.len()).find(|&count| fault_of(&subject, pipeline.first(count)).is_some());
        let culprit = match needed {
            Some(count @ 1..) => Culprit::Pass(candidate.to_string(), passes[count - 1].name),
            Some(0) => Culprit::BackEnd(candidate.to_string()),
            None => Culprit::Unrepeatable(candidate.to_string()),
        };
        Finding { fault: fault_of(&subject, pipeline).unwrap_or(fault), subject, culprit }
    }
}

/// The program, under comments that say what is wrong.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "# seed {}: ", self.subject.seed)?;
        match &self.culprit {
            Culprit::FrontEnd => writeln!(f, "the front end fails")?,
            Culprit::Pass(candidate, pass) => writeln!(f, "{candidate} differs from the pass `{pass}` on")?,
            Culprit::BackEnd(candidate) => writeln!(f, "{candidate} differs with no pass, so in scheduling or later")?,
            Culprit::Unrepeatable(candidate) => writeln!(f, "{candidate} differed, but not when it was tried again")?,
        }
        self.fault.lines().try_for_each(|line| writeln!(f, "# {line}"))?;
        self.subject.fmt(f)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kernels: Vec<_> = self.strategies.iter().map(|(strategy, count)| format!("{count} {strategy}")).collect();
        writeln!(f, "{} programs, of which {} trap; kernels: {}", self.programs, self.trapping, kernels.join(", "))?;
        write!(f, "{} differences, {} front-end failures", self.differences, self.front_end_failures)
    }
}
