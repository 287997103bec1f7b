//! The sessions in the manual, run in a shell.

use std::path::Path;
use std::process::Command;

use miniptx_cli::toolchain::PTXAS;

use crate::{Folder, Run};

/// Whether `output` is what the manual `shows`, in which `...` stands for anything, and spacing is free.
fn matches(output: &str, shows: &str) -> bool {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let [output, shows] = [output, shows].map(|text| format!("^{}$", words(text)));
    shows.split("...").try_fold(output.as_str(), |rest, part| Some(rest.split_once(part.trim())?.1)).is_some()
}

/// Runs the commands of every `console` block of a page in one folder, and gives their number.
fn run_sessions(page: &str) -> usize {
    let (folder, ptxas) = (Folder::new(), PTXAS.require().unwrap());
    std::os::unix::fs::symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples"), folder.path("examples"))
        .unwrap();
    let own = [Path::new(env!("CARGO_BIN_EXE_miniptx")), &ptxas].map(|program| program.parent().unwrap().to_owned());
    let path = std::env::join_paths(own.into_iter().chain(std::env::split_paths(&std::env::var_os("PATH").unwrap())));
    let run = |session: &&str| {
        let session = session.replace("\\\n", "");
        let (command, transcript) = session.split_once('\n').unwrap_or((&session, ""));
        let is_typed = |line: &&str| command.ends_with("repl") && (line.starts_with(">>>") || line.starts_with("..."));
        let (typed, shows): (Vec<_>, Vec<_>) = transcript.lines().partition(is_typed);
        folder.write("typed", typed.iter().flat_map(|line| [line.get(4..).unwrap_or(""), "\n"]).collect::<String>());
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec <typed 2>&1; {command}")]).env("PATH", path.as_ref().unwrap());
        let (output, shows) = (Run::of(shell.current_dir(folder.path(""))).stdout, shows.join("\n"));
        assert!(matches(&output, &shows), "$ {command}\n{output}\nThe manual shows:\n{shows}");
    };
    blocks(page, "console").flat_map(|block| block.split("\n$ ").skip(1)).inspect(run).count()
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language))
}

#[test]
fn the_first_command_of_the_readme() {
    let readme = include_str!("../../../../README.md");
    let [command, shows] = ["sh", "text"].map(|language| blocks(readme, language).next().unwrap().trim());
    let arguments = command.strip_prefix("cargo run --release --bin miniptx --").unwrap();
    assert_eq!(run_sessions(&format!("```console\n$ miniptx{arguments}\n{shows}```")), 1);
}

#[test]
fn the_page_on_the_command_line() {
    assert!(run_sessions(include_str!("../../../../docs/cli.md")) >= 4);
}

#[test]
fn the_tutorial() {
    assert!(run_sessions(include_str!("../../../../docs/tutorial.md")) >= 8);
    assert!(matches("a b c", "a ... c") && !matches("a b c", "a ... b") && !matches("a b c", "b ..."));
}

#[test]
fn the_page_on_explain_and_debugging() {
    assert!(run_sessions(include_str!("../../../../docs/explain.md")) >= 3);
}
