//! Choosing pieces that fit.

use miniptx_ir::{Argument, Call, Reduction};

use super::{Job, Part, arrays, footprint, window_of};
use crate::Result;
use crate::layout::Layout;
use crate::partition::{StageKind, Window};

/// How a window is divided. Its depth is at most the sum of the logarithms of the window's lengths.
pub(super) enum Tiling {
    Piece,
    /// Along a reduced axis, `join` makes one total of the two.
    Halves {
        axis: usize,
        tilings: Box<[Tiling; 2]>,
        join: Option<Reduction>,
    },
}

impl Tiling {
    pub fn pieces(&self) -> usize {
        match self {
            Tiling::Piece => 1,
            Tiling::Halves { tilings, .. } => tilings[0].pieces() + tilings[1].pieces(),
        }
    }
}

/// Cuts each argument into runs of its memory, of which several fit the `room` with whatever is made of them. This
/// decides which reductions are computed in parts, and which axes are best halved.
pub(super) fn cuts(call: &Call, room: usize) -> Vec<Vec<Vec<usize>>> {
    const RUNS_IN_ROOM: usize = 16;
    const MOST_CUTS: usize = 4096;
    let run_bytes = room / RUNS_IN_ROOM / arrays(call).count().max(1);
    let of = |argument: &Argument| {
        let Argument::Array(array) = argument else { return Vec::new() };
        let (mut cuts, mut left) = (vec![Vec::new(); array.shape.len()], run_bytes / array.dtype.size());
        for axis in array.axes_outermost_first().into_iter().rev().filter(|&axis| array.strides[axis] != 0) {
            let length = array.shape[axis].max(1);
            let step = left.max(length.div_ceil(MOST_CUTS));
            cuts[axis] = (step..length).step_by(step).collect();
            left /= length;
        }
        cuts
    };
    call.arguments.iter().map(of).collect()
}

/// Along a reduced axis, both have the whole's `outs`.
pub(super) fn halves(part: &Part, axis: usize) -> [Part; 2] {
    split(part, axis, part.window[axis].len().next_power_of_two() / 2)
}

fn split(part: &Part, axis: usize, at: usize) -> [Part; 2] {
    [0..at, at..part.window[axis].len()].map(|range| {
        let (mut window, start) = (part.window.clone(), part.window[axis].start);
        window[axis] = start + range.start..start + range.end;
        let mut within: Window = window.iter().map(|range| 0..range.len()).collect();
        within[axis] = range;
        Part { stage: part.stage, window, outs: part.outs.iter().map(|out| window_of(out, &within)).collect() }
    })
}

impl Job<'_> {
    /// `None` if some element of the part needs more than the `room` all by itself.
    pub(super) fn tile(&self, part: &Part, room: usize) -> Result<Option<Tiling>> {
        if self.traffic(part)? <= room as f64 && self.with_launch(part, |launch| footprint(&launch))? <= room {
            return Ok(Some(Tiling::Piece));
        }
        let Some((axis, join)) = self.best_axis(part)? else { return Ok(None) };
        let [first, second] = halves(part, axis);
        let Some(first) = self.tile(&first, room)? else { return Ok(None) };
        Ok(self.tile(&second, room)?.map(|second| Tiling::Halves { axis, tilings: Box::new([first, second]), join }))
    }

    /// The bytes that go to the device and back.
    fn traffic(&self, part: &Part) -> Result<f64> {
        Ok(arrays(&self.call(part)?).map(|array| array.packed_bytes() as f64).sum())
    }

    /// The axis whose halves have the least traffic, and what joins them.
    fn best_axis(&self, part: &Part) -> Result<Option<(usize, Option<Reduction>)>> {
        /// Halves along an axis without cuts are scattered through memory.
        const SCATTERED: f64 = 1.25;
        let stage = &self.partition.stages().expect("the call can be cut")[part.stage];
        let mut costs = Vec::new();
        for (axis, length) in part.window.iter().map(ExactSizeIterator::len).enumerate() {
            let join = match stage.kind {
                StageKind::Partial { axis: reduced, combine, .. } if reduced == axis => Some(combine),
                _ => None,
            };
            let is_dot = join.is_some() && stage.values.len() == 2;
            if length > if is_dot { Reduction::CHAIN as usize } else { 1 } {
                let [first, second] = split(part, axis, length / 2);
                let weight = if stage.cuts[axis].is_empty() { SCATTERED } else { 1.0 };
                costs.push((weight * (self.traffic(&first)? + self.traffic(&second)?), axis, join));
            }
        }
        Ok(costs.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, axis, join)| (axis, join)))
    }
}
