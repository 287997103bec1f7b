//! Arrays that run along another axis than the results. The block loads its tile of each with the lanes along that
//! axis, and passes it through shared memory to lanes along the results, so that every access is coalesced.

use miniptx_ir::{Effects, Graph, Id, Storage};

use super::tiles::{Side, Tile};
use super::{BLOCK, SHARED_BYTES, WARP};
use crate::scheduler::Scheduler;
use crate::task::Task;

const TRANSPOSE_SIDE: i64 = 64;

impl Scheduler<'_> {
    /// Launches `task` if it has such arrays.
    pub fn gpu_transpose(&mut self, task: &Task) -> bool {
        let Some(task) = self.as_transpose(task, WARP) else { return false };
        let (turned, straight): (Vec<_>, Vec<_>) =
            self.streams(&[task.effect]).into_iter().partition(|stream| self.lies_across(stream, 1));
        // Only a result lies across, and nothing is to be shared.
        if turned.is_empty() {
            return false;
        }
        let bytes: i64 = turned.iter().map(|stream| stream.bytes).sum();
        let copies = self.affordable(&[task.effect], TRANSPOSE_SIDE * TRANSPOSE_SIDE / BLOCK).max(4);
        let fits = |&length: &i64| length * length <= copies * BLOCK && length * (length + 1) * bytes <= SHARED_BYTES;
        let is_in_loop = turned.iter().any(|stream| !self.free_loops(stream.node).is_empty());
        let Some(length) = [TRANSPOSE_SIDE, WARP].into_iter().find(fits).filter(|_| !is_in_loop) else { return false };

        // The side that the lanes run along, then the other.
        let [along_results, along_turned] = [(&straight, 0), (&turned, 1)].map(|(streams, axis)| {
            let vector = self.vector_width(streams, axis, 4);
            let lanes = (length / vector).min(WARP);
            [
                Side { lanes, vector, repeats: length / vector / lanes },
                Side { lanes: BLOCK / lanes, vector: 1, repeats: length * lanes / BLOCK },
            ]
        });
        let tile = self.tile(&task, along_results, WARP);
        let [down, across] = self.place_in_tile(tile.lane, along_turned, WARP);
        let loading = Tile { sides: [along_turned[1], along_turned[0]], place: [across, down], ..tile.clone() };

        let loads: Vec<Id> = turned.iter().map(|stream| stream.node).collect();
        let (points, slots) = (self.tile_points(&task, &loading), self.slots(&loading));
        let (values, mut effects) = (self.evaluate(&loads, &points), Effects::default());
        self.issue_loads(&values, &mut effects);
        let mut buffers = Vec::new();
        for &load in &loads {
            let buffer = self.local_buffer("turned", self.dtype(load), length * (length + 1), Storage::Shared);
            for (point, &slot) in slots.iter().enumerate() {
                effects.store(self, buffer, Graph::TRUE, values.at(load, point), &[slot]);
            }
            buffers.push(buffer);
        }
        effects.barrier(self);

        let mut points = self.tile_points(&task, &tile);
        for (point, slot) in points.iter_mut().zip(self.slots(&tile)) {
            for (&load, &buffer) in loads.iter().zip(&buffers) {
                let dtype = self.dtype(load);
                point.known.push((load, effects.load(self, buffer, dtype, Graph::TRUE, &[slot])));
            }
        }
        self.finish_tile("transposed", &task, &tile, &points, effects);
        true
    }

    /// Where each of this thread's points lies in shared memory. An odd pitch spreads a column over the banks.
    fn slots(&mut self, tile: &Tile) -> Vec<Id> {
        let (rows, columns, mut slots) = (self.places(tile, 1), self.places(tile, 0), Vec::new());
        for (&row, &column) in rows.iter().flat_map(|row| columns.iter().map(move |column| (row, column))) {
            let slot = self.scaled_sum(row, tile.sides[0].length() + 1, column);
            slots.push(self.simplest(slot));
        }
        slots
    }
}
