#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod array;
mod cache;
mod call;
mod compiled;
mod device;
mod error;
mod execute;
mod float_mode;
mod formula;
mod frontend;
mod gpu;
mod host;
mod interrupt;
mod launch;
mod layout;
pub mod partition;
mod scratch;
mod source;
pub mod uir;

pub use array::{Array, Element, Number, Value, View, ViewMut};
pub use call::HostCall;
pub use device::{Device, Memory, Order, Route};
pub use error::{Error, Result, Trap, contain};
pub use formula::{Formula, Options};
pub use frontend::Frontend;
pub use gpu::{Driver, Gpu, GpuCall, Stream};
pub use host::{Block, best_device, c_compiler, num_threads, set_num_threads};
pub use interrupt::Interrupt;
pub use launch::Launch;
pub use miniptx_formula::{Casting, Diagnostic, Input};
pub use miniptx_ir::{Argument, ArrayInfo, Call, DEFAULT_MAX_STEPS, DType, Origin, Scalar, Target};
pub use miniptx_opt::{Level, Pipeline};
pub use miniptx_x86::Isa;
#[cfg(feature = "ndarray")]
pub use ndarray;
pub use source::{Located, Source};
pub use {cudarc, half};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
