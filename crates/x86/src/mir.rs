//! Machine instructions over virtual registers.
//!
//! Every virtual register is defined once. Control flow is structured and written as markers in one flat list:
//!
//! ```text
//! If(tests) … Else(results ← values) … End(results ← values)
//! Loop(carried ← initial) … Break(tests, results ← carried) … Repeat(carried ← next)
//! Function … Return
//! ```
//!
//! The first arm of an `If` is the likely one. The second is laid out of line and pays for its own spills.

use iced_x86::{Code, Register};
use smallvec::SmallVec;

/// A virtual register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(pub u32);

impl Reg {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A register file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    General,
    Vector,
    Mask,
}

impl Class {
    pub const ALL: [Class; 3] = [Class::General, Class::Vector, Class::Mask];
}

/// How much of a register an instruction names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum View {
    Byte,
    Word,
    Dword,
    Qword,
    Xmm,
    Ymm,
    Zmm,
    Mask,
}

impl View {
    pub fn class(self) -> Class {
        match self {
            View::Byte | View::Word | View::Dword | View::Qword => Class::General,
            View::Xmm | View::Ymm | View::Zmm => Class::Vector,
            View::Mask => Class::Mask,
        }
    }

    /// The smallest vector register that holds `bytes`.
    pub fn vector(bytes: usize) -> View {
        match bytes {
            ..=16 => View::Xmm,
            17..=32 => View::Ymm,
            _ => View::Zmm,
        }
    }

    /// The register with this number in its file.
    pub fn register(self, number: u32) -> Register {
        match self {
            // iced lists AH to BH between BL and SPL.
            View::Byte if number >= 4 => Register::SPL + (number - 4),
            View::Byte => Register::AL + number,
            View::Word => Register::AX + number,
            View::Dword => Register::EAX + number,
            View::Qword => Register::RAX + number,
            View::Xmm => Register::XMM0 + number,
            View::Ymm => Register::YMM0 + number,
            View::Zmm => Register::ZMM0 + number,
            View::Mask => Register::K0 + number,
        }
    }
}

/// Where in memory a value can be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Home {
    /// Nowhere yet.
    None,
    /// At this offset in the frame, until the value dies and the slot is reused.
    Spill(u32),
    /// At this offset in the frame, for good.
    Frame(u32),
    /// At this offset in the constant pool.
    Pool(u32),
}

#[derive(Clone, Copy, Debug)]
pub struct RegInfo {
    pub class: Class,
    /// Arguments and constants have a home from the start, and no instruction defines them.
    pub home: Home,
    /// How many loops enclose the definition.
    pub loops: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    None,
    /// The result.
    Out(View),
    /// A source that must be in a register.
    In(Reg, View),
    /// A source in a register or in memory.
    Any(Reg, View),
    /// A source that the result overwrites.
    Tied(Reg, View),
    /// `rax` or `rdx`, which are never allocated.
    Fixed(Register),
    /// The instruction's [`Address`].
    Memory,
    Imm8(u8),
    Imm32(i32),
}

impl Operand {
    pub fn source(self) -> Option<Reg> {
        match self {
            Operand::In(reg, _) | Operand::Any(reg, _) | Operand::Tied(reg, _) => Some(reg),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Address {
    /// `None` is the frame.
    pub base: Option<Reg>,
    pub index: Option<(Reg, View)>,
    pub scale_log2: u8,
    pub displacement: i32,
}

impl Address {
    pub fn frame(offset: u32) -> Address {
        Address { displacement: offset as i32, ..Address::default() }
    }

    pub fn offset(self, bytes: i32) -> Address {
        Address { displacement: self.displacement + bytes, ..self }
    }

    pub fn indexed(self, index: Reg, view: View, scale: usize) -> Address {
        Address { index: Some((index, view)), scale_log2: scale.ilog2() as u8, ..self }
    }
}

/// The freedom that the allocator has with an instruction's operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Freedom {
    None,
    /// The last two sources may change places.
    Commutes,
    /// The instruction is the 231 form of a fused multiply-add. These are its 132 and 213 forms.
    Fused(Code, Code),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Op {
    pub code: Code,
    pub operands: [Operand; 4],
    pub address: Address,
    /// An AVX-512 write mask, and whether it zeroes the elements that it leaves out.
    pub mask: Option<Reg>,
    pub zeroing: bool,
    pub freedom: Freedom,
}

impl Op {
    pub fn new<const N: usize>(code: Code, given: [Operand; N]) -> Op {
        let mut operands = [Operand::None; 4];
        operands[..N].copy_from_slice(&given);
        Op { code, operands, address: Address::default(), mask: None, zeroing: false, freedom: Freedom::None }
    }

    pub fn at(self, address: Address) -> Op {
        Op { address, ..self }
    }

    pub fn merging(self, mask: Reg) -> Op {
        Op { mask: Some(mask), ..self }
    }

    pub fn zeroing(self, mask: Reg) -> Op {
        Op { mask: Some(mask), zeroing: true, ..self }
    }

    pub fn with(self, freedom: Freedom) -> Op {
        Op { freedom, ..self }
    }

    /// The file that the result is in, if there is one.
    pub fn result_class(&self) -> Option<Class> {
        match self.operands[0] {
            Operand::Out(view) | Operand::Tied(_, view) => Some(view.class()),
            _ => None,
        }
    }

    pub fn for_each_source(&self, mut visit: impl FnMut(Reg)) {
        self.operands.iter().filter_map(|operand| operand.source()).for_each(&mut visit);
        [self.address.base, self.address.index.map(|(reg, _)| reg), self.mask].into_iter().flatten().for_each(visit);
    }
}

/// A state of the flags. Below and above are unsigned, less and greater signed. Opposites are neighbours.
#[derive(Clone, Copy, Debug)]
pub enum Condition {
    Equal,
    NotEqual,
    Below,
    NotBelow,
    NotAbove,
    Above,
    Less,
    NotLess,
    NotGreater,
    Greater,
}

impl Condition {
    /// Each condition, with its jump and its conditional move.
    const ALL: [(Condition, Code, Code); 10] = [
        (Condition::Equal, Code::Je_rel32_64, Code::Cmove_r64_rm64),
        (Condition::NotEqual, Code::Jne_rel32_64, Code::Cmovne_r64_rm64),
        (Condition::Below, Code::Jb_rel32_64, Code::Cmovb_r64_rm64),
        (Condition::NotBelow, Code::Jae_rel32_64, Code::Cmovae_r64_rm64),
        (Condition::NotAbove, Code::Jbe_rel32_64, Code::Cmovbe_r64_rm64),
        (Condition::Above, Code::Ja_rel32_64, Code::Cmova_r64_rm64),
        (Condition::Less, Code::Jl_rel32_64, Code::Cmovl_r64_rm64),
        (Condition::NotLess, Code::Jge_rel32_64, Code::Cmovge_r64_rm64),
        (Condition::NotGreater, Code::Jle_rel32_64, Code::Cmovle_r64_rm64),
        (Condition::Greater, Code::Jg_rel32_64, Code::Cmovg_r64_rm64),
    ];

    pub fn negated(self) -> Condition {
        Condition::ALL[self as usize ^ 1].0
    }

    pub fn jump(self) -> Code {
        Condition::ALL[self as usize].1
    }

    pub fn conditional_move(self) -> Code {
        Condition::ALL[self as usize].2
    }
}

/// An instruction that sets the flags, and the condition under which the test holds.
#[derive(Clone, Copy, Debug)]
pub struct Test {
    pub op: Op,
    pub holds: Condition,
}

impl Test {
    pub fn negated(self) -> Test {
        Test { holds: self.holds.negated(), ..self }
    }
}

/// Gives `to` the value of `from`. The assignments of one marker happen at once.
#[derive(Clone, Copy, Debug)]
pub struct Assign {
    pub to: Reg,
    pub from: Reg,
}

pub type Regs = SmallVec<Reg, 4>;

#[derive(Debug)]
pub enum Inst {
    /// An op and its result. It is dropped if it has a result that nothing uses.
    Op(Op, Option<Reg>),
    /// Sets the flags for the next instruction, and is dropped with it.
    Flags(Op),
    /// A copy in a register of its own, for an instruction that destroys an operand.
    Copy(Assign),
    /// Enters the first arm if all the tests hold.
    If(Vec<Test>),
    Else(Vec<Assign>),
    End(Vec<Assign>),
    Loop(Vec<Assign>),
    /// Leaves the loop unless all the tests hold. A loop has one, outside any `If`.
    Break(Vec<Test>, Vec<Assign>),
    /// A later exit, with the same results.
    BreakAgain(Vec<Test>, Vec<Assign>),
    Repeat(Vec<Assign>),
    /// Calls the function with this number, which keeps no register. Values pass through the frame.
    Call(u32),
    Function(u32),
    Return,
    Nop,
}

impl Inst {
    pub fn for_each_source(&self, mut visit: impl FnMut(Reg)) {
        let (tests, assigns): (&[Test], &[Assign]) = match self {
            Inst::Op(op, _) | Inst::Flags(op) => return op.for_each_source(visit),
            Inst::Copy(assign) => return visit(assign.from),
            Inst::If(tests) => (tests, &[]),
            Inst::Break(tests, assigns) | Inst::BreakAgain(tests, assigns) => (tests, assigns),
            Inst::Else(assigns) | Inst::End(assigns) | Inst::Loop(assigns) | Inst::Repeat(assigns) => (&[], assigns),
            Inst::Call(_) | Inst::Function(_) | Inst::Return | Inst::Nop => return,
        };
        tests.iter().for_each(|test| test.op.for_each_source(&mut visit));
        assigns.iter().for_each(|assign| visit(assign.from));
    }

    /// Visits the registers that come to life here.
    pub fn for_each_result(&self, mut visit: impl FnMut(Reg)) {
        match self {
            Inst::Op(_, Some(result)) => visit(*result),
            Inst::Copy(assign) => visit(assign.to),
            Inst::Else(assigns) | Inst::Loop(assigns) | Inst::Break(_, assigns) => {
                assigns.iter().for_each(|assign| visit(assign.to));
            }
            _ => {}
        }
    }
}

/// A kernel after instruction selection. Function 0 runs one group.
pub struct Mir {
    pub insts: Vec<Inst>,
    pub regs: Vec<RegInfo>,
    pub functions: u32,
    pub pool: Vec<u8>,
    /// The bytes of the frame that are taken. Spills go after them.
    pub frame_bytes: usize,
}
