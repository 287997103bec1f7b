//! What a candidate answered, and whether that is right.

use std::error::Error;

use miniptx_ir::{DType, Scalar, eval};

use crate::corpus::{Case, Expectation};
use crate::inputs::{Array, Inputs};

/// How far fast math may be off, relative to the answer or to 1.
const NEAR: f64 = 2e-3;

pub struct Outcome {
    pub results: Vec<Array>,
    /// The whole message, with its place and element.
    pub trap: Option<String>,
    pub strategies: Vec<&'static str>,
}

fn scalar(dtype: DType, bits: u64) -> Scalar {
    Scalar { dtype, bits: if dtype == DType::Bool { bits } else { eval::wrap(dtype, bits) } }
}

fn first_line(trap: &Option<String>) -> &str {
    trap.as_ref().and_then(|trap| trap.lines().next()).unwrap_or("no trap")
}

impl Outcome {
    pub fn of(results: Vec<Array>) -> Outcome {
        Outcome { results, trap: None, strategies: Vec::new() }
    }

    pub fn trapped(message: String) -> Outcome {
        Outcome { trap: Some(message), ..Outcome::of(Vec::new()) }
    }

    /// A case that traps by accident compares no values, and one that fails to compares no traps.
    pub fn as_expected(self, case: &Case) -> Result<Outcome, Box<dyn Error>> {
        let as_expected = case.may_fail() || self.trap.is_some() == (case.expectation == Expectation::SameTrap);
        if as_expected { Ok(self) } else { Err(format!("unexpectedly, {}", first_line(&self.trap)).into()) }
    }

    /// Gives the strategies that a right answer used, or the first difference. With `near`, close is right.
    pub fn mark(self, expected: &Outcome, near: bool, inputs: &Inputs) -> Result<Vec<&'static str>, String> {
        if self.trap != expected.trap || self.results.len() != expected.results.len() {
            return Err(format!("{}; expected {}", first_line(&self.trap), first_line(&expected.trap)));
        }
        for (number, (got, wanted)) in self.results.iter().zip(&expected.results).enumerate() {
            let (dtype, shape) = (wanted.layout.dtype, &wanted.layout.shape);
            if (got.layout.dtype, &got.layout.shape) != (dtype, shape) {
                return Err(format!(
                    "result {number} is {}{:?}, not {dtype}{shape:?}",
                    got.layout.dtype, got.layout.shape
                ));
            }
            let agree = |got: Scalar, wanted: Scalar| {
                let (x, y) = (got.to_f64(), wanted.to_f64());
                (x.is_nan() && y.is_nan()) || (near && (x - y).abs() <= NEAR * y.abs().max(1.0))
            };
            let pairs = got.elements().zip(wanted.elements()).enumerate().filter(|(_, (got, wanted))| got != wanted);
            let mut differences = pairs.filter(|&(_, (got, wanted))| !agree(scalar(dtype, got), scalar(dtype, wanted)));
            if let Some((element, (got, wanted))) = differences.next() {
                let spell = |dtype, bits| format!("{} ({bits:#x})", scalar(dtype, bits));
                let alike = inputs.iter().filter_map(|(name, input)| {
                    Some((name, input.array().filter(|array| array.layout.shape == *shape)?))
                });
                let operands = alike.take(4).filter_map(|(name, array)| {
                    Some(format!(", {name} = {}", spell(array.layout.dtype, array.elements().nth(element)?)))
                });
                return Err(format!(
                    "result {number} differs in {} element(s) of {dtype}{shape:?}, by {:?}. At {element}: {}, expected {}{}",
                    1 + differences.count(),
                    self.strategies,
                    spell(dtype, got),
                    spell(dtype, wanted),
                    operands.collect::<String>()
                ));
            }
        }
        Ok(self.strategies)
    }
}
