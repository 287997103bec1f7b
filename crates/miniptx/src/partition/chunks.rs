//! Following the arguments' chunks through a program, and ending a stage at each reduction across them.
//!
//! Any cuts give the right values. Good ones make each piece read about one chunk of each argument.

use std::rc::Rc;

use miniptx_ir::{DType, Graph, Id, Ids, Op, Program, Reduction, Storage};
use rustc_hash::FxHashMap;

use super::piece::{extent, index_range};
use super::{Stage, StageKind, lengths};

/// The cuts along those of a node's axes, numbered from the last, that have any.
type Cuts = Vec<(u8, Rc<[usize]>)>;

pub(super) struct Cutter<'a> {
    program: &'a mut Program,
    /// By argument, then by axis from the first.
    arguments: Vec<Vec<Vec<usize>>>,
    cuts: FxHashMap<Id, Cuts>,
    stages: Vec<Stage>,
}

impl Cutter<'_> {
    /// Leaves the program with a constant for each size and number, and a buffer for each partial stage's total.
    pub fn stages(program: &mut Program, arguments: &[Vec<Vec<usize>>]) -> Vec<Stage> {
        for number in 0..program.buffers.len() {
            let shape = lengths(program, &program.buffers[number].shape.clone());
            program.buffers[number].shape = shape.iter().map(|&length| program.graph.index(length as i64)).collect();
        }
        let mut arguments = arguments.to_vec();
        arguments.resize(program.sample.call.arguments.len(), Vec::new());
        let mut cutter = Cutter { program, arguments, cuts: FxHashMap::default(), stages: Vec::new() };
        let mut replaced = FxHashMap::default();
        let mut stores = Vec::new();
        for id in cutter.program.graph.reachable(&cutter.program.roots()) {
            let sources: Ids = cutter.program.graph.sources(id).iter().map(|source| replaced[source]).collect();
            let new = cutter.replace(id, &sources);
            replaced.insert(id, new);
            stores.extend(cutter.program.graph.access(new).and_then(|store| Some((store.buffer, store.value?))));
        }
        // Results of one shape share their work.
        let mut last: Vec<Stage> = Vec::new();
        for (position, result) in cutter.program.results.clone().into_iter().enumerate() {
            let value = stores.iter().find(|store| store.0 == result).expect("each result is stored").1;
            let shape = lengths(cutter.program, &cutter.program[result].shape.clone());
            match last.iter_mut().find(|stage| stage.shape == shape) {
                Some(Stage { kind: StageKind::Results(positions), values, .. }) => {
                    positions.push(position);
                    values.push(value);
                }
                _ => last.push(Stage {
                    shape,
                    cuts: Vec::new(),
                    kind: StageKind::Results(vec![position]),
                    values: vec![value],
                }),
            }
        }
        last.iter_mut().for_each(|stage| stage.cuts = cutter.by_dimension(&stage.values, stage.shape.len()));
        [cutter.stages, last].concat()
    }

    fn graph(&mut self) -> &mut Graph {
        &mut self.program.graph
    }

    fn replace(&mut self, id: Id, sources: &[Id]) -> Id {
        if self.graph().is_invariant(id) {
            let value = self.program.sample_value(id);
            return self.graph().constant(value);
        }
        match self.graph().op(id) {
            Op::Reduce(reduction, axis) if self.of_all(&sources[1..]).iter().any(|cuts| cuts.0 == axis) => {
                match reduction {
                    Reduction::ArgMin => self.find(Reduction::Min, axis, sources[0], sources[1]),
                    Reduction::ArgMax => self.find(Reduction::Max, axis, sources[0], sources[1]),
                    _ => self.end_stage(reduction, axis, sources[0], &sources[1..]),
                }
            }
            _ => self.graph().rebuild(id, sources),
        }
    }

    /// The position of the first NaN, or else of the first element that equals the extreme.
    fn find(&mut self, extreme: Reduction, axis: u8, length: Id, x: Id) -> Id {
        let best = self.end_stage(extreme, axis, length, &[x]);
        let graph = self.graph();
        let (is_best, is_nan) = (graph.eq(x, best), graph.ne(x, x));
        let (wins, position, last) =
            (graph.or(is_best, is_nan), graph.axis(axis, length), graph.with_int(Op::Sub, length, 1));
        let candidate = graph.select(wins, position, last);
        let candidate = graph.cast(candidate, DType::I64);
        let first = self.end_stage(Reduction::Min, axis, length, &[candidate]);
        // The clamp gives back the interval that the load has lost.
        let graph = self.graph();
        let first = graph.cast(first, DType::Index);
        let first = graph.with_int(Op::Max, first, 0);
        graph.min(first, last)
    }

    /// Makes a stage of the reduction, and gives the load of its total.
    fn end_stage(&mut self, reduction: Reduction, axis: u8, length: Id, operands: &[Id]) -> Id {
        let graph = &self.program.graph;
        let free = operands.iter().flat_map(|&operand| graph.free_axes(operand).iter());
        let rank = free.fold(axis, u8::max) + 1;
        let along = |other| operands.iter().find_map(|&operand| extent(graph, operand, other)).unwrap_or(1);
        let mut shape: Vec<usize> = (0..rank).rev().map(along).collect();
        let (dimension, dtype) = (usize::from(rank - 1 - axis), graph.dtype(operands[0]));
        shape[dimension] = self.program.sample_int(length) as usize;
        let combine = if reduction == Reduction::Dot { Reduction::Sum } else { reduction };
        let (kind, mut cuts) =
            (StageKind::Partial { axis: dimension, combine, dtype }, self.by_dimension(operands, shape.len()));
        self.stages.push(Stage { shape: shape.clone(), cuts: cuts.clone(), kind, values: operands.into() });

        (shape[dimension], cuts[dimension]) = (1, Vec::new());
        let shape: Ids = shape.iter().map(|&length| self.program.graph.index(length as i64)).collect();
        let total = self.program.add_buffer("total", dtype, &shape, Storage::Argument(self.arguments.len() as u32));
        self.arguments.push(cuts);
        let position = self.graph().position(&shape);
        self.graph().read(total, dtype, &position)
    }

    fn by_dimension(&mut self, values: &[Id], rank: usize) -> Vec<Vec<usize>> {
        let cuts = self.of_all(values);
        let along =
            |axis| cuts.iter().find(|cuts| usize::from(cuts.0) == axis).map_or(Vec::new(), |cuts| cuts.1.to_vec());
        (0..rank).rev().map(along).collect()
    }

    fn of_all(&mut self, values: &[Id]) -> Cuts {
        for id in self.program.graph.post_order(values, |id| !self.cuts.contains_key(&id)) {
            let cuts = self.infer(id);
            self.cuts.insert(id, cuts);
        }
        finest(values.iter().flat_map(|value| self.cuts[value].iter().cloned()))
    }

    fn infer(&self, id: Id) -> Cuts {
        let graph = &self.program.graph;
        let (sources, free) = (graph.sources(id), graph.free_axes(id));
        let of = |sources: &[Id]| sources.iter().flat_map(|source| self.cuts[source].clone()).collect::<Cuts>();
        let candidates = match graph.op(id) {
            Op::Load(buffer) if let Storage::Argument(position) = self.program[buffer].storage => {
                let own = (0..).zip(self.arguments[position as usize].iter().rev());
                own.map(|(axis, cuts)| (axis, cuts[..].into())).collect()
            }
            Op::At => {
                let moved = |(axis, cuts): &(u8, Rc<[usize]>)| follow(graph, sources[1 + usize::from(*axis)], cuts);
                of(&sources[1..]).into_iter().chain(self.cuts[&sources[0]].iter().filter_map(moved)).collect()
            }
            _ => of(sources),
        };
        finest(candidates.into_iter().filter(|(axis, cuts)| free.has(*axis) && !cuts.is_empty()))
    }
}

/// For each axis, the first of the candidates that have the most cuts.
fn finest(candidates: impl Iterator<Item = (u8, Rc<[usize]>)>) -> Cuts {
    let mut chosen = Cuts::new();
    for (axis, cuts) in candidates {
        match chosen.iter_mut().find(|other| other.0 == axis) {
            Some(other) if other.1.len() < cuts.len() => other.1 = cuts,
            Some(_) => {}
            None => chosen.push((axis, cuts)),
        }
    }
    chosen
}

/// Where `index` passes `cuts`, along its slowest axis, if it is about a straight line there. If it passes them in some
/// other way, that axis gets as many even cuts.
fn follow(graph: &Graph, index: Id, cuts: &[usize]) -> Option<(u8, Rc<[usize]>)> {
    let axis = graph.free_axes(index).iter().max()?;
    let length = extent(graph, index, axis)?;
    let sample = |position: usize| {
        let mut point = vec![0..1; usize::from(axis) + 1];
        point[usize::from(axis)] = position..position + 1;
        index_range(graph, index, &point).map(|range| (position as f64, range.lo as f64))
    };
    let ((x0, y0), (x1, y1)) = (sample(length / 4)?, sample(length - 1 - length / 4)?);
    let step = (x1 - x0) / (y1 - y0);
    let position = |&cut: &usize| (x0 + (cut as f64 - y0 - f64::from(step < 0.0)) * step).round();
    let inside = cuts.iter().map(position).filter(|&at| 0.0 < at && at < length as f64);
    let mut moved: Vec<usize> = inside.map(|at| at as usize).collect();
    if moved.is_empty() {
        let everywhere: Vec<_> = (0..=axis).map(|axis| 0..extent(graph, index, axis).unwrap_or(1)).collect();
        let reached = index_range(graph, index, &everywhere)?;
        let parts = 1 + cuts.iter().filter(|&&cut| reached.lo < cut as i128 && cut as i128 <= reached.hi).count();
        moved = (0..length).step_by(length.div_ceil(parts)).skip(1).collect();
    }
    moved.sort_unstable();
    moved.dedup();
    Some((axis, moved.into()))
}
