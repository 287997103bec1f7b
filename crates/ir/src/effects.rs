//! Writing sequential code into the graph.

use crate::{BufferId, DType, Graph, Id, Ids, Op, OpenLoop};

/// The order of memory accesses so far. Each one made through it comes after those that it could conflict with.
#[derive(Clone, Debug)]
pub struct Effects {
    last: Id,
    /// What has been read since then, and so must come before the next write.
    reads: Vec<Id>,
}

impl Default for Effects {
    fn default() -> Effects {
        Effects::after(Graph::START)
    }
}

impl Effects {
    pub fn after(effect: Id) -> Effects {
        Effects { last: effect, reads: Vec::new() }
    }

    /// The effect of everything so far.
    pub fn done(&mut self, graph: &mut Graph) -> Id {
        if !self.reads.is_empty() {
            self.reads.insert(0, self.last);
            self.last = graph.seq(&self.reads);
            self.reads.clear();
        }
        self.last
    }

    /// Makes `node` come before whatever is written next.
    pub fn pin(&mut self, node: Id) -> Id {
        self.reads.push(node);
        node
    }

    pub fn load(&mut self, graph: &mut Graph, buffer: BufferId, dtype: DType, when: Id, indices: &[Id]) -> Id {
        self.pin(graph.load(buffer, dtype, self.last, when, indices))
    }

    pub fn store(&mut self, graph: &mut Graph, buffer: BufferId, when: Id, value: Id, indices: &[Id]) {
        let after = self.done(graph);
        self.last = graph.store(buffer, after, when, value, indices);
    }

    pub fn barrier(&mut self, graph: &mut Graph) {
        let after = self.done(graph);
        self.last = graph.node(Op::Barrier, DType::Void, &[after]);
    }

    /// [`Op::Shuffle`], kept out of branches that only some lanes take.
    pub fn shuffle(&mut self, graph: &mut Graph, x: Id, mask: u32) -> Id {
        self.pin(graph.node(Op::Shuffle(mask), graph.dtype(x), &[self.last, x]))
    }

    /// Makes all that was done since [`Effects::done`] gave `before` depend on `condition`.
    pub fn only_if(&mut self, graph: &mut Graph, condition: Id, before: Id) {
        let done = self.done(graph);
        self.last = graph.branch(condition, &[done], &[before])[0];
    }

    /// [`Graph::open_loop`] for a body with effects. The order in memory is the loop's last variable.
    pub fn open_loop(&mut self, graph: &mut Graph, extent: Id, initial: &[Id]) -> OpenLoop {
        let initial: Ids = initial.iter().copied().chain([self.done(graph)]).collect();
        let open = graph.open_loop(extent, &initial);
        self.last = open.carried[initial.len() - 1];
        open
    }

    /// Ends a loop begun by [`Effects::open_loop`], and gives the last values of the caller's variables.
    pub fn close_loop(&mut self, graph: &mut Graph, open: &OpenLoop, proceed: Id, next: &[Id]) -> Ids {
        let next: Ids = next.iter().copied().chain([self.done(graph)]).collect();
        let mut results = graph.close_loop(open, proceed, &next);
        self.last = results.remove(next.len() - 1);
        results
    }
}
