//! The devices and settings that can take the exam.

use std::error::Error;
use std::fmt;
use std::str::FromStr;

use miniptx::{Device, Formula, Level, Options, Target};

use crate::corpus::{Case, Expectation};
use crate::inputs::Inputs;
use crate::outcome::Outcome;
use crate::sitting;

/// Written as a name, then any of `/O0`, `/O1`, `/O2`, `/plain` and `/g`.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    name: &'static str,
    pub(crate) way: Way,
    level: Level,
    plain: bool,
    debug: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    /// On arrays in host memory.
    Host(Device),
    /// On arrays in the GPU's own memory.
    Resident,
    /// Nothing runs, but NVIDIA's assembler has to accept the PTX for this architecture.
    #[cfg(feature = "assembler")]
    Assembler(u32),
}

const NAMES: &[(&str, Way)] = &[
    ("gpu", Way::Resident),
    ("gpu-streamed", Way::Host(Device::Gpu(0))),
    ("cpu", Way::Host(Device::Cpu)),
    ("avx2", Way::Host(Device::Avx2)),
    ("c", Way::Host(Device::C)),
    ("interp", Way::Host(Device::Interp)),
    ("emulated-sm_50", Way::Host(Device::Emulated(Target::Gpu { arch: 50 }))),
    ("emulated-sm_90", Way::Host(Device::Emulated(Target::Gpu { arch: 90 }))),
    ("emulated-avx2", Way::Host(Device::Emulated(Target::Cpu { vector_bytes: 32 }))),
    ("emulated-avx512", Way::Host(Device::Emulated(Target::Cpu { vector_bytes: 64 }))),
    #[cfg(feature = "assembler")]
    ("ptxas-sm_75", Way::Assembler(75)),
    #[cfg(feature = "assembler")]
    ("ptxas-sm_89", Way::Assembler(89)),
    #[cfg(feature = "assembler")]
    ("ptxas-sm_90", Way::Assembler(90)),
];

impl FromStr for Candidate {
    type Err = String;

    fn from_str(text: &str) -> Result<Candidate, String> {
        let mut parts = text.split('/');
        let named = parts.next().and_then(|wanted| NAMES.iter().copied().find(|&(name, _)| name == wanted));
        let (name, way) = named.ok_or_else(|| {
            format!("the candidates are {}", Vec::from_iter(NAMES.iter().map(|&(name, _)| name)).join(", "))
        })?;
        parts.try_fold(Candidate { name, way, level: Level::O2, plain: false, debug: false }, |candidate, setting| {
            match setting {
                "O0" => Ok(Candidate { level: Level::O0, ..candidate }),
                "O1" => Ok(Candidate { level: Level::O1, ..candidate }),
                "O2" => Ok(Candidate { level: Level::O2, ..candidate }),
                "plain" => Ok(Candidate { plain: true, ..candidate }),
                "g" => Ok(Candidate { debug: true, ..candidate }),
                _ => Err("the settings are /O0, /O1, /O2, /plain and /g".into()),
            }
        })
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let level = if self.level == Level::O2 { String::new() } else { format!("/{:?}", self.level) };
        let (plain, debug) = (if self.plain { "/plain" } else { "" }, if self.debug { "/g" } else { "" });
        write!(f, "{}{level}{plain}{debug}", self.name)
    }
}

impl Candidate {
    pub(crate) const REFERENCE: Candidate =
        Candidate { name: "reference", way: Way::Host(Device::Interp), level: Level::O0, plain: false, debug: false };

    pub fn needs_gpu(&self) -> bool {
        matches!(self.way, Way::Resident | Way::Host(Device::Gpu(_)))
    }

    pub fn options(&self) -> Options {
        let device = if let Way::Host(device) = self.way { device } else { Device::Gpu(0) };
        Options {
            device,
            level: self.level,
            plain: self.plain,
            debug: self.debug,
            max_steps: 1000,
            ..Options::default()
        }
    }

    pub(crate) fn options_for(&self, case: &Case) -> Options {
        let fast_math = case.expectation == Expectation::Near && self.name != Candidate::REFERENCE.name;
        Options { fast_math, ..self.options() }
    }

    pub(crate) fn sit(&self, case: &Case, inputs: &Inputs) -> Result<Outcome, Box<dyn Error>> {
        match case.expectation {
            Expectation::SameVerdict => sitting::uir(&case.source, &self.options_for(case)),
            _ => self.call(&Formula::with_options(&case.source, self.options_for(case))?, inputs),
        }
    }

    /// Runs a formula that was made with [`Candidate::options`].
    pub fn call(&self, formula: &Formula, inputs: &Inputs) -> Result<Outcome, Box<dyn Error>> {
        match self.way {
            Way::Host(device) => sitting::on_host(formula, inputs, device),
            Way::Resident => sitting::on_gpu(formula, inputs),
            #[cfg(feature = "assembler")]
            Way::Assembler(_) => Err(format!("{self} runs nothing").into()),
        }
    }
}
