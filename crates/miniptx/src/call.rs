//! The safe way to call a formula on host arrays.

use std::marker::PhantomData;

use miniptx_ir::{Argument, Call};
use smallvec::SmallVec;

use crate::{Array, Device, Error, Formula, Interrupt, Memory, Order, Result, Route, Value, ViewMut};

/// Arguments gathered by name. A mistake is kept until the call runs, so that the calls that bind can be chained.
pub(crate) struct Bindings<'a> {
    pub formula: &'a Formula,
    call: Call,
    mistake: Option<Error>,
}

impl<'a> Bindings<'a> {
    pub fn new(formula: &'a Formula) -> Self {
        Bindings { formula, call: formula.blank_call(), mistake: None }
    }

    pub fn input(&mut self, name: &str, argument: Result<Argument>) {
        match self.formula.position(name).and_then(|position| Ok((position, argument?))) {
            Ok((position, argument)) => self.call.arguments[position] = argument,
            Err(error) => self.mistake = self.mistake.take().or(Some(error)),
        }
    }

    pub fn out(&mut self, argument: Result<Argument>) {
        match argument {
            Ok(argument) => self.call.arguments.push(argument),
            Err(error) => self.mistake = self.mistake.take().or(Some(error)),
        }
    }

    pub fn finish(&mut self) -> Result<&mut Call> {
        self.mistake.take().map_or(Ok(&mut self.call), Err)
    }
}

/// The only result of a call.
pub(crate) fn single<T>(results: Vec<T>) -> Result<T> {
    let [result] = <[T; 1]>::try_from(results)
        .map_err(|results| Error::Input(format!("the call gives {} new results, not one; use `run`", results.len())))?;
    Ok(result)
}

/// A call on host arrays, from [`Formula::call`].
#[must_use = "a call does nothing until `run` or `eval`"]
pub struct HostCall<'a> {
    bindings: Bindings<'a>,
    route: Route,
    interrupt: Interrupt<'a>,
    arrays: PhantomData<&'a mut [u8]>,
}

impl Formula {
    /// Begins a call on host arrays.
    pub fn call(&self) -> HostCall<'_> {
        let route = Route { device: self.options().device, memory: Memory::Host, order: Order::Keep };
        HostCall { bindings: Bindings::new(self), route, interrupt: Interrupt::default(), arrays: PhantomData }
    }
}

impl<'a> HostCall<'a> {
    /// Gives the input `name` an array or a number.
    pub fn input(mut self, name: &str, value: impl Into<Value<'a>>) -> Self {
        let argument = match value.into() {
            Value::Array(view) => Argument::Array(view.info),
            Value::Number(number) => Argument::Number(number.0),
        };
        self.bindings.input(name, Ok(argument));
        self
    }

    /// Sends the next result to `out`, broadcast to its shape and converted to its type. Give one for each result, or none. After an error, `out` may be
    /// partly written.
    pub fn out(mut self, out: impl Into<ViewMut<'a>>) -> Self {
        self.bindings.out(Ok(Argument::Array(out.into().info)));
        self
    }

    /// Makes `array` both the input `name` and the next result's `out`. A trap leaves it as it was.
    pub fn update(mut self, name: &str, array: impl Into<ViewMut<'a>>) -> Self {
        let array = array.into();
        self.bindings.input(name, Ok(Argument::Array(array.info.clone())));
        self.out(array)
    }

    /// Runs on this device, whatever the formula's options say.
    pub fn device(mut self, device: Device) -> Self {
        self.route.device = device;
        self
    }

    /// Lays new results out in this order.
    pub fn order(mut self, order: Order) -> Self {
        self.route.order = order;
        self
    }

    /// Lets `interrupt` stop the call.
    pub fn interrupt(mut self, interrupt: Interrupt<'a>) -> Self {
        self.interrupt = interrupt;
        self
    }

    /// Computes every result, and returns those that went to no `out`.
    pub fn run(mut self) -> Result<Vec<Array>> {
        let launch = self.bindings.formula.prepare(self.bindings.finish()?, self.route)?;
        let results = launch.new_results().map(|layout| Array::unfilled(layout?)).collect::<Result<Vec<_>>>()?;
        let addresses: SmallVec<usize, 4> = results.iter().map(|result| result.info().address).collect();
        // SAFETY: every argument is a view that is borrowed for the call, each `out` exclusively; the results are new.
        unsafe { launch.run(&addresses, &self.interrupt)? };
        Ok(results)
    }

    /// Computes the formula's one result.
    pub fn eval(self) -> Result<Array> {
        single(self.run()?)
    }
}
