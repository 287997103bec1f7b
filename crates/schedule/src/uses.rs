//! How the values of a step are used, before any of them is copied.

use miniptx_ir::{Graph, Id, Ids, Op};
use rustc_hash::FxHashMap;

/// The most positions that a value passes on to its sources.
const MOST_POSITIONS: usize = 8;

/// How one value is used.
#[derive(Clone, Default)]
pub struct Uses {
    pub users: usize,
    /// The nearest `At` on each path to the value, or [`Graph::START`] for a path without one.
    movers: Ids,
    /// The most of those that any one user brings.
    through_one_user: usize,
    /// The nearest `Reduce` on each path to the value that has one.
    reductions: Ids,
}

impl Uses {
    /// Whether it is shared by the operands of many reductions, each of which would compute it again.
    pub fn is_reduced_often(&self) -> bool {
        self.users > 1 && self.reductions.len() > MOST_POSITIONS
    }

    /// At how many positions the value is wanted, if its users together want more than any one of them does.
    pub fn positions_that_meet(&self) -> Option<i64> {
        (self.movers.len() > self.through_one_user).then_some(self.movers.len() as i64)
    }
}

/// The uses of the nodes in `order`, which has each after its sources.
pub fn count(graph: &Graph, order: &[Id]) -> FxHashMap<Id, Uses> {
    let mut uses: FxHashMap<Id, Uses> = FxHashMap::default();
    for &id in order.iter().rev() {
        let own = uses.get(&id).map_or_else(
            || Ids::from([Graph::START]),
            |uses| uses.movers.iter().copied().take(MOST_POSITIONS).collect(),
        );
        let reductions = match graph.op(id) {
            Op::Reduce(..) => Ids::from([id]),
            _ => uses.get(&id).map(|uses| uses.reductions.clone()).unwrap_or_default(),
        };
        for (position, &source) in graph.sources(id).iter().enumerate() {
            let movers = if position == 0 && graph.op(id) == Op::At { &[id] } else { &own[..] };
            let uses = uses.entry(source).or_default();
            uses.users += 1;
            uses.through_one_user = uses.through_one_user.max(movers.len());
            add_a_few(&mut uses.movers, movers);
            add_a_few(&mut uses.reductions, &reductions);
        }
    }
    uses
}

fn add_a_few(set: &mut Ids, more: &[Id]) {
    for id in more {
        if set.len() <= MOST_POSITIONS && !set.contains(id) {
            set.push(*id);
        }
    }
}
