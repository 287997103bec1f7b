//! `miniptx build`.

use std::path::{Path, PathBuf};

use miniptx::{Call, Error, Formula, Options, Source, Target};
use miniptx_backends::{c, ptx};
use miniptx_data::STANDARD_STREAM;
use miniptx_ir::text::{self, Outline};
use miniptx_x86::Isa;

use crate::failure::{Failure, Result};
use crate::source::{Compiler, inspect, optimize};
use crate::toolchain::{self, Cubin, Lines, NVDISASM, PTXAS, USUAL_ARCH};
use crate::uir::with_module;

#[derive(clap::Args)]
#[command(override_usage = "miniptx build [OPTIONS] <FORMULA | -f FILE> [NAME:TYPE]...")]
pub struct Build {
    /// The formula, then types like x:f64, img:u8[h,w,3] or k:float. An input without one is f32[n]
    #[arg(value_name = "FORMULA, NAME:TYPE")]
    words: Vec<String>,
    /// The stage to show
    #[arg(long, value_enum, default_value = "ptx", value_name = "KIND")]
    emit: Kind,
    /// Where to write it [default: standard output, or generated.cubin]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// One element for each thread, with nothing tuned
    #[arg(long)]
    plain: bool,
    #[command(flatten)]
    gpu: Gpu,
    #[command(flatten)]
    compiler: Compiler,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Kind {
    Tokens,
    /// The syntax tree
    Ast,
    /// The optimized graph in postfix notation
    Rpn,
    /// The optimized graph as IR text
    Ir,
    /// The optimized graph for Graphviz
    Dot,
    /// A self-contained C function
    C,
    /// The x86-64 code for this CPU
    Asm,
    Ptx,
    /// GPU machine code, made by ptxas
    Cubin,
    /// That machine code, disassembled by nvdisasm
    Sass,
}

/// How PTX is printed.
#[derive(clap::Args)]
pub struct Gpu {
    /// The GPU architecture [default: any for PTX, sm_89 for machine code]
    #[arg(long, value_name = "sm_NN", value_parser = architecture)]
    arch: Option<u32>,
    /// Leave out the directives that make the PTX a module
    #[arg(long)]
    pub body_only: bool,
}

pub fn architecture(text: &str) -> std::result::Result<u32, String> {
    let number = text.strip_prefix("sm_").unwrap_or(text).parse().ok().filter(|arch| ptx::ARCHITECTURES.contains(arch));
    number.ok_or_else(|| {
        format!("the architectures are {}", ptx::ARCHITECTURES.map(|arch| format!("sm_{arch}")).join(" "))
    })
}

impl Gpu {
    pub fn ptx(&self, formula: &Formula, call: &Call, default_arch: u32) -> Result<String> {
        let arch = self.arch.unwrap_or(default_arch);
        let options = ptx::Options { name_arch: self.arch.is_some(), body_only: self.body_only, early_launch: false };
        Ok(ptx::print(&formula.plan(call, Target::Gpu { arch })?, arch, &options).text)
    }

    fn cubin(&self, formula: &Formula, call: &Call) -> Result<Cubin> {
        let ptx = self.ptx(formula, call, USUAL_ARCH)?;
        toolchain::assemble(&PTXAS.require()?, &ptx, self.arch.unwrap_or(USUAL_ARCH), lines(formula))
    }
}

fn lines(formula: &Formula) -> Lines {
    if formula.options().debug { Lines::OfSource } else { Lines::None }
}

/// The raw tree of the source.
pub fn syntax_tree(source: &Source) -> Result<String> {
    inspect(source, |text| Ok(miniptx_formula::Module::parse(text)?.tree()))
}

pub fn outline(formula: &Formula, call: &Call) -> Result<Outline> {
    Ok(Outline::new(&optimize(formula, call, None)?, &names(formula)))
}

fn assembly(formula: &Formula, call: &Call) -> Result<String> {
    let isa = Isa::detect().unwrap_or(Isa::Avx2);
    Ok(miniptx_x86::assembly(&formula.plan(call, isa.target())?, isa).map_err(|error| Error::Bug(error.to_string()))?)
}

pub fn names(formula: &Formula) -> Vec<&str> {
    formula.inputs().iter().map(|input| input.name.as_str()).collect()
}

impl Build {
    pub fn run(&self) -> Result<()> {
        if self.compiler.only_prints_passes()? {
            return Ok(());
        }
        self.output.iter().try_for_each(|path| self.compiler.require_unread(path, &self.words))?;
        let options = Options { plain: self.plain, ..self.compiler.options()? };
        match (self.compiler.uir_file(&self.words)?, self.emit) {
            (Some(_), Kind::Tokens | Kind::Ast) => {
                Err(Failure::usage("a .uir file is a graph already: it has no tokens and no tree"))
            }
            (Some(path), Kind::C) => {
                self.deliver(&with_module(path, |module, source| miniptx::uir::render_from(source, module, &options))?)
            }
            (None, Kind::Tokens) => self.deliver(&inspect(&self.own_source()?, miniptx_formula::print_tokens)?),
            (None, Kind::Ast) => self.deliver(&syntax_tree(&self.own_source()?)?),
            _ => {
                let (formula, call) = self.compiler.sample(&self.words, options)?;
                self.emit(&formula, &call)
            }
        }
    }

    fn own_source(&self) -> Result<Source> {
        self.compiler.own_language_only("tokens or the syntax tree")?;
        Ok(self.compiler.source(&self.words)?.0)
    }

    fn emit(&self, formula: &Formula, call: &Call) -> Result<()> {
        self.deliver(&match self.emit {
            Kind::Rpn => outline(formula, call)?.postfix(),
            Kind::Ir => text::print(&optimize(formula, call, None)?),
            Kind::Dot => outline(formula, call)?.dot(),
            Kind::C => c::standalone(&formula.plan(call, Target::C)?, &names(formula)),
            Kind::Asm => assembly(formula, call)?,
            Kind::Sass => toolchain::disassemble(&NVDISASM.require()?, &self.gpu.cubin(formula, call)?)?,
            Kind::Cubin => return self.save_cubin(&self.gpu.cubin(formula, call)?),
            _ => self.gpu.ptx(formula, call, ptx::OLDEST_ARCH)?,
        })
    }

    fn deliver(&self, text: &str) -> Result<()> {
        crate::save(self.output.as_deref().unwrap_or(Path::new(STANDARD_STREAM)), text.as_bytes(), "")
    }

    fn save_cubin(&self, cubin: &Cubin) -> Result<()> {
        let path = self.output.as_deref().unwrap_or(Path::new("generated.cubin"));
        crate::save(path, &cubin.bytes, &format!("{}Wrote {}.\n", cubin.usage, path.display()))
    }
}
