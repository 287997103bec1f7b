//! Builds [`Mir`], numbering values and hoisting them out of loops on the way.

use std::collections::LinkedList;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::mir::{Assign, Class, Home, Inst, Mir, Op, Reg, RegInfo, Regs, Test};

/// Instructions in order. A block joins its parent without being copied, however deep the nesting.
type Runs = LinkedList<Vec<Inst>>;

/// A loop body, an arm or a function that is still being written.
struct Block {
    insts: Runs,
    id: u32,
    /// The depth of the innermost arm: code moves out of loops, but never out of a branch.
    floor: u32,
    loops: u32,
}

impl Block {
    fn push(&mut self, inst: Inst) {
        self.insts.back_mut().expect("a block starts with a run").push(inst);
    }
}

/// Which block defines a register.
#[derive(Clone, Copy)]
struct Origin {
    depth: u32,
    block: u32,
}

pub struct Builder {
    finished: Runs,
    open: Vec<Block>,
    blocks: u32,
    functions: u32,
    regs: Vec<RegInfo>,
    origins: Vec<Origin>,
    numbered: FxHashMap<Op, Reg>,
    constants: FxHashMap<SmallVec<u8, 64>, Reg>,
    pool: Vec<u8>,
    frame_bytes: usize,
}

impl Builder {
    /// A builder whose frame starts with `frame_bytes` that are taken already.
    pub fn new(frame_bytes: usize, expected_ops: usize) -> Builder {
        Builder {
            finished: Runs::new(),
            open: Vec::new(),
            blocks: 0,
            functions: 0,
            regs: Vec::with_capacity(expected_ops),
            origins: Vec::with_capacity(expected_ops),
            numbered: FxHashMap::with_capacity_and_hasher(expected_ops, Default::default()),
            constants: FxHashMap::default(),
            pool: Vec::new(),
            frame_bytes,
        }
    }

    pub fn finish(self) -> Mir {
        let Builder { finished, regs, functions, pool, frame_bytes, .. } = self;
        let mut insts = Vec::with_capacity(finished.iter().map(Vec::len).sum());
        finished.into_iter().for_each(|run| insts.extend(run));
        Mir { insts, regs, functions, pool, frame_bytes }
    }

    /// Reserves `bytes` of the frame, aligned for any vector.
    pub fn reserve(&mut self, bytes: usize) -> u32 {
        let offset = self.frame_bytes.next_multiple_of(64);
        self.frame_bytes = offset.saturating_add(bytes).min(i32::MAX as usize);
        offset as u32
    }

    pub fn class(&self, reg: Reg) -> Class {
        self.regs[reg.index()].class
    }

    /// How deeply the definition of `reg` is nested. Shallower values change less often.
    pub fn depth(&self, reg: Reg) -> u32 {
        self.origins[reg.index()].depth
    }

    /// A value that lies in memory throughout.
    pub fn resident(&mut self, class: Class, home: Home) -> Reg {
        self.regs.push(RegInfo { class, home, loops: 0 });
        self.origins.push(Origin { depth: 0, block: 0 });
        Reg(self.regs.len() as u32 - 1)
    }

    /// A constant. Each class has its own length: 2 bytes for a mask, 8 for an integer, more for a vector.
    pub fn constant(&mut self, class: Class, bytes: &[u8]) -> Reg {
        if let Some(&reg) = self.constants.get(bytes) {
            return reg;
        }
        let offset = self.pool.len().next_multiple_of(bytes.len());
        self.pool.resize(offset, 0);
        self.pool.extend_from_slice(bytes);
        let reg = self.resident(class, Home::Pool(offset as u32));
        self.constants.insert(bytes.into(), reg);
        reg
    }

    fn define(&mut self, class: Class, depth: u32) -> Reg {
        let block = &self.open[depth as usize];
        self.regs.push(RegInfo { class, home: Home::None, loops: block.loops });
        self.origins.push(Origin { depth, block: block.id });
        Reg(self.regs.len() as u32 - 1)
    }

    fn innermost(&self) -> u32 {
        self.open.len() as u32 - 1
    }

    fn push(&mut self, inst: Inst) {
        self.open.last_mut().expect("a function is open").push(inst);
    }

    fn place(&mut self, op: Op, depth: u32) -> Reg {
        let result = self.define(op.result_class().expect("the op has a result"), depth);
        self.open[depth as usize].push(Inst::Op(op, Some(result)));
        result
    }

    /// The result of an op that depends on its sources alone.
    pub fn pure(&mut self, op: Op) -> Reg {
        if let Some(&reg) = self.numbered.get(&op) {
            let Origin { depth, block } = self.origins[reg.index()];
            if self.open.get(depth as usize).is_some_and(|open| open.id == block) {
                return reg;
            }
        }
        let mut depth = self.open[self.innermost() as usize].floor;
        op.for_each_source(|reg| depth = depth.max(self.depth(reg)));
        let result = self.place(op, depth);
        self.numbered.insert(op, result);
        result
    }

    /// The result of an op that must stay here, since it reads memory, the flags or a fixed register.
    pub fn pinned(&mut self, op: Op) -> Reg {
        self.place(op, self.innermost())
    }

    /// The result of `op`, which reads the flags that `compare` sets.
    pub fn after_compare(&mut self, compare: Op, op: Op) -> Reg {
        self.push(Inst::Flags(compare));
        self.pinned(op)
    }

    pub fn effect(&mut self, op: Op) {
        self.push(Inst::Op(op, None));
    }

    /// A copy of `from` that one instruction may destroy.
    pub fn expendable(&mut self, from: Reg) -> Reg {
        let to = self.define(self.class(from), self.innermost());
        self.push(Inst::Copy(Assign { to, from }));
        to
    }

    fn enter(&mut self, floor: u32, loops: u32) {
        self.blocks += 1;
        self.open.push(Block { insts: Runs::from([Vec::new()]), id: self.blocks, floor, loops });
    }

    fn enter_arm(&mut self, marker: Inst) {
        self.enter(self.innermost() + 1, self.open[self.innermost() as usize].loops);
        self.push(marker);
    }

    /// Closes a block. Whatever was hoisted out of it is in its parent by now, so it comes after.
    fn leave(&mut self) {
        let mut block = self.open.pop().expect("a block is open");
        let parent = self.open.last_mut().map_or(&mut self.finished, |parent| &mut parent.insts);
        parent.append(&mut block.insts);
    }

    fn fresh_like(&mut self, values: &[Reg], depth: u32) -> Regs {
        values.iter().map(|&value| self.define(self.class(value), depth)).collect()
    }

    pub fn begin_function(&mut self, number: u32) {
        self.functions = self.functions.max(number + 1);
        self.enter(0, 0);
        self.push(Inst::Function(number));
    }

    pub fn end_function(&mut self) {
        self.push(Inst::Return);
        self.leave();
    }

    pub fn call(&mut self, number: u32) {
        self.push(Inst::Call(number));
    }

    pub fn begin_if(&mut self, tests: Vec<Test>) {
        self.enter_arm(Inst::If(tests));
    }

    /// Ends the likely arm with `values`, and returns the results of the `If`.
    pub fn begin_else(&mut self, values: &[Reg]) -> Regs {
        self.leave();
        let results = self.fresh_like(values, self.innermost());
        self.enter_arm(Inst::Else(assigns(&results, values)));
        results
    }

    pub fn end_if(&mut self, results: &[Reg], values: &[Reg]) {
        self.push(Inst::End(assigns(results, values)));
        self.leave();
    }

    /// Opens a loop and returns its carried registers.
    pub fn begin_loop(&mut self, initial: &[Reg]) -> Regs {
        let outer = &self.open[self.innermost() as usize];
        self.enter(outer.floor, outer.loops + 1);
        let carried = self.fresh_like(initial, self.innermost());
        self.push(Inst::Loop(assigns(&carried, initial)));
        carried
    }

    /// Leaves the loop unless all `tests` hold. Returns registers that hold the distinct `carried` after the loop.
    pub fn break_unless(&mut self, tests: Vec<Test>, carried: &[Reg]) -> Regs {
        let results = self.fresh_like(carried, self.innermost() - 1);
        self.push(Inst::Break(tests, assigns(&results, carried)));
        results
    }

    pub fn break_again_unless(&mut self, tests: Vec<Test>, results: &[Reg], carried: &[Reg]) {
        self.push(Inst::BreakAgain(tests, assigns(results, carried)));
    }

    pub fn end_loop(&mut self, carried: &[Reg], next: &[Reg]) {
        self.push(Inst::Repeat(assigns(carried, next)));
        self.leave();
    }
}

fn assigns(to: &[Reg], from: &[Reg]) -> Vec<Assign> {
    assert_eq!(to.len(), from.len(), "both sides of an edge hold values in the same form");
    to.iter().zip(from).map(|(&to, &from)| Assign { to, from }).collect()
}
