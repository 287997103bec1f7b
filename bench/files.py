"""`miniptx eval` on large files, against copying them and against Polars.

python -m bench.files target/release/miniptx FOLDER [--gigabytes 10] [--rows 10000000] [--repeats 3]
"""

import argparse
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from . import workloads

COLUMN = "total = price * (1 - discount); total"


def timed(work: Callable[[], object], output: Path) -> float:
    """It starts with nothing waiting to be written, and does not wait for its own output to reach the disk."""
    os.sync()
    start = time.perf_counter()
    work()
    seconds = time.perf_counter() - start
    output.unlink(missing_ok=True)
    return seconds


def peak_bytes(*command: str | Path) -> int:
    with subprocess.Popen(command) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return usage.ru_maxrss * 1024


def read(path: Path) -> None:
    buffer = bytearray(1 << 20)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def arrays(miniptx: str, folder: Path, gigabytes: float) -> None:
    print("| workload | order | seconds | copying, seconds | rate, of copying's | peak memory, MB |")
    print("| --- | --- | --- | --- | --- | --- |")
    source, output, count = folder / "in.npy", folder / "out.npy", int(gigabytes * 1e9 / 4)
    side = math.isqrt(count)
    known = {workload.name: workload for workload in workloads.load("cpu")}
    for names, shape in [(["scale", "heat_step"], (side, side)), (["standardize_columns"], (count // 50, 50))]:
        for order in "CF":
            fill(miniptx, source, shape, order)
            copying = timed(partial(peak_bytes, "cp", "--reflink=never", source, output), output)
            reading = timed(partial(read, source), output)
            for workload in map(known.__getitem__, names):
                [name], peaks = workload.inputs, list[int]()
                command = [miniptx, "eval", workload.formula, f"{name}={source}", "-o", str(output)]
                seconds = timed(lambda: peaks.append(peak_bytes(*command)), output)  # noqa: B023
                floor = copying + (workload.reads - 1) * reading
                print(
                    f"| {workload.name} | {order} | {seconds:.1f} | {floor:.1f} | {floor / seconds:.0%} "
                    f"| {peaks[0] / 1e6:.0f} |",
                    flush=True,
                )
            source.unlink()


def fill(miniptx: str, path: Path, shape: tuple[int, int], order: str) -> None:
    """A column-major file is its row-major transpose under another header."""
    rows, columns = shape if order == "C" else shape[::-1]
    peak_bytes(miniptx, "eval", f"f32(arange({rows}) % 997)[:, None] + f32(arange({columns}) % 991)", "-o", path)
    if order == "F":
        with path.open("r+b") as file:
            header = file.read(128).replace(b"False", b"True ")
            file.seek(0)
            file.write(header.replace(str((rows, columns)).encode(), str(shape).encode()))


def tables(miniptx: str, folder: Path, rows: int, repeats: int) -> None:
    import numpy as np
    import polars as pl

    print("| table | output | seconds | Polars, seconds | Polars / MiniPTX |")
    print("| --- | --- | --- | --- | --- |")
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "id": np.arange(rows),
            "item": pl.Series(["kettle", "mug", "teapot", "espresso machine"]).gather(rng.integers(4, size=rows)),
            "price": rng.uniform(1, 500, rows).round(2),
            "discount": rng.uniform(0, 0.5, rows).round(2),
        }
    )
    total = (pl.col("price") * (1 - pl.col("discount"))).alias("total")

    def with_polars(kind: str, source: Path, output: Path, appends: bool, **options: str) -> None:
        lazy: Any = getattr(pl, f"scan_{kind}")(source)
        lazy = lazy.with_columns(total) if appends else lazy.select(total)
        getattr(lazy, f"sink_{kind}")(output, engine="streaming", **options)

    # We write Snappy, which is quicker than the Zstandard that Polars writes unless it is told otherwise.
    for label, kind, options in [
        ("parquet", "parquet", {"compression": "snappy"}),
        ("parquet, Polars' default compression", "parquet", {}),
        ("csv", "csv", {}),
    ]:
        source, output = folder / f"in.{kind}", folder / f"out.{kind}"
        getattr(frame, f"write_{kind}")(source)
        for appends in [False, True]:
            ours = partial(peak_bytes, miniptx, "eval", COLUMN, source, "-o", output, *["--append"] * appends)
            theirs = partial(with_polars, kind, source, output, appends, **options)
            pairs = [(timed(ours, output), timed(theirs, output)) for _ in range(repeats)]
            seconds, polars = map(min, zip(*pairs, strict=True))
            what = "all columns" if appends else "the new column"
            print(f"| {label} | {what} | {seconds:.2f} | {polars:.2f} | {polars / seconds:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("miniptx")
    parser.add_argument("folder")
    parser.add_argument("--gigabytes", type=float, default=10)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        if arguments.gigabytes:
            arrays(arguments.miniptx, Path(folder), arguments.gigabytes)
        if arguments.rows:
            tables(arguments.miniptx, Path(folder), arguments.rows, arguments.repeats)


if __name__ == "__main__":
    main()
