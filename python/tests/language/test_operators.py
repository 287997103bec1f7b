"""Every operator and exact function, on the edge values of every type."""

import itertools
import math
import operator

import numpy as np
import pytest
from oracle import FLOATS, INTEGERS, TYPES, all_pairs, assert_like_numpy, assert_same, by_numpy, edge_values, trap_of

import miniptx

BINARY = [
    f"a {symbol} b" for symbol in ["+", "-", "*", "/", "//", "%", "&", "|", "^", "<<", ">>", "<", "<=", "==", "!="]
]
BINARY += [f"{name}(a, b)" for name in ["fmod", "copysign", "nextafter", "logical_and", "logical_xor"]]
BINARY += ["where(a, a, b)", "a > b", "a >= b"]
# NumPy leaves the sign of a zero open here.
BINARY += [f"abs({name}(a, b))" for name in ["maximum", "minimum", "fmax", "fmin"]]
UNARY = ["-a", "~a", "round(a, 1)", "round(a, -1)", "a**1", "a**0", "clip(a, 1, 100)", "nan_to_num(a)"]
UNARY += [f"{name}(a)" for name in ["abs", "fabs", "sign", "sqrt", "square", "floor", "ceil", "trunc", "rint", "round"]]
UNARY += [f"{name}(a)" for name in ["isnan", "isinf", "isfinite", "signbit", "logical_not", "deg2rad", "rad2deg"]]


def check_wrapped(text, **inputs):
    """Under `wrapping`, the only departures from NumPy are those that the manual lists."""
    kinds = {np.result_type(x).kind for x in inputs.values()}
    try:
        want = np.asarray(by_numpy(text, **inputs))
    except OverflowError:
        return
    except TypeError:
        if kinds != {"b"}:
            with pytest.raises(miniptx.FormulaError):
                miniptx.evaluate(text, inputs)
        return
    if kinds == {"b"} and "+" in text:
        return
    if want.dtype == np.float16 and not any(np.result_type(x) == np.float16 for x in inputs.values()):
        want = by_numpy(text, **{name: np.float32(x) for name, x in inputs.items()})
    assert_same(
        miniptx.evaluate(f"wrapping({text})", inputs), want, (text, [np.result_type(x) for x in inputs.values()])
    )


@pytest.mark.parametrize("text", BINARY)
def test_arrays_meet_as_in_numpy(text):
    for first, second in itertools.product(TYPES, TYPES):
        a, b = all_pairs(first, second)
        check_wrapped(text, a=a, b=b)


@pytest.mark.parametrize("text", BINARY)
def test_plain_numbers_are_weak(text):
    for dtype, number in itertools.product(TYPES, [3, -2, 0.3, True]):
        if not (text.startswith("where") and number == -2):
            check_wrapped(text, a=edge_values(dtype), b=number)
            check_wrapped(text.replace(" b", f" ({number})"), a=edge_values(dtype))


@pytest.mark.parametrize("text", UNARY)
def test_functions_of_one_array(text):
    for dtype in TYPES:
        values = edge_values(dtype)
        if text == "round(a, -1)" and dtype.kind != "f":
            values = values[abs(values.astype(float)) < 120]
        check_wrapped(text, a=values)


def power(a, b):
    if b < 0:
        raise ValueError
    return a**b if abs(a) < 2 or b < 200 else math.inf


def shift_left(a, b):
    return a << min(b, 200)


EXACT = {"a + b": operator.add, "a - b": operator.sub, "a * b": operator.mul, "a // b": operator.floordiv}
EXACT |= {"a % b": operator.mod, "a ** b": power, "a << b": shift_left, "a >> b": operator.rshift}
EXACT |= {"a & b": operator.and_, "a | b": operator.or_, "a ^ b": operator.xor, "max(a, b)": max, "min(a, b)": min}
EXACT |= {"abs(a) - b": lambda a, b: abs(a) - b if abs(a) != 2**63 or a > 0 else math.inf}


def check_exact(text, compute, a, b, limit, literal=None):
    """Compares with Python's integers wherever the value fits `limit`, and expects a trap everywhere else."""
    wanted = []
    for x, y in zip(a.tolist(), np.broadcast_to(np.array(b, object), a.shape).tolist(), strict=True):
        try:
            value = compute(x, y)
            wanted.append(value if np.iinfo(limit).min <= value <= np.iinfo(limit).max else None)
        except (ZeroDivisionError, ValueError):
            wanted.append(None)
    written = text.replace(" b", f" ({b})") if literal else text
    formula = miniptx.compile(f"where(keep, {np.dtype(limit).name}({written}), 0)")
    inputs = {"a": a} if literal else {"a": a, "b": b}
    fits = np.array([value is not None for value in wanted])
    assert formula(keep=fits, **inputs).tolist() == [value or 0 for value in wanted], (text, a, b)
    failing = np.flatnonzero(~fits)
    for position in failing[:: len(failing) // 3 + 1]:
        with pytest.raises(miniptx.TrapError):
            formula(keep=np.arange(len(a)) == position, **inputs)


@pytest.mark.parametrize("text", EXACT)
def test_integers_are_exact_or_trap(text):
    some = [dtype for dtype in INTEGERS if dtype.itemsize != 2]
    for first, second in itertools.product(some, some):
        common = np.result_type(first, second)
        if common.kind != "f":
            check_exact(text, EXACT[text], *all_pairs(first, second), "u8" if common == "u8" else "i8")


@pytest.mark.parametrize("text", EXACT)
def test_weak_integers_of_any_size_are_exact(text):
    for dtype, number in itertools.product(["u1", "i4", "i8", "u8"], [0, -1, 4, -7, 2**40 + 1, -(2**63), 2**64 - 1]):
        for literal in [False, True]:
            check_exact(
                text, EXACT[text], edge_values(np.dtype(dtype)), number, "u8" if dtype == "u8" else "i8", literal
            )


def test_casts_keep_the_value_or_trap():
    for source, target in itertools.product(TYPES, INTEGERS):
        values, info = edge_values(source), np.iinfo(target)
        if source in FLOATS:
            with np.errstate(over="ignore"):
                ends = np.array([info.min, info.max, float(info.min) - 1, float(info.max) + 1], float).astype(source)
            values = np.concatenate([values, ends, np.nextafter(ends, source.type(0))])
        fits = np.array([math.isfinite(x) and info.min <= int(x) <= info.max for x in values.tolist()])
        formula = miniptx.compile(f"where(keep, {target.name}(x), 0)")
        assert_same(
            formula(keep=fits, x=values), np.where(fits, values, source.type(0)).astype(target), (source, target)
        )
        for position in np.flatnonzero(~fits)[-3:]:
            with pytest.raises(miniptx.TrapError, match="overflow"):
                formula(keep=np.arange(len(values)) == position, x=values)


@pytest.mark.parametrize(
    "text",
    [
        "(2**200 + 1) % 1000 - (-7 // 2) + (-7 % 3) + (~5 ^ 3) + (-1 << 70 >> 68)",
        "0x_ff + 0o17 + 0B11 + 1_000 + 00",
        "1_0.5e1 + .5 + 2. + 1E-2",
        "10**-3 + 7 / 2 + 10**400 / 10**399 + 3 * 10**-320 * 1e300",
        "(2**53 + 1) / 3 + 1 / 10**323 * 1e308 * 1e30",
        "max(2**70, 5, -1) // 2**68 + abs(-2**70) // 2**69 + int(7.9) + int(-7.9)",
        "7.5 // 2 + 7.5 % -2 + 2**0.5",
        "1 < 2 < 3 != 4 and not 0 and (0 or 5)",
        "2**63",
    ],
)
def test_literals_are_pythons(text):
    assert_same(miniptx.evaluate(text), eval(text), text)


def test_an_integer_array_compares_with_any_literal():
    a = np.array([0, 2**64 - 1], "u8")
    assert [x.all() for x in miniptx.evaluate("a < 2**64, a != 2**64, a > -2**70, a >= -1", a=a)] == [True] * 4


@pytest.mark.parametrize(
    ("text", "code", "column", "element"),
    [
        ("1 - a // b", "division-by-zero", 7, 1),
        ("(a // b) * 0", "division-by-zero", 4, 1),
        ("(a // b) ** 0", "division-by-zero", 4, 1),
        ("f32(a // b) ** 0", "division-by-zero", 7, 1),
        ("isnan(a // b)", "division-by-zero", 9, 1),
        ("q = a // b; wrapping(q // 0 + (q << 99))", "division-by-zero", 7, 1),
        ("(a // b) < 1000", "division-by-zero", 4, 1),
        ("1 if a // b else 1", "division-by-zero", 8, 1),
        ("[5][a // b * 0]", "division-by-zero", 7, 1),
        ("array([5])[a // b * 0]", "division-by-zero", 14, 1),
        ("a // b + (1 << b - 1)", "division-by-zero", 3, 1),
        ("a // b + u8(a * 100)", "overflow", 10, 0),
        ("(a // b)[::-1]", "division-by-zero", 4, 0),
    ],
)
def test_taint_reaches_the_result(text, code, column, element):
    trap = trap_of(text, a=np.array([3, 1], "u1"), b=np.array([3, 0], "u1"))
    assert (trap.code, trap.column, trap.element) == (code, column, (element,))


@pytest.mark.parametrize(
    "text", ["b and a // b", "not b or a // b", "a // b if b else 0", "0 < b < a // b", "q = a // b; a", "(a // b)[:1]"]
)
def test_an_unchosen_side_does_not_trap(text):
    assert miniptx.evaluate(text, a=np.array([9, 1]), b=np.array([2, 0]))[0]


@pytest.mark.parametrize(
    "test",
    ["[1] == (1,)", "[n] != (n,)", "[n] == [n]", "(n, 1) in ([n, 1],)", "x.shape == [2]", "range(n)", "range(1, n)"],
)
def test_sequences_are_tested_as_in_python(test):
    for n in range(3):
        assert_like_numpy(f"x if {test} else -x", x=np.array([1.0, 2.0]), n=n)


@pytest.mark.parametrize("items", ["(0,)", "[0, 1]", "range(2)"])
def test_bool_of_a_sequence_is_ambiguous(items):
    with pytest.raises(miniptx.FormulaError, match="two likely meanings"):
        miniptx.evaluate(f"bool({items})")


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_a_sum_traps_exactly_when_its_total_does_not_fit(dtype):
    info = np.iinfo(dtype)
    for end, step in [(info.max, 1), (info.min, -1)][: 1 + (info.min < 0)]:
        share, rest = divmod(end, 5000)
        x = np.array([share] * 4999 + [share + rest], dtype)
        assert miniptx.evaluate("sum(x)", x=x) == end
        x[0] = share + step
        assert trap_of("sum(x)", x=x).code == "overflow"
