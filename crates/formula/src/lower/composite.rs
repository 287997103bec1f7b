//! Calls of the library's functions that are written in the formula language.

use super::Lowering;
use super::call::Returned;
use crate::diagnostic::Result;
use crate::library::Composite;
use crate::library::signature::Arguments;
use crate::value::{GroupKind, Value};

impl Lowering<'_> {
    pub(super) fn call_composite(
        &mut self,
        composite: Composite,
        name: &str,
        mut arguments: Arguments,
    ) -> Result<Value> {
        for value in arguments.positional.iter_mut().chain(arguments.keywords.iter_mut().map(|(_, value)| value)) {
            *value = self.without_definitions(value)?;
        }
        let (outer, was_in_library, place) = (self.module, self.builder.in_library, self.builder.place());
        self.module = composite.module();
        (self.ast, self.builder.in_library) = (self.module.ast(), true);
        let returned = self.run_composite(name, arguments);
        (self.module, self.ast, self.builder.in_library) = (outer, outer.ast(), was_in_library);
        let Returned(value, asserted) = returned.map_err(|error| error.moved_to(place))?;
        self.assert(&asserted)?;
        Ok(value)
    }

    fn run_composite(&mut self, name: &str, arguments: Arguments) -> Result<Returned> {
        let function = &self.ast.functions[self.ast.functions.len() - 1];
        let defaults = self.defaults(&function.parameters)?;
        let values = self.signature(name, &function.parameters, &defaults).bind(arguments, &self.builder)?;
        self.run_function(function, None, &values)
    }

    /// `value` with its records as tuples. What the formula defines has no meaning while another text is lowered.
    fn without_definitions(&self, value: &Value) -> Result<Value> {
        match value {
            Value::Function(_) | Value::Class(_) => Err(self.builder.expected("a number or an array", value)),
            Value::Group(group) => {
                let kind = if let GroupKind::Record(_) = group.kind { GroupKind::Tuple } else { group.kind };
                let items = group.items.iter().map(|item| self.without_definitions(item));
                Ok(Value::group(kind, items.collect::<Result<_>>()?))
            }
            _ => Ok(value.clone()),
        }
    }
}
