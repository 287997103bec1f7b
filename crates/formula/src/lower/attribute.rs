//! Attributes of arrays, records and types.

use super::Lowering;
use crate::diagnostic::{Code, Diagnostic, Result};
use crate::library;
use crate::syntax::ast::Symbol;
use crate::types::Type;
use crate::value::{GroupKind, Value};

/// An array's attributes, and the function that gives each.
const ATTRIBUTES: [(&str, &str); 8] = [
    ("shape", "shape"),
    ("size", "size"),
    ("ndim", "ndim"),
    ("dtype", "result_type"),
    ("T", "transpose"),
    ("mT", "matrix_transpose"),
    ("real", "real"),
    ("imag", "imag"),
];

impl Lowering<'_> {
    pub(super) fn attribute(&mut self, owner: &Value, name: Symbol) -> Result<Value> {
        let spelling = self.spelling(name);
        let found = match owner {
            Value::Group(record) if let GroupKind::Record(class) = record.kind => {
                let fields = &self.ast[self.records[class].class].fields;
                fields.iter().position(|field| field.name == name).map(|position| record.items[position].clone())
            }
            Value::Array(x) if spelling == "itemsize" => {
                self.builder.type_attribute(&Value::Type(Type::strong(x.ty.dtype)), spelling)
            }
            Value::Array(_)
                if let Some((_, function)) = ATTRIBUTES.iter().find(|attribute| attribute.0 == spelling)
                    && let Some(function) = library::find(None, function) =>
            {
                let function = self.builder.library_value(function);
                Some(self.apply(&function, spelling, vec![owner.clone()].into())?)
            }
            _ => self.builder.type_attribute(owner, spelling),
        };
        found.ok_or_else(|| self.no_attribute(owner, spelling))
    }

    fn no_attribute(&self, owner: &Value, name: &str) -> Diagnostic {
        let error =
            self.builder.error(Code::UnknownAttribute, format!("{} has no attribute `{name}`", owner.describe()));
        match owner {
            Value::Group(record) if let GroupKind::Record(class) = record.kind => {
                let class = &self.ast[self.records[class].class];
                let names =
                    class.fields.iter().map(|field| field.name).chain(class.methods.iter().map(|method| method.0));
                error.with_suggestion(name, names.map(|name| self.spelling(name)))
            }
            Value::Group(_) if matches!(name, "append" | "extend") => {
                error.with_mend("lists never change: write a comprehension, or `items = items + [item]`")
            }
            Value::Array(_) if library::find_method(name).is_some() => error.with_mend(format!("call it: `.{name}()`")),
            Value::Array(_) if library::find_callable(name).is_some() => error.with_mend(format!("write `{name}(x)`")),
            Value::Array(_) => {
                let names = ATTRIBUTES.iter().map(|attribute| attribute.0).chain(library::method_names());
                library::explain_absence(error.with_suggestion(name, names), name)
            }
            _ => library::explain_absence(error, name),
        }
    }
}
