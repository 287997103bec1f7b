//! The rules that concern one statement: its operands, its attributes and its type.

use std::ops::RangeInclusive;

use smallvec::SmallVec;

use super::{Checker, Draft};
use crate::error::{Position, Result, require};
use crate::limits;
use crate::module::{Argument, Buffer, Id, Kind, Op};
use crate::syntax::{Statement, Token};
use crate::types::{Dtype, List, Literal, Shape, Type, elements};

const MANY: usize = usize::MAX;

/// How many operands an op takes, and which attributes it knows.
fn signature(op: Op) -> (RangeInclusive<usize>, &'static [&'static str]) {
    use Op::*;
    match op {
        Recip | Stage | Load | Range => (1..=1, &[]),
        Add | Mul | Max | Cmplt | Div | Mod | Shl | Xor | Assert | Store | After => (2..=2, &[]),
        Where => (3..=3, &[]),
        Call | Stack => (1..=MANY, &[]),
        Index | End => (2..=MANY, &[]),
        Const | Cast | Alloc => (1..=1, &["dtype"]),
        Param => (1..=1, &["dtype", "shape"]),
        Buffer => (1..=1, &["dtype", "slot", "data"]),
        Reshape | Expand => (1..=1, &["shape"]),
        Shrink => (1..=MANY, &["shape"]),
        Permute => (1..=1, &["order"]),
        Pad => (1..=1, &["pads"]),
        Reduce => (1..=1, &["op", "pop"]),
    }
}

impl<'a> Statement<'a> {
    fn check_signature(&self) -> Result<Op> {
        let op: Op = self.op.text.parse().map_err(|_| self.op.at.invalid(format!("unknown op {}", self.op)))?;
        let (counts, keys) = signature(op);
        let (least, given) = (*counts.start(), self.operands.len());
        let plural = if least == 1 { "" } else { "s" };
        let more = if *counts.end() == MANY { " or more" } else { "" };
        require!(counts.contains(&given), self.op.at, "{op} takes {least} operand{plural}{more}, not {given}");
        for (k, (key, _)) in self.attributes.iter().enumerate() {
            require!(keys.contains(&key.text), key.at, "{op} has no attribute {key}");
            require!(self.attributes[..k].iter().all(|(old, _)| old.text != key.text), key.at, "{key} is given twice");
        }
        Ok(op)
    }

    fn optional(&self, wanted: &str) -> Option<Token<'a>> {
        self.attributes.iter().find(|(key, _)| key.text == wanted).map(|&(_, value)| value)
    }

    fn required(&self, key: &str) -> Result<Token<'a>> {
        self.optional(key).ok_or_else(|| self.op.at.invalid(format!("{} needs the attribute {key}=", self.op.text)))
    }
}

impl Token<'_> {
    fn shape(self) -> Result<Shape> {
        let shape: Shape =
            self.items()?.map(|size| size.at_least(1, "a size").map(u64::from)).collect::<Result<_>>()?;
        require!(shape.len() <= limits::RANK, self.at, "rank {} passes the limit of {}", shape.len(), limits::RANK);
        Ok(shape)
    }

    fn naturals(self, what: &str) -> Result<Box<[u32]>> {
        self.items()?.map(|item| item.at_least(0, what)).collect()
    }
}

fn constant(literal: Literal) -> Draft {
    leaf(Op::Const, Kind::Value, Type::scalar(literal.dtype), Argument::Number(literal.bits))
}

fn leaf(op: Op, kind: Kind, ty: Type, argument: Argument) -> Draft {
    Draft { op, kind, ty, operands: SmallVec::new(), argument }
}

/// An operand, and where the statement names it.
#[derive(Clone, Copy)]
struct Operand {
    id: Id,
    at: Position,
}

impl<'a> Checker<'a> {
    pub(super) fn draft(&mut self, statement: &Statement<'a>) -> Result<Draft> {
        let op = statement.check_signature()?;
        match op {
            Op::Const => return converted(statement).map(constant),
            Op::Param => return param(statement),
            Op::Buffer | Op::Alloc => return self.storage(op, statement),
            _ => {}
        }
        let operands: SmallVec<Operand, 4> =
            statement.operands.iter().map(|&token| self.operand(token)).collect::<Result<_>>()?;
        let is_view = op == Op::Shrink && self.module[operands[0].id].kind == Kind::Memory;
        let mut argument = Argument::None;
        let (kind, ty) = if is_view || matches!(op, Op::Load | Op::Store | Op::After | Op::End) {
            self.memory_op(op, &operands, statement)?
        } else {
            operands.iter().try_for_each(|&operand| self.require_kind(operand, Kind::Value))?;
            let ty = match op {
                Op::Range | Op::Assert | Op::Call => self.closed_op(op, &operands, statement.op.at)?,
                _ if op.is_elementwise() => self.elementwise(op, &operands, statement)?,
                _ => self.shape_op(op, &operands, statement, &mut argument)?,
            };
            (if op == Op::Assert { Kind::Assert } else { Kind::Value }, ty)
        };
        Ok(Draft { op, kind, ty, operands: operands.iter().map(|operand| operand.id).collect(), argument })
    }

    fn operand(&mut self, token: Token<'a>) -> Result<Operand> {
        let id = match token.reference() {
            Some(name) => {
                let known = self.names.get(name).copied();
                known.ok_or_else(|| token.at.invalid(format!("%{name} is not defined on an earlier line")))?
            }
            None => self.intern(constant(token.literal()?), "", token.at)?,
        };
        Ok(Operand { id, at: token.at })
    }

    fn storage(&mut self, op: Op, statement: &Statement<'a>) -> Result<Draft> {
        let size = statement.operands[0];
        let (len, dtype) = (size.at_least(1, "the size")?, statement.required("dtype")?.dtype()?);
        self.memory_bytes += u64::from(len) * dtype.bytes();
        let most = limits::MEMORY_BYTES;
        require!(self.memory_bytes <= most, size.at, "buffers and allocs together pass the limit of {most} bytes");
        if op == Op::Buffer {
            let (name, token) = (statement.name.text, statement.required("slot")?);
            let slot = token.at_least(0, "the slot")?;
            if let Some(other) = self.slots.insert(slot, name) {
                return Err(token.at.invalid(format!("%{other} already has slot {slot}")));
            }
            let data = statement.optional("data").map(|list| data(list, dtype, len)).transpose()?.unwrap_or_default();
            let node = Id(self.module.nodes.0.len() as u32);
            self.module.buffers.push(Buffer { name, slot, dtype, len: len as usize, data, node });
        }
        Ok(leaf(op, Kind::Memory, Type { dtype, shape: Shape::from([len.into()]) }, Argument::None))
    }

    fn elementwise(&self, op: Op, operands: &[Operand], statement: &Statement) -> Result<Type> {
        let (conditions, data) = operands.split_at(usize::from(op == Op::Where));
        let mut ty = self.common_type(data)?.clone();
        for &condition in conditions {
            self.require_type(condition, &Type { dtype: Dtype::Bool, shape: ty.shape.clone() })?;
        }
        let accepted = match op {
            Op::Add | Op::Mul | Op::Max | Op::Cmplt => ty.dtype != Dtype::Bool,
            Op::Div | Op::Mod | Op::Shl => ty.dtype == Dtype::I32,
            Op::Xor => ty.dtype != Dtype::F32,
            Op::Recip => ty.dtype == Dtype::F32,
            _ => true,
        };
        require!(accepted, data[0].at, "{op} does not take {}", ty.dtype);
        match op {
            Op::Cmplt => ty.dtype = Dtype::Bool,
            Op::Cast => ty.dtype = statement.required("dtype")?.dtype()?,
            _ => {}
        }
        Ok(ty)
    }

    fn shape_op(&self, op: Op, operands: &[Operand], statement: &Statement, argument: &mut Argument) -> Result<Type> {
        let (x, rest, at) = (self.module.ty(operands[0].id), &operands[1..], statement.op.at);
        let rank = x.rank();
        let shape = match op {
            Op::Stack => {
                let item = self.common_type(operands)?;
                [operands.len() as u64].into_iter().chain(item.shape.iter().copied()).collect()
            }
            Op::Index => {
                require!(rest.len() <= rank, at, "{x} takes at most {rank} indices, not {}", rest.len());
                rest.iter().try_for_each(|&index| self.require_i32(index))?;
                x.shape[rest.len()..].into()
            }
            Op::Reshape => {
                let shape = statement.required("shape")?.shape()?;
                require!(elements(&shape) == x.elements(), at, "{x} and {} differ in element count", List(&shape));
                shape
            }
            Op::Expand => {
                let shape = statement.required("shape")?.shape()?;
                require!(rank == 0 || rank == shape.len(), at, "{x} and {} differ in rank", List(&shape));
                let grows_ones = x.shape.iter().zip(&shape).all(|(&old, &new)| old == 1 || old == new);
                require!(grows_ones, at, "{x} cannot become {}: only axes of size 1 grow", List(&shape));
                shape
            }
            Op::Permute => {
                let token = statement.required("order")?;
                let order = token.naturals("an axis")?;
                let complete = order.len() == rank && (0..rank as u32).all(|axis| order.contains(&axis));
                require!(complete, token.at, "the order must hold each axis of {x} once");
                let shape = order.iter().map(|&axis| x.shape[axis as usize]).collect();
                *argument = Argument::List(order);
                shape
            }
            Op::Pad => {
                let token = statement.required("pads")?;
                let pads = token.naturals("a pad")?;
                require!(pads.len() == 2 * rank, token.at, "{x} needs {} pads, not {}", 2 * rank, pads.len());
                let grown = |(size, pair): (&u64, &[u32])| size + u64::from(pair[0]) + u64::from(pair[1]);
                let shape = x.shape.iter().zip(pads.chunks(2)).map(grown).collect();
                *argument = Argument::List(pads);
                shape
            }
            Op::Shrink => {
                let shape = statement.required("shape")?.shape()?;
                require!(rest.len() == rank && shape.len() == rank, at, "{x} needs one offset and one size per axis");
                (0..rank).try_for_each(|axis| self.require_window(rest[axis], shape[axis], x.shape[axis]))?;
                shape
            }
            Op::Reduce => {
                let token = statement.required("op")?;
                let fold = token.text.parse().ok().filter(|op| matches!(op, Op::Add | Op::Mul | Op::Max));
                *argument = Argument::Fold(fold.ok_or_else(|| token.at.invalid("the op must be add, mul or max"))?);
                let pop = statement.optional("pop").map_or(Ok(1), |pop| pop.at_least(1, "pop"))? as usize;
                require!(x.dtype != Dtype::Bool, operands[0].at, "reduce does not take bool");
                require!(pop <= rank, at, "{x} has rank {rank}, too low for pop={pop}");
                x.shape[pop..].into()
            }
            _ => x.shape.clone(),
        };
        Ok(Type { dtype: x.dtype, shape })
    }

    /// The ops whose operands must lie outside every loop.
    fn closed_op(&self, op: Op, operands: &[Operand], at: Position) -> Result<Type> {
        for operand in operands {
            self.require_closed(operand.id, operand.at, "this operand")?;
        }
        let (first, arguments) = (operands[0], &operands[1..]);
        match op {
            Op::Range => self.require_i32(first)?,
            Op::Assert => return self.common_type(operands).map(|_| Type::scalar(Dtype::Bool)),
            _ => {
                require!(!self.module[first.id].uses_memory, first.at, "the body of a call may not depend on memory");
                for (number, ty) in self.params.entries(self.facts[first.id].params) {
                    let argument = arguments.get(number as usize);
                    let argument = argument.ok_or_else(|| at.invalid(format!("param {number} gets no argument")))?;
                    self.require_type(*argument, &self.module.types[ty as usize])?;
                }
            }
        }
        Ok(self.module.ty(first.id).clone())
    }

    fn memory_op(&self, op: Op, operands: &[Operand], statement: &Statement) -> Result<(Kind, Type)> {
        let (module, at) = (&self.module, statement.op.at);
        let (first, last) = (operands[0], operands[operands.len() - 1]);
        let effect = (Kind::Effect, Type::scalar(Dtype::Bool));
        if op == Op::End {
            let effects = &operands[..operands.len() - 1];
            effects.iter().try_for_each(|&effect| self.require_kind(effect, Kind::Effect))?;
            require!(module[last.id].op == Op::Range, last.at, "the last operand of end must be a range");
            let is_used = effects.iter().any(|effect| self.ranges.get(self.facts[effect.id].open, last.id.0).is_some());
            require!(is_used, last.at, "{} is open in none of the effects", module.show(last.id));
            return Ok(effect);
        }
        self.require_kind(first, Kind::Memory)?;
        let memory = module.ty(first.id);
        match op {
            Op::Load => Ok((Kind::Value, memory.clone())),
            Op::Store => self.require_kind(last, Kind::Value).and(self.require_type(last, memory)).map(|()| effect),
            Op::After => {
                require!(module[first.id].op != Op::Shrink, first.at, "after takes a whole version, not a view");
                self.require_kind(last, Kind::Effect).map(|()| (Kind::Memory, memory.clone()))
            }
            _ => {
                let shape = statement.required("shape")?.shape()?;
                require!(operands.len() == 2 && shape.len() <= 1, at, "a view has one offset, and shape [] or [k]");
                self.require_kind(last, Kind::Value)?;
                self.require_window(last, elements(&shape), memory.elements())?;
                Ok((Kind::Memory, Type { dtype: memory.dtype, shape }))
            }
        }
    }

    fn require_kind(&self, Operand { id, at }: Operand, wanted: Kind) -> Result<()> {
        let kind = self.module[id].kind;
        require!(kind == wanted, at, "expected {wanted}, but {} is {kind}", self.module.show(id));
        Ok(())
    }

    fn require_type(&self, Operand { id, at }: Operand, wanted: &Type) -> Result<()> {
        let ty = self.module.ty(id);
        require!(ty == wanted, at, "expected {wanted}, but {} is {ty}", self.module.show(id));
        Ok(())
    }

    fn require_i32(&self, operand: Operand) -> Result<()> {
        self.require_type(operand, &Type::scalar(Dtype::I32))
    }

    fn common_type(&self, operands: &[Operand]) -> Result<&Type> {
        let ty = self.module.ty(operands[0].id);
        operands[1..].iter().try_for_each(|&operand| self.require_type(operand, ty)).map(|()| ty)
    }

    fn require_window(&self, offset: Operand, size: u64, extent: u64) -> Result<()> {
        self.require_i32(offset)?;
        let (lo, hi) = (self.bounds[offset.id].lo, self.bounds[offset.id].hi);
        let fits = lo >= 0 && hi as u64 + size <= extent;
        require!(fits, offset.at, "cannot prove that a window of {size} at an offset in [{lo}, {hi}] fits in {extent}");
        Ok(())
    }
}

/// The value of a `const` statement.
fn converted(statement: &Statement) -> Result<Literal> {
    let literal = statement.operands[0].literal()?;
    let Some(token) = statement.optional("dtype") else { return Ok(literal) };
    match (literal.dtype, token.dtype()?) {
        (Dtype::F32, Dtype::F32) => Ok(literal),
        (Dtype::F32, dtype) => Err(token.at.invalid(format!("a float literal cannot be {dtype}: use cast"))),
        (_, Dtype::Bool) => Ok((literal.bits != 0).into()),
        (_, Dtype::I32) => Ok(literal.bits.cast_signed().into()),
        (_, Dtype::F32) => Ok((literal.bits.cast_signed() as f32).into()),
    }
}

fn param(statement: &Statement) -> Result<Draft> {
    let number = statement.operands[0].at_least(0, "the number of a param")?;
    let shape = statement.optional("shape").map(Token::shape).transpose()?.unwrap_or_default();
    require!(shape.len() <= 1, statement.op.at, "a param has rank 0 or 1, not {}", shape.len());
    let ty = Type { dtype: statement.required("dtype")?.dtype()?, shape };
    Ok(leaf(Op::Param, Kind::Value, ty, Argument::Number(number)))
}

fn data(list: Token, dtype: Dtype, len: u32) -> Result<Vec<u32>> {
    let element = |token: Token| {
        let literal = token.literal()?;
        require!(literal.dtype == dtype, token.at, "the data must be {dtype}, but {token} is {}", literal.dtype);
        Ok(literal.bits)
    };
    let data: Vec<u32> = list.items()?.map(element).collect::<Result<_>>()?;
    require!(data.len() == len as usize, list.at, "the size is {len}, but the data has {} elements", data.len());
    Ok(data)
}
