//! What to tell those who ask for a function of NumPy's or Python's that formulas do not have.

use miniptx_ir::Span;

use crate::diagnostic::{Code, Diagnostic, Result};

const BEFOREHAND: &str = "compute it beforehand, and pass it in";

const MENDS: [(&str, &str); 10] = [
    ("ln", "the natural logarithm is `log`"),
    ("relu", "write `max(x, 0)`"),
    (
        "sort sorted argsort partition argpartition median nanmedian percentile nanpercentile quantile nanquantile",
        "nothing here sorts: compute it beforehand, and pass it in",
    ),
    (
        "cumsum cumprod nancumsum nancumprod cumulative_sum cumulative_prod accumulate",
        "nothing here is cumulative: compute it beforehand, and pass it in",
    ),
    (
        "nonzero flatnonzero argwhere unique extract compress delete",
        "no shape can depend on the data: keep a mask, for `where(mask, x, 0)` or `sum(x, where=mask)`",
    ),
    ("bincount histogram", "count with `sum(i[:, None] == arange(bins), axis=0)`"),
    ("mgrid ogrid", "write `meshgrid(arange(h), arange(w), indexing=\"ij\")`"),
    ("r_ c_", "write `concatenate([a, b])` or `column_stack([a, b])`"),
    ("empty empty_like", "arrays never change, so build the value from `where`, `stack` or `concatenate`"),
    ("print", "a formula's result is its last expression"),
];

/// The functions of NumPy's submodules that mean the same as ours of that name.
const MEMBERS: [(&str, &str); 2] = [
    ("linalg", "norm vector_norm vecdot matmul matrix_transpose cross outer tensordot"),
    ("stride_tricks", "sliding_window_view"),
];

fn lists(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

/// `error`, with a better mend if the missing `name` is a well-known one.
pub(crate) fn explain_absence(error: Diagnostic, name: &str) -> Diagnostic {
    match MENDS.iter().find(|(names, _)| lists(names, name)) {
        Some((_, mend)) => error.with_mend(*mend),
        None => error,
    }
}

pub(crate) fn require_member(submodule: &str, name: &str, span: Span) -> Result<()> {
    let members = MEMBERS.iter().find(|(module, _)| *module == submodule).map_or("", |(_, members)| members);
    if lists(members, name) {
        return Ok(());
    }
    let error = Diagnostic::new(Code::UnknownFunction, span, format!("formulas have no `{submodule}.{name}`"));
    Err(error.with_mend(BEFOREHAND).with_suggestion(name, members.split(' ')))
}
