//! Arrays, tables and pictures in files. The `miniptx` command knows no format but through this crate.
//!
//! Every input becomes an [`Array`] in mapped memory: in place where its format allows, and otherwise decoded, into a
//! temporary file if it is large. The formula runs once, on the whole arrays, and its results are mapped too. So files
//! of any size give the bits of one piece, and the `memory` module keeps what is resident small.

mod array;
mod arrays;
mod csv;
mod error;
mod evaluate;
mod format;
mod input;
mod memory;
mod output;
mod parallel;
mod picture;
mod replacement;
mod table;

pub use array::{Array, Named};
pub use csv::Decimal;
pub use error::{Error, Result};
pub use evaluate::{Evaluation, Input, Outcome};
pub use input::{Reading, STANDARD_STREAM, file_and_key};
pub use replacement::Replacement;
pub use table::Table;

/// Is told now and then what is being done, and which fraction of that is.
pub type Progress<'a> = &'a dyn Fn(&'static str, f64);
