//! Stores the formula's value: into new arrays, or into the `out`s that the call gives.

use miniptx_ir::{Argument, BufferId, Id, Span, Step, Storage};
use rustc_hash::FxHashSet;

use super::Lowering;
use super::flow::Part;
use crate::build::{Array, Fold, Trap};
use crate::diagnostic::{Code, Result};
use crate::formula::Ending;
use crate::syntax::ast::{ExprId, ExprKind, StmtKind};
use crate::types::{Casting, Type};
use crate::value::{Group, GroupKind, Value};

struct Output<'a> {
    array: Array,
    name: Option<&'a str>,
    span: Span,
}

impl<'a> Lowering<'a> {
    pub(super) fn store_results(&mut self, value: &Value, casting: Casting) -> Result<()> {
        let written = match self.formula.ending {
            Ending::Expression(value) => Some(value),
            Ending::Entry(_, function) => match self.ast[function].body.last().map(|&last| &self.ast[last].kind) {
                Some(&StmtKind::Return(value)) => value,
                _ => None,
            },
        };
        let mut outputs = Vec::new();
        self.collect_outputs(value, written, None, &mut outputs)?;
        self.builder.program.gives_tuple = matches!(value, Value::Group(group) if is_several(group));
        // A call with masks has no `out`s.
        let first_out = match self.builder.has_missing {
            true => self.builder.program.sample.call.arguments.len(),
            false => self.formula.inputs().len(),
        };
        let outs = self.builder.program.sample.call.arguments.get(first_out..).unwrap_or_default();
        if outs.iter().any(|out| *out != Argument::Absent) && outs.len() != outputs.len() {
            let message =
                format!("the number of results is {}, but that of `out` arrays is {}", outputs.len(), outs.len());
            return Err(self.builder.error(Code::Out, message));
        }
        let (mut stores, mut taken) = (Vec::new(), FxHashSet::default());
        for (number, output) in outputs.iter().enumerate() {
            let name = output.name.unwrap_or("result");
            let is_clear = (output.name.is_some() || outputs.len() == 1) && taken.insert(name);
            let name = if is_clear { name.into() } else { format!("{name}{number}") };
            self.builder.move_to(output.span);
            stores.push(self.store_result(&output.array, &name, (first_out + number) as u32, casting)?);
        }
        self.builder.program.results = stores.iter().map(|store| store.0).collect();
        self.steps.push(Step::Run(self.builder.write(&stores)));
        Ok(())
    }

    /// Flattens tuples and records, naming what the text names.
    fn collect_outputs(
        &mut self,
        value: &Value,
        written: Option<ExprId>,
        name: Option<&'a str>,
        outputs: &mut Vec<Output<'a>>,
    ) -> Result<()> {
        written.into_iter().for_each(|written| self.move_to(written));
        let kind = written.map(|written| &self.ast[written].kind);
        match value {
            Value::Group(group) if group.kind == GroupKind::Tuple && is_several(group) => {
                let items = if let Some(ExprKind::Tuple(items)) = kind { &items[..] } else { &[] };
                let mut values = group.items.iter().enumerate();
                values.try_for_each(|(k, item)| self.collect_outputs(item, items.get(k).copied(), None, outputs))
            }
            Value::Group(group)
                if let GroupKind::Record(class) = group.kind
                    && is_several(group) =>
            {
                let mut fields = self.ast[self.records[class].class].fields.iter().zip(&group.items);
                fields.try_for_each(|(field, item)| {
                    self.collect_outputs(item, None, Some(self.spelling(field.name)), outputs)
                })
            }
            Value::None => {
                Err(self.builder.error(Code::NoResult, "the result is `None`").with_mend("`return` a value"))
            }
            _ => {
                let name = if let Some(&ExprKind::Name(name)) = kind { Some(self.spelling(name)) } else { name };
                outputs.push(Output { array: self.builder.array(value)?, name, span: self.builder.place() });
                Ok(())
            }
        }
    }

    fn store_result(&mut self, value: &Array, name: &str, position: u32, casting: Casting) -> Result<(BufferId, Id)> {
        let builder = &mut self.builder;
        let buffer = match builder.argument(name, position)? {
            Some(buffer) => buffer,
            None => {
                let dtype = builder.strengthen(value)?.ty.dtype;
                builder.program.add_buffer(name, dtype, &value.shape, Storage::Result)
            }
        };
        let (dtype, shape) = (builder.program[buffer].dtype, builder.program[buffer].shape.clone());
        if !builder.stretches_to(&value.shape, &shape) {
            let (from, to) = (builder.describe(&value.shape), builder.describe(&shape));
            return Err(
                builder.error(Code::Shape, format!("a result of shape {from} does not fit an `out` of shape {to}"))
            );
        }
        if builder.program[buffer].storage != Storage::Result && !casting.allows(value.ty, dtype) {
            let message =
                format!("a result of type {} cannot go into an `out` of {dtype} with casting=\"{casting}\"", value.ty);
            return Err(builder.error(Code::Out, message).with_mend(format!("cast it with `{dtype}(...)`")));
        }
        let node = if dtype.is_int() && !value.ty.is_float() {
            let exact = builder.convert(value, Type::INT)?;
            builder.narrow(exact, dtype, Trap::Result(dtype))
        } else {
            builder.astype(value, Type::strong(dtype))?.node
        };
        let mut asserted = self.flow.flag(Part::Asserted);
        if !self.builder.stretches_to(&asserted.shape, &shape) {
            asserted = self.builder.everywhere(&asserted, Fold::Min)?;
        }
        let node = self.builder.tainted_by(node, asserted.node);
        Ok((buffer, self.builder.cast(node, dtype)))
    }
}

/// Whether each item is a result of its own. Any other group is one array.
fn is_several(group: &Group) -> bool {
    matches!(group.kind, GroupKind::Tuple | GroupKind::Record(_)) && !group.items.is_empty()
}
