"""Times MiniPTX beside whichever peers are installed, checks every answer, and prints Markdown."""

import argparse
import os
import statistics
import sys
from collections.abc import Callable, Iterable

from . import contenders, loops, workloads
from .machines import Cpu, Gpu
from .report import Failures
from .suites import SUITES, Run
from .variants import VARIANTS


def _list_of(known: Iterable[str]) -> Callable[[str], list[str]]:
    choices = list(known)

    def parse(text: str) -> list[str]:
        names = text.split(",")
        if unknown := [name for name in names if name not in choices]:
            raise argparse.ArgumentTypeError(f"unknown: {', '.join(unknown)}; choose from {', '.join(choices)}")
        return names

    return parse


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    names = [
        work.name
        for work in workloads.load("cpu")
        + workloads.load("gpu", "fields.toml")
        + loops.load("cpu")
        + workloads.functions(0)
    ]
    peers = [contender.name for contender in contenders.ALL + loops.PEERS]
    add = parser.add_argument
    suites = "; ".join(f"{name}: {suite.__doc__}" for name, suite in SUITES.items())
    add("suites", nargs="?", type=_list_of(SUITES), default="throughput", help=f"separated by commas. {suites}")
    add("--device", choices=["cpu", "gpu"], default="cpu", help="gpu needs PyTorch, which holds the data")
    groups = ["elementwise", "shaped"]
    add("--workloads", type=_list_of(groups + names), default=[], help="names, `elementwise` or `shaped`")
    add("--peers", type=_list_of(peers), default=[], help=f"of {', '.join(peers)}; `miniptx` alone times no peer")
    add("--variants", type=_list_of(VARIANTS), default="plain", help=f"of {', '.join(VARIANTS)}")
    add("--fast-math", action="store_true", help="also time MiniPTX with fast_math=True")
    add("--repeats", type=int, default=7, help="timed batches for each figure")
    add("--least", action="store_true", help="report the least time, not the median: for a busy machine")
    add("--shrink", type=int, default=1, help="divide every named axis length by this")
    add("--command", default="target/release/miniptx", help="the executable that `interfaces` times")
    add("--verbose", action="store_true", help="print a traceback for each failure")
    return parser


def main(argv: list[str]) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    # These are read when the libraries start, which is later.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["KEOPS_VERBOSE"] = os.environ["PYKEOPS_VERBOSE"] = "0"
    if "first" in args.suites:
        os.environ["CUDA_CACHE_DISABLE"] = "1"

    kind, copy_length = (Gpu, 2**27) if args.device == "gpu" else (Cpu, 2**24)
    machine = kind(args.repeats, min if args.least else statistics.median, copy_length // args.shrink)
    installed = [contender for make in contenders.ALL + loops.PEERS if (contender := make(machine)).installed()]
    if missing := {"miniptx", *args.peers} - {contender.name for contender in installed}:
        if "miniptx" in missing:
            parser.error("the miniptx package is not installed: run `pip install .`")
        print(f"left out, as not installed or not for this device: {', '.join(sorted(missing))}", file=sys.stderr)

    failures = Failures(args.verbose)
    run = Run(
        machine,
        installed,
        failures,
        args.peers,
        args.workloads,
        args.variants,
        args.fast_math,
        args.shrink,
        args.command,
    )
    print(f"## {machine.describe()}")
    for suite in args.suites:
        with failures.caught(suite, ours=True):
            SUITES[suite](run)
    return 1 if failures.ours else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
