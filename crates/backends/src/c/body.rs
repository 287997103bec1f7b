//! Instructions as statements.

use miniptx_ir::{BufferId, DType, Graph, Id, Inst, Op, Plan, Routine, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use super::arithmetic;
use super::expression::{Expr, type_name};
use super::file::{File, Function};
use super::uses::Uses;

/// A longer expression gets a variable even if it is used once.
const LONGEST_INLINE: usize = 64;

/// What C calls a buffer, and the type that this points to.
#[derive(Clone)]
pub(super) struct Pointer {
    pub name: String,
    pub dtype: DType,
}

/// Prints one kernel, routine or list of invariants into a function.
pub(super) struct Body<'a> {
    pub graph: &'a Graph,
    pub file: &'a mut File,
    pub function: &'a mut Function,
    /// The nodes that the surroundings define, and then those printed so far.
    pub values: FxHashMap<Id, Expr>,
    members: FxHashMap<(Id, u32), Expr>,
}

impl<'a> Body<'a> {
    pub fn new(graph: &'a Graph, file: &'a mut File, function: &'a mut Function) -> Body<'a> {
        Body { graph, file, function, values: FxHashMap::default(), members: FxHashMap::default() }
    }

    /// Prints `block`, and gives an expression for each of `results` that may be used once.
    pub fn print(&mut self, block: &[Inst], results: &[Id]) -> Vec<Expr> {
        self.block(block, &Uses::new(self.graph, block, results));
        self.all(results)
    }

    /// Defines a function for a routine, unless the file has one.
    pub fn define(plan: &Plan, file: &mut File, routine: &Routine) {
        let graph = &plan.graph;
        if file.routines.contains_key(&routine.node) {
            return;
        }
        let (callee, mut function) = (format!("routine{}", file.routines.len() + 1), Function::routine_of(plan));
        let mut body = Body::new(graph, file, &mut function);
        let parameters =
            (0..).zip(&routine.arguments).map(|(k, &dtype): (u32, _)| format!("{} a{k}", type_name(dtype)));
        let parameters: Vec<String> = parameters.collect();
        let results = body.print(&routine.body, &routine.results);
        let result_type = if let [only] = routine.results[..] {
            function.line(format!("return {};", results[0]));
            type_name(graph.dtype(only)).to_owned()
        } else {
            let members = routine.results.iter().enumerate();
            let members: String = members.map(|(k, &id)| format!("{} r{k}; ", type_name(graph.dtype(id)))).collect();
            let results: Vec<String> = results.into_iter().map(|result| result.text).collect();
            file.definitions.push(format!("struct {callee} {{ {members}}};"));
            function.line(format!("return (struct {callee}){{{}}};", results.join(", ")));
            format!("struct {callee}")
        };
        file.definitions.push(function.finish(&format!("static {result_type} {callee}"), &parameters));
        file.routines.insert(routine.node, (callee, result_type));
    }

    fn value(&self, id: Id) -> Expr {
        match (self.graph.as_const(id), self.graph.op(id)) {
            (Some(constant), _) => Expr::literal(constant),
            (_, Op::Arg(number)) => Expr::atom(format!("a{number}")),
            _ => self.values[&id].clone(),
        }
    }

    fn all(&self, ids: &[Id]) -> Vec<Expr> {
        ids.iter().filter(|&&id| self.graph.dtype(id) != DType::Void).map(|&id| self.value(id)).collect()
    }

    fn declare(&mut self, stem: &str, type_name: &str, value: &Expr) -> Expr {
        let name = self.function.names.numbered(stem);
        self.function.line(format!("{type_name} {name} = {value};"));
        Expr::atom(name)
    }

    fn block(&mut self, block: &[Inst], uses: &Uses) {
        let outer_span = self.move_to(Span::default());
        for inst in block {
            let (graph, node) = (self.graph, inst.node());
            // With debug info, each of the user's operations is a statement. Positions are not theirs, and what is
            // hoisted would stop a debugger before the lines above it have run.
            let is_hoisted = || graph.is_invariant(node) && !matches!(graph.op(node), Op::Named(_));
            let is_users = self.function.debug.is_some() && graph.dtype(node) != DType::Index && !is_hoisted();
            let span = if is_users { graph.span_of(node) } else { Span::default() };
            self.move_to(span);
            let value = match inst {
                Inst::Node(node) => self.node(*node),
                &Inst::Access { node, when } => self.access(node, when),
                Inst::Loop { node, head, body } => self.repeat(*node, head, body, uses),
                Inst::If { node, arms } => self.branch(*node, arms, uses),
            };
            let Some(value) = value.filter(|_| !uses.is_unused(node)) else { continue };
            let is_short = span == Span::default() && uses.can_inline(node) && value.text.len() <= LONGEST_INLINE;
            // A loop's variables change only at the end of its body, so a name is as good as a copy.
            let is_a_name = value.text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte));
            let value = if is_short || is_a_name {
                value
            } else {
                self.declare("t", type_name(self.graph.dtype(node)), &value)
            };
            if let (Op::Named(number), Some(debug)) = (graph.op(node), &mut self.function.debug) {
                let variable = debug.variable(number, graph.dtype(node));
                self.function.line(format!("{variable} = {value};"));
            }
            self.values.insert(node, value);
        }
        self.move_to(outer_span);
    }

    /// Has the next lines come from `span`, and gives the one before.
    fn move_to(&mut self, span: Span) -> Span {
        self.function.debug.as_mut().map_or(span, |debug| std::mem::replace(&mut debug.span, span))
    }

    fn node(&mut self, id: Id) -> Option<Expr> {
        let (graph, sources) = (self.graph, self.graph.sources(id));
        match graph.op(id) {
            Op::Group | Op::Arg(_) => Some(self.value(id)),
            Op::Lane(_) => Some(Expr::atom("0").cast(graph.dtype(id))),
            Op::LaneCount => Some(Expr::atom("1").cast(graph.dtype(id))),
            Op::Named(_) => Some(self.value(sources[0])),
            Op::Barrier => None,
            Op::Get(member) => Some(self.members[&(sources[0], member)].clone()),
            Op::Call => {
                let (callee, result_type) = self.file.routines[&sources[0]].clone();
                let call = Expr::call(&callee, &self.all(&sources[1..]));
                if graph.dtype(id) != DType::Void {
                    return Some(call);
                }
                let (results, count) = (self.declare("t", &result_type, &call), graph.sources(sources[0]).len() as u32);
                let member = |k| if count == 1 { results.clone() } else { Expr::atom(format!("{results}.r{k}")) };
                self.members.extend((0..count).map(|k| ((id, k), member(k))));
                None
            }
            op => {
                self.file.multiplies |= op == Op::Mul && graph.dtype(id).is_float();
                let operands = self.all(sources);
                Some(arithmetic::expression(graph, &mut self.file.helpers, id, operands))
            }
        }
    }

    fn element(&self, buffer: BufferId, dtype: DType, index: Id) -> Expr {
        let pointer = &self.function.pointers[&buffer];
        let base = Expr::atom(&pointer.name);
        let is_alike =
            type_name(pointer.dtype) == type_name(dtype) || (pointer.dtype, dtype) == (DType::U8, DType::Bool);
        let base = if is_alike { base } else { base.prefix(&format!("({} *)", type_name(dtype))) };
        base.subscript(&self.value(index))
    }

    fn access(&mut self, node: Id, when: Option<Id>) -> Option<Expr> {
        let access = self.graph.access(node)?;
        let dtype = self.graph.dtype(access.value.unwrap_or(node));
        let (mut element, when) =
            (self.element(access.buffer, dtype, access.indices[0]), when.map(|id| self.value(id)));
        if let Some(value) = access.value {
            let guard = when.map_or(String::new(), |when| format!("if ({when}) "));
            self.function.line(format!("{guard}{element} = {};", self.value(value)));
            return None;
        }
        if dtype == DType::Bool && self.function.pointers[&access.buffer].dtype == DType::U8 {
            element = element.infix("!=", &Expr::atom("0"));
        }
        Some(when.map_or(element.clone(), |when| when.choose(&element, &Expr::atom("0"))))
    }

    fn repeat(&mut self, node: Id, head: &[Inst], body: &[Inst], uses: &Uses) -> Option<Expr> {
        let (graph, parts) = (self.graph, self.graph.loop_parts(node));
        let mut variables = Vec::new();
        for (number, &variable) in (0..).zip(parts.carried).filter(|&(_, &id)| graph.dtype(id) != DType::Void) {
            let name = self.declare("acc", type_name(graph.dtype(variable)), &self.value(graph.sources(variable)[1]));
            self.values.insert(variable, name.clone());
            self.members.insert((node, number), name.clone());
            variables.push((name, graph.dtype(variable)));
        }
        let counter = self.function.open_for(graph.dtype(parts.range), &self.value(parts.extent));
        self.values.insert(parts.range, Expr::atom(&counter));
        self.block(head, uses);
        if parts.proceed != Graph::TRUE {
            self.function.line(format!("if ({}) break;", self.value(parts.proceed).prefix("!")));
        }
        self.block(body, uses);
        let mut next = self.all(parts.next);
        let pairs = parts.carried.iter().zip(parts.next).filter(|&(&id, _)| graph.dtype(id) != DType::Void);
        let updates = pairs.map(|(&variable, &next)| {
            matches!(graph.op(next), Op::Add | Op::Sub | Op::Mul) && graph.sources(next)[0] == variable
        });
        // The variables change all at once.
        let mut changed = FxHashSet::default();
        for (value, (name, dtype)) in next.iter_mut().zip(&variables) {
            if value.words().any(|word| changed.contains(word)) {
                *value = self.declare("t", type_name(*dtype), value);
            }
            changed.insert(&name.text[..]);
        }
        for (((name, _), value), is_update) in variables.iter().zip(next).zip(updates) {
            let operation = value.text.strip_prefix(&format!("{name} ")).and_then(|rest| rest.split_once(' '));
            match operation.filter(|_| is_update) {
                Some((operator, operand)) => self.function.line(format!("{name} {operator}= {operand};")),
                None if name.text != value.text => self.function.line(format!("{name} = {value};")),
                None => {}
            }
        }
        self.function.close_for(&counter);
        None
    }

    fn branch(&mut self, node: Id, arms: &[Vec<Inst>; 2], uses: &Uses) -> Option<Expr> {
        let (graph, (condition, yields)) = (self.graph, self.graph.if_parts(node));
        let mut variables = Vec::new();
        for (number, &value) in (0..).zip(yields[0]).filter(|&(_, &id)| graph.dtype(id) != DType::Void) {
            let name = self.function.names.numbered("t");
            self.function.line(format!("{} {name};", type_name(graph.dtype(value))));
            self.members.insert((node, number), Expr::atom(&name));
            variables.push(name);
        }
        self.function.open(format!("if ({})", self.value(condition)));
        for (side, arm) in arms.iter().enumerate() {
            if side == 1 && !(arm.is_empty() && variables.is_empty()) {
                self.function.otherwise();
            }
            self.block(arm, uses);
            for (name, value) in variables.iter().zip(self.all(yields[side])) {
                self.function.line(format!("{name} = {value};"));
            }
        }
        self.function.close();
        None
    }
}
