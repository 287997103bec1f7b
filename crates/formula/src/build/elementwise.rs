//! Operators, casts and choices, element by element.

use miniptx_ir::{DType, Func, Graph, Id, Ids, Interval, Kind, Op};

use super::{Array, Builder, Division, Goal, Trap};
use crate::diagnostic::{Code, Result};
use crate::syntax::ast::{Operator, Unary};
use crate::types::Type;

/// The largest literal power of a float that is defined as multiplications.
const MAX_MULTIPLIED_POWER: f64 = 16.0;

/// Two values of one type that a condition chooses between, and the shape of the outcome.
pub(crate) struct Choice {
    sides: [Id; 2],
    ty: Type,
    shape: Ids,
}

impl Builder {
    fn is_oversize(&self, x: &Array) -> bool {
        !x.ty.is_float() && self.dtype(x.node).is_float()
    }

    /// The node of `x` as a value of `ty`, which `x`'s own type promotes to.
    pub fn convert(&mut self, x: &Array, ty: Type) -> Result<Id> {
        if !ty.dtype.is_int() {
            return Ok(self.cast(x.node, ty.dtype));
        }
        if self.is_oversize(x) {
            let error = self.error(Code::Overflow, "overflow: an integer here fits neither i64 nor u64");
            return Err(error.with_mend("make it a float, or cut it down with `% 2**64`"));
        }
        Ok(if x.ty.is_bool() { self.cast(x.node, DType::I32) } else { x.node })
    }

    /// [`Builder::convert`], in a type that has arithmetic.
    pub fn operand(&mut self, x: &Array, ty: Type) -> Result<Id> {
        let node = self.convert(x, ty)?;
        Ok(if ty.is_float() { self.cast(node, ty.dtype.widened()) } else { node })
    }

    pub fn goal(&self, ty: Type, operands: &[Id]) -> Goal {
        let needs_unsigned = ty.weak && operands.iter().any(|&x| self.interval(x).hi > i64::MAX.into());
        Goal { dtype: if needs_unsigned { DType::U64 } else { ty.dtype }, wrapping: self.wrapping }
    }

    /// Broadcasts the operands, converts them to `ty`, and rounds what `compute` makes of them to `result`.
    pub fn map<const N: usize>(
        &mut self,
        operands: [&Array; N],
        ty: Type,
        result: Type,
        compute: impl FnOnce(&mut Self, [Id; N]) -> Id,
    ) -> Result<Array> {
        let shape = self.common_shape(&operands)?;
        let mut nodes = [Graph::FALSE; N];
        for (node, x) in nodes.iter_mut().zip(operands) {
            *node = self.operand(x, ty)?;
        }
        let node = compute(self, nodes);
        Ok(Array { node: if result.is_float() { self.cast(node, result.dtype) } else { node }, ty: result, shape })
    }

    /// The type in which a float function of `operands` works.
    pub fn floating_type(operands: &[&Array]) -> Type {
        let types = || operands.iter().map(|x| x.ty);
        let common = types().reduce(Type::promote).unwrap_or(Type::FLOAT);
        match types().all(|ty| !ty.weak && !ty.is_float()) {
            true => types().map(Type::floating).reduce(Type::promote).unwrap_or(common),
            false => common.floating(),
        }
    }

    /// [`Builder::map`] for a function from floats to a float.
    pub fn map_floats<const N: usize>(
        &mut self,
        operands: [&Array; N],
        compute: impl FnOnce(&mut Self, [Id; N]) -> Id,
    ) -> Result<Array> {
        let ty = Self::floating_type(&operands);
        self.map(operands, ty, ty, compute)
    }

    pub fn math<const N: usize>(&mut self, function: Func, operands: [&Array; N]) -> Result<Array> {
        self.map_floats(operands, |b, nodes| b.math_node(function, &nodes))
    }

    pub fn truth(&mut self, x: &Array) -> Array {
        x.with(self.cast(x.node, DType::Bool), x.ty.with(DType::Bool))
    }

    /// `x` with the type that NumPy gives a plain number when it becomes an array.
    pub fn strengthen(&mut self, x: &Array) -> Result<Array> {
        let node = self.convert(x, x.ty)?;
        let dtype = if x.ty.dtype.is_int() { self.goal(x.ty, &[node]).dtype } else { x.ty.dtype };
        Ok(x.with(node, Type::strong(dtype)))
    }

    /// A cast. To `int` or `float`, a weak value stays weak.
    pub fn astype(&mut self, x: &Array, to: Type) -> Result<Array> {
        let ty = Type { dtype: to.dtype, weak: to.weak && x.ty.weak };
        let node = match (x.ty.is_float(), self.wrapping) {
            _ if ty.weak && ty == x.ty => return Ok(x.clone()),
            _ if !ty.dtype.is_int() => return Ok(x.with(self.cast(x.node, ty.dtype), ty)),
            (true, false) => return Ok(x.with(self.truncate(x.node, ty.dtype), ty)),
            (true, true) if ty.dtype == DType::U64 => {
                let float = self.operand(x, x.ty)?;
                let is_negative = self.with_int(Op::Lt, float, 0);
                let (signed, unsigned) = (self.truncate(float, DType::I64), self.truncate(float, DType::U64));
                let signed = self.cast(signed, DType::U64);
                self.select(is_negative, signed, unsigned)
            }
            (true, true) => self.truncate(x.node, DType::I64),
            (false, _) => self.convert(x, ty)?,
        };
        let goal = Goal { dtype: ty.dtype, wrapping: true };
        Ok(x.with(
            if self.wrapping { self.fit(node, goal) } else { self.narrow(node, ty.dtype, Trap::Cast(ty.dtype)) },
            ty,
        ))
    }

    pub fn apply_unary(&mut self, operator: Unary, x: &Array) -> Result<Array> {
        let goal = self.goal(x.ty, &[]);
        match operator {
            Unary::Plus => Ok(x.clone()),
            Unary::Negate if x.ty.is_bool() => Err(self
                .error(Code::Ambiguous, "`-` of a bool has two likely meanings")
                .with_mend("write `~x` for its opposite, or `-i32(x)` for 0 or -1")),
            Unary::Negate if x.ty.is_float() => self.map_floats([x], |b, [x]| b.unary(Op::Neg, x)),
            Unary::Negate => self.map([x], x.ty, x.ty, |b, [x]| b.negate(x, goal)),
            Unary::Invert if x.ty.is_float() => Err(self
                .error(Code::Type, format!("`~` needs integers or bools, not {}", x.ty))
                .with_mend("write `not`")),
            Unary::Invert if !x.ty.is_bool() => self.map([x], x.ty, x.ty, |b, [x]| b.invert(x, goal)),
            Unary::Invert | Unary::Not => {
                let truth = self.truth(x);
                Ok(truth.with(self.unary(Op::Not, truth.node), truth.ty))
            }
        }
    }

    /// Any binary operator but `is` and `in`. Here `and` and `or` are NumPy's `logical_and` and `logical_or`.
    pub fn apply(&mut self, operator: Operator, a: &Array, b: &Array) -> Result<Array> {
        let ty = a.ty.promote(b.ty);
        match operator {
            Operator::Less => self.compare(Op::Lt, a, b),
            Operator::LessEqual => self.compare(Op::Le, a, b),
            Operator::Greater => self.compare(Op::Lt, b, a),
            Operator::GreaterEqual => self.compare(Op::Le, b, a),
            Operator::Equal | Operator::Is | Operator::In => self.compare(Op::Eq, a, b),
            Operator::NotEqual | Operator::IsNot | Operator::NotIn => self.compare(Op::Ne, a, b),
            Operator::And => self.arithmetic(Op::And, a, b, ty.with(DType::Bool)),
            Operator::Or => self.arithmetic(Op::Or, a, b, ty.with(DType::Bool)),
            Operator::Add | Operator::Subtract if ty.is_bool() => {
                let logical = if operator == Operator::Add { "`a | b` for either" } else { "`a ^ b` for differing" };
                Err(self
                    .error(Code::Ambiguous, format!("`bool {operator} bool` has two likely meanings"))
                    .with_mend(format!("write {logical}, or cast to count: `i32(a) {operator} b`")))
            }
            Operator::Add => self.arithmetic(Op::Add, a, b, ty),
            Operator::Subtract => self.arithmetic(Op::Sub, a, b, ty),
            Operator::Multiply => self.arithmetic(if ty.is_bool() { Op::And } else { Op::Mul }, a, b, ty),
            Operator::Divide => self.arithmetic(Op::Div, a, b, ty.fractional()),
            Operator::FloorDivide => self.division(Division::Floor, Func::FloorDiv, a, b),
            Operator::Remainder => self.division(Division::Modulo, Func::Mod, a, b),
            Operator::Power if ty.is_float() => self.float_power(a, b, ty),
            Operator::Power => self.power_of_integer(a, b, ty.numeric()),
            Operator::MatMul => self.matmul(a, b),
            _ if ty.is_float() => {
                let error =
                    self.error(Code::Type, format!("`{operator}` has no meaning between {} and {}", a.ty, b.ty));
                Err(error.with_mend(match operator {
                    _ if !a.ty.is_float() && !b.ty.is_float() => "cast both to u64, or both to i64",
                    Operator::BitXor => "for a power, write `**`, as in `x**2`",
                    Operator::BitAnd | Operator::BitOr => "put comparisons in parentheses: `(a > 0) & (b > 0)`",
                    _ => "cast to an integer first, or multiply by a power of 2",
                }))
            }
            Operator::BitAnd => self.arithmetic(Op::And, a, b, ty),
            Operator::BitOr => self.arithmetic(Op::Or, a, b, ty),
            Operator::BitXor => self.arithmetic(Op::Xor, a, b, ty),
            Operator::ShiftLeft => self.map_integers(a, b, ty.numeric(), |s, a, b, goal| s.shift(Op::Shl, a, b, goal)),
            Operator::ShiftRight => self.map_integers(a, b, ty.numeric(), |s, a, b, goal| s.shift(Op::Shr, a, b, goal)),
        }
    }

    fn map_integers(
        &mut self,
        a: &Array,
        b: &Array,
        ty: Type,
        compute: impl FnOnce(&mut Self, Id, Id, Goal) -> Id,
    ) -> Result<Array> {
        self.map([a, b], ty, ty, |builder, [a, b]| {
            // Arithmetic among fixed numbers costs a kernel nothing, so it needs no class.
            if !(builder.is_fixed(a) && builder.is_fixed(b)) {
                builder.classify(a);
                builder.classify(b);
            }
            compute(builder, a, b, builder.goal(ty, &[a, b]))
        })
    }

    /// An op that the IR has for `ty`, or for its integers' low bits.
    pub fn arithmetic(&mut self, op: Op, a: &Array, b: &Array, ty: Type) -> Result<Array> {
        match op {
            Op::Min if ty.is_bool() => self.arithmetic(Op::And, a, b, ty),
            Op::Max if ty.is_bool() => self.arithmetic(Op::Or, a, b, ty),
            _ if !ty.dtype.is_int() => self.map([a, b], ty, ty, |builder, [a, b]| builder.binary(op, a, b)),
            Op::Min | Op::Max => self.map_integers(a, b, ty, |builder, a, b, goal| builder.extreme(op, a, b, goal)),
            _ => self.map_integers(a, b, ty, |builder, a, b, goal| builder.ring(op, a, b, goal)),
        }
    }

    pub fn compare(&mut self, op: Op, a: &Array, b: &Array) -> Result<Array> {
        let ty = a.ty.promote(b.ty);
        let result = ty.with(DType::Bool);
        if a.ty.is_float() || b.ty.is_float() {
            return self.map([a, b], ty, result, |builder, [a, b]| builder.binary(op, a, b));
        }
        if self.is_oversize(a) || self.is_oversize(b) {
            // Doubling takes the literal clear of all that a 64-bit integer can round to.
            let scales = [a, b].map(|x| if self.is_oversize(x) { 2 } else { 1 });
            return self.map([a, b], Type::FLOAT, result, |builder, nodes| {
                let [a, b] = [0, 1].map(|k| builder.with_int(Op::Mul, nodes[k], scales[k]));
                builder.binary(op, a, b)
            });
        }
        let compared = self.map_integers(a, b, Type::INT, |builder, a, b, _| builder.compare_integers(op, a, b))?;
        Ok(Array { ty: result, ..compared })
    }

    pub fn division(&mut self, kind: Division, of_floats: Func, a: &Array, b: &Array) -> Result<Array> {
        let ty = a.ty.promote(b.ty).numeric();
        if ty.is_float() {
            return self.map([a, b], ty, ty, |builder, nodes| builder.math_node(of_floats, &nodes));
        }
        self.map_integers(a, b, ty, |builder, a, b, goal| builder.divide(kind, a, b, goal, Trap::DivisionByZero))
    }

    fn power_of_integer(&mut self, base: &Array, exponent: &Array, ty: Type) -> Result<Array> {
        if ty.weak && self.is_fixed(exponent.node) {
            let count = self.convert(exponent, ty)?;
            let is_negative = self.is_negative(count);
            if self.program.decide(is_negative) {
                return self.float_power(base, exponent, Type::FLOAT);
            }
        }
        // As in `10**-k` for a loop's counter.
        if ty.weak
            && !self.is_fixed(exponent.node)
            && matches!(self.interval(exponent.node), Interval { lo: ..0, hi: ..=0 })
        {
            return self.float_power(base, exponent, Type::FLOAT);
        }
        self.map_integers(base, exponent, ty, Self::integer_power)
    }

    pub fn float_power(&mut self, base: &Array, exponent: &Array, ty: Type) -> Result<Array> {
        let literal = self.graph().as_const(exponent.node).filter(|_| exponent.ty.weak).map(|value| value.to_f64());
        self.map([base, exponent], ty, ty, |builder, [x, y]| match literal {
            Some(0.5) => builder.unary(Op::Sqrt, x),
            Some(n) if n.fract() == 0.0 && n.abs() <= MAX_MULTIPLIED_POWER => builder.multiplied_power(x, n as i32),
            _ => builder.math_node(Func::Pow, &[x, y]),
        })
    }

    fn multiplied_power(&mut self, x: Id, exponent: i32) -> Id {
        let (one, count) = (self.int(self.dtype(x), 1), exponent.unsigned_abs());
        let Some(top) = count.checked_ilog2() else { return self.tainted_by(one, x) };
        let power = (0..top).rev().fold(x, |power, position| {
            let square = self.binary(Op::Mul, power, power);
            if count >> position & 1 == 1 { self.binary(Op::Mul, square, x) } else { square }
        });
        if exponent < 0 { self.binary(Op::Div, one, power) } else { power }
    }

    pub fn prepare_choice(&mut self, condition: &Array, chosen: &Array, otherwise: &Array) -> Result<Choice> {
        let shape = self.common_shape(&[condition, chosen, otherwise])?;
        let ty = chosen.ty.promote(otherwise.ty);
        let mut sides = [self.convert(chosen, ty)?, self.convert(otherwise, ty)?];
        if ty.dtype.is_int() {
            sides = self.in_one_holder(sides[0], sides[1], Goal { wrapping: false, ..self.goal(ty, &sides) });
        }
        Ok(Choice { sides, ty, shape })
    }

    /// Whether `side` may hold a loop that is needed only where `condition` chooses it. Such a side goes under an
    /// `If`, or the other elements would run the loop for nothing, perhaps without end.
    pub fn needs_branch(&self, condition: Id, side: Id) -> bool {
        let has_loop = |node| self.graph().contains(node, Kind::Loop);
        has_loop(side)
            && self.graph().as_const(condition).is_none()
            && (self.latest_loop > condition || !has_loop(condition))
    }

    /// Makes several choices on one `bool` condition.
    pub fn choose_all(&mut self, condition: Id, choices: Vec<Choice>) -> Vec<Array> {
        let branches = choices.iter().flat_map(|choice| choice.sides).any(|side| self.needs_branch(condition, side));
        let mut nodes: Vec<Id> =
            choices.iter().map(|&Choice { sides: [a, b], .. }| self.select(condition, a, b)).collect();
        if branches {
            // An `If` varies along every axis that any of its values does, so each shape has its own.
            for group in super::shape::group_by_shape(choices.iter().map(|choice| &choice.shape)) {
                let [chosen, otherwise] =
                    [0, 1].map(|side| group.iter().map(|&k| choices[k].sides[side]).collect::<Ids>());
                for (&k, member) in group.iter().zip(self.program.graph.branch(condition, &chosen, &otherwise)) {
                    nodes[k] = self.assume(member, self.interval(nodes[k]));
                }
            }
        }
        choices.into_iter().zip(nodes).map(|(Choice { ty, shape, .. }, node)| Array { node, ty, shape }).collect()
    }

    pub fn choose(&mut self, condition: &Array, chosen: &Array, otherwise: &Array) -> Result<Array> {
        let condition = self.truth(condition);
        let choice = self.prepare_choice(&condition, chosen, otherwise)?;
        Ok(self.choose_all(condition.node, vec![choice]).remove(0))
    }
}
