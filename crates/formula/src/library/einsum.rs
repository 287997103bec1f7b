//! `einsum`: operands are multiplied from left to right, and each label is summed as soon as nothing later has it.

use miniptx_ir::{Ids, MAX_RANK, Op};

use crate::build::{Array, Builder, Fold};
use crate::diagnostic::{Code, Diagnostic, Result};
use crate::syntax::ast::Operator;
use crate::value::Value;

/// A letter, or for one of the axes under `...` how many of those follow it, which is less than any letter.
type Label = u8;

struct Term {
    labels: Vec<Label>,
    array: Array,
}

pub(super) fn einsum(b: &mut Builder, args: &[Value]) -> Result<Value> {
    let Value::String(text) = &args[0] else { return Err(b.expected("subscripts such as \"ij,jk->ik\"", &args[0])) };
    let (text, arrays) = (text.replace(' ', ""), b.arrays(args[1].one_or_many())?);
    let (inputs, output) = text.split_once("->").map_or((&text[..], None), |(inputs, output)| (inputs, Some(output)));
    if inputs.split(',').count() != arrays.len() || arrays.len() > MAX_RANK {
        return Err(malformed(b, &format!("one list of subscripts for each operand, and at most {MAX_RANK}")));
    }
    let mut terms = Vec::new();
    for (written, array) in inputs.split(',').zip(arrays) {
        let unnamed = array.rank().saturating_sub(written.len().saturating_sub("...".len()));
        let labels = labels(written, unnamed).filter(|labels| labels.len() == array.rank());
        let labels = labels.ok_or_else(|| malformed(b, &format!("{} letters for {written:?}", array.rank())))?;
        terms.push(Term { labels, array });
    }
    let output = output_labels(&terms, output)
        .ok_or_else(|| malformed(b, "different letters of the operands after `->`, and `...` if they have it"))?;

    let (first, others) = terms.split_first().expect("splitting gives at least one part");
    // A sum within the first two operands is already in the type of them all.
    let array = b.strengthen(&first.array)?;
    let ty = others.iter().fold(array.ty, |ty, term| ty.promote(term.array.ty));
    let mut product = Term { labels: first.labels.clone(), array: array.with(b.convert(&array, ty)?, ty) };
    for (position, term) in others.iter().enumerate() {
        let is_wanted = |label: &Label| {
            output.contains(label) || others[position + 1..].iter().any(|later| later.labels.contains(label))
        };
        let all = distinct(product.labels.iter().chain(&term.labels));
        let (kept, summed): (Vec<_>, Vec<_>) = all.into_iter().partition(is_wanted);
        let order = [&kept[..], &summed].concat();
        let (left, right) = (arrange(b, &product, &order)?, arrange(b, term, &order)?);
        let array = match summed.is_empty() {
            true => b.apply(Operator::Multiply, &left, &right)?,
            false => b.contract(&left, &right, 0)?,
        };
        product = Term { array: sum_after(b, &array, kept.len())?, labels: kept };
    }
    let arranged = arrange(b, &product, &distinct(output.iter().chain(&product.labels)))?;
    sum_after(b, &arranged, output.len()).map(Value::Array)
}

fn malformed(b: &Builder, needs: &str) -> Diagnostic {
    b.error(Code::Arguments, format!("`einsum` needs {needs}"))
}

/// The labels in `written`, where `...` stands for `unnamed` axes.
fn labels(written: &str, unnamed: usize) -> Option<Vec<Label>> {
    let (before, after, unnamed) =
        written.split_once("...").map_or((written, "", 0), |(before, after)| (before, after, unnamed as Label));
    let are_letters = before.bytes().chain(after.bytes()).all(|byte| byte.is_ascii_alphabetic());
    are_letters.then(|| before.bytes().chain((0..unnamed).rev()).chain(after.bytes()).collect())
}

fn output_labels(terms: &[Term], written: Option<&str>) -> Option<Vec<Label>> {
    let all: Vec<Label> = terms.iter().flat_map(|term| term.labels.iter().copied()).collect();
    let unnamed = all.iter().filter(|&&label| label < b'A').max().map_or(0, |&most| most + 1);
    let Some(written) = written else {
        let once = (b'A'..=b'z').filter(|letter| all.iter().filter(|&label| label == letter).count() == 1);
        return Some((0..unnamed).rev().chain(once).collect());
    };
    let output = labels(written, unnamed.into())?;
    let is_sound = distinct(&output) == output && output.iter().all(|label| all.contains(label));
    (is_sound && (unnamed == 0 || output.contains(&0))).then_some(output)
}

fn distinct<'l>(labels: impl IntoIterator<Item = &'l Label>) -> Vec<Label> {
    let mut seen = [false; 128];
    labels.into_iter().copied().filter(|&label| !std::mem::replace(&mut seen[usize::from(label)], true)).collect()
}

/// `term` with one axis for each label of `order`. A label that it has twice takes a diagonal.
fn arrange(b: &mut Builder, term: &Term, order: &[Label]) -> Result<Array> {
    let axes: Vec<usize> = term.labels.iter().filter_map(|label| order.iter().position(|to| to == label)).collect();
    let mut shape = Ids::from_elem(b.index(1), order.len());
    axes.iter().zip(&term.array.shape).for_each(|(&axis, &size)| shape[axis] = size);
    if !axes.iter().zip(&term.array.shape).all(|(&axis, &size)| b.holds(Op::Eq, shape[axis], size)) {
        return Err(b.error(Code::Shape, "the axes that share a letter in one operand differ in length"));
    }
    let position = b.positions(&shape)?;
    Ok(b.at(&term.array, &axes.iter().map(|&axis| position[axis]).collect::<Ids>(), shape))
}

/// The sum of `x`, in its own type, over all but the first `kept` axes.
fn sum_after(b: &mut Builder, x: &Array, kept: usize) -> Result<Array> {
    let axes: Vec<usize> = (kept..x.rank()).collect();
    if axes.is_empty() {
        return Ok(x.clone());
    }
    let total = b.fold(if x.ty.is_bool() { Fold::Max } else { Fold::Sum }, x, &axes, x.ty)?;
    b.remove_axes(&total, &axes)
}
