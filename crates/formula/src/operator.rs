//! Operators on values of any kind. Those on integer literals are computed here, exactly.

use miniptx_ir::{DType, Graph};
use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{Signed, ToPrimitive, Zero};

use crate::MAX_INTEGER_BITS;
use crate::build::{Array, Builder};
use crate::diagnostic::{Code, Result};
use crate::sequence::MAX_UNROLLED;
use crate::syntax::ast::{Operator, Unary};
use crate::types::Type;
use crate::value::{GroupKind, Value, too_many_bits};

impl Builder {
    pub fn unary_operator(&mut self, operator: Unary, x: &Value) -> Result<Value> {
        match (operator, self.literal(x)) {
            (Unary::Negate, Some(x)) => self.integer(-x),
            (Unary::Invert, Some(x)) => self.integer(!x),
            (Unary::Plus, Some(x)) => self.integer(x),
            (Unary::Not, _) => {
                let condition = self.condition(x)?;
                Ok(self.apply_unary(operator, &condition)?.into())
            }
            _ => {
                let x = self.array(x)?;
                Ok(self.apply_unary(operator, &x)?.into())
            }
        }
    }

    /// Whether a value counts as true in Python, for each element.
    pub fn condition(&mut self, value: &Value) -> Result<Array> {
        Ok(match (value, value.sequence()) {
            (Value::None, _) => weak_bool(false),
            (Value::String(text), _) => weak_bool(!text.is_empty()),
            (_, Some(items)) => weak_bool(!items.is_empty()),
            _ if value.items_of(GroupKind::Range).is_some() => {
                let (_, count) = self.counted(value)?;
                self.truth(&count)
            }
            _ => {
                let array = self.array(value)?;
                self.truth(&array)
            }
        })
    }

    pub fn binary_operator(&mut self, operator: Operator, a: &Value, b: &Value) -> Result<Value> {
        if let Operator::Is | Operator::IsNot = operator {
            if *a != Value::None && *b != Value::None {
                return Err(self.error(Code::Unsupported, "`is` compares only with `None`").with_mend("write `==`"));
            }
            return Ok(weak_bool((a == b) == (operator == Operator::Is)).into());
        }
        if let Operator::In | Operator::NotIn = operator {
            let found = self.contains(b, a)?;
            return if operator == Operator::In { Ok(found) } else { self.unary_operator(Unary::Not, &found) };
        }
        if let Some(a) = self.literal(a)
            && let Some(b) = self.literal(b)
            && let Some(value) = self.literal_operator(operator, &a, &b)?
        {
            return Ok(value);
        }
        match (a, b) {
            (Value::Array(a), Value::Array(b)) => return Ok(self.apply(operator, a, b)?.into()),
            (Value::Array(x), _) | (_, Value::Array(x)) if !x.ty.weak => {}
            (Value::Array(_) | Value::Big(_), Value::Array(_) | Value::Big(_)) => {}
            _ => return self.operator_on_objects(operator, a, b),
        }
        let (a, b) = (self.array(a)?, self.array(b)?);
        Ok(self.apply(operator, &a, &b)?.into())
    }

    /// Whether one of `items` equals `wanted`, for each element.
    fn contains(&mut self, items: &Value, wanted: &Value) -> Result<Value> {
        if let Value::Array(_) = items {
            let error = self.error(Code::Ambiguous, "`in` an array has two likely meanings");
            return Err(error.with_mend("write `isin(x, values)` to ask per element, or `any(values == x)`"));
        }
        self.unpack(items)?.iter().try_fold(weak_bool(false).into(), |found, item| {
            let equal = self.binary_operator(Operator::Equal, wanted, item)?;
            self.binary_operator(Operator::Or, &found, &equal)
        })
    }

    /// `(item,) * count`. Longer sequences are more likely meant as arrays.
    fn repeat_item(&mut self, sequence: &Value, count: &Value) -> Result<Value> {
        let count = self.constant(count, "the count of a repeated item")?.clamp(0, MAX_UNROLLED + 1);
        self.require_unrollable(count)?;
        self.group(sequence.sequence_kind(), vec![sequence.one_or_many()[0].clone(); count as usize])
    }

    /// Python's meaning, where neither side is an array to give it NumPy's.
    fn operator_on_objects(&mut self, operator: Operator, a: &Value, b: &Value) -> Result<Value> {
        match (operator, a.sequence(), b.sequence()) {
            (Operator::NotEqual, ..) => {
                let equal = self.operator_on_objects(Operator::Equal, a, b)?;
                self.unary_operator(Unary::Not, &equal)
            }
            (Operator::Equal, Some(first), Some(second))
                if first.len() == second.len() && a.sequence_kind() == b.sequence_kind() =>
            {
                first.iter().zip(second).try_fold(weak_bool(true).into(), |all, (a, b)| {
                    let equal = self.binary_operator(Operator::Equal, a, b)?;
                    self.binary_operator(Operator::And, &all, &equal)
                })
            }
            (Operator::Equal, ..) => Ok(weak_bool(match (a, b) {
                (Value::Type(ty), other @ (Value::Type(_) | Value::String(_)))
                | (other @ Value::String(_), Value::Type(ty)) => ty.dtype == self.element_type(other)?.dtype,
                _ => a == b,
            })
            .into()),
            (Operator::Add, Some(first), Some(second)) => self.group(a.sequence_kind(), [first, second].concat()),
            (Operator::Multiply, Some([_]), None) => self.repeat_item(a, b),
            (Operator::Multiply, None, Some([_])) => self.repeat_item(b, a),
            _ => {
                let message = format!("`{operator}` has no meaning between {} and {}", a.describe(), b.describe());
                let error = self.error(Code::Type, message);
                Err(match a.sequence().or(b.sequence()) {
                    Some(_) => error.with_mend("make it an array with `array(...)`, or use its items one by one"),
                    None => error,
                })
            }
        }
    }

    /// `None` where the operation traps, or is no different on literals.
    fn literal_operator(&mut self, operator: Operator, a: &BigInt, b: &BigInt) -> Result<Option<Value>> {
        let count = b.magnitude().to_u32().unwrap_or(u32::MAX - u32::from(b.is_even()));
        let too_large = |bits: u64| if bits > MAX_INTEGER_BITS { Err(too_many_bits(self.place())) } else { Ok(()) };
        let compared = |holds| Ok(Some(weak_bool(holds).into()));
        let value = match operator {
            Operator::Add => a + b,
            Operator::Subtract => a - b,
            Operator::Multiply => a * b,
            Operator::BitAnd => a & b,
            Operator::BitOr => a | b,
            Operator::BitXor => a ^ b,
            Operator::FloorDivide if !b.is_zero() => a.div_floor(b),
            Operator::Remainder if !b.is_zero() => a.mod_floor(b),
            Operator::Divide if !b.is_zero() => return Ok(Some(self.weak_float(ratio(a, b)).into())),
            Operator::ShiftRight if !b.is_negative() => a >> count,
            Operator::ShiftLeft if !b.is_negative() => {
                too_large(if a.is_zero() { 0 } else { count.into() })?;
                a << count
            }
            Operator::Power => {
                let least_bits = a.bits().saturating_sub(1) * u64::from(count);
                if b.is_negative() {
                    let is_plain = !a.is_zero() && least_bits <= MAX_INTEGER_BITS;
                    return Ok(is_plain.then(|| self.weak_float(ratio(&1.into(), &a.pow(count))).into()));
                }
                too_large(least_bits)?;
                a.pow(count)
            }
            Operator::Less => return compared(a < b),
            Operator::LessEqual => return compared(a <= b),
            Operator::Greater => return compared(a > b),
            Operator::GreaterEqual => return compared(a >= b),
            Operator::Equal => return compared(a == b),
            Operator::NotEqual => return compared(a != b),
            _ => return Ok(None),
        };
        self.integer(value).map(Some)
    }
}

pub(crate) fn weak_bool(value: bool) -> Array {
    Array::scalar(Graph::bool(value), Type { dtype: DType::Bool, weak: true })
}

/// The float nearest to `a / b`, for a nonzero `b`.
fn ratio(a: &BigInt, b: &BigInt) -> f64 {
    // The quotient is taken to two bits past the float's last, and a sticky bit stands for the rest.
    let scale = (56 + b.bits() as i64 - a.bits() as i64).min(1076);
    let (top, bottom) = (a.magnitude() << scale.max(0), b.magnitude() << (-scale).max(0));
    let (quotient, rest) = top.div_rem(&bottom);
    let mut bits = quotient.to_u64().unwrap_or(u64::MAX) | u64::from(!rest.is_zero());
    if scale == 1076 && bits < 1 << 55 {
        // A subnormal has fewer bits than the conversion below keeps.
        bits = (bits + 1 + (bits >> 2 & 1)) & !3;
    }
    let [first, second] =
        [scale / 2, scale - scale / 2].map(|half| f64::from_bits(((1023 - half).min(2047) as u64) << 52));
    let magnitude = bits as f64 * first * second;
    if a.is_negative() == b.is_negative() { magnitude } else { -magnitude }
}
