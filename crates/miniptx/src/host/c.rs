//! The `c` device: kernels as C, built by the system's compiler and loaded as a library.

use std::env::consts::DLL_EXTENSION;
use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use libloading::Library;
use miniptx_backends::c;
use miniptx_ir::Plan;
use tempfile::TempDir;

use super::Kernels;
use crate::execute::Dispatch;
use crate::{Error, Result};

type Entry = unsafe extern "C" fn(words: *const u64, group: i64);

/// Nothing here allows a rewrite that changes a bit; the text itself turns contraction off.
const FLAGS: [&str; 5] = ["-std=c11", "-fno-strict-aliasing", "-fno-math-errno", "-shared", "-fPIC"];

/// The program that builds for [`Device::C`](crate::Device::C): `CC`, or else `cc`, or on Windows MinGW's `gcc`.
pub fn c_compiler() -> OsString {
    let usual = if cfg!(windows) { "gcc" } else { "cc" };
    std::env::var_os("CC").filter(|name| !name.is_empty()).unwrap_or_else(|| usual.into())
}

pub(super) fn has_compiler() -> bool {
    static FOUND: LazyLock<bool> =
        LazyLock::new(|| Command::new(c_compiler()).arg("--version").output().is_ok_and(|run| run.status.success()));
    *FOUND
}

pub(super) struct Built {
    entries: Vec<Entry>,
    /// Keeps the entries mapped.
    _library: Library,
    /// A debugger reads the library's file long after it is loaded, and Windows cannot delete it until it is unloaded.
    _folder: Option<TempDir>,
}

impl Built {
    pub fn new(plan: &Plan) -> Result<Built> {
        let compiler = c_compiler();
        let failed = |cause: &dyn std::fmt::Display| {
            Error::Device(format!(
                "the `c` device cannot build with `{}` (set CC to another): {cause}",
                compiler.display()
            ))
        };
        let folder = tempfile::tempdir().map_err(|error| failed(&error))?;
        let source = folder.path().join("kernels.c");
        let object = source.with_extension(DLL_EXTENSION);
        std::fs::write(&source, c::kernels(plan)).map_err(|error| failed(&error))?;
        let mut command = Command::new(&compiler);
        let debug = plan.source_map.is_some();
        command.args(if debug { &["-O0", "-g"][..] } else { &["-O2"] });
        command.args(FLAGS).arg(&source).arg("-o").arg(&object).arg("-lm").stdin(Stdio::null());
        let output = command.output().map_err(|error| failed(&error))?;
        if !output.status.success() {
            return Err(failed(&format!("{}\n{}", output.status, String::from_utf8_lossy(&output.stderr).trim_end())));
        }
        // SAFETY: the library is our own text, which has no initializers, from a folder that only this user can write.
        let library = unsafe { Library::new(&object) }.map_err(|error| failed(&error))?;
        // SAFETY: `c::kernels` defines each symbol with this signature.
        let entry = |kernel| unsafe { library.get::<Entry>(c::symbol(kernel).as_bytes()) }.map(|entry| *entry);
        let entries = plan.work().into_iter().map(entry).collect::<Result<_, _>>().map_err(|error| failed(&error))?;
        Ok(Built { entries, _library: library, _folder: (debug || cfg!(windows)).then_some(folder) })
    }
}

impl Kernels for Built {
    unsafe fn run(&self, dispatch: &Dispatch) -> Result<()> {
        (0..dispatch.groups as i64).try_for_each(|group| {
            // SAFETY: the caller's promise. The launch has put this thread in the default floating-point mode.
            unsafe { self.entries[dispatch.kernel](dispatch.parameters.as_ptr(), group) };
            dispatch.interrupt.check()
        })
    }
}
