use std::process::Command;

use crate::{Folder, Run};

const MINIPTX: &str = env!("CARGO_BIN_EXE_miniptx");

fn with_arrays() -> Folder {
    let folder = Folder::new();
    let arrays = "f32([1, 2, 3]), f32([[1, 2], [3, 4]]), i32([0, 1, 2]), (arange(600).reshape(20, 30) / 7).T";
    folder.output(&["eval", arrays, "-o", "x.npy", "-o", "m.npy", "-o", "i.npy", "-o", "big.npy"]);
    folder
}

/// Runs `eval` with our own front end, inside and outside, which have to be indistinguishable.
#[track_caller]
fn both_ways(folder: &Folder, arguments: &[&str]) -> Run {
    let run = |frontend: &[&str]| folder.run(&[&["eval", "--max-steps", "99"], frontend, arguments].concat());
    let (inside, outside) = (run(&[]), run(&["--frontend", MINIPTX]));
    assert_eq!(format!("{inside:?}"), format!("{outside:?}"));
    outside
}

#[test]
fn results_are_the_same_through_the_protocol() {
    let folder = with_arrays();
    folder.write("f.mptx", "\u{feff}def twice(v, by=2):\r\n    return v * by\r\n");
    let calls: [&[&str]; 8] = [
        &["a - b * k", "k=0.5", "b=x.npy", "a=i.npy"],
        &["u - mean(u, axis=0), u @ u.T", "u=big.npy"],
        &["u.reshape(k, -1)[1, :3] * pi", "u=big.npy", "k=25"],
        &["k + 1, on", "k=18446744073709551614", "on=True"],
        &["`unit price` * 2", "unit price=x.npy"],
        &["for _ in range(k):\n    m = m @ m / sum(m)\nm", "m=m.npy", "k=3"],
        &["while x < 50:\n    x = x * 3\nx", "x=x.npy"],
        &["-f", "f.mptx", "--entry", "twice", "v=x.npy"],
    ];
    calls.into_iter().for_each(|call| assert_eq!(both_ways(&folder, call).status, 0, "{call:?}"));
    assert_eq!(both_ways(&folder, &["x", "x=1", "y=2"]).status, 1);
}

#[test]
fn every_error_and_trap_in_the_manual_is_the_same_through_the_protocol() {
    let (folder, mut tried) = (with_arrays(), 0);
    for row in include_str!("../../../../docs/errors.md").lines().filter(|line| line.ends_with("` |")) {
        let cells: Vec<&str> = row.trim_matches(['|', ' ']).split(" | ").map(|cell| cell.trim_matches('`')).collect();
        let formula = cells[2].replace('⏎', "\n");
        let has = |name: &&str| formula.split(|c: char| !c.is_alphanumeric()).any(|word| word == *name);
        let inputs: Vec<String> =
            ["i", "m", "x"].into_iter().filter(has).map(|name| format!("{name}={name}.npy")).collect();
        let arguments: Vec<&str> = ["--", &formula].into_iter().chain(inputs.iter().map(String::as_str)).collect();
        tried += usize::from(both_ways(&folder, &arguments).stderr.contains(&format!("[{}]", cells[0])));
    }
    assert!(tried >= 30, "{tried}");
}

#[test]
fn miniptx_answers_with_the_protocols_statuses() {
    let folder = Folder::new();
    folder.write("good.mptx", "x + y");
    folder.write("bad.mptx", "1 + sqr(x)");
    let ir = folder.output(&["--emit=ir", "--ir-version=1.0", "good.mptx", "y:int"]);
    assert!(ir.starts_with("miniptx-ir 1.0\n") && ir.contains("argument number i64(2)\nargument array f32"), "{ir}");
    let bad = folder.run(&["--emit=ir", "--ir-version=1.0", "bad.mptx"]);
    let diagnostic: serde_json::Value = serde_json::from_str(&bad.stderr).unwrap();
    assert_eq!((bad.status, &diagnostic["code"], &diagnostic["start"]), (1, &"unknown-function".into(), &4.into()));
    folder.fails(&["--emit=ir", "--ir-version=2.0", "good.mptx"], 2, "1.0");
}

#[test]
fn the_postfix_example_works() {
    let (folder, source) = (with_arrays(), concat!(env!("CARGO_MANIFEST_DIR"), "/examples/postfix.rs"));
    let postfix = folder.path("postfix").with_extension(std::env::consts::EXE_EXTENSION).display().to_string();
    assert!(Command::new("rustc").args(["--edition", "2024", source, "-o", &postfix]).status().unwrap().success());
    assert_eq!(folder.output(&["eval", "--frontend", &postfix, "x 2 3 + *", "x=x.npy"]), "[ 5. 10. 15.]\n");
    let ours = folder.output(&["eval", "sqrt(u) / k - exp(u / 99)", "u=big.npy", "k=3"]);
    assert_eq!(folder.output(&["eval", "--frontend", &postfix, "u sqrt k / u 99 / exp -", "k=3", "u=big.npy"]), ours);
    assert!(folder.output(&["build", "--frontend", &postfix, "x x *", "x:f32[4096]"]).contains("mul.rn.f64"));
    folder.fails(&["eval", "--frontend", &postfix, "x +", "x=x.npy"], 1, "[syntax]\n --> <formula>:1:3");
}

#[cfg(unix)]
#[test]
fn the_manuals_ir_runs_and_a_front_end_that_misbehaves_is_named() {
    let folder = with_arrays();
    // This front end runs its source as a shell script.
    let script = folder.path("front").display().to_string();
    folder.write("script", "#!/bin/sh\n. \"$3\"\n");
    assert!(Command::new("install").arg(folder.path("script")).arg(&script).status().unwrap().success());
    let prints = |ir: &str| format!("printf 'miniptx-ir 1.0\\n%s' '{ir}'");
    let manual = include_str!("../../../../docs/ir.md").split_once("miniptx-ir 1.0\n").unwrap().1;
    let example = prints(manual.split_once("```").unwrap().0);
    assert_eq!(folder.output(&["eval", "--frontend", &script, &example, "x=x.npy"]), "[ 5. 10. 15.]\n");

    let input = "argument array f32 [3]\nbuffer 0 \"x\" f32";
    let writes = "[index(3)] argument.0\n%s: void = store.0 start, true, f32(0), index(0)\nstep {\nnest [] %s\n}";
    let cases = [
        ("echo oops >&2; exit 2".into(), "failed (exit status: 2) [frontend]\noops"),
        ("exit 1".into(), "failed (exit status: 1)"),
        (prints("%0: f32 = add f32(1), i32(1)"), "invalid IR: line 2"),
        (prints("argument array f64 [3]"), "other arguments"),
        (prints(&format!("{input} [index(4)] argument.0")), "a shape differs"),
        (prints(&format!("{input} {writes}")), "writes to an input"),
    ];
    for (source, words) in cases {
        folder.fails(&["eval", "--frontend", &script, &source, "x=x.npy"], 1, words);
    }
    folder.fails(&["eval", "--frontend", "./absent", "1"], 1, "cannot be run");
    folder.fails(&["repl", "--frontend", &script], 2, "does not work with");
}
