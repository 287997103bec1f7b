//! The cases, which are written as text in `cases/`.
//!
//! A case is `INPUT... => [traps|fast] FORMULA`, and indented lines go on with the formula. `traps` expects a trap;
//! `fast` compiles with fast math and expects a near answer. `for X in A B C` repeats the rest of its paragraph with
//! each of those for `$X`, where `int`, `float` and `all` stand for those types. See [`crate::inputs`] for inputs.

use std::error::Error;
use std::fmt;

use miniptx_ir::DType;

const TOPICS: [(&str, &str); 8] = [
    ("arithmetic", include_str!("../cases/arithmetic.txt")),
    ("traps", include_str!("../cases/traps.txt")),
    ("math", include_str!("../cases/math.txt")),
    ("layouts", include_str!("../cases/layouts.txt")),
    ("movement", include_str!("../cases/movement.txt")),
    ("reductions", include_str!("../cases/reductions.txt")),
    ("contractions", include_str!("../cases/contractions.txt")),
    ("control", include_str!("../cases/control.txt")),
];

#[derive(Clone, Debug)]
pub struct Case {
    /// The topic and the line, such as `math:3`.
    pub place: String,
    pub inputs: String,
    pub source: String,
    pub expectation: Expectation,
}

impl Case {
    /// Whether it is a `.uir` file that says it does not pass.
    pub(crate) fn may_fail(&self) -> bool {
        let verdict = self.source.lines().find_map(|line| line.strip_prefix("# expect: "));
        self.expectation == Expectation::SameVerdict && verdict.is_some_and(|verdict| !verdict.starts_with("pass"))
    }
}

/// On one short line.
impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {:.80} => {:.100}", self.place, self.inputs, self.source.replace('\n', "; "))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expectation {
    SameBits,
    SameTrap,
    Near,
    /// The source is a `.uir` file, which has to pass unless its `# expect:` line says otherwise.
    SameVerdict,
}

pub fn formula_cases() -> Vec<Case> {
    let mut cases: Vec<Case> = TOPICS.into_iter().flat_map(|(topic, text)| read(topic, text)).collect();
    cases.push(many_inputs());
    cases
}

/// A case for each `.uir` file beneath `folder`, which has to hold some.
pub fn uir_cases(folder: &str) -> Result<Vec<Case>, Box<dyn Error>> {
    let mut cases = Vec::new();
    for path in glob::glob(&format!("{}/**/*.uir", glob::Pattern::escape(folder)))? {
        let path = path?;
        let (place, source) = (path.display().to_string(), std::fs::read_to_string(path)?);
        cases.push(Case { place, inputs: String::new(), source, expectation: Expectation::SameVerdict });
    }
    if cases.is_empty() { Err(format!("there is no .uir file in {folder}").into()) } else { Ok(cases) }
}

/// More inputs than fit in a GPU kernel's parameters.
fn many_inputs() -> Case {
    let names: Vec<String> = (0..600).map(|number| format!("x{number}")).collect();
    let inputs = names.iter().map(|name| format!("{name}:f32[70]=-1..1 ")).collect::<String>() + "k=0.5 on=true";
    let source = format!("where(on, {}, 0) * k", names.join(" + "));
    Case { place: "many-inputs".into(), inputs, source, expectation: Expectation::SameBits }
}

fn read(topic: &str, text: &str) -> Vec<Case> {
    let mut cases = Vec::new();
    // Each way of filling in the paragraph's variables.
    let mut fillings: Vec<Vec<(String, String)>> = vec![Vec::new()];
    let mut lines = text.lines().zip(1..).filter(|(line, _)| !line.starts_with('#')).peekable();
    while let Some((line, number)) = lines.next() {
        if line.is_empty() {
            fillings = vec![Vec::new()];
        } else if let Some((variable, values)) = line.strip_prefix("for ").and_then(|rest| rest.split_once(" in ")) {
            let values: Vec<_> =
                values.split(' ').flat_map(members).map(|value| (format!("${variable}"), value)).collect();
            let extend = |filling: &Vec<_>| {
                values.iter().map(|value| [filling, std::slice::from_ref(value)].concat()).collect::<Vec<_>>()
            };
            fillings = fillings.iter().flat_map(extend).collect();
        } else {
            let mut whole = line.to_owned();
            while let Some((more, _)) = lines.next_if(|(line, _)| line.starts_with("    ")) {
                whole = whole + "\n" + &more[4..];
            }
            let fill = |filling: &Vec<(String, String)>| {
                filling.iter().fold(whole.clone(), |text, (name, value)| text.replace(name, value))
            };
            cases.extend(fillings.iter().map(|filling| case(format!("{topic}:{number}"), &fill(filling))));
        }
    }
    cases
}

fn members(word: &str) -> Vec<String> {
    let wanted: fn(DType) -> bool = match word {
        "int" => DType::is_int,
        "float" => DType::is_float,
        "all" => |_| true,
        _ => return vec![word.into()],
    };
    DType::ELEMENTS.into_iter().filter(|&dtype| wanted(dtype)).map(|dtype| dtype.to_string()).collect()
}

fn case(place: String, text: &str) -> Case {
    let (inputs, rest) = text.split_once("=>").unwrap_or_else(|| panic!("{place} has no `=>`"));
    let (expectation, formula) = match rest.trim_start().split_once(char::is_whitespace) {
        Some(("traps", formula)) => (Expectation::SameTrap, formula),
        Some(("fast", formula)) => (Expectation::Near, formula),
        _ => (Expectation::SameBits, rest),
    };
    Case { place, inputs: inputs.trim().into(), source: formula.trim().into(), expectation }
}
