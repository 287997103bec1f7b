//! The syntax tree: nodes in arenas behind typed ids, so that no depth of nesting costs stack to drop.

use std::ops::{Index, Range};

use miniptx_ir::Span;
use num_bigint::BigInt;
use smallvec::SmallVec;

macro_rules! arena_ids {
    ($($(#[$doc:meta])* $id:ident in $arena:ident: $item:ty;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $id(pub u32);

        impl Index<$id> for Ast {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$arena[id.0 as usize]
            }
        }
    )*};
}

arena_ids! {
    /// An interned name.
    Symbol in names: Name;
    ExprId in expressions: Expr;
    StmtId in statements: Stmt;
    FunctionId in functions: Function;
    ClassId in classes: Class;
    ClauseId in clauses: Clause;
}

#[derive(Debug, Default)]
pub(crate) struct Ast {
    pub names: Vec<Name>,
    pub expressions: Vec<Expr>,
    pub statements: Vec<Stmt>,
    pub functions: Vec<Function>,
    pub classes: Vec<Class>,
    pub clauses: Vec<Clause>,
    pub top: Block,
    /// Each binding of a name at the top level, in the order of the text.
    pub top_bindings: Vec<Symbol>,
}

#[derive(Debug)]
pub(crate) struct Name {
    /// Its first spelling, without backticks.
    pub spelling: Span,
    /// From the first place where it is read to the last, if it is read.
    pub reads: Option<Span>,
}

#[derive(Debug)]
pub(crate) struct Expr {
    pub kind: ExprKind,
    pub span: Span,
    /// What an error or a trap here points at: the operator if there is one, or else all of it.
    pub mark: Span,
}

#[derive(Debug)]
pub(crate) enum ExprKind {
    Integer(BigInt),
    Float(f64),
    Bool(bool),
    String(Box<str>),
    None,
    Ellipsis,
    Name(Symbol),
    /// A name that can only be one of ours: `np.sin`, or the type in `x.astype(f32)`.
    Library(Library, Symbol),
    Unary(Unary, ExprId),
    Binary(Operator, ExprId, ExprId),
    /// Two or more comparisons in a chain.
    Compare(ExprId, Box<[Comparison]>),
    Conditional {
        then: ExprId,
        condition: ExprId,
        otherwise: ExprId,
    },
    Call(ExprId, Box<[Argument]>),
    Attribute(ExprId, Symbol),
    Subscript(ExprId, ExprId),
    Slice([Option<ExprId>; 3]),
    Tuple(Box<[ExprId]>),
    List(Box<[ExprId]>),
    /// `*items`, among arguments, items or targets.
    Starred(ExprId),
    /// `[element for ...]`, by its first clause.
    Comprehension(ClauseId),
    /// `(element for ...)`, likewise.
    Generator(ClauseId),
    Lambda(FunctionId),
}

/// One `for target in iterable if filter` of a comprehension. It is a scope for all its parts but the iterable.
#[derive(Debug)]
pub(crate) struct Clause {
    pub target: ExprId,
    pub iterable: ExprId,
    pub filters: Box<[ExprId]>,
    /// The element, or if another clause follows, its comprehension starred.
    pub element: ExprId,
    pub bindings: Vec<Symbol>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Library {
    NumPy,
    Math,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
pub(crate) enum Unary {
    #[strum(to_string = "-")]
    Negate,
    #[strum(to_string = "+")]
    Plus,
    #[strum(to_string = "~")]
    Invert,
    #[strum(to_string = "not")]
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operator {
    Or,
    And,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Equal,
    NotEqual,
    Is,
    IsNot,
    In,
    NotIn,
    BitOr,
    BitXor,
    BitAnd,
    ShiftLeft,
    ShiftRight,
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    MatMul,
    Power,
}

/// How tightly an operator binds, loosest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Precedence {
    Conditional,
    Or,
    And,
    Not,
    Comparison,
    BitOr,
    BitXor,
    BitAnd,
    Shift,
    Sum,
    Product,
    Sign,
    Power,
}

impl Operator {
    fn syntax(self) -> (&'static str, Precedence) {
        match self {
            Self::Or => ("or", Precedence::Or),
            Self::And => ("and", Precedence::And),
            Self::Less => ("<", Precedence::Comparison),
            Self::LessEqual => ("<=", Precedence::Comparison),
            Self::Greater => (">", Precedence::Comparison),
            Self::GreaterEqual => (">=", Precedence::Comparison),
            Self::Equal => ("==", Precedence::Comparison),
            Self::NotEqual => ("!=", Precedence::Comparison),
            Self::Is => ("is", Precedence::Comparison),
            Self::IsNot => ("is not", Precedence::Comparison),
            Self::In => ("in", Precedence::Comparison),
            Self::NotIn => ("not in", Precedence::Comparison),
            Self::BitOr => ("|", Precedence::BitOr),
            Self::BitXor => ("^", Precedence::BitXor),
            Self::BitAnd => ("&", Precedence::BitAnd),
            Self::ShiftLeft => ("<<", Precedence::Shift),
            Self::ShiftRight => (">>", Precedence::Shift),
            Self::Add => ("+", Precedence::Sum),
            Self::Subtract => ("-", Precedence::Sum),
            Self::Multiply => ("*", Precedence::Product),
            Self::Divide => ("/", Precedence::Product),
            Self::FloorDivide => ("//", Precedence::Product),
            Self::Remainder => ("%", Precedence::Product),
            Self::MatMul => ("@", Precedence::Product),
            Self::Power => ("**", Precedence::Power),
        }
    }

    pub fn precedence(self) -> Precedence {
        self.syntax().1
    }
}

impl std::fmt::Display for Operator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.syntax().0)
    }
}

#[derive(Debug)]
pub(crate) struct Comparison {
    pub operator: Operator,
    pub mark: Span,
    pub right: ExprId,
}

#[derive(Debug)]
pub(crate) struct Argument {
    pub keyword: Option<Symbol>,
    pub value: ExprId,
}

pub(crate) type Block = Box<[StmtId]>;

#[derive(Debug)]
pub(crate) struct Stmt {
    pub kind: StmtKind,
    pub span: Span,
    /// The names it binds, as positions in its scope's list of bindings.
    pub binds: Range<usize>,
}

impl Stmt {
    /// What an error or a trap here points at: a loop's keyword, or else all of it.
    pub fn mark(&self) -> Span {
        let keyword = match self.kind {
            StmtKind::While(..) => "while",
            StmtKind::For { .. } => "for",
            _ => return self.span,
        };
        Span { start: self.span.start, end: self.span.start + keyword.len() as u32 }
    }
}

#[derive(Debug)]
pub(crate) enum StmtKind {
    Expression(ExprId),
    /// `a = b, c = value`. A target is a name or a tuple of targets. `a += b` is `a = a + b`.
    Assign(SmallVec<ExprId, 2>, ExprId),
    Def(Symbol, FunctionId),
    Class(ClassId),
    Return(Option<ExprId>),
    /// The `if` and each `elif`, then the `else`.
    If(Box<[(ExprId, Block)]>, Block),
    For {
        target: ExprId,
        iterable: ExprId,
        body: Block,
    },
    While(ExprId, Block),
    Break,
    Continue,
    Assert(ExprId, Option<Box<str>>),
}

/// A `def`, or a `lambda` as a function whose body is one `return`.
#[derive(Debug)]
pub(crate) struct Function {
    pub span: Span,
    pub parameters: Box<[Parameter]>,
    pub returns: Option<ExprId>,
    pub body: Block,
    /// Its parameters, then each binding in its body.
    pub bindings: Vec<Symbol>,
}

#[derive(Debug)]
pub(crate) struct Parameter {
    pub name: Symbol,
    pub span: Span,
    pub annotation: Option<ExprId>,
    pub default: Option<ExprId>,
    pub passing: Passing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Passing {
    Either,
    KeywordOnly,
    /// A tuple of all the positional arguments that are left.
    Rest,
}

/// A `NamedTuple` record.
#[derive(Debug)]
pub(crate) struct Class {
    pub name: Symbol,
    pub fields: Box<[Parameter]>,
    pub methods: Box<[(Symbol, FunctionId)]>,
}

impl Ast {
    /// The operands of an expression, in the order of the text. What lies in a scope of its own is not among them.
    pub fn operands(&self, id: ExprId) -> SmallVec<ExprId, 4> {
        use ExprKind::*;
        match &self[id].kind {
            Integer(_) | Float(_) | Bool(_) | String(_) | None | Ellipsis | Name(_) | Library(..) => SmallVec::new(),
            Unary(_, operand) | Attribute(operand, _) | Starred(operand) => SmallVec::from(&[*operand]),
            Comprehension(clause) | Generator(clause) => SmallVec::from(&[self[*clause].iterable]),
            Binary(_, left, right) | Subscript(left, right) => SmallVec::from(&[*left, *right]),
            Compare(first, rest) => std::iter::once(*first).chain(rest.iter().map(|next| next.right)).collect(),
            Conditional { then, condition, otherwise } => SmallVec::from(&[*then, *condition, *otherwise]),
            Call(callee, rest) => std::iter::once(*callee).chain(rest.iter().map(|next| next.value)).collect(),
            Slice(bounds) => bounds.iter().flatten().copied().collect(),
            Tuple(items) | List(items) => SmallVec::from(&items[..]),
            Lambda(function) => self[*function].parameters.iter().filter_map(|parameter| parameter.default).collect(),
        }
    }
}
