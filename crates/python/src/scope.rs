//! Finding the values of a formula's inputs.

use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use pyo3::{ffi, intern};

use crate::arrays::{Object, unless_scalar};
use crate::call::Values;
use crate::errors::{convert, refuse};
use crate::formula::Formula;

/// An input's name, as written and as Python spells it once it is a keyword or a variable.
pub struct Name {
    written: Py<PyString>,
    normalized: Option<Py<PyString>>,
}

impl Name {
    pub fn new(py: Python, name: &str) -> PyResult<Name> {
        // Interning would speed the lookups up a little, but some versions of Python then never free the string.
        let written = PyString::new(py, name);
        let normalize = || {
            PyResult::Ok(py.import("unicodedata")?.call_method1("normalize", ("NFKC", &written))?.cast_into()?.unbind())
        };
        Ok(Name { normalized: (!name.is_ascii()).then(normalize).transpose()?, written: written.unbind() })
    }

    #[inline]
    fn find<'py>(&self, mapping: &Object<'py>) -> PyResult<Option<Object<'py>>> {
        let py = mapping.py();
        let get = |key: &Py<PyString>| match mapping.cast_exact::<PyDict>() {
            Ok(dict) => dict.get_item(key),
            Err(_) => mapping.get_item(key).map(Some).or_else(|error| {
                if error.is_instance_of::<PyKeyError>(py) || lacks(mapping, key) { Ok(None) } else { Err(error) }
            }),
        };
        match (get(&self.written)?, &self.normalized) {
            (None, Some(normalized)) => get(normalized),
            (found, _) => Ok(found),
        }
    }
}

/// Whether a table has no such column. Polars and NumPy's structured arrays have errors of their own for that.
#[cold]
fn lacks(table: &Object, name: &Py<PyString>) -> bool {
    let fields = table.getattr("dtype").and_then(|dtype| dtype.getattr("names"));
    fields.as_ref().unwrap_or(table).contains(name).is_ok_and(|has| !has)
}

/// Where to look, in order.
pub struct Scope<'a, 'py> {
    pub keywords: Option<&'a Bound<'py, PyDict>>,
    /// Keywords that need name no input.
    pub ignored: &'a [&'a str],
    pub mappings: [Option<&'a Object<'py>>; 2],
    /// The function's own parameters, and whether the caller gave each.
    pub parameters: &'a [(&'a str, bool)],
    /// Whether to look last at the caller's variables.
    pub frame: bool,
}

impl<'py> Scope<'_, 'py> {
    /// A value for each input that has one. The compiler reports the others, at their place in the text.
    #[inline]
    pub fn values(&self, py: Python<'py>, formula: &Formula) -> PyResult<Values<'py>> {
        let mut values = Values::new();
        let (mut keywords_used, mut frame) = (0, None);
        for (name, input) in formula.names.iter().zip(formula.inner.inputs()) {
            let mut value = self.keywords.map_or(Ok(None), |keywords| name.find(keywords))?;
            keywords_used += usize::from(value.is_some());
            for mapping in self.mappings.iter().flatten() {
                value = value.map_or_else(|| name.find(mapping), |value| Ok(Some(value)))?;
            }
            if value.is_none() && self.parameters.iter().any(|&(parameter, given)| given && parameter == input.name) {
                return Err(refuse(format!(
                    "`{0}` could be the formula's input or this call's own parameter; pass the input in the dictionary, as {{\"{0}\": ...}}",
                    input.name
                )));
            }
            if value.is_none() && self.frame && !input.optional {
                let frame = match &frame {
                    Some(frame) => frame,
                    None => frame.insert(Frame::of_caller(py)?),
                };
                value = frame.as_ref().map_or(Ok(None), |frame| frame.find(name))?;
            }
            if value.as_ref().is_some_and(|value| value.is_none()) {
                return Err(refuse(format!("`{}` is None; an input is an array or a number", input.name)));
            }
            values.push(value.map(unless_scalar).transpose()?);
        }
        if let Some(keywords) = self.keywords.filter(|keywords| keywords.len() > keywords_used) {
            self.refuse_strays(keywords, formula)?;
        }
        Ok(values)
    }

    /// A misspelt keyword would otherwise be dropped without a word.
    #[cold]
    fn refuse_strays(&self, keywords: &Bound<PyDict>, formula: &Formula) -> PyResult<()> {
        for keyword in keywords.keys() {
            let mut normalized = formula.names.iter().filter_map(|name| name.normalized.as_ref());
            let keyword = keyword.to_string();
            if !self.ignored.contains(&&*keyword) && !normalized.any(|name| *name.bind(keywords.py()) == *keyword) {
                formula.inner.position(&keyword).map_err(convert)?;
            }
        }
        Ok(())
    }
}

/// The variables of the Python code that called us.
struct Frame<'py> {
    locals: Object<'py>,
    globals: Object<'py>,
}

impl<'py> Frame<'py> {
    fn of_caller(py: Python<'py>) -> PyResult<Option<Frame<'py>>> {
        // SAFETY: we hold the GIL, and the result is null or a borrowed frame.
        let frame = unsafe { Bound::from_borrowed_ptr_or_opt(py, ffi::PyEval_GetFrame().cast()) };
        let Some(frame) = frame else { return Ok(None) };
        Ok(Some(Frame {
            locals: frame.getattr(intern!(py, "f_locals"))?,
            globals: frame.getattr(intern!(py, "f_globals"))?,
        }))
    }

    fn find(&self, name: &Name) -> PyResult<Option<Object<'py>>> {
        name.find(&self.locals)?.map_or_else(|| name.find(&self.globals), |value| Ok(Some(value)))
    }
}

impl Drop for Frame<'_> {
    /// Before Python 3.13, a function's `f_locals` is a snapshot that its frame keeps, and that would keep arrays alive
    /// after `del`. It is made anew when next asked for.
    fn drop(&mut self) {
        const THE_FRAME_AND_US: isize = 2;
        // SAFETY: the object is live.
        let holders = unsafe { ffi::Py_REFCNT(self.locals.as_ptr()) };
        if let Ok(snapshot) = self.locals.cast_exact::<PyDict>()
            && holders == THE_FRAME_AND_US
        {
            snapshot.clear();
        }
    }
}
