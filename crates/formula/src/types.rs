//! Types, and NumPy 2's rules for combining them.

use miniptx_ir::DType;

/// An element type. A weak one belongs to a plain number, and gives way to any array's type of the same kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Type {
    pub dtype: DType,
    pub weak: bool,
}

impl Type {
    pub const BOOL: Type = Type::strong(DType::Bool);
    pub const INT: Type = Type { dtype: DType::I64, weak: true };
    pub const FLOAT: Type = Type { dtype: DType::F64, weak: true };

    pub const fn strong(dtype: DType) -> Type {
        Type { dtype, weak: false }
    }

    pub fn with(self, dtype: DType) -> Type {
        Type { dtype, ..self }
    }

    pub fn is_bool(self) -> bool {
        self.dtype == DType::Bool
    }

    pub fn is_float(self) -> bool {
        self.dtype.is_float()
    }

    /// The type in which values of both types meet.
    pub fn promote(self, other: Type) -> Type {
        if self.weak == other.weak {
            return self.with(promote(self.dtype, other.dtype));
        }
        let (weak, strong) = if self.weak { (self, other) } else { (other, self) };
        let kind = |ty: Type| (ty.is_float(), !ty.is_bool());
        if kind(weak) > kind(strong) { Type::strong(weak.dtype) } else { strong }
    }

    /// The type of a float function's result.
    pub fn floating(self) -> Type {
        match self.dtype.size() {
            _ if self.is_float() => self,
            _ if self.weak => Type::FLOAT,
            ..=2 => self.with(DType::F32),
            _ => self.with(DType::F64),
        }
    }

    /// The type of a quotient or a mean.
    pub fn fractional(self) -> Type {
        if self.is_float() { self } else { self.with(DType::F64) }
    }

    /// The type of arithmetic that has no meaning on `bool`.
    pub fn numeric(self) -> Type {
        match self {
            _ if !self.is_bool() => self,
            Type { weak: true, .. } => Type::INT,
            _ => self.with(DType::I8),
        }
    }

    /// The type of a sum or a product of elements.
    pub fn accumulated(self) -> Type {
        if self.is_float() { self } else { self.with(DType::int(8, !self.dtype.is_unsigned())) }
    }
}

impl std::fmt::Display for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Type::INT => f.write_str("int"),
            Type::FLOAT => f.write_str("float"),
            _ => self.dtype.fmt(f),
        }
    }
}

fn promote(a: DType, b: DType) -> DType {
    let (a, b) = if kind(a) <= kind(b) { (a, b) } else { (b, a) };
    match (kind(a), kind(b)) {
        _ if a == b => a,
        (Kind::Bool, _) => b,
        (Kind::Float, _) if a.size() == b.size() => DType::F32,
        (low, high) if low == high => std::cmp::max_by_key(a, b, |dtype| dtype.size()),
        _ if a.size() < b.size() => b,
        (Kind::Unsigned, Kind::Signed) if a.size() < 8 => DType::int(2 * a.size(), true),
        _ if a.size() == 2 => DType::F32,
        _ => DType::F64,
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Bool,
    Unsigned,
    Signed,
    Float,
}

fn kind(dtype: DType) -> Kind {
    match dtype {
        DType::Bool => Kind::Bool,
        _ if dtype.is_unsigned() => Kind::Unsigned,
        _ if dtype.is_signed() => Kind::Signed,
        _ => Kind::Float,
    }
}

/// Which conversions from a result's type to its `out`'s are allowed, as in NumPy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Casting {
    No,
    Equiv,
    Safe,
    #[default]
    SameKind,
    Unsafe,
}

impl Casting {
    pub(crate) fn allows(self, from: Type, to: DType) -> bool {
        let is_safe = from.promote(Type::strong(to)).dtype == to;
        match self {
            Casting::No | Casting::Equiv => from.dtype == to,
            Casting::Safe => is_safe,
            Casting::SameKind => is_safe || kind(from.dtype) <= kind(to),
            Casting::Unsafe => true,
        }
    }
}

pub(crate) const TYPE_NAMES: [(&[&str], Type); 15] = [
    (&["bool", "bool_"], Type::BOOL),
    (&["i8", "int8"], Type::strong(DType::I8)),
    (&["i16", "int16"], Type::strong(DType::I16)),
    (&["i32", "int32", "intc"], Type::strong(DType::I32)),
    (&["i64", "int64", "intp", "int_"], Type::strong(DType::I64)),
    (&["u8", "uint8", "ubyte"], Type::strong(DType::U8)),
    (&["u16", "uint16"], Type::strong(DType::U16)),
    (&["u32", "uint32"], Type::strong(DType::U32)),
    (&["u64", "uint64", "uintp", "uint"], Type::strong(DType::U64)),
    (&["f16", "float16", "half"], Type::strong(DType::F16)),
    (&["bf16", "bfloat16"], Type::strong(DType::Bf16)),
    (&["f32", "float32", "single"], Type::strong(DType::F32)),
    (&["f64", "float64", "double"], Type::strong(DType::F64)),
    (&["int"], Type::INT),
    (&["float"], Type::FLOAT),
];

pub(crate) fn named_type(name: &str) -> Option<Type> {
    TYPE_NAMES.iter().find(|(names, _)| names.contains(&name)).map(|&(_, ty)| ty)
}

/// The letter of NumPy's `dtype.kind`.
pub(crate) fn kind_letter(dtype: DType) -> &'static str {
    ["b", "u", "i", "f"][kind(dtype) as usize]
}

/// The type that NumPy spells as a kind and a count of bytes, like `"f4"`.
pub(crate) fn coded_type(code: &str) -> Option<Type> {
    let code = match code.trim_start_matches(['<', '=', '|']) {
        "e" => "f2",
        "f" => "f4",
        "d" => "f8",
        "?" => "b1",
        code => code,
    };
    let has_code = |&dtype: &DType| dtype != DType::Bf16 && code == format!("{}{}", kind_letter(dtype), dtype.size());
    DType::ELEMENTS.into_iter().find(has_code).map(Type::strong)
}
