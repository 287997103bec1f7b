//! What an expression can stand for while a formula is lowered. Only arrays are left at run time.

use std::rc::Rc;

use miniptx_ir::{DType, Id};
use num_bigint::BigInt;
use num_traits::ToPrimitive;

use crate::build::{Array, Builder};
use crate::diagnostic::{Code, Diagnostic, Result};
use crate::library::{Builtin, arange};
use crate::types::{TYPE_NAMES, Type, coded_type, named_type};
use crate::{MAX_INTEGER_BITS, MAX_NODES};

/// Walks over a group recurse, so its depth has a limit of its own. It leaves room for a literal array of any rank.
const MAX_GROUP_DEPTH: usize = 66;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Value {
    Array(Array),
    /// A weak integer that fits neither `i64` nor `u64`.
    Big(Rc<BigInt>),
    Group(Rc<Group>),
    /// A position among the closures.
    Function(usize),
    /// A position among the record types.
    Class(usize),
    Builtin(Builtin),
    Type(Type),
    /// What `finfo` or `iinfo` gives.
    Limits(DType),
    String(Rc<str>),
    None,
    Ellipsis,
    /// A variable that has not been given a value.
    Unbound,
    /// A variable on a path that can never read it.
    Unused,
    /// A variable whose paths could not be merged. That is an error only once it is read.
    Invalid(Diagnostic),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Group {
    pub kind: GroupKind,
    pub items: Vec<Value>,
    depth: usize,
    weight: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum GroupKind {
    Tuple,
    List,
    /// Its items are there at once, but reductions treat it as Python's own do.
    Generator,
    /// Of this position among the record types.
    Record(usize),
    /// Start, stop and step.
    Slice,
    /// Start, stop and step.
    Range,
    /// A variable that only some paths have set: whether it is set, and its value if so.
    Partial,
}

impl From<Array> for Value {
    fn from(array: Array) -> Value {
        Value::Array(array)
    }
}

impl Value {
    pub fn group(kind: GroupKind, items: Vec<Value>) -> Value {
        let inner = items.iter().filter_map(|item| if let Value::Group(group) = item { Some(group) } else { None });
        let depth = 1 + inner.map(|group| group.depth).max().unwrap_or(0);
        let weight = 1 + items.iter().map(Value::weight).sum::<usize>();
        Value::Group(Rc::new(Group { kind, items, depth, weight }))
    }

    /// How many values a walk over this one visits.
    pub fn weight(&self) -> usize {
        if let Value::Group(group) = self { group.weight } else { 1 }
    }

    pub fn items_of(&self, kind: GroupKind) -> Option<&[Value]> {
        match self {
            Value::Group(group) if group.kind == kind => Some(&group.items),
            _ => None,
        }
    }

    /// The items of a tuple, a list, a generator or a record.
    pub fn sequence(&self) -> Option<&[Value]> {
        match self {
            Value::Group(group) if !matches!(group.kind, GroupKind::Slice | GroupKind::Range | GroupKind::Partial) => {
                Some(&group.items)
            }
            _ => None,
        }
    }

    /// The kind of sequence that slicing, joining or repeating this one gives.
    pub fn sequence_kind(&self) -> GroupKind {
        if self.items_of(GroupKind::List).is_some() { GroupKind::List } else { GroupKind::Tuple }
    }

    /// The items of a sequence, or else the value alone.
    pub fn one_or_many(&self) -> &[Value] {
        self.sequence().unwrap_or(std::slice::from_ref(self))
    }

    /// The value, unless it is `None`.
    pub fn given(&self) -> Option<&Value> {
        (*self != Value::None).then_some(self)
    }

    /// Every array in the value, in order.
    pub fn arrays(&self) -> Vec<Array> {
        match self {
            Value::Array(array) => vec![array.clone()],
            Value::Group(group) => group.items.iter().flat_map(Value::arrays).collect(),
            _ => Vec::new(),
        }
    }

    /// The value with each of its arrays replaced, in order.
    pub fn map_arrays(&self, replace: &mut impl FnMut(&Array) -> Array) -> Value {
        match self {
            Value::Array(array) => replace(array).into(),
            Value::Group(group) => {
                Value::group(group.kind, group.items.iter().map(|item| item.map_arrays(replace)).collect())
            }
            other => other.clone(),
        }
    }

    /// The value with the next of `arrays` in place of each of its own.
    pub fn refill(&self, arrays: &mut impl Iterator<Item = Array>) -> Value {
        self.map_arrays(&mut |old| arrays.next().unwrap_or_else(|| old.clone()))
    }

    pub fn describe(&self) -> String {
        match self {
            Value::Array(array) if array.rank() > 0 => format!("an array of {}", array.ty),
            Value::Array(_) | Value::Big(_) => "a number".into(),
            Value::Group(group) => match group.kind {
                GroupKind::Tuple => format!("a tuple of {}", group.items.len()),
                GroupKind::List => format!("a list of {}", group.items.len()),
                GroupKind::Generator => "a generator".into(),
                GroupKind::Record(_) => "a record".into(),
                GroupKind::Slice => "a slice".into(),
                GroupKind::Range => "a range".into(),
                GroupKind::Partial => group.items[1].describe(),
            },
            Value::Function(_) | Value::Builtin(_) => "a function".into(),
            Value::Class(_) | Value::Type(_) => "a type".into(),
            Value::Limits(dtype) => format!("the information on {dtype}"),
            Value::String(_) => "a string".into(),
            Value::None => "`None`".into(),
            Value::Ellipsis => "`...`".into(),
            Value::Unbound | Value::Unused | Value::Invalid(_) => "no value".into(),
        }
    }
}

/// Values as the kinds of argument that operations take.
impl Builder {
    /// [`Value::group`], for one that the formula makes.
    pub fn group(&self, kind: GroupKind, items: Vec<Value>) -> Result<Value> {
        match Value::group(kind, items) {
            Value::Group(group) if group.depth > MAX_GROUP_DEPTH || group.weight > MAX_NODES => Err(self.error(
                Code::TooLarge,
                format!("this tuple passes the limit of {MAX_GROUP_DEPTH} levels or of {MAX_NODES} values"),
            )),
            value => Ok(value),
        }
    }

    pub fn integer(&mut self, value: BigInt) -> Result<Value> {
        match value.to_i128().filter(|value| (i64::MIN.into()..=u64::MAX.into()).contains(value)) {
            Some(small) => Ok(self.weak_int(small).into()),
            None if value.bits() > MAX_INTEGER_BITS => Err(too_many_bits(self.place())),
            None => Ok(Value::Big(value.into())),
        }
    }

    /// The value of a weak integer constant.
    pub fn literal(&self, value: &Value) -> Option<BigInt> {
        match value {
            Value::Array(x) if x.ty == Type::INT && x.rank() == 0 => self.graph().as_int(x.node).map(BigInt::from),
            Value::Big(big) => Some(BigInt::clone(big)),
            _ => None,
        }
    }

    pub fn expected(&self, what: &str, found: &Value) -> Diagnostic {
        let error = self.error(Code::Type, format!("expected {what}, found {}", found.describe()));
        match found {
            Value::Function(_) | Value::Builtin(_) => error.with_mend("call it, with parentheses"),
            _ => error,
        }
    }

    /// As in NumPy, a sequence becomes one array.
    pub fn array(&mut self, value: &Value) -> Result<Array> {
        match (value, value.sequence()) {
            (Value::Array(array), _) => Ok(array.clone()),
            (Value::Big(big), _) => match big.to_f64().filter(|rounded| rounded.is_finite()) {
                Some(rounded) => Ok(Array::scalar(self.float(DType::F64, rounded), Type::INT)),
                None => Err(self.error(Code::Overflow, "overflow: an integer here is too large even for f64")),
            },
            _ if let Some(bounds) = value.items_of(GroupKind::Range) => arange(self, bounds, &Value::None),
            (_, Some([])) => {
                let (node, shape) = (self.int(DType::F64, 0), [self.index(0)].as_slice().into());
                Ok(Array { node, ty: Type::strong(DType::F64), shape })
            }
            (_, Some(items)) => {
                let parts = self.arrays(items)?;
                self.stack(&parts, 0)
            }
            _ => Err(self.expected("a number or an array", value)),
        }
    }

    pub fn arrays(&mut self, values: &[Value]) -> Result<Vec<Array>> {
        values.iter().map(|value| self.array(value)).collect()
    }

    /// A fixed integer as an `Index`.
    pub fn size(&mut self, value: &Value, what: &str) -> Result<Id> {
        let array = self.array(value)?;
        self.fixed_index(&array, what)
    }

    /// An integer that the program is specialized for.
    pub fn constant(&mut self, value: &Value, what: &str) -> Result<i64> {
        let index = self.size(value, what)?;
        Ok(self.program.fix(index))
    }

    pub fn axis(&mut self, value: &Value, rank: usize) -> Result<usize> {
        let axis = self.constant(value, "an axis")?;
        self.axis_position(axis, rank)
    }

    /// One axis or several different ones, in the order given. `None` is all of them.
    pub fn axes(&mut self, value: &Value, rank: usize) -> Result<Vec<usize>> {
        let Some(value) = value.given() else { return Ok((0..rank).collect()) };
        let mut axes = Vec::new();
        for item in value.one_or_many() {
            let axis = self.axis(item, rank)?;
            if axes.contains(&axis) {
                return Err(self.error(Code::Axis, format!("axis {axis} is named twice")));
            }
            axes.push(axis);
        }
        Ok(axes)
    }

    pub fn element_type(&self, value: &Value) -> Result<Type> {
        match value {
            Value::Type(ty) => Ok(*ty),
            Value::String(code)
                if let Some(kind) = ["int", "uint"].iter().find(|kind| **code == format!("{}8", &kind[..1])) =>
            {
                let message = format!("NumPy takes the string {code:?} for 8 bytes, but the type `{code}` has 8 bits");
                Err(self.error(Code::Ambiguous, message).with_mend(format!("write `{kind}64` or `{kind}8`")))
            }
            Value::String(name) => named_type(name).or_else(|| coded_type(name)).ok_or_else(|| {
                let names = TYPE_NAMES.iter().flat_map(|(names, _)| names.iter().copied());
                self.error(Code::Type, format!("there is no type {name:?}")).with_suggestion(name, names)
            }),
            Value::Array(_) => {
                Err(self.expected("a type such as `f32`", value).with_mend("sizes or items go in brackets: `[2, 3]`"))
            }
            _ => Err(self.expected("a type such as `f32`", value)),
        }
    }
}

pub(crate) fn too_many_bits(span: miniptx_ir::Span) -> Diagnostic {
    Diagnostic::new(Code::Overflow, span, format!("overflow: the integer passes the limit of {MAX_INTEGER_BITS} bits"))
}
