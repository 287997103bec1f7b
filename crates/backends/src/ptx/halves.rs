//! Arithmetic on the 16-bit floats. The graph does it in `f32` and rounds each result, which gives the same bits as the
//! one instruction that newer GPUs have for it.

use miniptx_ir::{DType, Graph, Id, Op};

use super::function::{Function, Registers};
use super::syntax::{Class, List, Operand, Register, Vector, suffix};

impl Function<'_> {
    /// Prints the cast `node` as one instruction, if it rounds an operation on halves to their own type.
    pub fn compute_in_halves(&mut self, node: Id) -> Option<Register> {
        let (graph, dtype) = (self.graph, self.graph.dtype(node));
        let [wide] = graph.matches(node, Op::Cast).filter(|_| Class::of(dtype) == Class::B16)?;
        let (name, arch) = match graph.op(wide) {
            _ if graph.dtype(wide) != DType::F32 || graph.is_invariant(wide) => return None,
            Op::Add => ("add.rn", 53),
            Op::Sub => ("sub.rn", 53),
            Op::Mul => ("mul.rn", 53),
            Op::Neg => ("neg", 53),
            Op::Abs => ("abs", 53),
            Op::Min => ("min.NaN", 80),
            Op::Max => ("max.NaN", 80),
            _ => return None,
        };
        let arch = Some(if dtype == DType::Bf16 { 90 } else { arch }).filter(|&arch| arch <= self.newest_arch)?;
        let mut operands = graph.sources(wide).iter();
        if !operands.all(|&operand| is_half(graph, operand, dtype)) {
            return None;
        }
        self.require(arch);
        let mut registers = Registers::from([self.fresh(Class::B16)]);
        for &operand in graph.sources(wide) {
            registers.push(match graph.as_const(operand) {
                Some(value) => self.hold(Operand::Constant(value.cast(dtype))),
                // Only the wide form of what the host computes is passed in.
                None if graph.is_invariant(operand) => {
                    let parameter = self.register(operand);
                    self.cast(parameter, DType::F32, dtype)
                }
                None => self.register(graph.sources(operand)[0]),
            });
        }
        emit!(self, [name, suffix(dtype)], List(&registers));
        Some(registers[0])
    }

    /// The two halves of a 32-bit `word`, the lower first. Instructions take either where it is.
    pub fn split_word(&mut self, word: Register) -> [Register; 2] {
        let halves = [self.fresh(Class::B16), self.fresh(Class::B16)];
        emit!(self, ["mov.b32"], Vector(&halves), word);
        halves
    }
}

/// Whether the `f32` `x` plainly has a value of type `half`.
fn is_half(graph: &Graph, x: Id, half: DType) -> bool {
    match graph.as_const(x) {
        Some(value) => value.cast(half).cast(DType::F32) == value,
        None => graph.matches(x, Op::Cast).is_some_and(|[narrow]| graph.dtype(narrow) == half),
    }
}
