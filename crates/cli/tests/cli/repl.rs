use crate::{Folder, Run};

fn session(options: &[&str], typed: &str) -> Run {
    let folder = Folder::new();
    folder.write("typed", typed);
    for band in ["nir", "red"] {
        let example = format!("{}/../../examples/{band}.npy", env!("CARGO_MANIFEST_DIR"));
        std::fs::copy(example, folder.path(&format!("{band}.npy"))).unwrap();
    }
    let run = Run::of(
        folder.command(&[&["repl"], options].concat()).stdin(std::fs::File::open(folder.path("typed")).unwrap()),
    );
    assert_eq!(run.status, 0, "{run:#?}");
    run
}

const TRANSCRIPT: &str = "\
class Point(NamedTuple):
    x: float
    y: float

    def norm(self):
        return hypot(self.x, self.y)
def fib(n):
    if n < 2:
        return n
    return fib(n - 1) + fib(n - 2)

p = Point(3.0, 4.0)
p.norm(), fib(80)
:load a nir.npy
first = a[0]
first +* 2
wrong = sqrt(first
first * 20
:load a red.npy
a = a[0]
k = 2; i32(first -
    a) // k
k = 10
first // k
wrong
";

#[test]
fn a_session_goes_on_after_mistakes_with_nothing_lost() {
    for typed in [TRANSCRIPT.into(), format!("\u{feff}{}", TRANSCRIPT.replace('\n', "\r\n"))] {
        let run = session(&[], &typed);
        assert_eq!(run.stdout, "5.0\n23416728348467685\n[1800 1600  500 -155]\n[420 390 250  31]\n");
        let reports: Vec<_> = run.stderr.lines().filter(|line| line.contains("<repl>:")).map(str::trim).collect();
        let places =
            ["--> <repl>:16:8", "--> <repl>:17:", "miniptx: trap: overflow", "--> <repl>:18:7", "--> <repl>:25:1"];
        assert!(
            reports.len() == places.len() && reports.iter().zip(places).all(|(line, place)| line.starts_with(place)),
            "{run:#?}"
        );
    }
}

#[test]
fn brackets_join_lines_that_are_not_indented() {
    let run = session(&[], "y = 1\ny = (10\n+ 5\n)\ny\nmax(y +\n2, # more\n3\nif y else\n4)\n");
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("15\n17\n", ""));
}

#[test]
fn commands_show_code_and_choose_the_device() {
    let run = session(
        &[],
        ":ptx\n:load x nir.npy\nx[0, 0] * 0.5\n:ir\n:ptx x * 0.5\n:c\n:time\n:device interp\n:device\n:help\n:quit\n1 +",
    );
    for shown in [
        "2100.0\nminiptx-ir 1.0",
        ".visible .entry transform(",
        "int formula(",
        "first call ",
        "\ninterp\n",
        ":load NAME FILE",
    ] {
        assert!(run.stdout.contains(shown), "{shown} in {run:#?}");
    }
    assert_eq!(run.stderr, "MiniPTX error: there is no expression yet for `:ptx` [usage]\n");
}

const THREE_FUNCTIONS: &str = "\
def double(x: f32):
    return 2 * x
def triple(x: f64[n]):
    return 3 * x
def quadruple(x: float):
    return 4 * x
def generic(x):
    return x
triple(2)
";

#[test]
fn functions_are_compiled_when_called_unless_eagerly() {
    let lazy = "miniptx-jit: compiled triple\nminiptx-jit: compiled 1 function(s)\n";
    let eager = ["double", "triple", "quadruple", "3 function(s)"]
        .map(|what| format!("miniptx-jit: compiled {what}\n"))
        .concat();
    for (flags, expected) in
        [(&["--jit-trace", "--jit-stats"][..], lazy), (&["--jit-trace", "--jit-stats", "--eager"], &eager)]
    {
        for run in [session(flags, THREE_FUNCTIONS), Folder::new().run(&[&["eval", THREE_FUNCTIONS], flags].concat())] {
            assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("6.0\n", expected));
        }
    }
    assert_eq!(Folder::new().output(&["eval", THREE_FUNCTIONS, "--entry", "double", "x=4"]), "8.0\n");
    Folder::new().fails(&["eval", THREE_FUNCTIONS, "--entry", "doubel"], 1, "did you mean `double`?");
}

#[test]
fn json_gives_the_line_of_the_session() {
    let run = session(&["--diagnostics", "json"], "1 + 1\n\nk = 2\nk + sqr(k)\n");
    assert!(run.stderr.contains(r#""line":4"#) && run.stderr.contains(r#""file":"<repl>""#), "{run:#?}");
}
