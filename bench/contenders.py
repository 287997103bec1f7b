"""MiniPTX and its peers behind one interface. A library is imported only when it is asked for."""

import ctypes
import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from . import namespaces, translate
from .machines import Array, Call, Machine
from .workloads import Workload

Inputs = dict[str, Array]
Outputs = tuple[Array, ...] | None


class Contender(ABC):
    name: str
    needs: str
    devices: tuple[str, ...] = ("cpu", "gpu")
    ours = False

    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    def installed(self) -> bool:
        return self.machine.device in self.devices and find_spec(self.needs) is not None

    @property
    def library(self) -> Any:
        return import_module(self.needs)

    def applies(self, work: Workload) -> bool:
        return not work.preallocated and f"{self.machine.device}:{self.name}" not in work.without

    def adopt(self, array: Array) -> Array:
        """One of the machine's arrays as the kind that this contender takes."""
        return array

    @abstractmethod
    def bind(self, work: Workload, inputs: Inputs, out: Outputs) -> Call:
        """The call to time. What can be done before the first call is done here."""

    def viewed(self, work: Workload, result: Array) -> Array:
        """One of the call's results, with its axes in the formula's order."""
        return result

    def wait(self, result: Any) -> None:
        self.machine.wait()


class Miniptx(Contender):
    name = needs = "miniptx"
    ours = True
    fast_math = False

    def applies(self, work: Workload) -> bool:
        return True

    def callable(self, formula: str) -> Callable[..., Any]:
        compiled: Callable[..., Any] = self.library.compile(formula, fast_math=self.fast_math)
        return compiled

    def bind(self, work: Workload, inputs: Inputs, out: Outputs) -> Call:
        keywords = {} if out is None else {"out": out if len(out) > 1 else out[0]}
        return partial(self.callable(work.formula), **inputs, **keywords)


class MiniptxFast(Miniptx):
    name = "fast-math"
    fast_math = True


class MiniptxEvaluate(Miniptx):
    name = "evaluate"

    def callable(self, formula: str) -> Callable[..., Any]:
        return partial(self.library.evaluate, formula)


class MiniptxOnCupy(Miniptx):
    name = "on-cupy"
    devices = ("gpu",)

    def installed(self) -> bool:
        return super().installed() and find_spec("cupy") is not None

    def adopt(self, array: Array) -> Array:
        return import_module("cupy").from_dlpack(array)


class Numpy(Contender):
    name = needs = "numpy"
    devices = ("cpu",)

    def bind(self, work: Workload, inputs: Inputs, out: Outputs) -> Call:
        return partial(translate.function(work.formula, inputs, namespaces.numpy()), *inputs.values())


class Elementwise(Contender):
    """A peer that takes elementwise formulas over the functions it knows."""

    devices: tuple[str, ...] = ("cpu",)
    lacks: tuple[str, ...] = ("rsqrt", "ndtr", "sigmoid", "logaddexp")

    def applies(self, work: Workload) -> bool:
        knows_all = not any(f"{name}(" in work.formula for name in self.lacks)
        return work.elementwise and knows_all and work.float_type in ("float32", "float64")


class Numexpr(Elementwise):
    name = needs = "numexpr"
    lacks = (*Elementwise.lacks, "erf", "erfc", "exp2", "cbrt", "power")

    def applies(self, work: Workload) -> bool:
        return super().applies(work) and translate.has_floats(work)

    def bind(self, work: Workload, inputs: Inputs, out: Outputs) -> Call:
        text = translate.Numexpr(work.formula)
        names = {**inputs, **{name: np.array(value, work.float_type) for name, value in text.literals.items()}}
        targets = zip(text.results, out or [None] * len(text.results), strict=True)
        calls = [partial(self.library.evaluate, result, names, out=target) for result, target in targets]
        return calls[0] if len(calls) == 1 else lambda: [call() for call in calls]


def _filling(loop: Callable[..., object], text: translate.Loop, out: Outputs) -> Call:
    """Calls a loop that takes its outputs, on `out` or on arrays from NumPy's allocator."""
    length = text.work.sizes["n"]

    def call() -> Any:
        results = out or [np.empty(length, dtype) for dtype in text.outputs.values()]
        loop(*results)
        return results

    return call


class Numba(Elementwise):
    name = needs = "numba"

    def bind(self, work: Workload, inputs: Inputs, out: Outputs) -> Call:
        math = import_module("math")
        text = translate.Numba(work)
        names = namespaces.numpy() | {"erf": math.erf, "erfc": math.erfc, "prange": self.library.prange}
        names |= {name: getattr(np, dtype) for name, dtype in namespaces.CASTS.items()}
        names |= {"real": getattr(np, work.float_type)}
        loop = translate.define([*inputs, *text.outputs], text.body(), names)
        compiled = self.library.njit(loop, parallel=True, error_model="numpy")
        return _filling(partial(compiled, *inputs.values()), text, out)


class C(Elementwise):
    name = "c"

    def applies(self, work: Workload) -> bool:
        return super().applies(work) and translate.has_floats(work) and work.step == 1

    def installed(self) -> bool:
        return self.machine.device in self.devices and shutil.which("gcc") is not None

    def bind(self, work: Workload, inputs: Inputs, out: Outputs) -> Call:
        text = translate.C(work)
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "formula.so"))
            command = ["gcc", "-O3", "-march=native", "-fopenmp", "-shared", "-fPIC", "-xc", "-", "-o", path, "-lm"]
            subprocess.run(command, input=text.source(), text=True, check=True)
            loop = ctypes.CDLL(path).formula
        loop.argtypes = [ctypes.c_int64] + [ctypes.c_void_p] * (len(inputs) + len(text.outputs))
        bound = partial(loop, work.sizes["n"], *(array.ctypes.data for array in inputs.values()))
        return _filling(lambda *results: bound(*(result.ctypes.data for result in results)), text, out)


class Jax(Contender):
    """Its arrays are always aligned and in C order. It is given the same memory, and views it inside the function."""

    name = needs = "jax"

    def _copy(self, array: Array) -> Array:
        jax = self.library
        if self.machine.device == "cpu":
            return jax.device_put(array.copy(), jax.devices("cpu")[0])
        copy = array.clone(memory_format=self.machine.xp.contiguous_format)
        return jax.block_until_ready(jax.dlpack.from_dlpack(copy))

    def bind(self, work: Workload, inputs: Inputs, out: Outputs) -> Call:
        jax = self.library
        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_default_matmul_precision", "highest")
        names = namespaces.like_numpy("jax.numpy", "jax.scipy.special")
        # On a CPU, JAX 0.10 rounds a fused cast to bytes to nearest, which would put it out of the comparison.
        names["u8"] = lambda x: jax.numpy.trunc(x).astype("uint8")
        function = translate.function(work.formula, inputs, names)
        arrays = [self._copy(_turned(work, array)) for array in inputs.values()]
        if work.step == 1 and not work.fortran:
            return partial(jax.jit(function), *arrays)

        def on_views(*arrays: Array) -> Any:
            views = (_turned(work, array[..., :: work.step]) for array in arrays)
            return jax.tree.map(partial(_turned, work), function(*views))

        return partial(jax.jit(on_views), *(array.repeat(work.step, -1) for array in arrays))

    def viewed(self, work: Workload, result: Array) -> Array:
        return _turned(work, result)

    def wait(self, result: Any) -> None:
        self.library.block_until_ready(result)


def _turned(work: Workload, array: Array) -> Array:
    return array.swapaxes(0, -1) if work.fortran and array.ndim > 1 else array


class Torch(Contender):
    name = needs = "torch"

    def adopt(self, array: Array) -> Array:
        torch = self.library
        return (
            torch.as_tensor(array.view("int16")).view(torch.bfloat16)
            if str(array.dtype) == "bfloat16"
            else torch.as_tensor(array)
        )

    def bind(self, work: Workload, inputs: Inputs, out: Outputs) -> Call:
        return partial(translate.function(work.formula, inputs, namespaces.torch()), *inputs.values())


class TorchCompile(Torch):
    name = "torch.compile"

    def bind(self, work: Workload, inputs: Inputs, out: Outputs) -> Call:
        if self.machine.device == "cpu" and not import_module("torch._inductor.cpu_vec_isa").pick_vec_isa():
            raise RuntimeError("it would not vectorize; with conda, set LD_PRELOAD=$CONDA_PREFIX/lib/libsleef.so")
        function = translate.function(work.formula, inputs, namespaces.torch())
        self.library.compiler.reset()  # It takes equal texts for one function, which it compiles only so often.
        return partial(self.library.compile(function, fullgraph=True, dynamic=False), *inputs.values())


class CupyFuse(Contender):
    name = "cupy.fuse"
    needs = "cupy"
    devices = ("gpu",)

    def applies(self, work: Workload) -> bool:
        return work.elementwise and not work.preallocated

    def adopt(self, array: Array) -> Array:
        return self.library.from_dlpack(array)

    def bind(self, work: Workload, inputs: Inputs, out: Outputs) -> Call:
        names = namespaces.like_numpy("cupy", "cupyx.scipy.special")
        return partial(self.library.fuse(translate.function(work.formula, inputs, names)), *inputs.values())


class ByHand(Contender):
    """A peer for which the workload itself holds the text, over the names in `module`."""

    module: str
    devices = ("gpu",)

    def applies(self, work: Workload) -> bool:
        return self.name in work.by_hand

    def bind(self, work: Workload, inputs: Inputs, out: Outputs) -> Call:
        names = vars(import_module(self.module))
        return partial(translate.function(work.by_hand[self.name], inputs, names), *inputs.values())


class Keops(ByHand):
    name, needs, module = "keops", "pykeops", "pykeops.torch"

    def adopt(self, array: Array) -> Array:
        return array.contiguous()


class Cublas(ByHand):
    name, needs, module = "cublas", "torch", "torch"


ALL: list[type[Contender]] = [
    *(Miniptx, MiniptxFast, MiniptxEvaluate, MiniptxOnCupy),
    *(Numpy, Numexpr, Numba, C, Jax, Torch, TorchCompile, CupyFuse, Keops, Cublas),
]
