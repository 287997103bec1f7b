"""How `evaluate` and `compile` take their arguments and report mistakes."""

import enum
import inspect
import pickle
import weakref

import numpy as np
import pytest
from checks import assert_same, ramp

import miniptx
from miniptx import evaluate

level = 1000.0


def test_names_come_from_keywords_then_dictionaries_then_the_frame():
    a = b = c = d = 4.0  # noqa: F841
    assert evaluate("a + 10*b + 100*c + 1000*d", {"a": 2, "b": 2}, {"a": 3, "b": 3, "c": 3}, a=1) == 4321
    assert evaluate("d + level") == 1004


def test_looking_at_the_frame_keeps_no_array_alive():
    big, other = ramp(10), ramp(10)
    gone = weakref.ref(big)
    evaluate("other + 1")
    del big
    assert gone() is None
    assert_same(evaluate("other + 1"), other + 1)


def test_the_callers_own_locals_are_left_alone():
    x = ramp(3)
    seen = locals()
    evaluate("x + 1")
    assert seen["x"] is x


def test_only_an_explicit_input_overrides_pi():
    pi = 3  # noqa: F841
    assert evaluate("pi") == np.pi
    assert evaluate("pi", pi=4.0) == 4
    assert evaluate("pi", {"pi": 5.0}) == 5


def test_an_input_named_like_a_parameter_comes_through_the_dictionary():
    x, out = ramp(5), np.zeros(5, "f4")
    assert evaluate("out + order", {"out": x, "order": 1}, out=out, order="C") is out
    assert_same(out, x + 1)
    for name in ["out", "order", "device", "casting"]:
        with pytest.raises(miniptx.Error, match="could be"):
            evaluate(f"{name} + 1", **{name: x})
    with pytest.raises(miniptx.Error, match="could be"):
        miniptx.compile("out + 1")(out=x)
    assert_same(miniptx.compile("out + `unit price`")({"out": x, "unit price": 2}), x + 2)


def test_a_name_is_found_as_python_normalizes_it():
    assert evaluate("\N{MICRO SIGN} * 2", **{"\N{GREEK SMALL LETTER MU}": 1.5}) == 3


def test_stray_keywords_are_refused_but_those_of_numexpr_are_not():
    with pytest.raises(miniptx.Error, match="no input `devcie`"):
        evaluate("x + 1", x=1, devcie="gpu")
    assert evaluate("x + 1", x=1, optimization="aggressive", truediv="auto", sanitize=True) == 2
    assert evaluate("x + 1", {"x": 1, "unused": "anything"}) == 2


@pytest.mark.parametrize(
    ("options", "word"),
    [({"device": "tpu"}, "tpu"), ({"order": "Z"}, "order"), ({"casting": "wild"}, "casting"), ({"out": [0]}, "out")],
)
def test_a_wrong_option_is_named(options, word):
    with pytest.raises(miniptx.Error, match=word):
        evaluate("x + 1", x=ramp(1), **options)


@pytest.mark.parametrize("value", [None, "text", 1j, np.zeros(2, "c8"), np.zeros(2, "M8[s]"), [[1], [1, 2]], 2**64, {}])
def test_what_is_no_real_number_is_refused_by_name(value):
    with pytest.raises(miniptx.Error, match="`odd`"):
        evaluate("odd + 1", odd=value)


def test_plain_numbers_are_weak_and_numpy_scalars_are_not():
    x = ramp(4)
    assert_same(evaluate("x * k", x=x, k=0.3), x * 0.3)
    assert_same(evaluate("x * k", x=x, k=np.float64(0.3)), x * np.float64(0.3))
    assert_same(evaluate("x * k", x=x, k=enum.IntEnum("Count", "one two").two), x * 2)
    assert_same(evaluate("x * k", x=[1, 2], k=(0.5, 2)), [0.5, 4])
    assert evaluate("x - k", x=np.uint64(2**64 - 1), k=2**64 - 2) == 1


def test_order():
    x = np.asfortranarray(ramp(20, 30))
    for order, fortran in {"K": True, "F": True, "A": True, "C": False}.items():
        result = evaluate("x + 1", order=order)
        assert (result.flags.f_contiguous, result.flags.c_contiguous) == (fortran, not fortran)
        assert_same(result, x + 1)
    assert evaluate("x + 1", x=ramp(20, 30), order="F").flags.f_contiguous
    assert evaluate("x + 1", x=ramp(20, 30), order="A").flags.c_contiguous


def test_casting():
    x, out = np.array([1.5, -2.5]), np.zeros(2, "i4")
    with pytest.raises(miniptx.FormulaError):
        evaluate("x", out=out)
    assert_same(evaluate("x", out=out, casting="unsafe"), x.astype("i4"))
    with pytest.raises(miniptx.FormulaError):
        evaluate("x", out=np.zeros(2, "f4"), casting="safe")


def test_several_results_with_some_outs():
    x, out = ramp(6), np.zeros(6, "f8")
    double, total, same = evaluate("x * 2, sum(x), x + 1", x=x, out=(None, None, out))
    assert same is out
    assert_same(double, x * 2)
    assert_same(total, x.sum())
    assert_same(out, (x + 1).astype("f8"))


def test_a_formula_error_marks_the_source():
    with pytest.raises(miniptx.FormulaError, match=r"(?s)1 \+ sqr\(x\).*\^\^\^.*sqrt") as caught:
        evaluate("y = 2\n1 + sqr(x)", x=1.0)
    assert (caught.value.code, caught.value.line, caught.value.column) == ("unknown-function", 2, 5)
    with pytest.raises(miniptx.FormulaError, match="nowhere"):
        evaluate("nowhere + 1")


def test_a_trap_names_the_lowest_element_and_pickles(device):
    a, b = np.ones((40, 50), "i4"), np.ones((40, 50), "i4", order="F")
    b[30, 2] = b[7, 41] = 0
    with pytest.raises(miniptx.TrapError, match=r"zero.* at <formula>:1:\d+, element \[7, 41\]") as caught:
        evaluate("1 + a // b", a=a, b=b, device=device)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), copy.element, str(copy)) == (miniptx.TrapError, (7, 41), str(caught.value))


def test_a_compiled_formula_describes_itself_and_pickles():
    f = miniptx.compile("b * pi + a", "interp")
    assert f.inputs == ("b", "a")
    assert repr(f) == "miniptx.compile('b * pi + a')"
    assert ".visible .entry" in f.ptx()
    assert "mul.rn.f64" in f.ptx(a=np.ones(100), b=np.ones(100))
    assert "float" in f.c()
    assert pickle.loads(pickle.dumps(f))(a=1, b=0) == 1
    with pytest.raises(miniptx.Error, match="by name"):
        f(ramp(3))


def test_the_signature_is_numexprs():
    assert list(inspect.signature(evaluate).parameters)[1:6] == ["local_dict", "global_dict", "out", "order", "casting"]


def test_the_functions_of_numexpr_agree_with_it():
    numexpr = pytest.importorskip("numexpr")
    scope = {"x": np.linspace(0.1, 0.9, 9), "y": np.linspace(2, 3, 9)}
    unary = """abs arccos arcsin arcsinh arctan arctanh ceil conj copy cos cosh exp expm1 floor imag isfinite isinf
        isnan log log10 log1p log2 max min ones_like prod real round sign signbit sin sinh sqrt sum tan tanh trunc"""
    binary = "arctan2 copysign fmod hypot maximum minimum nextafter"
    calls = [f"{name}(x)" for name in unary.split()] + [f"{name}(x, y)" for name in binary.split()]
    for text in [*calls, "arccosh(y)", "where(x > 0.5, x, y)", "sum(x, axis=0)"]:
        np.testing.assert_allclose(evaluate(text, scope), numexpr.evaluate(text, scope), rtol=1e-14, err_msg=text)


def test_a_structured_array_gives_its_fields_and_leaves_other_names():
    table, height = np.array([(1.0,), (2.0,)], [("r", "f8")]), 3
    assert miniptx.evaluate("pi * r * height", table).tolist() == [np.pi * height, np.pi * 2 * height]
