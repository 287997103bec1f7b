//! C's expressions, types and literals.

use std::fmt;

use miniptx_ir::{DType, Interval, Scalar};

/// How tightly an expression holds together, loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Binding {
    Choice,
    Logic,
    Comparison,
    Bits,
    Sum,
    Product,
    Prefix,
    Atom,
}

#[derive(Clone)]
pub(super) struct Expr {
    pub text: String,
    binding: Binding,
    /// The operator, if the expression is made by one between two operands.
    operator: &'static str,
    /// Whether C sees an `int` here although the node's type is 64 bits wide.
    pub is_narrower: bool,
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Expr {
    fn new(text: String, binding: Binding) -> Expr {
        Expr { text, binding, operator: "", is_narrower: false }
    }

    pub fn atom(text: impl Into<String>) -> Expr {
        Expr::new(text.into(), Binding::Atom)
    }

    pub fn call(function: &str, arguments: &[Expr]) -> Expr {
        let arguments: Vec<&str> = arguments.iter().map(|argument| &argument.text[..]).collect();
        Expr::atom(format!("{function}({})", arguments.join(", ")))
    }

    fn within(&self, least: Binding) -> String {
        if self.binding < least { format!("({self})") } else { self.text.clone() }
    }

    pub fn prefix(&self, operator: &str) -> Expr {
        // `- -x` must not become `--x`.
        let least = if operator == "-" && self.text.starts_with('-') { Binding::Atom } else { Binding::Prefix };
        Expr::new(format!("{operator}{}", self.within(least)), Binding::Prefix)
    }

    pub fn cast(&self, dtype: DType) -> Expr {
        self.prefix(&format!("({})", type_name(dtype)))
    }

    /// With parentheses where C needs them, and where its precedences are known to surprise.
    pub fn infix(&self, operator: &'static str, right: &Expr) -> Expr {
        let (binding, operands) = match operator {
            "*" | "/" | "%" => (Binding::Product, Binding::Prefix),
            "+" | "-" => (Binding::Sum, Binding::Product),
            "&" | "|" | "^" | "<<" | ">>" => (Binding::Bits, Binding::Prefix),
            "&&" | "||" => (Binding::Logic, Binding::Comparison),
            _ => (Binding::Comparison, Binding::Sum),
        };
        let continues = self.binding == binding
            && (binding >= Binding::Sum || binding != Binding::Comparison && self.operator == operator);
        // `!a != b` is what it seems, but compilers doubt that.
        let is_doubted = binding == Binding::Comparison && self.text.starts_with('!');
        let left = self.within(if continues {
            binding
        } else if is_doubted {
            Binding::Atom
        } else {
            operands
        });
        let regroups = binding == Binding::Logic && right.operator == operator;
        let right = right.within(if regroups { binding } else { operands });
        Expr { operator, ..Expr::new(format!("{left} {operator} {right}"), binding) }
    }

    pub fn choose(&self, chosen: &Expr, otherwise: &Expr) -> Expr {
        let text = format!("{} ? {} : {otherwise}", self.within(Binding::Logic), chosen.within(Binding::Logic));
        Expr { is_narrower: chosen.is_narrower && otherwise.is_narrower, ..Expr::new(text, Binding::Choice) }
    }

    pub fn subscript(&self, index: &Expr) -> Expr {
        Expr::atom(format!("{}[{index}]", self.within(Binding::Atom)))
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
    }

    pub fn literal(value: Scalar) -> Expr {
        let (dtype, float) = (value.dtype, value.to_f64());
        let text = match (dtype, value.to_int()) {
            (DType::Bool, _) => value.to_string(),
            (DType::F16 | DType::Bf16, _) => format!("{:#06x}", value.bits),
            (DType::U32, Some(int)) => format!("{int}u"),
            (DType::U64, Some(int)) => format!("UINT64_C({int})"),
            (_, Some(int)) if int == i32::MIN.into() => "INT32_MIN".into(),
            (_, Some(int)) if int == i64::MIN.into() => "INT64_MIN".into(),
            (_, Some(int)) => int.to_string(),
            _ if float.is_finite() => format!("{value}{}", if dtype == DType::F32 { "f" } else { "" }),
            _ => {
                let sign = if float.is_sign_negative() { "-" } else { "" };
                let cast = if dtype == DType::F64 { "(double)" } else { "" };
                format!("{sign}{cast}{}", if float.is_nan() { "NAN" } else { "INFINITY" })
            }
        };
        let binding = if text.starts_with(['-', '(']) { Binding::Prefix } else { Binding::Atom };
        let is_narrower = matches!(dtype, DType::I64 | DType::Index)
            && value.to_int().is_some_and(|int| Interval::point(int).fits(DType::I32));
        Expr { is_narrower, ..Expr::new(text, binding) }
    }
}

/// The 16-bit floats are kept as their bits.
pub(super) fn type_name(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool => "bool",
        DType::I8 => "int8_t",
        DType::I16 => "int16_t",
        DType::I32 => "int32_t",
        DType::I64 | DType::Index => "int64_t",
        DType::U8 => "uint8_t",
        DType::U16 | DType::F16 | DType::Bf16 => "uint16_t",
        DType::U32 => "uint32_t",
        DType::U64 => "uint64_t",
        DType::F32 => "float",
        DType::F64 => "double",
        DType::Void => "void",
    }
}
