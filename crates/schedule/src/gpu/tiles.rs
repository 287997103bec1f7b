//! Blocks that cover a rectangle of the two innermost axes, with a smaller rectangle for each thread.

use miniptx_ir::{Effects, Graph, Id, Op};

use super::{BLOCK, WARP};
use crate::emit::{Coordinate, Point};
use crate::finish::Launch;
use crate::scheduler::Scheduler;
use crate::task::{Step, Stream, Task};

/// The results that a thread computes from one load of each term.
const SHARING_RESULTS: i64 = 2;
/// The results of a stencil that a thread computes, and the most of them in one row.
const STENCIL_POINTS: i64 = 8;
const STENCIL_VECTOR: i64 = 2;

/// How a tile's side is shared out: `repeats` times over, each of `lanes` lanes takes `vector` neighbours.
#[derive(Clone, Copy, Debug)]
pub struct Side {
    pub lanes: i64,
    pub vector: i64,
    pub repeats: i64,
}

impl Side {
    pub const ONE: Side = Side { lanes: 1, vector: 1, repeats: 1 };

    pub fn length(self) -> i64 {
        self.lanes * self.vector * self.repeats
    }
}

/// One block's rectangle, and this thread's place in it. Each pair is for axis 0, then axis 1.
#[derive(Clone)]
pub struct Tile {
    pub sides: [Side; 2],
    pub groups: Id,
    pub lane: Id,
    /// The block's position along the other axes.
    pub outer: Point,
    /// Which tile this is along each side.
    pub number: [Id; 2],
    /// Which of each side's lanes this thread is.
    pub place: [Id; 2],
}

impl Tile {
    pub fn lanes(&self) -> i64 {
        self.sides[0].lanes * self.sides[1].lanes
    }
}

impl Scheduler<'_> {
    /// Covers `task` with tiles. A warp is `warp_width` lanes wide, and as high as that leaves it.
    pub fn tile(&mut self, task: &Task, sides: [Side; 2], warp_width: i64) -> Tile {
        let mut axes: Vec<(u8, Id)> = task.axes().collect();
        axes.iter_mut()
            .rev()
            .zip(sides)
            .for_each(|((_, extent), side)| *extent = self.ceil_div_by(*extent, side.length()));
        let groups = self.product(&axes.iter().map(|&(_, tiles)| tiles).collect::<Vec<_>>());
        let (group, lane) = (self.group(groups), self.lane(sides[0].lanes * sides[1].lanes));
        let outer = self.point_at(&axes, group, Graph::TRUE);
        let number = [0, 1].map(|axis| {
            outer.coordinates.iter().find(|along| along.axis == axis).map_or(Graph::ZERO, |along| along.index)
        });

        let place = self.place_in_tile(lane, sides, warp_width);
        Tile { sides, groups, lane, outer, number, place }
    }

    /// Which of each side's lanes `lane` is, counting along the first side first.
    pub fn place_in_tile(&mut self, lane: Id, sides: [Side; 2], warp_width: i64) -> [Id; 2] {
        let warp_width = warp_width.min(sides[0].lanes);
        let warp_height = (WARP / warp_width).min(sides[1].lanes);
        // Lanes come in squares of four where they can: shared memory serves a 16-byte load twice as fast if
        // neighbours want it in pairs.
        let pair = if warp_width * 4 <= WARP { warp_height.min(2) } else { 1 };
        let shape = [sides[1].lanes / warp_height, sides[0].lanes / warp_width, warp_height / pair, warp_width, pair];
        let shape = shape.map(|count| self.index(count));
        let digits = self.unravel(lane, &shape);
        let within_warp = self.scaled_sum(digits[2], pair, digits[4]);
        [self.scaled_sum(digits[1], warp_width, digits[3]), self.scaled_sum(digits[0], warp_height, within_warp)]
    }

    /// The `count` neighbours from `first` on, which is a multiple of `count`.
    pub fn run_along(&mut self, axis: u8, extent: Id, first: Id, count: i64) -> Vec<Coordinate> {
        // One predicate for the whole run lets it be one access.
        let is_whole = self.decide_multiple(extent, count);
        let coordinate = |step| {
            let index = self.with_int(Op::Add, first, step);
            Coordinate::new(axis, index, self.is_below(if is_whole { first } else { index }, extent))
        };
        (0..count).map(coordinate).collect()
    }

    /// Where this thread's points lie within the tile, along `axis`.
    pub fn places(&mut self, tile: &Tile, axis: u8) -> Vec<Id> {
        let (side, lane) = (tile.sides[usize::from(axis)], tile.place[usize::from(axis)]);
        let place = |number| {
            let skipped = self.index(number / side.vector * side.lanes * side.vector + number % side.vector);
            self.scaled_sum(lane, side.vector, skipped)
        };
        (0..side.repeats * side.vector).map(place).collect()
    }

    fn tile_coordinates(&mut self, task: &Task, tile: &Tile, axis: u8) -> Vec<Coordinate> {
        let (side, number) = (tile.sides[usize::from(axis)], tile.number[usize::from(axis)]);
        let mut coordinates = Vec::new();
        for start in self.places(tile, axis).into_iter().step_by(side.vector as usize) {
            let first = self.scaled_sum(number, side.length(), start);
            coordinates.extend(self.run_along(axis, task.extent(axis), first, side.vector));
        }
        coordinates
    }

    /// This thread's points, row by row.
    pub fn tile_points(&mut self, task: &Task, tile: &Tile) -> Vec<Point> {
        let axes = (0..task.rank().min(2)).rev();
        axes.fold(vec![tile.outer.clone()], |points, axis| {
            Point::grid(&points, &self.tile_coordinates(task, tile, axis))
        })
    }

    /// Launches `task` at `points`, after the `effects` that fill the block's shared memory, if it has any.
    pub fn finish_tile(
        &mut self,
        strategy: &'static str,
        task: &Task,
        tile: &Tile,
        points: &[Point],
        mut effects: Effects,
    ) {
        self.run_task(task, points, &mut effects);
        // A thread without its first point has none, unless it has to help fill shared memory.
        for along in points[0].coordinates.iter().filter(|_| points[0].known.is_empty()) {
            effects.only_if(self, along.exists, Graph::START);
        }
        let effect = effects.done(self);
        self.finish(std::slice::from_ref(task), Launch { strategy, lanes: tile.lanes(), groups: tile.groups, effect });
    }

    /// Several results for each thread, which load each term once between them.
    pub fn gpu_shared_terms(&mut self, task: &Task) {
        let repeats = self.affordable(&[task.effect], SHARING_RESULTS);
        let tile = self.tile(task, [Side { lanes: BLOCK / 2, vector: 1, repeats }, Side::ONE], WARP);
        let points = self.tile_points(task, &tile);
        self.finish_tile("tiles", task, &tile, &points, Effects::default());
    }

    /// Launches `task` if neighbouring rows read the same elements. Each thread then takes a column of several.
    pub fn gpu_stencil(&mut self, task: &Task) -> bool {
        if task.rank() < 2 {
            return false;
        }
        let streams = self.streams(&[task.effect]);
        let overlaps = |stream: &Stream| {
            let row = self.coefficient(&stream.offset, 1).0;
            let is_below = |other: &Stream| {
                let rows = (&other.offset - &stream.offset).divide_exactly(&row).and_then(|rows| rows.as_constant());
                other.buffer == stream.buffer && rows.is_some_and(|rows| (1..=2).contains(&rows))
            };
            self.step(stream, 1) == Step::Far && streams.iter().any(is_below)
        };
        let copies = self.affordable(&[task.effect], STENCIL_POINTS);
        if copies == 1
            || !streams.iter().take(64).any(overlaps)
            || !self.decide_at_least(task.extent(0), 2 * WARP)
            || !self.decide_at_least(task.extent(1), copies)
        {
            return false;
        }
        let vector = self.vector_width(&streams, 0, (copies / 2).min(STENCIL_VECTOR));
        let (height, is_wide) = (copies / vector, self.decide_at_least(task.extent(0), 4 * BLOCK * vector));
        let across = Side { lanes: if is_wide { BLOCK } else { 2 * WARP }, vector, repeats: 1 };
        let tile = self.tile(task, [across, Side { vector: height, ..Side::ONE }], WARP);
        let rows = self.overlapping_tile(1, task.extent(1), tile.number[1], height);
        let columns = self.tile_coordinates(task, &tile, 0);
        let points = Point::grid(&Point::grid(std::slice::from_ref(&tile.outer), &rows), &columns);
        self.finish_tile("tiles", task, &tile, &points, Effects::default());
        true
    }
}
