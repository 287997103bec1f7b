//! Opening what the user names.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::arrays::{npy, npz, tensors};
use crate::error::listed;
use crate::format::{Format, TELLING_BYTES};
use crate::memory::{self, Spool};
use crate::{Array, Decimal, Error, Named, Progress, Result, Table};

/// The name of standard input or output.
pub const STANDARD_STREAM: &str = "-";

/// The parts of `FILE` or `FILE:KEY`, either of which may have colons of its own.
pub fn file_and_key(text: &str) -> (&Path, Option<&str>) {
    let is_file = |name: &str| name == STANDARD_STREAM || Path::new(name).exists();
    let mut splits = text.rmatch_indices(':').map(|(at, _)| (&text[..at], Some(&text[at + 1..])));
    let (path, key) = splits.find(|(name, _)| !is_file(text) && is_file(name)).unwrap_or((text, None));
    (Path::new(path), key.map(|key| key.trim_matches('`')))
}

/// How to read a command's files.
pub struct Reading<'a> {
    /// The decimal mark of text tables, where the user has given it.
    decimal: Option<Decimal>,
    progress: Progress<'a>,
    /// It can be read only once, but named several times.
    standard_input: OnceCell<Bytes>,
    /// For each file, the arrays or columns that nothing has asked for.
    unread: RefCell<HashMap<PathBuf, Vec<String>>>,
}

impl Default for Reading<'_> {
    fn default() -> Self {
        Reading::new(None, &|_, _| {})
    }
}

impl<'a> Reading<'a> {
    pub fn new(decimal: Option<Decimal>, progress: Progress<'a>) -> Reading<'a> {
        Reading { decimal, progress, standard_input: OnceCell::new(), unread: RefCell::default() }
    }

    /// The array `FILE`, or `FILE:KEY` where the file has several arrays or columns.
    pub fn array(&self, text: &str) -> Result<Array> {
        let (path, key) = file_and_key(text);
        let choose = |names: &[String]| choose(names, key).inspect(|&chosen| self.note_read(path, names, &[chosen]));
        let read = || match self.open(path)? {
            (Format::Npy, _) if key.is_some() => Err(Error::format("a .npy file holds one array, which has no key")),
            (Format::Npy, bytes) => npy::read(bytes),
            (Format::Npz, bytes) => npz::read(&bytes, choose),
            (Format::Safetensors, bytes) => tensors::read(&bytes, choose),
            (format, bytes) => {
                let table = Table::open(path, format, bytes, key.as_slice(), self.decimal)?;
                match key {
                    Some(key) => Ok(self.columns(path, &table, &[table.position(key)?])?.remove(0)),
                    None => table.whole(self.progress),
                }
            }
        };
        read().map_err(|error| error.during("read", path))
    }

    /// The table at `path`, and its columns for these `inputs`, of which an optional one may have none.
    pub fn table(&self, path: &Path, inputs: &[&miniptx::Input]) -> Result<(Table, Vec<Named>)> {
        let read = || {
            let (format, bytes) = self.open(path)?;
            if !format.is_table() {
                let mend = "say which input it is for, as in x=FILE or x=FILE:KEY";
                return Err(Error::format("it holds arrays, not a table").help(mend));
            }
            let names: Vec<_> = inputs.iter().map(|input| input.name.as_str()).collect();
            let table = Table::open(path, format, bytes, &names, self.decimal)?;
            let wanted = inputs.iter().filter(|input| !input.optional || table.names.contains(&input.name));
            let wanted: Vec<_> = wanted.map(|input| input.name.clone()).collect();
            let positions = wanted.iter().map(|name| table.position(name)).collect::<Result<Vec<_>>>()?;
            let mut takers = HashMap::new();
            if let Some((a, b)) =
                positions.iter().zip(&wanted).find_map(|(at, name)| Some((takers.insert(at, name)?, name)))
            {
                let why = format!("the inputs `{a}` and `{b}` would both be one column");
                return Err(Error::new("column", why).help("spell them alike, or give one as NAME=VALUE"));
            }
            let columns = wanted.into_iter().zip(self.columns(path, &table, &positions)?);
            Ok((table, columns.map(|(name, array)| Named { name, array }).collect()))
        };
        read().map_err(|error| error.during("read", path))
    }

    fn columns(&self, path: &Path, table: &Table, positions: &[usize]) -> Result<Vec<Array>> {
        self.note_read(path, &table.names, positions);
        table.read(positions, self.progress)
    }

    fn note_read(&self, path: &Path, names: &[String], positions: &[usize]) {
        let Ok(path) = path.canonicalize() else { return };
        let read: HashSet<_> = positions.iter().map(|&position| &names[position]).collect();
        self.unread.borrow_mut().entry(path).or_insert_with(|| names.into()).retain(|name| !read.contains(name));
    }

    /// Refuses to replace an input of which only a part was read, since the rest would be lost.
    pub fn require_replaceable(&self, output: &Path) -> Result<()> {
        let unread = self.unread.borrow();
        match output.canonicalize().ok().and_then(|path| unread.get(&path)) {
            Some(names) if !names.is_empty() => {
                let why = format!("{} is an input, and replacing it would lose {}", output.display(), listed(names));
                Err(Error::new("output", why).help("write another file, or keep a table's columns with --append"))
            }
            _ => Ok(()),
        }
    }

    fn open(&self, path: &Path) -> Result<(Format, Bytes)> {
        let bytes = if path != Path::new(STANDARD_STREAM) {
            let file = File::open(path)?;
            if file.metadata()?.is_file() { memory::map(&file)? } else { drain(path, file)? }
        } else if let Some(bytes) = self.standard_input.get() {
            bytes.clone()
        } else {
            let bytes = drain(path, io::stdin().lock())?;
            self.standard_input.get_or_init(|| bytes).clone()
        };
        Ok((Format::to_read(path, &bytes)?, bytes))
    }
}

/// A pipe or a device, which may never end, is read on only if it starts like a file that we know.
fn drain(path: &Path, mut stream: impl Read) -> Result<Bytes> {
    let (mut start, mut spool) = (Vec::new(), Spool::one_of(1)?);
    stream.by_ref().take(TELLING_BYTES as u64).read_to_end(&mut start)?;
    Format::to_read(path, &start)?;
    io::copy(&mut start.chain(stream), &mut spool)?;
    Ok(spool.finish()?.freeze())
}

/// The position of `key` among the `names` of a file's arrays, or of the only one.
fn choose(names: &[String], key: Option<&str>) -> Result<usize> {
    let found = key.map_or((names.len() == 1).then_some(0), |key| names.iter().position(|name| name == key));
    found.ok_or_else(|| {
        let why = key.map_or(format!("it holds {} arrays", names.len()), |key| format!("it has no array `{key}`"));
        Error::new("key", why).help(format!("write FILE:KEY, with one of {}", listed(names)))
    })
}
