"""`@miniptx.jit`, against the same functions run by Python element by element."""

import importlib.util
import linecache
import math
import pickle
import sys
from math import sin as sine
from types import SimpleNamespace
from typing import NamedTuple

import cloudpickle
import numpy as np
import numpy as xp
import pytest
from checks import assert_same, ramp
from numpy.linalg import norm

import miniptx

GAIN = 2.0
COEFFICIENTS = [1.0, -2.0, np.float64(0.5)]
settings = SimpleNamespace(limits=SimpleNamespace(top=5.0))
this_module = sys.modules[__name__]


class Point(NamedTuple):
    x: float
    y: float = 1.0

    def norm(self):
        return math.sqrt(self.x * self.x + self.y * self.y) * GAIN


CENTRE = Point(3.0, -1.0)


def horner(x, coefficients=COEFFICIENTS):
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@miniptx.jit
def collatz(n):
    """The steps to reach 1."""
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@miniptx.jit
def shaped(x: np.ndarray, offset=GAIN * 2, *, floor: float = -50.0) -> np.ndarray:
    if x > settings.limits.top:
        return Point(x - CENTRE.x).norm() + offset
    return max(xp.floor(horner(x)) * GAIN, floor)


def by_element(function, x, *args, **keywords):
    return np.array([function.__wrapped__(each, *args, **keywords) for each in x.tolist()])


def import_file(path, text):
    path.write_text(text, encoding="utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_loops_and_branches(device):
    n = np.arange(1, 200)
    assert_same(miniptx.jit(device=device)(collatz.__wrapped__)(n), by_element(collatz, n))


def test_helpers_records_defaults_and_keywords():
    x = np.linspace(-9, 9, 50)
    assert_same(shaped(x), by_element(shaped, x))
    assert_same(shaped(x, 1.5, floor=3.0), by_element(shaped, x, 1.5, floor=3.0))
    out = np.zeros(50)
    assert shaped(x=x, out=out) is out
    assert_same(out, by_element(shaped, x))
    with pytest.raises(TypeError, match="argument"):
        shaped(x, 1.0, 2.0)


def test_nothing_from_the_scope_goes_stale(monkeypatch):
    x = np.linspace(-9, 9, 50)
    shaped(x)
    formula, compilations = shaped.formula, shaped.formula.compilations
    monkeypatch.setattr(this_module, "GAIN", 7.0)
    monkeypatch.setattr(settings.limits, "top", -2.0)
    assert_same(shaped(x), by_element(shaped, x))
    assert shaped.formula is formula and formula.compilations == compilations

    monkeypatch.setattr(this_module, "CENTRE", Point(-4.0))
    assert_same(shaped(x), by_element(shaped, x))
    COEFFICIENTS.append(4.0)
    assert_same(shaped(x), by_element(shaped, x))
    COEFFICIENTS.pop()
    monkeypatch.setattr(this_module, "horner", lambda v: v * 3)
    assert_same(shaped(x), by_element(shaped, x))


def test_closures_arrays_and_other_jit_functions():
    def scaler(k):
        def scale(x):
            return x * k

        return scale

    double, triple, table, k = scaler(2), miniptx.jit(scaler(3)), ramp(101), 100

    @miniptx.jit
    def f(i):
        return double(table[i]) + triple(i) + k + table.sum(), sine(0 * i)

    for k in [100, 5]:
        table[3] = k
        i = np.array([3, 50], "i2")
        total, zeros = f(i)
        assert_same(total, 2 * table[i] + 3 * i + k + table.sum())
        assert not zeros.any()


def test_records_tuples_functions_and_none_as_arguments():
    @miniptx.jit
    def f(p, pair, apply, weight=None):
        return apply(p.norm() + pair[0] * pair[1].y) * (1 if weight is None else weight)

    x = ramp(9, dtype="f8")
    for apply, weight in [(np.floor, None), (horner, 2.0), (np.floor, 3.0)]:
        want = [f.__wrapped__(Point(each, 2.0), (each, CENTRE), apply, weight) for each in x.tolist()]
        assert_same(f(Point(x, 2.0), (x, CENTRE), apply, weight), want)


def test_one_name_with_two_meanings(tmp_path):
    other = import_file(tmp_path / "other.py", "x = 10\nGAIN = 100\ndef abs(v):\n\treturn v * GAIN + x\n")

    @miniptx.jit
    def f(x):
        return other.abs(abs(x)) + GAIN

    assert f(-3) == 312


def test_errors_point_into_the_users_file(tmp_path):
    helper = import_file(tmp_path / "helper.py", "# one\n# two\ndef share(é, b):\n    return é // b\n")

    @miniptx.jit
    def trapping(a, b):
        return helper.share(a, b)

    with pytest.raises(miniptx.TrapError, match=r"(?s)helper\.py:4:1\d, element \[1\].*4 \|     return é // b"):
        trapping(np.array([1, 2]), np.array([1, 0]))

    @miniptx.jit
    def misspelt(a):
        return settings.limits.top + xp.sqr(a)

    @miniptx.jit
    def foreign(a):
        return a + tmp_path

    for function, text in [(misspelt, "sqr"), (foreign, "tmp_path")]:
        with pytest.raises(miniptx.FormulaError) as caught:
            function(1.0)
        error, line = caught.value, function.__wrapped__.__code__.co_firstlineno + 2
        assert (error.file, error.line) == (__file__, line)
        assert linecache.getline(__file__, line)[error.column - 1 :].removeprefix("xp.").startswith(text)
        assert f"{__file__}:{line}:{error.column}" in str(error)
        assert linecache.getline(__file__, line) in str(error)


def test_a_notebook_cell(monkeypatch):
    text = "import miniptx\n@miniptx.jit\ndef f(x):\n    return f32(x) + pi"
    monkeypatch.setitem(linecache.cache, "<cell 1>", (len(text), None, text.splitlines(keepends=True), "<cell 1>"))
    scope = {}
    exec(compile(text, "<cell 1>", "exec"), scope)
    assert_same(scope["f"](np.ones(2)), np.ones(2, "f4") + np.pi)


def test_a_file_that_is_edited_after_its_import(tmp_path):
    text = "import miniptx\n@miniptx.jit\ndef f(x):\n    return x + {}\n"
    old, new = (import_file(tmp_path / "edited.py", text.format(number)) for number in [1, 1000])
    assert (old.f(0), new.f(0)) == (1, 1000)


def test_a_function_without_source_is_refused():
    with pytest.raises(miniptx.Error, match="source"):
        miniptx.jit(eval("lambda x: x"))(1)
    with pytest.raises(miniptx.Error, match="Python function"):
        miniptx.jit(np.sin)


def test_it_looks_like_the_function():
    assert (collatz.__name__, collatz.__doc__) == ("collatz", "The steps to reach 1.")
    assert pickle.loads(pickle.dumps(collatz)) is collatz
    assert ".entry" in shaped.ptx() and "double" in shaped.c(np.ones(3))


def test_a_function_imported_from_linalg():
    @miniptx.jit
    def lengths(x):
        return norm(x, axis=1)

    assert_same(lengths(np.array([[3.0, 4.0], [5.0, 12.0]])), [5.0, 13.0])


def test_functions_from_one_definition_keep_their_own_defaults():
    double, triple = [
        lambda x, k=k: x * k  # Each is the same code.
        for k in (2, 3)
    ]

    def shift(x, by=1):
        return x + by

    @miniptx.jit
    def all_three(x):
        return double(x), triple(x), shift(x)

    assert np.array(all_three(np.ones(1))).tolist() == [[2], [3], [2]]
    shift.__defaults__ = (7,)
    assert all_three(np.ones(1))[2].tolist() == [8]


class Scaled(Point):
    def twice(self):
        return 2 * self.norm()

    def __repr__(self):
        return "a point"


class Compared(Point):
    def __eq__(self, other):
        return self.x == other.x


class Doubled(Point):
    def __new__(cls, x, y):
        return super().__new__(cls, 2 * x, y)


def test_a_record_has_all_its_methods_or_is_refused():
    @miniptx.jit
    def length(x, kind):
        return kind(x, 4.0).twice()

    assert length(np.array([3.0]), Scaled).tolist() == [Scaled(3.0, 4.0).twice()]
    for kind in [Compared, Doubled]:
        with pytest.raises(miniptx.FormulaError, match="special methods"):
            length(np.array([3.0]), kind)


def test_a_tuple_of_one_result_stays_a_tuple():
    @miniptx.jit
    def powers(x, n):
        return tuple(x**k for k in range(1, n + 1))

    [first] = powers(np.array([2.0, 3.0]), 1)
    assert first.tolist() == [2, 3]


def test_a_local_function_goes_through_cloudpickle():
    @miniptx.jit
    def amplify(x):
        return GAIN * x

    assert pickle.loads(cloudpickle.dumps(amplify))(np.ones(1)).tolist() == [2]


def test_a_method_gets_its_record():
    class Line(NamedTuple):
        slope: float
        offset: float

        @miniptx.jit
        def at(self, x):
            return self.slope * x + self.offset

    assert_same(Line(2.0, 1.0).at(ramp(5)), 2 * ramp(5) + 1)
