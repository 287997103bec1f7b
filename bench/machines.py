"""Where the data lives. Inputs are made there and answers are checked there, so nothing crosses the bus."""

import math
import os
import platform
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from . import namespaces, translate
from .workloads import Input, Workload

Array = Any
Call = Callable[[], Any]

# Calls are timed in batches this long, beside which the clock and the wait for a GPU cost nothing.
BATCH_SECONDS = 0.01
TOLERANCE = {"float32": 2e-4, "float64": 1e-9, "float16": 2e-2, "bfloat16": 0.15}
# An integer made from floats (a truncation, an argmin) may fall the other way where rounding decides it, and a
# 16-bit float may underflow on the way.
TIES = 1e-4


class WrongAnswerError(Exception):
    pass


def as_tuple(result: Any) -> tuple[Array, ...]:
    return tuple(result) if isinstance(result, tuple | list) else (result,)


class Machine(ABC):
    device: str
    xp: Any
    """The array library."""

    def __init__(self, repeats: int, statistic: Callable[[Sequence[float]], float], copy_length: int) -> None:
        self.repeats = repeats
        self.statistic = statistic
        self.copy_length = copy_length

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def names(self) -> dict[str, Any]: ...

    @abstractmethod
    def random(self, spec: Input, count: int, seed: int) -> Array: ...

    @abstractmethod
    def adopt(self, array: Array) -> Array:
        """Any library's array as one of `xp`."""

    @abstractmethod
    def copy(self, source: Array, target: Array) -> None: ...

    @abstractmethod
    def wait(self) -> None:
        """Returns once all that was launched has finished."""

    @abstractmethod
    def rest(self) -> None:
        """Undoes what one contender leaves behind to hinder the next."""

    def inputs(self, work: Workload) -> dict[str, Array]:
        arrays = {}
        for seed, (name, spec) in enumerate(work.inputs.items()):
            shape = work.shape(spec.axes)
            flat = self.random(spec, math.prod(shape) * work.step + work.skip, seed)[work.skip :: work.step]
            arrays[name] = flat.reshape(shape[::-1]).swapaxes(0, -1) if work.fortran else flat.reshape(shape)
        return arrays

    def widen(self, array: Array) -> Array:
        return self.xp.asarray(array, dtype=self.xp.float64 if "float" in str(array.dtype) else self.xp.int64)

    def answers(self, work: Workload, inputs: dict[str, Array]) -> tuple[Array, ...]:
        """The formula's value by plain array operations in 64 bits."""
        names = {**self.names(), "f32": lambda x: self.xp.asarray(x, dtype=self.xp.float64)}
        with np.errstate(all="ignore"):
            return as_tuple(translate.function(work.formula, inputs, names)(*map(self.widen, inputs.values())))

    def check(self, work: Workload, results: Sequence[Array], answers: Sequence[Array]) -> None:
        xp = self.xp
        for result, answer in zip(map(self.adopt, results), answers, strict=True):
            if tuple(result.shape) != tuple(answer.shape):
                raise WrongAnswerError(f"shape {tuple(result.shape)}, expected {tuple(answer.shape)}")
            count = math.prod(answer.shape)
            if "float" in str(answer.dtype):
                tolerance = TOLERANCE[work.float_type]
                sizes = abs(answer.reshape(-1)[:: count // 4096 + 1])
                typical = float(xp.median(sizes[sizes > 0])) if (sizes > 0).any() else 0.0
                right = xp.isclose(self.widen(result), answer, tolerance, tolerance * typical, equal_nan=True)
                allowed = int(count * TIES) if "16" in work.float_type else 0
            else:
                right = self.widen(result) == self.widen(answer)
                allowed = int(count * TIES) if any("float" in spec.dtype for spec in work.inputs.values()) else 0
            if (wrong := count - int(xp.count_nonzero(right))) > allowed:
                raise WrongAnswerError(f"{wrong} of {count} elements differ")

    def time(self, call: Call, wait: Callable[[Any], object], count: int = 1) -> float:
        """Seconds per call over `count` calls in a row."""
        start = time.perf_counter()
        for _ in range(count - 1):
            call()
        wait(call())
        return (time.perf_counter() - start) / count

    def steady_time(self, call: Call, wait: Callable[[Any], object]) -> float:
        count = 1
        while (seconds := self.time(call, wait, count)) * count < BATCH_SECONDS / 2:
            count = max(2 * count, math.ceil(BATCH_SECONDS / seconds))
        repeats = self.repeats if seconds < 0.2 else min(self.repeats, 3)
        return self.statistic([self.time(call, wait, count) for _ in range(repeats)])

    @cached_property
    def copy_rate(self) -> float:
        """Bytes read and written per second by the library's own copy."""
        source, target = (self.random(Input.parse("f32 n 0 1"), self.copy_length, seed) for seed in range(2))
        return float(2 * source.nbytes / self.steady_time(lambda: self.copy(source, target), lambda _: self.wait()))


class Cpu(Machine):
    device = "cpu"
    xp = np

    def describe(self) -> str:
        return f"{platform.machine()}, {os.cpu_count()} cores"

    def names(self) -> dict[str, Any]:
        return namespaces.numpy()

    def random(self, spec: Input, count: int, seed: int) -> Array:
        generator = np.random.default_rng(seed)
        if spec.dtype == "bfloat16":
            import_module("ml_dtypes")  # It gives NumPy that type.
        if "float" in spec.dtype:
            return generator.uniform(spec.low, spec.high, count).astype(spec.dtype, copy=False)
        return generator.integers(int(spec.low), int(spec.high), count, dtype=np.dtype(spec.dtype), endpoint=True)

    def adopt(self, array: Array) -> Array:
        if str(array.dtype) == "torch.bfloat16":
            array = array.float()
        return np.asarray(array)

    def copy(self, source: Array, target: Array) -> None:
        np.copyto(target, source)

    def wait(self) -> None:
        pass

    def rest(self) -> None:
        time.sleep(0.25)  # Thread pools spin for up to 0.2 s after their last task.


class Gpu(Machine):
    device = "gpu"

    @cached_property
    def xp(self) -> Any:
        return import_module("torch")

    def describe(self) -> str:
        return str(self.xp.cuda.get_device_name())

    def names(self) -> dict[str, Any]:
        return namespaces.torch()

    def random(self, spec: Input, count: int, seed: int) -> Array:
        torch = self.xp
        torch.cuda.manual_seed(seed)
        dtype = getattr(torch, spec.dtype)
        if dtype.is_floating_point:
            return torch.empty(count, dtype=dtype, device="cuda").uniform_(spec.low, spec.high)
        return torch.randint(int(spec.low), int(spec.high) + 1, (count,), dtype=torch.int32, device="cuda").to(dtype)

    def adopt(self, array: Array) -> Array:
        return self.xp.from_dlpack(array)

    def copy(self, source: Array, target: Array) -> None:
        target.copy_(source)

    def wait(self) -> None:
        self.xp.cuda.synchronize()

    def rest(self) -> None:
        self.xp.cuda.empty_cache()  # The other libraries cannot use the memory that PyTorch keeps.
