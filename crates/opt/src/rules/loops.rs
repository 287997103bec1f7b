//! Simplifying and unrolling loops. Hoisting needs no rule: the linearizer places every node outside the loops that it
//! does not depend on.

use miniptx_ir::{DType, Graph, Id, Ids, Kind, Op, Rule};

use super::control::tuple;

/// The most nodes that unrolling one loop may make.
const UNROLL_BUDGET: usize = 128;

pub const LOOP_VARIABLES: &[Rule] = &[Rule::new("variable-that-never-changes", &[Kind::Loop], drop_unchanging)];

pub const UNROLL: &[Rule] = &[Rule::new("unroll-short-loop", &[Kind::Loop], unroll)];

fn initial(graph: &Graph, variable: Id) -> Id {
    graph.sources(variable)[1]
}

fn drop_unchanging(graph: &mut Graph, id: Id) -> Option<Id> {
    let parts = graph.loop_parts(id);
    let changes = |(&variable, &next): (&Id, &Id)| next != variable && next != initial(graph, variable);
    let changing: Vec<bool> = parts.carried.iter().zip(parts.next).map(changes).collect();
    if !changing.contains(&false) {
        return None;
    }
    let (range, old, old_next) = (parts.range, parts.carried.to_vec(), parts.next.to_vec());
    let (mut body, mut kept, mut values) = (vec![parts.proceed], Vec::new(), Vec::new());
    for ((&variable, &next), &changes) in old.iter().zip(&old_next).zip(&changing) {
        let mut value = initial(graph, variable);
        if changes {
            let sources = Ids::from(graph.sources(variable));
            value = graph.intern(Op::Carried(kept.len() as u32), graph.dtype(variable), &sources);
            kept.push(value);
            body.push(next);
        }
        values.push((variable, value));
    }
    graph.substitute_in_loop(&mut body, range, &values);
    let smaller = graph.node(Op::Loop, DType::Void, &[&[range, body[0]], &kept[..], &body[1..]].concat());
    let result = |(_, value): (Id, Id)| match graph.op(value) {
        Op::Carried(number) if graph.sources(value)[0] == range => graph.get(smaller, number, graph.dtype(value)),
        _ => value,
    };
    let results: Ids = values.into_iter().map(result).collect();
    Some(tuple(graph, &results))
}

fn unroll(graph: &mut Graph, id: Id) -> Option<Id> {
    let parts = graph.loop_parts(id);
    let count = usize::try_from(graph.as_int(parts.extent)?).ok().filter(|&count| count <= UNROLL_BUDGET)?;
    let Op::Range(name) = graph.op(parts.range) else { return None };
    // Loops with effects are as a person or the scheduler wrote them.
    if parts.proceed != Graph::TRUE || parts.carried.iter().any(|&variable| graph.dtype(variable) == DType::Void) {
        return None;
    }
    let body = graph.post_order(parts.next, |node| graph.free_loops(node).contains(&name));
    if body.len() * count > UNROLL_BUDGET || body.iter().any(|&node| graph.op(node) == Op::Loop) {
        return None;
    }
    let (range, variables, next) = (parts.range, parts.carried.to_vec(), Ids::from(parts.next));
    let mut state: Ids = variables.iter().map(|&variable| initial(graph, variable)).collect();
    for iteration in 0..count {
        let counter = graph.int(graph.dtype(range), iteration as i128);
        let values: Vec<_> = variables.iter().copied().zip(state).chain([(range, counter)]).collect();
        state = next.clone();
        graph.substitute_in_loop(&mut state, range, &values);
    }
    Some(tuple(graph, &state))
}
