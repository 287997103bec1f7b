//! `miniptx doctor`.

use miniptx::{Driver, Isa};

use crate::failure::Result;
use crate::toolchain::{NVDISASM, PTXAS, Tool};

pub fn run() -> Result<()> {
    let mut lines = vec![("MiniPTX", env!("CARGO_PKG_VERSION").to_owned())];
    match Driver::get() {
        Ok(driver) => {
            lines.push(("Driver", format!("found, for CUDA {}.{}", driver.version.0, driver.version.1)));
            lines.extend(driver.gpus.iter().map(|gpu| {
                let (name, arch, units, gib) =
                    (&gpu.name, gpu.arch, gpu.multiprocessors, gpu.memory as f64 / f64::from(1 << 30));
                ("GPU", format!("gpu:{} is {name}, sm_{arch}, {units} multiprocessors, {gib:.1} GiB", gpu.ordinal))
            }));
        }
        Err(error) => {
            lines.extend([("Driver", format!("not found: {error}")), ("GPU", "not found: it needs the driver".into())])
        }
    }
    lines.push(("CPU", cpu()));
    lines.push(("C compiler", c_compiler()));
    lines.push(("ptxas", tool(PTXAS, "--emit cubin")));
    lines.push(("nvdisasm", tool(NVDISASM, "--emit sass")));
    crate::print(&lines.iter().map(|(name, finding)| format!("{name:<12}{finding}\n")).collect::<String>())
}

fn cpu() -> String {
    let code = match Isa::detect() {
        Some(isa) => format!("native code with {isa}"),
        None => format!("no AVX2, so the device `cpu` falls back to `{}`", miniptx::best_device()),
    };
    format!("{}, {} thread(s), {code}", std::env::consts::ARCH, miniptx::num_threads())
}

fn c_compiler() -> String {
    match which::which(miniptx::c_compiler()) {
        Ok(path) => format!("found: {}", path.display()),
        Err(_) if Isa::detect().is_some() => {
            "not found, and only the device `c` needs it: install gcc, or set CC".into()
        }
        Err(_) => "not found, so this CPU has to interpret, which is slow: install gcc, or set CC".into(),
    }
}

fn tool(tool: Tool, needed_by: &str) -> String {
    match tool.find() {
        Some(path) => format!("found: {}", path.display()),
        None => format!("not found, and only `{needed_by}` needs it: {}", tool.how_to_get()),
    }
}
