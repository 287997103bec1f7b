"""What is measured: formulas with their inputs."""

import ast
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

REDUCTIONS = {"sum", "mean", "min", "max", "argmin"}


@dataclass(frozen=True)
class Input:
    dtype: str
    axes: tuple[str, ...]
    low: float
    high: float

    @staticmethod
    def parse(text: str) -> "Input":
        dtype, axes, low, high = text.split()
        kind = dtype.rstrip("0123456789")
        name = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint"}[kind] + dtype.removeprefix(kind)
        return Input(name, tuple(axes.split(",")), float(low), float(high))


@dataclass(frozen=True)
class Workload:
    name: str
    formula: str
    inputs: dict[str, Input]
    sizes: dict[str, int]
    reads: int = 1
    by_hand: dict[str, str] = field(default_factory=dict)
    span: tuple[str, ...] = ()
    """The axes whose product is its number of elements, if those are not the axes of its largest input."""
    without: frozenset[str] = frozenset()
    """The variants that it is not run in, and as `device:peer` the peers that it is not run against."""
    skip: int = 0
    """Elements between the start of each allocation and the start of the input in it."""
    fortran: bool = False
    step: int = 1
    """Elements between neighbours along the last axis of each input."""
    preallocated: bool = False

    def shape(self, axes: tuple[str, ...]) -> tuple[int, ...]:
        return tuple(self.sizes[axis] if axis in self.sizes else int(axis) for axis in axes)

    def resized(self, size: Callable[[int], int]) -> "Workload":
        return replace(self, sizes={axis: size(length) for axis, length in self.sizes.items()})

    @property
    def elementwise(self) -> bool:
        return not any(
            isinstance(node, ast.Subscript | ast.Attribute | ast.MatMult)
            or (isinstance(node, ast.Name) and node.id in REDUCTIONS)
            for node in ast.walk(ast.parse(self.formula))
        )

    @property
    def float_type(self) -> str:
        types = {spec.dtype for spec in self.inputs.values()}
        return next((dtype for dtype in ("float64", "float16", "bfloat16") if dtype in types), "float32")


def load(device: str, file: str = "workloads.toml") -> list[Workload]:
    tables = tomllib.loads(Path(__file__).with_name(file).read_text(encoding="utf-8"))
    return [
        Workload(
            name,
            table["formula"].strip(),
            {key: Input.parse(text) for key, text in table["inputs"].items()},
            table[device],
            table.get("reads", 1),
            table.get("by_hand", {}),
            tuple(table.get("span", ())),
            frozenset(table.get("without", ())),
        )
        for name, table in tables.items()
        if device in table
    ]


FUNCTIONS_BY_DOMAIN = {
    "x: -6 6": "exp exp2 expm1 cbrt sin cos tan arctan sinh cosh tanh arcsinh erf erfc ndtr sigmoid",
    "x: 0.01 100": "log log2 log10 log1p sqrt rsqrt",
    "x: -0.99 0.99": "arcsin arccos arctanh",
    "x: 1.01 100": "arccosh",
    "x y: 0.1 6": "power hypot arctan2 logaddexp fmod",
}


def functions(length: int) -> list[Workload]:
    """One workload for each math function on `f32`."""
    found = []
    for domain, names in FUNCTIONS_BY_DOMAIN.items():
        arguments, bounds = domain.split(":")
        inputs = dict.fromkeys(arguments.split(), Input.parse(f"f32 n {bounds}"))
        found += [Workload(name, f"{name}({', '.join(inputs)})", inputs, {"n": length}) for name in names.split()]
    return found
