"""The wider library, comprehensions and starred items against NumPy and Python."""

import numpy as np
import pytest
from oracle import assert_like_numpy, assert_same, programs, trap_of

import miniptx


def inputs(length, dtype):
    rng = np.random.default_rng(length)

    def uniform(*shape):
        return rng.uniform(-1, 1, shape).astype(dtype)

    return {
        "v": uniform(length),
        "i": rng.integers(-5, 6, length),
        "m": uniform(length - 1, length + 1),
        "cube": uniform(3, 4, length),
        "grid": np.sort(uniform(length + 2)),
        "holes": np.array([-np.inf, -2, -0.0, 0, np.nan, 1, 2.5, np.inf], dtype),
        "k": 3,
    }


@pytest.mark.parametrize("text", programs("library.txt", "\n"))
def test_like_numpy(text):
    assert_like_numpy(text, 1e-5, **inputs(5, "f4"))
    assert_like_numpy(text, 1e-12, **inputs(20, "f8"))


def test_a_generator_is_reduced_per_element():
    x = np.arange(-2.0, 3)
    text = "sum(c * x**n for n, c in enumerate((1, 2, 3))), max(x * s for s in (-1, 2)), any(x == n for n in (0, 1))"
    assert_same(miniptx.evaluate(text, x=x), (1 + 2 * x + 3 * x**2, np.maximum(-x, 2 * x), np.isin(x, (0, 1))), text)
    assert miniptx.evaluate("sum(x for _ in ()), prod(n for n in range(1, 31)) % 1000003", x=x) == (0, 90317)


@pytest.mark.parametrize(
    "text",
    [
        "sum((x * k for k in (1, 2, 3)), 1), sum((x for _ in (1,)), start=0.5)",
        "min((abs(x - c), k) for k, c in enumerate((0.0, 3.0, 3.0)))",
        "max((x // 2, 9), (1.0, x), (1.0, -x))",
        "min([(x, 1), (2.0, 0)])",
        "sum(x * 10**-k for k in range(3)),",
    ],
)
def test_pythons_own_reductions_are_like_pythons(text):
    xs = [-1.0, 1.5, 2.0, 2.75]
    want = np.array([eval(text, {"x": x}) for x in xs]).T
    np.testing.assert_array_equal(miniptx.evaluate(text, x=np.array(xs)), want, strict=True)


def test_einsum_keeps_integers_exact():
    assert miniptx.evaluate("einsum('i,i,i', a - b, b, b)", a=np.uint8([1, 9]), b=np.uint8([2, 3])) == 50


def test_a_negative_power_of_a_counter_is_a_float():
    assert_like_numpy("s = 0.0\nfor k in range(4): s = s + x * 2**-k\ns", x=np.arange(3, dtype="f4"))


def test_what_numpy_refuses_or_leaves_undefined():
    assert np.isnan(miniptx.evaluate("nanvar(x, ddof=2)", x=np.array([1, 2, np.nan])))
    assert trap_of("digitize(x, [1, 5, 2])", x=np.ones(2)).code == "assert"
    assert trap_of("choose(i, [1, 2])", i=np.array([0, -1])).element == (1,)
    with pytest.raises(miniptx.FormulaError, match="in place"):
        miniptx.evaluate("nan_to_num(x, copy=False); x", x=np.ones(2))


def test_the_library_adds_no_needless_checks():
    for text in ["interp(v, grid, grid)", "diagonal(m)", "take(v, i, mode='wrap')", "convolve(v, grid)", "tile(v, k)"]:
        assert "fault" not in miniptx.compile(text).ptx(inputs(20, "f4"), arch=90), text
    assert "fault" in miniptx.compile("v[i]").ptx(inputs(20, "f4"), arch=90)


def test_every_nan_has_one_view():
    nans = np.array([0x7FC00000, 0xFFC00000, 0x7F800001], "u4").view("f4")
    assert miniptx.evaluate("x.view(u32)", x=nans).tolist() == [0x7FC00000] * 3


def test_a_trap_in_the_library_has_the_place_of_the_call():
    trap = trap_of("1 + nanargmax(x, 1)", x=np.array([[1, np.nan], [np.nan, np.nan]]))
    assert (trap.code, trap.column, trap.element) == ("assert", 5, (1,))


@pytest.mark.parametrize(
    ("call", "code", "words"),
    [
        ("cross(v, v)", "arguments", "length 3"),
        ("split(v, 2)", "arguments", "equal parts"),
        ("tile(v, i)", "not-constant", "before the data"),
        ("ptp(m, 2)", "axis", "no axis 2"),
        ("ptp(lambda: 1)", "type", "a function"),
        ("ptp(m, dim=0)", "arguments", "`axis`"),
        ("norm(m, 2)", "arguments", "Frobenius"),
        ("einsum('ij,jk', m)", "arguments", "each operand"),
        ("einsum('i', m)", "arguments", "2 letters"),
        ("einsum('ij->k', m)", "arguments", "after `->`"),
        ("einsum('ij,jk', m, m)", "shape", "do not broadcast"),
        ("einsum('ii', m)", "shape", "share a letter"),
        ("sliding_window_view(v, 6)", "shape", "window of 6"),
        ("amax(v, where=v > 0)", "arguments", "initial=-inf"),
        ("divide(v, i, out=v, where=i != 0)", "arguments", "where(b != 0"),
        ("where(v > 0)", "arguments", "depend on the data"),
        ("all([v > 0, i > 0])", "ambiguous", "`a and b`"),
        ("any((v > 0, i > 0))", "ambiguous", "`a or b`"),
        ("prod([v, v])", "ambiguous", "`a * b`"),
        ("sum([1, 2], -1)", "ambiguous", "`start=`"),
        ("logspace(0, 1, 2, base=[2, 10])", "arguments", "one number"),
        ("zeros(3, 'i8')", "ambiguous", "`int64` or `int8`"),
        ("zeros(3, 'flaot32')", "type", "`float32`"),
        ("view(v, u8)", "type", "size of an element"),
        ("np.median(v)", "unknown-function", "sorts"),
        ("cumsum(v)", "unknown-function", "cumulative"),
    ],
)
def test_mistakes_are_placed_at_the_call(call, code, words):
    with pytest.raises(miniptx.FormulaError) as caught:
        miniptx.evaluate(f"1 + {call}", inputs(5, "f4"))
    assert (caught.value.code, caught.value.line, caught.value.column) == (code, 1, 5)
    assert words in str(caught.value)


def test_a_plain_number_steers_the_compiler_only_where_it_must():
    x = np.arange(20.0)
    for text, compilations in [("x * 2 if n > 2 else x", 1), ("x[1:] if n > 2 else x", 2)]:
        formula = miniptx.compile(text, device="cpu")
        for n in range(5):
            assert_same(formula(x=x, n=n), eval(text), text)
        assert formula.compilations == compilations
    assert_like_numpy("def f(n): return x if n == 0 else f(n - 1) + n\nf(k)", x=x, k=4)
    assert_like_numpy("rows = []\nfor n in range(k): rows += [x**n]\nstack(rows)", x=x, k=4)


def test_a_function_with_starred_parameters_and_imported_names_is_compiled():
    from numpy.linalg import norm

    @miniptx.jit
    def total(x, *others, scale=1):
        return (x + sum(norm(other) for other in others)) * scale

    x = np.array([3.0, 4])
    assert (total(x, x, 2 * x, scale=2).tolist(), total(x).tolist()) == ([36, 38], [3, 4])
