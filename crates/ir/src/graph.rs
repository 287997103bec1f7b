//! The arena that interns nodes.

use std::fmt;
use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::facts::{Facts, LoopSets};
use crate::rewrite::Rewriter;
use crate::{DType, LoopId, Op, Scalar};

/// A node of a [`Graph`]. A node's sources have smaller ids than it has.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(u32);

/// A short list of nodes.
pub type Ids = SmallVec<Id, 4>;

impl Id {
    /// The node's position in its graph, for side tables.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "%{}", self.0)
    }
}

/// A range of bytes in the source text. The empty default stands for no place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

#[derive(Clone, Debug)]
struct Node {
    op: Op,
    dtype: DType,
    sources: Ids,
}

/// Interned nodes, with what is known about each. Nodes are only ever added, so an id stays valid through every pass.
#[derive(Clone)]
pub struct Graph {
    nodes: Vec<Node>,
    table: HashTable<Id>,
    spans: Vec<Span>,
    loops_named: u32,
    pub(crate) facts: Vec<Facts>,
    pub(crate) loop_sets: LoopSets,
    pub(crate) rewriter: Rewriter,
    /// The place that new nodes are attributed to.
    pub span: Span,
}

impl Default for Graph {
    fn default() -> Graph {
        const TYPICAL_NODES: usize = 256;
        let mut graph = Graph {
            nodes: Vec::with_capacity(TYPICAL_NODES),
            table: HashTable::with_capacity(TYPICAL_NODES),
            spans: Vec::with_capacity(TYPICAL_NODES),
            loops_named: 0,
            facts: Vec::with_capacity(TYPICAL_NODES),
            loop_sets: LoopSets::default(),
            rewriter: Rewriter::default(),
            span: Span::default(),
        };
        graph.intern(Op::Const(0), DType::Bool, &[]);
        graph.intern(Op::Const(1), DType::Bool, &[]);
        graph.intern(Op::Start, DType::Void, &[]);
        graph.intern(Op::Const(0), DType::Index, &[]);
        graph
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.nodes
            .iter()
            .enumerate()
            .try_for_each(|(index, Node { op, dtype, sources })| writeln!(f, "%{index}: {dtype} = {op:?} {sources:?}"))
    }
}

impl Graph {
    pub const FALSE: Id = Id(0);
    pub const TRUE: Id = Id(1);
    /// The [`Op::Start`] node.
    pub const START: Id = Id(2);
    /// The `Index` 0.
    pub const ZERO: Id = Id(3);

    /// The node with these parts, as rewritten by the rules in force.
    #[inline]
    pub fn node(&mut self, op: Op, dtype: DType, sources: &[Id]) -> Id {
        let id = self.intern(op, dtype, sources);
        self.normalize(id)
    }

    /// The node with exactly these parts, whatever rules are in force.
    pub fn intern(&mut self, op: Op, dtype: DType, sources: &[Id]) -> Id {
        let hash = FxBuildHasher.hash_one((op, dtype, sources));
        let same = |id: &Id| {
            let node = &self.nodes[id.index()];
            node.op == op && node.dtype == dtype && node.sources[..] == *sources
        };
        if let Some(&id) = self.table.find(hash, same) {
            return id;
        }
        let id = Id(self.nodes.len() as u32);
        if let Op::Range(LoopId(name)) = op {
            self.loops_named = self.loops_named.max(name.saturating_add(1));
        }
        let facts = self.infer(op, dtype, sources);
        self.facts.push(facts);
        self.spans.push(self.span);
        self.nodes.push(Node { op, dtype, sources: Ids::from(sources) });
        self.table.insert_unique(hash, id, |id| {
            let node = &self.nodes[id.index()];
            FxBuildHasher.hash_one((node.op, node.dtype, &node.sources[..]))
        });
        id
    }

    /// A counter up to `extent` that no loop has yet.
    pub fn fresh_range(&mut self, extent: Id) -> Id {
        self.intern(Op::Range(LoopId(self.loops_named)), self.dtype(extent), &[extent])
    }

    /// How many nodes were ever made, dead ones included.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    #[inline]
    pub fn op(&self, id: Id) -> Op {
        self.nodes[id.index()].op
    }

    #[inline]
    pub fn dtype(&self, id: Id) -> DType {
        self.nodes[id.index()].dtype
    }

    #[inline]
    pub fn sources(&self, id: Id) -> &[Id] {
        &self.nodes[id.index()].sources
    }

    /// The first `N` sources, copied so that the graph can grow while they are held.
    #[inline]
    pub fn operands<const N: usize>(&self, id: Id) -> [Id; N] {
        let sources = self.sources(id);
        std::array::from_fn(|position| sources[position])
    }

    /// The first `N` sources of `id`, if its op is `op`.
    #[inline]
    pub fn matches<const N: usize>(&self, id: Id, op: Op) -> Option<[Id; N]> {
        (self.op(id) == op).then(|| self.operands(id))
    }

    /// Where in the source the node was first asked for.
    pub fn span_of(&self, id: Id) -> Span {
        self.spans[id.index()]
    }

    #[inline]
    pub fn as_const(&self, id: Id) -> Option<Scalar> {
        match self.nodes[id.index()] {
            Node { op: Op::Const(bits), dtype, .. } => Some(Scalar { dtype, bits }),
            _ => None,
        }
    }

    /// The value of an integer or `bool` constant.
    #[inline]
    pub fn as_int(&self, id: Id) -> Option<i128> {
        self.as_const(id)?.to_int()
    }

    /// The value of a float constant.
    pub fn as_float(&self, id: Id) -> Option<f64> {
        self.as_const(id).filter(|value| value.dtype.is_float()).map(Scalar::to_f64)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn nodes_stay_small() {
        assert!(size_of::<super::Node>() <= 48);
    }
}
