//! From a scheduled effect to a kernel that a back end only has to spell.

use miniptx_ir::{BufferId, DType, Hoist, Id, Kernel, Kind, Op, Target, linearize, name_loops_apart, verify_nodes};

use miniptx_math::Accuracy;
use miniptx_opt::expand;
use miniptx_opt::fast_math::relax;

use crate::scheduler::Scheduler;
use crate::task::Task;
use crate::{Error, Options, gpu};

/// What a strategy makes of some tasks.
pub struct Launch {
    pub strategy: &'static str,
    pub lanes: i64,
    pub groups: Id,
    pub effect: Id,
}

impl Scheduler<'_> {
    /// Adds the kernel that does `tasks` by this `launch`.
    pub fn finish(&mut self, tasks: &[Task], launch: Launch) {
        if self.error.is_some() {
            return;
        }
        let Options { target, fast_math, .. } = *self.options;
        let mut effect = [match target {
            Target::Gpu { .. } => self.merge_loads(launch.effect),
            Target::Cpu { .. } if self.options.tile => self.straighten_loads(launch.effect, launch.lanes),
            _ => launch.effect,
        }];
        // C reads best with plain `int64_t` positions, and its compiler strength-reduces them.
        if target != Target::C {
            let index_type = self.index_type(tasks);
            effect[0] = self.narrow(effect[0], index_type);
        }
        if self.should_run_backwards(tasks) {
            let graph = &mut self.program.graph;
            graph.map(
                &mut effect,
                |graph, id| graph.contains(id, Kind::Group),
                |graph, id, sources| {
                    let Op::Group = graph.op(id) else { return graph.rebuild(id, sources) };
                    let last = graph.with_int(Op::Add, sources[0], -1);
                    graph.sub(last, id)
                },
            );
        }
        if fast_math {
            relax(self, &mut effect, target);
        }
        let accuracy = if fast_math { Accuracy::Fast } else { Accuracy::Full };
        self.rewrite(&mut effect, &[miniptx_math::rule(accuracy, target)]);
        let first = if launch.strategy == gpu::SMALL { expand::QUICK_TO_LOAD } else { &[] };
        let mut expansions = [first, &expand::rules(target)].concat();
        if !self.options.pipeline.has("divide") {
            expansions.retain(|rule| rule.name != expand::DIVIDE_BY_CONSTANT);
        }
        self.rewrite(&mut effect, &expansions);
        if cfg!(debug_assertions) {
            self.error = verify_nodes(self, &self.program.buffers, &effect).err().map(Error::Invalid);
        }
        let hoist = match target {
            Target::C => Hoist::Params,
            _ if self.options.pipeline.has("hoist") => Hoist::Invariants,
            _ => Hoist::OnlyToHost,
        };
        let effect = name_loops_apart(self, effect[0]);
        let mut code = linearize(&mut self.program.graph, &self.program.buffers, effect, hoist);
        if self.is_tuned_for_gpu()
            && launch.strategy != gpu::SMALL
            && let Some(effect) = gpu::share_rare_branches(self, effect, &code.body)
        {
            code = linearize(&mut self.program.graph, &self.program.buffers, effect, hoist);
        }

        let last = &tasks[tasks.len() - 1];
        let (each, elements) = (self.work(&[last.effect]), self.product(&last.shape));
        let work = self.mul(each, elements);
        let work = self.cast(work, DType::F64);
        self.kernels_named += 1;
        let name =
            if self.kernels_named == 1 { "transform".into() } else { format!("transform_{}", self.kernels_named) };
        let Launch { strategy, lanes, groups, .. } = launch;
        self.kernels.push(Kernel { name, strategy, lanes: lanes as u32, groups, work, code });
    }

    /// Whether to number a GPU's groups from the end. Each pass over an array then starts where the one before it
    /// stopped, on the part that is still in cache.
    fn should_run_backwards(&mut self, tasks: &[Task]) -> bool {
        if !self.is_tuned_for_gpu() {
            return false;
        }
        let effects: Vec<Id> = tasks.iter().map(|task| task.effect).collect();
        let buffers: Vec<_> = self.streams(&effects).iter().map(|stream| stream.buffer).collect();
        let seen: Vec<_> =
            buffers.iter().filter_map(|&buffer| Some((buffer, *self.ran_backwards.get(&buffer)?))).collect();
        let mut elements = |&(buffer, _): &(BufferId, bool)| {
            let shape = self.program[buffer].shape.clone();
            let count = self.product(&shape);
            self.program.sample_int(count)
        };
        let backwards = seen.into_iter().max_by_key(&mut elements).is_some_and(|(_, backwards)| !backwards);
        self.ran_backwards.extend(buffers.into_iter().map(|buffer| (buffer, backwards)));
        backwards
    }
}
