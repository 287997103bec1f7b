//! The exam, for every candidate that this machine has.

use miniptx_exam::{Exam, Report, USUAL_LENGTH, formula_cases, uir_cases};

fn hold(candidates: &[&str]) -> Report {
    let candidates = candidates.iter().map(|name| name.parse().unwrap()).collect();
    let report = Exam { candidates, length: USUAL_LENGTH, seed: 0 }
        .hold(&[formula_cases(), uir_cases("../../tests/uir").unwrap()].concat());
    assert_eq!(report.failed, 0);
    report
}

#[test]
fn host_devices_and_emulated_schedules_give_the_reference_bits() {
    let report =
        hold(&["cpu", "avx2/O1", "c", "emulated-sm_90", "emulated-sm_50/O1/plain", "emulated-avx2", "emulated-avx512"]);
    let gpu = ["small", "flat", "columns", "tiles", "transposed", "staged", "rows", "sequential"]
        .map(|name| ("emulated-sm_90", name));
    let cpu = ["lanes", "panels", "rows", "transposes"].map(|name| ("emulated-avx2", name));
    for (candidate, strategy) in gpu.into_iter().chain(cpu) {
        assert!(
            report.strategies.contains(&(candidate.into(), strategy)),
            "no case reaches `{strategy}` on {candidate}"
        );
    }
}

#[test]
fn debug_info_changes_no_result() {
    let mut cases = formula_cases();
    cases.retain(|case| ["control", "traps", "reductions"].iter().any(|topic| case.place.starts_with(topic)));
    assert!(cases.len() > 50);
    assert_eq!(Exam { candidates: vec!["c/g".parse().unwrap()], length: USUAL_LENGTH, seed: 0 }.hold(&cases).failed, 0);
}

#[test]
fn nvidias_assembler_accepts_every_kernel() {
    hold(&["ptxas-sm_75", "ptxas-sm_89/g", "ptxas-sm_90"]);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_real_gpu_gives_the_reference_bits() {
    hold(&["gpu", "gpu-streamed/g"]);
}
