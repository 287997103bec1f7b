//! Runs one case on one device. A formula's arrays lie in memory that shows any write outside the results.

use std::error::Error;
use std::sync::Arc;

use miniptx::cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr};
use miniptx::uir::{self, Goal, Module, Verdict};
use miniptx::{Argument, ArrayInfo, Call, Device, Formula, Interrupt, Memory, Options, Order, Route, Stream};

use crate::inputs::{Array, Input, Inputs};
use crate::outcome::Outcome;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Where arrays are during a call.
trait Place {
    type Held;

    /// Takes an array there, and gives its address.
    fn hold(&self, array: &Array) -> Result<(Self::Held, usize)>;

    fn fetch(&self, held: Self::Held, array: &mut Array) -> Result<()>;
}

struct Host;

impl Place for Host {
    type Held = Array;

    fn hold(&self, array: &Array) -> Result<(Array, usize)> {
        let mut copy = array.clone();
        let address = copy.bytes_mut().as_mut_ptr() as usize;
        Ok((copy, address))
    }

    fn fetch(&self, held: Array, array: &mut Array) -> Result<()> {
        *array = held;
        Ok(())
    }
}

impl Place for Arc<CudaStream> {
    type Held = CudaSlice<u8>;

    fn hold(&self, array: &Array) -> Result<(CudaSlice<u8>, usize)> {
        let buffer = self.clone_htod(array.bytes())?;
        let address = buffer.device_ptr(self).0 as usize;
        Ok((buffer, address))
    }

    fn fetch(&self, held: CudaSlice<u8>, array: &mut Array) -> Result<()> {
        self.memcpy_dtoh(&held, array.bytes_mut())?;
        Ok(self.synchronize()?)
    }
}

pub fn on_host(formula: &Formula, inputs: &Inputs, device: Device) -> Result<Outcome> {
    sit(formula, inputs, &Host, Route { device, memory: Memory::Host, order: Order::Keep })
}

pub fn on_gpu(formula: &Formula, inputs: &Inputs) -> Result<Outcome> {
    miniptx::Gpu::get(0)?;
    let stream = CudaContext::new(0)?.new_stream()?;
    let memory = Memory::Gpu(0, Stream(stream.cu_stream() as usize));
    sit(formula, inputs, &stream, Route { device: Device::Auto, memory, order: Order::Keep })
}

/// A `.uir` file brings its own data, and a run that does not pass stands for a trap.
pub fn uir(source: &str, options: &Options) -> Result<Outcome> {
    let ended = |why: String| Ok(Outcome::trapped(why));
    let module = match Module::parse(source.as_bytes()) {
        Ok(module) => module,
        Err(invalid) => return ended(invalid.to_string()),
    };
    match uir::run(&module, Goal::Both, options) {
        Ok(outcome) if outcome.verdict == Verdict::Pass => {
            let results = outcome.buffers().map(|(buffer, elements)| {
                let elements: Vec<u64> = elements.map(|element| element.bits.into()).collect();
                Array::of_elements(buffer.dtype.into(), &[elements.len()], &elements)
            });
            Ok(Outcome::of(results.collect()))
        }
        Ok(outcome) => ended(format!("{:?}", outcome.verdict)),
        Err(uir::Failure::Invalid(invalid)) => ended(invalid.to_string()),
        Err(error) => Err(error.into()),
    }
}

/// The call on `inputs`, whose arrays' bytes start at these `addresses`.
pub fn call(formula: &Formula, inputs: &Inputs, addresses: &mut dyn Iterator<Item = usize>) -> miniptx::Result<Call> {
    let mut call = formula.blank_call();
    for (name, input) in inputs {
        let (argument, read, written) = match input {
            Input::Number(number) => (Argument::Number(*number), true, false),
            Input::Array(Array { layout, read, written, .. }) => {
                let address = layout.address + addresses.next().expect("an address for each array");
                (Argument::Array(ArrayInfo { address, ..layout.clone() }), *read, *written)
            }
        };
        if read {
            call.arguments[formula.position(name)?] = argument.clone();
        }
        call.arguments.extend(written.then_some(argument));
    }
    Ok(call)
}

fn sit<P: Place>(formula: &Formula, inputs: &Inputs, place: &P, route: Route) -> Result<Outcome> {
    let hold_all =
        |arrays: &[Array]| arrays.iter().map(|array| place.hold(array)).collect::<Result<(Vec<_>, Vec<_>)>>();
    let mut arrays: Vec<Array> = inputs.iter().filter_map(|(_, input)| input.array()).cloned().collect();
    let (mut held, addresses) = hold_all(&arrays)?;
    let mut call = call(formula, inputs, &mut addresses.into_iter())?;
    let launch = formula.prepare(&mut call, route)?;
    let strategies = launch.plan().work().into_iter().map(|kernel| kernel.strategy).collect();

    let results: Vec<Array> =
        launch.new_results().map(|layout| layout.map(Array::for_result)).collect::<miniptx::Result<_>>()?;
    let (held_results, starts) = hold_all(&results)?;
    let addresses: Vec<usize> =
        starts.iter().zip(&results).map(|(start, result)| start + result.layout.address).collect();
    // SAFETY: every array is in the route's memory, aligned, and held until it has been fetched.
    let trap = match unsafe { launch.run(&addresses, &Interrupt::default()) } {
        Ok(()) => None,
        Err(trap @ miniptx::Error::Trap(_)) => Some(trap.to_string()),
        Err(error) => return Err(error.into()),
    };

    arrays.extend(results);
    held.extend(held_results);
    for (array, held) in arrays.iter_mut().zip(held) {
        let before = array.clone();
        place.fetch(held, array)?;
        let must_stay = !array.written || (array.read && trap.is_some());
        if if must_stay { array.bytes() != before.bytes() } else { array.surroundings() != before.surroundings() } {
            return Err(format!("bytes changed that should not have, in or around {:?}", array.layout).into());
        }
    }
    arrays.retain(|array| array.written && trap.is_none());
    Ok(Outcome { results: arrays, trap, strategies })
}
