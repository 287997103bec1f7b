"""The same workload at another size, shape, type or layout."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from .workloads import Workload


def _prime_below(bound: int) -> int:
    return next(n for n in range(max(bound - 1, 2), 1, -1) if all(n % d for d in range(2, math.isqrt(n) + 1)))


def _rows_of(length: int | None, work: Workload) -> Workload | None:
    """The same number of elements in rows of `length`, or in one row."""
    if work.sizes.keys() != {"m", "n"}:
        return None
    total = math.prod(work.sizes.values())
    length = min(length or total, total)
    return replace(work, sizes={"m": total // length, "n": length})


def _of_about(elements: int, work: Workload) -> Workload:
    axes = work.span or max((spec.axes for spec in work.inputs.values()), key=lambda axes: math.prod(work.shape(axes)))
    factor = (elements / math.prod(work.shape(axes))) ** (1 / sum(axis in work.sizes for axis in axes))
    return work.resized(lambda length: max(2 * round(length * factor / 2), 4))


def _retyped(old: set[str], new: str, work: Workload) -> Workload | None:
    if any(spec.dtype not in old for spec in work.inputs.values()):
        return None
    return replace(work, inputs={name: replace(spec, dtype=new) for name, spec in work.inputs.items()})


def _in_fortran_order(work: Workload) -> Workload | None:
    return replace(work, fortran=True) if any(len(spec.axes) > 1 for spec in work.inputs.values()) else None


# A variant gives `None` for a workload that it does not apply to.
VARIANTS: dict[str, Callable[[Workload], Workload | None]] = {
    "plain": lambda work: work,
    "odd": lambda work: work.resized(lambda length: (length - 2) | 1),
    "misaligned": lambda work: replace(work, skip=1),
    "preallocated": lambda work: replace(work, preallocated=True) if work.elementwise else None,
    "in-cache": lambda work: work.resized(lambda _: 100_000) if work.elementwise else None,
    "prime": lambda work: work.resized(_prime_below),
    "rows-3": partial(_rows_of, 3),
    "rows-100": partial(_rows_of, 100),
    "rows-1000000": partial(_rows_of, 1_000_000),
    "one-row": partial(_rows_of, None),
    "100": partial(_of_about, 100),
    "10k": partial(_of_about, 10**4),
    "1M": partial(_of_about, 10**6),
    "100M": partial(_of_about, 10**8),
    "f64": partial(_retyped, {"float32"}, "float64"),
    "f16": partial(_retyped, {"float32"}, "float16"),
    "bf16": partial(_retyped, {"float32"}, "bfloat16"),
    "i64": partial(_retyped, {"uint8", "int8", "int16", "int32"}, "int64"),
    "fortran": _in_fortran_order,
    "strided": lambda work: replace(work, step=2),
}


def varied(workloads: Iterable[Workload], variant: str) -> list[Workload]:
    return [found for work in workloads if variant not in work.without and (found := VARIANTS[variant](work))]
