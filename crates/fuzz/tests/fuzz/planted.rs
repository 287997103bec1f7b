use std::sync::Mutex;

use miniptx::{Level, Pipeline};
use miniptx_fuzz::{Culprit, Fuzzer, candidates, generate};
use miniptx_ir::{DType, Graph, Id, Kind, Op, Rule};
use miniptx_opt::Pass;

/// Puts a wrong rule first in a pass. The fuzzer has to find it, shrink the program and name that pass.
fn assert_caught(name: &'static str, on: &[Kind], wrong: fn(&mut Graph, Id) -> Option<Id>) {
    let mut faulty = Pipeline::for_level(Level::O2);
    for pass in faulty.stages.iter_mut().flat_map(|stage| &mut stage.passes).filter(|pass| pass.name == name) {
        let planted: &[Rule] = vec![Rule::new("planted", on, wrong)].leak();
        // SAFETY: only the interpreter runs the programs, and it checks every access.
        *pass = Box::leak(Box::new(unsafe { Pass::custom(name, [&[planted], pass.rules].concat().leak()) }));
    }
    let fuzzer =
        Fuzzer { pipeline: Box::new(move |_| faulty.clone()), ..Fuzzer::new(candidates("interp/O2").unwrap(), true) };
    let found = Mutex::new(None);
    let leaves_room_to_shrink = |&seed: &u64| generate(seed, true).lines.len() > 4;
    let finding = (1..=500).filter(leaves_room_to_shrink).find_map(|seed| {
        fuzzer.run(seed..seed + 1, |finding| *found.lock().unwrap() = Some(finding));
        found.lock().unwrap().take()
    });
    let finding = finding.expect("500 seeds find the fault");
    println!("{finding}");
    assert_eq!(finding.culprit, Culprit::Pass("interp".into(), name));
    assert!(finding.subject.lines.len() < generate(finding.subject.seed, true).lines.len());
}

#[test]
fn a_constant_moved_across_a_subtraction_is_caught() {
    assert_caught("fold", &[Kind::Sub], |graph, id| {
        let [a, b] = graph.operands(id);
        (graph.as_float(a).is_some() && graph.as_const(b).is_none()).then(|| graph.sub(b, a))
    });
}

#[test]
fn a_remainder_dropped_on_the_wrong_bound_is_caught() {
    assert_caught("intervals", &[Kind::Rem], |graph, id| {
        let [a, b] = graph.operands(id);
        (graph.dtype(id) != DType::Index && graph.bounds(a).lo < graph.bounds(b).lo).then_some(a)
    });
}

#[test]
fn a_float_times_zero_taken_for_zero_is_caught() {
    assert_caught("algebra", &[Kind::Mul], |graph, id| {
        let [_, factor] = graph.operands(id);
        (graph.as_float(factor)? == 0.0).then_some(factor)
    });
}

#[test]
fn regrouping_floats_is_caught() {
    assert_caught("reassociate", &[Kind::Add], |graph, id| {
        let [inner, c] = graph.operands(id);
        let [a, b] = graph.matches(inner, Op::Add).filter(|_| graph.dtype(id).is_float())?;
        let right = graph.add(b, c);
        Some(graph.add(a, right))
    });
}

#[test]
fn dividing_by_an_inexact_reciprocal_is_caught() {
    assert_caught("strength", &[Kind::Div], |graph, id| {
        let [x, divisor] = graph.operands(id);
        let reciprocal = graph.float(graph.dtype(id), graph.as_float(divisor)?.recip());
        Some(graph.mul(x, reciprocal))
    });
}

#[test]
fn a_lost_last_iteration_is_caught() {
    assert_caught("unroll", &[Kind::Loop], |graph, id| {
        let (mut sources, parts) = (graph.sources(id).to_vec(), graph.loop_parts(id));
        graph.as_int(parts.extent).filter(|&count| count == 3 && parts.proceed == Graph::TRUE)?;
        sources[1] = graph.with_int(Op::Lt, sources[0], 2);
        Some(graph.rebuild(id, &sources))
    });
}
