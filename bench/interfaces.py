"""The field formulas on arrays in host memory, through each interface: Python, Rust and the whole command."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from . import translate
from .machines import Cpu, as_tuple
from .report import Failures, figure, heading, row
from .workloads import Workload

COLUMNS = ["Python", "Rust", "Python / Rust", "command", "script", "script / command"]

# What a user would run in place of the command: NumPy, or CuPy on a GPU.
SCRIPT = """
import {library} as xp
globals().update(vars(xp))
f32, i32, i64, u8 = ((lambda x, to=to: x.astype(to)) for to in (float32, int32, int64, uint8))
rsqrt, sigmoid, wrapping = (lambda x: 1 / sqrt(x)), (lambda x: 1 / (1 + exp(-x))), (lambda x: x)
{loads}
{bindings}
for path, result in zip({outputs!r}, [{last}]):
    xp.save(path, result)
"""


def _output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _measure(machine: Cpu, executable: str, device: str, work: Workload, folder: Path) -> list[float]:
    inputs = machine.inputs(work)
    answers = machine.answers(work, inputs)
    paths = {name: str(folder / f"{name}.npy") for name in inputs}
    outputs = [str(folder / f"result{number}.npy") for number in range(len(translate.split(work.formula)[1]))]
    for name, array in inputs.items():
        np.save(paths[name], array)
    words = ["--device", device, work.formula, *(f"{name}={path}" for name, path in paths.items())]

    def whole_process(*command: str) -> float:
        times = [machine.time(partial(_output_of, *command), lambda _: None) for _ in range(min(machine.repeats, 3))]
        machine.check(work, [np.load(path) for path in outputs], answers)
        for path in outputs:
            Path(path).unlink()
        return min(times)

    call = partial(import_module("miniptx").compile(work.formula, device=device), **inputs)
    machine.check(work, as_tuple(call()), answers)
    python = machine.steady_time(call, lambda _: None)
    repeats = str(min(max(round(0.02 / python), 2), 200))
    rust = json.loads(_output_of(executable, "bench", "--json", "--repeat", repeats, *words))[-1]["run_seconds"]
    command = whole_process(executable, "eval", *words, *(word for path in outputs for word in ("-o", path)))

    *bindings, last = work.formula.splitlines()
    loads = "\n".join(f"{name} = xp.load({path!r})" for name, path in paths.items())
    library = "cupy" if device == "gpu" else "numpy"
    text = SCRIPT.format(library=library, loads=loads, bindings="\n".join(bindings), outputs=outputs, last=last)
    script = whole_process(sys.executable, "-c", text)
    return [python * 1e3, rust * 1e3, python / rust, command * 1e3, script * 1e3, script / command]


def compare(
    title: str, rows: Sequence[Workload], executable: str, device: str, repeats: int, failures: Failures
) -> None:
    machine, measured = Cpu(repeats, min, 0), []
    heading(f"{title}: least ms", ["workload", *COLUMNS])
    # A .npy file cannot hold bf16.
    for work in (work for work in rows if work.float_type != "bfloat16"):
        with failures.caught(work.name, ours=True), tempfile.TemporaryDirectory() as folder:
            measured.append(_measure(machine, executable, device, work, Path(folder)))
            row(work.name, *map(figure, measured[-1]))
    row("geometric mean", *(figure(statistics.geometric_mean(column)) for column in zip(*measured, strict=True)))
