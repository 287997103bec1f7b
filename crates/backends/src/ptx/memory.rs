//! Loads, stores and their addresses.

use miniptx_ir::{BufferId, Code, DType, Id, Inst, Op, Parameter, Storage};
use rustc_hash::FxHashMap;

use super::function::{Function, Members, Registers};
use super::syntax::{Address, Class, Guard, Hex, Operand, Register, Vector, suffix};

/// A buffer, an index, and the bytes that one step of the index moves.
type Base = (BufferId, Id, usize);

/// The addresses that have been computed in the current block and those around it.
#[derive(Default)]
pub struct Bases {
    registers: FxHashMap<Base, Register>,
    order: Vec<Base>,
}

impl Bases {
    pub fn mark(&self) -> usize {
        self.order.len()
    }

    pub fn forget_since(&mut self, mark: usize) {
        for base in self.order.drain(mark..) {
            self.registers.remove(&base);
        }
    }
}

/// The suffix for moving `dtype` between memory and its register.
fn memory_suffix(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool => ".u8",
        DType::F16 | DType::Bf16 => ".u16",
        _ => suffix(dtype),
    }
}

impl Function<'_> {
    /// An index that the kernel computes as `base + offset`, where the offset is small enough to go in an address.
    pub fn split_index(&self, index: Id) -> Option<(Id, i64)> {
        let [base, offset] = self.graph.matches(index, Op::Add).filter(|_| !self.graph.is_invariant(index))?;
        Some((base, self.small_constant(offset)?))
    }

    fn small_constant(&self, node: Id) -> Option<i64> {
        self.graph.as_int(node).filter(|value| value.abs() < 1 << 27).map(|value| value as i64)
    }

    fn address(&mut self, buffer: BufferId, index: Id, size: usize) -> Address<Register> {
        let (index, offset) = match (self.small_constant(index), self.split_index(index)) {
            (Some(offset), _) => return Address(self.pointer(buffer), offset * size as i64),
            (_, split) => split.unwrap_or((index, 0)),
        };
        let key = (buffer, index, size);
        let base = self.bases.registers.get(&key).copied().unwrap_or_else(|| {
            let (pointer, mut steps) = (self.pointer(buffer), self.register(index));
            let base = self.fresh(pointer.class);
            match (pointer.class, steps.class) {
                (Class::B64, Class::B64) => emit!(self, ["mad.lo.s64"], base, steps, size, pointer),
                // The assembler makes one instruction of these two, but four of `mad.wide`.
                (Class::B64, _) => {
                    emit!(self, ["mul.wide.s32"], base, steps, size);
                    emit!(self, ["add.s64"], base, base, pointer);
                }
                _ => {
                    steps = self.cast(steps, self.graph.dtype(index), DType::I32);
                    emit!(self, ["mad.lo.s32"], base, steps, size, pointer);
                }
            }
            self.bases.registers.insert(key, base);
            self.bases.order.push(key);
            base
        });
        Address(base, offset * size as i64)
    }

    fn pointer(&mut self, buffer: BufferId) -> Register {
        let pointer = self.fetch(self.pointers[buffer.0 as usize].expect("the kernel lists its buffers"), DType::U64);
        self.hold(pointer)
    }

    /// Notes which buffers the kernel may change, under their own name or another.
    ///
    /// With barriers, that is taken to be all of them. The assembler would move a load that it knows to be constant past
    /// a barrier, down to its first use, and so undo the scheduler's prefetching. Likewise after an early launch, where
    /// it could move one up past the wait for the kernel that writes it.
    pub fn note_writes(&mut self, code: &Code) {
        let mut has_barrier = false;
        Inst::visit_all(&code.body, &mut |inst| has_barrier |= self.graph.op(inst.node()) == Op::Barrier);
        self.changing.clear();
        for parameter in &code.parameters {
            if let Parameter::Buffer { buffer, written } = *parameter
                && (written || has_barrier || self.early_launch)
            {
                self.changing.insert(buffer);
                if let Storage::Argument(_) = self.plan[buffer].storage {
                    self.changing.extend(&self.plan[buffer].may_replace);
                }
            }
        }
    }

    pub fn access(&mut self, node: Id, when: Option<Id>) {
        let graph = self.graph;
        let access = graph.access(node).expect("an access loads or stores");
        let (op, buffer) = (graph.op(node), &self.plan[access.buffer]);
        let (dtype, count) = match (op, access.value) {
            (Op::LoadVector(_, count), _) => (buffer.dtype, count.into()),
            (Op::StoreVector(_), Some(tuple)) => (buffer.dtype, self.member_count(tuple)),
            (_, value) => (graph.dtype(value.unwrap_or(node)), 1),
        };
        let bytes = dtype.size() * count;
        let packed = count > 1 && dtype.size() < 4;
        let (moved, words) = if packed { (DType::int(bytes.min(4), false), bytes.div_ceil(4)) } else { (dtype, count) };
        let space = match buffer.storage {
            Storage::Shared => ".shared",
            Storage::Private => ".local",
            _ if self.changing.contains(&access.buffer) => ".global",
            _ => ".global.nc",
        };
        let (shape, ending) = (["", "", ".v2", "", ".v4"][words], memory_suffix(moved));
        let address = self.address(access.buffer, access.indices[0], dtype.size());
        let guard = Guard(when.map(|when| self.register(when)));

        if let Some(value) = access.value {
            let elements: Registers = (0..count)
                .map(|k| {
                    let element =
                        if op == Op::Store(access.buffer) { self.register(value) } else { self.member(value, k) };
                    if element.class == Class::B16 { element } else { self.as_word(element) }
                })
                .collect();
            let words = if packed { self.pack(elements, dtype.size()) } else { elements };
            return emit!(self, [guard, "st", space, shape, ending], address, Vector(&words));
        }

        let class = if moved == DType::Bool { Class::B32 } else { Class::of(moved) };
        let registers: Registers = (0..words).map(|_| self.fresh(class)).collect();
        // A register that is not always written would be live around a loop, and a narrow one could leave its range.
        if when.is_some() && (self.loop_depth > 0 || (dtype.is_narrow() && !packed)) {
            let zero = Operand::Constant(miniptx_ir::Scalar { dtype: moved, bits: 0 });
            registers.iter().for_each(|register| emit!(self, ["mov", class.suffix()], *register, zero));
        }
        emit!(self, [guard, "ld", space, shape, ending], Vector(&registers), address);
        if op == Op::Load(access.buffer) {
            let value = self.read_word(registers[0], dtype);
            self.define(node, value);
        } else if packed {
            self.tuples.insert(node, Members::Packed(dtype, registers));
        } else {
            let members = registers.into_iter().map(|word| Some(self.read_word(word, dtype))).collect();
            self.tuples.insert(node, Members::Apart(members));
        }
    }

    fn member_count(&self, tuple: Id) -> usize {
        match self.graph.op(tuple) {
            Op::LoadVector(_, count) => count.into(),
            _ => self.graph.sources(tuple).len(),
        }
    }

    pub fn member(&mut self, tuple: Id, member: usize) -> Register {
        if self.graph.op(tuple) == Op::Tuple {
            return self.register(self.graph.sources(tuple)[member]);
        }
        let (dtype, word) = match &self.tuples[&tuple] {
            Members::Apart(members) => return members[member].expect("an effect has no instruction"),
            Members::Packed(dtype, words) => (*dtype, words[member * dtype.size() / 4]),
        };
        if dtype.is_float() {
            return self.split_word(word)[member % 2];
        }
        // Each digit picks a byte: 0 to 3 of the word, 4 a zero, and 8 more the sign of one. With `bfe` instead, a
        // conversion to float that follows would go to the slow unit for special functions.
        let (first, last) = (member * dtype.size() % 4, (member * dtype.size() + dtype.size() - 1) % 4);
        let filler = if dtype.is_signed() { 8 | last } else { 4 };
        let picks = (0..4).map(|byte| (if first + byte <= last { first + byte } else { filler }) << (4 * byte));
        let field = self.fresh(Class::B32);
        emit!(self, ["prmt.b32"], field, word, "0", Hex(picks.sum::<usize>() as u64, 4));
        self.read_word(field, dtype)
    }

    /// Joins neighbours, each `size` bytes wide, until they fill words.
    fn pack(&mut self, mut parts: Registers, mut size: usize) -> Registers {
        while size < 4 && parts.len() > 1 {
            let low_bytes_of_each = if size == 1 { "0x40" } else { "0x5410" };
            let join = |pair: &[Register]| {
                let joined = self.fresh(Class::B32);
                match pair[0].class {
                    Class::B16 => emit!(self, ["mov.b32"], joined, Vector(pair)),
                    _ => emit!(self, ["prmt.b32"], joined, pair[0], pair[1], low_bytes_of_each),
                }
                joined
            };
            parts = parts.chunks(2).map(join).collect();
            size *= 2;
        }
        parts
    }
}
