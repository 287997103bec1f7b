//! Loops. The body is lowered on placeholders until its variables' types settle; only then is it known whether each
//! element can run the loop alone, or whole arrays have to go around it together.

use miniptx_ir::{DType, Graph, Id, Ids, Interval, Op, Span, Symbol as CallSymbol};
use rustc_hash::FxHashSet;

use super::Lowering;
use super::carried::{Form, Progress, Variable};
use super::flow::{Condition, Flow, PARTS, Part, State};
use crate::build::{Array, Builder, Look, holder};
use crate::diagnostic::{Code, Diagnostic, Result};
use crate::sequence::{Counted, MAX_UNROLLED};
use crate::syntax::ast::{ExprId, Stmt, StmtId, Symbol};
use crate::types::Type;
use crate::value::{GroupKind, Value};

/// Narrowing lowers a body once more, which doubles with each loop around it.
const MAX_NARROWED_DEPTH: u32 = 4;

/// Each loop costs time for every loop around it. Python itself allows 20.
const MAX_DEPTH: u32 = 100;

/// A loop inside an endless recursion would be tried twice at every level, so only the first few levels retry.
const MAX_RETRIED_CALLS: usize = 3;

pub(super) enum Header {
    While(ExprId),
    Counted {
        target: ExprId,
        items: Counted,
        count: Array,
    },
    /// Over a tuple, whose items may have nothing in common. It is always unrolled.
    Listed {
        target: ExprId,
        items: Vec<Value>,
    },
}

impl Header {
    pub fn over(target: ExprId, items: &Value, builder: &mut Builder) -> Result<Header> {
        match items.sequence() {
            Some(items) => Ok(Header::Listed { target, items: items.into() }),
            None => builder.counted(items).map(|(items, count)| Header::Counted { target, items, count }),
        }
    }
}

/// A loop whose variables are being settled.
pub(super) struct Draft<'l> {
    pub header: &'l Header,
    body: &'l [StmtId],
    pub span: Span,
    pub names: &'l [Symbol],
    /// The parts of the flow, then the names.
    pub variables: Vec<Variable>,
    /// The most iterations. It is fixed: an element with fewer has a condition that says so.
    pub extent: Id,
    /// What the body left when it was first lowered, and how often it has been since.
    pub first_next: Vec<Value>,
    pub revisions: i128,
    /// Whether the iterations count toward a limit that other loops share.
    counts_steps: bool,
}

/// The body, lowered once.
pub(super) struct Iteration {
    pub range: Id,
    /// For each variable that is read, the placeholder of each of its arrays.
    pub starts: Vec<Vec<Id>>,
    pub condition: Array,
    pub has_steps_left: Array,
    pub next: Vec<Value>,
    /// How many steps and crossings there were before it.
    pub first_step: usize,
    pub first_crossing: usize,
    reads_partials: bool,
}

impl Iteration {
    /// Whether all elements leave the loop together.
    pub fn is_uniform(&self, draft: &Draft) -> bool {
        self.condition.rank() == 0
            && draft.variables[Part::Stopped as usize].forms.iter().all(|form| form.shape.is_empty())
    }
}

impl Lowering<'_> {
    pub(super) fn loop_statement(&mut self, statement: &Stmt, header: &Header, body: &[StmtId]) -> Result<()> {
        let names = self.bound_names(statement.binds.clone())?;
        let span = statement.mark();
        let is_spelled_out = match header {
            Header::Counted { count, .. } => count.rank() == 0 && self.builder.size_is(count.node, 0),
            _ => matches!(header, Header::Listed { .. }),
        };
        if is_spelled_out {
            return self.unroll(header, body, &names, span).map(drop);
        }
        let (before, context, wrapping) = (self.capture(&names), self.context, self.builder.wrapping);
        let (conditions, marks) = (self.conditions.len(), self.marks());
        let Err(error) = self.real_loop(statement, header, body, &names, span) else {
            // Their last values have names too, so that the loop is over before a debugger stops at a later line.
            if self.keeps_names {
                self.builder.move_to(span);
                names.iter().for_each(|&name| self.bind(name, self.lookup(name).clone()));
            }
            return Ok(());
        };
        // A body that needs its counter as a constant, or changes a shape, can still be written out.
        let may_help = [Code::NotConstant, Code::Loop, Code::Branches, Code::UnboundName].map(|code| error.is(code));
        let may_end_recursion = error.is(Code::Recursion) && context.calls < MAX_RETRIED_CALLS;
        if !may_help.contains(&true) && !may_end_recursion {
            return Err(error);
        }
        (self.context, self.builder.wrapping) = (context, wrapping);
        self.conditions.truncate(conditions);
        self.discard(marks);
        self.restore(&names, before);
        if self.unroll(header, body, &names, span)? { Ok(()) } else { Err(error) }
    }

    pub(super) fn marks(&self) -> [usize; 3] {
        [self.steps.len(), self.builder.crossings.len(), self.builder.program.buffers.len()]
    }

    /// Forgets what was lowered since `marks`.
    pub(super) fn discard(&mut self, [steps, crossings, buffers]: [usize; 3]) {
        self.steps.truncate(steps);
        self.builder.crossings.truncate(crossings);
        // Dead nodes still name these buffers, so their numbers stay taken.
        let empty = Ids::from([self.builder.index(0)]);
        self.builder.program.buffers[buffers..].iter_mut().for_each(|buffer| buffer.shape = empty.clone());
    }

    /// Lowers each iteration by itself. Returns false if their number is not fixed, or is too large.
    fn unroll(&mut self, header: &Header, body: &[StmtId], names: &[Symbol], span: Span) -> Result<bool> {
        let count = match header {
            Header::While(_) => MAX_UNROLLED as usize,
            Header::Listed { items, .. } => items.len(),
            Header::Counted { count, .. } => match self.builder.constant(&count.clone().into(), "the count") {
                Ok(count @ ..=MAX_UNROLLED) => count as usize,
                _ => return Ok(false),
            },
        };
        let mut forks = Vec::new();
        for position in 0.. {
            match header {
                Header::While(test) => match self.expression(*test).and_then(|value| self.condition(&value))? {
                    Condition::Known(false) => break,
                    Condition::Known(true) if position < count => {}
                    _ => return Ok(false),
                },
                _ if position == count => break,
                Header::Listed { target, items } => self.assign_to(*target, items[position].clone())?,
                Header::Counted { target, items, .. } => {
                    let position = self.builder.integer_constant(position as i128);
                    let item = self.builder.counted_item(items, position)?;
                    self.assign_to(*target, item)?;
                }
            }
            self.block(body)?;
            self.flow[Part::Left] = self.flow[Part::Stopped].clone();
            if !self.carry_on(&mut forks, |_| Ok(names.into()), span)? {
                break;
            }
        }
        self.join_all(forks)?;
        self.flow.leave(Part::Stopped, &self.flow.flag(Part::Returned));
        Ok(true)
    }

    fn real_loop(
        &mut self,
        statement: &Stmt,
        header: &Header,
        body: &[StmtId],
        names: &[Symbol],
        span: Span,
    ) -> Result<()> {
        let (before, marks) = (self.capture(names), self.marks());
        self.builder.move_to(span);
        if self.context.loops >= MAX_DEPTH {
            let message = format!("the formula passes the limit of {MAX_DEPTH} loops inside one another");
            let is_recursion = self.context.calls >= MAX_DEPTH as usize / 2;
            return Err(self.builder.error(if is_recursion { Code::Recursion } else { Code::TooDeep }, message));
        }
        let counts_steps = before.flow[Part::Steps] != Value::Unbound;
        let steps = if counts_steps { before.flow[Part::Steps].clone() } else { self.builder.weak_int(0).into() };
        let hidden =
            Flow::new(steps).0.into_iter().enumerate().map(|(part, value)| (value, part == Part::Steps as usize));
        let named = before.variables.iter().map(|value| (value.clone(), *value != Value::Unbound));
        let variables =
            hidden.chain(named).map(|(value, is_read)| Variable::new(&self.builder, value, is_read)).collect();
        let extent = self.extent(header);
        let mut draft =
            Draft { header, body, span, names, variables, extent, first_next: Vec::new(), revisions: 0, counts_steps };

        let (mut may_narrow, mut first_shapes) = (self.context.loops < MAX_NARROWED_DEPTH, None);
        loop {
            let mut iteration = self.iterate(&mut draft)?;
            self.builder.move_to(span);
            let crossings = self.builder.crossings[iteration.first_crossing..].iter();
            let shapes: Vec<Ids> = crossings.map(|crossing| crossing.operand.shape.clone()).collect();
            let keeps_shapes = *first_shapes.get_or_insert_with(|| shapes.clone()) == shapes;
            let grew = self.grow(&mut draft, &mut iteration)?;
            match draft.first_next.is_empty() {
                true => draft.first_next = iteration.next.clone(),
                false => draft.revisions += 1,
            }
            // Growing further might never end, as when each iteration adds an axis.
            if !keeps_shapes && iteration.is_uniform(&draft) {
                return Err(shape_changes(span));
            }
            if !grew {
                let is_whole = self.needs_whole_arrays(&draft, &iteration)?;
                let steps = &mut draft.variables[Part::Steps as usize];
                if is_whole && steps.initial != Value::Unbound {
                    // The host counts these iterations, so the loops within share no limit with it.
                    let was_counting = std::mem::take(&mut draft.counts_steps);
                    *steps = Variable::new(&self.builder, Value::Unbound, false);
                    (iteration.starts[Part::Steps as usize], iteration.next[Part::Steps as usize]) =
                        (Vec::new(), Value::Unbound);
                    if was_counting {
                        self.discard(marks);
                        continue;
                    }
                }
                if !(std::mem::take(&mut may_narrow)
                    && self.for_each_integer(&mut draft, &iteration, Progress::narrow)?)
                {
                    self.check_loop(statement, &draft, &iteration, &before)?;
                    return self.close(statement, draft, iteration, before, is_whole);
                }
            }
            self.discard(marks);
        }
    }

    /// The limit on `while` iterations, in the narrowest type that its class allows.
    fn max_steps(&mut self) -> Id {
        let limit = self.builder.node(Op::Param(CallSymbol::MaxSteps), DType::U64, &[]);
        self.bounded(limit)
    }

    /// The fixed `count`, in a form whose interval every later pass can see.
    fn bounded(&mut self, count: Id) -> Id {
        let most = self.builder.classify(count).hi.min(i64::MAX as i128 - 1);
        let (count, dtype) = (
            self.builder.with_int(Op::Min, count, most),
            if most <= i32::MAX.into() { DType::I32 } else { DType::I64 },
        );
        let count = self.builder.with_int(Op::Max, count, 0);
        self.builder.cast(count, dtype)
    }

    fn extent(&mut self, header: &Header) -> Id {
        let Header::Counted { count, .. } = header else { return self.max_steps() };
        let most = self.builder.integer_constant(self.builder.interval(count.node).hi);
        self.bounded(if self.builder.is_fixed(count.node) { count.node } else { most })
    }

    fn iterate(&mut self, draft: &mut Draft) -> Result<Iteration> {
        let (outer, partial_reads) = (self.context, self.partial_reads);
        let [first_step, first_crossing, _] = self.marks();
        let range = self.builder.program.graph.fresh_range(draft.extent);
        let most_steps = self.max_steps_if(draft);
        let (mut starts, mut values, mut number) = (Vec::new(), Vec::new(), 0..);
        for variable in &draft.variables {
            self.spend(variable.initial.weight())?;
            let builder = &mut self.builder;
            let forms = || variable.forms.iter().filter(|_| variable.is_read);
            let nodes: Vec<Id> =
                forms().zip(&mut number).map(|(form, k)| form.placeholder(builder, k, range)).collect();
            values
                .push(variable.initial.refill(&mut forms().zip(&nodes).map(|(form, &node)| form.load(builder, node))));
            starts.push(nodes);
        }
        // What the body cannot read starts as it did before the loop.
        let variables = values.split_off(PARTS).into_iter().zip(&draft.variables[PARTS..]);
        let variables =
            variables.map(|(value, variable)| if variable.is_read { value } else { Value::Unbound }).collect();
        let steps = values.swap_remove(Part::Steps as usize);
        self.restore(draft.names, State { flow: Flow::new(steps), variables });
        self.context.loops += 1;
        self.context.first_condition = self.conditions.len();

        let condition = self.enter_iteration(draft, range)?;
        let mut has_steps_left = Array::flag(true);
        if let (Header::While(_), true, Value::Array(steps)) =
            (draft.header, draft.counts_steps, self.flow[Part::Steps].clone())
        {
            let dtype = holder(self.builder.interval(most_steps)).unwrap_or(DType::I64);
            has_steps_left = steps.with(self.builder.modular(Op::Lt, steps.node, most_steps, dtype), Type::BOOL);
            let one = self.builder.int(dtype, 1);
            self.flow[Part::Steps] =
                steps.with(self.builder.modular(Op::Add, steps.node, one, dtype), Type::INT).into();
        }
        self.conditions.push(condition.clone());
        self.block(draft.body)?;
        self.conditions.pop();
        self.context = outer;

        let State { flow, variables } = self.capture(draft.names);
        let (next, reads_partials) =
            (flow.0.into_iter().chain(variables).collect(), self.partial_reads != partial_reads);
        Ok(Iteration { range, starts, condition, has_steps_left, next, first_step, first_crossing, reads_partials })
    }

    /// The limit on steps, which also bounds their count. A loop that counts none needs neither.
    fn max_steps_if(&mut self, draft: &mut Draft) -> Id {
        let most = if draft.counts_steps { self.max_steps() } else { self.builder.integer_constant(0) };
        for form in &mut draft.variables[Part::Steps as usize].forms {
            form.interval = Interval::new(0, self.builder.interval(most).hi.max(1));
        }
        most
    }

    /// Sets a `for` loop's target, and returns the condition on which the iteration runs.
    fn enter_iteration(&mut self, draft: &Draft, range: Id) -> Result<Array> {
        match draft.header {
            Header::While(test) => {
                let condition = self.expression(*test)?;
                self.move_to(*test);
                Ok(Array { ty: Type::BOOL, ..self.builder.condition(&condition)? })
            }
            Header::Counted { target, items, count } => {
                self.builder.move_to(draft.span);
                let is_fixed = self.builder.is_fixed(count.node);
                if is_fixed {
                    let limit = self.builder.as_index(count.node);
                    self.builder.assume_below(range, limit);
                }
                let item = self.builder.counted_item(items, range)?;
                self.assign_to(*target, item)?;
                let goes_on =
                    if is_fixed { Graph::TRUE } else { self.builder.compare_integers(Op::Lt, range, count.node) };
                Ok(count.with(goes_on, Type::BOOL))
            }
            Header::Listed { .. } => Ok(Array::flag(false)),
        }
    }

    /// Grows the variables to hold what `iteration` left. Returns whether the body has to be lowered again.
    fn grow(&mut self, draft: &mut Draft, iteration: &mut Iteration) -> Result<bool> {
        let steps = Part::Steps as usize;
        let spent_steps =
            iteration.next[steps].arrays().iter().map(|x| x.node).ne(iteration.starts[steps].iter().copied());
        let mut again = spent_steps && !std::mem::replace(&mut draft.counts_steps, true);
        for (position, (variable, next)) in draft.variables.iter_mut().zip(&mut iteration.next).enumerate() {
            let name = position.checked_sub(PARTS).map(|position| self.spelling(draft.names[position]));
            // An iteration that leaves a new variable alone keeps the one before's.
            let is_kept = iteration.reads_partials || next.items_of(GroupKind::Partial).is_some();
            if name.is_some() && is_kept && !std::mem::replace(&mut variable.is_read, true) {
                again = true;
            }
            let name = name.map_or("the result".into(), |name| format!("`{name}`"));
            again |= variable.admit(&mut self.builder, next, &name) && variable.is_read;
        }
        Ok(again || self.for_each_integer(draft, iteration, Progress::widen)?)
    }

    /// Lets `change` see each integer's form. Returns whether it changed one that the body reads.
    fn for_each_integer(
        &mut self,
        draft: &mut Draft,
        iteration: &Iteration,
        change: fn(&Progress, &Builder, &mut Form) -> bool,
    ) -> Result<bool> {
        let (mut changed, iterations) = (false, self.builder.interval(draft.extent).hi);
        for (position, variable) in
            draft.variables.iter_mut().enumerate().filter(|&(part, _)| part != Part::Steps as usize)
        {
            let arrays = variable.initial.arrays().into_iter().zip(iteration.next[position].arrays());
            for (number, (form, (initial, next))) in variable.forms.iter_mut().zip(arrays).enumerate() {
                if form.ty.dtype.is_int() {
                    let (initial, next) =
                        (self.builder.convert(&initial, form.ty)?, self.builder.convert(&next, form.ty)?);
                    let start = iteration.starts[position].get(number).copied();
                    changed |=
                        change(&Progress { initial, start, next, iterations }, &self.builder, form) && variable.is_read;
                }
            }
        }
        Ok(changed)
    }

    /// Whether the body looks across the elements of what the loop changes, so that they must all keep in step.
    fn needs_whole_arrays(&mut self, draft: &Draft, iteration: &Iteration) -> Result<bool> {
        let forms = draft
            .variables
            .iter()
            .zip(&iteration.starts)
            .flat_map(|(variable, starts)| variable.forms.iter().zip(starts));
        let arrays: FxHashSet<Id> = forms.filter(|(form, _)| !form.shape.is_empty()).map(|(_, &start)| start).collect();
        let graph = self.builder.graph();
        let (crossings, mut seen) = (&self.builder.crossings[iteration.first_crossing..], FxHashSet::default());
        let mut reached = |root: Id| {
            let nodes = graph.post_order(&[root], |id| !seen.contains(&id) && varies_with(graph, id, iteration.range));
            seen.extend(nodes.iter().copied());
            nodes
        };
        let mut reading = crossings.iter().filter(|crossing| crossing.look != Look::Measures);
        let culprit = reading.find(|crossing| reached(crossing.operand.node).iter().any(|id| arrays.contains(id)));
        let must = culprit.is_some() || self.steps.len() > iteration.first_step;
        let is_uniform = iteration.is_uniform(draft);
        if must && !is_uniform {
            let message = "a loop that reduces or slices its variables needs one condition for all elements";
            return Err(Diagnostic::new(Code::Loop, culprit.map_or(draft.span, |crossing| crossing.span), message)
                .with_mend("reduce the condition, as in `while any(error > tolerance)`"));
        }
        let reduces = || {
            crossings.iter().any(|crossing| {
                crossing.look == Look::Reduces && varies_with(graph, crossing.operand.node, iteration.range)
            })
        };
        Ok(must || (is_uniform && reduces()))
    }
}

/// Whether `node` depends on the iteration of the loop that counts with `range`.
pub(super) fn varies_with(graph: &Graph, node: Id, range: Id) -> bool {
    graph.free_loops(node).iter().any(|&name| Op::Range(name) == graph.op(range))
}

pub(super) fn shape_changes(span: Span) -> Diagnostic {
    Diagnostic::new(Code::Loop, span, "a variable's shape changes around a loop that cannot be written out")
        .with_mend("give it its full shape before the loop, as with `zeros_like(x)`, and keep that shape")
}
