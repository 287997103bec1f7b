//! Dtypes, shapes and literals.

use std::fmt;

use miniptx_ir::{DType, Scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Dtype {
    Bool,
    I32,
    F32,
}

impl Dtype {
    pub fn bytes(self) -> u64 {
        DType::from(self).size() as u64
    }
}

impl From<Dtype> for DType {
    fn from(dtype: Dtype) -> DType {
        match dtype {
            Dtype::Bool => DType::Bool,
            Dtype::I32 => DType::I32,
            Dtype::F32 => DType::F32,
        }
    }
}

/// A scalar, compared by its bits. It prints so that it reads back exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Literal {
    pub dtype: Dtype,
    pub bits: u32,
}

impl From<bool> for Literal {
    fn from(value: bool) -> Self {
        Literal { dtype: Dtype::Bool, bits: value.into() }
    }
}

impl From<i32> for Literal {
    fn from(value: i32) -> Self {
        Literal { dtype: Dtype::I32, bits: value.cast_unsigned() }
    }
}

impl From<f32> for Literal {
    fn from(value: f32) -> Self {
        Literal { dtype: Dtype::F32, bits: value.to_bits() }
    }
}

impl From<Literal> for Scalar {
    fn from(literal: Literal) -> Scalar {
        let dtype = literal.dtype.into();
        Scalar { dtype, bits: miniptx_ir::eval::wrap(dtype, literal.bits.into()) }
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dtype {
            Dtype::Bool => write!(f, "{}", self.bits != 0),
            Dtype::I32 => write!(f, "{}", self.bits.cast_signed()),
            Dtype::F32 => {
                let value = f32::from_bits(self.bits);
                let shortest = format!("{value:?}");
                // The format reads a float through binary64, which takes a few of the shortest spellings astray.
                match shortest.parse::<f64>() {
                    _ if value.is_nan() => f.write_str("nan"),
                    Ok(wide) if wide as f32 == value => f.write_str(&shortest),
                    _ => write!(f, "{:?}", f64::from(value)),
                }
            }
        }
    }
}

/// The type of a value or of memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Type {
    pub dtype: Dtype,
    pub shape: Shape,
}

pub(crate) type Shape = smallvec::SmallVec<u64, 4>;

impl Type {
    pub fn scalar(dtype: Dtype) -> Self {
        Type { dtype, shape: Shape::new() }
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn elements(&self) -> u64 {
        elements(&self.shape)
    }

    pub fn bytes(&self) -> u64 {
        self.elements() * self.dtype.bytes()
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.shape.is_empty() { self.dtype.fmt(f) } else { write!(f, "{}{}", self.dtype, List(&self.shape)) }
    }
}

/// The number of elements of a shape, saturating.
pub(crate) fn elements(shape: &[u64]) -> u64 {
    shape.iter().fold(1, |product, &size| product.saturating_mul(size))
}

/// Prints items as the format writes a list: `[2 3]`.
pub(crate) struct List<'a, T>(pub &'a [T]);

impl<T: fmt::Display> fmt::Display for List<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[")?;
        for (k, item) in self.0.iter().enumerate() {
            write!(f, "{}{item}", if k == 0 { "" } else { " " })?;
        }
        f.write_str("]")
    }
}
