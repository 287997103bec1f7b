//! Branches, loops and calls.

use super::liveness::Demand;
use super::{Allocator, Physical, Place, Set, State, bit, members};
use crate::encode::Line;
use crate::mir::{Assign, Class, Home, Inst, Reg, Test};

/// Registers of each file that carried values leave to the instructions that work on them.
const WORKING_REGISTERS: u32 = 2;

/// A construct whose end is still to come.
pub(super) enum Open {
    LikelyArm { at_branch: State, other_arm: u32 },
    UnlikelyArm { at_join: State, join: u32, likely_lines: Vec<Line> },
    Loop(Box<OpenLoop>),
}

pub(super) struct OpenLoop {
    at_head: State,
    at_exit: State,
    /// The position of its `Repeat`.
    end: u32,
    head: u32,
    exit: u32,
    first_line: usize,
    /// The exit test and the label after it, if nothing precedes the test.
    leading_test: Option<(Line, Line)>,
    spoken_for_outside: Set,
}

impl Allocator<'_> {
    fn new_label(&mut self) -> u32 {
        self.labels += 1;
        self.labels - 1
    }

    /// Jumps to `label` unless all `tests` hold. Every jump leaves the registers in the same state.
    fn jump_unless(&mut self, tests: &[Test], label: u32) {
        let mut locked = 0;
        tests.iter().for_each(|test| self.load_required(&test.op, &mut locked));
        for test in tests {
            self.emit(self.spell_sources(&test.op));
            self.lines.push(Line::JumpIf(test.negated().holds, label));
        }
    }

    pub(super) fn begin_if(&mut self, tests: &[Test]) {
        let other_arm = self.new_label();
        self.jump_unless(tests, other_arm);
        self.open.push(Open::LikelyArm { at_branch: self.state.clone(), other_arm });
    }

    pub(super) fn begin_else(&mut self, results: &[Assign]) {
        let Some(Open::LikelyArm { at_branch, other_arm }) = self.open.pop() else { unreachable!("Else follows If") };
        // What only the other arm uses is dead on this path.
        let end = self.liveness.closer[self.position as usize];
        let wanted_by = |results: &[Assign], reg: Reg| results.iter().any(|result| result.from == reg);
        for physical in members(self.state.occupied) {
            let reg = self.state.get(physical);
            if self.is_dead_after(reg, end) && !wanted_by(results, reg) {
                self.unbind(physical);
            }
        }
        for (at, &Assign { to, from }) in results.iter().enumerate() {
            let place = self.place(from);
            match place {
                Place::Register(physical) if self.is_dead_after(from, end) && !wanted_by(&results[at + 1..], from) => {
                    self.unbind(physical);
                    self.bind(physical, to, true);
                }
                _ => {
                    let physical = self.take_register(to, self.value(from).register.map_or(0, bit));
                    self.emit_move(self.value(to).class, Place::Register(physical), place);
                    self.bind(physical, to, true);
                }
            }
        }
        let join = self.new_label();
        self.lines.push(Line::Label(join));
        let likely_lines = std::mem::replace(&mut self.lines, vec![Line::Label(other_arm)]);
        let at_join = self.state.clone().without(|reg| self.is_dead_after(reg, end));
        self.open.push(Open::UnlikelyArm { at_join, join, likely_lines });
        self.restore(&at_branch);
    }

    pub(super) fn end_if(&mut self, results: &[Assign]) {
        let Some(Open::UnlikelyArm { at_join, join, likely_lines }) = self.open.pop() else {
            unreachable!("End follows Else")
        };
        self.transfer(&at_join, results);
        self.restore(&at_join);
        let mut arm = std::mem::replace(&mut self.lines, likely_lines);
        if let [empty @ Line::Label(_)] = arm[..] {
            self.lines.push(empty);
        } else {
            arm.push(Line::Jump(join));
            self.out_of_line.append(&mut arm);
        }
    }

    pub(super) fn begin_loop(&mut self, carried: &[Assign], demand: &Demand) {
        let mut at_head = State::EMPTY;
        for class in Class::ALL {
            self.plan_loop_registers(class, carried, demand, &mut at_head);
        }
        let end = self.liveness.closer[self.position as usize];
        let Inst::Repeat(back_edge) = &self.insts[end as usize] else { unreachable!("Repeat closes a loop") };
        let spoken_for_outside = std::mem::replace(&mut self.spoken_for, at_head.occupied);
        for &Assign { to, from } in back_edge {
            match at_head.find(to) {
                Some(physical) => self.values[from.index()].hint = Some(physical),
                None if self.dies_here(to) => {}
                // The back edge writes this slot after the value's last use, so it is never given away.
                None => self.values[to.index()].home = Home::Frame(self.new_slot(self.value(to).class)),
            }
        }
        self.transfer(&at_head, carried);
        self.restore(&at_head);
        let (head, exit) = (self.new_label(), self.new_label());
        self.lines.extend([Line::Align, Line::Label(head)]);
        let (at_exit, first_line) = (State::EMPTY, self.lines.len());
        let open = OpenLoop { at_head, at_exit, end, head, exit, first_line, leading_test: None, spoken_for_outside };
        self.open.push(Open::Loop(Box::new(open)));
    }

    /// Decides which values of one class are in registers at the head of a loop: the carried ones, then as many of the
    /// most used invariants as the body leaves room for, then values that only pass through.
    fn plan_loop_registers(&self, class: Class, carried: &[Assign], demand: &Demand, at_head: &mut State) {
        let file = self.file(class);
        let of_class = |reg: &Reg| self.value(*reg).class == class && !self.dies_here(*reg);
        let carried = carried.iter().filter(|assign| of_class(&assign.to));
        let carried: Vec<Assign> = carried.take((file.count_ones() - WORKING_REGISTERS) as usize).copied().collect();

        let mut kept: Vec<Reg> = demand.invariants.iter().copied().filter(of_class).collect();
        let room = file.count_ones().saturating_sub(demand.pressure[class as usize].max(carried.len() as u32)) as usize;
        let crowded = kept.len() > room;
        if crowded {
            // One register is left for the invariants that are loaded as they are needed.
            kept.truncate(room.saturating_sub(1));
        } else {
            let held = members(self.state.occupied & file).map(|physical| self.state.get(physical));
            let mut passing: Vec<Reg> = held.filter(|reg| of_class(reg) && !kept.contains(reg)).collect();
            passing.sort_unstable_by_key(|&reg| self.value(reg).next_use);
            passing.truncate((room - kept.len()).saturating_sub(1));
            kept.append(&mut passing);
        }

        // Values stay where they are if they can, and the rest take what is left.
        let is_dirty = |physical: Physical| !crowded && self.state.dirty & bit(physical) != 0;
        let kept = kept.iter().map(|&reg| (reg, reg, self.value(reg).register.is_some_and(is_dirty)));
        let mut homeless = Vec::new();
        for (to, from, dirty) in kept.chain(carried.iter().map(|assign| (assign.to, assign.from, true))) {
            match self.value(from).register.filter(|&physical| at_head.occupied & bit(physical) == 0) {
                Some(physical) => at_head.put(physical, to, dirty),
                None => homeless.push((to, dirty)),
            }
        }
        for ((to, dirty), physical) in homeless.into_iter().zip(members(file & !at_head.occupied)) {
            at_head.put(physical, to, dirty);
        }
    }

    pub(super) fn break_unless(&mut self, tests: &[Test], results: &[Assign]) {
        let Some(Open::Loop(mut open)) = self.open.pop() else { unreachable!("Break is directly in a loop") };
        self.jump_unless(tests, open.exit);
        if let ([test], &[compare, _]) = (tests, &self.lines[open.first_line..]) {
            // Later iterations repeat the test at the bottom and come back here, which saves them a jump.
            let body = self.new_label();
            self.lines.remove(open.first_line - 2);
            self.lines.extend([Line::Align, Line::Label(body)]);
            open.leading_test = Some((compare, Line::JumpIf(test.holds, body)));
        }
        let mut at_exit = self.state.clone();
        for &Assign { to, from } in results.iter().filter(|result| self.liveness.last[result.to.index()] != 0) {
            match self.place(from) {
                Place::Register(physical) => at_exit.put(physical, to, true),
                Place::Memory(Home::Spill(slot) | Home::Frame(slot)) => {
                    self.values[from.index()].home = Home::Frame(slot);
                    self.values[to.index()].home = Home::Frame(slot);
                }
                Place::Memory(_) => unreachable!("a carried value lives in the frame"),
            }
        }
        open.at_exit = at_exit.without(|reg| self.is_dead_after(reg, open.end));
        self.open.push(Open::Loop(open));
    }

    pub(super) fn break_again_unless(&mut self, tests: &[Test], results: &[Assign]) {
        let Some(Open::Loop(open)) = self.open.pop() else { unreachable!("Break is directly in a loop") };
        let conform = self.new_label();
        self.jump_unless(tests, conform);
        let (going_on, body) = (self.state.clone(), std::mem::replace(&mut self.lines, vec![Line::Label(conform)]));
        self.transfer_to(open.end, &open.at_exit, results);
        self.lines.push(Line::Jump(open.exit));
        self.out_of_line.append(&mut std::mem::replace(&mut self.lines, body));
        self.restore(&going_on);
        self.open.push(Open::Loop(open));
    }

    pub(super) fn repeat(&mut self, carried: &[Assign]) {
        let Some(Open::Loop(open)) = self.open.pop() else { unreachable!("Repeat follows Loop") };
        self.transfer(&open.at_head, carried);
        match open.leading_test {
            Some((compare, jump)) => self.lines.extend([compare, jump]),
            None => self.lines.push(Line::Jump(open.head)),
        }
        self.lines.push(Line::Label(open.exit));
        self.spoken_for = open.spoken_for_outside;
        self.restore(&open.at_exit);
    }

    pub(super) fn call(&mut self, function: u32) {
        self.transfer(&State::EMPTY, &[]);
        self.restore(&State::EMPTY);
        self.lines.push(Line::Call(function));
    }

    pub(super) fn begin_function(&mut self, function: u32) {
        self.restore(&State::EMPTY);
        // A caller's spills must outlast the call, so functions share no slots.
        self.free_slots = Default::default();
        self.lines.push(Line::Label(function));
    }
}
