"""CPU time to compile long formulas of many forms, to PTX and to CPU code: python -m bench.scaling [FORM...]"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import miniptx

from .report import figure, heading, row


@dataclass(frozen=True)
class Form:
    """A head, a link that is repeated with `k` counting from 1 and `j` one behind, and a tail."""

    nodes_per_link: int
    head: str
    link: str
    tail: str = ""

    def text(self, nodes: int) -> str:
        links = nodes // self.nodes_per_link
        return self.head + "".join(self.link.format(j=k - 1, k=k) for k in range(1, links + 1)) + self.tail


# Nodes are counted as written: each operator, call, subscript, new constant and new input is one.
FORMS = {
    "sum": Form(3, "x", " + x*{k}.5"),
    "bindings": Form(3, "t0 = x\n", "t{k} = t{j}*x + {k}.5\nt = t{k}\n", "t"),
    "plain numbers": Form(3, "x", " + x*s{k}"),
    "inputs": Form(2, "x", " + v{k}"),
    "results": Form(2, "x", ", x + {k}.5"),
    "live values": Form(4, "a = b = x\n", "a = a*x + {k}.5\nb = b + a*y\n", "a / b"),
    "where": Form(4, "t = y\n", "t = where(x < {k}.5, t, t*y)\n", "t"),
    "checked integers": Form(3, "t = i\n", "t = t*i + {k}\n", "t"),
    "integer division": Form(4, "t = i\n", "t = (t + {k}) % i // 3\n", "t"),
    "index arithmetic": Form(3, "t = arange(len(x))\n", "t = (t*3 + {k}) % 7\n", "x[t]"),
    "lookups": Form(4, "t = i\n", "t = i[(t + {k}) & 63]\n", "t"),
    "math functions": Form(4, "t = x\n", "t = sin(t) + exp(x*{k}.5)\n", "t"),
    "reductions": Form(4, "0", " + sum(x*{k}.5)"),
    "row reductions": Form(4, "0", " + max(m*{k}.5, axis=1)"),
    "chained reductions": Form(4, "t = x\n", "t = x - mean(t)*{k}.5\n", "t"),
    "normalizations": Form(4, "t = m\n", "t = t / sum(t + {k}.5, axis=0)\n", "t"),
    "sums of a chain": Form(5, "t = x\na = 0\n", "t = t*y + {k}.5\na = a + sum(t)\n", "a"),
    "slices": Form(4, "0", " + long[{j}:{k} + 63]"),
    "stencil steps": Form(4, "t = x\n", "t = (t + roll(t, 1))*{k}.5\n", "t"),
    "transposes": Form(3, "t = m\n", "t = t.T + {k}.5\n", "t"),
    "stack": Form(2, "stack([x[0]", ", x[0] + {k}.5", "])"),
    "ifs": Form(4, "t = y\n", "if t < {k}.5: t = t*x\n", "t"),
    "ifs on a number": Form(4, "t = s1\n", "if t < {k}.5: t = t*s2\n", "t*x"),
    "elifs": Form(4, "if x < 0: t = y\n", "elif x < {k}.5: t = y*{k}.5\n", "else: t = x\nt"),
    "returns": Form(4, "def f(t):\n", " if t < {k}.5: return t\n t = t*y\n", " return t\nf(x)"),
    "breaks": Form(4, "t = x\nfor _ in range(3):\n", " if t < {k}.5: break\n t = t*y\n", "t"),
    "asserts": Form(3, "", "assert x < {k}.5\n", "x"),
    "for loops": Form(5, "t = x\n", "for _ in range(20): t = t*y + {k}.5\n", "t"),
    "while loops": Form(5, "t = x\n", "while t > {k}.5: t = t*y\n", "t"),
    "loops in elifs": Form(8, "t = x\nif x < 0: t = y\n", "elif x < {k}.5:\n for _ in range(20): t = t*y + {k}\n", "t"),
    "loop variables": Form(3, "for _ in range(20):\n", " v{k} = v{k}*x + v{j}\n t = v{k}\n", "t"),
    "loops on arrays": Form(6, "t = x\n", "for _ in range(3): t = t - mean(t)*{k}.5\n", "t"),
    "defs": Form(4, "t = x\n", "def f{k}(a): return a*y + {k}.5\nt = f{k}(t)\n", "t"),
}


def inputs_of(formula: miniptx.Formula) -> dict[str, Any]:
    """Small arrays, so that running the formula takes next to no time. Its name says what each input is."""
    vector = np.zeros(64, "f4")
    arrays = {"i": np.full(64, 1), "m": np.zeros((64, 64), "f4"), "long": np.zeros(1 << 17, "f4")}
    return {name: 0.5 if name.startswith("s") else arrays.get(name, vector) for name in formula.inputs}


def to_ptx(text: str) -> None:
    formula = miniptx.compile(text)
    formula.ptx(inputs_of(formula), arch=90)


def to_cpu(text: str) -> None:
    formula = miniptx.compile(text, device="cpu")
    formula(inputs_of(formula))


TARGETS: dict[str, Callable[[str], None]] = {"ptx": to_ptx, "cpu": to_cpu}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.scaling", description=__doc__)
    parser.add_argument("forms", nargs="*", metavar="FORM", default=FORMS, help=f"of: {', '.join(FORMS)}")
    parser.add_argument("--nodes", type=int, default=100_000, help="the largest size")
    parser.add_argument("--patience", type=float, default=5, help="seconds after which no larger size is tried")
    args = parser.parse_args()
    sizes = [args.nodes >> shift for shift in (3, 2, 1, 0)]
    heading("Milliseconds to compile, by nodes", ["form", "target", *(f"{size:,}" for size in sizes), "exponent"])
    for name in args.forms:
        for target, compile_for in TARGETS.items():
            times: list[float] = []
            for size in sizes:
                if times and times[-1] > args.patience:
                    break
                text, start = FORMS[name].text(size), time.process_time()
                compile_for(text)
                times.append(time.process_time() - start)
            exponent = f"{np.log2(times[-1] / times[0]) / (len(times) - 1):.2f}" if len(times) > 1 else ""
            row(name, target, *(figure(1e3 * seconds) for seconds in times), *[""] * (4 - len(times)), exponent)


if __name__ == "__main__":
    main()
