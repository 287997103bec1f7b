"""Indexing, movement and reductions against NumPy."""

import itertools
import warnings

import numpy as np
import pytest
from oracle import TYPES, assert_like_numpy, assert_same, by_numpy, programs, trap_of

import miniptx

# Short axes are constants in a kernel, long ones are symbols, and lengths 0 and 1 have rules of their own.
SHAPES = [(4, 3, 5), (18, 20, 19), (1, 17, 1), (2, 0, 3)]


REDUCTIONS = ["sum", "prod", "min", "max", "mean", "var", "std", "any", "all", "count_nonzero", "argmin", "argmax"]
REDUCTIONS += ["nansum", "nanprod", "nanmean", "nanvar", "nanstd", "nanmin", "nanmax"]


def like_numpy_or_refused(text, rtol=0.0, **inputs):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            by_numpy(text, **inputs)
        except (ValueError, IndexError):
            with pytest.raises((miniptx.FormulaError, miniptx.TrapError)):
                miniptx.evaluate(text, inputs)
        else:
            assert_like_numpy(text, rtol, **inputs)


def counting(shape, dtype="i4"):
    return np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape).astype(dtype)


@pytest.mark.parametrize("text", programs("movements.txt", "\n"))
def test_movement(text):
    for shape in SHAPES:
        like_numpy_or_refused(text, x=counting(shape), k=-2)


def test_every_slice():
    bounds = ["", -9, -5, -2, -1, 0, 1, 4, 5, 10**30]
    for step in ["", 2, -1, -3, -(10**30)]:
        text = ", ".join(f"x[{start}:{stop}:{step}]" for start, stop in itertools.product(bounds, bounds))
        formula = miniptx.compile(text, device="interp")
        for x in map(np.arange, [0, 1, 2, 5, 6, 20]):
            assert_same(formula(x=x), by_numpy(text, x=x), (step, x))


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reduction_axes(name):
    for shape in SHAPES:
        x = 1 + np.sin(counting(shape, "f8")) / 8
        x.flat[1::7] = np.nan if name.startswith("nan") else 0
        for axis in [
            "None",
            "0",
            "-1, keepdims=True",
            "None, keepdims=True",
            *([] if "arg" in name else ["(2, 0)", "()"]),
        ]:
            like_numpy_or_refused(f"{name}(x, axis={axis})", 1e-12, x=x)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reduction_types(name):
    for dtype in TYPES:
        x = (counting((3, 21)) % 3 + (name != "all")).astype(dtype)
        assert_like_numpy(f"{name}(x[:, :9], axis=1)", 2e-3 if dtype == "f2" else 1e-6, x=x)


def test_nans_in_reductions():
    x = np.array([[np.nan, np.nan], [1, np.nan], [np.nan, -np.inf], [2, 2]])
    for name in REDUCTIONS:
        like_numpy_or_refused(f"{name}(x, axis=1)", 1e-15, x=x)
    like_numpy_or_refused(
        "x.var(1, ddof=1), std(x, axis=0, ddof=9), sum(x > 0, dtype=u8), x.mean(dtype=f32)", 1e-15, x=x
    )


def test_integer_reductions_check_only_their_total():
    big = np.array([2**63 - 1, 2**63 - 1, -(2**63), -(2**63), 7])
    assert miniptx.evaluate("sum(x), prod(x * (x != 7))", x=big) == (5, 0)
    assert miniptx.evaluate("prod(x)", x=np.array([2**32, -(2**31)])) == -(2**63)
    assert miniptx.evaluate("wrapping(sum(x[:2]))", x=big) == -2
    for text in ["sum(x[:2])", "sum(x[1:4])", "prod(x)", "sum(u64(x[:2]) + 1)", "x[:2] @ [1, 1]", "sum(u8(x[4:]) - 8)"]:
        assert trap_of(text, x=big).code == "overflow", text


@pytest.mark.parametrize("dtype", ["?", "i4", "f2", "f4", "f8"])
def test_products(dtype):
    shapes = [(), (3,), (2, 3), (3, 20), (20, 3), (4, 2, 3), (4, 3, 1), (1, 1, 3, 2), (1, 3), (3, 0), (0, 2)]
    for first, second in itertools.product(shapes, shapes):
        a, b = (np.array(counting(shape or 1).reshape(shape) % 4, dtype) for shape in (first, second))
        for text in ["a @ b", "dot(a, b)", "outer(a, b)"][: 3 if dtype == "f4" else 1]:
            like_numpy_or_refused(text, a=a, b=b)


@pytest.mark.parametrize(
    "text",
    [
        "arange(5), arange(n), arange(2, n, 3), arange(n, -n, -4), arange(n, 0), arange(n, dtype=f32)",
        "arange(0.5, n, 0.1), arange(1, 0, -0.3), arange(2**62, 2**62 + n)",
        "linspace(0, 1), linspace(-1, 0.3, n), linspace(2, 3, n, endpoint=False), linspace(2, 3, 1), linspace(2, 3, 0)",
        "linspace(-9, 9, n, dtype=i32), linspace(f32(0), 1, n), linspace([0, 1], 5, 4)",
        "zeros((2, n)), full(n, 3), array([[1, 2], [3, 4.5]]), array([True, False]), asarray(n), array([])",
    ],
)
def test_new_arrays(text):
    for n in [1, 23]:
        assert_like_numpy(text, n=n)


def test_a_lookup_is_checked():
    table = np.arange(10.0)
    assert_like_numpy("table[i]", table=table, i=np.array([[-10, 9], [0, -1]], "i1"))
    for bad in [np.array([0, 10], "u1"), np.array([0, -11]), np.array([0, 2**64 - 1], "u8"), np.array([0, -(2**63)])]:
        assert trap_of("table[i]", table=table, i=bad).element == (1,)
        assert miniptx.evaluate("table[i] if i == 0 else -1", table=table, i=bad).tolist() == [0, -1]
    assert trap_of("table[k]", table=table, k=10).code == "index"
    assert trap_of("table[i]", table=table[:0], i=np.array([0])).code == "index"


def test_a_mismatch_names_both_shapes_and_marks_the_operator():
    with pytest.raises(miniptx.FormulaError, match=r"\(3, 40\) and \(3,\)") as caught:
        miniptx.evaluate("1 + a * b", a=np.ones((3, 40)), b=np.ones(3))
    assert caught.value.column == 7


@pytest.mark.parametrize("dtype", [bool, "i4", "f4"])
@pytest.mark.parametrize("text", ["a.min(axis=1)", "max(a)", "nanmax(a)", "argmin(a)"])
def test_nothing_has_no_extreme(text, dtype):
    with pytest.raises(miniptx.FormulaError, match="no least or greatest"):
        miniptx.evaluate(text, a=np.zeros((2, 0), dtype))


def test_one_reshape_serves_shapes_whose_axes_match_up_differently():
    formula = miniptx.compile("x.reshape(p, q, -1)")
    for shape, p, q in [((20, 30, 40), 20, 60), ((20, 30, 40), 30, 20), ((20, 30, 40), 25, 32), ((40, 20, 30), 20, 40)]:
        x = np.arange(24000).reshape(shape[::-1]).T
        np.testing.assert_array_equal(formula(x=x, p=p, q=q), x.reshape(p, q, -1), strict=True)


def test_a_size_may_come_from_arithmetic_that_wraps():
    x = np.arange(20.0)
    formula = miniptx.compile("x[: wrapping(n * 4611686018427387905)]")
    for n in [4, 8, 1, 3]:
        np.testing.assert_array_equal(formula(x=x, n=n), x[: {1: 20, 3: 0}.get(n, n)])
