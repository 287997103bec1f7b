//! Calls. A user's function is inlined, once for each different list of arguments.

use miniptx_ir::{Graph, Span};

use super::Lowering;
use super::flow::{Flow, Part};
use crate::build::{Array, Trap};
use crate::diagnostic::{Code, Result};
use crate::library::signature::{Arguments, Signature, Slot};
use crate::library::{self, Builtin, WRAPPING};
use crate::syntax::ast::{Argument, ClassId, ExprId, ExprKind, Function, FunctionId, Parameter, Symbol};
use crate::syntax::lexer::text_at;
use crate::types::{Casting, Type, named_type};
use crate::value::{GroupKind, Value};

const MAX_CALL_DEPTH: usize = 2000;

pub(super) struct Closure {
    function: FunctionId,
    frame: usize,
    defaults: Vec<Option<Value>>,
}

pub(super) struct RecordType {
    pub class: ClassId,
    defaults: Vec<Option<Value>>,
    /// Closures, in the order of the class's methods.
    methods: Vec<usize>,
}

/// All that the outcome of a call depends on.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct CallKey {
    closure: usize,
    epoch: u64,
    wrapping: bool,
    arguments: Vec<Value>,
}

/// A call's value, and the assertions that the value could not take along.
#[derive(Clone)]
pub(super) struct Returned(pub Value, pub Array);

impl<'a> Lowering<'a> {
    pub(super) fn defaults(&mut self, parameters: &[Parameter]) -> Result<Vec<Option<Value>>> {
        parameters.iter().map(|parameter| parameter.default.map(|value| self.expression(value)).transpose()).collect()
    }

    pub(super) fn closure(&mut self, function: FunctionId) -> Result<usize> {
        let defaults = self.defaults(&self.ast[function].parameters)?;
        self.closures.push(Closure { function, frame: self.context.frame, defaults });
        Ok(self.closures.len() - 1)
    }

    pub(super) fn record_type(&mut self, class: ClassId) -> Result<Value> {
        let defaults = self.defaults(&self.ast[class].fields)?;
        let methods = self.ast[class].methods.iter().map(|method| self.closure(method.1)).collect::<Result<_>>()?;
        self.records.push(RecordType { class, defaults, methods });
        Ok(Value::Class(self.records.len() - 1))
    }

    pub(super) fn call(&mut self, id: ExprId, callee: ExprId, written: &[Argument]) -> Result<Value> {
        let mut arguments = Arguments::default();
        let (function, name) = self.callee(callee, &mut arguments)?;
        let was_wrapping = self.builder.wrapping;
        self.builder.wrapping |= function == Value::Builtin(WRAPPING);
        for argument in written {
            match argument.keyword {
                Some(keyword) => arguments.keywords.push((self.spelling(keyword), self.expression(argument.value)?)),
                None => self.push_item(argument.value, &mut arguments.positional)?,
            }
        }
        self.builder.wrapping = was_wrapping;
        self.move_to(id);
        self.apply(&function, name, arguments)
    }

    /// What is called, and its name for messages. A method's receiver becomes the first argument.
    fn callee(&mut self, id: ExprId, arguments: &mut Arguments) -> Result<(Value, &'a str)> {
        match self.ast[id].kind {
            ExprKind::Name(name) => {
                let spelling = self.spelling(name);
                self.move_to(id);
                let is_callable = matches!(
                    self.lookup(name),
                    Value::Function(_) | Value::Class(_) | Value::Builtin(_) | Value::Type(_) | Value::Invalid(_)
                );
                let function = match (!is_callable).then(|| library::find_callable(spelling)).flatten() {
                    Some(item) => self.builder.library_value(item),
                    None => self.read(name)?,
                };
                Ok((function, spelling))
            }
            ExprKind::Attribute(owner, name) => {
                let owner = self.expression(owner)?;
                self.move_to(id);
                let Some(method) = self.method(&owner, name) else {
                    return Ok((self.attribute(&owner, name)?, self.spelling(name)));
                };
                arguments.positional.push(owner);
                Ok((method, self.spelling(name)))
            }
            _ => Ok((self.expression(id)?, text_at(self.module.source(), self.ast[id].mark))),
        }
    }

    fn method(&self, owner: &Value, name: Symbol) -> Option<Value> {
        match owner {
            Value::Array(_) => library::find_method(self.spelling(name)).map(Value::Builtin),
            Value::Builtin(_) => match library::find(None, &format!("_ufunc_{}", self.spelling(name)))? {
                library::Item::Function(method) => Some(Value::Builtin(method)),
                _ => None,
            },
            Value::Group(record) if let GroupKind::Record(class) = record.kind => {
                let record_type = &self.records[class];
                let position = self.ast[record_type.class].methods.iter().rposition(|method| method.0 == name);
                let replace = (self.spelling(name) == "_replace").then_some(Value::Class(class));
                position.map(|position| Value::Function(record_type.methods[position])).or(replace)
            }
            _ => None,
        }
    }

    pub(super) fn apply(&mut self, function: &Value, name: &str, mut arguments: Arguments) -> Result<Value> {
        self.spend(arguments.positional.iter().map(Value::weight).sum())?;
        match *function {
            Value::Builtin(Builtin::Native(row)) => {
                let value = self.builder.call_native(row, name, arguments)?;
                self.spend(value.weight()).map(|()| value)
            }
            Value::Builtin(Builtin::Composite(composite)) => self.call_composite(composite, name, arguments),
            Value::Type(ty) => {
                let values = Signature::parse(name, "x", &mut self.builder).bind(arguments, &self.builder)?;
                self.cast(&values[0], ty)
            }
            Value::Function(closure) => {
                let Closure { function, ref defaults, .. } = self.closures[closure];
                let values =
                    self.signature(name, &self.ast[function].parameters, defaults).bind(arguments, &self.builder)?;
                let Returned(value, asserted) = self.inline(closure, values)?;
                self.assert(&asserted)?;
                Ok(value)
            }
            Value::Class(class) => {
                let fields = &self.ast[self.records[class].class].fields;
                let mut defaults = self.records[class].defaults.clone();
                if name == "_replace" && !arguments.positional.is_empty() {
                    defaults = arguments.positional.remove(0).one_or_many().iter().cloned().map(Some).collect();
                }
                let values = self.signature(name, fields, &defaults).bind(arguments, &self.builder)?;
                let values = fields.iter().zip(values).map(|(field, value)| self.annotated(value, field.annotation));
                let values = values.collect::<Result<_>>()?;
                self.builder.group(GroupKind::Record(class), values)
            }
            _ => Err(self
                .builder
                .error(Code::Type, format!("{} cannot be called", function.describe()))
                .with_mend("to multiply, write `*`")),
        }
    }

    fn cast(&mut self, value: &Value, ty: Type) -> Result<Value> {
        match value {
            Value::Big(_) if ty == Type::INT => Ok(value.clone()),
            Value::String(text) if let (true, Ok(number)) = (ty.is_float(), text.parse()) => {
                let number = self.builder.weak_float(number);
                self.builder.astype(&number, ty).map(Value::Array)
            }
            Value::Group(_) if ty.is_bool() => {
                let message = format!("`bool` of {} has two likely meanings", value.describe());
                let mend = "write `len(items) > 0` to ask if it has any, or `array(items, dtype=bool)` to convert each";
                Err(self.builder.error(Code::Ambiguous, message).with_mend(mend))
            }
            _ => {
                let array = self.builder.array(value)?;
                self.builder.astype(&array, ty).map(Value::Array)
            }
        }
    }

    pub(super) fn signature<'s>(
        &self,
        function: &'s str,
        parameters: &[Parameter],
        defaults: &[Option<Value>],
    ) -> Signature<'s>
    where
        'a: 's,
    {
        let slot = |(parameter, default): (&Parameter, &Option<Value>)| Slot {
            name: self.spelling(parameter.name),
            default: default.clone(),
            passing: parameter.passing,
        };
        Signature { function, slots: parameters.iter().zip(defaults).map(slot).collect() }
    }

    /// Converts to an annotated element type. Any other annotation, `float` and `int` among them, is a comment.
    fn annotated(&mut self, value: Value, annotation: Option<ExprId>) -> Result<Value> {
        let Some(mut annotation) = annotation else { return Ok(value) };
        if let ExprKind::Subscript(element, _) = self.ast[annotation].kind {
            annotation = element;
        }
        let (ExprKind::Name(name) | ExprKind::Library(_, name)) = self.ast[annotation].kind else { return Ok(value) };
        let (Some(ty), Value::Array(x)) = (named_type(self.spelling(name)), &value) else { return Ok(value) };
        if ty.weak || ty.is_bool() || ty == x.ty {
            return Ok(value);
        }
        self.move_to(annotation);
        if x.ty.is_float() && !Casting::SameKind.allows(x.ty, ty.dtype) {
            let error =
                self.builder.error(Code::Annotation, format!("this is annotated as {ty}, but its value is {}", x.ty));
            return Err(error.with_mend(format!("cast the value with `{ty}(...)`, or change the annotation")));
        }
        self.builder.astype(x, ty).map(Value::Array)
    }

    /// Calls the entry function on the inputs.
    pub(super) fn enter(&mut self, name: Symbol, function: FunctionId, inputs: Vec<Option<Value>>) -> Result<Value> {
        let given = self.ast[function].parameters.iter().zip(inputs);
        let keywords = given.filter_map(|(parameter, value)| Some((self.spelling(parameter.name), value?))).collect();
        self.builder.move_to(self.ast[function].span);
        let entry = self.read(name)?;
        self.apply(&entry, self.spelling(name), Arguments { positional: Vec::new(), keywords })
    }

    fn inline(&mut self, closure: usize, arguments: Vec<Value>) -> Result<Returned> {
        let key = CallKey { closure, epoch: self.epoch, wrapping: self.builder.wrapping, arguments };
        if let Some(returned) = self.inlined.get(&key) {
            return Ok(returned.clone());
        }
        if self.context.calls >= MAX_CALL_DEPTH {
            let error =
                self.builder.error(Code::Recursion, format!("recursion passes the limit of {MAX_CALL_DEPTH} calls"));
            return Err(error.with_mend("only constants can end a recursion: where data decides, write a loop"));
        }
        let effects = |this: &Self| (this.steps.len(), this.builder.crossings.len(), this.flow[Part::Steps].clone());
        let (before, Closure { function, frame, .. }) = (effects(self), &self.closures[closure]);
        let returned = self.run_function(&self.ast[*function], Some(*frame), &key.arguments)?;
        if effects(self) == before {
            self.inlined.insert(key, returned.clone());
        }
        Ok(returned)
    }

    /// Lowers `function`, which was defined in the frame `parent`, with a value for each parameter.
    pub(super) fn run_function(
        &mut self,
        function: &'a Function,
        parent: Option<usize>,
        arguments: &[Value],
    ) -> Result<Returned> {
        let (steps, place) = (self.flow[Part::Steps].clone(), self.builder.place());
        let mut outer_flow = std::mem::replace(&mut self.flow, Flow::new(steps));
        self.context.calls += 1;
        let returned = self.in_frame(parent, &function.bindings, |this| this.run_body(function, arguments))?;
        self.context.calls -= 1;
        outer_flow[Part::Steps] = self.flow[Part::Steps].clone();
        self.flow = outer_flow;
        self.builder.move_to(place);
        Ok(returned)
    }

    fn run_body(&mut self, function: &Function, arguments: &[Value]) -> Result<Returned> {
        for (parameter, value) in function.parameters.iter().zip(arguments) {
            let value = self.annotated(value.clone(), parameter.annotation)?;
            self.bind(parameter.name, value);
        }
        self.block(&function.body)?;

        let (has_returned, mut value) = (self.flow.flag(Part::Returned), self.flow[Part::Result].clone());
        if value == Value::Unused {
            value = Value::None;
        } else if has_returned.node != Graph::TRUE {
            let end = function.body.last().map_or(function.span, |&last| self.ast[last].span).end;
            self.builder.move_to(Span { start: end, end });
            value = self.require(&has_returned, &value, &Trap::NoReturn)?;
        }
        let value = self.annotated(value, function.returns)?;
        // Assertions go with the value if they can, so that they are dropped wherever it is not chosen.
        let (asserted, arrays) = (self.flow.flag(Part::Asserted), value.arrays());
        if arrays.is_empty() || !arrays.iter().all(|x| self.builder.stretches_to(&asserted.shape, &x.shape)) {
            return Ok(Returned(value, asserted));
        }
        let value = value.map_arrays(&mut |x| x.with(self.builder.tainted_by(x.node, asserted.node), x.ty));
        Ok(Returned(value, Array::flag(true)))
    }
}
