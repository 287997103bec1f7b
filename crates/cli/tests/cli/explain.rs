//! `miniptx explain`, with NVIDIA's real tools.

use crate::{Folder, Run};

fn explain(words: &[&str]) -> String {
    Folder::new().output(&[&["explain"], words].concat())
}

/// The code under each heading that starts with `heading`.
#[track_caller]
fn part(text: &str, heading: &str) -> String {
    let mut is_inside = false;
    let wanted = |line: &&str| {
        if !line.starts_with("   ") {
            is_inside = line.trim_start().starts_with(heading);
            return false;
        }
        is_inside
    };
    let code = text.lines().filter(wanted).collect::<Vec<_>>().join("\n");
    assert!(!code.is_empty(), "there is no `{heading}` in\n{text}");
    code
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    let text = text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "there is no `{phrase}` in\n{text}"));
}

/// Each machine instruction, with its address.
fn machine_code(text: &str) -> Vec<String> {
    let instruction = |line: &str| {
        let words: Vec<_> = line.split([' ', '\t', ';', '/', '*']).filter(|word| !word.is_empty()).collect();
        let is_address = |word: &str| word.len() == 4 && word.starts_with('0') && word.ends_with('0');
        // Labels are numbered differently when there is line info.
        Some(words[words.iter().position(|word| is_address(word))?..].join(" ").split('`').next()?.to_owned())
    };
    let mut code: Vec<_> = text.lines().filter_map(instruction).collect();
    code.sort();
    code
}

#[test]
fn the_six_labels_are_right() {
    let signs = [
        ("thread index", ["%tid.x", "SR_TID.X", "SR_CTAID.X"]),
        ("bounds check", ["setp.", "ISETP", "@P0 EXIT"]),
        ("global load: x", ["ld.global", "LDG.E", "LDG.E"]),
        ("arithmetic: `*` in `x * (2 + 3)` at 1:3", ["mul.rn.f32", "FMUL", ", 5"]),
        ("global store: result", ["st.global", "STG.E", "STG.E"]),
        ("exit", ["ret;", "ret;", "EXIT"]),
    ];
    for arch in ["sm_89", "sm_90"] {
        for kernel in ["--plain", "-O2"] {
            let text = explain(&["x * (2 + 3)", "--arch", arch, kernel]);
            for (label, own) in signs {
                assert_has(&part(&text, label), &own);
                for (_, [ptx, sass, _]) in signs.iter().filter(|(other, _)| *other != label) {
                    assert!(!part(&text, label).contains(ptx) && !part(&text, label).contains(sass), "{text}");
                }
            }
            assert_has(&text, &["The constant 5 is an immediate", "constant bank", "predicated exit", "spills none"]);
            assert_has(&text, &["per element 8 bytes, 1 operation\n", "bound by memory", "`2 + 3` at 1:8: folded"]);
            assert_has(&text, &["merged into one wide multiply-add, `IMAD.WIDE"]);
        }
    }
}

#[test]
fn each_operation_is_traced_to_its_own_span() {
    let text = explain(&["a*b + sqrt(c)"]);
    let [product, root, sum] = ["`*` in `a*b` at 1:2", "`sqrt(c)` at 1:7", "`+` in `a*b + sqrt(c)` at 1:5"]
        .map(|piece| part(&text, &format!("arithmetic: {piece}")));
    // A thread has four elements.
    for (code, ptx, sass) in [(&product, " mul.rn.f32 ", "FMUL"), (&sum, " add.rn.f32 ", "FADD")] {
        assert_eq!(code.lines().filter(|line| line.contains(ptx) && line.contains(sass)).count(), 4, "{code}");
        assert!(code.matches(".f32 ").count() == 4 && !code.contains("MUFU"), "{code}");
    }
    assert!(root.contains("sqrt.") && root.matches("MUFU.RSQ").count() >= 4, "{root}");
}

#[test]
fn a_subroutine_of_nvidias_belongs_to_its_caller() {
    let text = explain(&["a / b + 1", "a:f64", "b:f64", "--plain"]);
    assert_has(&part(&text, "arithmetic: `/`"), &["div.rn.f64", "CALL", "RET"]);
    assert_has(&text, &["One `div.rn.f64` became", "MUFU.RCP64H`, counting a subroutine"]);
}

#[test]
fn the_machine_code_is_that_of_the_real_cubin() {
    for formula in ["a*b + sqrt(c)", "sin(sum(x))"] {
        let sass = Folder::new().output(&["build", formula, "--emit", "sass"]);
        let (mut real, text) = (machine_code(&sass), explain(&[formula]));
        real.retain(|line| !line.ends_with("NOP"));
        let shown = machine_code(&text);
        assert!(shown.iter().all(|line| real.contains(line)), "{text}\n{sass}");
        // Each kernel ends in one branch that never runs.
        assert_eq!(shown.len() + text.matches("\nKernel ").count(), real.len());
    }
}

#[test]
fn it_says_what_is_stored_and_why() {
    let columns = explain(&["x - mean(x, axis=0)", "x:f32[n,m]"]);
    assert_has(&columns, &["Kernel transform_2", "`mean(x, axis=0)` at 1:5: stored in tmp", "because it is broadcast"]);
    let rows = explain(&["x - mean(x, axis=1, keepdims=True)", "x:f32[n,1024]"]);
    assert_has(&rows, &["1 kernel for sm_89", "strategy rows", "kept in registers", "per element 8 bytes"]);
    assert_has(&part(&rows, "shuffle or barrier"), &["shfl.", "SHFL"]);
    assert_has(&explain(&["x * 1 + y"]), &["`*` in `x * 1` at 1:3: ", "everything is fused"]);
}

#[test]
fn it_says_what_bounds_a_kernel() {
    let product = explain(&["a @ b", "a:f32[4096,4096]", "b:f32[4096,4096]"]);
    assert_has(&product, &["bound by arithmetic", "per element 12 bytes, 41"]);
    assert!(!product.contains(" 0 bytes a block") && part(&product, "shared memory").contains("LDS"));
    assert_has(&explain(&["exp(x)"]), &["bound by memory"]);
    assert_has(&explain(&["exp(x)", "x:f64"]), &["bound by arithmetic"]);
    assert_has(&explain(&["x + 1", "x:f32[100]"]), &["bound by the launch"]);
}

#[test]
fn it_tells_the_checks_that_remain_from_those_that_were_removed() {
    let text = explain(&["where(b != 0, a // b, 0), a // c", "a:u8", "b:u8", "c:u8"]);
    assert_has(&text, &["`a // b` at 1:17: proved idle", "`a // c` at 1:29: remains", "waits"]);
    assert_has(&part(&text, "trap check"), &["STG"]);
    assert_has(&explain(&["(nir - red) / (nir + red)", "nir:u16", "red:u16"]), &["None is needed"]);
}

#[test]
fn without_nvidias_tools_it_stops_at_ptx() {
    let folder = Folder::new();
    let run = Run::of(&mut folder.without_tools(&["explain", "x * 2"]));
    assert_eq!(run.status, 0);
    assert_has(&run.stdout, &["pip install nvidia-cuda-nvcc nvidia-cuda-nvdisasm", "bound by memory"]);
    assert!(part(&run.stdout, "global load").contains("ld.global") && machine_code(&run.stdout).is_empty());
}

#[test]
fn any_source_can_be_explained() {
    let folder = Folder::new();
    folder.write("clean.mptx", "y = x + 1 # \u{1b}[2J\ny * y\n");
    folder.write("windows.mptx", "\u{feff}y = x + 1 # \u{1b}[2J\r\ny * y\r\n");
    let clean = folder.output(&["explain", "-f", "clean.mptx"]);
    assert!(clean.contains("`y * y` at 2:3") && !clean.contains('\u{1b}'));
    assert_eq!(folder.output(&["explain", "-f", "windows.mptx"]), clean);

    folder.write("square.uir", crate::debug::SQUARE_UIR);
    assert_has(
        &part(&folder.output(&["explain", "-f", "square.uir"]), "arithmetic: `%y = mul %x %x` at 3:6"),
        &["FMUL"],
    );
    let looping = "for k in range(9):\n x = x - mean(x)\nx";
    for words in [&["-f", "square.uir"][..], &["1 + 2"], &["x", "x:f32[0]"], &["k * 2", "k:int"], &[looping]] {
        assert_eq!(folder.output(&[&["explain", "--html", "page.html"], words].concat()), "Wrote page.html.\n");
    }
    folder.fails(&["explain", "sqr(x)"], 1, "sqrt");
}
