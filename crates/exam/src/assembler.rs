//! The candidates that run nothing, but have NVIDIA's assembler read every kernel.

use std::error::Error;
use std::path::PathBuf;
use std::sync::LazyLock;

use miniptx::uir::{self, Module};
use miniptx::{Formula, Options, Source, Target};
use miniptx_backends::ptx;
use miniptx_cli::toolchain::{self, Lines, PTXAS};

use crate::corpus::{Case, Expectation};
use crate::inputs::Inputs;
use crate::sitting;

/// Gives the strategies of the kernels that were accepted.
pub fn assemble(
    arch: u32,
    options: Options,
    case: &Case,
    inputs: &Inputs,
) -> Result<Vec<&'static str>, Box<dyn Error>> {
    static ASSEMBLER: LazyLock<Result<PathBuf, String>> =
        LazyLock::new(|| PTXAS.require().map_err(|error| error.to_string()));
    let (formula, call) = if case.expectation == Expectation::SameVerdict {
        let module = Module::parse(case.source.as_bytes());
        match module.and_then(|module| uir::formula(&module, Source::formula(""), &options)) {
            Ok(compiled) => compiled,
            Err(_) if case.may_fail() => return Ok(Vec::new()),
            Err(invalid) => return Err(invalid.to_string().into()),
        }
    } else {
        let formula = Formula::with_options(&case.source, options)?;
        let call = sitting::call(&formula, inputs, &mut std::iter::repeat(0))?;
        (formula, call)
    };
    let plan = formula.plan(&call, Target::Gpu { arch })?;
    let early_launch = arch >= ptx::EARLY_LAUNCH_ARCH;
    let module = ptx::print(&plan, arch, &ptx::Options { early_launch, ..ptx::Options::default() });
    toolchain::assemble(ASSEMBLER.as_ref().map_err(String::clone)?, &module.text, arch, Lines::None)
        .map_err(|error| error.to_string())?;
    Ok(plan.work().into_iter().map(|kernel| kernel.strategy).collect())
}
