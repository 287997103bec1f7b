//! One branch around several rare ones. A branch that is not taken still costs a GPU three instructions, which is as
//! much as the division that it guards.

use miniptx_ir::{Block, DType, Graph, Id, Ids, Inst, Kind, Op};
use rustc_hash::FxHashMap;

/// Each keeps its condition in one of a thread's seven predicate registers.
const BRANCHES_AT_ONCE: usize = 4;
/// Their operands all stay in registers until the shared branch, and their conditions have to be joined.
const FEWEST: usize = 3;
/// The most instructions on a branch's usual side, which then run either way.
const BRIEF: usize = 12;

/// `effect`, whose code is `body`, with its independent rare branches grouped, if it has any.
pub fn share_rare_branches(graph: &mut Graph, effect: Id, body: &Block) -> Option<Id> {
    let blocks = rare_branches(graph, body);
    if blocks.len() < FEWEST {
        return None;
    }
    // Branches that come after equally many others do not depend on each other.
    let mut order = graph.post_order(&[effect], |id| graph.contains(id, Kind::If));
    let (mut depths, mut alike) = (FxHashMap::default(), FxHashMap::<_, Ids>::default());
    for &id in &order {
        let below = graph.sources(id).iter().filter_map(|source| depths.get(source)).copied().max().unwrap_or(0);
        depths.insert(id, below + usize::from(blocks.contains_key(&id)));
        if let Some(&block) = blocks.get(&id) {
            alike.entry((block, below)).or_default().push(id);
        }
    }
    let groups = alike.values().flat_map(|ids| ids.chunks(BRANCHES_AT_ONCE)).filter(|group| group.len() >= FEWEST);
    let groups: FxHashMap<Id, &[Id]> = groups.flat_map(|group| group.iter().map(move |&id| (id, group))).collect();
    if groups.is_empty() {
        return None;
    }

    order.sort_by_key(|id| (depths[id], !blocks.contains_key(id)));
    let (mut new, outer_span) = (FxHashMap::default(), graph.span);
    for id in order {
        let sources: Ids = graph.sources(id).iter().map(|source| *new.get(source).unwrap_or(source)).collect();
        graph.span = graph.span_of(id);
        let copy = match graph.op(id) {
            Op::Get(member) if graph.op(sources[0]) == Op::Tuple => graph.sources(sources[0])[member as usize],
            op => graph.intern(op, graph.dtype(id), &sources),
        };
        new.insert(id, copy);
        if let Some(group) = groups.get(&id).filter(|group| group.last() == Some(&id)) {
            let branches: Ids = group.iter().map(|id| new[id]).collect();
            new.extend(group.iter().copied().zip(behind_one_branch(graph, &branches)));
        }
    }
    graph.span = outer_span;
    Some(new[&effect])
}

/// The branches that do little unless they are taken, each with a number for its block.
fn rare_branches(graph: &Graph, body: &Block) -> FxHashMap<Id, usize> {
    let mut blocks = vec![body];
    let (mut found, mut number) = (FxHashMap::default(), 0);
    while let Some(block) = blocks.pop() {
        number += 1;
        // Short of predicate registers, the assembler would put off a load that needs one.
        let loads_if = |inst: &Inst| matches!(*inst, Inst::Access { node, when: Some(_) } if matches!(graph.op(node), Op::Load(_) | Op::LoadVector(..)));
        let has_room = !block.iter().any(loads_if);
        for inst in block {
            match inst {
                Inst::If { node, arms } if is_brief(&arms[1]) && yields_one_value(graph, *node) => {
                    found.extend(has_room.then_some((*node, number)));
                }
                Inst::If { arms, .. } => blocks.extend(arms),
                Inst::Loop { body, .. } => blocks.push(body),
                _ => {}
            }
        }
    }
    found
}

fn is_brief(arm: &Block) -> bool {
    arm.len() <= BRIEF && arm.iter().all(|inst| matches!(inst, Inst::Node(_)))
}

/// A second value would cost copies on the usual path that outweigh the branch saved.
fn yields_one_value(graph: &Graph, branch: Id) -> bool {
    matches!(graph.if_parts(branch).1[0], [value] if graph.dtype(*value) != DType::Void)
}

/// A tuple in place of each of `branches`.
fn behind_one_branch(graph: &mut Graph, branches: &[Id]) -> Ids {
    let [conditions, usual] = [0, 2].map(|source| Ids::from_iter(branches.iter().map(|&id| graph.sources(id)[source])));
    let any = conditions[1..].iter().fold(conditions[0], |any, &condition| graph.or(any, condition));
    let taken: Ids = branches.iter().zip(&usual).map(|(&id, &like)| graph.get(id, 0, graph.dtype(like))).collect();
    let results = graph.branch(any, &taken, &usual);
    results.into_iter().map(|result| graph.intern(Op::Tuple, DType::Void, &[result])).collect()
}
