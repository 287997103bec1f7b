"""Calls on Dask arrays. The compiler cuts the call into stages and pieces; here each piece becomes a task."""

import functools
import itertools
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

from . import _adapt
from ._errors import Error, TrapError
from ._native import Formula, Partition, evaluate

if TYPE_CHECKING:
    from ._adapt import Operand

Window = Sequence[tuple[int, int]]

# For totals in the type of their parts. A check on an integer total comes in a later stage.
_JOINS = {
    "sum": "wrapping(sum(x, axis={axis}, dtype={dtype}, keepdims=True))",
    "product": "wrapping(prod(x, axis={axis}, dtype={dtype}, keepdims=True))",
    "min": "amin(x, axis={axis}, keepdims=True)",
    "max": "amax(x, axis={axis}, keepdims=True)",
}


@dataclass(frozen=True)
class _Chunked:
    """All that the compiler needs of a Dask array."""

    dtype: Any
    chunks: tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class _Job:
    """What every task of a call shares. It is one node of the graph, so a worker gets it once."""

    formula: Formula
    arguments: tuple[Any, ...]
    device: str

    @functools.cached_property
    def partition(self) -> Partition:
        values, cuts = list(self.arguments), []
        for position, value in enumerate(values):
            is_array = isinstance(value, _Chunked)
            if is_array:
                values[position] = np.broadcast_to(np.zeros((), value.dtype), tuple(map(sum, value.chunks)))
            cuts.append([_edges(sizes)[1:-1] for sizes in value.chunks] if is_array else [])
        return Partition(self.formula, values, cuts)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Job, (self.formula, self.arguments, self.device)

    def run(self, stage: int | None, window: Window, arrays: list[Any]) -> Any:
        """One window of a stage, or with no stage the formula as it is."""
        if stage is None:
            remaining = iter(arrays)
            values = [next(remaining) if isinstance(value, _Chunked) else value for value in self.arguments]
            formula = self.formula
        else:
            formula, values = self.partition.formula(stage, window), arrays
        try:
            return _adapt.call(formula, values, self.device, "K")
        except TrapError as trap:
            _move(trap, window)
            raise


def call(formula: Formula, operands: "list[Operand]", device: str) -> Any:
    """The result as a lazy array, or a tuple of them."""
    if any(operand.is_out for operand in operands):
        raise Error("a call on Dask arrays is lazy, so it takes no `out`; store its result with `dask.array.store`")
    arrays = {k: _as_dask(each) for k, each in enumerate(operands) if hasattr(each.value, "shape")}
    described = [
        _Chunked(arrays[k].dtype, arrays[k].chunks) if k in arrays else each.value for k, each in enumerate(operands)
    ]
    job = _Job(formula, tuple(described), device)
    names = [arrays[k].name if k in arrays else each.value for k, each in enumerate(operands)]
    model = next(each.value._meta for each in operands if isinstance(each.value, da.Array))
    graph = _Graph(job, tokenize(formula.__getnewargs__(), device, names), model)
    kinds, stages = job.partition.results, job.partition.stages
    pack: Any = tuple if job.partition.gives_tuple else operator.itemgetter(0)

    if stages is None:
        whole = [(array.rechunk(-1), [(0, length) for length in array.shape]) for array in arrays.values()]
        return pack(graph.in_one_task(whole, kinds))
    results: dict[int, Any] = {}
    for number, (shape, cuts, gives) in enumerate(stages):
        edges = [[0, *inner, length] for inner, length in zip(cuts, shape, strict=True)]
        if isinstance(gives, list):
            dtypes = [kinds[position][0] for position in gives]
            # The formula as it is has one kernel for every chunk, which the workers keep.
            stage = None if job.partition.is_elementwise and len(stages) == 1 else number
            results.update(zip(gives, graph.in_pieces(stage, edges, arrays, dtypes), strict=True))
        else:
            axis, join, dtype = gives
            [parts] = graph.in_pieces(number, edges, arrays, [dtype], reduced=axis)
            text = _JOINS[join].format(axis=axis, dtype=dtype)
            arrays[len(operands) + number] = da.reduction(
                parts,
                _unchanged,
                functools.partial(_join, text, device),
                axis=axis,
                keepdims=True,
                dtype=dtype,
                name=f"miniptx-{join}",
                meta=parts._meta,
            )
    return pack([results[position] for position in range(len(kinds))])


def _as_dask(operand: "Operand") -> Any:
    array = operand.value
    if not isinstance(array, da.Array):
        return da.from_array(array, chunks=-1, asarray=False)
    if np.isnan(array.shape).any():
        raise Error(f"the chunks of `{operand.name}` have unknown sizes; call its `compute_chunk_sizes` first")
    return array


class _Graph:
    """Makes the Dask arrays of one call."""

    def __init__(self, job: _Job, token: str, model: Any) -> None:
        self.job, self.token, self.model = job, token, model
        self.key = f"miniptx-job-{token}"

    def in_one_task(self, reads: Sequence[tuple[Any, Window]], kinds: list[tuple[str, list[int]]]) -> list[Any]:
        name = f"miniptx-whole-{self.token}"
        tasks: dict[Any, Any] = {}
        self._add_piece(tasks, (name,), None, [], reads)
        layers = self._layers(name, tasks, [array for array, _ in reads])
        return [
            self._member(layers, name, number, len(kinds), tuple((length,) for length in shape), dtype, whole=True)
            for number, (dtype, shape) in enumerate(kinds)
        ]

    def in_pieces(
        self,
        stage: int | None,
        edges: list[list[int]],
        arrays: dict[int, Any],
        dtypes: list[str],
        reduced: int | None = None,
    ) -> list[Any]:
        name = f"miniptx-{tokenize(self.token, stage)}"
        spans = [list(itertools.pairwise(dict.fromkeys(along))) for along in edges]
        tasks: dict[Any, Any] = {}
        used: dict[str, Any] = {}
        for block in itertools.product(*(range(len(along)) for along in spans)):
            window = [along[k] for along, k in zip(spans, block, strict=True)]
            if stage is None:
                reads = [(array, _broadcast(window, array.shape)) for array in arrays.values()]
            else:
                reads = [(arrays[position], read) for position, read in self.job.partition.reads(stage, window)]
            used.update((array.name, array) for array, _ in reads)
            self._add_piece(tasks, (name, *block), stage, window, reads)
        chunks = tuple(
            tuple(1 if axis == reduced else end - start for start, end in along) for axis, along in enumerate(spans)
        )
        layers = self._layers(name, tasks, list(used.values()))
        return [self._member(layers, name, number, len(dtypes), chunks, dtype) for number, dtype in enumerate(dtypes)]

    def _add_piece(
        self, tasks: dict[Any, Any], key: Any, stage: int | None, window: Window, reads: Sequence[tuple[Any, Window]]
    ) -> None:
        arrays = [_gather(tasks, array, read) for array, read in reads]
        tasks[key] = Task(key, _Job.run, TaskRef(self.key), stage, tuple(window), List(*arrays))

    def _layers(self, name: str, tasks: dict[Any, Any], arrays: list[Any]) -> Any:
        return HighLevelGraph.from_collections(name, {self.key: DataNode(self.key, self.job), **tasks}, arrays)

    def _member(
        self, layers: Any, source: str, number: int, count: int, chunks: Any, dtype: str, whole: bool = False
    ) -> Any:
        """The array of one of the `count` results that the tasks named `source` give."""
        if dtype == "bfloat16":
            raise Error("Dask arrays have no type bf16; cast the result, as in `f32(...)`")
        meta = np.empty_like(self.model, dtype, shape=(0,) * len(chunks))
        if count == 1 and not whole and not self.job.partition.gives_tuple:
            return da.Array(layers, source, chunks, meta=meta)
        name = f"miniptx-result-{tokenize(source, number)}"
        tasks: dict[Any, Any] = {}
        for block in itertools.product(*(range(len(along)) for along in chunks)):
            piece = TaskRef((source,) if whole else (source, *block))
            tasks[(name, *block)] = Task((name, *block), _member, piece, number)
        graph = HighLevelGraph({**layers.layers, name: tasks}, {**layers.dependencies, name: {source}})
        return da.Array(graph, name, chunks, meta=meta)


def _gather(tasks: dict[Any, Any], array: Any, window: Window) -> Any:
    """What gives the `window` of `array`. A chunk's rim is cut where the chunk is, so that only the rim travels."""
    along = []
    for sizes, (start, end) in zip(array.chunks, window, strict=True):
        edges = _edges(sizes)
        blocks = range(bisect_right(edges, start) - 1, bisect_left(edges, end)) if end > start else [0]
        along.append([(k, max(start - edges[k], 0), min(end - edges[k], sizes[k])) for k in blocks])

    def part(chosen: tuple[tuple[int, int, int], ...]) -> Any:
        if len(chosen) < len(along):
            parts = [part((*chosen, each)) for each in along[len(chosen)]]
            return parts[0] if len(parts) == 1 else Task(None, np.concatenate, List(*parts), len(chosen))
        block = TaskRef((array.name, *(k for k, _, _ in chosen)))
        if all(end - start == sizes[k] for (k, start, end), sizes in zip(chosen, array.chunks, strict=True)):
            return block
        key = f"miniptx-window-{tokenize(array.name, chosen)}"
        tasks[key] = Task(key, operator.getitem, block, tuple(slice(start, end) for _, start, end in chosen))
        return TaskRef(key)

    return part(())


@functools.lru_cache(maxsize=64)
def _edges(sizes: tuple[int, ...]) -> list[int]:
    return [0, *itertools.accumulate(sizes)]


def _broadcast(window: Window, shape: Sequence[int]) -> Window:
    own = window[len(window) - len(shape) :]
    return [(0, 1) if length == 1 else span for span, length in zip(own, shape, strict=True)]


def _member(results: Any, number: int) -> Any:
    return results[number] if type(results) is tuple else results


def _unchanged(part: Any, axis: Any, keepdims: bool) -> Any:
    return part


def _join(text: str, device: str, parts: Any, axis: Any, keepdims: bool) -> Any:
    return evaluate(text, device=device, x=parts)


def _move(trap: TrapError, window: Window) -> None:
    """Counts the trap's element from the start of the whole array."""
    if len(trap.element) == len(window):
        element = tuple(at + start for at, (start, _) in zip(trap.element, window, strict=True))
        trap.args = (trap.args[0].replace(f"element {list(trap.element)}", f"element {list(element)}", 1),)
        trap.element = element
