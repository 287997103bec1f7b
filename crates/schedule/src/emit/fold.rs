//! The loops of a reduction: whole chunks of terms first, then the rest one item at a time.

use miniptx_ir::{DType, Effects, Graph, Id, Ids, Op, OpenLoop, Reduction, Target};

use super::tree::Subtrees;
use super::{Coordinate, Partial, Point};
use crate::scheduler::Scheduler;
use crate::task::{Fold, Step};

/// This many points have enough independent work among them, and too many values to hold for several terms at once.
const MANY_POINTS: usize = 8;

/// The most terms that a GPU thread takes at once. A tree's subtrees are in memory, which each chunk writes once.
const GPU_TERMS: i64 = 32;
const GPU_BYTES: i64 = 256;

/// The lanes that reduce together. An *item* is one run of `vector` neighbouring terms on each of them.
#[derive(Clone, Copy, Debug)]
pub struct Team {
    /// This lane's number within the team.
    pub lane: Id,
    pub width: i64,
    pub vector: i64,
}

impl Team {
    pub const ALONE: Team = Team { lane: Graph::ZERO, width: 1, vector: 1 };

    pub fn item(self) -> i64 {
        self.width * self.vector
    }
}

/// Where the terms of a whole chunk come from, if not straight from their loads.
pub trait Feed {
    /// Runs before the first chunk.
    fn start(&mut self, _: &mut Scheduler, _: &mut Effects) {}
    /// Runs before the chunk whose first term is `first`.
    fn begin_chunk(&mut self, _: &mut Scheduler, _first: Id, _: &mut Effects) {}
    /// Tells `points` what they need not load. They are each of the lane's own at one or more steps of the chunk, from
    /// this `step` on.
    fn supply(&mut self, _: &mut Scheduler, _step: i64, _points: &mut [Point], _: &mut Effects) {}
    fn end_chunk(&mut self, _: &mut Scheduler, _: &mut Effects) {}
    /// Whether whole chunks are all that there is.
    fn covers_all(&self, _: &mut Scheduler) -> bool {
        false
    }
}

pub struct Direct;

impl Feed for Direct {}

/// A fold whose loops are being built.
struct Folding<'f> {
    fold: &'f Fold,
    points: &'f [Point],
    team: Team,
    unroll: i64,
    effects: Effects,
    /// For each reduction that is a tree, and each point.
    subtrees: Option<Subtrees>,
    /// For each other reduction, and each point.
    running: Vec<Partial>,
}

impl Scheduler<'_> {
    /// How many terms of `fold` a lane with this many points takes in each iteration.
    pub fn terms_at_once(&mut self, fold: &Fold, points: usize) -> i64 {
        const BUDGET: i64 = 512;
        let has_tree = fold.nodes.iter().any(|&node| self.is_tree_node(node));
        let target = self.options.target;
        let most = match target {
            Target::C => 1,
            Target::Gpu { .. } if self.is_tuned() => self.terms_in_flight(fold, points),
            _ if has_tree => 8,
            // Several points have work enough, and their running results leave no registers for more terms.
            Target::Cpu { .. } if self.options.tile && points == 1 => 4,
            _ => 1,
        };
        let affordable = BUDGET / (self.weight(&self.fold_operands(fold)) * points as i64);
        1 << affordable.clamp(1, most).ilog2()
    }

    /// A GPU thread has room for only so many loads, and takes what is left after its last whole chunk term by term.
    fn terms_in_flight(&mut self, fold: &Fold, points: usize) -> i64 {
        let mut streams = self.fold_streams(fold);
        streams.retain(|stream| self.step(stream, 0) != Step::Still);
        let bytes = streams.iter().map(|stream| stream.bytes).sum::<i64>() * points as i64;
        let most = if self.decide_at_least(fold.longest, 2 * GPU_TERMS) { GPU_TERMS } else { 4 };
        most.min(GPU_BYTES / bytes.max(1)).max(1)
    }

    fn is_tree_node(&self, node: Id) -> bool {
        self.is_tree(self.reduction(node), self.dtype(node))
    }

    /// The results of `fold`, for each of its reductions at each of `points`, on every lane of `team`. Lanes help each
    /// other with it, so it is pinned in `effects`: were it left to sink into a branch, some would be missing.
    pub fn fold_together(
        &mut self,
        fold: &Fold,
        points: &[Point],
        (team, unroll): (Team, i64),
        feed: &mut dyn Feed,
        effects: &mut Effects,
    ) -> Vec<Id> {
        self.fold(fold, points, team, unroll, feed).into_iter().map(|total| effects.pin(total)).collect()
    }

    pub(super) fn fold(
        &mut self,
        fold: &Fold,
        points: &[Point],
        team: Team,
        unroll: i64,
        feed: &mut dyn Feed,
    ) -> Vec<Id> {
        let outer_span = self.span;
        self.span = self.span_of(fold.nodes[0]);
        let length = self.fold_length(fold, &points[0]);
        let (trees, others): (Ids, Ids) = fold.nodes.iter().copied().partition(|&node| self.is_tree_node(node));
        let identities = |this: &mut Self, nodes: &[Id]| -> Vec<Partial> {
            let each = nodes.iter().flat_map(|node| std::iter::repeat_n(node, points.len()));
            each.map(|&node| this.identity_of(fold, node)).collect()
        };
        let running = identities(self, &others);
        let mut folding = Folding { fold, points, team, unroll, effects: Effects::default(), subtrees: None, running };
        feed.start(self, &mut folding.effects);

        let mut totals = Ids::new();
        if fold.is_chained && self.decide_at_least(fold.longest, Reduction::CHAIN + 1) {
            self.fold_chains(&mut folding, length, feed);
        } else {
            let items = self.ceil_div_by(fold.longest, team.item());
            folding.subtrees = (!trees.is_empty()).then(|| self.subtrees(&trees, points.len(), items));
            self.fold_range(&mut folding, Graph::ZERO, length, feed);
            if let Some(subtrees) = &folding.subtrees {
                let rest: Ids = identities(self, &trees).into_iter().map(|part| part.value).collect();
                let items = self.ceil_div_by(length, team.item());
                totals = subtrees.finish(self, items, &rest, &mut folding.effects);
            }
        }
        let (mut totals, mut running) = (totals.into_iter(), folding.running.into_iter());
        let mut results = Vec::new();
        for &node in &fold.nodes {
            if trees.contains(&node) {
                results.extend(totals.by_ref().take(points.len()));
                continue;
            }
            for part in running.by_ref().take(points.len()) {
                let total =
                    self.combine_lanes(self.reduction(node), &[part], team.lane, team.width, &mut folding.effects);
                results.push(total.result(self));
            }
        }
        self.span = outer_span;
        results
    }

    /// How many terms `fold` has at `point`.
    pub fn fold_length(&mut self, fold: &Fold, point: &Point) -> Id {
        self.evaluate(&[fold.extent], std::slice::from_ref(point)).at(fold.extent, 0)
    }

    fn identity_of(&mut self, fold: &Fold, node: Id) -> Partial {
        let is_long = self.dtype(node) == DType::Index && self.decide_at_least(fold.longest, 1 << 30);
        let (reduction, dtype) = (self.reduction(node), self.dtype(self.sources(node)[1]));
        Partial::identity(self, reduction, dtype, if is_long { DType::I64 } else { DType::I32 })
    }

    fn subtrees(&mut self, nodes: &[Id], points: usize, items: Id) -> Subtrees {
        let kinds: Vec<_> = nodes.iter().map(|&node| (self.reduction(node), self.dtype(node))).collect();
        Subtrees::new(self, &kinds, points as i64, items)
    }

    /// One `fma` chain after another, joined as a tree.
    fn fold_chains(&mut self, folding: &mut Folding, length: Id, feed: &mut dyn Feed) {
        let [chains, most] = [length, folding.fold.longest].map(|terms| self.ceil_div_by(terms, Reduction::CHAIN));
        let subtrees = self.subtrees(&folding.fold.nodes, folding.points.len(), most);
        let empty: Ids = folding.running.iter().map(|part| part.value).collect();
        let each = folding.effects.open_loop(self, chains, &[]);
        let first = self.with_int(Op::Mul, each.range, Reduction::CHAIN);
        let left = self.sub(length, first);
        let count = self.with_int(Op::Min, left, Reduction::CHAIN);
        self.fold_range(folding, first, count, feed);
        let sums: Ids = folding.running.iter().map(|part| part.value).collect();
        subtrees.push(self, &sums, 1, each.range, &mut folding.effects);
        folding.effects.close_loop(self, &each, Graph::TRUE, &[]);
        let totals = subtrees.finish(self, chains, &empty, &mut folding.effects);
        folding.running = totals.into_iter().map(|value| Partial { value, position: None }).collect();
    }

    /// Takes in the `count` terms from `first` on.
    fn fold_range(&mut self, folding: &mut Folding, first: Id, count: Id, feed: &mut dyn Feed) {
        let (item, unroll) = (folding.team.item(), folding.unroll);
        let chunk = item * unroll;
        let chunks = self.with_int(Op::Div, count, chunk);
        let each = self.open_fold_loop(folding, chunks);
        let start = self.scaled_sum(each.range, chunk, first);
        feed.begin_chunk(self, start, &mut folding.effects);
        self.take_items(folding, start, unroll, None, each.range, feed);
        feed.end_chunk(self, &mut folding.effects);
        self.close_fold_loop(folding, &each);
        if chunk == 1 || feed.covers_all(self) {
            return;
        }
        let (done, left) = (self.scaled_sum(chunks, chunk, first), self.with_int(Op::And, count, chunk - 1));
        let items = self.ceil_div_by(left, item);
        let each = self.open_fold_loop(folding, items);
        let start = self.scaled_sum(each.range, item, done);
        let left = self.scaled_sum(each.range, -item, left);
        // The last item may be short, so these can fill a chunk, which then pairs with the chunks before it.
        let number = self.scaled_sum(chunks, unroll, each.range);
        // Even a lone term has its predicate, which keeps its loads safe if they are hoisted from a loop that never runs.
        self.take_items(folding, start, 1, Some(left), number, &mut Direct);
        self.close_fold_loop(folding, &each);
    }

    /// The order in memory is the loop's first variable, which makes it the first thing to be linearized: it then sets
    /// the order of everything that was pinned to it.
    fn open_fold_loop(&mut self, folding: &mut Folding, count: Id) -> OpenLoop {
        let running = folding.running.iter().flat_map(|part| part.parts());
        let initial: Ids = [folding.effects.done(self)].into_iter().chain(running).collect();
        let each = self.open_loop(count, &initial);
        folding.resume(&each.carried);
        each
    }

    fn close_fold_loop(&mut self, folding: &mut Folding, each: &OpenLoop) {
        let running = folding.running.iter().flat_map(|part| part.parts());
        let next: Ids = [folding.effects.done(self)].into_iter().chain(running).collect();
        let results = self.close_loop(each, Graph::TRUE, &next);
        folding.resume(&results);
    }

    /// This lane's terms in `items` items from `start` on, of which only the first `left` terms exist, if that is given.
    pub fn item_coordinates(
        &mut self,
        axis: u8,
        team: Team,
        start: Id,
        items: i64,
        left: Option<Id>,
    ) -> Vec<Coordinate> {
        let mut coordinates = Vec::new();
        for item in 0..items {
            let skipped = self.index(item * team.item());
            let first = self.scaled_sum(team.lane, team.vector, skipped);
            let first = self.simplest(first);
            let exists = left.map_or(Graph::TRUE, |left| self.lt(first, left));
            let first = self.add(start, first);
            coordinates.extend(
                (0..team.vector).map(|step| Coordinate::new(axis, self.with_int(Op::Add, first, step), exists)),
            );
        }
        coordinates
    }

    /// The terms of each reduction of `fold`, for each of `terms`, which are points along its axis too. A term that
    /// does not exist is the identity, and a `Dot`'s term is its two factors.
    pub fn terms(&mut self, fold: &Fold, terms: &[Point], effects: &mut Effects) -> Vec<Vec<(Partial, Option<Id>)>> {
        let values = self.evaluate(&self.fold_operands(fold), terms);
        self.issue_loads(&values, effects);
        let of_node = |&node: &Id| {
            let identity = self.identity_of(fold, node);
            let (first, second) = (self.sources(node)[1], self.sources(node).get(2).copied());
            let term = |(number, point): (usize, &Point)| {
                let along = point.coordinates[point.coordinates.len() - 1];
                let value = self.select(along.exists, values.at(first, number), identity.value);
                let position = identity.position.map(|like| {
                    let (index, dtype) = (self.simplest(along.index), self.dtype(like));
                    self.cast(index, dtype)
                });
                (Partial { value, position }, second.map(|factor| values.at(factor, number)))
            };
            terms.iter().enumerate().map(term).collect()
        };
        fold.nodes.iter().map(of_node).collect()
    }

    /// Takes in `items` items from `start` on, which are chunk `number` of that size.
    fn take_items(
        &mut self,
        folding: &mut Folding,
        start: Id,
        items: i64,
        left: Option<Id>,
        number: Id,
        feed: &mut dyn Feed,
    ) {
        let (fold, team, points) = (folding.fold, folding.team, folding.points);
        let coordinates = self.item_coordinates(fold.axis, team, start, items, left);
        let at_once = if points.len() >= MANY_POINTS { 1 } else { coordinates.len() };
        let mut leaves = vec![Vec::new(); fold.nodes.len() * points.len()];
        for (step, along) in (0..).step_by(at_once).zip(coordinates.chunks(at_once)) {
            let mut grid = Point::grid(points, along);
            feed.supply(self, step, &mut grid, &mut folding.effects);
            let (mut running, mut leaves) = (folding.running.iter_mut(), leaves.iter_mut());
            for (&node, terms) in fold.nodes.iter().zip(self.terms(fold, &grid, &mut folding.effects)) {
                for (terms, leaves) in terms.chunks(at_once).zip(leaves.by_ref()) {
                    if self.is_tree_node(node) {
                        leaves.extend(terms.iter().map(|term| term.0));
                        terms.iter().filter(|_| at_once == 1).for_each(|term| _ = folding.effects.pin(term.0.value));
                    } else if let Some(total) = running.next() {
                        *total = self.accumulate(self.reduction(node), *total, terms);
                        folding.effects.pin(total.value);
                    }
                }
            }
        }
        let Some(subtrees) = &folding.subtrees else { return };
        let reductions = fold.nodes.iter().flat_map(|&node| std::iter::repeat_n(node, points.len()));
        let mut sums = Ids::new();
        for (node, leaves) in reductions.zip(leaves).filter(|(_, leaves)| !leaves.is_empty()) {
            sums.push(self.combine_team(self.reduction(node), &leaves, team, &mut folding.effects).value);
        }
        subtrees.push(self, &sums, items, number, &mut folding.effects);
    }

    /// Joins whole items, given this lane's `terms` of them.
    pub fn combine_team(
        &mut self,
        reduction: Reduction,
        terms: &[Partial],
        team: Team,
        effects: &mut Effects,
    ) -> Partial {
        let runs: Vec<Partial> =
            terms.chunks(team.vector as usize).map(|run| self.combine_pairwise(reduction, run)).collect();
        self.combine_lanes(reduction, &runs, team.lane, team.width, effects)
    }

    /// Joins whole items of the reduction `node`, given this lane's joined run of each.
    pub fn combine_runs(&mut self, node: Id, mut runs: Vec<Partial>, team: Team, effects: &mut Effects) -> Partial {
        // Where the order does not matter, a lane joins all its own terms before it shuffles.
        if !self.is_tree_node(node) {
            runs = vec![self.combine_pairwise(self.reduction(node), &runs)];
        }
        self.combine_lanes(self.reduction(node), &runs, team.lane, team.width, effects)
    }

    fn accumulate(&mut self, reduction: Reduction, total: Partial, terms: &[(Partial, Option<Id>)]) -> Partial {
        if matches!(reduction, Reduction::Sum | Reduction::Product | Reduction::Min | Reduction::Max)
            && !self.options.fast_math
        {
            // Joining the terms first keeps the chain from one iteration to the next short.
            let terms: Vec<Partial> = terms.iter().map(|term| term.0).collect();
            let chunk = self.combine_pairwise(reduction, &terms);
            return self.combine(reduction, total, chunk);
        }
        terms.iter().fold(total, |total, &(term, factor)| match factor {
            Some(factor) => Partial { value: self.fma(term.value, factor, total.value), position: None },
            None => self.combine(reduction, total, term),
        })
    }
}

impl Folding<'_> {
    /// Goes on from `state`: the order in memory, then the parts of each running reduction.
    fn resume(&mut self, state: &[Id]) {
        self.effects = Effects::after(state[0]);
        let mut parts = state[1..].iter().copied();
        self.running.iter_mut().for_each(|total| *total = total.map(|_| parts.next().expect("one for each part")));
    }
}
