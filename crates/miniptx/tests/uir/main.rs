//! `.uir` files on every device that needs no GPU, and the C back end under the sanitizers.

mod cases;
mod formulas_in_c;
mod movement;
mod scale;

use std::path::Path;
use std::process::Command;

use miniptx::uir::{self, Dtype, Goal, Literal, Module, Verdict};
use miniptx::{Device, Options};

fn on(device: &str) -> Options {
    Options { device: device.parse::<Device>().unwrap(), ..Options::default() }
}

/// The interpreter, on its own schedule and on the others, and the best that this CPU has.
const DEVICES: [&str; 4] = ["interp", "gpu-interp", "cpu-interp", "cpu"];

/// The bits of all buffers in a row, with one NaN for all.
type Bits = Vec<u32>;

fn canonical(Literal { dtype, bits }: Literal) -> u32 {
    if dtype == Dtype::F32 && f32::from_bits(bits).is_nan() { u32::MAX } else { bits }
}

fn outputs(module: &Module, options: &Options) -> Bits {
    let outcome = uir::run(module, Goal::Both, options).unwrap();
    assert_eq!(outcome.verdict, Verdict::Pass);
    outcome.buffers().flat_map(|(_, elements)| elements).map(canonical).collect()
}

/// MinGW has no library for the sanitizers.
const SANITIZED: &[&str] = if cfg!(windows) {
    &["-O0", "-fsanitize=undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error"]
} else {
    &["-O0", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
};

/// Builds a C program that has no warnings, runs it, and gives the numbers that it prints.
fn run_c(text: &str, flags: &[&str]) -> Vec<u64> {
    let folder = tempfile::tempdir().unwrap();
    let (source, program) = (folder.path().join("main.c"), folder.path().join("main"));
    std::fs::write(&source, text).unwrap();
    let mut build = Command::new(miniptx::c_compiler());
    build.args(["-Wall", "-Werror", "-Wno-tautological-compare", "-Wno-unused"]).args(flags).args([
        &source,
        Path::new("-o"),
        &program,
    ]);
    let mut run = Command::new(&program);
    // The leak checker cannot run under a debugger or in many containers.
    let [_, printed] = [build.arg("-lm"), run.env("ASAN_OPTIONS", "detect_leaks=0")].map(|command| {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    });
    printed.lines().map(|line| line.parse().unwrap()).collect()
}

/// The [`outputs`] of each file's rendered C. They are built as one program, since the compiler is slow to start.
fn rendered_outputs(modules: &[Module]) -> Vec<Bits> {
    let (mut text, mut main) = (String::from("#include <stdio.h>\n"), String::new());
    let mut helpers = Vec::new();
    for (number, module) in modules.iter().enumerate() {
        let code = uir::render(module, &Options::default()).unwrap();
        let code = code.replace("kernel", &format!("kernel{number}")).replace("routine", &format!("routine{number}_"));
        for line in code.lines().map(String::from) {
            if !helpers.contains(&line) {
                text += &format!("{line}\n");
                helpers.extend(line.starts_with("static inline").then_some(line));
            }
        }
        let (mut arguments, mut prints) = (Vec::new(), String::new());
        main += "{\n";
        for (k, buffer) in module.buffers().iter().enumerate() {
            let (word, len) = (if buffer.dtype == Dtype::Bool { "uint8_t" } else { "uint32_t" }, buffer.len);
            let data: String = buffer.data.iter().map(|bits| format!("{bits}u,")).collect();
            main += &format!("{word} b{k}[{len}] = {{{}}};\n", if data.is_empty() { "0" } else { &data });
            prints += &format!("for (int i = 0; i < {len}; i++) printf(\"%u\\n\", b{k}[i]);\n");
            arguments.push(format!("(void *)b{k}"));
        }
        main += &format!("kernel{number}({});\n{prints}}}\n", arguments.join(", "));
    }
    let mut printed = run_c(&format!("{text}int main(void) {{\n{main}}}\n"), SANITIZED).into_iter();
    let mut next = |dtype| canonical(Literal { dtype, bits: printed.next().unwrap() as u32 });
    let dtypes = |module: &Module| module.buffers().iter().flat_map(|b| vec![b.dtype; b.len]).collect::<Vec<_>>();
    modules.iter().map(|module| dtypes(module).into_iter().map(&mut next).collect()).collect()
}
