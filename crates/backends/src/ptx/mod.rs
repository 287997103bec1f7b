//! The PTX printer.
//!
//! The driver's compile time grows with the length of the text, so the output is kept short: constants are
//! immediates, a cast that changes no bits is no instruction, and neighbouring accesses share one address.

#[macro_use]
mod syntax;

mod arithmetic;
mod comments;
mod control;
mod function;
mod halves;
mod linkage;
mod memory;
mod places;

use std::fmt::Write;
use std::ops::Range;

use miniptx_ir::{Id, Kernel, Plan};

use function::Function;
use syntax::{List, Operand};

/// The oldest architecture that a module can name.
pub const OLDEST_ARCH: u32 = 50;

/// The oldest architecture with programmatic dependent launch.
pub const EARLY_LAUNCH_ARCH: u32 = 90;

/// The architectures that a module can name. One that names none of them in particular loads on later ones too.
pub const ARCHITECTURES: [u32; 20] =
    [50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 103, 110, 120, 121];

/// The most bytes of parameters that every driver accepts.
const PARAMETER_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Has `.target` name the architecture that the plan is for, not the oldest one that has all its instructions.
    pub name_arch: bool,
    /// Leaves out the three directives that make the text a module.
    pub body_only: bool,
    /// Has each kernel wait for the one before it, so that it may be launched early. This takes
    /// [`EARLY_LAUNCH_ARCH`].
    pub early_launch: bool,
}

/// Text, and the node that each of its instructions comes from.
#[derive(Clone, Debug, Default)]
pub struct Module {
    pub text: String,
    /// Ranges of whole lines, in order.
    origins: Vec<(Range<usize>, Id)>,
}

impl Module {
    /// Each line of the text, with the node that it computes or helps to.
    pub fn lines(&self) -> impl Iterator<Item = (&str, Option<Id>)> {
        let (mut origins, mut offset) = (self.origins.iter().peekable(), 0);
        self.text.split_inclusive('\n').map(move |line| {
            while origins.next_if(|(range, _)| range.end <= offset).is_some() {}
            let node = origins.peek().filter(|(range, _)| range.contains(&offset)).map(|&&(_, node)| node);
            offset += line.len();
            (line.trim_end(), node)
        })
    }

    fn append(&mut self, other: Module) {
        let shift = self.text.len();
        self.text.push_str(&other.text);
        self.origins
            .extend(other.origins.into_iter().map(|(range, node)| (range.start + shift..range.end + shift, node)));
    }
}

/// Whether the kernel has too many parameters to pass directly. It then takes one: the address of a table in device
/// memory with a `u64` for each.
pub fn takes_table(kernel: &Kernel) -> bool {
    kernel.code.parameters.len() * size_of::<u64>() > PARAMETER_BYTES
}

/// One module with an entry for each kernel of a plan that was scheduled for the GPU architecture `arch`, such as 89.
pub fn print(plan: &Plan, arch: u32, options: &Options) -> Module {
    let mut function = Function::new(plan, arch, options.early_launch);
    let (mut routines, mut entries) = (Vec::new(), Vec::new());
    for kernel in plan.work() {
        kernel.code.with_room(|| {
            routines.extend((0..kernel.code.routines.len()).map(|number| function.routine(kernel, number)));
            entries.push(function.entry(kernel));
        });
    }

    if !function.coefficients.is_empty() {
        routines.insert(0, constant_memory(&function));
    }

    let mut module = Module::default();
    // A routine has to come before its callers, but a bare body starts with its entry.
    let parts = if options.body_only { [entries, routines] } else { [routines, entries] };
    if !options.body_only {
        let arch = if options.name_arch { arch.max(function.arch) } else { function.arch };
        _ = write!(module.text, ".version {}\n.target sm_{arch}\n.address_size 64\n", version_for(arch));
    }
    for part in parts.into_iter().flatten() {
        if !module.text.is_empty() {
            module.text.push('\n');
        }
        module.append(part);
    }
    plan.source_map.as_ref().map(|map| places::add_to(&module, &plan.graph, map)).unwrap_or(module)
}

fn constant_memory(function: &Function) -> Module {
    let mut values: Vec<_> = function.coefficients.iter().collect();
    values.sort_unstable_by_key(|&(_, position)| position);
    let values: Vec<_> = values.into_iter().map(|(&value, _)| Operand::Constant(value)).collect();
    let mut module = Module::default();
    push!(module.text, ".const .align 16 .f64 $coefficients[] = {", List(&values), "};\n");
    module
}

/// The oldest version of PTX, from 7.0 on, that knows the architecture.
fn version_for(arch: u32) -> &'static str {
    match arch {
        ..=80 => "7.0",
        86 => "7.1",
        87 => "7.4",
        89 | 90 => "7.8",
        100 | 101 => "8.6",
        120 => "8.7",
        103 | 121 => "8.8",
        _ => "9.0",
    }
}
