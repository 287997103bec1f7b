//! MiniPTX's intermediate representation: one hash-consed graph of scalar nodes, from formula to machine kernel.
//!
//! ```
//! use miniptx_ir::{DType, Graph};
//!
//! let mut graph = Graph::default();
//! let byte = graph.arg(0, DType::U8);
//! let wide = graph.cast(byte, DType::I32);
//! let sum = graph.add(wide, wide);
//! assert_eq!(sum, graph.add(wide, wide));
//! assert_eq!(graph.bounds(sum).hi, 510);
//! ```

mod build;
mod call;
mod dtype;
mod effects;
pub mod eval;
mod facts;
mod graph;
mod host;
mod interval;
mod linearize;
mod op;
mod plan;
mod program;
mod rewrite;
mod scalar;
mod source_map;
pub mod text;
mod verify;
mod walk;

pub use build::OpenLoop;
pub use call::{Argument, ArrayInfo, Call, DEFAULT_MAX_STEPS, Symbol};
pub use dtype::DType;
pub use effects::Effects;
pub use facts::Axes;
pub use graph::{Graph, Id, Ids, Span};
pub use host::{HostCode, Slot};
pub use interval::Interval;
pub use linearize::{Hoist, linearize, name_loops_apart};
pub use op::{Access, Approx, BufferId, CheckId, Func, Kind, Kinds, LoopId, LoopParts, Op, Reduction};
pub use plan::{Block, Code, Inst, Kernel, Parameter, Plan, Routine, Target};
pub use program::{Buffer, Check, MAX_RANK, Nest, Program, SHORT_AXIS, Sample, Step, Storage};
pub use rewrite::Rule;
pub use scalar::Scalar;
pub use source_map::{Origin, Place, SourceMap};
pub use verify::{Invalid, verify, verify_nodes};
