//! `-g`, with NVIDIA's real tools.

use std::process::Command;

use crate::{Folder, Run};

pub const SQUARE_UIR: &str =
    "%m = buffer 64 dtype=f32 slot=0\n%x = load %m\n%y = mul %x %x\n%s = store %m %y\n%o = after %m %s\n";

pub const FORMULA: &str = "\
def square(v):
    return v * v
Total = nir + red
σ = square(nir - red) * k
half = f16(Total / 2)
if nir > red:
    side = Total * 2
else:
    side = -Total
halvings = 0
z = σ
while z > 1:
    z /= 2
    halvings += 1
side * 3.0 + halvings + half
";

#[test]
fn a_cubin_has_a_line_table() {
    let folder = Folder::new();
    folder.write("f.mptx", "product = a * b\nwhole = floor(c)\nproduct + whole\n");
    folder.write("square.uir", SQUARE_UIR);
    let line_of = |file: &str, instruction: &str| {
        let sass = folder.output(&["build", "-f", file, "-g", "--plain", "--emit", "sass"]);
        let place = sass[..sass.find(instruction).unwrap()].rsplit_once(&format!("{file}\", line ")).unwrap().1;
        place.lines().next().unwrap().to_owned()
    };
    assert_eq!([" FMUL ", " FRND", " FADD "].map(|instruction| line_of("f.mptx", instruction)), ["1", "2", "3"]);
    assert_eq!(line_of("square.uir", " FMUL "), "3");

    folder.output(&["build", "-f", "f.mptx", "-g", "--emit", "cubin"]);
    let table = Run::of(Command::new("readelf").arg("--debug-dump=decodedline").arg(folder.path("generated.cubin")));
    let rows =
        table.stdout.lines().filter_map(|row| row.strip_prefix("f.mptx ")?.split_whitespace().next()?.parse().ok());
    assert_eq!(Vec::from_iter(rows.collect::<std::collections::BTreeSet<u32>>()), [1, 2, 3], "{table:?}");
}

#[test]
fn ptx_gains_only_directives_and_without_g_there_is_no_trace() {
    let folder = Folder::new();
    folder.write("f.mptx", FORMULA);
    let (plain, placed) = (folder.output(&["build", "-f", "f.mptx"]), folder.output(&["build", "-f", "f.mptx", "-g"]));
    assert!(placed.contains(".file 1 \"f.mptx\"\n") && placed.contains(".loc 1 3 13\n"), "{placed}");
    let others = placed.lines().filter(|line| !line.contains(".loc ") && !line.starts_with(".file"));
    assert!(others.eq(plain.lines()));
    let c = folder.output(&["build", "-f", "f.mptx", "--emit", "c"]);
    assert!(!["#line", "f.mptx", "halvings"].iter().any(|trace| c.contains(trace) || plain.contains(trace)));
}

#[test]
#[cfg(unix)]
fn any_name_of_a_file_or_a_variable_will_do() {
    let (folder, file) = (Folder::new(), "a\"b\\ é??'\n*.mptx");
    folder.write(
        file,
        "NAN = x + 1; int = NAN * 2; t1 = int; `a b` = t1; HUGE_VAL = `a b`; sqrtf = HUGE_VAL; sqrt(sqrtf)",
    );
    assert_eq!(folder.output(&["eval", "-g", "-f", file, "x=7.0"]), "4.0\n");
    assert!(folder.output(&["build", "-g", "-f", file, "--emit", "sass"]).contains(".mptx\", line 1"));
}
