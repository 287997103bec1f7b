"""Dask arrays, in this process and on a cluster of worker processes."""

import os
import signal

import dask.array as da
import numpy as np
import pytest
import xarray
from checks import assert_same
from distributed import Client, LocalCluster

import miniptx

RNG = np.random.default_rng(0)
WHOLE = {
    "x": RNG.normal(size=(45, 37)).astype("f4"),
    "y": RNG.normal(size=(45, 37)),
    "v": RNG.normal(size=37).astype("f4"),
    "i": RNG.integers(37, size=(45, 37)).astype("u8"),
    "s": np.float32(1.5),
    "k": 0.25,
}
HEAT = "x[1:-1,1:-1] + 0.2*(x[2:,1:-1] + x[:-2,1:-1] + x[1:-1,2:] + x[1:-1,:-2] - 4*x[1:-1,1:-1])"
SOFTMAX = "e = exp(x - max(x, axis=1, keepdims=True)); e / sum(e, axis=1, keepdims=True)"

# The same bits for any chunks.
EXACT = [
    "sin(x) * v + y * k + s, x > 0",
    "x * 2, v + 1, k",
    HEAT,
    f"x = {HEAT}\nx = {HEAT}\n{HEAT}",
    "x[::-1, 3::4], x[7], x[5, 6], x.T[:, 1:] - x.T[:, :-1]",
    "roll(x, 2, axis=0) - pad(x, 1, mode='edge')[2:, 2:]",
    "concatenate([x, -x]), x.reshape(37, 45), pad(v, 3)",
    "v[:, None] - v[None, :], x + arange(37), x / x.shape[0]",
    "v[i], y[i[:, 0]]",
    "max(x, axis=0), min(y), any(x > 2, axis=1), all(x < 9), sum(i), sum(i8(i), axis=0), prod(i[:9, 0] + 1)",
    "argmax(x, axis=0), argmin(i, axis=1), argmin(y), argmax(sqrt(x), axis=1), v[argmin(v)]",
    "n = 0\nwhile abs(x) < 9:\n    x = x * 2\n    n += 1\nn[1:] - n[:-1]",
    "for t in range(100):\n    x = (x + roll(x, 1, axis=0)) / 2\nx, max(x)",
    "x[:0], v",
]
# Also for these, if each chunk is a subtree of the sum.
SUMS = [SOFTMAX, "d = x - mean(x, axis=0); d / sqrt(mean(d*d, axis=0))", "sum(y), std(x, axis=1), prod(v)"]


def chunked(rows, columns):
    sizes = {"x": (rows, columns), "y": (rows, columns), "i": (rows, -1), "v": columns}
    return WHOLE | {name: da.from_array(WHOLE[name], chunks) for name, chunks in sizes.items()}


def results(outcome):
    return outcome if isinstance(outcome, tuple) else (outcome,)


def check(text, inputs, **options):
    lazy = results(miniptx.evaluate(text, inputs))
    for promise, got, want in zip(
        lazy, da.compute(*lazy, **options), results(miniptx.evaluate(text, WHOLE)), strict=True
    ):
        assert (promise.dtype, promise.shape) == (want.dtype, want.shape)
        assert_same(got, want)


@pytest.mark.parametrize("text", EXACT)
def test_any_chunks_give_the_bits_of_one_piece(text):
    inputs = chunked((11, 1, 33), (20, 17)) | {"y": da.from_array(WHOLE["y"], (16, 9))}
    check(text, inputs, scheduler="sync")


@pytest.mark.parametrize("text", SUMS)
def test_sums_over_aligned_chunks_have_the_same_bits_too(text):
    check(text, chunked(16, 16), scheduler="sync")


@pytest.mark.parametrize("text", [*SUMS, "x @ y.T, x @ v"])
def test_sums_over_any_chunks_are_close(text):
    lazy = results(miniptx.evaluate(text, chunked((11, 1, 33), (20, 1, 16))))
    for got, want in zip(da.compute(*lazy), results(miniptx.evaluate(text, WHOLE)), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize("text", ["exp(x) * 2 + x", SOFTMAX])
def test_work_within_chunks_is_one_task_for_each(text):
    def refuse(chunk):
        raise AssertionError("nothing is computed before it is asked for")

    x = da.zeros((45, 37), chunks=(10, -1)).map_blocks(refuse, meta=np.empty((0, 0), "f4"))
    lazy = miniptx.evaluate(text, x=x)
    assert (lazy.chunks, lazy.dtype) == (x.chunks, np.float32)
    assert len(lazy.dask) == len(x.dask) + x.npartitions + 1


def test_a_stencil_reads_only_its_neighbours():
    lazy = miniptx.evaluate(HEAT, x=da.ones((1000, 1000), chunks=100))
    needed = lazy.dask.cull({(lazy.name, 4, 4)})
    assert sum(key[0].startswith("ones") for key in needed) == 9


@pytest.mark.gpu
@pytest.mark.parametrize("text", [HEAT, *SUMS[:2]])
def test_cupy_chunks(text):
    cupy = pytest.importorskip("cupy")
    got = miniptx.evaluate(text, x=da.from_array(cupy.asarray(WHOLE["x"]), 16, asarray=False)).compute()
    assert_same(got.get(), miniptx.evaluate(text, WHOLE))


def test_jit_and_xarray():
    @miniptx.jit
    def speed(u, w):
        return np.hypot(u, w)

    u = xarray.DataArray(WHOLE["x"], dims=["y", "x"], coords={"x": np.arange(37)})
    lazy = speed(u.chunk({"y": 10}), u.T.chunk({"x": 20}))
    assert isinstance(lazy.data, da.Array)
    xarray.testing.assert_identical(lazy.compute(), speed(u, u))


def test_what_cannot_be_lazy_is_refused():
    x = da.arange(10, chunks=5)
    with pytest.raises(miniptx.Error, match="takes no `out`"):
        miniptx.evaluate("x", x=x, out=np.empty(10))
    with pytest.raises(miniptx.Error, match="unknown sizes"):
        miniptx.evaluate("x", x=x[x > 2])
    with pytest.raises(miniptx.FormulaError, match="do not broadcast"):
        miniptx.evaluate("x + x[1:]", x=x)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=3, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_cluster_agrees_with_one_process(client):
    for text in [*EXACT[:3], *SUMS]:
        check(text, chunked(16, 16), scheduler=client)


@pytest.mark.parametrize("text", ["100 // x", "(100 // x)[:, 1:] + x[:, :-1]"])
def test_a_trap_on_a_worker_arrives_with_its_element(client, text):
    x = np.ones((30, 30), int)
    x[25, 17] = 0
    with pytest.raises(miniptx.TrapError) as whole:
        miniptx.evaluate(text, x=x)
    with pytest.raises(miniptx.TrapError) as remote:
        miniptx.evaluate(text, x=da.from_array(x, 10)).compute(scheduler=client)
    assert (str(remote.value), remote.value.element) == (str(whole.value), whole.value.element)


def test_a_worker_may_be_killed_midway(client, tmp_path):
    mark = tmp_path / "killed"

    def die_once(chunk, block_id=None):
        if block_id == (2, 1) and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    inputs = chunked(16, 16)
    # By then the worker holds chunks and partial sums that others need.
    centred = miniptx.evaluate("x - mean(x, axis=0)", inputs).map_blocks(die_once, meta=inputs["x"]._meta)
    got = miniptx.evaluate(SOFTMAX, x=centred).compute(scheduler=client)
    assert mark.exists()
    assert_same(got, miniptx.evaluate(f"x = x - mean(x, axis=0); {SOFTMAX}", WHOLE))


@pytest.mark.parametrize("text", ["(x + 1,)", "(sum(x) + x[:1],)"])
def test_a_tuple_of_one_result_stays_a_tuple(text):
    [lazy] = miniptx.evaluate(text, x=da.ones(4, chunks=2))
    [eager] = miniptx.evaluate(text, x=np.ones(4))
    assert lazy.compute().tolist() == eager.tolist()
