//! The variables that go around a loop: their types, shapes and intervals, which grow until the body keeps them.

use miniptx_ir::{DType, Id, Ids, Interval, Op};

use crate::build::{Array, Builder, Goal, holder};
use crate::diagnostic::{Code, Diagnostic, Result};
use crate::types::Type;
use crate::value::Value;

/// What holds for one array of a variable at the start of every iteration.
#[derive(Clone, PartialEq)]
pub(super) struct Form {
    pub ty: Type,
    pub shape: Ids,
    /// Meaningful for integers only.
    pub interval: Interval,
}

impl Form {
    /// The first guess for a variable that starts as `initial`.
    fn new(builder: &Builder, initial: &Array, ty: Type, shape: Ids) -> Form {
        let mut form = Form { ty, shape, interval: Interval::of(ty.dtype) };
        if ty.dtype.is_int() && !initial.ty.is_bool() && !builder.interval(initial.node).within(form.interval) {
            form.interval = Interval::of(Goal { wrapping: false, ..builder.goal(ty, &[initial.node]) }.limit());
        }
        form
    }

    fn goal(&self) -> Goal {
        let is_unsigned = self.ty.dtype == DType::U64 || self.interval.hi > i64::MAX.into();
        Goal { dtype: if is_unsigned { DType::U64 } else { DType::I64 }, wrapping: false }
    }

    /// The type in which a kernel holds it.
    pub fn storage(&self) -> DType {
        holder(self.interval).filter(|_| self.ty.dtype.is_int()).unwrap_or(self.ty.dtype.widened())
    }

    pub fn store(&self, builder: &mut Builder, x: &Array) -> Result<Id> {
        let mut node = builder.convert(x, self.ty)?;
        if self.ty.dtype.is_int() {
            node = builder.fit(node, self.goal());
        }
        Ok(builder.cast(node, self.storage()))
    }

    /// The array that a stored `node` stands for.
    pub fn load(&self, builder: &mut Builder, node: Id) -> Array {
        let node = if self.ty.dtype.is_int() {
            builder.assume(node, self.interval)
        } else {
            builder.cast(node, self.ty.dtype)
        };
        Array { node, ty: self.ty, shape: self.shape.clone() }
    }

    /// The variable with this `number` of the loop that counts with `range`.
    pub fn carried(&self, builder: &mut Builder, number: usize, range: Id, initial: Id) -> Id {
        let (dtype, mut sources) = (self.storage(), Ids::from(&[range, initial]));
        if dtype.is_int() && self.interval != Interval::of(dtype) {
            sources.extend([self.interval.lo, self.interval.hi].map(|end| builder.int(dtype, end)));
        }
        builder.program.graph.intern(Op::Carried(number as u32), dtype, &sources)
    }

    /// Stands for the variable while the body is lowered, before it is known which kind of loop this will be. Like
    /// the value in either kind, it varies along all its axes.
    pub fn placeholder(&self, builder: &mut Builder, number: usize, range: Id) -> Id {
        let zero = builder.index(0);
        let position = builder.program.graph.position(&self.shape);
        let anywhere = position.into_iter().fold(zero, |sum, index| builder.binary(Op::Add, sum, index));
        let anywhere = builder.cast(anywhere, self.storage());
        self.carried(builder, number, range, anywhere)
    }
}

/// A named or hidden variable of a loop.
#[derive(Clone)]
pub(super) struct Variable {
    pub initial: Value,
    /// One for each array in `initial`.
    pub forms: Vec<Form>,
    /// Whether the body may read what the previous iteration left. If not, it sees `initial`'s absence or constant.
    pub is_read: bool,
}

impl Variable {
    pub fn new(builder: &Builder, initial: Value, is_read: bool) -> Variable {
        let forms = initial.arrays().iter().map(|x| Form::new(builder, x, x.ty, x.shape.clone())).collect();
        Variable { initial, forms, is_read }
    }

    /// Grows the structure, types and shapes to hold `next`, and aligns `next` with them. Returns whether they grew.
    pub fn admit(&mut self, builder: &mut Builder, next: &mut Value, name: &str) -> bool {
        if matches!(self.initial, Value::Invalid(_)) {
            return false;
        }
        self.try_to_admit(builder, next).unwrap_or_else(|error| {
            let message = format!("{name} changes around this loop: {}", error.message);
            let mend = "give it the same structure and shape before the loop as the body leaves it with";
            let error = Diagnostic::new(Code::Loop, builder.place(), message).with_mend(mend);
            (self.initial, self.forms) = (Value::Invalid(error), Vec::new());
            true
        })
    }

    fn try_to_admit(&mut self, builder: &mut Builder, next: &mut Value) -> Result<bool> {
        let [initial, aligned] = builder.align(&self.initial, next)?;
        *next = aligned;
        let mut grew = initial != self.initial;
        if grew {
            *self = Variable::new(builder, initial, self.is_read);
        }
        for ((form, initial), next) in self.forms.iter_mut().zip(self.initial.arrays()).zip(next.arrays()) {
            let (ty, shape) = (form.ty.promote(next.ty), builder.joint_shape(&form.shape, &next.shape)?);
            if ty != form.ty || shape != form.shape {
                (*form, grew) = (Form::new(builder, &initial, ty, shape), true);
            }
        }
        Ok(grew)
    }
}

/// One integer of a loop, as an iteration found and left it.
pub(super) struct Progress {
    pub initial: Id,
    /// The placeholder, if the body could read it.
    pub start: Option<Id>,
    pub next: Id,
    /// The most iterations that the loop can make.
    pub iterations: i128,
}

impl Progress {
    /// The values that it can start an iteration with, given that it started this one within its form's interval.
    /// Without `is_proof` it is a guess, which a body lowered under it has to confirm.
    fn reach(&self, builder: &Builder, is_proof: bool) -> Interval {
        let initial = builder.interval(self.initial);
        let direct = initial.hull(builder.interval(self.next));
        let walk = self.start.map(|start| Walk { builder, start, is_proof, fuel: 256 });
        let Some(change) = walk.and_then(|mut walk| walk.change(self.next)) else { return direct };
        let total = Interval::apply(Op::Mul, Interval::new(0, self.iterations), change);
        Interval::apply(Op::Add, initial, total).clamp(direct)
    }

    /// Widens the form's interval if the body can leave it, and returns whether it did.
    pub fn widen(&self, builder: &Builder, form: &mut Form) -> bool {
        let limit = Interval::of(form.goal().limit());
        let reach = self.reach(builder, true).clamp(limit);
        let leaves = !reach.within(form.interval);
        if leaves {
            form.interval = limit;
        }
        leaves
    }

    /// Narrows the form's interval if that spares the body checks or wide arithmetic, and returns whether it did.
    pub fn narrow(&self, builder: &Builder, form: &mut Form) -> bool {
        let reach = self.reach(builder, false).clamp(form.interval);
        let is_worth_it = reach.magnitude() < form.interval.magnitude() / 2 || reach.lo >= 0 && form.interval.lo < 0;
        if is_worth_it {
            form.interval = reach;
        }
        is_worth_it
    }
}

/// Looks for a counter: a variable to which each iteration only adds.
struct Walk<'b> {
    builder: &'b Builder,
    start: Id,
    is_proof: bool,
    fuel: u32,
}

impl Walk<'_> {
    /// What `node` exceeds the start by.
    fn change(&mut self, node: Id) -> Option<Interval> {
        let (builder, graph) = (self.builder, self.builder.graph());
        if node <= self.start {
            return (node == self.start).then_some(Interval::point(0));
        }
        self.fuel = self.fuel.checked_sub(1)?;
        let is_exact =
            |value: Interval| graph.dtype(node).is_int() && (!self.is_proof || value.fits(graph.dtype(node)));
        match (graph.op(node), graph.sources(node)) {
            (Op::Check(_) | Op::Named(_), &[x, ..]) => self.change(x),
            (Op::Cast, &[x]) if is_exact(builder.interval(x)) => self.change(x),
            (Op::Select, &[_, a, b]) => Some(self.change(a)?.hull(self.change(b)?)),
            (op @ (Op::Add | Op::Sub), &[a, b]) => {
                let (of_a, of_b) = (builder.interval(a), builder.interval(b));
                if !is_exact(Interval::apply(op, of_a, of_b)) {
                    return None;
                }
                let through_first = self.change(a).map(|change| Interval::apply(op, change, of_b));
                through_first.or_else(|| {
                    (op == Op::Add).then(|| self.change(b))?.map(|change| Interval::apply(op, change, of_a))
                })
            }
            _ => None,
        }
    }
}
