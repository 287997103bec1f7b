//! What the functions in `composite.mptx` need in order to treat missing elements well.

use super::{Function, function};
use crate::build::Array;
use crate::operator::weak_bool;
use crate::types::Type;

pub(super) const FUNCTIONS: &[Function] = &[
    function("_has_missing", "x", |b, args| b.on_arrays(args, |b, [x]| Ok(weak_bool(b.may_be_missing(x.node))))),
    function("_is_missing", "x", |b, args| b.on_arrays(args, |b, [x]| Ok(x.with(b.is_missing(x.node), Type::BOOL)))),
    function("_missing_where", "x, condition", |b, args| {
        b.on_arrays(args, |b, [x, condition]| {
            let node = if b.has_missing { b.missing_where(x.node, condition.node) } else { x.node };
            Ok(Array { node, ty: x.ty, shape: b.common_shape(&[x, condition])? })
        })
    }),
];
