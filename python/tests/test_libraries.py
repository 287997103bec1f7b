"""pandas, xarray, and PyTorch's and JAX's arrays on the CPU."""

import numpy as np
import pytest
from checks import assert_same, ramp

import miniptx
from miniptx import evaluate


@pytest.fixture
def pd():
    return pytest.importorskip("pandas")


@pytest.fixture
def xr():
    return pytest.importorskip("xarray")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def on_jax_cpu():
    jax = pytest.importorskip("jax")
    return lambda array: jax.device_put(array, jax.devices("cpu")[0])


def test_series_and_frames_keep_their_labels(pd):
    table = pd.DataFrame({"price": [2.0, 4.0], "count": [3, 5]}, index=["tea", "jam"])
    pd.testing.assert_series_equal(evaluate("price * count", table), table.price * table["count"])
    pd.testing.assert_series_equal(miniptx.compile("price / sum(price)")(table), table.price / 6)
    pd.testing.assert_frame_equal(evaluate("t - m", t=table, m=table.mean()), table - table.mean())
    assert evaluate("sum(price)", table) == 6


def test_mismatched_series_are_refused(pd):
    with pytest.raises(miniptx.Error, match="labels of `a` and `b`"):
        evaluate("a + b", a=pd.Series([1, 2], ["x", "y"]), b=pd.Series([1, 2], ["y", "x"]))


def test_missing_values_are_never_dropped(pd):
    assert_same(evaluate("a + 1", a=pd.Series([2**60, 1], dtype="Int64")), [2**60 + 1, 2])
    with pytest.raises(miniptx.Error, match="missing"):
        evaluate("a + 1", a=pd.Series([1, None], dtype="Int64"))
    with pytest.raises(miniptx.Error, match="`a` has the type"):
        evaluate("a + 1", a=pd.Series(["x"]))


def test_data_arrays_meet_by_the_names_of_their_dimensions(xr):
    a = xr.DataArray(ramp(3, 3), {"y": [1, 2, 3], "x": [7, 8, 9], "height": 2}, ["y", "x"])
    b = xr.DataArray(ramp(2, 3), {"y": [1, 2, 3]}, ["time", "y"])
    xr.testing.assert_identical(evaluate("a * b - c", a=a, b=b, c=a.T), a * b - a.T)
    with pytest.raises(miniptx.Error, match="labels"):
        evaluate("a + b", a=a, b=b.assign_coords(y=[3, 2, 1]))
    out = xr.zeros_like(a).T
    assert evaluate("a + 1", a=a, out=out) is out
    xr.testing.assert_identical(out, (a + 1).T)


def test_tensors_give_tensors(torch):
    x = torch.from_numpy(ramp(20, 30))
    for view in [x, x.T, x[3:, ::2], x[:1].expand(5, 30), x[0, 0], x[:0], x.bfloat16(), x.int()]:
        double, positive = evaluate("x * 2, x > 0", x=view)
        torch.testing.assert_close([double, positive], [view * 2, view > 0], rtol=0, atol=0)
    torch.testing.assert_close(evaluate("y + x + z", x=x, y=ramp(30), z=np.float32(1)), x + x[0] + 1)
    assert evaluate("x + 1", x=x).resize_(1000).shape == (1000,)


def test_gradients_are_never_dropped(torch):
    weight = torch.nn.Parameter(torch.ones(3))
    for needy in [weight, weight * 2]:
        with pytest.raises(miniptx.Error, match="requires gradients"):
            evaluate("w + 1", w=needy)
    with torch.no_grad():
        assert evaluate("w + 1", w=weight).tolist() == [2, 2, 2]


def test_autograd_notices_an_out(torch):
    saved = torch.ones(3)
    loss = (torch.ones(3, requires_grad=True) * saved).sum()
    assert evaluate("x + 1", x=saved, out=saved) is saved
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_tensors_that_are_not_their_memory_are_refused(torch):
    x = torch.ones(3)
    for odd in [x.to_sparse(), x.to("meta"), x.cfloat(), x.cfloat().conj().imag]:
        with pytest.raises(miniptx.Error, match="`odd`"):
            evaluate("odd + 1", odd=odd)


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_no_gradient_and_no_trace_misses_a_formula(torch):
    from torch.autograd import forward_ad
    from torch.fx.experimental.proxy_tensor import make_fx

    def square(x):
        return evaluate("x * x", x=x)

    x = torch.full((3,), 2.0)
    with forward_ad.dual_level():
        assert square(x).tolist() == [4, 4, 4]
        with pytest.raises(miniptx.Error, match="forward gradient"):
            square(forward_ad.make_dual(x, x))
    for trace in [make_fx(square), lambda x: torch.jit.trace(square, x)]:
        with pytest.raises(miniptx.Error, match="being traced"):
            trace(x)
    with torch.device("cpu"):
        assert square(x).tolist() == [4, 4, 4]


def test_a_plain_subclass_of_tensor(torch):
    x = torch.ones(3).as_subclass(type("Image", (torch.Tensor,), {}))
    assert evaluate("x + 1", x=x, out=x) is x
    assert x.tolist() == [2, 2, 2]


def test_jax_arrays_give_jax_arrays(on_jax_cpu):
    x = on_jax_cpu(ramp(20, 30, dtype="i4"))
    result = evaluate("x / 3", x=x)
    assert type(result) is type(x)
    assert_same(result, ramp(20, 30, dtype="i4") / 3)
    with pytest.raises(miniptx.Error, match="immutable"):
        evaluate("x + 1", x=x, out=x)
    with pytest.raises(miniptx.Error, match="traced"):
        pytest.importorskip("jax").jit(lambda x: evaluate("x + 1", x=x))(x)


def test_any_exporter_of_dlpack():
    class Exporter:
        def __dlpack__(self, **options):
            return ramp(4).__dlpack__(**options)

        def __dlpack_device__(self):
            return 1, 0

    assert_same(evaluate("x + 1", x=Exporter()), ramp(4) + 1)


def test_an_xarray_of_lower_rank_keeps_its_rank(xr):
    a, w = xr.DataArray([[1.0, 2, 3], [4, 5, 6]], dims=["y", "x"]), xr.DataArray([1.0, 10, 100], dims="x")
    assert miniptx.evaluate("sum(a * w) / len(w)", a=a, w=w) == 325


def test_nulls_outside_a_table_are_refused_too(pd):
    for values in [
        pd.array([2**53 + 1, None], dtype="Int64"),
        pytest.importorskip("pyarrow").chunked_array([[1, None]]),
    ]:
        with pytest.raises(miniptx.Error, match="missing values"):
            miniptx.evaluate("x + 1", x=values)
