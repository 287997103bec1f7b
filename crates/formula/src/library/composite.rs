//! The functions that are written in the formula language, in `composite.mptx`. Each is parsed when it is first called.
//!
//! They are inlined like a user's, with three differences. All that they make has the place of the call. A condition
//! on plain numbers is decided under a guard, so it may choose a shape. And an `assert` of one is an error at once.

use std::sync::{LazyLock, OnceLock};

use crate::formula::Module;

/// Names other than that of the `def`, spelled as in a row of the library.
const OTHER_NAMES: [(&str, &str); 5] = [
    ("math_isclose", "math.isclose"),
    ("trapezoid", "trapezoid trapz"),
    ("diagonal", ".diagonal"),
    ("trace", ".trace"),
    ("repeat", ".repeat"),
];

/// The text of each definition, and then its tree.
static DEFINITIONS: LazyLock<Vec<(&str, OnceLock<Module>)>> = LazyLock::new(|| {
    let text = include_str!("composite.mptx");
    let starts: Vec<usize> = text.match_indices("\ndef ").map(|(at, _)| at + 1).chain([text.len()]).collect();
    starts.windows(2).map(|ends| (&text[ends[0]..ends[1]], OnceLock::new())).collect()
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Composite(usize);

impl Composite {
    /// Each with its names.
    pub(super) fn all() -> impl Iterator<Item = (&'static str, Composite)> {
        DEFINITIONS.iter().enumerate().map(|(position, (text, _))| {
            let name = text.split([' ', '(']).nth(1).unwrap_or_default();
            (OTHER_NAMES.iter().find(|other| other.0 == name).map_or(name, |other| other.1), Composite(position))
        })
    }

    /// A module whose last function is this one.
    pub fn module(self) -> &'static Module {
        let (text, module) = &DEFINITIONS[self.0];
        module.get_or_init(|| Module::parse(text).expect("the library's own text parses"))
    }
}
