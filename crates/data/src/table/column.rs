//! Putting a column together from the parts that were decoded apart.

use std::io::{self, Read, Write};

use arrow_buffer::Buffer;
use miniptx::{ArrayInfo, DType, Scalar};

use crate::error::excerpt;
use crate::memory::Spool;
use crate::{Array, Error, Result};

/// What some cells have turned out to hold. Only a file's own types are [`Kind::Typed`]; text gives the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Nothing,
    Bool,
    /// Integers that fit both `i64` and `u64`.
    Natural,
    Signed,
    Unsigned,
    /// Integers that no type holds, as floats. They are fine only among real floats.
    Oversize,
    Float,
    Typed(DType),
}

impl Kind {
    /// The kind that holds both, unless truth values meet numbers.
    #[inline]
    pub fn join(self, other: Kind) -> Option<Kind> {
        use Kind::*;
        Some(match (self, other) {
            _ if self == other => self,
            (Nothing, kind) | (kind, Nothing) => kind,
            (Bool | Typed(_), _) | (_, Bool | Typed(_)) => return None,
            (Natural, kind) | (kind, Natural) => kind,
            (Float, _) | (_, Float) => Float,
            _ => Oversize,
        })
    }

    pub fn dtype(self) -> DType {
        match self {
            Kind::Bool => DType::Bool,
            Kind::Natural | Kind::Signed => DType::I64,
            Kind::Unsigned => DType::U64,
            Kind::Nothing | Kind::Oversize | Kind::Float => DType::F64,
            Kind::Typed(dtype) => dtype,
        }
    }

    /// How many bytes a cell takes.
    pub fn size(self) -> usize {
        if let Kind::Typed(dtype) = self { dtype.size() } else { size_of::<u64>() }
    }

    /// A `word` of this kind as one of the `wider` kind that it has joined.
    #[inline]
    pub fn widen(self, word: u64, wider: Kind) -> u64 {
        match (self, wider) {
            (Kind::Natural | Kind::Signed, Kind::Oversize | Kind::Float) => (word as i64 as f64).to_bits(),
            (Kind::Unsigned, Kind::Oversize | Kind::Float) => (word as f64).to_bits(),
            _ => word,
        }
    }
}

/// Some rows of a column.
pub struct Cells {
    pub kind: Kind,
    pub values: Buffer,
    /// A byte for each row, or none if no cell is missing.
    pub missing: Vec<u8>,
}

impl Cells {
    /// The `elements` as `dtype`, which is theirs or `f64`.
    pub fn of_elements(dtype: DType, elements: impl Iterator<Item = Option<Scalar>>) -> Cells {
        let (mut values, mut missing) = (arrow_buffer::MutableBuffer::new(0), Vec::new());
        for element in elements {
            let bits = element.map_or(0, |element| {
                if element.dtype == dtype || dtype.is_int() { element.bits } else { element.to_f64().to_bits() }
            });
            match dtype.size() {
                1 => values.push(bits as u8),
                2 => values.push(bits as u16),
                4 => values.push(bits as u32),
                _ => values.push(bits),
            }
            missing.push(element.is_none().into());
        }
        if !missing.contains(&1) {
            missing.clear();
        }
        Cells { kind: Kind::Typed(dtype), values: values.into(), missing }
    }
}

pub struct Column {
    name: String,
    kind: Kind,
    values: Spool,
    /// The kind and the number of rows of each part.
    parts: Vec<(Kind, usize)>,
    rows: usize,
    missing: Option<Spool>,
    count: usize,
}

impl Column {
    /// One of `count` that are read together.
    pub fn new(name: &str, count: usize) -> Result<Column> {
        let (name, values) = (excerpt(name), Spool::one_of(count)?);
        Ok(Column { name, kind: Kind::Nothing, values, parts: Vec::new(), rows: 0, missing: None, count })
    }

    pub fn append(&mut self, cells: Cells) -> Result<()> {
        self.kind = self.kind.join(cells.kind).ok_or_else(|| {
            let (name, row) = (&self.name, self.rows + 1);
            Error::new("cell", format!("the column `{name}` changes between truth values and numbers, near row {row}"))
        })?;
        let count = cells.values.len() / cells.kind.size();
        let none_missing =
            |spool: &mut Spool, rows: usize| io::copy(&mut io::repeat(0).take(rows as u64), spool).map(drop);
        if self.missing.is_none() && !cells.missing.is_empty() {
            none_missing(self.missing.insert(Spool::one_of(self.count * size_of::<u64>())?), self.rows)?;
        }
        if let Some(spool) = &mut self.missing {
            spool.write_all(&cells.missing)?;
            none_missing(spool, count - cells.missing.len())?;
        }
        self.values.write_all(&cells.values)?;
        self.parts.push((cells.kind, count));
        self.rows += count;
        Ok(())
    }

    pub fn finish(self) -> Result<Array> {
        if self.kind == Kind::Oversize {
            return Err(Error::new(
                "cell",
                format!("the integers in the column `{}` fit neither i64 nor u64", self.name),
            )
            .help("to have them rounded, write one of them as a float, like 5.0"));
        }
        let mut values = self.values.finish()?;
        if self.kind == Kind::Float {
            let mut words = values.as_mut().as_chunks_mut().0;
            for (kind, count) in self.parts {
                let part = words.split_off_mut(..count).expect("the parts were written");
                if kind != Kind::Float {
                    part.iter_mut()
                        .for_each(|word| *word = kind.widen(u64::from_ne_bytes(*word), Kind::Float).to_ne_bytes());
                }
            }
        }
        let mut layout = ArrayInfo::contiguous(self.kind.dtype(), &[self.rows], 0);
        layout.strides[0] = self.kind.size() as isize;
        let mask =
            |spool: Spool| Array::new(spool.finish()?.freeze(), ArrayInfo::contiguous(DType::Bool, &[self.rows], 0));
        Ok(Array { missing: self.missing.map(mask).transpose()?.map(Box::new), ..Array::new(values.freeze(), layout)? })
    }
}
