"""Respells a formula for the peers that cannot run it as it stands."""

import ast
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from . import namespaces
from .workloads import Workload

SIGNS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"}
SIGNS |= {ast.Pow: "**", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.RShift: ">>"}
SIGNS |= {ast.Eq: "==", ast.Lt: "<", ast.Gt: ">"}


def has_floats(work: Workload) -> bool:
    return "f32(" in work.formula or any("float" in spec.dtype for spec in work.inputs.values())


def split(formula: str) -> tuple[list[tuple[str, ast.expr]], list[ast.expr]]:
    """A formula's bindings and its results."""
    *statements, last = ast.parse(formula).body
    assert isinstance(last, ast.Expr)
    bindings = [(ast.unparse(s.targets[0]), s.value) for s in statements if isinstance(s, ast.Assign)]
    return bindings, last.value.elts if isinstance(last.value, ast.Tuple) else [last.value]


def scaled(formula: str, factor: float) -> str:
    """The formula with its first result multiplied by `factor`, which makes it new to every cache."""
    *lines, _ = formula.splitlines()
    first, *others = map(ast.unparse, split(formula)[1])
    return "\n".join([*lines, ", ".join([f"({first}) * {factor!r}", *others])])


def define(parameters: Iterable[str], body: Iterable[str], names: dict[str, Any]) -> Callable[..., Any]:
    scope: dict[str, Any] = {"__name__": __name__, **names}
    exec("\n    ".join([f"def formula({', '.join(parameters)}):", *body]), scope)
    function: Callable[..., Any] = scope["formula"]
    return function


def function(formula: str, parameters: Iterable[str], names: dict[str, Any]) -> Callable[..., Any]:
    """The formula as a Python function in which `names` are the built-in functions."""
    *lines, last = formula.splitlines()
    return define(parameters, [*lines, f"return {last}"], names)


class Speller:
    """Spells an elementwise expression. The subclasses say where a language differs from Python."""

    def number(self, value: float) -> str:
        return repr(value)

    def name(self, name: str) -> str:
        return name

    def call(self, name: str, arguments: list[str]) -> str:
        return f"{name}({', '.join(arguments)})"

    def power(self, base: str, exponent: int) -> str:
        return f"({base} ** {exponent})"

    def spell(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(value=int(value) | float(value)):
                return self.number(value)
            case ast.Name(id="nan"):
                return self.number(float("nan"))
            case ast.Name(id=name):
                return self.name(name)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return f"(-{self.spell(operand)})"
            case ast.BinOp(left=left, op=ast.Pow(), right=ast.Constant(value=int(exponent))):
                return self.power(self.spell(left), exponent)
            case ast.BinOp(left=left, op=op, right=right) | ast.Compare(left=left, ops=[op], comparators=[right]):
                return f"({self.spell(left)} {SIGNS[type(op)]} {self.spell(right)})"
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return self.call(name, [self.spell(argument) for argument in arguments])
        raise NotImplementedError(ast.unparse(node))


class Numexpr(Speller):
    """numexpr has no bindings, and would compute in `f64` beside a literal, so literals become inputs."""

    def __init__(self, formula: str) -> None:
        self.literals: dict[str, float] = {}
        self.bound: dict[str, str] = {}
        bindings, results = split(formula)
        for name, value in bindings:
            self.bound[name] = self.spell(value)
        self.results = [self.spell(result) for result in results]

    def number(self, value: float) -> str:
        name = f"literal{len(self.literals)}"
        self.literals[name] = float(value)
        return name

    def name(self, name: str) -> str:
        return self.bound.get(name, name)

    def call(self, name: str, arguments: list[str]) -> str:
        return f"({arguments[0]} * {self.number(1.0)})" if name == "f32" else super().call(name, arguments)


class Loop(Speller):
    """The body of a loop over `i` that stores to `out0`, `out1` and so on."""

    def __init__(self, work: Workload) -> None:
        self.work = work
        bindings, results = split(work.formula)
        sample = function(work.formula, work.inputs, namespaces.numpy())(
            *(np.ones(0, s.dtype) for s in work.inputs.values())
        )
        samples = sample if isinstance(sample, tuple) else (sample,)
        dtypes = [np.dtype(work.float_type) if each.dtype.kind == "f" else each.dtype for each in samples]
        self.outputs = {f"out{k}": dtype for k, dtype in enumerate(dtypes)}
        self.bindings = [f"{name} = {self.spell(value)}" for name, value in bindings]
        self.stores = [f"{out}[i] = {self.spell(value)}" for out, value in zip(self.outputs, results, strict=True)]

    def name(self, name: str) -> str:
        return f"{name}[i]" if name in self.work.inputs else name

    def power(self, base: str, exponent: int) -> str:
        return f"({' * '.join([base] * exponent)})"


class Numba(Loop):
    def number(self, value: float) -> str:
        return f"real({value!r})" if has_floats(self.work) else repr(value)

    def call(self, name: str, arguments: list[str]) -> str:
        if name == "where":
            return "({1} if {0} else {2})".format(*arguments)
        return arguments[0] if name == "wrapping" else super().call(name, arguments)

    def body(self) -> list[str]:
        return ["for i in prange(len(out0)):", *(f"    {line}" for line in self.bindings + self.stores)]


class C(Loop):
    def number(self, value: float) -> str:
        return f"(real){repr(float(value)).upper()}"

    def call(self, name: str, arguments: list[str]) -> str:
        if name == "where":
            return "({} ? {} : {})".format(*arguments)
        return super().call({"f32": "(float)", "power": "pow"}.get(name, name.replace("arc", "a")), arguments)

    def source(self) -> str:
        def c_type(dtype: str) -> str:
            return {"float32": "float", "float64": "double"}.get(dtype, f"{dtype}_t")

        inputs = [f"const {c_type(spec.dtype)} *restrict {name}" for name, spec in self.work.inputs.items()]
        outputs = [f"real *restrict {name}" for name in self.outputs]
        lines = [
            "#include <stdint.h>",
            "#include <tgmath.h>",
            f"typedef {c_type(self.work.float_type)} real;",
            f"void formula(int64_t count, {', '.join(inputs + outputs)}) {{",
            "#pragma omp parallel for",
            "for (int64_t i = 0; i < count; i++) {",
            *(f"real {line};" for line in self.bindings),
            *(f"{line};" for line in self.stores),
            "}}",
        ]
        return "\n".join(lines)
