//! Computing, beside each value that a failed check could taint, whether one did.

use miniptx_ir::{CheckId, DType, Graph, Id, Ids, Kind, Op, Reduction};
use rustc_hash::{FxHashMap, FxHashSet};

/// The rank of no check at all.
pub const CLEAN_RANK: u32 = u32::MAX;

/// What a taint is.
#[derive(Clone, Copy)]
pub enum Taints<'r> {
    /// A `bool`.
    Flags,
    /// The least rank among the checks that failed on clean operands, given each check's rank.
    Ranks(&'r [u32]),
    /// A `bool` that only [`CheckId::MISSING`] sets. Other checks stay, but pass where their operands have it.
    Missing,
}

/// `None` for a value that no check reaches.
type Taint = Option<Id>;

impl Taints<'_> {
    /// Removes the checks from `roots`, and gives each root's taint.
    pub fn lower(self, graph: &mut Graph, roots: &mut [Id]) -> Vec<Taint> {
        let order = graph.post_order(roots, may_be_tainted(graph));
        let exposed = exposed(graph, &order);
        let mut lowering = Lowering { kind: self, taints: FxHashMap::default(), slots: FxHashMap::default() };
        for &id in order.iter().filter(|&&id| graph.op(id) == Op::Loop) {
            let carried = graph.loop_parts(id).carried;
            let tainted = carried.iter().filter(|variable| exposed.contains(variable));
            lowering.slots.extend(tainted.copied().zip(carried.len() as u32..));
        }
        let written = roots.to_vec();
        let wanted: FxHashSet<Id> = order.into_iter().collect();
        graph.map(roots, |_, id| wanted.contains(&id), |graph, id, sources| lowering.node(graph, id, sources));
        written.iter().map(|&root| lowering.of(root)).collect()
    }

    fn clean(self, graph: &mut Graph) -> Id {
        match self {
            Taints::Flags | Taints::Missing => Graph::FALSE,
            Taints::Ranks(_) => graph.int(DType::U32, CLEAN_RANK.into()),
        }
    }

    fn or_clean(self, graph: &mut Graph, taint: Taint) -> Id {
        taint.unwrap_or_else(|| self.clean(graph))
    }

    fn is_set(self, graph: &mut Graph, taint: Id) -> Id {
        match self {
            Taints::Flags | Taints::Missing => taint,
            Taints::Ranks(_) => graph.with_int(Op::Ne, taint, CLEAN_RANK),
        }
    }

    fn union(self, graph: &mut Graph, taints: impl IntoIterator<Item = Taint>) -> Taint {
        let op = if let Taints::Ranks(_) = self { Op::Min } else { Op::Or };
        taints.into_iter().flatten().reduce(|a, b| if a == b { a } else { graph.binary(op, a, b) })
    }

    /// `cause` if it is set, since `consequence` was then computed from a value that means nothing.
    fn first(self, graph: &mut Graph, cause: Taint, consequence: Taint) -> Taint {
        match (self, cause, consequence) {
            (Taints::Ranks(_), Some(cause), Some(consequence)) => {
                let is_set = self.is_set(graph, cause);
                Some(graph.select(is_set, cause, consequence))
            }
            _ => self.union(graph, [cause, consequence]),
        }
    }
}

/// A loop's variable can be tainted by a check that comes after it.
fn may_be_tainted(graph: &Graph) -> impl Fn(Id) -> bool {
    |id| graph.contains(id, Kind::Check) || !graph.free_loops(id).is_empty()
}

/// The nodes of `order` that a check can reach, around loops too.
fn exposed(graph: &Graph, order: &[Id]) -> FxHashSet<Id> {
    if order.iter().all(|&id| graph.op(id) != Op::Loop) {
        return FxHashSet::default();
    }
    let mut users: FxHashMap<Id, Ids> = FxHashMap::default();
    for &id in order {
        let mut flows = |from: Id, to: Id| users.entry(from).or_default().push(to);
        graph.sources(id).iter().for_each(|&source| flows(source, id));
        if graph.op(id) == Op::Loop {
            let parts = graph.loop_parts(id);
            parts.next.iter().zip(parts.carried).for_each(|(&next, &variable)| flows(next, variable));
        }
    }
    let mut pending: Vec<Id> = order.iter().copied().filter(|&id| graph.op(id).kind() == Kind::Check).collect();
    let mut reached = FxHashSet::default();
    while let Some(id) = pending.pop() {
        if reached.insert(id) {
            pending.extend(users.get(&id).into_iter().flatten());
        }
    }
    reached
}

struct Lowering<'r> {
    kind: Taints<'r>,
    /// By node as written.
    taints: FxHashMap<Id, Id>,
    /// For a loop's variable that can be tainted, the number of the new variable that carries its taint.
    slots: FxHashMap<Id, u32>,
}

impl Lowering<'_> {
    fn of(&self, written: Id) -> Taint {
        self.taints.get(&written).copied()
    }

    /// The replacement of `id`, given those of its sources. Notes its taint.
    fn node(&mut self, graph: &mut Graph, id: Id, sources: &[Id]) -> Id {
        let kind = self.kind;
        let taints: smallvec::SmallVec<Taint, 4> = graph.sources(id).iter().map(|&source| self.of(source)).collect();
        let mut replacement = None;
        let taint = match graph.op(id) {
            Op::Check(CheckId::IS_MISSING) => return kind.or_clean(graph, taints[1]),
            Op::Check(check) if matches!(kind, Taints::Missing) && check != CheckId::MISSING => {
                kind.union(graph, taints).inspect(|&is_missing| {
                    let failed = graph.select(is_missing, Graph::FALSE, sources[1]);
                    replacement = Some(graph.check(check, sources[0], failed));
                })
            }
            // A stand-in for what is missing leaves nothing missing.
            Op::Select if taints[..] == [None, None, Some(sources[0])] && matches!(kind, Taints::Missing) => None,
            Op::Check(check) => {
                replacement = Some(sources[0]);
                let own = match kind {
                    Taints::Flags | Taints::Missing => sources[1],
                    Taints::Ranks(ranks) => {
                        let (rank, clean) = (graph.int(DType::U32, ranks[check.0 as usize].into()), kind.clean(graph));
                        graph.select(sources[1], rank, clean)
                    }
                };
                let operands = kind.union(graph, taints);
                kind.first(graph, operands, Some(own))
            }
            Op::Select => {
                let arms = taints[1].or(taints[2]).map(|_| {
                    let [a, b] = [taints[1], taints[2]].map(|taint| kind.or_clean(graph, taint));
                    graph.select(sources[0], a, b)
                });
                kind.first(graph, taints[0], arms)
            }
            Op::At => {
                let moved =
                    taints[0].map(|taint| graph.node(Op::At, graph.dtype(taint), &[&[taint], &sources[1..]].concat()));
                let indices = kind.union(graph, taints[1..].iter().copied());
                kind.first(graph, indices, moved)
            }
            Op::Reduce(_, axis) => kind.union(graph, taints).map(|taint| {
                let any = if let Taints::Ranks(_) = kind { Reduction::Min } else { Reduction::Max };
                graph.reduce(any, axis, sources[0], &[taint])
            }),
            Op::Carried(_) => self.slots.get(&id).map(|&slot| {
                let initial = kind.or_clean(graph, taints[1]);
                graph.intern(Op::Carried(slot), graph.dtype(initial), &[sources[0], initial])
            }),
            Op::Loop => return self.lower_loop(graph, id, sources),
            Op::If => return self.lower_if(graph, id, sources, &taints),
            Op::Get(member) => self.member_taint(graph, graph.sources(id)[0], sources[0], member),
            _ => kind.union(graph, taints),
        };
        self.taints.extend(taint.map(|taint| (id, taint)));
        replacement.unwrap_or_else(|| graph.rebuild(id, sources))
    }

    /// The members of the `If` as written that can be tainted. Their taints follow its own members, in this order.
    fn tainted_members(&self, graph: &Graph, written: Id) -> Vec<usize> {
        let [chosen, otherwise] = graph.if_parts(written).1;
        (0..chosen.len()).filter(|&member| self.of(chosen[member]).or(self.of(otherwise[member])).is_some()).collect()
    }

    fn lower_if(&mut self, graph: &mut Graph, written: Id, sources: &[Id], taints: &[Taint]) -> Id {
        let (count, tainted) = (sources.len() / 2, self.tainted_members(graph, written));
        let mut wider = vec![sources[0]];
        for first in [1, 1 + count] {
            wider.extend(&sources[first..first + count]);
            wider.extend(tainted.iter().map(|member| self.kind.or_clean(graph, taints[first + member])));
        }
        self.taints.extend(taints[0].map(|condition| (written, condition)));
        graph.intern(Op::If, DType::Void, &wider)
    }

    fn lower_loop(&mut self, graph: &mut Graph, written: Id, sources: &[Id]) -> Id {
        let (kind, parts) = (self.kind, graph.loop_parts(written));
        let (of_range, of_proceed) = (self.of(parts.range), self.of(parts.proceed));
        let tainted: Vec<(Id, Taint)> =
            parts.carried.iter().zip(parts.next).filter_map(|(&x, &next)| Some((self.of(x)?, self.of(next)))).collect();
        let (range, mut proceed) = (sources[0], sources[1]);
        let (carried, next) = sources[2..].split_at(parts.carried.len());
        let (mut carried, mut next) = (carried.to_vec(), next.to_vec());
        for (variable, taint) in tainted {
            carried.push(variable);
            next.push(kind.or_clean(graph, taint));
        }
        // A tainted condition gets one more iteration, to be recorded in a variable that then ends the loop.
        let control = of_proceed.map(|taint| {
            let (number, clean) = (carried.len() as u32, kind.clean(graph));
            let variable = graph.intern(Op::Carried(number), graph.dtype(clean), &[range, clean]);
            let (now, before) = (kind.is_set(graph, taint), kind.is_set(graph, variable));
            let (goes_on, not_before) = (graph.or(proceed, now), graph.not(before));
            proceed = graph.and(goes_on, not_before);
            carried.push(variable);
            next.push(taint);
            (number, graph.dtype(clean))
        });
        let wider = graph.intern(Op::Loop, DType::Void, &[&[range, proceed], &carried[..], &next[..]].concat());
        let of_control = control.map(|(number, dtype)| graph.get(wider, number, dtype));
        self.taints.extend(kind.first(graph, of_range, of_control).map(|taint| (written, taint)));
        wider
    }

    /// A member is tainted by whatever steered its loop or `If`, and by its own value.
    fn member_taint(&self, graph: &mut Graph, written: Id, wider: Id, member: u32) -> Taint {
        let slot = match graph.op(written) {
            Op::Loop => self.slots.get(&graph.loop_parts(written).carried[member as usize]).copied(),
            Op::If => {
                let position = self.tainted_members(graph, written).binary_search(&(member as usize)).ok();
                position.map(|position| (graph.sources(written).len() / 2 + position) as u32)
            }
            _ => None,
        };
        let clean = self.kind.clean(graph);
        let own = slot.map(|slot| graph.get(wider, slot, graph.dtype(clean)));
        self.kind.first(graph, self.of(written), own)
    }
}
