//! Nonsense gets a diagnostic that renders, or a program that verifies, and never a panic.

use fastrand::Rng;
use miniptx_formula::{Code, library_names};
use strum::IntoEnumIterator;

use crate::lowered;

const ROUNDS: usize = 6000;
const TYPES: &str = "x:f32[20] m:f64[3,20] i:i32[20] u:u64[3,1] b:bool[20] h:f16[] e:u8[0,20] k:2 r:0.5";
const ATOMS: &str = "x x m m i i u b h e k r 0 1 2 -1 3 64 0.5 1e400 nan True None 2**63 -2**63 2**70 () [] \"edge\" \
                     np.f32 np.u8 np.sin (0,1) (1,) [1,2] range(3) range(i) ... y y";
const OPERATORS: &str = "+ - * / // % ** @ & | ^ << >> < == != and or in";
const WORDS: &str = "axis keepdims dtype ddof mode T shape size dtype sum reshape astype mT where initial order";

fn one_of<'a>(rng: &mut Rng, words: &'a str) -> &'a str {
    rng.choice(words.split_whitespace().collect::<Vec<_>>()).unwrap()
}

fn expression(rng: &mut Rng, functions: &[&str], depth: u32) -> String {
    if depth == 0 || rng.u8(..4) == 0 {
        return format!("({})", one_of(rng, ATOMS));
    }
    let [a, b, c] = [depth - 1, depth - 1, 0].map(|depth| expression(rng, functions, depth));
    let (function, word) = (rng.choice(functions).unwrap(), one_of(rng, WORDS));
    match rng.u8(..17) {
        0..3 => format!("({a} {} {b})", one_of(rng, OPERATORS)),
        3 => format!("wrapping({a} {} {b})", one_of(rng, OPERATORS)),
        4 => format!("({} {a})", one_of(rng, "- ~ not")),
        5 => format!("({a} if {b} else {c})"),
        6 => format!(
            "{a}[{}]",
            [b.clone(), format!("{b}, {c}"), format!("{b}:{c}"), format!("..., ::{b}")][rng.usize(..4)]
        ),
        7 => format!("{a}.{word}"),
        8 => format!("({a}, {b})"),
        9 => format!("{function}({a}, {word}={c})"),
        10 => format!("{function}({a}, {b}, {c})"),
        11 => format!("{function}({a}, {b})"),
        12 => format!("{function}(*{a}, {c})"),
        13 => format!("{function}({a} for y in {b} if {c})"),
        14 => format!("[{a} for z, *y in {b}]"),
        _ => format!("{function}({a})"),
    }
}

fn program(rng: &mut Rng, functions: &[&str]) -> String {
    let [a, b, c] = [2, 1, 1].map(|depth| expression(rng, functions, depth));
    let exit = one_of(rng, "break continue return(y) return assert(y) y=x z=y y,z=z,y");
    match rng.u8(..6) {
        0 => format!("def f(y):\n  for z in {b}:\n    y = {a}\n    if {c}: {exit}\n  return y, z\nf(x)"),
        1 => format!("def f(y):\n  while {b}:\n    if {c}: {exit}\n    y = {a}\n  return y\nf(1) if b else 0"),
        2 => format!(
            "def f(y):\n  for z in range(k):\n    while {c}:\n      y = {a}\n    if {b}: {exit}\n  return y\nf(m)"
        ),
        _ => format!("y = {b}\n{a}"),
    }
}

fn survives(text: &str) -> bool {
    let outcome = std::panic::catch_unwind(|| lowered(text, TYPES).map_err(|error| error.render(text, "f")));
    outcome.unwrap_or_else(|_| panic!("panicked on:\n{text}")).is_ok()
}

#[test]
fn random_programs_are_lowered_or_refused() {
    let mut functions: Vec<&str> = library_names().collect();
    functions.sort_unstable();
    let mut rng = Rng::with_seed(1);
    let accepted = (0..ROUNDS).filter(|_| survives(&program(&mut rng, &functions))).count();
    assert!(accepted > ROUNDS / 20, "only {accepted} programs got as far as the verifier");
}

#[test]
fn damaged_text_is_parsed_or_refused() {
    let sound = "from math import sqrt as s\nclass P(NamedTuple):\n  a: f32 = 1e3\n@jit\ndef f(p, *, w=0x_f):\n  \
                 '''doc'''\n  while p.a < 2: p = P(p.a + `r`)\n  assert w, 'é\\''\n  return p[0]\nf(P(x[::2]))";
    let spare: Vec<char> = "()[]:;,.=*-_'\"`\\#@ \t\n\r0exé×\u{feff}\0".chars().collect();
    let mut rng = Rng::with_seed(2);
    let accepted = (0..ROUNDS).filter(|_| {
        let mut text: Vec<char> = sound.chars().collect();
        for _ in 0..rng.u8(1..4) {
            let start = rng.usize(..text.len());
            let end = (start + rng.usize(..4)).min(text.len());
            text.splice(start..end, rng.choice(&spare).copied().filter(|_| rng.bool()));
        }
        survives(&text.into_iter().collect::<String>())
    });
    assert!(accepted.count() > 0);
}

#[test]
fn the_manual_explains_every_code() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/errors.md")).unwrap();
    Code::iter().for_each(|code| assert!(manual.contains(&format!("| `{code}` |")), "{code}"));
}
