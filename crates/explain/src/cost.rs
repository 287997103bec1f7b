//! How much a kernel moves and computes for the sample call, and which of the two takes longer.

use miniptx_ir::{DType, Graph, Id, Inst, Kernel, Kind, Kinds, Op, Plan};

use crate::listing::KernelCode;
use crate::parts::Role;

/// A well-known card of one architecture, by its maker's figures.
pub struct Card {
    arch: u32,
    pub name: &'static str,
    bytes_per_second: f64,
    /// In `f32`, a fused multiply-add being one.
    operations_per_second: f64,
    f64_slowdown: f64,
}

impl Card {
    const fn new(arch: u32, name: &'static str, terabytes: f64, teraoperations: f64, f64_slowdown: f64) -> Card {
        Card {
            arch,
            name,
            bytes_per_second: terabytes * 1e12,
            operations_per_second: teraoperations * 1e12,
            f64_slowdown,
        }
    }

    pub fn like(arch: u32) -> &'static Card {
        const CARDS: &[Card] = &[
            Card::new(50, "GTX 980", 0.22, 2.5, 32.0),
            Card::new(60, "P100", 0.73, 5.3, 2.0),
            Card::new(61, "GTX 1080", 0.32, 4.4, 32.0),
            Card::new(70, "V100", 0.9, 7.8, 2.0),
            Card::new(75, "T4", 0.32, 4.1, 32.0),
            Card::new(80, "A100", 2.0, 9.7, 2.0),
            Card::new(86, "RTX 3090", 0.94, 18.0, 64.0),
            Card::new(89, "RTX 4090", 1.0, 41.0, 64.0),
            Card::new(90, "H100", 3.35, 33.0, 2.0),
            Card::new(100, "B200", 8.0, 37.0, 2.0),
            Card::new(120, "RTX 5090", 1.8, 52.0, 64.0),
        ];
        CARDS.iter().rfind(|card| card.arch <= arch).unwrap_or(&CARDS[0])
    }
}

/// Of a whole launch.
#[derive(Default)]
pub struct Cost {
    pub blocks: i64,
    /// Of its largest array.
    pub elements: f64,
    /// Each array that is loaded counts once, whole, and so does each that is stored.
    pub bytes: f64,
    pub operations: f64,
    /// Whether the data decides how often some loop runs. It then counts once.
    pub has_open_loop: bool,
    pub memory_seconds: f64,
    pub arithmetic_seconds: f64,
}

impl Cost {
    /// `scratchpad` is a copy of the plan's graph and buffers, in which nodes can be made.
    pub fn of(scratchpad: &mut Plan, kernel: &Kernel, code: &KernelCode, card: &Card) -> Cost {
        let (plan, mut cost) = (scratchpad, Cost::default());
        for buffer in [Role::GlobalLoad, Role::GlobalStore].into_iter().flat_map(|role| code.arrays(role)) {
            let elements: f64 = plan[buffer].shape.clone().iter().map(|&size| plan.sample_int(size) as f64).product();
            cost.elements = cost.elements.max(elements);
            cost.bytes += elements * plan[buffer].dtype.size() as f64;
        }
        cost.memory_seconds = cost.bytes / card.bytes_per_second;
        cost.blocks = plan.sample_int(kernel.groups);
        // One thread in the middle is typical, unless there are so few that many are idle.
        let (lanes, group) = (if cost.blocks == 1 { kernel.lanes } else { 1 }, (cost.blocks - 1) / 2);
        let threads = cost.blocks as f64 * f64::from(kernel.lanes / lanes);
        for lane in 0..lanes.into() {
            let lanes = kernel.lanes.into();
            let mut thread = Thread { plan, code, card, position: [group, lane, lanes], cost: &mut cost };
            kernel.code.with_room(|| thread.run(&kernel.code.body, threads));
        }
        cost
    }
}

/// Follows one thread through its code, as far as that does not depend on the data.
struct Thread<'t> {
    plan: &'t mut Plan,
    code: &'t KernelCode,
    card: &'t Card,
    /// Its group, its lane, and the number of lanes.
    position: [i64; 3],
    cost: &'t mut Cost,
}

impl Thread<'_> {
    fn run(&mut self, block: &[Inst], times: f64) {
        for inst in block {
            match inst {
                &Inst::Node(node) => self.count(node, times),
                Inst::Access { .. } => {}
                Inst::Loop { node, head, body } => {
                    let parts = self.plan.graph.loop_parts(*node);
                    let (extent, proceed) = (parts.extent, parts.proceed);
                    let known = self.value(extent).zip(self.value(proceed)).map(|(extent, proceed)| extent * proceed);
                    self.cost.has_open_loop |= known.is_none();
                    [head, body]
                        .into_iter()
                        .for_each(|block| self.run(block, times * known.unwrap_or(1).max(0) as f64));
                }
                Inst::If { node, arms } => {
                    // On data, a branch skips either a loop or a function's path for rare operands.
                    let has_loop = arms[0].iter().any(|inst| matches!(inst, Inst::Loop { .. }));
                    let is_taken = self.value(self.plan.graph.if_parts(*node).0).map_or(has_loop, |holds| holds != 0);
                    self.run(&arms[usize::from(!is_taken)], times);
                }
            }
        }
    }

    fn count(&mut self, node: Id, times: f64) {
        /// About how many instructions the assembler makes of a division or a square root.
        const REFINED: f64 = 8.0;
        let (graph, op) = (&self.plan.graph, self.plan.graph.op(node));
        if matches!(self.code.parts[&node].role, Role::Arithmetic | Role::TrapCheck)
            && self.code.printed.contains(&node)
            && op != Op::Bitcast
        {
            let instructions = if matches!(op, Op::Div | Op::Rem | Op::Sqrt) { REFINED } else { 1.0 };
            let slowdown =
                if graph.dtype(node) == DType::F64 && op != Op::Select { self.card.f64_slowdown } else { 1.0 };
            self.cost.operations += times;
            self.cost.arithmetic_seconds += times * instructions * slowdown / self.card.operations_per_second;
        }
    }

    /// The integer `node` in the first iteration of every loop, if the thread's position decides it.
    fn value(&mut self, node: Id) -> Option<i64> {
        const POSITIONAL: Kinds =
            Kinds::INVARIANT.or(Kinds::of(&[Kind::Group, Kind::Lane, Kind::LaneCount, Kind::Range]));
        let (mut root, [group, lane, lanes]) = ([node], self.position);
        if !self.plan.graph.kinds(node).within(POSITIONAL) {
            return None;
        }
        let fix = |graph: &mut Graph, id, sources: &[Id]| {
            let value = match graph.op(id) {
                Op::Group => group,
                Op::Lane(_) => lane,
                Op::LaneCount => lanes,
                Op::Range(_) => 0,
                _ => return graph.rebuild(id, sources),
            };
            graph.int(graph.dtype(id), value.into())
        };
        self.plan.graph.map(&mut root, |graph, id| !graph.is_invariant(id), fix);
        Some(self.plan.sample_int(root[0]))
    }
}
