"""Random large shapes, types and layouts. Most strategies begin at sizes that the fuzzer's programs never reach."""

import os

import numpy as np
import pytest

import miniptx

# Each is a formula and the axes of its inputs.
FAMILIES = [
    ("x * 3 + y", "x:n y:n"),
    ("x[1:] - x[:-1], maximum(x[:-1], y[1:])", "x:n y:n"),
    ("x > y, where(x > y, x, y)", "x:n y:n"),
    ("sum(x), max(x), argmin(x)", "x:n"),
    ("sum(x[1:] > x[:-1]), mean(x[3:])", "x:n"),
    ("x @ y", "x:n y:n"),
    ("x - mean(x)", "x:n"),
    ("exp(f32(x) / 100) ** 0.3 + y", "x:n y:n"),
    ("sum(w * sqrt(abs(x[:, None] - w)), axis=1)", "x:n w:k"),
    ("t[i64(x > 0) + 2 * i64(y > 0)]", "t:4 x:n y:n"),
    ("a @ y", "a:mn y:n"),
    ("x @ a", "a:mn x:m"),
    ("a @ b", "a:mn b:nk"),
    ("a.T @ a", "a:mk"),
    ("sum(a, axis=0), argmax(a, axis=0)", "a:mn"),
    ("sum(a * y, axis=1), argmax(a, axis=1)", "a:mn y:n"),
    ("sum(a), min(a)", "a:mn"),
    ("d = a - max(a, axis=1, keepdims=True)\nd / sum(d * d + 1, axis=1, keepdims=True)", "a:mn"),
    ("d = a - mean(a, axis=0)\nd, d / sqrt(mean(d * d, axis=0) + 1)", "a:mn"),
    ("a / sqrt(sum(a * a + 1, axis=1, keepdims=True))", "a:mk"),
    ("a[2:, 1:-1] + a[:-2, 1:-1] - a[1:-1, 2:] * a[1:-1, :-2]", "a:mn"),
    ("a + b.T", "a:mn b:nm"),
    ("a * x[:, None] + y", "a:mn x:m y:n"),
    ("mean(c, axis=(0, 1)), max(c, axis=(0, 1))", "c:mnk"),
    ("sum(c * w, axis=2)", "c:mnk w:k"),
    ("a @ b", "a:km b:mn"),
    ("stack((x, y, x), axis=1), repeat(x, 2)", "x:n y:n"),
    ("transpose(c, (1, 2, 0)).reshape(-1)", "c:mnk"),
    ("sum(c, axis=1)", "c:knm"),
    ("min(a[:, :, None] + b, axis=1)", "a:mn b:nk"),
]
TYPES = ["f4", "f4", "f4", "f8", "f2", "u1", "i1", "i2", "i4"]
SEEDS = int(os.environ.get("MINIPTX_SEEDS", 2))


def lengths(axes, rng):
    """Up to a few million elements, with lengths at, near and far from powers of two."""

    def near(length):
        return max(3, int(rng.choice([length, 2 ** round(np.log2(length)) + rng.choice([-1, 0, 0, 1, 4])])))

    k = int(rng.choice([2, 3, 4, 7, 16, 20, 33]))
    total = 2 ** rng.uniform(15, 21.3) / (k if "k" in axes and axes != {"m", "k"} else 1)
    m = total ** rng.uniform(0.1, 0.9) if "n" in axes else total / k
    return {"k": k, "4": 4, "m": near(m), "n": near(total / m if "m" in axes else total)}


def array(shape, dtype, rng):
    skip, step = rng.choice([0, 0, 0, 1]), rng.choice([1, 1, 1, 1, 2, -1])
    is_turned = rng.random() < 0.3
    *outer, inner = shape[::-1] if is_turned else shape
    size = (*outer, skip + inner * abs(step))
    whole = rng.uniform(-1, 1, size) if dtype[0] == "f" else rng.integers(-100 * (dtype[0] == "i"), 100, size)
    view = whole.astype(dtype)[..., skip:][..., ::step]
    return view.T if is_turned else view


def outcome(formula, inputs, device):
    try:
        results = miniptx.evaluate(formula, inputs, device=device)
    except miniptx.TrapError as trap:
        return [np.array(str(trap))]
    return results if isinstance(results, tuple) else [results]


@pytest.mark.parametrize("devices", [["cpu", "gpu-interp"], pytest.param(["gpu"], marks=pytest.mark.gpu)], ids="+".join)
@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("family", range(len(FAMILIES)))
def test_every_device_has_the_interpreters_bits(family, seed, devices):
    (formula, inputs), rng = FAMILIES[family], np.random.default_rng([family, seed])
    axes = dict(word.split(":") for word in inputs.split())
    sizes, dtype = lengths(set("".join(axes.values())), rng), rng.choice(TYPES)
    inputs = {name: array([sizes[axis] for axis in own], dtype, rng) for name, own in axes.items()}
    expected = outcome(formula, inputs, "interp")
    for device in devices:
        what = f"{formula} on {device}: {dtype}, {[(x.shape, x.strides) for x in inputs.values()]}"
        for got, want in zip(outcome(formula, inputs, device), expected, strict=True):
            np.testing.assert_array_equal(got, want, what, strict=True)
