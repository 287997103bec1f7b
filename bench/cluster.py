"""Formulas on a cluster of worker processes, against the same as plain Dask array code.

python -m bench.cluster
"""

import ast
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import scipy.special
from dask.core import flatten
from distributed import Client, LocalCluster, wait

import miniptx

from . import workloads

CHUNKS = 8
CHUNK_ELEMENTS = 1 << 22
REPEATS = 5


def plain(formula: str, inputs: dict[str, Any]) -> Any:
    names = {name: getattr(da, name) for name in ["exp", "log", "max", "sqrt", "sum"]}
    names |= {"erf": scipy.special.erf, **inputs}
    *bindings, result = ast.parse(formula).body
    exec(ast.unparse(ast.Module(bindings, [])), names)
    return eval(ast.unparse(result), names)


def seconds(client: Any, build: Callable[[], Any]) -> float:
    """From building the graph until the workers hold the results."""
    start = time.perf_counter()
    lazy = build()
    held = client.persist(list(lazy) if isinstance(lazy, tuple) else [lazy])
    wait(held)
    elapsed = time.perf_counter() - start
    # The next round must not find these results.
    keys = {key for array in held for key in flatten(array.__dask_keys__())}
    del held
    while keys & client.who_has().keys():
        time.sleep(0.01)
    return elapsed


def main() -> None:
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=max(os.cpu_count() or 0, 2), threads_per_worker=1, **options)
    with cluster, Client(cluster) as client:
        client.run(lambda: miniptx.set_num_threads(1))
        print("| workload | seconds | plain Dask, seconds | plain / MiniPTX |\n| --- | --- | --- | --- |")
        for workload in workloads.load("cpu"):
            if workload.name not in ("black_scholes", "softmax"):
                continue
            rng, inputs = da.random.default_rng(0), {}
            for name, spec in workload.inputs.items():
                row = workload.shape(spec.axes)[1:]
                rows = CHUNK_ELEMENTS // (row[0] if row else 1)
                values = rng.uniform(spec.low, spec.high, (CHUNKS * rows, *row), chunks=(rows, *row))
                inputs[name] = values.astype(spec.dtype).persist()
            wait(list(inputs.values()))
            builders = [partial(miniptx.evaluate, workload.formula, inputs), partial(plain, workload.formula, inputs)]
            rounds = [[seconds(client, build) for build in builders] for _ in range(REPEATS)]
            ours, theirs = map(min, zip(*rounds, strict=True))
            print(f"| {workload.name} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main()
