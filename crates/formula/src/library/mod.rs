//! The functions and constants that every formula has.

mod absent;
mod composite;
mod create;
mod dtype;
mod einsum;
mod elementwise;
mod missing;
mod movement;
mod reduce;
pub(crate) mod signature;
mod statistics;

use std::f64::consts;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

pub(crate) use self::absent::{explain_absence, require_member};
pub(crate) use self::composite::Composite;
pub(crate) use self::create::arange;
use self::signature::{Arguments, Signature};
use crate::build::{Array, Builder};
use crate::diagnostic::Result;
use crate::syntax::ast::Library;
use crate::types::{TYPE_NAMES, Type};
use crate::value::Value;

/// One row of the library.
pub(crate) struct Function {
    /// Its names, separated by spaces. One that starts with `np.` or `math.` replaces the plain name there, and one
    /// that starts with a dot is a method of arrays too.
    names: &'static str,
    /// As in Python. A default is an integer, or nothing for `None`.
    parameters: &'static str,
    body: Body,
}

/// It gets one value for each parameter.
type Body = fn(&mut Builder, &[Value]) -> Result<Value>;

const fn function(names: &'static str, parameters: &'static str, body: Body) -> Function {
    Function { names, parameters, body }
}

/// A function of the library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Builtin {
    Native(Row),
    Composite(Composite),
}

/// A table, and a row in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Row(usize, usize);

const TABLES: [&[Function]; 7] = [
    elementwise::FUNCTIONS,
    reduce::FUNCTIONS,
    statistics::FUNCTIONS,
    movement::FUNCTIONS,
    create::FUNCTIONS,
    dtype::FUNCTIONS,
    missing::FUNCTIONS,
];

/// Its argument is lowered in another mode, so the caller has to know it.
pub(crate) const WRAPPING: Builtin = Builtin::Native(Row(0, 0));

const CONSTANTS: [(&str, f64); 6] = [
    ("pi", consts::PI),
    ("inf", f64::INFINITY),
    ("nan", f64::NAN),
    ("e", consts::E),
    ("tau", consts::TAU),
    ("euler_gamma", consts::EULER_GAMMA),
];

/// The constants that need no `np.`, and that an input may replace.
pub(crate) fn plain_constant(name: &str) -> Option<f64> {
    CONSTANTS[..3].iter().find(|constant| constant.0 == name).map(|constant| constant.1)
}

/// What a name stands for in the library.
#[derive(Clone, Copy)]
pub(crate) enum Item {
    Function(Builtin),
    Type(Type),
    Constant(f64),
    NewAxis,
}

/// By prefix and name.
static ITEMS: LazyLock<FxHashMap<(&str, &str), Item>> = LazyLock::new(|| {
    let mut items = FxHashMap::with_capacity_and_hasher(448, Default::default());
    let native = TABLES.iter().enumerate().flat_map(|(table, functions)| {
        functions.iter().zip(0..).map(move |(function, row)| (function.names, Builtin::Native(Row(table, row))))
    });
    for (names, builtin) in native.chain(Composite::all().map(|(names, def)| (names, Builtin::Composite(def)))) {
        for name in names.split(' ') {
            let (prefix, name) = name.split_at(name.find('.').map_or(0, |dot| dot + 1));
            items.insert((prefix, name), Item::Function(builtin));
            if prefix == "." {
                items.entry(("", name)).or_insert(Item::Function(builtin));
            }
        }
    }
    items
        .extend(TYPE_NAMES.iter().flat_map(|&(names, ty)| names.iter().map(move |&name| (("", name), Item::Type(ty)))));
    items.extend(CONSTANTS.map(|(name, value)| (("", name), Item::Constant(value))));
    items.insert(("", "newaxis"), Item::NewAxis);
    items
});

pub(crate) fn find(library: Option<Library>, name: &str) -> Option<Item> {
    let prefix = library.map(|library| if library == Library::NumPy { "np." } else { "math." });
    prefix.and_then(|prefix| ITEMS.get(&(prefix, name))).or_else(|| ITEMS.get(&("", name))).copied()
}

pub(crate) fn find_callable(name: &str) -> Option<Item> {
    find(None, name).filter(|item| matches!(item, Item::Function(_) | Item::Type(_)))
}

pub(crate) fn find_method(name: &str) -> Option<Builtin> {
    match ITEMS.get(&(".", name)) {
        Some(&Item::Function(builtin)) => Some(builtin),
        _ => None,
    }
}

/// What a function written in Rust calls its parameter at `position`.
pub(crate) fn parameter_name(function: &str, position: usize) -> Option<&'static str> {
    let Item::Function(Builtin::Native(Row(table, row))) = find(Some(Library::NumPy), function)? else { return None };
    TABLES[table][row].parameters.split(", ").nth(position)?.split('=').next()
}

fn names_after(prefix: &'static str) -> impl Iterator<Item = &'static str> {
    ITEMS.keys().filter(move |key| key.0 == prefix && !key.1.starts_with('_')).map(|key| key.1)
}

/// The names of all functions, types and constants, in no particular order.
pub fn library_names() -> impl Iterator<Item = &'static str> {
    names_after("")
}

pub(crate) fn method_names() -> impl Iterator<Item = &'static str> {
    names_after(".")
}

impl Builder {
    pub fn library_value(&mut self, item: Item) -> Value {
        match item {
            Item::Function(builtin) => Value::Builtin(builtin),
            Item::Type(ty) => Value::Type(ty),
            Item::Constant(value) => self.weak_float(value).into(),
            Item::NewAxis => Value::None,
        }
    }

    pub fn call_native(&mut self, Row(table, row): Row, name: &str, arguments: Arguments) -> Result<Value> {
        let function = &TABLES[table][row];
        let values = Signature::parse(name, function.parameters, self).bind(arguments, self)?;
        (function.body)(self, &values)
    }

    /// Runs `body` on the first `N` arguments, as arrays.
    fn on_arrays<const N: usize>(
        &mut self,
        arguments: &[Value],
        body: impl FnOnce(&mut Builder, [&Array; N]) -> Result<Array>,
    ) -> Result<Value> {
        let arrays = self.arrays(&arguments[..N])?;
        body(self, std::array::from_fn(|position| &arrays[position])).map(Value::Array)
    }

    /// `x` as the type that an optional `dtype` argument names.
    fn as_requested(&mut self, x: &Array, dtype: &Value) -> Result<Array> {
        let ty = dtype.given().map(|dtype| self.element_type(dtype)).transpose()?;
        ty.map_or_else(|| Ok(x.clone()), |ty| self.astype(x, Type::strong(ty.dtype)))
    }
}
