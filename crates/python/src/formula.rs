//! The class of compiled formulas.

use miniptx::{Argument, ArrayInfo, DEFAULT_MAX_STEPS, DType, Device, Gpu, Options, Source, Target, contain};
use miniptx_backends::{c, ptx};
use miniptx_cli::toolchain::{USUAL_ARCH, machine_code};
use miniptx_explain::Explanation;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::arrays::Object;
use crate::call::{self, Arguments, Values};
use crate::errors::{convert, refuse};
use crate::scope::{Name, Scope};

/// The length of an input that `ptx` and `c` are not given.
const DEFAULT_LENGTH: usize = 1 << 24;

/// A parsed formula, from `miniptx.compile`. Each new kind of call compiles a kernel, which later calls reuse.
///
/// Call it as `f(x=x, y=y, out=None)`. A mapping may come first, for inputs whose names cannot be keywords.
/// Any number of threads may call it at once, and it pickles.
#[pyclass(frozen, weakref, module = "miniptx")]
pub struct Formula {
    pub inner: miniptx::Formula,
    pub names: Vec<Name>,
    entry: Option<String>,
    casting: String,
}

/// The fields of a [`miniptx::Origin`].
type Origin = (usize, String, usize, usize);

#[pymethods]
impl Formula {
    #[new]
    #[pyo3(signature = (text, device=None, fast_math=false, max_steps=DEFAULT_MAX_STEPS, casting="same_kind", entry=None, origins=Vec::new()))]
    #[expect(clippy::too_many_arguments)]
    pub fn new(
        py: Python,
        text: String,
        device: Option<&str>,
        fast_math: bool,
        max_steps: u64,
        casting: &str,
        entry: Option<String>,
        origins: Vec<Origin>,
    ) -> PyResult<Formula> {
        let unknown = |_| refuse(format!("`casting` is one of no, equiv, safe, same_kind and unsafe, not {casting:?}"));
        let (device, parsed) = (parse_device(device)?, casting.parse().map_err(unknown)?);
        let options = Options { device, fast_math, max_steps, casting: parsed, ..Options::default() };
        let origins = origins
            .into_iter()
            .map(|(line, file, line_there, indent)| miniptx::Origin { line, file, line_there, indent })
            .collect();
        let source = Source { origins, ..Source::formula(text) };
        let inner = miniptx::Formula::from_source(source, entry.as_deref(), options).map_err(convert)?;
        Ok(Formula { entry, casting: casting.into(), ..Formula::wrap(py, inner)? })
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let (Options { device, fast_math, max_steps, .. }, source) = (self.inner.options(), self.inner.source());
        let origins: Vec<_> =
            source.origins.iter().map(|origin| (origin.line, &origin.file, origin.line_there, origin.indent)).collect();
        (&source.text, device.to_string(), fast_math, max_steps, &self.casting, &self.entry, origins).into_pyobject(py)
    }

    #[pyo3(signature = (mapping=None, /, *, out=None, **inputs))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        mapping: Option<&Object<'py>>,
        out: Option<&Object<'py>>,
        inputs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let mut values = this.get().values(this.py(), mapping, inputs, &[("out", out.is_some())])?;
        call::push_outs(&mut values, out);
        call::call(this, &values, this.get().inner.options().device, "K")
    }

    /// Runs on values that are all numbers or arrays that we know, of one device.
    fn _run<'py>(
        &self,
        py: Python<'py>,
        values: Vec<Option<Object<'py>>>,
        device: &str,
        order: &str,
    ) -> PyResult<Object<'py>> {
        let mut arguments =
            Arguments::read(&self.inner, &values)?.ok_or_else(|| refuse("an argument is of an unknown kind"))?;
        call::run(py, &self.inner, &values, &mut arguments, parse_device(Some(device))?, order)
    }

    /// The formula as written.
    #[getter]
    fn text(&self) -> &str {
        &self.inner.source().text
    }

    /// The names that a call has to give values, in the order of the text.
    #[getter]
    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let required = self.inner.inputs().iter().filter(|input| !input.optional);
        PyTuple::new(py, required.map(|input| &input.name).collect::<Vec<_>>())
    }

    /// The name of each of a call's inputs, optional ones too.
    #[getter]
    fn _names(&self) -> Vec<&str> {
        self.inner.inputs().iter().map(|input| input.name.as_str()).collect()
    }

    /// How many times its calls have had to compile.
    #[getter]
    fn compilations(&self) -> u64 {
        self.inner.compilations()
    }

    /// The PTX that a call on these inputs would run. It needs no GPU.
    ///
    /// An input that is left out is a long `float32` vector. `arch` is a compute capability such as 90; the default is
    /// that of the GPU that holds the inputs, or else 89.
    #[pyo3(signature = (mapping=None, /, *, arch=None, **inputs))]
    fn ptx<'py>(
        &self,
        py: Python<'py>,
        mapping: Option<&Object<'py>>,
        arch: Option<u32>,
        inputs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<String> {
        let (call, arch) = self.sample_on_gpu(&self.values(py, mapping, inputs, &[("arch", arch.is_some())])?, arch)?;
        let plan = self.inner.plan(&call, Target::Gpu { arch }).map_err(convert)?;
        contain(|| Ok(ptx::print(&plan, arch, &ptx::Options::default()).text)).map_err(convert)
    }

    /// Which part of the formula becomes which GPU instruction, for the arguments of `ptx`.
    ///
    /// It is text, which a notebook shows as a page.
    #[pyo3(signature = (mapping=None, /, *, arch=None, **inputs))]
    fn explain<'py>(
        &self,
        py: Python<'py>,
        mapping: Option<&Object<'py>>,
        arch: Option<u32>,
        inputs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let (call, arch) = self.sample_on_gpu(&self.values(py, mapping, inputs, &[("arch", arch.is_some())])?, arch)?;
        let forms = py.detach(|| {
            let explanation = Explanation::new(&self.inner, &call, arch, |ptx| machine_code(ptx, arch))?;
            Ok((explanation.text(), explanation.page()?))
        });
        py.import("miniptx._explanation")?.call_method1("Explanation", forms.map_err(convert)?)
    }

    /// A C function that computes the formula for dense inputs of these types and ranks.
    ///
    /// An input that is left out is a long `float32` vector.
    #[pyo3(signature = (mapping=None, /, **inputs))]
    fn c<'py>(
        &self,
        py: Python<'py>,
        mapping: Option<&Object<'py>>,
        inputs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<String> {
        let (mut call, _) = self.sample(&self.values(py, mapping, inputs, &[])?)?;
        for argument in &mut call.arguments {
            if let Argument::Array(array) = argument {
                *array = ArrayInfo::contiguous(array.dtype, &array.shape, 0);
            }
        }
        contain(|| Ok(c::standalone(&self.inner.plan(&call, Target::C)?, &self._names()))).map_err(convert)
    }

    fn __repr__(&self, py: Python) -> PyResult<String> {
        Ok(format!("miniptx.compile({})", self.text().into_pyobject(py)?.repr()?))
    }
}

impl Formula {
    pub fn wrap(py: Python, inner: miniptx::Formula) -> PyResult<Formula> {
        let names = inner.inputs().iter().map(|input| Name::new(py, &input.name)).collect::<PyResult<_>>()?;
        Ok(Formula { inner, names, entry: None, casting: "same_kind".into() })
    }

    #[inline]
    fn values<'py>(
        &self,
        py: Python<'py>,
        mapping: Option<&Object<'py>>,
        keywords: Option<&Bound<'py, PyDict>>,
        parameters: &[(&str, bool)],
    ) -> PyResult<Values<'py>> {
        if mapping
            .is_some_and(|mapping| !mapping.is_instance_of::<PyDict>() && !mapping.hasattr("keys").unwrap_or(false))
        {
            return Err(refuse("inputs are passed by name, as in `f(x=x)`, or in one mapping"));
        }
        Scope { keywords, ignored: &[], mappings: [mapping, None], parameters, frame: false }.values(py, self)
    }

    /// A call to compile for, and the architecture: `arch`, or else that of the GPU that holds its arrays.
    fn sample_on_gpu(&self, values: &Values, arch: Option<u32>) -> PyResult<(miniptx::Call, u32)> {
        let (call, gpu) = self.sample(values)?;
        let own = gpu.map(Gpu::get).transpose().map_err(convert)?.map(|gpu| gpu.arch);
        let arch = arch.or(own).unwrap_or(USUAL_ARCH);
        if arch < ptx::OLDEST_ARCH {
            return Err(refuse(format!(
                "`arch` is a compute capability from {} on, such as {USUAL_ARCH}",
                ptx::OLDEST_ARCH
            )));
        }
        Ok((call, arch))
    }

    /// A call to compile for, and the GPU that holds its arrays.
    fn sample(&self, values: &Values) -> PyResult<(miniptx::Call, Option<u32>)> {
        let unknown = || refuse("pass numbers, and NumPy, PyTorch or CuPy arrays of one device");
        let Arguments { mut call, model } = Arguments::read(&self.inner, values)?.ok_or_else(unknown)?;
        for (argument, input) in call.arguments.iter_mut().zip(self.inner.inputs()) {
            if *argument == Argument::Absent && !input.optional {
                *argument = Argument::Array(ArrayInfo::contiguous(DType::F32, &[DEFAULT_LENGTH], 0));
            }
        }
        Ok((call, model.and_then(|model| model.home.gpu)))
    }
}

pub fn parse_device(name: Option<&str>) -> PyResult<Device> {
    name.map_or(Ok(Device::Auto), |name| name.parse().map_err(convert))
}
