//! Running a plan's steps, on whichever device holds the arrays.

use std::ops::Range;

use miniptx_ir::{BufferId, Call, Storage};
use smallvec::SmallVec;

use crate::compiled::{ALIGNMENT, Action, Compiled, Operand};
use crate::layout::Layout;
use crate::{Error, Interrupt, Result};

/// What a plan leaves in its [`Storage::Faults`] buffer.
pub(crate) type Faults = [u64; 2];

/// One launch of a kernel.
pub(crate) struct Dispatch<'a> {
    /// The kernel's position in [`Plan::work`](miniptx_ir::Program::work).
    pub kernel: usize,
    /// At least 1.
    pub groups: u64,
    /// About how many basic operations all the groups do.
    pub work: f64,
    /// For each of the kernel's parameters, an address or the bits of a `Scalar`.
    pub parameters: &'a [u64],
    /// The addresses that a buffer covers.
    pub extent: &'a dyn Fn(BufferId) -> Range<usize>,
    /// For the calling thread to check between groups.
    pub interrupt: &'a Interrupt<'a>,
}

/// What the steps need of a device.
pub(crate) trait Machine {
    /// # Safety
    /// The parameters are those of the plan for a call that it serves, and their buffers are valid.
    unsafe fn launch(&self, dispatch: &Dispatch) -> Result<()>;

    /// The `bool` at `address` after all launches so far.
    ///
    /// # Safety
    /// It is in a valid buffer.
    unsafe fn read_flag(&self, address: usize) -> Result<bool>;
}

/// A plan and a call that it serves.
pub(crate) struct Execution<'a> {
    pub compiled: &'a Compiled,
    pub call: &'a mut Call,
    pub values: &'a mut Vec<u64>,
    /// The addresses of the new results.
    pub results: &'a [usize],
    pub interrupt: &'a Interrupt<'a>,
}

type Addresses = SmallVec<usize, 8>;

impl Compiled {
    /// The size of one allocation for all the scratch buffers.
    pub fn scratch_bytes(&self, values: &[u64]) -> Result<usize> {
        self.scratch.iter().try_fold(0usize, |total, set| Ok(total.saturating_add(self.shared_bytes(set, values)?)))
    }

    /// What it takes to hold any one of `buffers`.
    fn shared_bytes(&self, buffers: &[BufferId], values: &[u64]) -> Result<usize> {
        let padded = |&buffer| Ok(self.bytes(buffer, values)?.next_multiple_of(ALIGNMENT));
        buffers.iter().map(padded).try_fold(0, |most, bytes: Result<usize>| Ok(bytes?.max(most)))
    }
}

impl Execution<'_> {
    pub fn scratch_bytes(&self) -> Result<usize> {
        self.compiled.scratch_bytes(self.values)
    }

    fn extent(&self, buffer: BufferId, address: usize) -> Range<usize> {
        match self.compiled.plan[buffer].storage {
            Storage::Argument(position) => self.call.array(position).map_or(0..0, Layout::extent),
            Storage::Faults => address..address + size_of::<Faults>(),
            _ => address..address + self.compiled.bytes(buffer, self.values).unwrap_or(0),
        }
    }

    /// # Safety
    /// The machine can reach the call's arrays, the results, [`Self::scratch_bytes`] at `scratch` and, if the plan may
    /// trap, zeroed [`Faults`] at `faults`, until its launches have run.
    pub unsafe fn run(&mut self, machine: &impl Machine, mut scratch: usize, faults: usize) -> Result<()> {
        let compiled = self.compiled;
        let mut addresses = Addresses::new();
        for buffer in &compiled.plan.buffers {
            addresses.push(match buffer.storage {
                Storage::Argument(position) => self.call.array(position).map_or(0, |array| array.address),
                Storage::Faults => faults,
                Storage::Result | Storage::Scratch | Storage::Shared | Storage::Private => 0,
            });
        }
        for set in &compiled.scratch {
            set.iter().for_each(|buffer| addresses[buffer.0 as usize] = scratch);
            scratch += compiled.shared_bytes(set, self.values)?;
        }
        for (buffer, &address) in compiled.new_results.iter().zip(self.results) {
            addresses[buffer.0 as usize] = address;
        }
        if self.interrupt.is_reporting() {
            self.interrupt.expect(self.work(&compiled.actions));
        }
        // SAFETY: the caller's promise.
        unsafe { self.perform(&compiled.actions, machine, &mut addresses) }
    }

    /// About how many basic operations `actions` take, if every loop runs to its limit.
    fn work(&self, actions: &[Action]) -> f64 {
        let of = |action: &Action| match action {
            Action::Launch { work, .. } => f64::from_bits(self.values[work.index()]),
            Action::Repeat { count, body, .. } => (self.values[count.index()] as i64).max(0) as f64 * self.work(body),
        };
        actions.iter().map(of).sum()
    }

    unsafe fn perform(&mut self, actions: &[Action], machine: &impl Machine, addresses: &mut Addresses) -> Result<()> {
        for action in actions {
            match *action {
                Action::Launch { kernel, groups, work, ref operands } => {
                    let values = &self.values[..];
                    let parameters = operands.iter().map(|operand| match operand {
                        Operand::Address(buffer) => addresses[buffer.0 as usize] as u64,
                        Operand::Value(slot) => values[slot.index()],
                    });
                    let parameters = &parameters.collect::<SmallVec<u64, 16>>();
                    let (groups, work) = (values[groups.index()], f64::from_bits(values[work.index()]));
                    let extent = &|buffer: BufferId| self.extent(buffer, addresses[buffer.0 as usize]);
                    if groups as i64 > 0 {
                        self.interrupt.begin_launch(work);
                        // SAFETY: the parameters are the plan's own, for buffers that the caller vouches for.
                        unsafe {
                            machine.launch(&Dispatch {
                                kernel,
                                groups,
                                work,
                                parameters,
                                extent,
                                interrupt: self.interrupt,
                            })?
                        };
                    }
                }
                Action::Repeat { count, proceed, ref body, ref swaps } => {
                    let depth = self.call.iterations.len();
                    for iteration in 0..self.values[count.index()] as i64 {
                        self.interrupt.check()?;
                        // SAFETY: the flag is a scratch buffer.
                        let read = |flag: BufferId| unsafe { machine.read_flag(addresses[flag.0 as usize]) };
                        if !proceed.map_or(Ok(true), read)? {
                            break;
                        }
                        self.call.iterations.truncate(depth);
                        self.call.iterations.push(iteration as u64);
                        if !self.compiled.serves(self.call, self.values) {
                            return Err(Error::Bug("a guard depends on a loop's iteration".into()));
                        }
                        // SAFETY: as for these actions.
                        unsafe { self.perform(body, machine, addresses)? };
                        swaps.iter().for_each(|(a, b)| addresses.swap(a.0 as usize, b.0 as usize));
                    }
                    self.call.iterations.truncate(depth);
                }
            }
        }
        Ok(())
    }
}
