//! Timing one program at each setting.

use std::time::{Duration, Instant};

use miniptx::{
    Argument, Array, ArrayInfo, DType, Device, Error, Formula, Isa, Options, Order, Route, Scalar, Source, Target,
};
use miniptx_backends::{c, ptx};
use miniptx_ir::Plan;

use crate::failure::{Failure, Result};
use crate::inputs::{Given, Inputs, name_of};
use crate::source::Compiler;

/// With `--quick`, an array whose lengths are only named has about 2 to this power elements.
const QUICK_BITS: usize = 16;

pub struct Row {
    pub program: String,
    pub setting: String,
    /// From the text to the code that the device or its compiler is given.
    pub compile: Duration,
    pub run: Duration,
    /// In the kernels as the back end gets them.
    pub instructions: usize,
    /// Of machine code, PTX or C. The interpreter has none.
    pub code_bytes: Option<usize>,
    /// In the inputs and the results.
    pub data_bytes: usize,
}

pub struct Subject<'a> {
    compiler: &'a Compiler,
    source: &'a Source,
    words: Vec<String>,
    inputs: Inputs,
    /// For the inputs that have only a type.
    generated: Vec<(String, Array)>,
}

impl<'a> Subject<'a> {
    /// If the `words` are shared with other programs, some may name inputs that this one lacks.
    pub fn new(
        compiler: &'a Compiler,
        source: &'a Source,
        words: &[String],
        is_shared: bool,
        quick: bool,
    ) -> Result<Self> {
        let formula = compiler.formula(source.clone(), words, Options::default())?;
        let is_wanted = |word: &&String| !is_shared || name_of(word).is_some_and(|name| formula.position(name).is_ok());
        let words: Vec<String> = words.iter().filter(is_wanted).cloned().collect();
        let inputs = Inputs::read(&formula, &words, true)?;
        let call = if quick { inputs.call_of_size(&formula, QUICK_BITS) } else { inputs.call(&formula) };
        let mut generated = Vec::new();
        for (position, (input, given)) in (0..).zip(formula.inputs().iter().zip(&inputs.0)) {
            if let (Some(Given::Type(..)), Some(layout)) = (given.as_deref(), call.array(position)) {
                generated.push((input.name.clone(), generate(layout, position)?));
            }
        }
        Ok(Subject { compiler, source, words, inputs, generated })
    }

    /// A row for each setting, unless their results differ.
    pub fn measure(&self, settings: &[(String, Options)], repeat: usize) -> Result<Vec<Row>> {
        let (mut rows, mut expected) = (Vec::new(), None);
        for (setting, options) in settings {
            let (row, results) = self.measure_at(setting, options, repeat)?;
            match &expected {
                None => expected = Some(results),
                Some(expected) if options.fast_math || same_results(expected, &results) => {}
                Some(_) => {
                    let (program, first) = (&row.program, &settings[0].0);
                    return Err(
                        Error::Bug(format!("{first} and {setting} give different results for {program}")).into()
                    );
                }
            }
            rows.push(row);
        }
        Ok(rows)
    }

    fn measure_at(&self, setting: &str, options: &Options, repeat: usize) -> Result<(Row, Vec<Array>)> {
        let parse = || self.compiler.formula(self.source.clone(), &self.words, options.clone());
        let formula = parse()?;
        let mut call = self.inputs.call(&formula);
        for (name, array) in &self.generated {
            call.arguments[formula.position(name)?] = Argument::Array(array.info().clone());
        }
        // `auto` chooses once, so that the plan is the device's own and all the times are of one device.
        let device =
            parse()?.prepare(&mut call.clone(), Route { device: options.device, ..Route::default() })?.device();
        let route = Route { device, order: Order::RowMajor, ..Route::default() };
        let (compile, (plan, code_bytes)) = least_time(repeat, || {
            let (formula, mut call) = (parse()?, call.clone());
            let launch = formula.prepare(&mut call, route)?;
            Ok((launch.plan().clone(), code_bytes(launch.plan(), device)?))
        })?;
        // The first run also loads the code.
        let (run, results) = least_time(repeat + 1, || {
            let bound =
                self.generated.iter().fold(self.inputs.bind(&formula), |call, (name, array)| call.input(name, array));
            Ok(bound.device(device).order(Order::RowMajor).run()?)
        })?;

        let instructions = plan.instruction_count();
        let arrays = (0..call.arguments.len() as u32).filter_map(|position| call.array(position));
        let bytes = |array: &ArrayInfo| array.shape.iter().product::<usize>() * array.dtype.size();
        let data_bytes = arrays.chain(results.iter().map(Array::info)).map(bytes).sum();
        let is_inline = self.source.file == Source::formula("").file;
        let program = if is_inline { self.source.text.trim().replace('\n', "; ") } else { self.source.file.clone() };
        Ok((Row { program, setting: setting.into(), compile, run, instructions, code_bytes, data_bytes }, results))
    }
}

/// The least time that `work` takes, and what it gives last.
fn least_time<T>(repeat: usize, mut work: impl FnMut() -> Result<T>) -> Result<(Duration, T)> {
    let mut timed = || {
        let started = Instant::now();
        work().map(|outcome| (started.elapsed(), outcome))
    };
    // Each outcome is dropped before the next is made, so that its memory is used again.
    let least = (1..repeat).try_fold(Duration::MAX, |least, _| timed().map(|(time, _)| least.min(time)))?;
    timed().map(|(time, outcome)| (least.min(time), outcome))
}

/// Generates the code for `plan`, and gives its size.
fn code_bytes(plan: &Plan, device: Device) -> Result<Option<usize>> {
    let native =
        |isa| miniptx_x86::Executable::new(plan, isa).map_err(|error| Failure::new("device", error.to_string()));
    Ok(match (device, Isa::detect()) {
        (Device::Cpu, Some(isa)) => Some(native(isa)?.code_bytes()),
        (Device::Avx2, _) => Some(native(Isa::Avx2)?.code_bytes()),
        (Device::C, _) => Some(c::kernels(plan).len()),
        (Device::Gpu(ordinal), _) => Some(ptx_bytes(plan, miniptx::Gpu::get(ordinal)?.arch)),
        (Device::Emulated(Target::Gpu { arch }), _) => Some(ptx_bytes(plan, arch)),
        _ => None,
    })
}

fn ptx_bytes(plan: &Plan, arch: u32) -> usize {
    ptx::print(plan, arch, &ptx::Options::default()).text.len()
}

/// Scattered values, the same each time: floats in (0, 1], integers from 1 to 100.
fn generate(layout: &ArrayInfo, salt: u32) -> Result<Array> {
    let value = match layout.dtype {
        DType::Bool => "h % 2",
        dtype if dtype.is_float() => "(h + 1) / 2**24",
        _ => "h % 100 + 1",
    };
    let (count, dtype, shape) = (layout.shape.iter().product::<usize>(), layout.dtype, &layout.shape[..]);
    let text = format!(
        "h = wrapping(u32(arange({count}) + {salt} * 0x1234567) * 0x9e3779b1)
h = wrapping((h ^ h >> 15) * 0x85ebca77) >> 8
{dtype}({value}).reshape({shape:?})"
    );
    Ok(Formula::new(&text)?.call().device(Device::Cpu).order(Order::RowMajor).eval()?)
}

/// Whether row-major results have the same bits, any NaN being as good as another.
fn same_results(first: &[Array], second: &[Array]) -> bool {
    first.iter().zip(second).all(|(a, b)| same_elements(a.dtype(), a.bytes(), b.bytes()))
}

fn same_elements(dtype: DType, first: &[u8], second: &[u8]) -> bool {
    let is_nan = |bytes: &[u8]| {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        dtype.is_float() && Scalar { dtype, bits }.to_f64().is_nan()
    };
    let mut pairs = first.chunks(dtype.size()).zip(second.chunks(dtype.size()));
    first == second || (first.len() == second.len() && pairs.all(|(a, b)| a == b || (is_nan(a) && is_nan(b))))
}

#[test]
fn levels_may_differ_only_in_their_nans() {
    let same = |a: f32, b: f32| same_elements(DType::F32, &a.to_le_bytes(), &b.to_le_bytes());
    assert!(same(f32::NAN, -f32::NAN) && same(1.0, 1.0));
    assert!(!same(0.0, -0.0) && !same(f32::NAN, f32::INFINITY) && !same(1.0, 1f32.next_up()));
}
