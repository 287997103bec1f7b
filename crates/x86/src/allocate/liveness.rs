//! What the allocator needs to know of the future: when values are next used, when they die, what loops need.

use rustc_hash::FxHashMap;

use crate::mir::{Home, Inst, Mir, Reg};

/// The next use of a value that only an unlikely arm or a later iteration wants.
pub const FAR: u32 = u32::MAX;

/// A use in an inner loop counts as this many in the outer one.
const INNER_LOOP_WEIGHT: u32 = 8;

/// No more invariants than there are registers are worth remembering.
const MOST_INVARIANTS: usize = 64;

pub struct Liveness {
    /// For each value, the position after which it is dead; 0 if nothing uses it.
    pub last: Vec<u32>,
    /// For `Else` the position of its `End`, and for `Loop` that of its `Repeat`.
    pub closer: Vec<u32>,
    /// The values that each instruction mentions, with their next likely use after it; last instruction first.
    mentions: Vec<(Reg, u32)>,
    /// Where each instruction's mentions end, and the previous instruction's begin.
    mentions_end: Vec<u32>,
}

impl Liveness {
    /// Analyzes `mir` in one backward pass, dropping instructions whose result is unused, and branches with none left.
    pub fn new(mir: &mut Mir) -> Liveness {
        let count = mir.insts.len();
        let mut last = vec![0; mir.regs.len()];
        let mut next = vec![FAR; mir.regs.len()];
        let mut closer = vec![0; count];
        let mut mentions = Vec::with_capacity(count * 3);
        let mut mentions_end = vec![0; count + 1];
        let mut loop_ends: Vec<u32> = Vec::new();
        // Uses in an unlikely arm are forgotten on leaving it, so that they do not hold registers on the likely path.
        let mut arms: Vec<(u32, usize)> = Vec::new();
        let mut forget: Vec<(Reg, u32)> = Vec::new();
        let mut dropped_next = false;
        // The later instructions that are not dropped, the nearest last.
        let mut kept: Vec<usize> = Vec::new();

        for position in (0..count).rev() {
            if let (Inst::If(_), &[.., end, middle]) = (&mir.insts[position], &kept[..])
                && matches!((&mir.insts[middle], &mir.insts[end]), (Inst::Else(_), Inst::End(results)) if results.is_empty())
            {
                [position, middle, end].into_iter().for_each(|empty| mir.insts[empty] = Inst::Nop);
                kept.truncate(kept.len() - 2);
            }
            let (here, inst) = (position as u32, &mut mir.insts[position]);
            if let Inst::Else(results) | Inst::End(results) = inst {
                results.retain(|result| last[result.to.index()] != 0);
            }
            match inst {
                Inst::Op(_, Some(result)) if last[result.index()] == 0 => *inst = Inst::Nop,
                Inst::Copy(copy) if last[copy.to.index()] == 0 => *inst = Inst::Nop,
                Inst::Flags(_) if dropped_next => *inst = Inst::Nop,
                Inst::End(_) => arms.push((here, forget.len())),
                Inst::Else(_) => {
                    let (end, mark) = arms.pop().expect("Else has an End");
                    closer[position] = end;
                    forget.drain(mark..).rev().for_each(|(reg, before)| next[reg.index()] = before);
                }
                Inst::Repeat(_) => loop_ends.push(here),
                Inst::Loop(_) => closer[position] = loop_ends.pop().expect("Loop has a Repeat"),
                _ => {}
            }
            dropped_next = matches!(inst, Inst::Nop);
            kept.extend((!dropped_next).then_some(position));
            let first = mentions.len();
            inst.for_each_source(|reg| mentions.push((reg, next[reg.index()])));
            for &(reg, before) in &mentions[first..] {
                if !arms.is_empty() {
                    forget.push((reg, before));
                }
                next[reg.index()] = here;
                // A value from outside a loop is wanted again by the next iteration.
                let until = loop_ends.get(mir.regs[reg.index()].loops as usize).copied().unwrap_or(here);
                last[reg.index()] = last[reg.index()].max(until);
            }
            inst.for_each_result(|reg| mentions.push((reg, next[reg.index()])));
            mentions_end[position] = mentions.len() as u32;
        }
        Liveness { last, closer, mentions, mentions_end }
    }

    pub fn mentions(&self, position: u32) -> &[(Reg, u32)] {
        let position = position as usize;
        &self.mentions[self.mentions_end[position + 1] as usize..self.mentions_end[position] as usize]
    }
}

/// What the likely path through a loop wants of each register file.
#[derive(Default)]
pub struct Demand {
    /// The most values defined in the loop that are alive at once.
    pub pressure: [u32; 3],
    /// The values from outside that it uses, most used first.
    pub invariants: Vec<Reg>,
}

struct OpenLoop {
    number: usize,
    alive_outside: [i32; 3],
    peak: [i32; 3],
    unlikely_arms: u32,
    weights: FxHashMap<Reg, u32>,
}

/// The demand of each loop, in the order in which they begin.
pub fn demands(mir: &Mir, liveness: &Liveness) -> Vec<Demand> {
    let counted = |reg: Reg| mir.regs[reg.index()].home == Home::None && liveness.last[reg.index()] != 0;
    let mut deaths = vec![[0; 3]; mir.insts.len()];
    for reg in (0..mir.regs.len() as u32).map(Reg).filter(|&reg| counted(reg)) {
        deaths[liveness.last[reg.index()] as usize][mir.regs[reg.index()].class as usize] += 1;
    }

    let mut demands: Vec<Demand> = Vec::new();
    let mut open: Vec<OpenLoop> = Vec::new();
    let mut alive = [0i32; 3];
    let mut unlikely_arms = 0;
    for (inst, deaths) in mir.insts.iter().zip(deaths) {
        let depth = open.len() as u32;
        if let Some(current) = open.last_mut().filter(|current| current.unlikely_arms == unlikely_arms) {
            current.peak = [0, 1, 2].map(|class| current.peak[class].max(alive[class]));
            inst.for_each_source(|reg| {
                if mir.regs[reg.index()].loops < depth && !matches!(inst, Inst::Loop(_)) {
                    *current.weights.entry(reg).or_default() += 1;
                }
            });
        }
        alive = [0, 1, 2].map(|class| alive[class] - deaths[class]);
        match inst {
            Inst::Else(_) => unlikely_arms += 1,
            Inst::End(_) => unlikely_arms -= 1,
            // The results of a loop take no register until it ends.
            Inst::Break(_, results) => {
                let current = open.last_mut().expect("Break is in a loop");
                for result in results.iter().filter(|result| counted(result.to)) {
                    let class = mir.regs[result.to.index()].class as usize;
                    current.alive_outside[class] += 1;
                    current.peak[class] += 1;
                }
            }
            Inst::Loop(_) => {
                let (number, weights) = (demands.len(), FxHashMap::default());
                open.push(OpenLoop { number, alive_outside: alive, peak: alive, unlikely_arms, weights });
                demands.push(Demand::default());
            }
            Inst::Repeat(_) => {
                let closed = open.pop().expect("Repeat has a Loop");
                let mut weights: Vec<(Reg, u32)> = closed.weights.into_iter().collect();
                weights.sort_unstable_by_key(|&(reg, weight)| (std::cmp::Reverse(weight), reg));
                weights.truncate(MOST_INVARIANTS);
                if let Some(outer) = open.last_mut().filter(|outer| outer.unlikely_arms == unlikely_arms) {
                    outer.peak = [0, 1, 2].map(|class| outer.peak[class].max(closed.peak[class]));
                    for &(reg, weight) in weights.iter().filter(|(reg, _)| mir.regs[reg.index()].loops < depth - 1) {
                        let total = outer.weights.entry(reg).or_default();
                        *total = total.saturating_add(weight.saturating_mul(INNER_LOOP_WEIGHT)).min(u32::MAX / 2);
                    }
                }
                demands[closed.number] = Demand {
                    pressure: [0, 1, 2].map(|class| (closed.peak[class] - closed.alive_outside[class]) as u32),
                    invariants: weights.into_iter().map(|(reg, _)| reg).collect(),
                };
            }
            _ => {}
        }
        inst.for_each_result(|reg| alive[mir.regs[reg.index()].class as usize] += i32::from(counted(reg)));
    }
    demands
}
