//! A plan made ready to launch: all that a call needs is a table of numbers, which the host computes in one pass.

use std::sync::{Arc, OnceLock};

use miniptx_ir::{ArrayInfo, BufferId, Call, HostCode, Id, Kernel, Parameter, Plan, Slot, Step, Storage};
use smallvec::SmallVec;

use crate::layout::dense_bytes;
use crate::scratch::sharing_sets;
use crate::{Device, Result, gpu, host};

/// The most that any device asks of a buffer's alignment.
pub(crate) const ALIGNMENT: usize = 256;

pub(crate) struct Compiled {
    pub plan: Arc<Plan>,
    pub device: Device,
    host_code: HostCode,
    /// By buffer. Empty for all but results and scratch.
    layouts: Vec<LayoutSlots>,
    pub actions: Vec<Action>,
    /// The `Result` buffers, in the order of the results.
    pub new_results: Vec<BufferId>,
    /// The argument buffers that some kernel writes, each with its position.
    pub outs: Vec<(BufferId, u32)>,
    /// The scratch buffers, in sets that share their memory.
    pub scratch: Vec<Vec<BufferId>>,
    /// Whether a check is left.
    pub may_trap: bool,
    /// Loaded on first use, since a plan may be wanted only for its shapes or its cost.
    pub host_kernels: OnceLock<Box<dyn host::Kernels>>,
    pub gpu_kernels: OnceLock<gpu::Kernels>,
}

#[derive(Default)]
struct LayoutSlots {
    shape: SmallVec<Slot, 4>,
    strides: SmallVec<Slot, 4>,
}

/// A [`Step`], with slots for its nodes.
pub(crate) enum Action {
    Launch { kernel: usize, groups: Slot, work: Slot, operands: Vec<Operand> },
    Repeat { count: Slot, proceed: Option<BufferId>, body: Vec<Action>, swaps: Vec<(BufferId, BufferId)> },
}

#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Address(BufferId),
    Value(Slot),
}

impl Compiled {
    pub fn new(plan: Plan, device: Device) -> Compiled {
        let mut host_code = HostCode::default();
        plan.guards().iter().for_each(|&guard| host_code.require(&plan.graph, guard));
        let mut slot = |id: Id| host_code.add(&plan.graph, id);
        let layouts = plan.buffers.iter().map(|buffer| match buffer.storage {
            Storage::Result | Storage::Scratch => LayoutSlots {
                shape: buffer.shape.iter().map(|&id| slot(id)).collect(),
                strides: buffer.strides.iter().map(|&id| slot(id)).collect(),
            },
            _ => LayoutSlots::default(),
        });
        let layouts = layouts.collect();
        let actions = actions(&plan.steps, &mut 0, &mut slot);

        let parameters = plan.work().into_iter().flat_map(|kernel| &kernel.code.parameters);
        let written = parameters.filter_map(|parameter| match *parameter {
            Parameter::Buffer { buffer, written: true } => Some(buffer),
            _ => None,
        });
        let mut written: Vec<_> = written.collect();
        written.sort_unstable();
        written.dedup();
        let outs = written.iter().filter_map(|&buffer| match plan[buffer].storage {
            Storage::Argument(position) => Some((buffer, position)),
            _ => None,
        });
        Compiled {
            new_results: plan.results.iter().copied().filter(|&id| plan[id].storage == Storage::Result).collect(),
            outs: outs.collect(),
            scratch: sharing_sets(&plan),
            may_trap: written.iter().any(|&buffer| plan[buffer].storage == Storage::Faults),
            plan: Arc::new(plan),
            device,
            host_code,
            layouts,
            actions,
            host_kernels: OnceLock::new(),
            gpu_kernels: OnceLock::new(),
        }
    }

    /// Fills the table of `values` for a call of this plan's signature. False if the plan does not serve the call.
    #[inline]
    pub fn serves(&self, call: &Call, values: &mut Vec<u64>) -> bool {
        self.host_code.run(call, values)
    }

    /// The size of a result or scratch buffer.
    pub fn bytes(&self, buffer: BufferId, values: &[u64]) -> Result<usize> {
        let shape = &self.layouts[buffer.0 as usize].shape;
        dense_bytes(self.plan[buffer].dtype, shape.iter().map(|slot| values[slot.index()] as usize))
    }

    /// The layout of a result, at address 0.
    pub fn layout(&self, buffer: BufferId, values: &[u64]) -> Result<ArrayInfo> {
        self.bytes(buffer, values)?;
        let (LayoutSlots { shape, strides }, dtype) = (&self.layouts[buffer.0 as usize], self.plan[buffer].dtype);
        Ok(ArrayInfo {
            dtype,
            shape: shape.iter().map(|slot| values[slot.index()] as usize).collect(),
            strides: strides.iter().map(|slot| values[slot.index()] as isize * dtype.size() as isize).collect(),
            address: 0,
            swapped: false,
        })
    }
}

fn actions(steps: &[Step<Kernel>], kernels_before: &mut usize, slot: &mut impl FnMut(Id) -> Slot) -> Vec<Action> {
    let action = |step: &Step<Kernel>| match step {
        Step::Run(Kernel { groups, work, code, .. }) => {
            let operands = code.parameters.iter().map(|parameter| match *parameter {
                Parameter::Buffer { buffer, .. } => Operand::Address(buffer),
                Parameter::Value(id) => Operand::Value(slot(id)),
            });
            let operands = operands.collect();
            *kernels_before += 1;
            Action::Launch { kernel: *kernels_before - 1, groups: slot(*groups), work: slot(*work), operands }
        }
        Step::Repeat { count, proceed, body, swaps } => Action::Repeat {
            count: slot(*count),
            proceed: *proceed,
            body: actions(body, kernels_before, slot),
            swaps: swaps.clone(),
        },
    };
    steps.iter().map(action).collect()
}
