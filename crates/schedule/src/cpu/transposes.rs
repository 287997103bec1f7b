//! Lanes that lie across an input, as in a transpose or a matrix times a vector. Squares of that input are loaded along memory and turned over in registers.

use miniptx_ir::{Effects, Id, Ids, Kind, Op};

use super::lanes::Blocking;
use crate::emit::{Coordinate, Feed, Point, Team};
use crate::scheduler::Scheduler;
use crate::task::{Stream, Task};

/// The side of a square whose lines stay in the first-level cache until they are used up.
const CACHED_SIDE: i64 = 64;
/// The rows and columns of a group: long enough both ways for the hardware to prefetch.
const GROUP: (i64, i64) = (128, 512);
/// Past this many operations for each element, a gather is the lesser cost, and code for a whole square the greater.
const HEAVY: i64 = 48;

/// Loads that run along `axis` rather than along the lanes. A kernel that has them has one vector of lanes.
#[derive(Clone)]
pub struct Across {
    loads: Ids,
    axis: u8,
}

impl Feed for Across {
    fn supply(&mut self, scheduler: &mut Scheduler, _: i64, points: &mut [Point], effects: &mut Effects) {
        scheduler.load_across(self, points, effects);
    }
}

impl Scheduler<'_> {
    /// Launches `task` if it has loads that run along another axis than its results do.
    pub fn cpu_transposes(&mut self, task: &Task) -> bool {
        let lanes = self.vector_lanes();
        let mut blocking = Blocking { strategy: "transposes", lanes, height: 1, group: None, across: None };
        if let Some(fold) = self.main_fold(task) {
            debug_assert!(!self.free_axes(fold.extent).has(0), "the lanes of a square have equal lengths");
            let streams = self.fold_streams(&fold);
            blocking.across = self.across(streams, fold.axis, &self.fold_operands(&fold));
            let is_across = blocking.across.is_some();
            if is_across {
                self.cpu_blocks(task, &blocking);
            }
            return is_across;
        }
        let Some(task) = self.as_transpose(task, CACHED_SIDE) else { return false };
        let streams = self.streams(&[task.effect]);
        blocking.across = self.across(streams, 1, &[task.effect]);
        let (height, (rows, columns)) =
            if blocking.across.is_some() { (lanes, GROUP) } else { (1, (CACHED_SIDE, CACHED_SIDE)) };
        let group = Some((self.index(rows / height), self.index(columns)));
        self.cpu_blocks(&task, &Blocking { height, group, ..blocking });
        true
    }

    /// Those of `streams` that run along `axis`, if it pays to write out `roots` for a square of them.
    fn across(&mut self, streams: Vec<Stream>, axis: u8, roots: &[Id]) -> Option<Across> {
        let is_plain = |&root: &Id| !self.contains(root, Kind::Reduce) && !self.contains(root, Kind::Loop);
        if !self.options.tile || !roots.iter().all(is_plain) || self.weight(roots) > HEAVY {
            return None;
        }
        let loads: Ids =
            streams.iter().filter(|stream| self.lies_across(stream, axis)).map(|stream| stream.node).collect();
        (!loads.is_empty()).then_some(Across { loads, axis })
    }

    /// Tells `points` what `task` gets from the loads `across`: their values, or the results of the fold that has them.
    pub(super) fn supply_across(&mut self, task: &Task, across: &Across, points: &mut [Point], effects: &mut Effects) {
        let Some(fold) = self.main_fold(task) else { return self.load_across(across, points, effects) };
        let totals =
            self.fold_together(&fold, points, (Team::ALONE, self.vector_lanes()), &mut across.clone(), effects);
        points[0].known.extend(fold.nodes.iter().copied().zip(totals));
    }

    /// Tells `points`, which are as many neighbours along the loads' axis as there are lanes, their values.
    fn load_across(&mut self, across: &Across, points: &mut [Point], effects: &mut Effects) {
        let (lane, first) = (self.lane(points.len() as i64), points[0].clone());
        let along = |axis| *first.coordinates.iter().find(|along| along.axis == axis).expect("a point has every axis");
        let (column, row) = (along(0), along(across.axis));
        let down = first.with(Coordinate::new(across.axis, self.add(row.index, lane), row.exists));
        let turned = |number: usize| {
            let own = self.index(number as i64);
            let [index, exists] = [column.index, column.exists].map(|node| self.replace(node, &[(lane, own)]));
            down.with(Coordinate::new(0, index, exists))
        };
        let turned: Vec<Point> = (0..points.len()).map(turned).collect();
        let values = self.evaluate(&across.loads, &turned);
        for &load in &across.loads {
            let mut square: Vec<Id> = (0..turned.len()).map(|number| values.at(load, number)).collect();
            self.transpose(&mut square, lane, effects);
            points.iter_mut().zip(square).for_each(|(point, value)| point.known.push((load, value)));
        }
    }

    /// Trades each bit of a vector's number for that bit of the lane's.
    fn transpose(&mut self, square: &mut [Id], lane: Id, effects: &mut Effects) {
        for distance in (0..square.len().ilog2()).map(|bit| 1usize << bit) {
            let bit = self.with_int(Op::And, lane, distance as i64);
            let is_low = self.with_int(Op::Eq, bit, 0);
            for low in (0..square.len()).filter(|number| number & distance == 0) {
                let (a, b) = (square[low], square[low + distance]);
                let [from_a, from_b] = [a, b].map(|x| effects.shuffle(self, x, distance as u32));
                (square[low], square[low + distance]) =
                    (self.select(is_low, a, from_b), self.select(is_low, from_a, b));
            }
        }
    }
}
