//! Operands and type suffixes. Text is pushed piece by piece, which is several times faster than formatting it.

use miniptx_ir::{DType, Scalar};

/// A kind of register. Narrow integers live in 32 bits, extended as a [`Scalar`] holds them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Class {
    Pred,
    B16,
    B32,
    B64,
    F32,
    F64,
}

impl Class {
    pub const ALL: [Class; 6] = [Class::Pred, Class::B16, Class::B32, Class::B64, Class::F32, Class::F64];

    pub fn of(dtype: DType) -> Class {
        match dtype {
            DType::Bool => Class::Pred,
            DType::F16 | DType::Bf16 => Class::B16,
            DType::F32 => Class::F32,
            DType::F64 => Class::F64,
            _ if dtype.size() == 8 => Class::B64,
            _ => Class::B32,
        }
    }

    pub fn suffix(self) -> &'static str {
        [".pred", ".b16", ".b32", ".b64", ".f32", ".f64"][self as usize]
    }

    pub fn prefix(self) -> &'static str {
        ["%p", "%h", "%r", "%rd", "%f", "%fd"][self as usize]
    }
}

/// The suffix for computing on `dtype`.
pub fn suffix(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool | DType::Void => ".pred",
        DType::I8 => ".s8",
        DType::I16 => ".s16",
        DType::I32 => ".s32",
        DType::I64 | DType::Index => ".s64",
        DType::U8 => ".u8",
        DType::U16 => ".u16",
        DType::U32 => ".u32",
        DType::U64 => ".u64",
        DType::F16 => ".f16",
        DType::Bf16 => ".bf16",
        DType::F32 => ".f32",
        DType::F64 => ".f64",
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Register {
    pub class: Class,
    pub number: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operand {
    Register(Register),
    Constant(Scalar),
}

impl From<Register> for Operand {
    fn from(register: Register) -> Operand {
        Operand::Register(register)
    }
}

/// Something with a spelling in PTX.
pub trait Piece {
    fn push_to(&self, text: &mut String);
}

/// Appends the pieces to a `String`.
macro_rules! push {
    ($text:expr, $($piece:expr),+) => {{
        let text: &mut String = &mut $text;
        $($crate::ptx::syntax::Piece::push_to(&$piece, text);)+
    }};
}

/// Appends an instruction to a function's body: the pieces of its name, then its operands.
macro_rules! emit {
    ($function:expr, [$($name:expr),+] $(, $first:expr $(, $operand:expr)*)?) => {
        push!($function.body.text, "    ", $($name,)+ $(" ", $first, $(", ", $operand,)*)? ";\n")
    };
}

impl Piece for &str {
    #[inline]
    fn push_to(&self, text: &mut String) {
        text.push_str(self);
    }
}

impl Piece for i64 {
    fn push_to(&self, text: &mut String) {
        text.push_str(self.format_into(&mut core::fmt::NumBuffer::new()));
    }
}

impl Piece for usize {
    fn push_to(&self, text: &mut String) {
        (*self as i64).push_to(text);
    }
}

impl Piece for Register {
    fn push_to(&self, text: &mut String) {
        push!(*text, self.class.prefix(), self.number as usize);
    }
}

impl Piece for Operand {
    fn push_to(&self, text: &mut String) {
        let Scalar { dtype, bits } = match *self {
            Operand::Register(register) => return register.push_to(text),
            Operand::Constant(value) => value,
        };
        match dtype {
            DType::F32 => push_digits(text, "0f", bits, 8),
            DType::F64 => push_digits(text, "0d", bits, 16),
            DType::F16 | DType::Bf16 => Hex(bits, 4).push_to(text),
            DType::U64 | DType::I64 if (bits as i64).unsigned_abs() >> 32 != 0 => Hex(bits, 16).push_to(text),
            _ => (bits as i64).push_to(text),
        }
    }
}

/// An integer with this many hexadecimal digits.
pub struct Hex(pub u64, pub u32);

impl Piece for Hex {
    fn push_to(&self, text: &mut String) {
        push_digits(text, "0x", self.0, self.1);
    }
}

fn push_digits(text: &mut String, prefix: &str, bits: u64, digits: u32) {
    text.push_str(prefix);
    text.extend((0..digits).rev().map(|digit| char::from(b"0123456789abcdef"[(bits >> (4 * digit)) as usize & 15])));
}

/// `[base+offset]`.
pub struct Address<Base>(pub Base, pub i64);

impl<Base: Piece> Piece for Address<Base> {
    fn push_to(&self, text: &mut String) {
        match self.1 {
            0 => push!(*text, "[", self.0, "]"),
            offset => push!(*text, "[", self.0, "+", offset, "]"),
        }
    }
}

/// The registers with commas between them.
pub struct List<'a, T>(pub &'a [T]);

impl<T: Piece> Piece for List<'_, T> {
    fn push_to(&self, text: &mut String) {
        for (position, piece) in self.0.iter().enumerate() {
            push!(*text, if position == 0 { "" } else { ", " }, *piece);
        }
    }
}

/// One register, or several in braces.
pub struct Vector<'a, T>(pub &'a [T]);

impl<T: Piece> Piece for Vector<'_, T> {
    fn push_to(&self, text: &mut String) {
        match self.0 {
            [only] => only.push_to(text),
            all => push!(*text, "{", List(all), "}"),
        }
    }
}

/// The prefix of an instruction that runs only where a predicate holds, if there is one.
#[derive(Clone, Copy)]
pub struct Guard(pub Option<Register>);

impl Piece for Guard {
    fn push_to(&self, text: &mut String) {
        if let Some(predicate) = self.0 {
            push!(*text, "@", predicate, " ");
        }
    }
}

#[derive(Clone, Copy)]
pub struct Label(pub &'static str, pub usize);

impl Piece for Label {
    fn push_to(&self, text: &mut String) {
        push!(*text, self.0, self.1);
    }
}
