//! Tokens and trees as text.

use std::borrow::Cow;
use std::fmt::Write;

use miniptx_ir::Span;

use super::ast::{Ast, Block, Clause, ExprId, ExprKind, FunctionId, Parameter, StmtId, StmtKind, Symbol};
use super::lexer::{Kind, text_at, tokenize};
use crate::diagnostic::Result;

/// Deeper nodes are indented no further, which keeps the text linear in the size of the tree.
const MAX_INDENT: usize = 40;

/// Each token's kind and place.
pub fn tokens(source: &str) -> Result<Vec<(&'static str, Span)>> {
    Ok(tokenize(source)?.into_iter().map(|token| (token.kind.into(), token.span)).collect())
}

/// One token a line: its byte range, its kind and its text.
pub fn print_tokens(source: &str) -> Result<String> {
    let mut out = String::new();
    for token in tokenize(source)? {
        let (kind, range) = (<&str>::from(token.kind), format!("{}..{}", token.span.start, token.span.end));
        _ = match token.kind {
            Kind::Newline | Kind::Indent | Kind::Dedent | Kind::End => writeln!(out, "{range:<9} {kind}"),
            _ => writeln!(out, "{range:<9} {kind}({})", text_at(source, token.span)),
        };
    }
    Ok(out)
}

/// Draws a forest, one node a line, with children indented under their parent. `expand` gives a node's label and
/// children, and is called in the order of the lines.
pub fn print_tree<N, L: std::fmt::Display>(roots: Vec<N>, mut expand: impl FnMut(N) -> (L, Vec<N>)) -> String {
    let mut out = String::new();
    let mut pending: Vec<(N, usize)> = roots.into_iter().rev().map(|root| (root, 0)).collect();
    while let Some((node, depth)) = pending.pop() {
        let (label, children) = expand(node);
        _ = writeln!(out, "{:indent$}{label}", "", indent = 2 * depth.min(MAX_INDENT));
        pending.extend(children.into_iter().rev().map(|child| (child, depth + 1)));
    }
    out
}

pub(crate) fn print_ast(ast: &Ast, source: &str) -> String {
    let printer = Printer { ast, source };
    print_tree(statements(&ast.top), |item| printer.item(item))
}

/// A node of the syntax tree. Its children are the lines after it that are one deeper.
#[derive(Clone, Debug)]
pub struct TreeLine {
    pub depth: usize,
    /// Like `Binary(*)`.
    pub label: Cow<'static, str>,
    /// All its text. A line that only groups others has none.
    pub span: Span,
    /// The span of the graph's nodes that it makes, such as its operator.
    pub mark: Span,
}

pub(crate) fn tree_lines(ast: &Ast, source: &str) -> Vec<TreeLine> {
    let (printer, mut lines) = (Printer { ast, source }, Vec::new());
    let mut pending: Vec<(Item, usize)> = statements(&ast.top).into_iter().rev().map(|root| (root, 0)).collect();
    while let Some((item, depth)) = pending.pop() {
        let ((span, mark), (label, children)) = (printer.place(&item), printer.item(item));
        lines.push(TreeLine { depth, label, span, mark });
        pending.extend(children.into_iter().rev().map(|child| (child, depth + 1)));
    }
    lines
}

enum Item {
    Expr(ExprId),
    Stmt(StmtId),
    Group(Label, Vec<Item>),
}

type Label = Cow<'static, str>;

fn statements(block: &Block) -> Vec<Item> {
    block.iter().map(|&id| Item::Stmt(id)).collect()
}

fn expressions(ids: impl IntoIterator<Item = ExprId>) -> Vec<Item> {
    ids.into_iter().map(Item::Expr).collect()
}

struct Printer<'a> {
    ast: &'a Ast,
    source: &'a str,
}

impl Printer<'_> {
    fn item(&self, item: Item) -> (Label, Vec<Item>) {
        match item {
            Item::Expr(id) => self.expression(id),
            Item::Stmt(id) => self.statement(id),
            Item::Group(label, children) => (label, children),
        }
    }

    /// The span and the mark.
    fn place(&self, item: &Item) -> (Span, Span) {
        match *item {
            Item::Expr(id) => (self.ast[id].span, self.ast[id].mark),
            Item::Stmt(id) => match self.ast[id].kind {
                StmtKind::Expression(value) => self.place(&Item::Expr(value)),
                _ => (self.ast[id].span, self.ast[id].mark()),
            },
            Item::Group(..) => Default::default(),
        }
    }

    fn named(&self, kind: &str, name: Symbol) -> Label {
        format!("{kind}({})", text_at(self.source, self.ast[name].spelling)).into()
    }

    fn expression(&self, id: ExprId) -> (Label, Vec<Item>) {
        let text = text_at(self.source, self.ast[id].span);
        let label = match &self.ast[id].kind {
            ExprKind::Integer(_) | ExprKind::Float(_) => format!("Number({text})").into(),
            ExprKind::Bool(_) => format!("Bool({text})").into(),
            ExprKind::String(string) => format!("String({string:?})").into(),
            ExprKind::None => "None".into(),
            ExprKind::Ellipsis => "Ellipsis".into(),
            ExprKind::Name(name) => self.named("Variable", *name),
            ExprKind::Library(_, name) => self.named("Builtin", *name),
            ExprKind::Unary(operator, _) => format!("Unary({operator})").into(),
            ExprKind::Binary(operator, ..) => format!("Binary({operator})").into(),
            ExprKind::Compare(_, rest) => {
                let operators: Vec<_> = rest.iter().map(|next| next.operator.to_string()).collect();
                format!("Compare({})", operators.join(", ")).into()
            }
            ExprKind::Conditional { then, condition, otherwise } => {
                return ("Conditional".into(), expressions([*condition, *then, *otherwise]));
            }
            ExprKind::Call(callee, arguments) => {
                let arguments = arguments.iter().map(|argument| match argument.keyword {
                    Some(name) => Item::Group(self.named("Keyword", name), expressions([argument.value])),
                    None => Item::Expr(argument.value),
                });
                return match self.ast[*callee].kind {
                    ExprKind::Name(name) | ExprKind::Library(_, name) => {
                        (self.named("Call", name), arguments.collect())
                    }
                    _ => ("Call".into(), std::iter::once(Item::Expr(*callee)).chain(arguments).collect()),
                };
            }
            ExprKind::Attribute(_, name) => self.named("Attribute", *name),
            ExprKind::Subscript(..) => "Subscript".into(),
            ExprKind::Slice(bounds) => {
                let item = |bound: Option<ExprId>| bound.map_or(Item::Group("None".into(), Vec::new()), Item::Expr);
                return ("Slice".into(), bounds.map(item).into());
            }
            ExprKind::Tuple(_) => "Tuple".into(),
            ExprKind::List(_) => "List".into(),
            ExprKind::Starred(_) => "Starred".into(),
            kind @ &(ExprKind::Comprehension(clause) | ExprKind::Generator(clause)) => {
                let label = if matches!(kind, ExprKind::Generator(_)) { "Generator" } else { "Comprehension" };
                let Clause { target, iterable, ref filters, element, .. } = self.ast[clause];
                let filters = filters.iter().map(|&filter| Item::Group("If".into(), expressions([filter])));
                let parts = expressions([target, iterable]).into_iter().chain(filters).chain([Item::Expr(element)]);
                return (label.into(), parts.collect());
            }
            ExprKind::Lambda(function) => return ("Lambda".into(), self.function(*function)),
        };
        (label, expressions(self.ast.operands(id)))
    }

    fn statement(&self, id: StmtId) -> (Label, Vec<Item>) {
        let group = |label: &'static str, block| Item::Group(label.into(), statements(block));
        match &self.ast[id].kind {
            StmtKind::Expression(value) => self.expression(*value),
            StmtKind::Assign(targets, value) => match (&targets[..], &self.ast[targets[0]].kind) {
                ([_], ExprKind::Name(name)) => (self.named("Assign", *name), expressions([*value])),
                _ => ("Assign".into(), expressions(targets.iter().copied().chain([*value]))),
            },
            StmtKind::Def(name, function) => (self.named("Def", *name), self.function(*function)),
            StmtKind::Class(class) => {
                let class = &self.ast[*class];
                let methods =
                    class.methods.iter().map(|&(name, id)| Item::Group(self.named("Def", name), self.function(id)));
                (self.named("Class", class.name), self.parameters("Field", &class.fields).chain(methods).collect())
            }
            StmtKind::Return(value) => ("Return".into(), expressions(*value)),
            StmtKind::If(arms, otherwise) => {
                let arms = arms.iter().flat_map(|(condition, block)| [Item::Expr(*condition), group("Then", block)]);
                ("If".into(), arms.chain((!otherwise.is_empty()).then(|| group("Else", otherwise))).collect())
            }
            StmtKind::For { target, iterable, body } => {
                ("For".into(), vec![Item::Expr(*target), Item::Expr(*iterable), group("Body", body)])
            }
            StmtKind::While(condition, body) => ("While".into(), vec![Item::Expr(*condition), group("Body", body)]),
            StmtKind::Break => ("Break".into(), Vec::new()),
            StmtKind::Continue => ("Continue".into(), Vec::new()),
            StmtKind::Assert(condition, None) => ("Assert".into(), expressions([*condition])),
            StmtKind::Assert(condition, Some(why)) => (format!("Assert({why:?})").into(), expressions([*condition])),
        }
    }

    fn function(&self, id: FunctionId) -> Vec<Item> {
        self.parameters("Parameter", &self.ast[id].parameters).chain(statements(&self.ast[id].body)).collect()
    }

    fn parameters(&self, kind: &str, parameters: &[Parameter]) -> impl Iterator<Item = Item> {
        parameters.iter().map(move |next| Item::Group(self.named(kind, next.name), expressions(next.default)))
    }
}
