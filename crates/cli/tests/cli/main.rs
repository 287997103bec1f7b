//! The `miniptx` command, run as a user runs it.

mod bench;
mod build;
mod debug;
mod eval;
mod explain;
mod front_door;
mod frontends;
#[cfg(target_os = "linux")]
mod gdb;
#[cfg(target_os = "linux")]
mod manual;
mod repl;
mod uir;

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

/// An empty working directory.
struct Folder(TempDir);

#[derive(Debug)]
struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    fn files(&self) -> Vec<String> {
        let entries = self.0.path().read_dir().unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_miniptx"));
        command.args(arguments).current_dir(self.0.path());
        command
    }

    fn run(&self, arguments: &[&str]) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// As on a machine with no compiler, toolkit or Python.
    fn without_tools(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(arguments);
        command.env("PATH", self.path("")).env_remove("CC").env_remove("CUDA_HOME").env_remove("CUDA_PATH");
        command
    }

    /// What a command that succeeds prints.
    #[track_caller]
    fn output(&self, arguments: &[&str]) -> String {
        let run = self.run(arguments);
        assert_eq!((run.status, run.stderr.as_str()), (0, ""));
        run.stdout
    }

    /// Runs a command that has to fail with `status` and say `words`.
    #[track_caller]
    fn fails(&self, arguments: &[&str], status: i32, words: &str) -> String {
        let run = self.run(arguments);
        assert!(run.status == status && run.stdout.is_empty() && run.stderr.contains(words), "{run:#?}");
        assert!(status != 1 || run.stderr.starts_with("MiniPTX error: "), "{run:#?}");
        run.stderr
    }
}

impl Run {
    fn of(command: &mut Command) -> Run {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Run { status: output.status.code().unwrap(), stdout, stderr }
    }
}

#[test]
fn a_formula_may_look_like_an_option_or_a_command() {
    let folder = Folder::new();
    assert_eq!(folder.output(&["eval", "-x", "x=3"]), "-3\n");
    assert_eq!(folder.output(&["eval", "--device=interp", "-o*2", "-O0", "o=3"]), "-6\n");
    assert_eq!(folder.output(&["--device", "interp", "eval", "--x", "x=3"]), "3\n");
    assert_eq!(folder.output(&["eval", "--", "-o", "o=3", "--threads", "1"]), "-3\n");
    assert_eq!(folder.output(&["eval", "build", "build=3"]), "3\n");
    assert!(folder.output(&["--", "eval"]).starts_with("Source: eval\n"));
    assert!(folder.output(&["-f*g"]).starts_with("Source: -f*g\n"));
    assert!(folder.output(&["x"]).starts_with("Source: x\n"));
}

#[test]
fn wrong_usage_has_status_2_and_a_suggestion() {
    let folder = Folder::new();
    folder.fails(&["evl", "x", "x=1"], 2, "did you mean `eval`?");
    folder.fails(&["eval", "x", "x=1", "--devise", "cpu"], 2, "--device");
    folder.fails(&["eval", "x", "+", "1"], 2, "one pair of quotes");
    folder.fails(&["eval"], 2, "there is no formula");
    folder.fails(&["eval", "x", "x=1", "x=2"], 2, "given twice");
    folder.fails(&["eval", "1", "--threads", "0"], 2, "--threads");
    folder.fails(&["build", "x", "x:f33"], 2, "`f33` is not a type");
    folder.fails(&["build", "x", "--arch", "sm_12"], 2, "sm_89");
    assert_eq!(folder.files(), [""; 0]);
    assert!(folder.output(&["help", "eval"]).contains("--max-steps"));
}

#[test]
fn doctor_says_how_to_get_what_is_missing() {
    let report = Run::of(&mut Folder::new().without_tools(&["doctor"])).stdout;
    let line = |name: &str| report.lines().find(|line| line.starts_with(name)).unwrap_or_else(|| panic!("{report}"));
    assert!(line("ptxas").contains("pip install nvidia-cuda-nvcc"));
    assert!(line("nvdisasm").contains("pip install nvidia-cuda-nvdisasm"));
    assert!(line("C compiler").contains("not found"));
    assert!(line("Driver").contains("found") && line("CPU").contains(std::env::consts::ARCH));
}

#[test]
fn each_shell_gets_completions() {
    let folder = Folder::new();
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = folder.output(&["completions", shell]);
        assert!(script.contains("explain") && script.contains("max-steps"), "{shell}");
    }
    folder.fails(&["completions", "cmd"], 2, "powershell");
}

#[cfg(unix)]
#[test]
fn bash_completes_commands_options_and_their_values() {
    let folder = Folder::new();
    folder.write("script", folder.output(&["completions", "bash"]));
    for (line, expected) in [("ev", "eval\n"), ("eval --max", "--max-steps\n"), ("build --emit cu", "cubin\n")] {
        let complete = r#". ./script; COMP_WORDS=(miniptx "$@") COMP_CWORD=$#
            _miniptx miniptx "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"; echo "${COMPREPLY[@]}""#;
        let mut bash = Command::new("bash");
        bash.args(["-c", complete, "bash"]).args(line.split(' ')).current_dir(folder.path(""));
        assert_eq!(Run::of(&mut bash).stdout, expected);
    }
}

#[test]
fn a_dash_is_a_standard_stream() {
    let folder = Folder::new();
    assert_eq!(folder.output(&["build", "x * 2", "--emit", "rpn", "-o", "-"]), "x 2 *\n");
    assert_eq!(folder.files(), [""; 0]);
    folder.write("piped", "x * 7");
    let piped = std::fs::File::open(folder.path("piped")).unwrap();
    assert_eq!(Run::of(folder.command(&["eval", "-f", "-", "x=6"]).stdin(piped)).stdout, "42\n");
}

#[test]
fn a_source_file_in_the_wrong_place_gets_the_right_command() {
    let folder = Folder::new();
    folder.write("f.mptx", "x");
    folder.write("g.uir", debug::SQUARE_UIR);
    folder.fails(&["eval", "f.mptx", "x=1"], 2, "write -f before it");
    folder.fails(&["build", "g.uir"], 2, "write -f before it");
    folder.fails(&["repl", "-f", "g.uir"], 2, "`miniptx run`");
    assert_eq!(folder.output(&["eval", "-f", "g.uir"]), folder.output(&["run", "--dump", "g.uir"]));
    folder.fails(&["eval", "-f", "g.uir", "-o", "y.npy"], 2, "printed");
}
