"""Functions, branches and loops against the same source run by Python."""

import contextlib
import itertools
import random
from typing import NamedTuple

import numpy as np
import pytest
from oracle import SEEDS, assert_like_numpy, programs, trap_of

import miniptx

PER_ELEMENT = programs("per_element.txt")

A, B = (grid.ravel() for grid in np.meshgrid(np.arange(-5, 28), np.arange(-4, 9)))


def assert_like_python(source):
    scope = {"NamedTuple": NamedTuple}
    exec(source, scope)
    want = np.array([scope["f"](x, y) for x, y in zip(A.tolist(), B.tolist(), strict=True)]).T
    got = miniptx.evaluate(f"{source}\nf(a, b)", a=A, b=B)
    got = [np.broadcast_to(x, A.shape) for x in got] if isinstance(got, tuple) else np.broadcast_to(got, A.shape)
    np.testing.assert_array_equal(got, want, source)


@pytest.mark.parametrize("number", range(len(PER_ELEMENT)))
def test_each_element_takes_its_own_path(number):
    assert_like_python(PER_ELEMENT[number])


def random_function(rng):
    """Small integers throughout, and loops that end."""
    names = ["a", "b", "c", "d"]

    def value(depth=2):
        if depth == 0 or rng.random() < 0.3:
            return rng.choice([*names, str(rng.randint(-3, 5))])
        x, y = value(depth - 1), value(depth - 1)
        forms = [f"{x} + {y}", f"{x} - {y}", f"{x} * {y} % 11", f"{y} and {x} // {y}", f"max({x}, {y})", f"{x} ^ {y}"]
        return "(" + rng.choice([*forms, f"{x} if {condition()} else {y}"]) + ")"

    def condition():
        return f"{value(1)} {rng.choice(['<', '==', '!=', '>='])} {value(0)}"

    def block(depth, in_loop):
        lines = []
        for _ in range(rng.randint(1, 3)):
            kind, name = (
                rng.choice(["set", "count", *["if", "if", "for", "while"] * (depth < 3)]),
                rng.choice(names[:4]),
            )
            if kind == "set":
                lines.append(f"{name} = {value()} % 23 - 7")
            elif kind == "count":
                lines.append(f"{name} += {rng.randint(-2, 3)}")
            elif kind == "if":
                for head in [f"if {condition()}:", *rng.choice([[], ["else:"], [f"elif {condition()}:", "else:"]])]:
                    exits = [f"return {value()}", *["break", "continue"] * 2 * in_loop]
                    lines += [head, *block(depth + 1, in_loop), *["  " + rng.choice(exits)] * (rng.random() < 0.4)]
            elif kind == "for":
                lines.append(
                    f"for i{depth} in range({rng.choice(['3', f'{value(1)} % 4', f'{value(0)} % 5, -1, -2'])}):"
                )
                names.append(f"i{depth}")
                lines += block(depth + 1, True)
                names.pop()
            else:
                lines += [f"n{depth} = 0", f"while n{depth} < 4 and {condition()}:", f"  n{depth} += 1"]
                lines += block(depth + 1, True)
        return ["  " + line for line in lines]

    return "\n".join(["def f(a, b):", "  c, d = 0, 1", *block(0, False), "  return a + 3*b + 9*c + 27*d"])


@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs(seed):
    assert_like_python(random_function(random.Random(seed)))


WHOLE_ARRAYS = programs("whole_arrays.txt")


@pytest.mark.parametrize("number", range(len(WHOLE_ARRAYS)))
def test_loops_over_whole_arrays(number):
    rng = np.random.default_rng(number)
    for n in [0, 1, 6]:
        assert_like_numpy(WHOLE_ARRAYS[number], 1e-12, u=rng.random((19, 21)), v=rng.random(21), n=n)


@pytest.mark.parametrize(
    ("start", "update", "dtype"),
    [("0", "s + x", "f4"), ("0.0", "s + h", "f2"), ("0", "s + 1", "i8"), ("0", "s + c", "u1"), ("c", "s / 2", "f8")],
)
def test_a_variable_is_promoted_around_its_loop(start, update, dtype):
    inputs = {"x": np.ones(2, "f4"), "h": np.ones(2, "f2"), "c": np.ones(2, "u1")}
    assert miniptx.evaluate(f"s = {start}\nfor _ in range(5): s = {update}\ns", inputs).dtype == dtype


def test_integers_stay_exact_around_a_loop():
    c = np.array([200, 1], "u1")
    assert miniptx.evaluate("s = c\nfor _ in range(999): s += c\ns // 1000", c=c).tolist() == [200, 1]
    assert trap_of("s = c\nfor _ in range(999): s *= c\ns > 0", c=c).element == (0,)
    hashed = miniptx.evaluate("h = u32(c)\nfor i in range(9): h = wrapping(h * 16777619 ^ i)\nh", c=c)
    want = c.astype("u4")
    for i in range(9):
        want = want * 16777619 ^ i
    assert hashed.tolist() == want.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "while x > 0: x += 1\nx",
        "while True: pass\nx",
        "n = 0\nwhile x > 0: n += 1\nx",
        "while x > 0:\n  while x > 0: x += 1\nx",
        "while x > 0:\n  for i in range(9):\n    k = 0\n    while k < 90: k += 1\n    x += k\nx",
        "def f(x):\n  while True:\n    if x < 0: return x\nf(x)",
        "while sum(x) > 0: x = x[::-1]\nx",
    ],
)
def test_an_endless_loop_traps(text):
    assert trap_of(text, 100, x=np.array([-1.0, 2.0])).code == "max-steps"


def test_the_limit_on_steps_is_exact():
    for text in [
        "while x > 0: x -= 1\nx",
        "while max(x) > 0: x = x - 1\nx",
        "for _ in range(2):\n  while x > 0: x -= 1\nx",
    ]:
        assert miniptx.compile(text, max_steps=7)(x=np.array([7, 7])).tolist() == [0, 0]
        assert trap_of(text, 7, x=np.array([7, 8])).code == "max-steps"


@pytest.mark.parametrize("test", ["i < n", "i <= n - 1", "x < 99 and n > i"])
def test_a_counter_ends_its_loop_within_the_limit_or_traps(test):
    text, x = f"i = k\nwhile {test}:\n  x = x + i\n  if x == 3: break\n  i += 1\nx, i", np.array([2, 10])
    formula = miniptx.compile(text, max_steps=5)
    assert np.array(formula(x=x, k=1, n=6)).tolist() == [[3, 25], [1, 6]]
    assert np.array(formula(x=x, k=1, n=-9)).tolist() == [[2, 10], [1, 1]]
    assert trap_of(text, 5, x=x, k=1, n=7).element == (1,)


def test_assertions():
    x, checked = np.array([4.0, -1.0, -2.0]), 'def root(x):\n  assert x >= 0, "negative"\n  return sqrt(x)\n'
    assert "negative" in str(trap_of(checked + "root(x)", x=x))
    assert trap_of(checked + "root(x)", x=x).element == (1,)
    assert miniptx.evaluate(checked + "where(x > 0, root(x), 0)", x=x).tolist() == [2, 0, 0]
    for text in ["assert x > 0; sum(x)", "def f(x): assert x > 0\nf(x); 1", "for i in range(3): assert x + i != 0\nx"]:
        assert trap_of(text, x=x).code == "assert"
    assert miniptx.evaluate("if x > 0: assert x == 4\nx", x=x).tolist() == x.tolist()


CHANGING_SHAPES = programs("changing_shapes.txt")


@pytest.mark.parametrize("number", range(len(CHANGING_SHAPES)))
def test_one_path_for_all_elements_keeps_pythons_shapes(number):
    for n in [0, 1, 3]:
        inputs = {"m": np.arange(12.0).reshape(3, 4), "v": np.array([1.0, 2, 3, 5]), "n": n, "flag": n == 1}
        assert_like_numpy(CHANGING_SHAPES[number], **inputs)


def random_reshaping(rng):
    def value():
        x, y = rng.choice("abc"), rng.choice("abcmv")
        moved = [f"{y}[None]", f"{y}.T", f"append({x}, 1.0)", f"{x} + size({y})", f"sum({y})", "m[1]"]
        return rng.choice([f"{x} + {y}", f"{y} * 0.5", y, *moved])

    def block(depth, counter):
        lines = []
        for _ in range(rng.randint(1, 2)):
            kind, k = rng.choice(["set", "set", *["if", "for", "while"] * (depth < 2)]), f"k{depth}"
            if kind == "set":
                lines.append(f"{rng.choice('abc')} = {value()}")
                continue
            head = {
                "if": [f"if {rng.choice(['flag', 'sum(a) > 20', f'{counter} == 1'])}:"],
                "for": [f"for {k} in range(n):"],
                "while": [f"{k} = 0", f"while {k} < n:", f"  {k} += 1"],
            }
            lines += head[kind] + ["  " + line for line in block(depth + 1, counter if kind == "if" else k)]
        return lines

    starts = [f"{name} = {rng.choice(['m', 'v', 'v[:0]', 'v[:1]', 'sum(v)'])}" for name in "abc"]
    return "\n".join([*starts, *block(0, "n"), "sum(a), b, c"])


def test_random_changes_of_shape_are_like_numpys_or_refused():
    agreed = 0
    for seed, n in itertools.product(range(300), [0, 1, 3]):
        inputs = {"m": np.arange(9.0).reshape(3, 3), "v": np.array([1.0, 2, 4]), "n": n, "flag": n == 1}
        with contextlib.suppress(miniptx.FormulaError, ValueError):
            assert_like_numpy(random_reshaping(random.Random(seed)), 1e-12, **inputs)
            agreed += 1
    assert agreed > 600


@pytest.mark.parametrize(
    "text",
    [
        "if m.max() > 0: m = m.mean(axis=0)\nm.sum()",
        "m.sum() if m.max() > 0 else m",
        "while m.max() > 1:\n  m = m / 2\n  if m.max() < 3: m = m[0]\nm.sum()",
    ],
)
def test_a_shape_that_the_data_would_choose_is_refused(text):
    with pytest.raises(miniptx.FormulaError, match="different shapes"):
        miniptx.evaluate(text, m=np.arange(12.0).reshape(3, 4))


def test_paths_broadcast_where_nothing_can_tell_or_a_number_fills_the_shape():
    x = np.array([1.0, 3.0])
    assert miniptx.evaluate("x**k if k else 1.0", x=x, k=0).tolist() == [1, 1]
    assert miniptx.evaluate("x / x.min() if x.min() > 1 else 0", x=x).tolist() == [0, 0]
    assert miniptx.evaluate("x.max() > 2 or x > 2", x=x).tolist() == [True, True]
    escape = "z, k = start, 0\nfor _ in range(9):\n  if z > 4: break\n  z, k = z*z + x, k + 1\nsum(k)"
    assert miniptx.evaluate(escape, x=x, start=np.float64(0)) == 3 + 2
