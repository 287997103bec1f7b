//! Putting a graph in order. Each node goes into the deepest block that holds all its uses, and from there out of every
//! loop that it does not depend on.

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::{
    Block, Buffer, BufferId, Code, DType, Graph, Id, Ids, Inst, Kind, LoopId, Op, Parameter, Routine, Storage,
};

/// Which invariant nodes become a kernel's parameters, and whether nodes leave loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hoist {
    /// The largest ones, so that the host does all that it can.
    Invariants,
    /// Likewise, but only inner loops and branches leave a loop that they do not depend on.
    OnlyToHost,
    /// Only `Param`s, so that the code stands alone.
    Params,
}

/// The code for `effect`, in which no `Axis`, `At`, `Reduce`, `Check` or `Math` node is left.
pub fn linearize(graph: &mut Graph, buffers: &[Buffer], effect: Id, hoist: Hoist) -> Code {
    let effect = name_loops_apart(graph, effect);
    let mut linearizer =
        Linearizer { graph, hoist, values: Vec::new(), written: FxHashMap::default(), routines: Vec::new(), depth: 0 };
    let body = linearizer.function(&[effect]);
    let Linearizer { values, written, routines, depth, .. } = linearizer;

    let mut accessed: Vec<_> = written.into_iter().map(|(buffer, written)| (written, buffer)).collect();
    accessed.sort_unstable();
    let mut code = Code { parameters: Vec::new(), locals: Vec::new(), body, routines, depth };
    for (written, buffer) in accessed {
        match buffers[buffer.0 as usize].storage {
            Storage::Shared | Storage::Private => code.locals.push(buffer),
            _ => code.parameters.push(Parameter::Buffer { buffer, written }),
        }
    }
    code.parameters.extend(values.into_iter().map(Parameter::Value));
    code
}

/// Gives each loop a counter of its own. Copies of a loop share one until now, so that equal copies are one node.
pub fn name_loops_apart(graph: &mut Graph, effect: Id) -> Id {
    let mut root = [effect];
    loop {
        let mut names = FxHashSet::default();
        let mut renamed = false;
        let has_loop = |graph: &Graph, id| graph.contains(id, Kind::Loop);
        // Renaming a loop copies those inside it, which the next round tells apart in turn.
        graph.map(&mut root, has_loop, |graph, id, sources| {
            let mut sources = Ids::from(sources);
            if graph.op(id) == Op::Loop && !names.insert(graph.op(sources[0])) {
                let range = sources[0];
                let fresh = graph.fresh_range(graph.sources(range)[0]);
                graph.substitute_in_loop(&mut sources, range, &[(range, fresh)]);
                renamed = true;
            }
            if graph.sources(id) == &sources[..] { id } else { graph.intern(graph.op(id), graph.dtype(id), &sources) }
        });
        if !renamed {
            return root[0];
        }
    }
}

/// A block in the making. A loop's head and body, like an `If`'s two arms, are neighbours in the list of regions.
struct Region {
    parent: usize,
    /// An ancestor that is 1, 3, 7, ... levels up, by which any other is reached in logarithmic time.
    jump: usize,
    depth: u32,
    role: Role,
    block: Block,
}

#[derive(Clone, Copy)]
enum Role {
    Function,
    /// A loop's head, or its body, which lies inside the head.
    Loop(LoopId),
    /// An arm, and the condition that is known to hold there, if any.
    Arm(Option<Id>),
}

struct Regions(Vec<Region>);

impl Regions {
    fn new() -> Regions {
        Regions(vec![Region { parent: 0, jump: 0, depth: 0, role: Role::Function, block: Block::new() }])
    }

    fn open(&mut self, parent: usize, role: Role) -> usize {
        let (near, far) = (self.0[parent].jump, self.0[self.0[parent].jump].jump);
        let [depth, near_depth, far_depth] = [parent, near, far].map(|region| self.0[region].depth);
        let jump = if depth - near_depth == near_depth - far_depth { far } else { parent };
        self.0.push(Region { parent, jump, depth: depth + 1, role, block: Block::new() });
        self.0.len() - 1
    }

    fn common_ancestor(&self, mut a: usize, mut b: usize) -> usize {
        while a != b {
            if self.0[a].depth < self.0[b].depth {
                (a, b) = (b, a);
            }
            let (deeper, other) = (&self.0[a], &self.0[b]);
            (a, b) = if deeper.depth > other.depth {
                (if self.0[deeper.jump].depth >= other.depth { deeper.jump } else { deeper.parent }, b)
            } else if deeper.jump != other.jump {
                (deeper.jump, other.jump)
            } else {
                (deeper.parent, other.parent)
            };
        }
        a
    }

    fn hoist(&self, mut region: usize, free_loops: &[LoopId]) -> usize {
        while matches!(self.0[region].role, Role::Loop(name) if !free_loops.contains(&name)) {
            region = self.0[region].parent;
        }
        region
    }

    fn ensures(&self, mut region: usize, condition: Id) -> bool {
        loop {
            match self.0[region].role {
                _ if condition == Graph::TRUE => return true,
                Role::Function => return false,
                Role::Arm(known) if known == Some(condition) => return true,
                _ => region = self.0[region].parent,
            }
        }
    }
}

struct Linearizer<'g> {
    graph: &'g Graph,
    hoist: Hoist,
    values: Vec<Id>,
    written: FxHashMap<BufferId, bool>,
    routines: Vec<Routine>,
    depth: usize,
}

impl<'g> Linearizer<'g> {
    fn is_parameter(&self, id: Id) -> bool {
        match self.hoist {
            Hoist::Invariants | Hoist::OnlyToHost => {
                self.graph.is_invariant(id) && self.graph.contains(id, Kind::Param)
            }
            Hoist::Params => matches!(self.graph.op(id), Op::Param(_)),
        }
    }

    /// The sources that are computed in the same function as `id`.
    fn edges(&self, id: Id) -> &'g [Id] {
        let sources = self.graph.sources(id);
        match self.graph.op(id) {
            Op::Call => &sources[1..],
            Op::Group => &[],
            _ if self.is_parameter(id) => &[],
            _ => sources,
        }
    }

    fn function(&mut self, results: &[Id]) -> Block {
        let graph = self.graph;
        let walk = |roots: &[Id]| graph.post_order_by(roots, |id| graph.as_const(id).is_none(), |id| self.edges(id));
        let mut order = walk(results);
        // Whoever steps through the code expects the source's assignments in the source's order.
        if results.iter().any(|&result| graph.contains(result, Kind::Named)) {
            let number = |id: &Id| if let Op::Named(number) = graph.op(*id) { Some(number) } else { None };
            order.retain(|id| number(id).is_some());
            order.sort_by_key(number);
            order = walk(&[&order, results].concat());
        }
        let (mut regions, placed) = self.place(results, &order);
        self.depth = regions.0.iter().fold(self.depth, |depth, region| depth.max(region.depth as usize));
        for (&node, (region, inner)) in order.iter().zip(placed) {
            let mut take = |offset: usize| std::mem::take(&mut regions.0[inner + offset].block);
            let inst = match (graph.op(node), graph.access(node)) {
                _ if self.is_parameter(node) => {
                    self.values.push(node);
                    continue;
                }
                (_, Some(access)) => {
                    *self.written.entry(access.buffer).or_default() |= access.value.is_some();
                    Inst::Access { node, when: Some(access.when).filter(|&when| !regions.ensures(region, when)) }
                }
                (Op::Loop, _) => Inst::Loop { node, head: take(0), body: take(1) },
                (Op::If, _) => Inst::If { node, arms: [take(0), take(1)] },
                (Op::Start | Op::Seq | Op::Tuple | Op::Range(_) | Op::Carried(_), _) => continue,
                (Op::Get(_), _) if graph.dtype(node) == DType::Void => continue,
                (Op::Call, _) => {
                    self.routine(graph.sources(node));
                    Inst::Node(node)
                }
                _ => Inst::Node(node),
            };
            regions.0[region].block.push(inst);
        }
        regions.0.swap_remove(0).block
    }

    /// For each node of `order`: its region and, if it is a loop or an `If`, the first of its own two.
    fn place(&self, results: &[Id], order: &[Id]) -> (Regions, Vec<(usize, usize)>) {
        let graph = self.graph;
        let mut regions = Regions::new();
        let mut uses = FxHashMap::with_capacity_and_hasher(order.len(), FxBuildHasher);
        uses.extend(results.iter().map(|&result| (result, 0)));
        let mut around_loop = FxHashMap::default();
        let mut placed = vec![(0, 0); order.len()];
        for (&node, place) in order.iter().zip(&mut placed).rev() {
            let sources = self.edges(node);
            let region = match graph.op(node) {
                // What a loop starts from is computed before it.
                Op::Range(_) => around_loop[&node],
                Op::Carried(_) => around_loop[&sources[0]],
                op if self.hoist == Hoist::OnlyToHost && !matches!(op, Op::Loop | Op::If) => uses[&node],
                _ => regions.hoist(uses[&node], graph.free_loops(node)),
            };
            *place = (region, regions.0.len());
            let mut use_in = |regions: &Regions, region: usize, sources: &[Id]| {
                for &source in sources {
                    let all = uses.entry(source).or_insert(region);
                    *all = regions.common_ancestor(*all, region);
                }
            };
            match graph.op(node) {
                Op::Loop => {
                    let parts = graph.loop_parts(node);
                    let Op::Range(name) = graph.op(parts.range) else { unreachable!("a loop counts with a range") };
                    let head = regions.open(region, Role::Loop(name));
                    let body = regions.open(head, Role::Loop(name));
                    around_loop.insert(parts.range, region);
                    use_in(&regions, head, &[parts.proceed]);
                    use_in(&regions, body, parts.next);
                }
                Op::If => {
                    let (condition, [chosen, otherwise]) = graph.if_parts(node);
                    let arms = [Some(condition), None].map(|known| regions.open(region, Role::Arm(known)));
                    use_in(&regions, region, &[condition]);
                    use_in(&regions, arms[0], chosen);
                    use_in(&regions, arms[1], otherwise);
                }
                _ => use_in(&regions, region, sources),
            }
        }
        (regions, placed)
    }

    fn routine(&mut self, call: &[Id]) {
        let (graph, node) = (self.graph, call[0]);
        if self.routines.iter().all(|routine| routine.node != node) {
            let results = if graph.op(node) == Op::Tuple { graph.sources(node).to_vec() } else { vec![node] };
            let arguments = call[1..].iter().map(|&argument| graph.dtype(argument)).collect();
            let body = self.function(&results);
            self.routines.push(Routine { node, arguments, body, results });
        }
    }
}

#[test]
fn the_common_ancestor_is_the_deepest_region_above_both() {
    let mut regions = Regions::new();
    for count in 1..200 {
        regions.open(count - 1 - count * count % 7 % count.min(4), Role::Arm(None));
    }
    let path = |from| std::iter::successors(Some(from), |&at: &usize| (at > 0).then(|| regions.0[at].parent));
    for a in 0..200 {
        let above: FxHashSet<usize> = path(a).collect();
        for b in 0..200 {
            assert_eq!(Some(regions.common_ancestor(a, b)), path(b).find(|region| above.contains(region)));
        }
    }
}
