//! A call from its plan to its results: the choice of device, overlapping `out`s and traps.

use std::sync::{Arc, LazyLock};

use miniptx_ir::{Argument, ArrayInfo, BufferId, Call, Plan, Storage};

use crate::cache::Variant;
use crate::compiled::{ALIGNMENT, Compiled};
use crate::error::contain;
use crate::execute::Execution;
use crate::float_mode::DefaultFloatMode;
use crate::gpu::{self, Gpu, Queue};
use crate::layout::Layout;
use crate::{Device, Error, Formula, Interrupt, Memory, Result, Route, host};

/// A call whose plan is chosen, so that its caller can allocate the results. It comes from [`Formula::prepare`].
pub struct Launch<'a> {
    pub(crate) formula: &'a Formula,
    pub(crate) call: &'a mut Call,
    pub(crate) compiled: Arc<Compiled>,
    route: Route,
    /// Whether the first GPU is tried before the route's device, because it should be quicker.
    offloads: bool,
    pub(crate) values: Vec<u64>,
    /// The `out`s for which the call now has a temporary, by position.
    diverted: Vec<(u32, ArrayInfo)>,
}

impl Formula {
    /// Finds or compiles the plan for `call`, whose arguments are one for each of [`Formula::inputs`] and then any
    /// `out`s. This is the layer for bindings to other languages and allocators; it may change `call`.
    pub fn prepare<'a>(&'a self, call: &'a mut Call, mut route: Route) -> Result<Launch<'a>> {
        let _mode = DefaultFloatMode::enter();
        let debug = self.options().debug;
        let is_free_to_choose = (route.memory, route.device) == (Memory::Host, Device::Auto) && !debug;
        route.device = match (route.memory, route.device) {
            (Memory::Host, Device::Auto | Device::Cpu | Device::Avx2) if debug => Device::C,
            (Memory::Host, Device::Auto | Device::Cpu) => host::best_device(),
            (Memory::Host, device) => device,
            (Memory::Gpu(holder, _), device) if device == Device::Auto || device == Device::Gpu(holder) => {
                Device::Gpu(holder)
            }
            (Memory::Gpu(holder, _), device) => {
                return Err(Error::Input(format!(
                    "the arrays are on gpu:{holder}, but the device is {device}; move them, or leave the device out"
                )));
            }
        };
        let variant = Variant { device: route.device, order: route.order };
        let mut values = Vec::new();
        let mut compiled = self.plan_for(variant, call, &mut values)?;
        let mut diverted = Vec::new();
        // A plan for other layouts may order its loads and stores differently, so look again after each change.
        while let Some((position, out)) = endangering_out(&compiled, call, &diverted)? {
            call.arguments[position as usize] = Argument::Array(out.packed(ALIGNMENT));
            diverted.push((position, out));
            compiled = self.plan_for(variant, call, &mut values)?;
        }
        let offloads = is_free_to_choose && host::prefers_gpu(&compiled, call, &values);
        Ok(Launch { formula: self, call, compiled, route, offloads, values, diverted })
    }
}

/// An `out` that cannot be written directly, because that would change what the plan has yet to read, or what a trap
/// must leave whole.
fn endangering_out(
    compiled: &Compiled,
    call: &Call,
    diverted: &[(u32, ArrayInfo)],
) -> Result<Option<(u32, ArrayInfo)>> {
    let direct = |position: u32| call.array(position).filter(|_| diverted.iter().all(|&(other, _)| other != position));
    // Trying every pair is quickest for a few `out`s, but a `.uir` file may have any number.
    let are_apart = compiled.outs.len() > 8 && are_apart(call);
    // From the last, so that of two that overlap each other, the later result stays.
    for &(written, position) in compiled.outs.iter().rev() {
        let Some(out) = direct(position) else { continue };
        if out.may_overlap_itself() {
            return Err(Error::Input(format!(
                "the elements of `out` overlap each other: it has shape {:?} and strides {:?}",
                out.shape, out.strides
            )));
        }
        let endangers = |(index, buffer): (usize, &miniptx_ir::Buffer)| {
            let Storage::Argument(other) = buffer.storage else { return false };
            let replaces =
                || !compiled.may_trap && compiled.plan[written].may_replace.contains(&BufferId(index as u32));
            other != position
                && direct(other)
                    .is_some_and(|array| out.may_overlap(array) && !(out.coincides_with(array) && replaces()))
        };
        if !are_apart && compiled.plan.buffers.iter().enumerate().any(endangers) {
            return Ok(Some((position, out.clone())));
        }
    }
    Ok(None)
}

/// Whether no two arrays of the call span the same address.
fn are_apart(call: &Call) -> bool {
    let arrays = (0..call.arguments.len() as u32).filter_map(|position| call.array(position));
    let mut extents: Vec<_> = arrays.map(Layout::extent).collect();
    extents.sort_unstable_by_key(|extent| extent.start);
    extents.windows(2).all(|pair| pair[0].end <= pair[1].start)
}

impl Launch<'_> {
    /// The plan that will run, or the host's if [`Device::Auto`] has chosen a GPU for host arrays.
    pub fn plan(&self) -> &Arc<Plan> {
        &self.compiled.plan
    }

    /// The device that will run the call.
    pub fn device(&self) -> Device {
        if self.offloads { Device::Gpu(0) } else { self.route.device }
    }

    /// The dense layout, at address 0, of each result that goes to no `out`.
    pub fn new_results(&self) -> impl ExactSizeIterator<Item = Result<ArrayInfo>> {
        self.compiled.new_results.iter().map(|&buffer| self.compiled.layout(buffer, &self.values))
    }

    /// Runs the call. On GPU arrays it only queues the work, unless a check is left or the host must decide a loop.
    ///
    /// # Safety
    /// The call's arrays are in the route's memory, and `results` has there the address of each of
    /// [`Launch::new_results`], aligned to 16 bytes. Until the work is done, inputs can be read, `out`s and results can
    /// be written, and nothing else writes any of them. On a GPU, the stream is live.
    pub unsafe fn run(mut self, results: &[usize], interrupt: &Interrupt) -> Result<()> {
        let _mode = DefaultFloatMode::enter();
        contain(|| match self.route.memory {
            Memory::Host => {
                let allocate = |bytes| host::allocate(bytes).map(|block| (block.as_ptr() as usize, block));
                // SAFETY: the caller's promise.
                unsafe { self.run_with_temporaries(allocate, None, results, interrupt) }
            }
            Memory::Gpu(ordinal, stream) => {
                // SAFETY: the caller's promise.
                let queue = unsafe { Queue::new(Gpu::get(ordinal)?, stream)? };
                let allocate = |bytes| queue.allocate(bytes).map(|memory| (memory.address, memory));
                // SAFETY: the caller's promise.
                unsafe { self.run_with_temporaries(allocate, Some(&queue), results, interrupt) }
            }
        })
    }

    unsafe fn run_with_temporaries<Owner>(
        &mut self,
        allocate: impl Fn(usize) -> Result<(usize, Owner)>,
        queue: Option<&Queue>,
        results: &[usize],
        interrupt: &Interrupt,
    ) -> Result<()> {
        let mut temporaries = Vec::new();
        for (position, out) in &self.diverted {
            let (address, owner) = allocate(out.packed(0).extent().len())?;
            self.call.arguments[*position as usize] = Argument::Array(out.packed(address));
            if !self.formula.overwrites_outs() {
                // SAFETY: the caller's promise, and the temporary is allocated.
                unsafe { copy(out, &out.packed(address), self.route.memory)? };
            }
            temporaries.push((out.packed(address), out.clone(), owner));
        }
        if !temporaries.is_empty() && !self.compiled.serves(self.call, &mut self.values) {
            return Err(Error::Bug("a guard depends on a temporary's address".into()));
        }
        // SAFETY: the caller's promise, and the temporaries are allocated.
        unsafe { self.run_checked(queue, results, interrupt)? };
        // SAFETY: both arrays of each pair are valid.
        temporaries.iter().rev().try_for_each(|(temporary, out, _)| unsafe { copy(temporary, out, self.route.memory) })
    }

    /// Whether the call changes nothing that it reads.
    fn can_restart(&self) -> bool {
        self.compiled.outs.is_empty() || self.formula.overwrites_outs() && are_apart(self.call)
    }

    unsafe fn run_checked(&mut self, queue: Option<&Queue>, results: &[usize], interrupt: &Interrupt) -> Result<()> {
        if let (None, Device::Gpu(ordinal)) = (queue, self.device()) {
            // SAFETY: the caller's promise, for host arrays.
            match unsafe { gpu::run_on_host_arrays(Gpu::get(ordinal)?, self, results, interrupt) } {
                // Nobody asked for the GPU, so one that is full or taken fails no call that can start afresh.
                Err(Error::OutOfMemory(_) | Error::Device(_)) if self.offloads && self.can_restart() => {}
                outcome => return outcome,
            }
        }
        let execute = |compiled: &Compiled, call: &mut Call, values: &mut Vec<u64>| {
            let execution = &mut Execution { compiled, call, values, results, interrupt };
            // SAFETY: the caller's promise. Both plans have results of the same sizes.
            unsafe {
                match queue {
                    Some(queue) => gpu::execute(execution, queue),
                    None => host::execute(execution),
                }
            }
        };
        if execute(&self.compiled, self.call, &mut self.values)?[0] == 0 {
            return Ok(());
        }
        let variant = Variant { device: self.route.device, order: self.route.order };
        let (locating, locator) = self.formula.locating_plan(variant, self.call, &mut self.values)?;
        let fault = locator.read(execute(&locating, self.call, &mut self.values)?);
        let fault = fault
            .ok_or_else(|| Error::Input("a check failed, but not again: an input changed during the call".into()))?;
        Err(self.formula.trap(&locating.plan.checks[fault.check.0 as usize], fault.element))
    }
}

/// Copies between two arrays of one type and shape. Nothing interrupts it, which could leave an input half replaced.
///
/// # Safety
/// As for [`Launch::run`].
unsafe fn copy(from: &ArrayInfo, to: &ArrayInfo, memory: Memory) -> Result<()> {
    static IDENTITY: LazyLock<Result<Formula>> = LazyLock::new(|| Formula::new("x"));
    let call = &mut Call::new([from, to].map(|array| Argument::Array(array.clone())));
    let launch = IDENTITY.as_ref().map_err(Error::clone)?.prepare(call, Route { memory, ..Route::default() })?;
    // SAFETY: the caller's promise.
    unsafe { launch.run(&[], &Interrupt::default()) }
}
