//! A generated program, its truth, and whether a candidate agrees with that.

use std::fmt;

use miniptx::{Formula, Options, Pipeline};
use miniptx_exam::{Candidate, Inputs, Outcome, generate_inputs, sitting};

use crate::reference;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    /// Also that of the inputs' values.
    pub seed: u64,
    pub max_steps: u64,
    pub lines: Vec<String>,
    /// For a formula, the inputs of each call, described as in the exam. One compiled formula serves them all, so a
    /// missing guard shows. A `.uir` file holds its own data and has none.
    pub calls: Vec<Vec<String>>,
}

/// Each call's inputs, and what it has to give.
pub struct Truth(Vec<(Inputs, Outcome)>);

impl Truth {
    pub fn first_trap(&self) -> Option<&str> {
        self.0.iter().find_map(|(_, outcome)| outcome.trap.as_deref())
    }
}

/// Turns a panic into a fault like any other.
pub(crate) fn contained<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    miniptx::contain(|| Ok(work())).unwrap_or_else(|bug| Err(bug.to_string()))
}

impl Subject {
    pub fn is_uir(&self) -> bool {
        self.calls.is_empty()
    }

    fn formula(&self, options: Options) -> Result<Formula, String> {
        let options = Options { max_steps: self.max_steps, ..options };
        Formula::with_options(&self.lines.join("\n"), options).map_err(|error| error.to_string())
    }

    /// An error is the front end's.
    pub fn truth(&self) -> Result<Truth, String> {
        contained(|| {
            if self.is_uir() {
                return Ok(Truth(vec![(Inputs::new(), reference::uir(&self.lines.join("\n"))?)]));
            }
            let formula = self.formula(Options::default())?;
            let answer = |descriptions: &Vec<String>| {
                let mut inputs = generate_inputs(&descriptions.join(" "), 0, self.seed);
                inputs.retain(|(name, _)| name == "out" || formula.position(name).is_ok());
                reference::formula(&formula, &inputs).map(|outcome| (inputs, outcome))
            };
            self.calls.iter().map(answer).collect::<Result<_, _>>().map(Truth)
        })
    }

    /// Gives the strategies of the kernels that agreed with `truth`, or the first difference.
    pub fn compare(
        &self,
        truth: &Truth,
        candidate: Candidate,
        pipeline: Pipeline,
    ) -> Result<Vec<&'static str>, String> {
        let options = Options { pipeline: Some(pipeline), ..candidate.options() };
        contained(|| {
            let formula = if self.is_uir() { None } else { Some(self.formula(options.clone())?) };
            let mut strategies = Vec::new();
            for (number, (inputs, expected)) in (1..).zip(&truth.0) {
                let outcome = match &formula {
                    Some(formula) => candidate.call(formula, inputs),
                    None => sitting::uir(&self.lines.join("\n"), &options),
                };
                let marked =
                    outcome.map_err(|error| error.to_string()).and_then(|got| got.mark(expected, false, inputs));
                strategies.extend(marked.map_err(|fault| format!("call {number}: {fault}"))?);
            }
            Ok(strategies)
        })
    }
}

/// A `.uir` file, or a case of the exam for each call.
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_uir() {
            return self.lines.iter().try_for_each(|line| writeln!(f, "{line}"));
        }
        let truth = self.truth().map_or(Vec::new(), |truth| truth.0);
        self.calls.iter().enumerate().try_for_each(|(number, call)| {
            let traps =
                if truth.get(number).is_some_and(|(_, outcome)| outcome.trap.is_some()) { " traps" } else { "" };
            writeln!(f, "{} =>{traps}\n    {}", call.join(" "), self.lines.join("\n    "))
        })
    }
}
