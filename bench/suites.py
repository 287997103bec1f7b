"""The measurements. No figure is printed for a call whose answer was not checked."""

import ctypes
import random
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module

from . import interfaces as through
from . import loops as examples
from . import translate, workloads
from .contenders import Contender, Inputs, Outputs
from .machines import Array, Machine, as_tuple
from .report import Comparison, Failures, Timings, figure, heading, row
from .variants import varied
from .workloads import Input, Workload

PEERS = ("numpy", "numexpr", "numba", "c", "jax", "torch.compile", "cupy.fuse", "keops", "cublas")
SMALL = 1024
FIRST_RESULT_TRIALS = 3


@dataclass
class Run:
    machine: Machine
    installed: Sequence[Contender]
    failures: Failures
    chosen_contenders: Sequence[str]
    chosen_workloads: Sequence[str]
    variants: Sequence[str]
    fast_math: bool
    shrink: int
    executable: str

    def contenders(self, *defaults: str) -> list[Contender]:
        names = {"miniptx", *(self.chosen_contenders or defaults), *(["fast-math"] if self.fast_math else [])}
        return [contender for contender in self.installed if contender.name in names]

    def workloads(self, among: Sequence[Workload], usual: Callable[[Workload], bool]) -> list[Workload]:
        """Those of `among` that were asked for, or else the usual ones."""
        asked = [w for w in among if {w.name, "elementwise" if w.elementwise else "shaped"} & {*self.chosen_workloads}]
        return [work.resized(lambda n: max(n // self.shrink, 3)) for work in asked or filter(usual, among)]

    def standard(self, usual: Callable[[Workload], bool] = lambda _: True) -> list[Workload]:
        return self.workloads(workloads.load(self.machine.device), usual)

    def fields(self) -> list[Workload]:
        return self.workloads(workloads.load(self.machine.device, "fields.toml"), lambda _: True)

    def each(self, label: str, contenders: Sequence[Contender], measure: Callable[[Contender], float]) -> Timings:
        timings: Timings = {}
        for contender in contenders:
            timings[contender] = "failed"
            self.machine.rest()
            with self.failures.caught(f"{label}, {contender.name}", ours=contender.ours):
                timings[contender] = measure(contender)
        return timings


def _adopted(contender: Contender, inputs: Inputs) -> Inputs:
    return {name: contender.adopt(array) for name, array in inputs.items()}


def _steady(run: Run, work: Workload, contenders: Sequence[Contender]) -> tuple[Timings, int]:
    """Each contender's time per call, and the bytes that a call has to move."""
    machine = run.machine
    inputs = machine.inputs(work)
    answers = machine.answers(work, inputs)
    written = 0

    def measure(contender: Contender) -> float:
        nonlocal written
        out: Outputs = None
        if work.preallocated:
            dtype = getattr(machine.xp, work.float_type)
            out = tuple(contender.adopt(machine.xp.zeros_like(answer, dtype=dtype)) for answer in answers)
        call = contender.bind(work, _adopted(contender, inputs), out)
        results = as_tuple(call())
        contender.wait(results)
        machine.check(work, out or [contender.viewed(work, result) for result in results], answers)
        written = written or sum(result.nbytes for result in results)
        del results
        return machine.steady_time(call, contender.wait)

    timings = run.each(work.name, [contender for contender in contenders if contender.applies(work)], measure)
    return timings, written + work.reads * sum(array.nbytes for array in inputs.values())


def _against_the_floor(run: Run, title: str, rows: Sequence[Workload], *defaults: str) -> None:
    contenders = [c for c in run.contenders(*defaults) if any(map(c.applies, rows))]
    rate = run.machine.copy_rate
    title = f"{title}: ms per call. The floor is the bytes to move at the copy rate, {figure(rate / 1e9)} GB/s"
    table = Comparison(title, contenders, 1e-3, ["floor", "floor / miniptx"])
    for work in rows:
        with run.failures.caught(work.name, ours=True):
            timings, moved = _steady(run, work, contenders)
            ours = timings[contenders[0]]
            share = f"{moved / rate / ours:.1%}" if isinstance(ours, float) else ""
            table.add(work.name, timings, [figure(moved / rate * 1e3), share])
    table.close()


def throughput(run: Run) -> None:
    """large arrays against the copy rate, in each of --variants"""
    for variant in run.variants:
        if rows := varied(run.standard(), variant):
            _against_the_floor(run, f"Throughput, {variant}", rows, *PEERS)


def functions(run: Run) -> None:
    """each math function alone on f32"""
    length = 2**27 if run.machine.device == "gpu" else 2**22
    rows = run.workloads(workloads.functions(length), lambda _: True)
    _against_the_floor(run, "Math functions", rows, "numpy", "torch")


def loops(run: Run) -> None:
    """the examples in which each element runs a loop of its own"""
    machine, contenders = run.machine, run.contenders(*(peer.name for peer in examples.PEERS))
    table = Comparison("Loops: ms per call", contenders, 1e-3)

    def compare(work: Workload) -> Timings:
        inputs = examples.LOOPS[work.name].make_inputs(machine, work)
        positions, answer = examples.sample(machine, work, inputs)

        def measure(contender: Contender) -> float:
            call = contender.bind(work, _adopted(contender, inputs), None)
            contender.wait(result := call())
            machine.check(work, [machine.adopt(result)[positions]], [answer])
            return machine.steady_time(call, contender.wait)

        return run.each(work.name, contenders, measure)

    for work in run.workloads(examples.load(machine.device), lambda _: True):
        with run.failures.caught(work.name, ours=True):
            table.add(work.name, compare(work))
    table.close()


def fields(run: Run) -> None:
    """formulas from many fields, in each of --variants"""
    for variant in run.variants:
        if rows := varied(run.fields(), variant):
            _against_the_floor(run, f"Fields, {variant}", rows, "numpy", "numexpr", "numba", "jax", "torch.compile")


def interfaces(run: Run) -> None:
    """those formulas on host arrays through Python, Rust and --command, in each of --variants"""
    for variant in run.variants:
        rows, machine = varied(run.fields(), variant), run.machine
        through.compare(f"Interfaces, {variant}", rows, run.executable, machine.device, machine.repeats, run.failures)


def overhead(run: Run) -> None:
    """one call on 1,024 elements"""
    contenders = run.contenders("evaluate", "on-cupy", "numpy", "numexpr", "numba", "jax", "torch.compile", "cupy.fuse")
    table = Comparison(f"One call on {SMALL:,} elements: µs", contenders, 1e-6)
    for work in run.standard(lambda work: work.name == "scale"):
        with run.failures.caught(work.name, ours=True):
            table.add(work.name, _steady(run, _small(work), contenders)[0])
    table.close()


def _small(work: Workload) -> Workload:
    return work.resized(lambda n: SMALL if work.elementwise else min(n, 256))


def _unseen(work: Workload) -> Workload:
    return replace(work, formula=translate.scaled(work.formula, round(random.uniform(1, 2), 6)))


def _driver_load_time(ptx: str) -> float:
    """Seconds that the driver takes to make the kernels of `ptx` ready to launch, in the current context."""
    driver, module, function = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    image, entries = ptx.encode(), re.findall(r"\.entry (\w+)", ptx)
    start = time.perf_counter()
    statuses = [driver.cuModuleLoadData(ctypes.byref(module), image)]
    statuses += [driver.cuModuleGetFunction(ctypes.byref(function), module, name.encode()) for name in entries]
    seconds = time.perf_counter() - start
    if any(statuses):
        raise RuntimeError(f"the driver answered {statuses}")
    driver.cuModuleUnload(module)
    return seconds


def _compile_times(run: Run, work: Workload, inputs: Inputs) -> list[str]:
    """The two parts of our first result on a GPU: text to PTX, and the driver's load."""
    ours, drivers = [], []
    for _ in range(2 * FIRST_RESULT_TRIALS + 1):
        miniptx, formula = import_module("miniptx"), _unseen(work).formula
        start = time.perf_counter()
        ptx = miniptx.compile(formula).ptx(**inputs)
        ours.append(time.perf_counter() - start)
        drivers.append(_driver_load_time(ptx))
    to_ptx, load = run.machine.statistic(ours), run.machine.statistic(drivers)
    return [figure(to_ptx * 1e3), figure(load * 1e3), f"{to_ptx / load:.1%}"]


def _first_results(run: Run, work: Workload, inputs: Inputs, contenders: Sequence[Contender]) -> Timings:
    machine = run.machine

    def measure(contender: Contender) -> float:
        adopted = _adopted(contender, inputs)

        def trial() -> float:
            unseen = _unseen(work)
            answers = machine.answers(unseen, inputs)
            machine.wait()
            start = time.perf_counter()
            results = as_tuple(contender.bind(unseen, adopted, None)())
            contender.wait(results)
            seconds = time.perf_counter() - start
            machine.check(unseen, results, answers)
            return seconds

        trial()  # The first one pays for imports and for starting the library.
        return machine.statistic([trial() for _ in range(FIRST_RESULT_TRIALS)])

    return run.each(work.name, [contender for contender in contenders if contender.applies(work)], measure)


def first(run: Run) -> None:
    """from the text of an unseen formula to its first result, in a warm process"""
    contenders = run.contenders("numexpr", "jax", "torch.compile", "cupy.fuse")
    parts = ["text to PTX", "driver's load", "PTX / load"] if run.machine.device == "gpu" else []
    table = Comparison(f"First result on {SMALL:,} elements: ms", contenders, 1e-3, parts)
    for work in map(_small, run.standard(lambda work: work.elementwise)):
        inputs = run.machine.inputs(work)
        timings = _first_results(run, work, inputs, contenders)
        cells = ["failed" for _ in parts]
        if parts:
            with run.failures.caught(f"{work.name}, text to PTX", ours=True):
                cells = _compile_times(run, work, inputs)
        table.add(work.name, timings, cells)
    table.close()


def huge(run: Run) -> None:
    """past 2^32 elements, with every element checked"""
    machine, ours = run.machine, run.contenders()[0]
    length, piece = 2**32 // run.shrink + 12_345, 2**26
    bytewise = Workload("halve", "(x >> 1) + 1", {"x": Input.parse("u8 n 0 255")}, {"n": length})
    floats = [work for work in workloads.load("gpu") if work.name == "scale" and machine.device == "gpu"]
    heading(f"{length:,} elements", ["formula", "type", "ms", "GB/s"])

    def measure(work: Workload) -> None:
        inputs = machine.inputs(work)
        call = ours.bind(work, inputs, None)
        result: Array = call()
        for start in range(0, length, piece):
            part = {name: array[start : start + piece] for name, array in inputs.items()}
            machine.check(work, [result[start : start + piece]], machine.answers(work, part))
        moved = result.nbytes + inputs["x"].nbytes
        del result
        seconds = min(machine.time(call, ours.wait) for _ in range(2))
        row(f"`{work.formula}`", work.inputs["x"].dtype, figure(seconds * 1e3), figure(moved / seconds / 1e9))

    for work in [bytewise, *floats]:
        with run.failures.caught(work.name, ours=True):
            measure(work.resized(lambda _: length))
        machine.rest()


SUITES = {suite.__name__: suite for suite in (throughput, functions, fields, interfaces, loops, first, overhead, huge)}
