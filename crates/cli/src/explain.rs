//! `miniptx explain`.

use std::path::PathBuf;

use miniptx::Options;
use miniptx_explain::Explanation;

use crate::build::architecture;
use crate::failure::Result;
use crate::source::Compiler;
use crate::toolchain::{USUAL_ARCH, machine_code};

#[derive(clap::Args)]
#[command(override_usage = "miniptx explain [OPTIONS] <FORMULA | -f FILE> [NAME:TYPE]...")]
pub struct Explain {
    /// The formula, then types like x:f64, img:u8[h,w,3] or k:float. An input without one is f32[n]
    #[arg(value_name = "FORMULA, NAME:TYPE")]
    words: Vec<String>,
    /// The GPU architecture [default: sm_89]
    #[arg(long, value_name = "sm_NN", value_parser = architecture)]
    arch: Option<u32>,
    /// One element for each thread, with nothing tuned
    #[arg(long)]
    plain: bool,
    /// Write a page instead, in which pointing at anything lights up its counterparts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    compiler: Compiler,
}

impl Explain {
    pub fn run(&self) -> Result<()> {
        if self.compiler.only_prints_passes()? {
            return Ok(());
        }
        self.html.iter().try_for_each(|path| self.compiler.require_unread(path, &self.words))?;
        let options = Options { plain: self.plain, ..self.compiler.options()? };
        let (formula, call) = self.compiler.sample(&self.words, options)?;
        let arch = self.arch.unwrap_or(USUAL_ARCH);
        let explanation = Explanation::new(&formula, &call, arch, |ptx| machine_code(ptx, arch))?;
        let Some(path) = &self.html else { return crate::print(&explanation.text()) };
        crate::save(path, explanation.page()?.as_bytes(), &format!("Wrote {}.\n", path.display()))
    }
}
