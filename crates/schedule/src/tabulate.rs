//! A costly function of one byte has only 256 values. They are computed first, and looked up.

use miniptx_ir::{DType, Id, Kind};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::scheduler::Scheduler;
use crate::task::Task;

/// The operations that a lookup is worth.
const WORTH_A_LOOKUP: i64 = 32;
/// The elements from which lookups repay the launch that fills their table.
const WORTH_A_TABLE: i64 = 1 << 21;
/// The most tables in a step, each of which copies its function.
const MOST_TABLES: usize = 8;

impl Scheduler<'_> {
    pub fn tabulate(&mut self, effects: &mut [Id]) {
        let has_bytes = self.program.buffers.iter().any(|buffer| is_byte(buffer.dtype));
        if !has_bytes || !self.is_tuned() {
            return;
        }
        let mut lookups = Vec::new();
        for (function, byte) in self.largest_functions_of_a_byte(effects) {
            if lookups.len() < MOST_TABLES && self.costs_at_least(function, WORTH_A_LOOKUP) {
                let elements = self.elements_along(byte, self.free_axes(byte));
                if self.decide_at_least(elements, WORTH_A_TABLE) {
                    lookups.push((function, self.look_up(function, byte)));
                }
            }
        }
        for effect in effects.iter_mut().filter(|_| !lookups.is_empty()) {
            *effect = self.replace(*effect, &lookups);
        }
    }

    /// Each value that depends on one loaded byte alone but has a user that does not, and that byte.
    fn largest_functions_of_a_byte(&self, effects: &[Id]) -> Vec<(Id, Id)> {
        let (mut byte_of, mut seen, mut largest) = (FxHashMap::default(), FxHashSet::default(), Vec::new());
        for id in self.post_order(effects, |id| self.contains(id, Kind::Load)) {
            let varying = || self.sources(id).iter().filter(|&&source| !self.is_invariant(source));
            let first = varying().next().and_then(|source| byte_of.get(source)).copied();
            let is_pure = self.op(id).is_arithmetic() || self.op(id).kind() == Kind::Math;
            match first {
                Some(byte) if is_pure && varying().all(|source| byte_of.get(source) == Some(&byte)) => {
                    byte_of.insert(id, byte);
                }
                _ => {
                    let functions = varying().filter_map(|source| Some((*source, *byte_of.get(source)?)));
                    largest.extend(functions.filter(|&(function, byte)| function != byte && seen.insert(function)));
                    if self.op(id).kind() == Kind::Load && is_byte(self.dtype(id)) {
                        byte_of.insert(id, id);
                    }
                }
            }
        }
        largest
    }

    fn look_up(&mut self, function: Id, byte: Id) -> Id {
        let (length, [byte_type, dtype]) = (self.index(256), [byte, function].map(|id| self.dtype(id)));
        let entry = self.axis(0, length);
        let entry = self.cast(entry, byte_type);
        let value = self.replace(function, &[(byte, entry)]);
        let (table, effect) = self.store_in_scratch(value, &[length], "it is a function of one byte, so it is a table");
        self.producers.push(Task { shape: [length][..].into(), effect });
        let position = self.cast(byte, DType::U8);
        let position = self.cast(position, DType::Index);
        self.load_scratch(table, dtype, &[position])
    }
}

fn is_byte(dtype: DType) -> bool {
    matches!(dtype, DType::U8 | DType::I8)
}
