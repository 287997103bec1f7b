//! The optimizer as data: stages, each a list of passes and a limit on its rounds.

use std::fmt;
use std::time::{Duration, Instant};

use miniptx_ir::{Program, Rule};

use crate::rules::{
    ALGEBRA, BOOKKEEPING, BRANCHES, CASTS, CONSTANTS, INLINE, INTERVALS, LOGIC, LOOP_VARIABLES, REASSOCIATE, STRENGTH,
    STRUCTURE, UNROLL,
};

/// A named set of rules. A pass that works on kernels has none: the scheduler runs it if [`Pipeline::has`] it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Pass {
    pub name: &'static str,
    pub rules: &'static [&'static [Rule]],
}

impl Pass {
    /// A pass that is not one of [`PASSES`].
    ///
    /// # Safety
    /// Its rules keep every index in range and every store, or only the interpreter runs what they make.
    pub unsafe fn custom(name: &'static str, rules: &'static [&'static [Rule]]) -> Pass {
        Pass { name, rules }
    }
}

/// Every pass that a pipeline can name.
pub const PASSES: &[Pass] = &[
    Pass { name: "inline", rules: &[INLINE] },
    Pass { name: "fold", rules: &[CONSTANTS, BRANCHES] },
    Pass { name: "intervals", rules: &[INTERVALS] },
    Pass { name: "algebra", rules: &[ALGEBRA, LOGIC, CASTS] },
    Pass { name: "reassociate", rules: &[REASSOCIATE] },
    Pass { name: "strength", rules: &[STRENGTH] },
    Pass { name: "loop-variables", rules: &[LOOP_VARIABLES] },
    Pass { name: "unroll", rules: &[UNROLL] },
    Pass { name: "divide", rules: &[] },
    Pass { name: "hoist", rules: &[] },
    Pass { name: "tile", rules: &[] },
];

const FIXPOINT_ROUNDS: u32 = 8;

/// Each stage, with the least level that has it, its most rounds and its passes.
const STAGES: &[(&str, Level, u32, &[&str])] = &[
    ("scalar", Level::O1, FIXPOINT_ROUNDS, &["inline", "fold", "intervals", "algebra", "reassociate", "strength"]),
    ("loops", Level::O2, FIXPOINT_ROUNDS, &["loop-variables", "unroll"]),
    ("kernels", Level::O1, 1, &["divide", "hoist"]),
    ("tiles", Level::O2, 1, &["tile"]),
];

/// Passes whose rules run together, in rounds, until one changes nothing.
#[derive(Clone, Debug)]
pub struct Stage {
    pub name: &'static str,
    pub passes: Vec<&'static Pass>,
    pub max_rounds: u32,
}

/// How hard to optimize. Every level fuses, and gives the same bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Level {
    O0,
    /// The scalar passes.
    O1,
    /// Loop passes and tiling too.
    #[default]
    O2,
}

/// The stages, in order.
#[derive(Clone, Debug)]
pub struct Pipeline {
    pub stages: Vec<Stage>,
}

/// What one round of a stage did.
#[derive(Clone, Debug)]
pub struct Round {
    pub stage: &'static str,
    pub number: u32,
    /// The live nodes after it.
    pub nodes: usize,
    pub time: Duration,
}

/// A name that is not one of [`PASSES`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownPass(pub String);

impl fmt::Display for UnknownPass {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let known: Vec<_> = PASSES.iter().map(|pass| pass.name).collect();
        write!(f, "there is no pass `{}`; the passes are {}", self.0, known.join(", "))
    }
}

impl std::error::Error for UnknownPass {}

impl Stage {
    fn new(name: &'static str, max_rounds: u32, passes: &[&str]) -> Result<Stage, UnknownPass> {
        let find =
            |&wanted: &&str| PASSES.iter().find(|pass| pass.name == wanted).ok_or_else(|| UnknownPass(wanted.into()));
        Ok(Stage { name, passes: passes.iter().map(find).collect::<Result<_, _>>()?, max_rounds })
    }

    fn rules(&self) -> impl Iterator<Item = Rule> {
        self.passes.iter().flat_map(|pass| pass.rules).flat_map(|&rules| rules).copied()
    }
}

impl Pipeline {
    pub fn for_level(level: Level) -> Pipeline {
        let chosen = STAGES.iter().filter(|&&(_, least, ..)| least <= level);
        let stages = chosen.map(|&(name, _, rounds, passes)| Stage::new(name, rounds, passes).expect("registered"));
        Pipeline { stages: stages.collect() }
    }

    /// One stage of the named passes.
    pub fn of_passes(names: &[&str]) -> Result<Pipeline, UnknownPass> {
        Ok(Pipeline { stages: vec![Stage::new("chosen", FIXPOINT_ROUNDS, names)?] })
    }

    pub fn passes(&self) -> impl Iterator<Item = &'static Pass> {
        self.stages.iter().flat_map(|stage| &stage.passes).copied()
    }

    pub fn has(&self, name: &str) -> bool {
        self.passes().any(|pass| pass.name == name)
    }

    /// The same stages with only the first `count` passes, for finding the one that is at fault.
    pub fn first(&self, mut count: usize) -> Pipeline {
        let mut shorter = self.clone();
        for stage in &mut shorter.stages {
            stage.passes.truncate(count);
            count -= stage.passes.len();
        }
        shorter
    }

    /// Optimizes `program`, whose checks are lowered, and reports each round to `trace`.
    ///
    /// A stage's rules stay in force after it, so what later stages and the scheduler build is simplified as it is made.
    pub fn run(&self, program: &mut Program, mut trace: Option<&mut Vec<Round>>) {
        let mut in_force = STRUCTURE.to_vec();
        program.map_roots(|graph, roots| {
            for stage in &self.stages {
                let rules: Vec<Rule> = stage.rules().collect();
                if rules.is_empty() {
                    continue;
                }
                graph.set_rules(in_force.clone());
                for number in 1..=stage.max_rounds {
                    let started = trace.is_some().then(Instant::now);
                    let changed = graph.rewrite(roots, &rules);
                    if let (Some(trace), Some(time)) = (&mut trace, started.map(|started| started.elapsed())) {
                        trace.push(Round { stage: stage.name, number, nodes: graph.reachable(roots).len(), time });
                    }
                    if !changed {
                        break;
                    }
                }
                in_force.extend(rules);
            }
            if !["fold", "intervals", "algebra"].into_iter().all(|name| self.has(name)) {
                in_force.extend(BOOKKEEPING);
            }
            graph.set_rules(in_force);
        });
    }
}

impl Default for Pipeline {
    fn default() -> Pipeline {
        Pipeline::for_level(Level::default())
    }
}

/// One line for each stage.
impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.stages.iter().try_for_each(|stage| {
            let passes: Vec<_> = stage.passes.iter().map(|pass| pass.name).collect();
            writeln!(f, "stage {} (max {} round(s)): {}", stage.name, stage.max_rounds, passes.join(", "))
        })
    }
}
