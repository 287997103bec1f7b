//! The facts about each kernel: how it is launched, what it holds, and what bounds it.

use miniptx_ir::{Kernel, Plan, Span, Step, Storage};
use rustc_hash::FxHashSet;

use crate::cost::{Card, Cost};
use crate::listing::{KernelCode, Listing};
use crate::parts::Role;
use crate::source::Pieces;
use crate::{Remark, counted, listed, notes};

/// About what any launch takes.
const LAUNCH_SECONDS: f64 = 2e-6;

pub struct KernelReport {
    pub name: String,
    /// Each with its label.
    pub facts: Vec<(&'static str, String)>,
    pub notes: Vec<Remark>,
}

/// `usage` is the assembler's report, if it ran.
pub fn report(plan: &Plan, arch: u32, pieces: &Pieces, listing: &Listing, usage: Option<&str>) -> Vec<KernelReport> {
    let (card, mut scratchpad) = (Card::like(arch), without_kernels(plan));
    let runs_once: FxHashSet<&str> = (plan.steps.iter())
        .filter_map(|step| if let Step::Run(kernel) = step { Some(kernel.name.as_str()) } else { None })
        .collect();
    let report = |(kernel, code): (&Kernel, &KernelCode)| {
        let cost = Cost::of(&mut scratchpad, kernel, code, card);
        let (blocks, threads) = (counted(cost.blocks as usize, "block"), counted(kernel.lanes as usize, "thread"));
        let repeats = if runs_once.contains(kernel.name.as_str()) { "" } else { ", in a loop on the host" };
        let sass = usage.map(|_| format!(", {} SASS", code.sass.len())).unwrap_or_default();
        let arrays = |role| listed(code.arrays(role).into_iter().map(|buffer| plan[buffer].name.clone()));
        let mut facts = vec![
            ("strategy", strategy(kernel)),
            ("launch", format!("{blocks} of {threads}{repeats}")),
            ("fuses", fused(code, pieces)),
            ("reads", arrays(Role::GlobalLoad)),
            ("writes", arrays(Role::GlobalStore)),
            ("instructions", format!("{} PTX{sass}", code.ptx.len())),
        ];
        facts.extend(usage.and_then(|usage| resources(kernel, usage)).into_iter().flatten());
        facts.push(("shared memory", format!("{} bytes a block", shared_bytes(plan, kernel))));
        facts.extend([("per element", per_element(&cost)), ("bound by", bound(&cost, card))]);
        facts.retain(|(_, fact)| !fact.is_empty());
        KernelReport { name: kernel.name.clone(), facts, notes: notes::observe(listing, code) }
    };
    plan.work().into_iter().zip(&listing.kernels).map(report).collect()
}

fn without_kernels(plan: &Plan) -> Plan {
    let (graph, buffers, sample) = (plan.graph.clone(), plan.buffers.clone(), plan.sample.clone());
    let (results, gives_tuple, checks, steps, names, source_map) = Default::default();
    Plan { graph, buffers, sample, results, gives_tuple, checks, steps, names, source_map }
}

fn strategy(kernel: &Kernel) -> String {
    let meaning = match kernel.strategy {
        "plain" => "one element for each thread",
        "sequential" => "one thread does everything",
        "flat" => "threads in the order of memory, each with a few neighbouring elements",
        "small" => "few elements, so the kernel is made quick to load rather than to run",
        "transposed" => "each block turns a square of elements in shared memory",
        "tiles" => "each thread has a small rectangle of results, which share their loads",
        "staged" => "each block has a rectangle of results, fed through shared memory",
        "columns" => "each thread reduces a stretch of the terms of a few results",
        "rows" => "threads share a row and reduce it together",
        other => return other.into(),
    };
    format!("{}: {meaning}", kernel.strategy)
}

fn fused(code: &KernelCode, pieces: &Pieces) -> String {
    let operations = code.parts.values().filter(|part| part.role == Role::Arithmetic && part.span != Span::default());
    let mut spans: Vec<Span> = operations.map(|part| part.span).collect();
    spans.sort_unstable();
    spans.dedup();
    listed(spans.into_iter().map(|span| pieces.name(span)))
}

fn resources(kernel: &Kernel, usage: &str) -> Option<[(&'static str, String); 2]> {
    let (_, own) = usage.split_once(&format!("entry function '{}'", kernel.name))?;
    let number_before = |words| own.split_once(words)?.0.rsplit(' ').next()?.parse::<u64>().ok();
    let spills = match (number_before(" bytes spill stores")?, number_before(" bytes spill loads")?) {
        (0, 0) => "none".into(),
        (stored, loaded) => format!("{stored} bytes stored, {loaded} loaded"),
    };
    Some([("registers", format!("{} a thread", number_before(" register")?)), ("spills", spills)])
}

fn shared_bytes(plan: &Plan, kernel: &Kernel) -> usize {
    let shared = kernel.code.locals.iter().map(|&id| &plan[id]).filter(|buffer| buffer.storage == Storage::Shared);
    shared.map(|buffer| miniptx_backends::local_bytes(&plan.graph, buffer)).sum()
}

fn per_element(cost: &Cost) -> String {
    let each = |total: f64, noun| {
        let amount = rounded(total / cost.elements.max(1.0));
        format!("{amount} {noun}{}", if amount == 1.0 { "" } else { "s" })
    };
    let loops = if cost.has_open_loop { ", with one round of each loop that the data ends" } else { "" };
    format!("{}, {}{loops}", each(cost.bytes, "byte"), each(cost.operations, "operation"))
}

fn bound(cost: &Cost, card: &Card) -> String {
    let (memory, arithmetic) = (cost.memory_seconds, cost.arithmetic_seconds);
    let verdict = match memory.max(arithmetic) {
        _ if cost.has_open_loop && arithmetic < memory => "arithmetic if its loops run long, else memory",
        ..LAUNCH_SECONDS => "the launch itself",
        longest if longest == memory => "memory",
        _ => "arithmetic",
    };
    let [memory, arithmetic] = [memory, arithmetic].map(|seconds| rounded(seconds * 1e6));
    format!("{verdict} (at the {}'s peak rates: memory {memory} µs, arithmetic {arithmetic} µs)", card.name)
}

/// To one decimal, or to none from 100 on.
fn rounded(amount: f64) -> f64 {
    if amount < 100.0 { (amount * 10.0).round() / 10.0 } else { amount.round() }
}
