//! The state of a formula being written: its lines, its inputs, and the type and shape of each name.

use super::{Dice, joined};

/// How many calls each formula gets.
pub const CALLS: usize = 3;

/// The length of an axis in each call.
pub type Size = [usize; CALLS];
pub type Shape = Vec<Size>;

pub const ONE: Size = [1; CALLS];

/// Around the widths of vectors, warps, blocks and chains, and the scheduler's other thresholds.
const LENGTHS: [usize; 36] = [
    1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 19, 24, 31, 32, 33, 40, 48, 64, 65, 100, 128, 130, 256, 257, 300, 512, 530, 1024,
    1100, 2048, 4096, 4100, 16384, 16500, 70000, 131100,
];

/// As much of a type as decides which operations it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Bool,
    /// Of at most 32 bits.
    Unsigned,
    Signed,
    U64,
    Float,
}

impl Class {
    pub fn is_int(self) -> bool {
        !matches!(self, Class::Bool | Class::Float)
    }

    pub fn promote(self, other: Class) -> Class {
        if (self.min(other), self.max(other)) == (Class::Signed, Class::U64) { Class::Float } else { self.max(other) }
    }

    pub fn types(self) -> &'static str {
        match self {
            Class::Bool => "bool",
            Class::Unsigned => "u8 u8 u16 u32",
            Class::Signed => "i8 i16 i32 i32 i64 i64",
            Class::U64 => "u64",
            Class::Float => "f32 f32 f32 f32 f32 f64 f64 f16 bf16",
        }
    }
}

/// An expression that binds tightly and is never weak.
#[derive(Clone, Debug)]
pub struct Value {
    pub text: String,
    pub class: Class,
    pub shape: Shape,
}

pub fn count(shape: &[Size]) -> Size {
    std::array::from_fn(|call| shape.iter().map(|size| size[call]).product())
}

/// The most elements in any call, were no axis empty.
pub fn bulk(shape: &[Size]) -> usize {
    (0..CALLS).map(|call| shape.iter().map(|size| size[call].max(1)).product()).max().unwrap_or(1)
}

pub fn broadcast(a: &[Size], b: &[Size]) -> Option<Shape> {
    let (mut long, short) = if a.len() < b.len() { (b.to_vec(), a) } else { (a.to_vec(), b) };
    for (size, &other) in long.iter_mut().rev().zip(short.iter().rev()) {
        match *size {
            ONE => *size = other,
            _ if other == ONE || other == *size => {}
            _ => return None,
        }
    }
    Some(long)
}

pub struct Writer {
    pub dice: Dice,
    /// The percentage of operations that are left free to trap.
    risk: usize,
    /// About the most elements in any value.
    pub budget: usize,
    lines: Vec<String>,
    pub depth: usize,
    /// What is in scope, oldest first.
    pub values: Vec<Value>,
    /// Inside control flow every value broadcasts to this shape.
    pub frame: Option<Shape>,
    inputs: Vec<[String; CALLS]>,
    sizes: Vec<Size>,
    names: usize,
    usual_class: Class,
}

/// The lines, and the inputs of each call.
pub fn generate(mut dice: Dice, risk: usize) -> (Vec<String>, Vec<Vec<String>>) {
    let budget = match dice.below(100) {
        0..40 => 300,
        40..82 => 3_000,
        82..98 => 40_000,
        _ => 400_000,
    };
    let usual_class = dice.pick(&[Class::Float, Class::Float, Class::Float, Class::Signed, Class::Unsigned]);
    let (lines, values, inputs, sizes) = Default::default();
    let mut writer =
        Writer { dice, risk, budget, lines, depth: 0, values, frame: None, inputs, sizes, names: 0, usual_class };
    let rank = writer.dice.pick(&[0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 4]);
    let shape = writer.shape(rank, budget);
    let first = writer.input(usual_class, shape);
    writer.values.push(first);
    let is_large = budget > 3_000;
    for _ in 0..=writer.dice.below(if is_large { 5 } else { 12 }) {
        match writer.dice.below(100) {
            0..34 => writer.elementwise(),
            34..58 => writer.movement(),
            58..78 => writer.reduction(),
            78..88 => writer.contraction(),
            _ if is_large => writer.reduction(),
            _ => writer.control(),
        }
        if writer.dice.chance(8) {
            writer.hide_in_a_branch();
        }
    }
    if !is_large && writer.dice.chance(6) {
        writer.movement_chain();
    }
    writer.results();
    (writer.lines, (0..CALLS).map(|call| writer.inputs.iter().map(|input| input[call].clone()).collect()).collect())
}

impl Writer {
    pub fn risks(&mut self) -> bool {
        self.dice.chance(self.risk)
    }

    pub fn line(&mut self, text: &str) {
        self.lines.push("    ".repeat(self.depth) + text);
    }

    pub fn name(&mut self, letter: char) -> String {
        self.names += 1;
        format!("{letter}{}", self.names)
    }

    /// Names the expression `text`.
    pub fn bind(&mut self, text: &str, class: Class, shape: Shape) -> Value {
        let name = self.name('v');
        self.line(&format!("{name} = {text}"));
        self.values.push(Value { text: name, class, shape });
        self.values[self.values.len() - 1].clone()
    }

    /// Integer arithmetic, which wraps unless this is a risk to take.
    pub fn guarded(&mut self, text: &str, class: Class) -> String {
        if class == Class::Float || self.risks() { format!("({text})") } else { format!("wrapping({text})") }
    }

    pub fn class(&mut self) -> Class {
        use Class::*;
        if self.dice.chance(65) {
            self.usual_class
        } else {
            self.dice.pick(&[Bool, Unsigned, Signed, Signed, U64, Float])
        }
    }

    /// A length of about `most` at most. Later calls have the same, a near or a quite different one.
    pub fn size(&mut self, most: usize) -> Size {
        let known: Vec<Size> = self.sizes.iter().copied().filter(|&size| bulk(&[size]) <= most).collect();
        if !known.is_empty() && self.dice.chance(25) {
            return self.dice.pick(&known);
        }
        let fitting = &LENGTHS[..LENGTHS.partition_point(|&length| length <= most).max(1)];
        let from = if self.dice.chance(60) { fitting.len().saturating_sub(6) } else { 0 };
        let first = self.dice.pick(&fitting[from..]);
        let size = std::array::from_fn(|call| match self.dice.below(40) {
            _ if call == 0 => first,
            0 => 0,
            1..6 => self.dice.pick(fitting),
            6..20 if first > 16 => first - 3 + self.dice.below(8),
            20..26 if first > 16 => first / 2 + self.dice.below(first),
            _ => first,
        });
        self.sizes.push(size);
        size
    }

    pub fn shape(&mut self, rank: usize, budget: usize) -> Shape {
        let mut shape = Shape::new();
        for left in (1..=rank).rev() {
            let room = budget / bulk(&shape);
            let even_share = (room as f64).powf(1.0 / left as f64) as usize;
            let most = if self.dice.chance(60) { even_share } else { room };
            let (size, place) = (self.size(most), self.dice.below(shape.len() + 1));
            shape.insert(place, size);
        }
        shape
    }

    fn describe(&mut self, name: &str, dtype: &str, shape: &[Size], bounds: &str) -> [String; CALLS] {
        const LAYOUTS: &str = "+0 +0 +0 +0 +0 +0 +0 +0 +0 F F F +1 +2 step2 reversed swapped unaligned";
        let usual = self.dice.word(LAYOUTS);
        std::array::from_fn(|call| {
            let layout = if self.dice.chance(15) { self.dice.word(LAYOUTS) } else { usual };
            let layout = if layout == "+0" { String::new() } else { format!("@{layout}") };
            format!("{name}:{dtype}[{}]{layout}{bounds}", joined(shape.iter().map(|size| size[call]), ","))
        })
    }

    pub fn input(&mut self, class: Class, shape: Shape) -> Value {
        let (name, dtype) = (self.name('x'), self.dice.word(class.types()));
        let bounds = match class {
            // One NaN would be all that is left of a long reduction.
            _ if self.dice.chance(if self.budget > 300 { 15 } else { 50 }) => "",
            Class::Float => self.dice.word("=-1..1 =-1..1 =0..1 =-20..20 =0.9..1.1"),
            Class::Signed => self.dice.word("=-9..9 =-100..100 =1..5"),
            _ => self.dice.word("=0..9 =0..200 =1..5"),
        };
        let described = self.describe(&name, dtype, &shape, bounds);
        self.inputs.push(described);
        Value { text: name, class, shape }
    }

    /// A plain number that is one of `choices` in each call.
    pub fn number(&mut self, choices: &'static str) -> String {
        let name = self.name('k');
        let described = std::array::from_fn(|_| format!("{name}={}", self.dice.word(choices)));
        self.inputs.push(described);
        name
    }

    /// The shape of an operation on these two, if there is room for it.
    fn combined(&self, a: &[Size], b: &[Size]) -> Option<Shape> {
        let shape = broadcast(a, b)?;
        match &self.frame {
            Some(frame) => (broadcast(frame, &shape)? == *frame).then_some(shape),
            None => (bulk(&shape) <= self.budget.max(bulk(a))).then_some(shape),
        }
    }

    pub fn operand(&mut self) -> Value {
        self.partner(&[])
    }

    /// A value that broadcasts with `shape`: mostly a known one, else a new input.
    pub fn partner(&mut self, shape: &[Size]) -> Value {
        let fits =
            |value: &&Value| shape.is_empty() && self.frame.is_none() || self.combined(shape, &value.shape).is_some();
        let known: Vec<Value> = self.values.iter().filter(fits).cloned().collect();
        if let Some(value) = self.dice.recent(&known).filter(|_| shape.is_empty() || self.dice.chance(70)) {
            return value;
        }
        let skipped = if self.dice.chance(25) { self.dice.below(shape.len() + 1) } else { 0 };
        let shape = shape[skipped..].iter().map(|&size| if self.dice.chance(15) { ONE } else { size }).collect();
        let class = self.class();
        let input = self.input(class, shape);
        self.values.insert(0, input.clone());
        input
    }

    fn results(&mut self) {
        let last = self.values[self.values.len() - 1].clone();
        if last.class == Class::Float && self.dice.chance(15) {
            let same = |value: &&Value| {
                value.text.starts_with('x') && (value.class, &value.shape) == (last.class, &last.shape)
            };
            let replaced = self.values.iter().find(same).map(|input| format!("{}:", input.text));
            match self.inputs.iter_mut().find(|input| replaced.as_ref().is_some_and(|name| input[0].starts_with(name)))
            {
                Some(input) => {
                    for described in input {
                        described.replace_range(described.find(']').expect("an array") + 1.., "@inplace=-1..1");
                    }
                }
                None => {
                    let dtype = self.dice.word("f32 f64");
                    let out = self.describe("out", dtype, &last.shape, "");
                    self.inputs.push(out);
                }
            }
            return self.line(&last.text);
        }
        // What no later line uses would go untested.
        let uses = |name: &str| {
            self.lines
                .iter()
                .flat_map(|line| line.split(|c: char| !c.is_alphanumeric()))
                .filter(|&word| word == name)
                .count()
        };
        let unused = self
            .values
            .iter()
            .filter(|value| value.text != last.text && value.text.starts_with('v') && uses(&value.text) == 1);
        let mut results: Vec<String> = unused.rev().take(3).map(|value| value.text.clone()).collect();
        if self.dice.chance(25) {
            results.push(self.operand().text);
        }
        results.push(last.text);
        self.line(&results.join(", "));
    }
}
