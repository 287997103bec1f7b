//! Replacing axes by positions, without letting a reduction capture an axis of the replacement.

use miniptx_ir::{Axes, DType, Id, Ids, Kind, MAX_RANK, Op};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Error;
use crate::scheduler::Scheduler;

/// What an axis becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Image {
    /// Another axis of the same extent.
    Axis(u8),
    Position(Id),
}

/// The images of some axes. The others stay as they are.
pub type Images = SmallVec<(u8, Image), 4>;

/// The reductions that have been copied, so that one nested in several others is copied once.
pub type Copies = FxHashMap<(Id, Images, u8), Id>;

impl Scheduler<'_> {
    pub fn substitute(&mut self, root: Id, images: &[(u8, Image)]) -> Id {
        let mut roots = [root];
        self.substitute_all(&mut roots, images, 0);
        roots[0]
    }

    /// Replaces the axes of `roots` all at once. No reduction in the result binds an axis below `first_bound`.
    pub fn substitute_all(&mut self, roots: &mut [Id], images: &[(u8, Image)], first_bound: u8) {
        let moves = |&&(axis, image): &&(u8, Image)| image != Image::Axis(axis);
        let moved = images.iter().filter(moves).fold(Axes::default(), |all, &(axis, _)| all.or(Axes::only(axis)));
        let order = self.post_order_by(
            roots,
            |id| self.free_axes(id).meets(moved) || (first_bound > 0 && self.contains(id, Kind::Reduce)),
            |id| if let Op::Reduce(..) = self.op(id) { &self.sources(id)[..1] } else { self.sources(id) },
        );
        self.map_in_order(roots, &order, |this, id, sources| match this.op(id) {
            Op::Axis(axis) => match image_of(images, axis) {
                Image::Axis(other) => this.node(Op::Axis(other), DType::Index, sources),
                Image::Position(position) => position,
            },
            Op::Reduce(..) => this.substitute_in_reduction(id, sources[0], images, first_bound),
            _ => this.remake(id, sources),
        });
    }

    fn substitute_in_reduction(&mut self, id: Id, extent: Id, images: &[(u8, Image)], first_bound: u8) -> Id {
        let Op::Reduce(reduction, bound) = self.op(id) else { unreachable!("the caller matched a reduction") };
        let mut inner: Images = self.free_axes(id).iter().map(|axis| (axis, image_of(images, axis))).collect();
        let key = (id, inner.clone(), first_bound);
        if let Some(&copy) = self.copies.get(&key) {
            return copy;
        }
        let taken = inner.iter().fold(Axes::default(), |taken, &(_, image)| match image {
            Image::Axis(axis) => taken.or(Axes::only(axis)),
            Image::Position(position) => taken.or(self.free_axes(position)),
        });
        let fresh = self.unused_axis(taken, first_bound);
        inner.push((bound, Image::Axis(fresh)));
        let mut operands = Ids::from(&self.sources(id)[1..]);
        self.substitute_all(&mut operands, &inner, first_bound);
        let copy = self.reduce(reduction, fresh, extent, &operands);
        self.copies.insert(key, copy);
        copy
    }

    /// The lowest axis from `first` up that is not `taken`.
    pub fn unused_axis(&mut self, taken: Axes, first: u8) -> u8 {
        (first..MAX_RANK as u8).find(|&axis| !taken.has(axis)).unwrap_or_else(|| {
            self.error = Some(Error::TooManyAxes);
            0
        })
    }

    /// The extent of an `axis` that is free in `x`.
    pub fn extent_of(&self, mut x: Id, axis: u8) -> Id {
        let mut steps = 0;
        while self.op(x) != Op::Axis(axis) {
            // The oldest source is likely the shallowest. If that goes on for long, it is a chain: step off it.
            let along = self.sources(x).iter().copied().filter(|&source| self.free_axes(source).has(axis));
            steps += 1;
            x = if steps % 32 == 0 { along.max() } else { along.min() }.expect("a free axis comes from a source");
        }
        self.sources(x)[0]
    }
}

fn image_of(images: &[(u8, Image)], axis: u8) -> Image {
    images.iter().find(|&&(replaced, _)| replaced == axis).map_or(Image::Axis(axis), |&(_, image)| image)
}
