"""Deep and long formulas."""

import subprocess
import sys

import numpy as np
import pytest
from oracle import assert_like_numpy

import miniptx

PROGRAM = """
import sys, threading, numpy as np, miniptx

def work():
    text, inputs = sys.stdin.read(), {"x": np.array([0.5, 150.5]), "k": 1}
    scope = {"k": 1}
    exec(text.rpartition("\\n")[0], scope)
    want = [scope["f"](x) for x in inputs["x"]]
    for device in ["cpu", "interp", "gpu-interp"]:
        assert miniptx.evaluate(text, inputs, device=device).tolist() == want
    formula = miniptx.compile(text)
    print(len(formula.ptx(inputs, arch=90)) > 0, len(formula.c(inputs)) > 0)

threading.stack_size(256 << 10)
threading.Thread(target=work).start()
"""

ARMS = "".join(f"  if x < {n}: return y\n  for _ in range(k): y = y + {n}\n" for n in range(400))
CALLS = "".join(f"def g{n + 1}(y):\n  for _ in range(k): y = g{n}(y) + 1\n  return y\n" for n in range(100))


@pytest.mark.parametrize(
    "text",
    [f"def f(x):\n  y = x\n{ARMS}  return y\nf(x)", f"g0 = lambda y: 2*y\n{CALLS}f = g100\nf(x)"],
    ids=["branches", "loops"],
)
def test_deep_kernels_need_no_deep_stack(text):
    run = subprocess.run([sys.executable, "-c", PROGRAM], input=text, capture_output=True, text=True, check=False)
    assert (run.returncode, run.stdout) == (0, "True True\n"), run.stderr


def test_a_chain_of_normalizations_is_not_copied_into_each_reduction():
    m = np.linspace(1, 2, 400).reshape(20, 20)
    texts = ["t = m\n" + "t = t / sum(t + 1, axis=0) + m\n" * steps + "t" for steps in (150, 300)]
    short, long = (len(miniptx.compile(text).ptx(m=m, arch=90)) for text in texts)
    assert long < 2.5 * short
    assert_like_numpy(texts[0], 1e-12, m=m)
