"""NumPy arrays of every layout, and `out`s that overlap them."""

import numpy as np
import pytest
from checks import assert_same, ramp

import miniptx
from miniptx import evaluate


def misaligned(array):
    copy = np.zeros(array.nbytes + 1, "u1")[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def in_records(array):
    records = np.zeros(array.shape, [("tag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


LAYOUTS = {
    "dense": lambda a: a,
    "fortran": np.asfortranarray,
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "strided": lambda a: np.repeat(a, 3, axis=1)[:, 1::3],
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "misaligned": misaligned,
    "records": in_records,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_every_layout_as_input_and_as_out(layout, dtype, device):
    x = ramp(19, 37, dtype=dtype)
    assert_same(evaluate("x * 3 - 1", x=LAYOUTS[layout](x), device=device), x * 3 - 1)
    out = LAYOUTS[layout](np.zeros_like(x))
    evaluate("x * 3 - 1", x=x, out=out, device=device)
    assert_same(out.astype(dtype), x * 3 - 1)
    evaluate("sum(x, axis=0) // 20 + x", x=out, out=out, device=device)
    assert_same(out.astype(dtype), ((x * 3 - 1).sum(0) // 20 + x * 3 - 1).astype(dtype))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,), (1,) * 32, (300_000,)])
def test_odd_shapes(shape, device):
    x = ramp(*shape)
    result = evaluate("x + 1", x=x, device=device)
    assert_same(result, x + np.float32(1))
    assert result.flags.writeable


def test_a_broadcast_read_only_input(device):
    x = np.broadcast_to(ramp(30, 1), (30, 40))
    assert_same(evaluate("x * 2", x=x, device=device), x * 2)
    assert_same(evaluate("sum(x, axis=1)", x=x, device=device), x.sum(axis=1))
    with pytest.raises(miniptx.Error, match="read-only"):
        evaluate("1", out=x, device=device)


def test_a_loop_over_whole_arrays_that_the_data_ends(device):
    text = "while max(x) - min(x) > 1:\n    x = (x + roll(x, 1)) * 0.5\nx"
    want = ramp(40)
    while want.max() - want.min() > 1:
        want = (want + np.roll(want, 1)) * 0.5
    assert_same(evaluate(text, x=ramp(40), device=device), want)


def test_memory_maps(tmp_path):
    np.save(tmp_path / "x.npy", ramp(100))
    out = np.memmap(tmp_path / "out", "f4", "w+", shape=100)
    assert evaluate("x * 2", x=np.load(tmp_path / "x.npy", mmap_mode="r"), out=out) is out
    assert_same(np.fromfile(tmp_path / "out", "f4"), ramp(100) * 2)


def test_masks_are_never_dropped():
    masked = np.ma.array([1.0, 2.0], mask=[True, False])
    for arguments in [{"x": masked}, {"x": [[masked], [masked]]}, {"x": np.ma.masked}, {"x": 1.0, "out": masked}]:
        with pytest.raises(miniptx.Error, match="masked"):
            evaluate("x + 1", **arguments)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_is_not_taken_for_an_array():
    with pytest.raises(miniptx.Error, match=r"np.asarray\(x\)"):
        evaluate("x * x", x=np.matrix([[1, 2], [3, 4]]))


def test_bfloat16():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    x = ramp(50).astype(bfloat16)
    result = evaluate("x * x", x=x)
    assert result.dtype == bfloat16
    assert_same(result.astype("f4"), (x * x).astype("f4"))


OVERLAPS = {
    "same": lambda u: (u, u),
    "ahead": lambda u: (u[:-1], u[1:]),
    "behind": lambda u: (u[1:], u[:-1]),
    "reversed": lambda u: (u, u[::-1]),
    "transposed": lambda u: (u.reshape(70, 70), u.reshape(70, 70).T),
    "one row": lambda u: (u[:70], u.reshape(70, 70)),
    "other type": lambda u: (u.view("i2")[: len(u)], u),
}


@pytest.mark.parametrize("overlap", OVERLAPS)
@pytest.mark.parametrize("text", ["x * 0.5 + 1", "x[::-1] * 0.5 - x"])
def test_an_overlapping_out_gets_the_result_of_the_old_contents(overlap, text, device):
    x, out = OVERLAPS[overlap](ramp(4900))
    want = np.broadcast_to(eval(text), out.shape).astype("f4")
    assert_same(evaluate(text, x=x, out=out, device=device), want)


def test_outs_that_trade_places_or_overlap_each_other(device):
    a, b = ramp(500), -ramp(500)
    evaluate("b, a", a=a, b=b, out=(a, b), device=device)
    assert_same([a, b], [-ramp(500), ramp(500)])
    evaluate("b, b + 1", b=b, out=(a, a), device=device)
    assert_same(a, b + 1)


def test_an_out_that_overlaps_itself_is_refused():
    with pytest.raises(miniptx.Error, match="overlap each other"):
        evaluate("x", x=ramp(5), out=np.lib.stride_tricks.as_strided(ramp(5), (5,), (0,)))


def test_a_trap_leaves_an_overlapped_input_whole(device):
    x = ramp(5000, dtype="u1")
    x[4000] = 255
    before = x.copy()
    with pytest.raises(miniptx.TrapError, match="overflow") as caught:
        evaluate("x + 1", x=x, out=x, device=device)
    assert caught.value.element == (4000,)
    assert_same(x, before)


@pytest.mark.parametrize("length", [2**24, 2**40])
def test_a_result_too_large_for_memory_is_an_error(length):
    x = np.broadcast_to(np.float32(1), length)
    with pytest.raises(miniptx.Error, match=r"memory|large"):
        evaluate("a + b", a=x[:, None], b=x)


def test_more_inputs_than_a_kernel_has_parameters(device):
    inputs = {f"v{k}": ramp(33) + k for k in range(600)}
    assert_same(evaluate(" + ".join(inputs), inputs, device=device), sum(inputs.values()))
