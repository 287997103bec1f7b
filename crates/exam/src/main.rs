use std::error::Error;
use std::process::ExitCode;

use clap::Parser;
use miniptx_exam::{Candidate, Case, Exam, USUAL_LENGTH, formula_cases, uir_cases};

/// Checks that devices give the interpreter's bits.
#[derive(Parser)]
struct Arguments {
    /// Who takes the exam. A name may be followed by /O0, /O1, /plain or /g
    #[arg(default_values = ["gpu", "gpu-streamed"])]
    candidates: Vec<Candidate>,
    /// Only the cases whose place, inputs or formula hold one of these
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// The elements in an array that has no shape of its own
    #[arg(long, default_value_t = USUAL_LENGTH)]
    length: usize,
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// A folder of .uir files to run too
    #[arg(long, value_name = "FOLDER", default_value = "tests/uir")]
    uir: Vec<String>,
}

fn main() -> ExitCode {
    run(Arguments::parse()).unwrap_or_else(|error| {
        eprintln!("{error}");
        ExitCode::FAILURE
    })
}

fn run(Arguments { candidates, only, length, seed, uir }: Arguments) -> Result<ExitCode, Box<dyn Error>> {
    if candidates.iter().any(Candidate::needs_gpu) {
        miniptx::Gpu::get(0)?;
    }
    let mut cases = formula_cases();
    for folder in uir {
        cases.extend(uir_cases(&folder)?);
    }
    let holds =
        |case: &Case, text: &str| [&case.place, &case.inputs, &case.source].iter().any(|part| part.contains(text));
    cases.retain(|case| only.is_empty() || only.iter().any(|text| holds(case, text)));
    let report = Exam { candidates, length, seed }.hold(&cases);
    println!("{} passed, {} failed", report.passed, report.failed);
    Ok(if report.failed == 0 && report.passed > 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
