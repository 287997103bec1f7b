//! Running a call on host arrays on a device whose memory holds only a part of them at a time.
//!
//! A window of a stage that does not fit is halved. The first half is always a power of two long, so along a reduced
//! axis the halves are the two sides of the reduction's tree, and joining them gives the bits of one piece.

#[cfg(test)]
mod tests;
mod tiling;

use std::cell::Cell;
use std::sync::Arc;

use miniptx_ir::{Argument, ArrayInfo, Call, DType, Reduction, Storage};

use super::{Partition, StageKind, Window};
use crate::layout::{self, Layout, Piece};
use crate::{Array, Device, Error, Formula, Interrupt, Launch, Memory, Order, Result, Route};
use tiling::{Tiling, halves};

/// The bytes that a launch needs on a device that holds none of its arrays.
pub(crate) fn footprint(launch: &Launch) -> Result<usize> {
    let (compiled, values) = (&launch.compiled, &launch.values);
    let bytes = compiled.new_results.iter().map(|&result| compiled.bytes(result, values));
    let arguments = arrays(launch.call).map(|array| Ok(array.packed_bytes()));
    bytes.chain(arguments).try_fold(compiled.scratch_bytes(values)?, |sum, bytes| Ok(sum.saturating_add(bytes?)))
}

/// Runs `call`, whose new results go to `results`, in pieces that each have a [`footprint`] of at most `room` on the
/// `device`. If there are no such pieces, it writes nothing and gives false.
///
/// # Safety
/// As for [`Launch::run`] on host arrays.
pub(crate) unsafe fn run_within(
    (device, room): (Device, usize),
    formula: &Formula,
    call: &Call,
    results: &[ArrayInfo],
    interrupt: &Interrupt,
) -> Result<bool> {
    let partition = Arc::new(Partition::new(formula, call, &tiling::cuts(call, room))?);
    let Some(stages) = partition.stages() else { return Ok(false) };
    let mut job = Job { partition: &partition, arguments: call.arguments.to_vec(), device };
    let targets = Targets::new(&partition, call, results)?;
    let (mut totals, mut work) = (Vec::new(), Vec::new());
    for (number, stage) in stages.iter().enumerate() {
        let outs = match stage.kind {
            StageKind::Results(ref positions) => positions.iter().map(|&k| targets.written(k).clone()).collect(),
            StageKind::Partial { axis, dtype, .. } => {
                let mut shape = stage.shape.clone();
                shape[axis] = 1;
                let total = unfilled(dtype, &shape)?;
                job.arguments.push(Argument::Array(total.info().clone()));
                vec![totals.push_mut(total).info().clone()]
            }
        };
        let part = Part { stage: number, window: stage.shape.iter().map(|&length| 0..length).collect(), outs };
        let Some(tiling) = job.tile(&part, room)? else { return Ok(false) };
        work.push((part, tiling));
    }

    let (done, count) = (Cell::new(0), work.iter().map(|(_, tiling)| tiling.pieces()).sum::<usize>());
    let run = |launch: Launch| {
        interrupt.check()?;
        interrupt.report(|| done.replace(done.get() + 1) as f64 / count as f64);
        // SAFETY: a piece's arrays are windows of the caller's, or of those allocated here.
        unsafe { launch.run(&[], &interrupt.silent()) }
    };
    match work.iter().try_for_each(|(part, tiling)| job.compute(part, tiling, &run)) {
        // SAFETY: the caller's promise.
        Ok(()) => unsafe { targets.finish() },
        // A piece sees neither whether its trap reaches a result, nor whether another has a lower element.
        // SAFETY: the caller's promise, and no input has been written.
        Err(Error::Trap(_)) => unsafe { run_on_cpu(formula, call.clone(), results, interrupt)? },
        Err(error) => return Err(error),
    }
    Ok(true)
}

fn arrays(call: &Call) -> impl Iterator<Item = &ArrayInfo> {
    (0..call.arguments.len() as u32).filter_map(|position| call.array(position))
}

fn unfilled(dtype: DType, shape: &[usize]) -> Result<Array> {
    layout::dense_bytes(dtype, shape.iter().copied())?;
    Array::unfilled(ArrayInfo::contiguous(dtype, shape, 0))
}

fn window_of(array: &ArrayInfo, window: &[std::ops::Range<usize>]) -> ArrayInfo {
    let (origin, shape) = window.iter().map(|range| (range.start, range.len())).unzip();
    array.part(&Piece { origin, shape })
}

fn on_host(device: Device) -> Route {
    Route { device, memory: Memory::Host, order: Order::Keep }
}

/// Where each result belongs, and the temporary that it is written to first, if any.
struct Targets(Vec<(ArrayInfo, Option<Array>)>);

impl Targets {
    /// An `out` that is also an input has a temporary: later pieces may read what an earlier one would replace.
    fn new(partition: &Partition, call: &Call, results: &[ArrayInfo]) -> Result<Targets> {
        let (program, mut results) = (&partition.program, results.iter());
        let target = |&buffer| {
            let out =
                if let Storage::Argument(position) = program[buffer].storage { call.array(position) } else { None };
            let target = out.or_else(|| results.next()).expect("each result has an array");
            let is_read = arrays(call).any(|other| !std::ptr::eq(other, target) && other.may_overlap(target));
            Ok((target.clone(), is_read.then(|| Array::unfilled(target.packed(0))).transpose()?))
        };
        program.results.iter().map(target).collect::<Result<_>>().map(Targets)
    }

    fn written(&self, position: usize) -> &ArrayInfo {
        let (target, temporary) = &self.0[position];
        temporary.as_ref().map_or(target, Array::info)
    }

    /// # Safety
    /// The targets can be written.
    unsafe fn finish(self) {
        for (target, temporary) in self.0 {
            // SAFETY: the caller's promise, and a temporary has its target's shape and type.
            temporary.inspect(|temporary| unsafe { layout::copy(&target, temporary.info()) });
        }
    }
}

/// # Safety
/// As for [`run_within`].
unsafe fn run_on_cpu(formula: &Formula, mut call: Call, results: &[ArrayInfo], interrupt: &Interrupt) -> Result<()> {
    let launch = formula.prepare(&mut call, on_host(Device::Cpu))?;
    let target = |(layout, result): (Result<ArrayInfo>, &ArrayInfo)| {
        let layout = ArrayInfo { address: result.address, ..layout? };
        Ok((result.clone(), (!layout.coincides_with(result)).then(|| Array::unfilled(layout)).transpose()?))
    };
    let targets = Targets(launch.new_results().zip(results).map(target).collect::<Result<_>>()?);
    let addresses: Vec<_> = (0..results.len()).map(|position| targets.written(position).address).collect();
    // SAFETY: the caller's promise, and each address has the layout that this plan wants.
    unsafe {
        launch.run(&addresses, interrupt)?;
        targets.finish();
    }
    Ok(())
}

/// A window of a stage, and the arrays that take its values.
struct Part {
    stage: usize,
    window: Window,
    outs: Vec<ArrayInfo>,
}

struct Job<'a> {
    partition: &'a Arc<Partition>,
    /// The call's, and then the totals.
    arguments: Vec<Argument>,
    device: Device,
}

impl Job<'_> {
    /// The call that computes `part` in one piece.
    fn call(&self, part: &Part) -> Result<Call> {
        let read = |(position, window): (usize, Window)| match &self.arguments[position] {
            Argument::Array(array) => window_of(array, &window),
            _ => unreachable!("only arrays are loaded"),
        };
        let inputs = self.partition.reads(part.stage, &part.window)?.into_iter().map(read);
        Ok(Call::new(inputs.chain(part.outs.iter().cloned()).map(Argument::Array)))
    }

    fn with_launch<T>(&self, part: &Part, work: impl FnOnce(Launch) -> Result<T>) -> Result<T> {
        work(self.partition.formula(part.stage, &part.window)?.prepare(&mut self.call(part)?, on_host(self.device))?)
    }

    fn compute(&self, part: &Part, tiling: &Tiling, run: &dyn Fn(Launch) -> Result<()>) -> Result<()> {
        let Tiling::Halves { axis, tilings, join } = tiling else { return self.with_launch(part, run) };
        let [first, mut second] = halves(part, *axis);
        self.compute(&first, &tilings[0], run)?;
        let Some(join) = join else { return self.compute(&second, &tilings[1], run) };
        let total = &part.outs[0];
        let rest = unfilled(total.dtype, &total.shape)?;
        second.outs = vec![rest.info().clone()];
        self.compute(&second, &tilings[1], run)?;
        let formula = Formula::new(match join {
            Reduction::Min => "minimum(a, b)",
            Reduction::Max => "maximum(a, b)",
            Reduction::Product => "wrapping(a * b)",
            _ => "wrapping(a + b)",
        })?;
        let call = &mut Call::new([total, rest.info(), total].map(|array| Argument::Array(array.clone())));
        // SAFETY: both arrays were allocated for this job, and have been filled.
        unsafe { formula.prepare(call, on_host(Device::Cpu))?.run(&[], &Interrupt::default()) }
    }
}
