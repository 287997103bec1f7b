use crate::{Folder, Run};

fn emit(kind: &str, words: &[&str]) -> String {
    Folder::new().output(&[&["build", "--emit", kind], words].concat())
}

#[test]
fn the_front_ends_stages() {
    assert_eq!(emit("tokens", &["x*2"]).lines().count(), 5);
    assert_eq!(emit("ast", &["-x"]), "Unary(-)\n  Variable(x)\n");
    assert_eq!(emit("rpn", &["sqrt(a - b) / (a - b), sqrt(-a) + (2 + 3)"]), "a b - =#1 sqrt #1 /\na neg sqrt 5 +\n");
}

#[test]
fn ir_text_reads_back() {
    let formula = "u8(sum(img // k, axis=2)).T + arange(img.shape[0])";
    for level in ["-O0", "-O2"] {
        let text = emit("ir", &[formula, "img:u8[h,w,3]", "k:int", level]);
        assert_eq!(miniptx_ir::text::print(&miniptx_ir::text::parse(&text).unwrap()), text);
        assert_eq!(text.contains("= check."), level == "-O0");
    }
}

#[test]
fn a_name_stays_text() {
    let formula = "`a\"]; é */ \\` * 2";
    assert!(emit("dot", &[formula]).contains(r#"[label="`a\"]; é */ \\`", shape=box];"#));
    assert!(emit("ptx", &[formula]).is_ascii());
    assert!(emit("cubin", &[formula]).contains("registers"));
}

#[test]
fn types_choose_the_kernel() {
    assert!(emit("ptx", &["x * 2"]).contains("ld.global.nc.v4.f32"));
    assert!(emit("ptx", &["x * 2", "x:f64"]).contains("ld.global.nc.v2.f64"));
    assert!(emit("ptx", &["x * k", "k:float"]).contains(".param .f32"));
    Folder::new().fails(&["build", "a + b", "a:f32[n]", "b:f32[m]"], 1, "shape");
    Folder::new().fails(&["build", "x", "y:f32"], 1, "no input `y`");
}

#[test]
fn the_header_rises_only_when_it_has_to() {
    assert!(emit("ptx", &["maximum(a, b)"]).starts_with(".version 7.0\n.target sm_50\n.address_size 64\n"));
    assert!(emit("ptx", &["x", "--arch", "sm_89"]).starts_with(".version 7.8\n.target sm_89\n"));
    for arch in ["sm_75", "sm_86", "sm_100", "sm_120"] {
        assert!(emit("cubin", &["maximum(a, b)", "--arch", arch]).contains(arch));
    }
}

#[test]
fn machine_code_comes_from_nvidias_tools() {
    let folder = Folder::new();
    let report = folder.output(&["build", "x * (2 + 3)", "--emit", "cubin", "--arch", "sm_89", "-o", "k.cubin"]);
    assert!(report.contains("registers") && report.ends_with("Wrote k.cubin.\n"), "{report}");
    assert!(folder.read("k.cubin").starts_with(b"\x7fELF"));
    let sass = emit("sass", &["a * b + c"]);
    assert!(sass.contains("FMUL") && sass.contains("FADD") && !sass.contains("FFMA") && sass.contains("LDG.E.128"));
    assert!(emit("sass", &["a * b + c", "--fast-math"]).contains("FFMA"));

    let mut bare = folder.without_tools(&["build", "x", "--emit", "cubin"]);
    let run = Run::of(&mut bare);
    assert!(run.status == 1 && run.stderr.contains("pip install nvidia-cuda-nvcc"), "{run:?}");
    let ptxas = miniptx_cli::toolchain::PTXAS.require().unwrap();
    assert_eq!(Run::of(bare.env("CUDA_HOME", ptxas.parent().unwrap().parent().unwrap())).status, 0);
}

#[test]
fn passes_can_be_listed_traced_and_chosen() {
    let folder = Folder::new();
    assert!(folder.output(&["build", "--passes", "print"]).starts_with("stage scalar (max "));
    assert!(folder.run(&["build", "x * 1", "--passes", "trace"]).stderr.contains("round 1: "));
    assert_eq!(emit("rpn", &["x * 1", "--passes", "algebra"]), "x\n");
    assert_eq!(emit("rpn", &["x * 1", "--passes", "fold"]), "x 1 *\n");
    folder.fails(&["build", "x", "--passes", "fold,magic"], 1, "there is no pass `magic`; the passes are ");
}

#[test]
fn a_source_file_may_come_from_windows() {
    let folder = Folder::new();
    folder.write("clean.mptx", "y = x + 1\ny * y\n");
    folder.write("windows.mptx", "\u{feff}y = x + 1\r\ny * y\r\n");
    folder.write("latin1.mptx", b"x\n# caf\xe9\n");
    assert_eq!(folder.output(&["-f", "windows.mptx"]), folder.output(&["-f", "clean.mptx"]));
    folder.fails(&["build", "-f", "latin1.mptx"], 1, "line 2 of latin1.mptx is not UTF-8");
    folder.fails(&["build", "-f", "missing.mptx"], 1, "cannot read missing.mptx");
    folder.write("long.mptx", " ".repeat(9 << 20));
    folder.fails(&["build", "-f", "long.mptx"], 1, "[too-long]");
}

#[test]
fn code_does_not_replace_what_it_was_made_from() {
    let folder = Folder::new();
    folder.write("f.mptx", "x + 1\n");
    folder.write("t.csv", "a\n1\n");
    for [command, flag] in [["build", "-o"], ["explain", "--html"]] {
        for output in ["./f.mptx", "t.csv"] {
            folder.fails(&[command, "-f", "f.mptx", "x=t.csv:a", flag, output], 1, "is an input");
        }
    }
    assert_eq!(folder.output(&["eval", "-f", "f.mptx", "x=t.csv:a"]), "[2]\n");
}
