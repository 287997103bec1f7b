//! Functions that change an array's type, or tell of a type.

use miniptx_ir::{DType, Interval, Op, Scalar};

use super::{Function, function};
use crate::build::{Array, Builder};
use crate::diagnostic::{Code, Result};
use crate::types::{Type, kind_letter};
use crate::value::Value;

pub(super) const FUNCTIONS: &[Function] = &[
    function(".astype", "x, dtype, *, copy=", |b, args| {
        b.on_arrays(args, |b, [x]| b.astype(x, Type::strong(b.element_type(&args[1])?.dtype)))
    }),
    function(".view", "x, dtype", |b, args| b.on_arrays(args, |b, [x]| view(b, x, b.element_type(&args[1])?.dtype))),
    function("dtype", "dtype", |b, args| b.element_type(&args[0]).map(|ty| Value::Type(Type::strong(ty.dtype)))),
    function("result_type promote_types", "dtype, *others", |b, args| {
        let first = type_of(b, &args[0])?;
        let common = args[1].one_or_many().iter().try_fold(first, |ty, x| type_of(b, x).map(|other| ty.promote(other)));
        common.map(|ty| Value::Type(Type::strong(ty.dtype)))
    }),
    function("finfo", "dtype", |b, args| limits(b, &args[0], DType::is_float, "a float type")),
    function("iinfo", "dtype", |b, args| limits(b, &args[0], DType::is_int, "an integer type")),
];

/// The type that `value` has or is.
fn type_of(b: &mut Builder, value: &Value) -> Result<Type> {
    match value {
        Value::Type(_) | Value::String(_) => b.element_type(value).map(|ty| Type::strong(ty.dtype)),
        _ => b.array(value).map(|x| x.ty),
    }
}

fn limits(b: &mut Builder, of: &Value, is_right: fn(DType) -> bool, kind: &str) -> Result<Value> {
    match type_of(b, of)?.dtype {
        dtype if is_right(dtype) => Ok(Value::Limits(dtype)),
        dtype => Err(b.error(Code::Type, format!("expected {kind}, found {dtype}"))),
    }
}

/// The same bits as another type. Devices disagree on the bits of a NaN, so all count as the plain positive one.
fn view(b: &mut Builder, x: &Array, to: DType) -> Result<Array> {
    let from = x.ty.dtype;
    if from.size() != to.size() || (to == DType::Bool && from != to) {
        let error = b.error(Code::Type, format!("{from} cannot be viewed as {to}"));
        return Err(error.with_mend("a view keeps the size of an element; `astype` converts values"));
    }
    let exact = b.astype(x, Type::strong(from))?.node;
    let mut bits = b.cast(exact, from);
    if from.is_float() {
        let wide = b.cast(bits, from.widened());
        let (is_nan, nan) = (b.binary(Op::Ne, wide, wide), b.float(from, f64::NAN));
        let own = b.node(Op::Bitcast, DType::int(from.size(), false), &[bits]);
        let nan = b.node(Op::Bitcast, b.dtype(own), &[nan]);
        bits = b.select(is_nan, nan, own);
    }
    let node = if to.is_float() { b.node(Op::Bitcast, to, &[bits]) } else { b.cast(bits, to) };
    Ok(x.with(node, Type::strong(to)))
}

/// The greatest finite float.
pub(super) fn greatest(dtype: DType) -> f64 {
    let infinity = Scalar::float(dtype, f64::INFINITY);
    Scalar { bits: infinity.bits - 1, ..infinity }.to_f64()
}

impl Builder {
    /// An attribute of a type, or of what `finfo` or `iinfo` gives.
    pub fn type_attribute(&mut self, owner: &Value, name: &str) -> Option<Value> {
        let number = match (owner, name) {
            (Value::Type(ty), "kind") => return Some(Value::String(kind_letter(ty.dtype).into())),
            (Value::Type(_), "type") => return Some(owner.clone()),
            (Value::Type(ty), "itemsize") => ty.dtype.size() as i128,
            (Value::Limits(dtype), "bits") => dtype.bits().into(),
            (&Value::Limits(dtype), _) if dtype.is_float() => {
                let value = float_limit(dtype, name)?;
                return Some(Array::scalar(self.float(dtype, value), Type::strong(dtype)).into());
            }
            (&Value::Limits(dtype), "min") => Interval::of(dtype).lo,
            (&Value::Limits(dtype), "max") => Interval::of(dtype).hi,
            _ => return None,
        };
        Some(self.weak_int(number).into())
    }
}

fn float_limit(dtype: DType, name: &str) -> Option<f64> {
    let (one, with_bits) = (Scalar::float(dtype, 1.0).bits, |bits| Scalar { dtype, bits }.to_f64());
    Some(match name {
        "max" => greatest(dtype),
        "min" => -greatest(dtype),
        "eps" => with_bits(one + 1) - 1.0,
        "epsneg" => 1.0 - with_bits(one - 1),
        "tiny" | "smallest_normal" => with_bits(Scalar::float(dtype, 2.0).bits - one),
        "smallest_subnormal" => with_bits(1),
        _ => return None,
    })
}
