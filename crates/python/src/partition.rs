//! [`miniptx::partition`], for the package's Dask module.

use std::sync::Arc;

use miniptx::partition::{self, Stage, StageKind};
use pyo3::prelude::*;

use crate::arrays::{Object, long_name};
use crate::call::Arguments;
use crate::errors::{convert, refuse};
use crate::formula::Formula;

/// A start and an end along each axis.
type Window = Vec<(usize, usize)>;

/// A call on arrays in chunks, in stages whose pieces are independent.
#[pyclass(frozen, module = "miniptx._native")]
pub struct Partition {
    inner: Arc<partition::Partition>,
    #[pyo3(get)]
    is_elementwise: bool,
}

#[derive(IntoPyObject)]
enum Gives {
    Results(Vec<usize>),
    /// The axis, the reduction and the type.
    Partial(usize, String, String),
}

type Description = (Vec<usize>, Vec<Vec<usize>>, Gives);

#[pymethods]
impl Partition {
    /// `values` are numbers, and NumPy arrays of which only the type and the shape are read.
    #[new]
    fn new(formula: &Formula, values: Vec<Option<Object>>, cuts: Vec<Vec<Vec<usize>>>) -> PyResult<Partition> {
        let formula = &formula.inner;
        let call = &Arguments::read(formula, &values)?.ok_or_else(|| refuse("an argument is of an unknown kind"))?.call;
        let inner = Arc::new(partition::Partition::new(formula, call, &cuts).map_err(convert)?);
        Ok(Partition { inner, is_elementwise: formula.is_elementwise(call) })
    }

    #[getter]
    fn gives_tuple(&self) -> bool {
        self.inner.gives_tuple()
    }

    #[getter]
    fn results(&self) -> Vec<(String, Vec<usize>)> {
        self.inner.results().iter().map(|result| (long_name(result.dtype), result.shape.to_vec())).collect()
    }

    #[getter]
    fn stages(&self) -> Option<Vec<Description>> {
        let describe = |stage: &Stage| {
            let gives = match &stage.kind {
                StageKind::Results(positions) => Gives::Results(positions.clone()),
                &StageKind::Partial { axis, combine, dtype } => {
                    Gives::Partial(axis, combine.to_string(), long_name(dtype))
                }
            };
            (stage.shape.clone(), stage.cuts.clone(), gives)
        };
        Some(self.inner.stages()?.iter().map(describe).collect())
    }

    fn reads(&self, stage: usize, window: Window) -> PyResult<Vec<(usize, Window)>> {
        let reads = self.inner.reads(stage, &ranges(window)).map_err(convert)?.into_iter();
        Ok(reads
            .map(|(position, read)| (position, read.iter().map(|range| (range.start, range.end)).collect()))
            .collect())
    }

    fn formula(&self, py: Python, stage: usize, window: Window) -> PyResult<Formula> {
        Formula::wrap(py, self.inner.formula(stage, &ranges(window)).map_err(convert)?)
    }
}

fn ranges(window: Window) -> partition::Window {
    window.into_iter().map(|(start, end)| start..end).collect()
}
