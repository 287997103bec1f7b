//! Tuples, effects, branches and calls.

use miniptx_ir::{DType, Graph, Id, Ids, Kind, Op, Rule};

/// Rules that only remove scaffolding. Every level needs them.
pub const STRUCTURE: &[Rule] = &[
    Rule::new("member-of-tuple", &[Kind::Get], |graph, id| {
        let ([tuple], Op::Get(member)) = (graph.operands(id), graph.op(id)) else { return None };
        (graph.op(tuple) == Op::Tuple).then(|| graph.sources(tuple)[member as usize])
    }),
    Rule::new("decided-branch", &[Kind::If], |graph, id| {
        let (condition, [chosen, otherwise]) = graph.if_parts(id);
        let taken = Ids::from(if chosen == otherwise || graph.as_int(condition)? == 1 { chosen } else { otherwise });
        Some(tuple(graph, &taken))
    }),
    Rule::new("empty-loop", &[Kind::Loop], |graph, id| {
        let parts = graph.loop_parts(id);
        let never_runs = parts.proceed == Graph::FALSE || graph.bounds(parts.extent).hi <= 0;
        let initial: Ids = never_runs.then(|| parts.carried.iter().map(|&x| graph.sources(x)[1]).collect())?;
        Some(tuple(graph, &initial))
    }),
    Rule::new("access-that-never-happens", &[Kind::Load, Kind::Store], |graph, id| {
        let access = graph.access(id).filter(|access| access.when == Graph::FALSE)?;
        Some(if access.value.is_some() { access.after } else { graph.int(graph.dtype(id), 0) })
    }),
    Rule::new("nothing-to-wait-for", &[Kind::Seq], |graph, id| {
        let matters = |&source: &Id| source != Graph::START && !graph.is_invariant(source);
        let kept: Ids = graph.sources(id).iter().copied().filter(matters).collect();
        (kept.len() < graph.sources(id).len()).then(|| graph.seq(&kept))
    }),
];

/// Propagation through branches and changes of position.
pub const BRANCHES: &[Rule] = &[
    Rule::new("same-in-both-arms", &[Kind::Get], |graph, id| {
        let ([branch], Op::Get(member)) = (graph.operands(id), graph.op(id)) else { return None };
        let [a, b] = (graph.op(branch) == Op::If).then(|| graph.if_parts(branch).1.map(|arm| arm[member as usize]))?;
        (a == b).then_some(a)
    }),
    Rule::new("branch-on-the-host", &[Kind::If], branch_on_the_host),
    Rule::new("same-at-every-position", &[Kind::At], |graph, id| {
        let [x] = graph.operands(id);
        graph.free_axes(x).is_empty().then_some(x)
    }),
];

/// A routine is kept out of line to be short, but what the host can compute takes no code at all.
pub const INLINE: &[Rule] = &[Rule::new("inline-invariant-call", &[Kind::Call], |graph, id| {
    let sources = Ids::from(graph.sources(id));
    sources[1..].iter().all(|&argument| graph.is_invariant(argument)).then(|| graph.inline(&sources))
})];

pub(super) fn tuple(graph: &mut Graph, members: &[Id]) -> Id {
    graph.node(Op::Tuple, DType::Void, members)
}

/// The host has no branches, so an invariant one becomes selections.
fn branch_on_the_host(graph: &mut Graph, id: Id) -> Option<Id> {
    if !graph.sources(id).iter().all(|&source| graph.is_invariant(source)) {
        return None;
    }
    let (condition, arms) = graph.if_parts(id);
    let [chosen, otherwise] = arms.map(Ids::from);
    let selected: Ids = chosen.iter().zip(&otherwise).map(|(&a, &b)| graph.select(condition, a, b)).collect();
    Some(tuple(graph, &selected))
}
