"""Every scheduling strategy against NumPy, bit for bit, with sums in the documented order."""

import numpy as np
import pytest

import miniptx

DEVICES = ["interp", "cpu", "c", "cpu-interp", "gpu-interp", pytest.param("gpu", marks=pytest.mark.gpu)]


def pairwise(x, axis):
    x = np.moveaxis(x, axis, 0)
    while len(x) > 1:
        paired = len(x) // 2 * 2
        x = np.concatenate([x[0:paired:2] + x[1:paired:2], x[paired:]])
    return x[0]


def tree_sum(x, axis=None, keepdims=False):
    if x.dtype.kind != "f":
        return np.sum(x, axis, keepdims=keepdims)
    axes = sorted(range(x.ndim) if axis is None else np.atleast_1d(axis) % x.ndim)
    for last in reversed(axes):
        x = np.expand_dims(pairwise(x, last), last)
    return x if keepdims else x.squeeze(tuple(axes))


def tree_mean(x, axis=None, keepdims=False):
    total = tree_sum(x, axis, keepdims)
    return total / x.dtype.type(x.size // total.size)


def chained_matmul(a, b):
    """For f32. A product of two is exact in f64, so one more rounding all but always gives the fused result."""
    rows, columns = np.atleast_2d(a).astype("f8"), (b[:, None] if b.ndim == 1 else b).astype("f8")
    chains = []
    for first in range(0, rows.shape[-1], 256):
        total = np.float32(-0.0)
        for k in range(first, min(first + 256, rows.shape[-1])):
            total = (rows[..., :, k, None] * columns[..., k, None, :] + total).astype("f4")
        chains.append(total)
    return pairwise(np.stack(chains), 0).reshape((a @ b).shape)


NAMES = {**vars(np), "sum": tree_sum, "mean": tree_mean, "matmul": chained_matmul, "f32": np.float32, "u8": np.uint8}

NORMALIZE = "d = x - max(x, axis=-1, keepdims=True)\nd / sum(d * d, axis=-1, keepdims=True)"
STANDARDIZE = "d = x - mean(x, axis=0)\nd / sqrt(mean(d * d, axis=0) + 1e-5)"
HEAT = "u[1:-1, 1:-1] + 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])"
DISTANCES = "sum((x[:, None, :] - y[None, :, :]) ** 2, axis=2)"
ROWS = ["5", "17", "1000", "4099", "70001", "300000", "7,3", "33001,3", "33,17", "9,100", "5,1001", "3,4000", "2,20000"]
COLUMNS = ["3,40", "1000,3", "70001,3", "999,50", "30000,50", "100,1500", "4,70,33", "F 900,40"]

# Each case is a formula, then each input as "[F] [dtype] shape", where F is column-major order.
CASES = [
    *(("x * 5 + 1", {"x": shape}) for shape in ["2", "1027", "40000", "40003", "f8 40001", "F 233,235"]),
    *(("x * w", {"x": f"{m},{n}", "w": f"{n}"}) for m, n in [(101, 7), (20000, 3), (700, 50), (701, 51), (20, 2048)]),
    ("x * w", {"x": "837,44", "w": "837,1"}),
    ("x * w", {"x": "5,1,44", "w": "19,1"}),
    ("sqrt(w * w + 1) / (w * w + 2) * x", {"x": "300,400", "w": "400"}),
    *(("a + b.T", {"a": f"{m},{n}", "b": f"{n},{m}"}) for m, n in [(128, 192), (131, 67), (20, 500)]),
    ("a + transpose(b, (2, 1, 0))", {"a": "f8 70,3,66", "b": "f8 66,3,70"}),
    *((HEAT, {"u": shape}) for shape in ["20,20", "70,1100", "F 75,99", "f8 100,130"]),
    ("x[::-1, 1::2] - x[:, :-1:2]", {"x": "30,100"}),
    ("x.T.reshape(-1, 6) * 2", {"x": "20,33"}),
    ("roll(x, 3, axis=1) - roll(x, -1, axis=0)", {"x": "19,150"}),
    *((f"pad(x, 2, mode='{mode}')", {"x": "19,150"}) for mode in ["constant", "edge", "wrap", "reflect"]),
    ("concatenate((a, b * 2, a), axis=1)", {"a": "5,70", "b": "5,131"}),
    ("stack((a, a * b, b), axis=-1)", {"a": "500", "b": "500"}),
    ("u = x\n" + "u = (u[2:] + u[:-2]) * 0.25 + u[1:-1] * 0.5\n" * 20 + "u", {"x": "500"}),
    *((formula, {"x": shape}) for formula in ["sum(x, axis=-1)", "argmax(x, axis=-1)", NORMALIZE] for shape in ROWS),
    *((formula, {"x": shape}) for formula in ["sum(x, axis=0)", "argmin(x, axis=0)", STANDARDIZE] for shape in COLUMNS),
    *(("sum(x), min(x), sum(x > 0)", {"x": shape}) for shape in ["f8 50001", "300,70", "F 300,70", "3000,3"]),
    ("sum(x, axis=1), argmin(x, axis=1), max(x)", {"x": "u1 40,3000"}),
    ("sum(x * w, axis=0), argmax(x * w, axis=0)", {"x": "2100,2000", "w": "2100,1"}),
    ("x = x + roll(x * 0.1, 1)\n" * 30 + "x", {"x": "300"}),
    ("x = x.T.reshape(40, 50) + 1\n" * 60 + "x", {"x": "40,50"}),
    ("x[:-4] + x[1:-3] * 2 - x[4:]", {"x": "9003"}),
    ("sum(x, axis=(0, 2))", {"x": "40,30,50"}),
    ("sum(x, axis=0) + sum(x, axis=1)", {"x": "90,90"}),
    ("m = mean(x, axis=1)\nm, x - m[:, None]", {"x": "21,300"}),
    ("diff(sum(x, axis=1))", {"x": "50,60"}),
    (f"array({[k * k % 41 for k in range(40)]})[x % 40]", {"x": "u1 500"}),
    ("x[argmax(w)] * 2", {"x": "100,40", "w": "100"}),
    ("u8(sum(f32(x) * abs(w) / 4, axis=-1))", {"x": "u1 237,151,3", "w": "3"}),
    *((f"sum(w / (1 + {DISTANCES}), axis=1)", {"x": f"{m},3", "y": "300,3", "w": "300"}) for m in [5, 100, 1100]),
    *((f"argmin({DISTANCES}, axis=1)", {"x": f"{m},{d}", "y": f"41,{d}"}) for m, d in [(1100, 16), (200, 40)]),
    (f"sum({DISTANCES})", {"x": "70,2", "y": "90,2"}),
    (DISTANCES, {"x": "70,37", "y": "90,37"}),
    ("d = x[:, None] - x\nsum(d / sum(d * d + 1, axis=2, keepdims=True), axis=1)", {"x": "100,3"}),
    *(("min(a[:, :, None] + b, axis=1)", {"a": f"{t} 67,45", "b": f"{t} 45,100"}) for t in ["f4", "f8", "i4"]),
    ("argmax(a[:, :, None] * b, axis=1)", {"a": "40,50", "b": "50,60"}),
    *(
        ("matmul(a, b)", {"a": a, "b": b})
        for a, b in [("64,64", "64,128"), ("37,531", "531,70"), ("F 40,300", "F 300,50"), ("F 70,90", "F 90,270")]
    ),
    *(("matmul(a, b)", {"a": a, "b": b}) for a, b in [("50,700", "700"), ("700", "700,50"), ("3000", "3000")]),
    *(("matmul(a, b)", {"a": a, "b": b}) for a, b in [("3,40,33", "33,40"), ("100,3", "3,3"), ("30,2100", "2100,30")]),
    *(("matmul(a, b)", {"a": a, "b": b}) for a, b in [("270,1001", "1001"), ("7000,40", "40,3"), ("3,90112", "90112")]),
    ("matmul(a, b)", {"a": "262199", "b": "262199"}),
    *((NORMALIZE, {"x": f"F 4100,{n}"}) for n in [20, 100, 700]),
    ("sum((x[1:] > 100) != (x[:-1] > 100)), argmax(x[1:]), sum(f32(x) * 0.1)", {"x": "u1 70006"}),
    ("sum(f32(x) * 0.1, axis=(0, 1))", {"x": "u1 30,1200,3"}),
    ("sum(w / (2 + x[:, None] * w), axis=1)", {"x": "66000", "w": "5"}),
    *(
        ("matmul(a, b)", {"a": a, "b": b})
        for a, b in [("9,32,32", "9,32,32"), ("5,25,70", "70,31"), ("5,600", "600,900")]
    ),
    *(("stack((x, x[::-1], x), axis=-1)", {"x": f"{t} 9001"}) for t in ["u1", "i2", "f2", "f8"]),
    ("stack((x > 0, x < 0.5), axis=-1)", {"x": "9001"}),
    *(("transpose(x, (2, 0, 1)).reshape(-1)", {"x": shape}) for shape in ["u1 70,90,3", "70,3,80", "20,21,22"]),
    ("matmul(x.T, x)", {"x": "8500,19"}),
    ("argmin(a[:, :, None] + b, axis=1)", {"a": "17,8300", "b": "8300,20"}),
    *((f"pad(x, 3, mode='{mode}')", {"x": "i1 40,530"}) for mode in ["constant", "edge", "reflect"]),
    ("concatenate((x, roll(x, 5, axis=1), triu(x, 70)), axis=1)", {"x": "u1 20,531"}),
    *(
        (f"min(x, axis={axis}), max(x, axis={axis}), all(x != 7, axis={axis}), sum(x > 9, axis={axis})", {"x": shape})
        for axis in [0, 1]
        for shape in ["u1 203,1031", "i1 70,2100"]
    ),
    *(("argmin(x, axis=-1), argmax(x, axis=-1), max(x, axis=-1)", {"x": x}) for x in ["u1 131073", "3,200001"]),
    *(
        (f"concatenate([x[k:, k:][:9, :70] for k in range(6)], axis={axis})", {"x": f"{dtype} 20,80"})
        for axis in [0, 1, None]
        for dtype in ["u1", "f8"]
    ),
    *((f"{move}, x[..., ::-1]", {"x": "u1 9,531,3"}) for move in ["roll(x, 5, 1)", "pad(x, ((1, 1), (2, 2), (0, 0)))"]),
    ("hstack((x, x[:, :2])), x * w", {"x": "u1 9001,5", "w": "5"}),
    ("table[x]", {"table": "i2 256", "x": "u1 9001"}),
    ("tile(x, (2, 3)), repeat(repeat(x, 2, 0), 3, 1)", {"x": "30,70"}),
    ("maximum(matmul(matmul(a, b), a) + c, 0)", {"a": "40,50", "b": "50,40", "c": "50"}),
]


def array(description, rng):
    *words, shape = description.split()
    dtype = np.dtype(next((word for word in words if word != "F"), "f4"))
    shape = [int(length) for length in shape.split(",")]
    values = rng.uniform(-1, 1, shape) if dtype.kind == "f" else rng.integers(0, 256, shape)
    return values.astype(dtype, order="F" if "F" in words else "C")


def expected(formula, inputs):
    *bindings, last = formula.split("\n")
    names = {**NAMES, **inputs}
    exec("\n".join(bindings), names)
    return eval(last, names)


def assert_same(got, want):
    for result, answer in zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]:
        np.testing.assert_array_equal(result, answer, strict=True)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("formula", "shapes"), CASES, ids=lambda case: str(case)[-48:])
def test_gives_numpys_bits(formula, shapes, device):
    rng = np.random.default_rng(1)
    inputs = {name: array(description, rng) for name, description in shapes.items()}
    assert_same(miniptx.evaluate(formula, inputs, device=device), expected(formula, inputs))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("formula", ["x * w[0]", "sum(x * w, axis=1)", STANDARDIZE, NORMALIZE, "matmul(x.T, x)"])
def test_a_plan_serves_only_the_calls_that_it_is_right_for(formula, device):
    """One formula keeps its plans from call to call, so a missing guard shows as a wrong answer."""
    rng = np.random.default_rng(2)
    compiled = miniptx.compile(formula, device=device)
    for _ in range(12 if device == "c" else 40):
        m, n = rng.choice([2, 17, 24, 32, 33, 64, 100, 130], 2)
        skip, step = rng.integers(2), rng.choice([1, 1, 1, -1, 2])
        x = array(f"{rng.choice(['', '', 'F'])} {m},{skip + n * abs(step)}", rng)[:, skip:][:, ::step]
        inputs = {name: value for name, value in [("x", x), ("w", array(str(n), rng))] if name in compiled.inputs}
        assert_same(compiled(**inputs), expected(formula, inputs))


@pytest.mark.parametrize("device", DEVICES[-2:])
@pytest.mark.parametrize("dtype", ["u1", "i1"])
def test_a_table_has_the_bits_of_its_function(dtype, device):
    formula, x = "sin(f32(x) / 255) ** 2.2 * k + y", array(f"{dtype} F 1500,1400", np.random.default_rng(4))
    assert miniptx.compile(formula).ptx(x=x, k=3.0, y=x.T.copy().T).count(".entry") == 2
    got, want = (miniptx.evaluate(formula, x=x, k=3.0, y=x, device=each) for each in [device, "cpu"])
    assert got.flags.f_contiguous
    assert_same(got, want)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["u1", "i2"])
def test_pixels_are_scaled_with_one_rounding(dtype, device):
    x = np.arange(-(2**15), 2**15).astype(dtype)
    for divisor in [255, -3, 32767, 1e-8]:
        got, want = miniptx.evaluate(f"f32(x) / {divisor}", x=x, device=device), x.astype("f4") / divisor
        assert_same(got.view("u4"), want.view("u4"))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("length", [40, 5000, 140_000])
def test_ties_and_nan_go_to_the_first(length, device):
    x = np.ones((3, length), "f4")
    x[0, [length // 3, length - 1]] = [0.0, -0.0]
    x[1, [1, length // 2, length - 2]] = [-np.inf, np.nan, np.nan]
    x[2] = np.inf
    for formula, rows in [("argmin(x, axis=1)", x), ("argmin(x, axis=0)", np.tile(x, (8, 1)).T.copy())]:
        assert miniptx.evaluate(formula, x=rows, device=device)[:3].tolist() == [length // 3, length // 2, 0]


@pytest.mark.parametrize("device", ["cpu", "cpu-interp"])
@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_an_out_may_start_anywhere_in_a_cache_line(dtype, device):
    x = array(f"{dtype} 12289", np.random.default_rng(3))
    for start in range(1, 65, 3):
        memory = np.full(len(x) + 130, 7, dtype)
        miniptx.evaluate("maximum(x, 0)", x=x, out=memory[start : start + len(x)], device=device)
        assert_same(memory, np.pad(np.maximum(x, 0), (start, 130 - start), constant_values=7))


@pytest.mark.parametrize("device", DEVICES)
def test_results_in_different_orders(device):
    x = array("65,70", np.random.default_rng(4))
    for orders in ["CF", "FC"]:
        out = tuple(np.empty_like(x, order=order) for order in orders)
        miniptx.evaluate("x + 1, x * 2", x=x, out=out, device=device)
        assert_same(np.stack(out), np.stack([x + 1, x * 2]))


@pytest.mark.parametrize("device", ["cpu", *DEVICES[-2:]])
@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_every_half_rounds_as_it_does_through_f32(dtype, device):
    x = np.arange(2**16, dtype="u2").view("f2" if dtype == "f16" else pytest.importorskip("ml_dtypes").bfloat16)
    y = np.concatenate(
        [x[[0, 1, 0x7C00, 0x7F80, 0x7FFF, 0x8000]], np.random.default_rng(5).choice(x, 200 if device == "gpu" else 8)]
    )[:, None]
    formula = "x + y, x - y, x * y, x / y, 3 / x, x / k, x * y + x, minimum(x, y), maximum(-x, abs(y)), x * 0.3 + k"
    got, want = (miniptx.evaluate(formula, x=x, y=y, k=0.7, device=each) for each in [device, "c"])
    for result, answer in zip(got, want, strict=True):
        assert_same(*(np.where(np.isnan(half.astype("f4")), 1, half.view("u2")) for half in [result, answer]))


@pytest.mark.parametrize("device", DEVICES)
def test_a_long_search_finds_the_first_of_equals(device):
    formula = miniptx.compile("argmax(x), argmin(-x)", device=device)
    for places, value in [([140000], 1), ([131071, 140000], 1), ([32768, 70000], np.nan), ([], 1)]:
        x = np.zeros(140001, "f4")
        x[places] = value
        assert formula(x=x) == (np.argmax(x),) * 2


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_positions_that_wrap_within_a_vector(dtype, device):
    x, top = array(f"{dtype} 9001", np.random.default_rng(5)), 2**63 - 1
    text = "where(wrapping(arange(len(x)) + k) < m, x, 1), where(m <= wrapping(k - arange(len(x))), x, 2)"
    formula, along = miniptx.compile(text, device=device), np.arange(len(x))
    for k, m in [(top - 45, 0), (top - 45, top - 9), (-top + 45, -top + 9), (5, top), (5, -top - 1), (-50, 21)]:
        want = np.where(along + k < m, x, 1), np.where(m <= k - along, x, 2)
        assert_same(formula(x=x, k=np.int64(k), m=np.int64(m)), want)
        assert_same(formula(x=x, k=k, m=m), want)
