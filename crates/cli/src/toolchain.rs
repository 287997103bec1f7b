//! NVIDIA's offline tools. Nothing needs them in order to run; they turn PTX into files that can be inspected.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use miniptx_explain::MachineCode;

use crate::failure::{Failure, Result};

/// What machine code is made for when no architecture is named: the RTX 40 series.
pub const USUAL_ARCH: u32 = 89;

/// A program of the CUDA toolkit.
#[derive(Clone, Copy)]
pub struct Tool {
    pub name: &'static str,
    /// The package on PyPI that holds it.
    pub wheel: &'static str,
}

pub const PTXAS: Tool = Tool { name: "ptxas", wheel: "nvidia-cuda-nvcc" };
pub const NVDISASM: Tool = Tool { name: "nvdisasm", wheel: "nvidia-cuda-nvdisasm" };

impl Tool {
    /// Looks on `PATH`, under `CUDA_PATH` and `CUDA_HOME`, and then in NVIDIA's Python wheels.
    pub fn find(self) -> Option<PathBuf> {
        let within = |folder: PathBuf| which::which(folder.join("bin").join(self.name)).ok();
        let toolkits = ["CUDA_PATH", "CUDA_HOME"].into_iter().filter_map(env::var_os).map(PathBuf::from);
        let wheels = pythons().flat_map(|python| wheel_folders(&python));
        which::which(self.name).ok().or_else(|| toolkits.chain(wheels).find_map(within))
    }

    pub fn how_to_get(self) -> String {
        format!("run `pip install {}`, or set CUDA_HOME to a CUDA toolkit", self.wheel)
    }

    pub fn require(self) -> Result<PathBuf> {
        let missing = || Failure::new("missing-tool", format!("{} was not found", self.name));
        self.find().ok_or_else(|| missing().help(self.how_to_get()))
    }
}

/// The Python of the environment that this command was installed in, then those on `PATH`.
fn pythons() -> impl Iterator<Item = PathBuf> {
    let names = ["python3", "python"];
    // As a wheel's script or library, this process is Python, and any script is its first argument.
    let beside = env::args_os().take(2).map(PathBuf::from).filter(|path| path.is_absolute());
    let is_ours = |stem: &str| stem == "miniptx" || stem.starts_with("python");
    let beside = beside.filter(move |path| path.file_stem().and_then(|stem| stem.to_str()).is_some_and(is_ours));
    let candidates = beside.flat_map(move |path| names.map(|name| path.with_file_name(name)));
    candidates.chain(names.map(PathBuf::from)).filter_map(|python| which::which_all(python).ok()).flatten()
}

/// The folders of the `nvidia` namespace package, such as `nvidia/cu13`.
fn wheel_folders(python: &Path) -> Vec<PathBuf> {
    // The first entry of `sys.path` is the working directory, from which nothing should be imported.
    let script = "import sys; del sys.path[0]; import nvidia; print(*nvidia.__path__, sep='\\n')";
    let listed = Command::new(python)
        .args(["-X", "utf8", "-c", script])
        .output()
        .map(|output| output.stdout)
        .unwrap_or_default();
    let roots = String::from_utf8_lossy(&listed);
    let entries = roots.lines().filter_map(|root| Path::new(root).read_dir().ok()).flatten().flatten();
    let mut folders: Vec<_> = entries.map(|entry| entry.path()).collect();
    folders.sort();
    folders
}

/// A module in machine code.
pub struct Cubin {
    pub bytes: Vec<u8>,
    /// What the assembler says of each kernel's registers and memory.
    pub usage: String,
    lines: Lines,
}

/// Which lines machine code is traced back to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lines {
    None,
    OfPtx,
    /// Those that the PTX's `.loc` directives name.
    OfSource,
}

/// Assembles `ptx` for `sm_{arch}` with the assembler at `ptxas`.
pub fn assemble(ptxas: &Path, ptx: &str, arch: u32, lines: Lines) -> Result<Cubin> {
    let failed = |error| Failure::io("run", ptxas, error);
    let folder = tempfile::tempdir().map_err(failed)?;
    let (source, cubin) = (folder.path().join("kernel.ptx"), folder.path().join("kernel.cubin"));
    std::fs::write(&source, ptx).map_err(failed)?;
    let mut command = Command::new(ptxas);
    command.arg(format!("--gpu-name=sm_{arch}")).arg("--verbose").arg("--output-file").args([&cubin, &source]);
    command.args((lines != Lines::None).then_some("--generate-line-info"));
    let usage = run(&mut command)?.concat();
    Ok(Cubin { bytes: std::fs::read(&cubin).map_err(failed)?, usage, lines })
}

/// The SASS in a CUBIN.
pub fn disassemble(nvdisasm: &Path, cubin: &Cubin) -> Result<String> {
    let failed = |error| Failure::io("run", nvdisasm, error);
    let folder = tempfile::tempdir().map_err(failed)?;
    let path = folder.path().join("kernel.cubin");
    std::fs::write(&path, &cubin.bytes).map_err(failed)?;
    let lines = match cubin.lines {
        Lines::None => None,
        Lines::OfPtx => Some("--print-line-info-ptx"),
        Lines::OfSource => Some("--print-line-info"),
    };
    let [sass, _] = run(Command::new(nvdisasm).arg("--print-code").args(lines).arg(&path))?;
    Ok(sass)
}

/// What an explanation needs from both tools, or why it cannot have that.
pub fn machine_code(ptx: &str, arch: u32) -> std::result::Result<MachineCode, String> {
    let (Some(ptxas), Some(nvdisasm)) = (PTXAS.find(), NVDISASM.find()) else {
        return Err(format!(
            "that takes NVIDIA's ptxas and nvdisasm. Run `pip install {} {}`, or set CUDA_HOME to a CUDA toolkit.",
            PTXAS.wheel, NVDISASM.wheel
        ));
    };
    let code = assemble(&ptxas, ptx, arch, Lines::OfPtx)
        .and_then(|cubin| Ok(MachineCode { sass: disassemble(&nvdisasm, &cubin)?, usage: cubin.usage }));
    code.map_err(|failure| failure.to_string())
}

/// What a tool prints on its two streams, if it succeeds. Which of them has its remarks depends on the system.
fn run(command: &mut Command) -> Result<[String; 2]> {
    let program = PathBuf::from(command.get_program());
    let output = command.output().map_err(|error| Failure::io("run", &program, error))?;
    let printed = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).replace("\r\n", "\n"));
    if !output.status.success() {
        let message = format!("{} failed:\n{}", program.display(), printed.concat().trim_end());
        return Err(Failure::new("tool-failed", message));
    }
    Ok(printed)
}
