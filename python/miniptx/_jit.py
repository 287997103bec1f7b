"""`@miniptx.jit`."""

import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, overload

from ._errors import Error
from ._explanation import Explanation
from ._native import Formula

if TYPE_CHECKING:
    from ._link import Linked

Form = str | tuple[Any, ...]
"""An argument without its arrays and numbers: an input's name, `(None, value)`, or a tuple's type and items' forms."""
Forms = tuple[tuple[str, Form], ...]

_MOST_VARIANTS = 32


def _is_fixed(value: Any) -> bool:
    """Whether an argument is part of the formula's text."""
    return value is None or type(value) is str or callable(value)


def _take_apart(value: Any, name: str, inputs: dict[str, Any]) -> Form:
    if isinstance(value, tuple):
        keys = getattr(value, "_fields", range(len(value)))
        return (
            type(value),
            *(_take_apart(item, f"{name}.{key}", inputs) for key, item in zip(keys, value, strict=True)),
        )
    if _is_fixed(value):
        return (None, value)
    inputs[name] = value
    return name


class JitFunction:
    """A Python function that runs as a formula. Call it like the function, on arrays, with `out=` if you like."""

    __qualname__: str

    def __init__(self, function: Callable[..., Any], device: str | None, fast_math: bool, max_steps: int) -> None:
        # A program that never calls `jit` need not wait for these.
        import inspect

        from ._source import remember

        if not isinstance(function, FunctionType):
            raise Error(f"`jit` takes a Python function, not a {type(function).__name__}")
        remember(function)
        functools.update_wrapper(self, function)
        self.__wrapped__ = function
        self._options = (device, fast_math, max_steps)
        self._signature = inspect.signature(function, follow_wrapped=False)
        code = function.__code__
        self._positional = code.co_varnames[: code.co_argcount]
        self._needs_binding = len(self._positional) != len(self._signature.parameters)
        self._variants: dict[Forms, tuple[Linked, Formula]] = {}

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        out = None if "out" in self._signature.parameters else keywords.pop("out", None)
        if keywords or self._needs_binding or len(args) != len(self._positional):
            arguments = self._signature.bind(*args, **keywords).arguments
        else:
            arguments = dict(zip(self._positional, args, strict=False))
        linked, formula, inputs = self._prepare(arguments)
        try:
            return formula(inputs, out=out)
        except Error as error:
            raise linked.as_written(error) from None

    def ptx(self, *args: Any, **keywords: Any) -> str:
        """The PTX that a call would run. An argument that is left out is a long `float32` vector."""
        _, formula, inputs = self._prepare(self._signature.bind_partial(*args, **keywords).arguments)
        return formula.ptx(inputs)

    def explain(self, *args: Any, **keywords: Any) -> Explanation:
        """Which part of the function becomes which GPU instruction, for the arguments of `ptx`."""
        _, formula, inputs = self._prepare(self._signature.bind_partial(*args, **keywords).arguments)
        return formula.explain(inputs)

    def c(self, *args: Any, **keywords: Any) -> str:
        """A C function that computes the same. An argument that is left out is a long `float32` vector."""
        _, formula, inputs = self._prepare(self._signature.bind_partial(*args, **keywords).arguments)
        return formula.c(inputs)

    @property
    def formula(self) -> Formula:
        """The function and all that it now uses, as one formula of arrays and numbers."""
        return self._prepare({})[1]

    def _prepare(self, arguments: dict[str, Any]) -> "tuple[Linked, Formula, dict[str, Any]]":
        """The formula for these arguments and for what the function's names now mean, and all its inputs."""
        forms: Forms = ()
        for value in arguments.values():
            if isinstance(value, tuple) or _is_fixed(value):
                structured, arguments = arguments, {}
                forms = tuple((name, _take_apart(each, name, arguments)) for name, each in structured.items())
                break
        variant = self._variants.get(forms)
        inputs = variant[0].scope_inputs() if variant else None
        if variant is None or inputs is None:
            from ._link import link

            linked, inputs = link(self.__wrapped__, forms)
            try:
                variant = (linked, Formula(linked.text, *self._options, entry=linked.entry, origins=linked.origins))
            except Error as error:
                raise linked.as_written(error) from None
            self._variants = dict(list(self._variants.items())[1 - _MOST_VARIANTS :]) | {forms: variant}
        inputs.update(arguments)
        return variant[0], variant[1], inputs

    def __get__(self, owner: object, kind: type | None = None) -> Any:
        return self if owner is None else MethodType(self, owner)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """It pickles by name, as a function does. One that has no such name is left to cloudpickle."""
        is_local = "<" in self.__qualname__
        return (JitFunction, (self.__wrapped__, *self._options)) if is_local else self.__qualname__

    def __repr__(self) -> str:
        return f"<miniptx.jit function {self.__qualname__}>"


@overload
def jit(function: Callable[..., Any], /) -> JitFunction: ...
@overload
def jit(
    *, device: str | None = None, fast_math: bool = False, max_steps: int = 1_000_000
) -> Callable[[Callable[..., Any]], JitFunction]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    device: str | None = None,
    fast_math: bool = False,
    max_steps: int = 1_000_000,
) -> Any:
    """Compiles a Python function from its source. Where a condition is an array, each element takes its own path.

    It may call `np.` and `math.` functions and other Python functions, and read numbers, tuples and arrays from its
    scope, whose values are taken anew at each call. The options are those of `evaluate`.
    """
    wrap = functools.partial(JitFunction, device=device, fast_math=fast_math, max_steps=max_steps)
    return wrap if function is None else wrap(function)
