//! `-g`, with the real debugger.

use std::process::Command;

use crate::debug::{FORMULA, SQUARE_UIR};
use crate::{Folder, Run};

const NIR: &str = concat!("nir=", env!("CARGO_MANIFEST_DIR"), "/../../examples/nir.npy");
const RED: &str = concat!("red=", env!("CARGO_MANIFEST_DIR"), "/../../examples/red.npy");

/// What gdb prints when it runs MiniPTX with `arguments`, stops at `place` and is given `commands`.
fn debug(folder: &Folder, arguments: &[&str], place: &str, commands: &[&str]) -> String {
    let mut gdb = Command::new("gdb");
    gdb.args(["-nx", "-batch"]).current_dir(folder.path("")).env("LC_ALL", "C.UTF-8");
    for command in ["set breakpoint pending on", &format!("break {place}"), "run"].iter().chain(commands) {
        gdb.args(["-ex", command]);
    }
    let run = Run::of(gdb.args(["--args", env!("CARGO_BIN_EXE_miniptx")]).args(arguments));
    run.stdout + &run.stderr
}

fn printed(session: &str) -> Vec<&str> {
    session.lines().filter(|line| line.starts_with('$')).filter_map(|line| Some(line.split_once(" = ")?.1)).collect()
}

#[test]
fn gdb_stops_on_a_line_and_prints_variables() {
    let folder = Folder::new();
    folder.write("f.mptx", FORMULA);
    let eval = ["eval", "-f", "f.mptx", NIR, RED, "k=0.5", "-g"];
    let names = ["nir", "red", "k", "Total", "σ", "half", "side", "halvings"].map(|name| format!("print {name}"));
    let session = debug(&folder, &eval, "f.mptx:15", &names.each_ref().map(String::as_str));
    assert!(session.contains("15\tside * 3.0 + halvings + half"), "{session}");
    assert_eq!(printed(&session), ["4200", "600", "0.5", "4800", "6480000", "2400", "9600", "23"], "{session}");

    let session = debug(&folder, &eval, "f.mptx:14", &["print z", "continue", "print z", "print halvings"]);
    assert_eq!(printed(&session), ["3240000", "1620000", "1"], "{session}");
    assert_eq!(folder.output(&eval), folder.output(&eval[..eval.len() - 1]));
}

#[test]
fn gdb_stops_in_a_uir_file() {
    let folder = Folder::new();
    folder.write("square.uir", SQUARE_UIR);
    let session = debug(&folder, &["run", "square.uir", "--dump", "-g"], "square.uir:3", &[]);
    assert!(session.contains("3\t%y = mul %x %x"), "{session}");
}
