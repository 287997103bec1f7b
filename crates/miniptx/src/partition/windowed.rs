//! A piece as a program of its own.
//!
//! The copy of each region has axes only as long as its window, so whatever the scheduler decides to store, nothing
//! outside the windows is ever read.

use std::ops::Range;
use std::sync::Arc;

use miniptx_formula::{Code, Diagnostic, Input};
use miniptx_ir::{BufferId, Call, DType, Graph, Id, Ids, Kind, Nest, Op, Program, Reduction, Span, Step, Storage};
use rustc_hash::FxHashMap;

use super::piece::{Piece, Ranges, members, position, shifted, widen};
use super::{Partition, StageKind};
use crate::{Frontend, Source};

/// The regions copied so far, each with the ranges that its axes cover.
#[derive(Default)]
struct Copies<'p>(FxHashMap<Id, (Id, &'p Ranges)>);

impl Copies<'_> {
    /// The `region` at the `index` that is given for each of its axes, in the coordinates of the whole.
    fn at(&self, graph: &mut Graph, region: Id, index: impl Fn(&mut Graph, u8) -> Id) -> Id {
        let (copy, ranges) = self.0[&region];
        let mut sources = Ids::from([copy]);
        for (axis, range) in (0..).zip(ranges) {
            let index = if range.is_empty() { Graph::ZERO } else { index(graph, axis) };
            sources.push(shifted(graph, Op::Sub, index, range.start));
        }
        let is_moved =
            !graph.free_axes(copy).is_empty() || sources[1..].iter().any(|&id| graph.contains(id, Kind::Check));
        if is_moved { graph.node(Op::At, graph.dtype(copy), &sources) } else { copy }
    }

    /// The `region`, on axes that cover `ranges`.
    fn within(&self, graph: &mut Graph, region: Id, ranges: &[Range<usize>]) -> Id {
        let (copy, own) = self.0[&region];
        if own.iter().zip(ranges).all(|(own, range)| own.is_empty() || own == range) {
            return copy;
        }
        self.at(graph, region, |graph, axis| position(graph, axis, &ranges[usize::from(axis)]))
    }
}

/// The front end of a [`Piece`].
pub(super) struct Windowed {
    partition: Arc<Partition>,
    piece: Piece,
    inputs: Vec<Input>,
}

impl Windowed {
    pub fn new(partition: Arc<Partition>, piece: Piece) -> Windowed {
        let input = |position| Input {
            name: format!("window{position}"),
            span: Span::default(),
            optional: false,
            annotation: None,
        };
        Windowed { inputs: piece.arguments.keys().map(input).collect(), partition, piece }
    }

    /// The buffer for each argument's window, by the buffer of the whole.
    fn add_arguments(&self, program: &mut Program) -> Option<FxHashMap<BufferId, (BufferId, &Ranges)>> {
        let mut buffers = FxHashMap::default();
        for (position, (whole, read)) in (0..).zip(self.piece.arguments.values()) {
            let described = &self.partition.program[*whole];
            let shape: Vec<_> = read.iter().rev().map(Range::len).collect();
            let buffer = add_exact_argument(program, &described.name, position, described.dtype, &shape)?;
            buffers.insert(*whole, (buffer, read));
        }
        Some(buffers)
    }

    fn copy_regions(&self, graph: &mut Graph, buffers: &FxHashMap<BufferId, (BufferId, &Ranges)>) -> Copies<'_> {
        let (whole, mut regions) = (&self.partition.program.graph, Copies::default());
        for (root, ranges) in &self.piece.regions {
            let mut copies = FxHashMap::<Id, Id>::default();
            for id in members(whole, root, |id| regions.0.contains_key(&id)) {
                let sources = whole.sources(id);
                let copied = |sources: &[Id]| sources.iter().map(|source| copies[source]).collect::<Ids>();
                graph.span = whole.span_of(id);
                let copy = match whole.op(id) {
                    _ if regions.0.contains_key(&id) => regions.within(graph, id, ranges),
                    Op::Axis(axis) => position(graph, axis, &ranges[usize::from(axis)]),
                    Op::At => regions.at(graph, sources[0], |_, axis| copies[&sources[1 + usize::from(axis)]]),
                    Op::Reduce(reduction, axis) => {
                        let (mut inner, length) = (ranges.clone(), copies[&sources[0]]);
                        widen(&mut inner, axis.into(), 0..0);
                        inner[usize::from(axis)] = 0..graph.bounds(length).hi as usize;
                        let operands: Ids = sources[1..].iter().map(|&x| regions.within(graph, x, &inner)).collect();
                        graph.reduce(reduction, axis, length, &operands)
                    }
                    Op::Load(loaded) => {
                        let (buffer, read) = buffers[&loaded];
                        let local = |(axis, range): (usize, &Range<usize>)| match range.len() {
                            1 => Graph::ZERO,
                            _ if *range == ranges[axis] => {
                                let length = graph.index(range.len() as i64);
                                graph.axis(axis as u8, length)
                            }
                            _ => shifted(graph, Op::Sub, copies[&sources[sources.len() - 1 - axis]], range.start),
                        };
                        let indices: Ids = read.iter().enumerate().rev().map(local).collect();
                        graph.read(buffer, whole.dtype(id), &indices)
                    }
                    op => graph.node(op, whole.dtype(id), &copied(sources)),
                };
                copies.insert(id, copy);
            }
            regions.0.insert(*root, (copies[root], ranges));
        }
        regions
    }
}

/// The buffer for the argument at `position`, if that has this type and shape, as it then has in every call.
fn add_exact_argument(
    program: &mut Program,
    name: &str,
    position: u32,
    dtype: DType,
    shape: &[usize],
) -> Option<BufferId> {
    program.sample.call.array(position).filter(|array| array.dtype == dtype && *array.shape == *shape)?;
    let buffer = program.add_argument(name, position)?;
    for axis in 0..shape.len() {
        let length = program.fix(program[buffer].shape[axis]);
        program[buffer].shape[axis] = program.graph.index(length);
    }
    Some(buffer)
}

/// Folds one chunk of a partial stage's operands.
fn fold(graph: &mut Graph, combine: Reduction, axis: u8, length: usize, operands: &[Id]) -> Id {
    match (operands, length) {
        (&[x], 1) => x,
        (&[a, b], 1) => graph.mul(a, b),
        _ => {
            let length = graph.index(length as i64);
            graph.reduce(if operands.len() == 2 { Reduction::Dot } else { combine }, axis, length, operands)
        }
    }
}

// SAFETY: guards fix each argument's shape to the window that holds every index, and each result is stored whole.
unsafe impl Frontend for Windowed {
    fn source(&self) -> &Arc<Source> {
        &self.partition.source
    }

    fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    fn program(&self, call: &Call) -> Result<Program, Diagnostic> {
        let (whole, Piece { stage, window, .. }) = (&self.partition.program, &self.piece);
        let mut program = Program::new(call.clone());
        let mismatch =
            || Diagnostic::new(Code::Shape, Span::default(), "a chunk has another type or shape than its array says");
        let buffers = self.add_arguments(&mut program).ok_or_else(mismatch)?;
        program.checks = whole.checks.clone();
        let graph = &mut program.graph;
        let (regions, ranges) = (self.copy_regions(graph, &buffers), window.iter().rev().cloned().collect::<Ranges>());
        let mut values: Ids = stage.values.iter().map(|&value| regions.within(graph, value, &ranges)).collect();
        let mut lengths: Vec<_> = window.iter().map(Range::len).collect();
        if let StageKind::Partial { axis, combine, .. } = stage.kind {
            values = Ids::from([fold(graph, combine, (window.len() - 1 - axis) as u8, window[axis].len(), &values)]);
            lengths[axis] = 1;
        }
        let shape: Ids = lengths.iter().map(|&length| graph.index(length as i64)).collect();
        let (position, mut stores) = (graph.position(&shape), Ids::new());
        for (out, value) in (self.inputs.len() as u32..).zip(values) {
            let dtype = program.graph.dtype(value);
            let result = match call.array(out) {
                Some(_) => add_exact_argument(&mut program, "result", out, dtype, &lengths).ok_or_else(mismatch)?,
                None => program.add_buffer("result", dtype, &shape, Storage::Result),
            };
            program.results.push(result);
            stores.push(program.graph.store(result, Graph::START, Graph::TRUE, value, &position));
        }
        let effect = program.graph.seq(&stores);
        program.steps.push(Step::Run(vec![Nest { shape, effect }]));
        Ok(program)
    }

    fn overwrites_outs(&self) -> bool {
        true
    }
}
