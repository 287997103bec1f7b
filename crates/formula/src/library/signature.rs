//! Matching a call's arguments to parameters, by Python's rules.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::build::Builder;
use crate::diagnostic::{Code, Result};
use crate::syntax::ast::Passing;
use crate::value::{GroupKind, Value};

#[derive(Default)]
pub(crate) struct Arguments<'a> {
    pub positional: Vec<Value>,
    pub keywords: Vec<(&'a str, Value)>,
}

impl From<Vec<Value>> for Arguments<'_> {
    fn from(positional: Vec<Value>) -> Self {
        Arguments { positional, keywords: Vec::new() }
    }
}

pub(crate) struct Slot<'a> {
    pub name: &'a str,
    pub default: Option<Value>,
    pub passing: Passing,
}

pub(crate) struct Signature<'a> {
    pub function: &'a str,
    pub slots: SmallVec<Slot<'a>, 4>,
}

impl<'a> Signature<'a> {
    pub fn parse(function: &'a str, parameters: &'a str, builder: &mut Builder) -> Signature<'a> {
        let (mut slots, mut passing) = (SmallVec::new(), Passing::Either);
        for parameter in parameters.split(',').map(str::trim_ascii_start) {
            if let Some(name) = parameter.strip_prefix('*') {
                slots.extend((!name.is_empty()).then_some(Slot { name, default: None, passing: Passing::Rest }));
                passing = Passing::KeywordOnly;
            } else {
                let mut parts = parameter.split('=');
                let name = parts.next().unwrap_or_default();
                let default = parts.next().map(|text| text.parse().map_or(Value::None, |n| builder.weak_int(n).into()));
                slots.push(Slot { name, default, passing });
            }
        }
        Signature { function, slots }
    }

    /// The value of each slot.
    pub fn bind(&self, arguments: Arguments, builder: &Builder) -> Result<Vec<Value>> {
        let (function, given) = (self.function, arguments.positional.len());
        let error = |problem: String| builder.error(Code::Arguments, format!("`{function}` {problem}"));
        let mut positional = arguments.positional.into_iter();
        let mut bound = Vec::with_capacity(self.slots.len());
        for slot in &self.slots {
            bound.push(match slot.passing {
                Passing::Either => positional.next(),
                Passing::KeywordOnly => None,
                Passing::Rest => Some(builder.group(GroupKind::Tuple, positional.by_ref().collect())?),
            });
        }
        if positional.len() > 0 {
            let most = given - positional.len();
            let plural = if most == 1 { "" } else { "s" };
            return Err(error(format!("takes {most} positional argument{plural}, not {given}")).with_mend(self.usage()));
        }
        let named = self.slots.iter().zip(0..).filter(|(slot, _)| slot.passing != Passing::Rest);
        let positions: FxHashMap<&str, usize> = match arguments.keywords.is_empty() {
            true => FxHashMap::default(),
            false => named.map(|(slot, position)| (slot.name, position)).collect(),
        };
        for (keyword, value) in arguments.keywords {
            let Some(&position) = positions.get(keyword) else {
                let unknown = error(format!("has no parameter `{keyword}`")).with_mend(self.usage());
                return Err(match keyword {
                    "out" | "where" => unknown.with_mend("use the value, as in `where(b != 0, a / b, 0)`"),
                    "dim" => unknown.with_suggestion("axis", positions.into_keys()),
                    _ => unknown.with_suggestion(keyword, positions.into_keys()),
                });
            };
            if bound[position].replace(value).is_some() {
                return Err(error(format!("got two values for `{keyword}`")));
            }
        }
        let missing = |slot: &Slot| error(format!("needs a value for `{}`", slot.name)).with_mend(self.usage());
        let values = self.slots.iter().zip(bound);
        values.map(|(slot, value)| value.or_else(|| slot.default.clone()).ok_or_else(|| missing(slot))).collect()
    }

    fn usage(&self) -> String {
        let spell = |slot: &Slot| match slot.passing {
            Passing::Rest => format!("*{}", slot.name),
            Passing::Either if slot.default.is_none() => slot.name.into(),
            _ => format!("{}=...", slot.name),
        };
        format!("call it as `{}({})`", self.function, self.slots.iter().map(spell).collect::<Vec<_>>().join(", "))
    }
}
