//! Shorthands for making nodes.

use crate::{Approx, BufferId, CheckId, DType, Func, Graph, Id, Ids, Op, Reduction, Scalar};

/// A loop whose body is being built. [`Graph::close_loop`] finishes it.
#[derive(Clone, Debug)]
pub struct OpenLoop {
    /// The counter.
    pub range: Id,
    /// The variables, at the start of an iteration.
    pub carried: Ids,
}

macro_rules! unary {
    ($($name:ident $op:ident),*) => {$(
        #[doc = concat!("[`Op::", stringify!($op), "`].")]
        pub fn $name(&mut self, x: Id) -> Id {
            self.unary(Op::$op, x)
        }
    )*};
}

macro_rules! binary {
    ($($name:ident $op:ident),*) => {$(
        #[doc = concat!("[`Op::", stringify!($op), "`].")]
        pub fn $name(&mut self, a: Id, b: Id) -> Id {
            self.binary(Op::$op, a, b)
        }
    )*};
}

impl Graph {
    pub fn constant(&mut self, value: Scalar) -> Id {
        self.intern(Op::Const(value.bits), value.dtype, &[])
    }

    /// [`Scalar::int`] as a node.
    pub fn int(&mut self, dtype: DType, value: i128) -> Id {
        self.constant(Scalar::int(dtype, value))
    }

    /// [`Scalar::float`] as a node.
    pub fn float(&mut self, dtype: DType, value: f64) -> Id {
        self.constant(Scalar::float(dtype, value))
    }

    /// A constant size or position.
    pub fn index(&mut self, value: i64) -> Id {
        self.intern(Op::Const(value as u64), DType::Index, &[])
    }

    pub fn bool(value: bool) -> Id {
        if value { Graph::TRUE } else { Graph::FALSE }
    }

    pub fn unary(&mut self, op: Op, x: Id) -> Id {
        self.node(op, self.dtype(x), &[x])
    }

    pub fn binary(&mut self, op: Op, a: Id, b: Id) -> Id {
        self.node(op, if op.is_comparison() { DType::Bool } else { self.dtype(a) }, &[a, b])
    }

    /// `op` of `a` and the whole number `b`, in `a`'s type.
    pub fn with_int(&mut self, op: Op, a: Id, b: impl Into<i128>) -> Id {
        let b = self.int(self.dtype(a), b.into());
        self.binary(op, a, b)
    }

    unary!(neg Neg, not Not, abs Abs, sqrt Sqrt, floor Floor, ceil Ceil, trunc Trunc, rint Rint);
    binary!(add Add, sub Sub, mul Mul, div Div, rem Rem, min Min, max Max, and And, or Or, xor Xor);
    binary!(shl Shl, shr Shr, lt Lt, le Le, eq Eq, ne Ne);

    pub fn fma(&mut self, a: Id, b: Id, c: Id) -> Id {
        self.node(Op::Fma, self.dtype(a), &[a, b, c])
    }

    pub fn select(&mut self, condition: Id, chosen: Id, otherwise: Id) -> Id {
        self.node(Op::Select, self.dtype(chosen), &[condition, chosen, otherwise])
    }

    /// [`Op::Cast`], or `x` if it has that type.
    pub fn cast(&mut self, x: Id, dtype: DType) -> Id {
        if self.dtype(x) == dtype { x } else { self.node(Op::Cast, dtype, &[x]) }
    }

    /// [`Op::Bitcast`], or `x` if it has that type.
    pub fn bitcast(&mut self, x: Id, dtype: DType) -> Id {
        if self.dtype(x) == dtype { x } else { self.node(Op::Bitcast, dtype, &[x]) }
    }

    pub fn math(&mut self, function: Func, operands: &[Id]) -> Id {
        self.node(Op::Math(function), self.dtype(operands[0]), operands)
    }

    pub fn approx(&mut self, function: Approx, x: Id) -> Id {
        self.unary(Op::Approx(function), x)
    }

    /// The position along `axis`, numbered from the last. Along an axis of length 1 that is 0, which lets it broadcast.
    pub fn axis(&mut self, axis: u8, extent: Id) -> Id {
        if self.as_int(extent) == Some(1) { self.index(0) } else { self.node(Op::Axis(axis), DType::Index, &[extent]) }
    }

    /// The position within `shape`, first axis first: the indices that visit every element.
    pub fn position(&mut self, shape: &[Id]) -> Ids {
        shape.iter().zip((0..shape.len()).rev()).map(|(&extent, axis)| self.axis(axis as u8, extent)).collect()
    }

    /// `x[indices]`, first axis first as in NumPy.
    pub fn at(&mut self, x: Id, indices: &[Id]) -> Id {
        if self.free_axes(x).is_empty() && indices.iter().all(|&index| !self.contains(index, crate::Kind::Check)) {
            return x;
        }
        let sources: Ids = [x].into_iter().chain(indices.iter().rev().copied()).collect();
        self.node(Op::At, self.dtype(x), &sources)
    }

    /// The row-major offset of `indices` within `shape`.
    pub fn ravel(&mut self, indices: &[Id], shape: &[Id]) -> Id {
        let Some((&first, rest)) = indices.split_first() else { return self.index(0) };
        rest.iter().zip(&shape[1..]).fold(first, |offset, (&index, &extent)| {
            let scaled = self.mul(offset, extent);
            self.add(scaled, index)
        })
    }

    /// The indices of the row-major `offset` within `shape`.
    pub fn unravel(&mut self, mut offset: Id, shape: &[Id]) -> Ids {
        let mut indices = Ids::from_elem(offset, shape.len());
        for (axis, &extent) in shape.iter().enumerate().rev() {
            indices[axis] = if axis == 0 { offset } else { self.rem(offset, extent) };
            if axis > 0 {
                offset = self.div(offset, extent);
            }
        }
        indices
    }

    /// The number of elements in `shape`.
    pub fn product(&mut self, shape: &[Id]) -> Id {
        shape.iter().copied().reduce(|a, b| self.mul(a, b)).unwrap_or_else(|| self.index(1))
    }

    /// Folds `axis`, numbered from the last and `extent` long, out of one operand, or two for [`Reduction::Dot`].
    pub fn reduce(&mut self, reduction: Reduction, axis: u8, extent: Id, operands: &[Id]) -> Id {
        let dtype = match reduction {
            Reduction::ArgMin | Reduction::ArgMax => DType::Index,
            _ => self.dtype(operands[0]),
        };
        let sources: Ids = [extent].iter().chain(operands).copied().collect();
        self.node(Op::Reduce(reduction, axis), dtype, &sources)
    }

    pub fn check(&mut self, check: CheckId, value: Id, failed: Id) -> Id {
        self.node(Op::Check(check), self.dtype(value), &[value, failed])
    }

    /// [`CheckId::IS_MISSING`].
    pub fn is_missing(&mut self, x: Id) -> Id {
        // A check has the interval of its first source, so that has to be able to go either way.
        let (either_way, subject) = (self.arg(0, DType::Bool), self.cast(x, DType::Bool));
        self.check(CheckId::IS_MISSING, either_way, subject)
    }

    /// Begins a loop of at most `extent` iterations, whose variables start as `initial`.
    pub fn open_loop(&mut self, extent: Id, initial: &[Id]) -> OpenLoop {
        let range = self.fresh_range(extent);
        let variable = |(number, &value)| self.intern(Op::Carried(number), self.dtype(value), &[range, value]);
        OpenLoop { range, carried: (0..).zip(initial).map(variable).collect() }
    }

    /// Ends a loop that goes on while `proceed` holds, and gives its variables' last values.
    pub fn close_loop(&mut self, open: &OpenLoop, proceed: Id, next: &[Id]) -> Ids {
        let sources: Ids = [open.range, proceed].iter().chain(&open.carried).chain(next).copied().collect();
        let node = self.node(Op::Loop, DType::Void, &sources);
        self.members(node, next)
    }

    /// Like a `Select` for each pair, but what only one side needs is computed only when that side is taken.
    pub fn branch(&mut self, condition: Id, chosen: &[Id], otherwise: &[Id]) -> Ids {
        let sources: Ids = [condition].iter().chain(chosen).chain(otherwise).copied().collect();
        let node = self.node(Op::If, DType::Void, &sources);
        self.members(node, chosen)
    }

    pub fn arg(&mut self, number: u32, dtype: DType) -> Id {
        self.intern(Op::Arg(number), dtype, &[])
    }

    /// The `results`, which are expressions in [`Graph::arg`]s, computed out of line for these `arguments`.
    pub fn call(&mut self, results: &[Id], arguments: &[Id]) -> Ids {
        let body = self.intern(Op::Tuple, DType::Void, results);
        let sources: Ids = [body].iter().chain(arguments).copied().collect();
        let node = self.node(Op::Call, DType::Void, &sources);
        self.members(node, results)
    }

    pub fn get(&mut self, tuple: Id, member: u32, dtype: DType) -> Id {
        self.node(Op::Get(member), dtype, &[tuple])
    }

    /// Each member of `tuple`, whose types are those of `like`.
    pub fn members(&mut self, tuple: Id, like: &[Id]) -> Ids {
        (0..).zip(like).map(|(member, &value)| self.get(tuple, member, self.dtype(value))).collect()
    }

    /// The effect of having run all of `nodes`.
    pub fn seq(&mut self, nodes: &[Id]) -> Id {
        match *nodes {
            [] => Graph::START,
            [only] if self.dtype(only) == DType::Void => only,
            _ => self.node(Op::Seq, DType::Void, nodes),
        }
    }

    /// An element of a buffer that nothing in this nest writes.
    pub fn read(&mut self, buffer: BufferId, dtype: DType, indices: &[Id]) -> Id {
        self.load(buffer, dtype, Graph::START, Graph::TRUE, indices)
    }

    pub fn load(&mut self, buffer: BufferId, dtype: DType, after: Id, when: Id, indices: &[Id]) -> Id {
        let sources: Ids = [after, when].iter().chain(indices).copied().collect();
        self.node(Op::Load(buffer), dtype, &sources)
    }

    pub fn store(&mut self, buffer: BufferId, after: Id, when: Id, value: Id, indices: &[Id]) -> Id {
        let sources: Ids = [after, when, value].iter().chain(indices).copied().collect();
        self.node(Op::Store(buffer), DType::Void, &sources)
    }
}
