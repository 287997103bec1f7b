//! What one window of a stage needs.
//!
//! What an `At` moves, or a `Reduce` folds, is a *region*: it is wanted in a window of its own, the hull of what its
//! users want.

use std::collections::BTreeMap;
use std::ops::Range;

use miniptx_ir::{Buffer, BufferId, Graph, Id, Ids, Interval, Kind, Kinds, Op, Storage};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Stage, Window};

/// A range for each axis, numbered from the last. It is empty for an axis that does not matter.
pub(super) type Ranges = Vec<Range<usize>>;

/// The length of `axis`, if it is free in `x`.
pub(super) fn extent(graph: &Graph, mut x: Id, axis: u8) -> Option<usize> {
    while graph.op(x) != Op::Axis(axis) {
        let sources = &graph.sources(x)[usize::from(graph.op(x) == Op::At)..];
        let varies = |id: Id| graph.free_axes(id).has(axis);
        x = sources.iter().copied().find(|&source| varies(x) && varies(source))?;
    }
    graph.as_int(graph.sources(x)[0]).map(|length| length as usize)
}

/// What `index` can be within `ranges`, unless it depends on data.
pub(super) fn index_range(graph: &Graph, index: Id, ranges: &[Range<usize>]) -> Option<Interval> {
    if !graph.kinds(index).within(Kinds::INVARIANT.or(Kinds::of(&[Kind::Axis]))) {
        return None;
    }
    let (mut copy, mut copies) = (Graph::default(), FxHashMap::default());
    for id in graph.reachable(&[index]) {
        let sources: Ids = graph.sources(id).iter().map(|source| copies[source]).collect();
        let new = match graph.op(id) {
            Op::Axis(axis) => position(&mut copy, axis, &ranges[usize::from(axis)]),
            Op::Select if let Some(holds) = copy.bounds(sources[0]).as_point() => sources[2 - holds as usize],
            op => copy.intern(op, graph.dtype(id), &sources),
        };
        copies.insert(id, new);
    }
    Some(copy.bounds(copies[&index]))
}

/// The position in the whole axis, for a local one that covers `range`.
pub(super) fn position(graph: &mut Graph, axis: u8, range: &Range<usize>) -> Id {
    let length = graph.index(range.len() as i64);
    let local = graph.axis(axis, length);
    shifted(graph, Op::Add, local, range.start)
}

pub(super) fn shifted(graph: &mut Graph, op: Op, index: Id, by: usize) -> Id {
    if by == 0 { index } else { graph.with_int(op, index, by as u64) }
}

pub(super) fn widen(ranges: &mut Ranges, axis: usize, wanted: Range<usize>) {
    ranges.resize(ranges.len().max(axis + 1), 0..0);
    let known = &ranges[axis];
    ranges[axis] = if known.is_empty() { wanted } else { known.start.min(wanted.start)..known.end.max(wanted.end) };
}

pub(super) struct Piece {
    pub stage: Stage,
    pub window: Window,
    /// Each region after all that it uses, with the ranges in which it is wanted.
    pub regions: Vec<(Id, Ranges)>,
    /// By argument: its buffer, and what is read of it.
    pub arguments: BTreeMap<usize, (BufferId, Ranges)>,
}

/// The nodes of the region `root`, each after its sources, up to and with the other regions that it uses.
pub(super) fn members(graph: &Graph, root: &Id, is_region: impl Fn(Id) -> bool) -> Vec<Id> {
    let edges = |id: Id| match graph.op(id) {
        _ if id != *root && is_region(id) => &[],
        Op::At => &graph.sources(id)[1..],
        Op::Reduce(..) => &graph.sources(id)[..1],
        _ => graph.sources(id),
    };
    graph.post_order_by(std::slice::from_ref(root), |_| true, edges)
}

impl Piece {
    pub fn new(graph: &Graph, buffers: &[Buffer], stage: &Stage, window: &[Range<usize>]) -> Piece {
        let order = graph.reachable(&stage.values);
        let moved = |&id: &Id| match graph.op(id) {
            Op::At => &graph.sources(id)[..1],
            Op::Reduce(..) => &graph.sources(id)[1..],
            _ => &[],
        };
        let roots: FxHashSet<Id> = order.iter().flat_map(moved).chain(&stage.values).copied().collect();
        let mut wanted = FxHashMap::<Id, Ranges>::default();
        let want = |wanted: &mut FxHashMap<Id, Ranges>, x: Id, range: &dyn Fn(u8) -> Range<usize>| {
            let ranges = wanted.entry(x).or_default();
            graph.free_axes(x).iter().for_each(|axis| widen(ranges, axis.into(), range(axis)));
        };
        for &value in &stage.values {
            want(&mut wanted, value, &|axis| window[window.len() - 1 - usize::from(axis)].clone());
        }
        let (mut regions, mut arguments) = (Vec::new(), BTreeMap::new());
        for root in order.iter().rev().filter(|id| roots.contains(id)) {
            let ranges = wanted[root].clone();
            let reached = |index: Id, length: usize| {
                let whole = Interval::new(0, length as i128 - 1);
                let reached = index_range(graph, index, &ranges).unwrap_or(whole).clamp(whole);
                reached.lo as usize..reached.hi as usize + 1
            };
            let length = |id: Id| graph.as_int(id).expect("sizes are constants") as usize;
            for id in members(graph, root, |id| roots.contains(&id)) {
                let sources = graph.sources(id);
                match graph.op(id) {
                    _ if id != *root && roots.contains(&id) => {
                        want(&mut wanted, id, &|axis| ranges[usize::from(axis)].clone())
                    }
                    Op::At => want(&mut wanted, sources[0], &|axis| {
                        reached(sources[1 + usize::from(axis)], extent(graph, sources[0], axis).expect("it is free"))
                    }),
                    Op::Reduce(_, folded) => {
                        let range = |axis| {
                            if axis == folded { 0..length(sources[0]) } else { ranges[usize::from(axis)].clone() }
                        };
                        sources[1..].iter().for_each(|&operand| want(&mut wanted, operand, &range));
                    }
                    Op::Load(loaded)
                        if let Buffer { storage: Storage::Argument(position), shape, .. } =
                            &buffers[loaded.0 as usize] =>
                    {
                        let (_, read) = arguments.entry(*position as usize).or_insert((loaded, Ranges::new()));
                        for (axis, (&index, &size)) in sources[2..].iter().zip(shape).rev().enumerate() {
                            widen(read, axis, reached(index, length(size)));
                        }
                    }
                    _ => {}
                }
            }
            regions.push((*root, ranges));
        }
        regions.reverse();
        Piece { stage: stage.clone(), window: window.into(), regions, arguments }
    }

    pub fn reads(&self) -> Vec<(usize, Window)> {
        self.arguments.iter().map(|(&position, (_, read))| (position, read.iter().rev().cloned().collect())).collect()
    }
}
