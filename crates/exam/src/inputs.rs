//! Seeded inputs from their descriptions.
//!
//! A number is `k=2.5`. An array is `NAME:TYPE[SHAPE]@LAYOUT=LOW..HIGH`, of which only the name and type are needed.
//! Without bounds it starts with the type's edge values, which for the first two arrays are in every pairing, and goes
//! on with random ones. The layouts are `F`, `+N` (that many elements past an aligned address), `step2`, `reversed`, `swapped`
//! and `unaligned`. An array named `out` receives the result, and so does one whose layout is `inplace`.

use fastrand::Rng;
use miniptx_ir::{ArrayInfo, DType, Interval, Scalar, eval};

/// Odd, and long enough for every pair of edge values.
pub const USUAL_LENGTH: usize = 8209;

/// No type has more edge values.
const MOST_EDGES: usize = 40;

const FILLER: u8 = 0xa5;

/// Memory that any device would call aligned.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(256))]
struct Page([u8; 256]);

#[derive(Clone)]
pub enum Input {
    Number(Scalar),
    Array(Array),
}

#[derive(Clone)]
pub struct Array {
    /// Its address is an offset into the bytes.
    pub layout: ArrayInfo,
    pages: Vec<Page>,
    pub read: bool,
    pub written: bool,
}

pub type Inputs = Vec<(String, Input)>;

impl Input {
    pub fn array(&self) -> Option<&Array> {
        if let Input::Array(array) = self { Some(array) } else { None }
    }
}

/// The named inputs that `descriptions` lists. An array without a shape has `length` elements.
pub fn generate(descriptions: &str, length: usize, seed: u64) -> Inputs {
    let mut random = Rng::with_seed(seed);
    let mut edge_counts = Vec::new();
    let input = |description: &str| match description.split_once(':') {
        Some((name, rest)) => {
            let array = Array::generate(name, rest, length, &edge_counts, &mut random);
            edge_counts.push(edge_values(array.layout.dtype).len());
            (name.into(), Input::Array(array))
        }
        None => {
            let (name, text) = description.split_once('=').expect("an input is an array or a number");
            let int = |value: i128| Scalar::int(if value > i64::MAX.into() { DType::U64 } else { DType::I64 }, value);
            let float = |_| text.parse().map(|value| Scalar::float(DType::F64, value));
            let number = text.parse().map(Scalar::bool).or_else(|_| text.parse().map(int)).or_else(float);
            (name.into(), Input::Number(number.expect("a number")))
        }
    };
    descriptions.split_whitespace().map(input).collect()
}

impl Array {
    /// Filled with a pattern that is no answer, and with a page of it on each side.
    pub fn for_result(mut layout: ArrayInfo) -> Array {
        let end = offsets(&layout).max().map_or(0, |last| last + layout.dtype.size());
        layout.address += size_of::<Page>();
        Array {
            layout,
            pages: vec![Page([FILLER; _]); end.div_ceil(size_of::<Page>()) + 2],
            read: false,
            written: true,
        }
    }

    pub fn of_elements(dtype: DType, shape: &[usize], elements: &[u64]) -> Array {
        let mut array = Array::for_result(ArrayInfo::contiguous(dtype, shape, 0));
        array.fill(|position| elements[position]);
        array
    }

    /// Sets each element, in row-major order, to the bits for its position.
    fn fill(&mut self, mut bits: impl FnMut(usize) -> u64) {
        let (layout, size) = (self.layout.clone(), self.layout.dtype.size());
        for (position, offset) in offsets(&layout).enumerate() {
            let element = &mut self.bytes_mut()[offset..offset + size];
            element.copy_from_slice(&bits(position).to_le_bytes()[..size]);
            if layout.swapped {
                element.reverse();
            }
        }
    }

    /// `earlier` has the number of edge values of each array before it.
    fn generate(name: &str, description: &str, length: usize, earlier: &[usize], random: &mut Rng) -> Array {
        let split = |text: &'_ str, mark| {
            text.split_once(mark).map_or((text.to_owned(), None), |(a, b)| (a.to_owned(), Some(b.to_owned())))
        };
        let (rest, bounds) = split(description, '=');
        let (rest, layout) = split(&rest, '@');
        let (dtype, shape) = split(&rest, '[');
        let dtype: DType = dtype.parse().expect("a type");
        let extents = |text: String| {
            text.trim_end_matches(']').split_terminator(',').map(|n| n.parse().expect("a length")).collect()
        };
        let shape: Vec<usize> = shape.map_or(vec![length], extents);
        let bounds = bounds.map(|text| {
            let (low, high) = text.split_once("..").expect("bounds");
            [low, high].map(|bound| bound.parse::<f64>().expect("a bound"))
        });

        let (inplace, count) = (layout.as_deref() == Some("inplace"), shape.iter().product::<usize>());
        let layout = lay_out(dtype, &shape, layout.as_deref().unwrap_or("+0"));
        let mut array = Array { read: name != "out", written: name == "out" || inplace, ..Array::for_result(layout) };
        let edges = edge_values(dtype);
        debug_assert!(edges.len() <= MOST_EDGES);
        let has_room = count >= edges.len().pow(2);
        array.fill(|k| match (bounds, earlier) {
            (Some(bounds), _) => between(dtype, bounds, random),
            (None, []) if has_room && k < edges.len() * MOST_EDGES => edges[k % edges.len()],
            (None, &[run]) if count >= run * edges.len() && k < run * edges.len() => edges[k / run],
            _ => awkward(dtype, &edges, random),
        });
        array
    }

    /// Their bits, in row-major order.
    pub fn elements(&self) -> impl Iterator<Item = u64> {
        let size = self.layout.dtype.size();
        offsets(&self.layout).map(move |offset| {
            let mut word = [0; 8];
            word[..size].copy_from_slice(&self.bytes()[offset..offset + size]);
            if self.layout.swapped {
                word[..size].reverse();
            }
            u64::from_le_bytes(word)
        })
    }

    /// The bytes, with the elements blanked out.
    pub fn surroundings(&self) -> Vec<u8> {
        let mut bytes = self.bytes().to_vec();
        offsets(&self.layout).for_each(|offset| bytes[offset..offset + self.layout.dtype.size()].fill(FILLER));
        bytes
    }

    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.pages)
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.pages)
    }
}

fn lay_out(dtype: DType, shape: &[usize], layout: &str) -> ArrayInfo {
    let mut array = ArrayInfo::contiguous(dtype, shape, 0);
    match layout {
        "inplace" => {}
        "F" => {
            let reversed: Vec<_> = shape.iter().rev().copied().collect();
            array.strides = ArrayInfo::contiguous(dtype, &reversed, 0).strides.into_iter().rev().collect();
        }
        "step2" => array.strides.iter_mut().for_each(|stride| *stride *= 2),
        "reversed" => {
            array.strides.iter_mut().for_each(|stride| *stride = -*stride);
            array.address = shape.iter().product::<usize>().saturating_sub(1) * dtype.size();
        }
        "swapped" => array.swapped = true,
        "unaligned" => array.address = 1,
        elements => array.address = elements.parse::<usize>().expect("a layout") * dtype.size(),
    }
    array
}

/// Where each element starts, in row-major order.
fn offsets(layout: &ArrayInfo) -> impl Iterator<Item = usize> {
    (0..layout.shape.iter().product()).map(|mut rest: usize| {
        layout.shape.iter().zip(&layout.strides).rev().fold(layout.address, |offset, (&extent, &stride)| {
            let index = rest % extent;
            rest /= extent;
            offset.wrapping_add_signed(index as isize * stride)
        })
    })
}

fn between(dtype: DType, [low, high]: [f64; 2], random: &mut Rng) -> u64 {
    match dtype {
        DType::Bool => random.u64(..2),
        _ if dtype.is_float() => Scalar::float(dtype, low + (high - low) * random.f64()).bits,
        _ => Scalar::int(dtype, random.i128(low as i128..=high as i128)).bits,
    }
}

/// An edge value, any bits at all, or a number of everyday size.
fn awkward(dtype: DType, edges: &[u64], random: &mut Rng) -> u64 {
    match random.u8(..8) {
        0 => edges[random.usize(..edges.len())],
        1..4 => eval::wrap(dtype, random.u64(..)),
        _ if dtype.is_float() => Scalar::float(dtype, (2.0 * random.f64() - 1.0) * 2f64.powi(random.i32(-3..9))).bits,
        _ => eval::wrap(dtype, (random.i64(..) >> random.u32(..64)) as u64),
    }
}

fn edge_values(dtype: DType) -> Vec<u64> {
    if !dtype.is_float() {
        let Interval { lo, hi } = Interval::of(dtype);
        let powers = [7, 8, 15, 16, 24, 31, 32, 53, 63].into_iter().flat_map(|power| [(1 << power) - 1, 1 << power]);
        // The last two round wrongly if they are rounded twice.
        let others =
            [0, 1, 2, 3, 7, 8, 31, 32, 63, 64, -1, -2, -7, (1 << 30) + (1 << 22) + 1, (1 << 60) + (1 << 36) + 1];
        let all = others.into_iter().chain(powers).chain([lo, lo + 1, hi - 1, hi]);
        return all.filter(|value| (lo..=hi).contains(value)).map(|value| Scalar::int(dtype, value).bits).collect();
    }
    let near = |value: f64, ulps: i64| Scalar::float(dtype, value).bits.wrapping_add_signed(ulps);
    let (infinity, pi) = (f64::INFINITY, std::f64::consts::PI);
    let least_normal = 1 << near(infinity, 0).trailing_zeros();
    let tie_and_a_bit = |bits: i32| 1.0 + 2f64.powi(-bits) + 2f64.powi(-40);
    let signed = [0.0, 0.5, 1.0, 1.5, 2.5, 3.0, 88.7, 709.7, infinity].map(|value| near(value, 0));
    let signed = signed.into_iter().chain([1, least_normal, near(1.0, -1), near(infinity, -1), near(f64::NAN, 0)]);
    let others = [2.0, pi / 2.0, 1e22, 65520.0, 2f64.powi(31), 2f64.powi(63), tie_and_a_bit(11), tie_and_a_bit(8)];
    let others =
        others.into_iter().map(|value| near(value, 0)).chain([least_normal - 1, near(1.0, 1), near(infinity, 1)]);
    signed.flat_map(|bits| [bits, bits | near(-0.0, 0)]).chain(others).collect()
}
