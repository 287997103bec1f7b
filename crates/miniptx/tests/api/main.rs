//! The crate as its users see it.

mod gpu;
mod host;
mod safety;
