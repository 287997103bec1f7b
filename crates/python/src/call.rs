//! One call, from Python objects to Python objects.

use std::cell::Cell;

use miniptx::{Argument, Call, Device, Interrupt, Memory, Order, Route};
use miniptx_ir::Storage;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyTuple};
use smallvec::SmallVec;

use crate::arrays::{self, Home, Library, Model, Object, Role};
use crate::errors::{convert, refuse};
use crate::formula::Formula;

/// One for each input, then one for each `out`. `None` is an argument that was left out.
pub type Values<'py> = SmallVec<Option<Object<'py>>, 8>;

/// Adds `out`, which is nothing, one array or a tuple of them.
pub fn push_outs<'py>(values: &mut Values<'py>, out: Option<&Object<'py>>) {
    match out.map(|out| (out, out.cast_exact::<PyTuple>())) {
        Some((_, Ok(outs))) => values.extend(outs.iter().map(|out| Some(out).filter(|out| !out.is_none()))),
        Some((out, Err(_))) => values.push(Some(out.clone())),
        None => {}
    }
}

/// The values as the compiler sees them.
pub struct Arguments<'a, 'py> {
    pub call: Call,
    /// The first array that is not NumPy's, or else the first array.
    pub model: Option<Model<'a, 'py>>,
}

impl<'a, 'py> Arguments<'a, 'py> {
    /// `None` if some value needs the package's Python code: to convert it, or to explain why it cannot be used.
    #[inline]
    pub fn read(formula: &miniptx::Formula, values: &'a [Option<Object<'py>>]) -> PyResult<Option<Self>> {
        let mut call = Call { max_steps: formula.options().max_steps, ..Call::new([]) };
        let (mut first, mut model) = (None::<Home>, None);
        for (position, value) in values.iter().enumerate() {
            let Some(value) = value else {
                call.arguments.push(Argument::Absent);
                continue;
            };
            let input = formula.inputs().get(position);
            let role = Role { name: input.map_or("out", |input| &input.name), written: input.is_none() };
            let Some((argument, home)) = arrays::read(value, role)? else { return Ok(None) };
            if let (Some(home), Argument::Array(info)) = (home, &argument) {
                if !first.get_or_insert(home).agrees_with(home) {
                    return Ok(None);
                }
                if role.written {
                    arrays::announce_write(home.library, value)?;
                }
                if model.is_none() && !matches!(home.library, Library::Numpy) {
                    model = Some(Model { home, array: value, info: info.clone() });
                }
            }
            call.arguments.push(argument);
        }
        Ok(Some(Arguments { call, model }))
    }
}

/// The result, or a tuple of them.
#[inline]
pub fn call<'py>(
    formula: &Bound<'py, Formula>,
    values: &Values<'py>,
    device: Device,
    order: &str,
) -> PyResult<Object<'py>> {
    static ADAPT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = formula.py();
    match Arguments::read(&formula.get().inner, values)? {
        Some(mut arguments) => run(py, &formula.get().inner, values, &mut arguments, device, order),
        None => ADAPT.import(py, "miniptx._adapt", "call")?.call1((
            formula,
            PyList::new(py, values)?,
            device.to_string(),
            order,
        )),
    }
}

#[inline]
pub fn run<'py>(
    py: Python<'py>,
    formula: &miniptx::Formula,
    values: &[Option<Object<'py>>],
    Arguments { call, model }: &mut Arguments<'_, 'py>,
    device: Device,
    order: &str,
) -> PyResult<Object<'py>> {
    let memory = model.as_ref().map_or(Ok(Memory::Host), |model| model.home.memory(py))?;
    let is_lent = model.as_ref().is_some_and(|model| matches!(model.home.library, Library::Other));
    let order = parse_order(order, call)?;
    let route = Route { device, memory, order: if is_lent { Order::RowMajor } else { order } };
    let launch = formula.prepare(call, route).map_err(convert)?;

    let gives_tuple = launch.plan().gives_tuple;
    let mut results = SmallVec::<Object, 2>::new();
    let mut addresses = SmallVec::<usize, 2>::new();
    {
        let (plan, mut layouts) = (launch.plan(), launch.new_results());
        for &result in &plan.results {
            if let Storage::Argument(position) = plan[result].storage {
                results.extend(values[position as usize].clone());
            } else if let Some(layout) = layouts.next() {
                let (array, address) = arrays::allocate(py, model.as_ref(), &layout.map_err(convert)?)?;
                results.push(array);
                addresses.push(address);
            }
        }
    }

    py.detach(|| {
        let raised = Cell::new(None);
        let signalled = || Python::attach(|py| py.check_signals()).map_err(|error| raised.set(Some(error))).is_err();
        // SAFETY: `values` and `results` keep the arrays alive during the call. Past its end, a library frees GPU
        // memory in the order of the stream that we use, and for any other library we wait.
        let outcome = unsafe {
            let outcome = launch.run(&addresses, &Interrupt::when(&signalled));
            if is_lent { outcome.and(memory.synchronize()) } else { outcome }
        };
        outcome.map_err(|error| raised.take().unwrap_or_else(|| convert(error)))
    })?;
    if results.len() == 1 && !gives_tuple {
        Ok(results.swap_remove(0))
    } else {
        Ok(PyTuple::new(py, results)?.into_any())
    }
}

fn parse_order(order: &str, call: &Call) -> PyResult<Order> {
    let is_column_major = |array: &miniptx::ArrayInfo| {
        let mut stride = array.dtype.size() as isize;
        let mut axes = array.shape.iter().zip(&array.strides).filter(|&(&extent, _)| extent != 1);
        axes.all(|(&extent, &own)| own == std::mem::replace(&mut stride, own.wrapping_mul(extent as isize)))
    };
    Ok(match order {
        "K" | "k" => Order::Keep,
        "F" | "f" => Order::ColumnMajor,
        "A" | "a" if (0..call.arguments.len() as u32).filter_map(|k| call.array(k)).all(is_column_major) => {
            Order::ColumnMajor
        }
        "C" | "c" | "A" | "a" => Order::RowMajor,
        _ => return Err(refuse(format!("`order` is one of \"K\", \"C\", \"F\" and \"A\", not {order:?}"))),
    })
}
