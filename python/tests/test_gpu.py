"""A real GPU: each library's arrays and streams, CUDA graphs, and host arrays streamed through it."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from checks import assert_same, ramp, run_python

import miniptx
from miniptx import evaluate

# Otherwise JAX takes most of the GPU's memory from the other libraries.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

pytestmark = pytest.mark.gpu

LONG_WAIT_CYCLES = 400_000_000


@dataclass
class Library:
    name: str
    to_gpu: Any
    to_host: Any


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return module


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def jax():
    module = pytest.importorskip("jax")
    if module.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    return module


def library_named(request):
    module = request.getfixturevalue(request.param)
    if request.param == "torch":
        return Library("torch", lambda array: module.from_numpy(array).cuda(), lambda tensor: tensor.cpu().numpy())
    if request.param == "cupy":
        return Library("cupy", module.asarray, module.asnumpy)
    return Library("jax", module.device_put, np.asarray)


library = pytest.fixture(library_named, params=["torch", "cupy", "jax"], name="library")
mutable = pytest.fixture(library_named, params=["torch", "cupy"], name="mutable")


@pytest.mark.parametrize("shape", [(), (0,), (1,), (1023,), (1_000_003,), (37, 53), (2, 0, 3)])
def test_results_are_of_the_callers_library(library, shape):
    x = ramp(*shape)
    on_gpu = library.to_gpu(x)
    result = evaluate("x * k + 1", x=on_gpu, k=2.5)
    assert type(result) is type(on_gpu) and result.device == on_gpu.device
    assert_same(library.to_host(result), x * np.float32(2.5) + np.float32(1))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "i4", "f2", "f4"])
def test_types_and_several_results(library, dtype):
    x = ramp(1000, dtype=dtype)
    results = evaluate("x, x > 0, f64(x) / 3, sum(i64(x))", x=library.to_gpu(x))
    for got, want in zip(results, [x, x > 0, x.astype("f8") / 3, x.astype("i8").sum()], strict=True):
        assert_same(library.to_host(got), want)


def test_bfloat16(torch):
    x = torch.from_numpy(ramp(1000)).cuda().bfloat16()
    assert torch.equal(evaluate("x * x", x=x), x * x)


def test_views(library):
    x = ramp(64, 96)
    for view in [
        lambda a: a.T,
        lambda a: a[3:, 1::2],
        lambda a: a[1, 1:],
        lambda a: a.reshape(8, 8, 96).swapaxes(0, 1),
    ]:
        assert_same(library.to_host(evaluate("x + 1", x=view(library.to_gpu(x)))), view(x) + 1)


def test_reductions_with_scratch_memory(library):
    x = np.random.default_rng(0).random((3000, 700), "f4")
    for text in ["sum(x)", "x - mean(x, axis=0)", "exp(x) / sum(exp(x), axis=1, keepdims=True)"]:
        assert_same(library.to_host(evaluate(text, x=library.to_gpu(x))), evaluate(text, x=x, device="cpu"))


def test_a_numpy_scalar_beside_gpu_arrays(library):
    assert_same(library.to_host(evaluate("x * k", x=library.to_gpu(ramp(9)), k=np.float32(3))), ramp(9) * 3)


def test_overlapping_outs(mutable):
    want = ramp(100_001)
    x = mutable.to_gpu(want)
    assert evaluate("x * 2", x=x, out=x) is x
    evaluate("a + b", a=x[:-1], b=x[1:], out=x[1:])
    want *= 2
    want[1:] = want[:-1] + want[1:]
    assert_same(mutable.to_host(x), want)


def test_traps_again_and_again(library):
    for place in [0, 77_777, 999_999]:
        divisors = np.ones(1_000_000, "i4")
        divisors[place:] = 0
        with pytest.raises(miniptx.TrapError, match="zero") as caught:
            evaluate("7 // d", d=library.to_gpu(divisors))
        assert caught.value.element == (place,)
        assert_same(library.to_host(evaluate("7 // d", d=library.to_gpu(divisors + 1))), 7 // (divisors + 1))


def test_mixed_devices_are_refused(library):
    x = library.to_gpu(ramp(5))
    with pytest.raises(
        miniptx.Error, match=rf"`a` is a {library.name} array on gpu:0.*`b` is a numpy array on the CPU"
    ):
        evaluate("a + b", a=x, b=ramp(5))
    with pytest.raises(miniptx.Error, match="on gpu:0, but the device is cpu"):
        evaluate("a + 1", a=x, device="cpu")


def test_mixed_libraries_are_refused(torch, cupy):
    with pytest.raises(miniptx.Error, match="from_dlpack"):
        evaluate("a + b", a=torch.ones(3, device="cuda"), b=cupy.ones(3))


def test_a_gpu_that_does_not_exist():
    with pytest.raises(miniptx.Error, match="no gpu:99"):
        evaluate("x + 1", x=ramp(3), device="gpu:99")


def test_torchs_current_stream_is_used_and_not_waited_for(torch):
    f, stream = miniptx.compile("x * 2"), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        x = torch.zeros(1 << 20, device="cuda")
        # The same work once, so that nothing below has to load a kernel or grow a pool.
        f(x=x.add_(0)), torch.cuda._sleep(1), torch.full_like(x, 9)
        torch.cuda._sleep(LONG_WAIT_CYCLES)
        x.add_(3)
        result = f(x=x)
        still_running = not stream.query()
        # The allocator hands the freed input's memory straight to this.
        del x
        torch.full_like(result, 9)
        assert (result == 6).all()
    assert still_running


def test_cupys_current_stream_is_used_and_not_waited_for(cupy):
    source = 'extern "C" __global__ void nap(long long n) { for (long long t = clock64(); clock64() - t < n;); }'
    f, nap = miniptx.compile("x * 2"), cupy.RawKernel(source, "nap")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.zeros(1 << 20, "f4")
        x.fill(1), f(x=x), cupy.full_like(x, 9)
        nap((1,), (1,), (np.int64(LONG_WAIT_CYCLES),))
        x.fill(3)
        result = f(x=x)
        still_running = not stream.done
        del x
        cupy.full_like(result, 9)
        assert (result == 6).all()
    assert still_running


def test_jax_work_in_flight_is_waited_for(jax):
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 2000, lambda _, x: x[::-1] + 1, x))
    for _ in range(3):
        assert (evaluate("x * 2", x=slow(jax.numpy.zeros(1 << 22))) == 4000).all()


def test_each_jax_result_has_memory_of_its_own(jax):
    for shape in [(), (5,)]:
        results = [evaluate("x + k", x=jax.numpy.zeros(shape), k=k) for k in range(4)]
        assert [float(result.max()) for result in results] == [0, 1, 2, 3]
        assert not jax.numpy.zeros(shape).any()


@pytest.mark.parametrize("text", ["x * 2 + 1", "x - sum(x)"])
@pytest.mark.parametrize("warm", [True, False])
def test_torch_graph_capture(torch, text, warm):
    f, x, graph = miniptx.compile(text), torch.zeros(1 << 20, device="cuda"), torch.cuda.CUDAGraph()
    if warm:
        f(x=x)
    with torch.cuda.graph(graph):
        result = f(x=x)
    del f
    for value in [1, 3]:
        x.fill_(value)
        graph.replay()
        assert torch.equal(result, evaluate(text, x=x))


def test_cupy_graph_capture(cupy):
    x, out = cupy.zeros(1000, "f4"), cupy.zeros(1000, "f4")
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        evaluate("x * 4 + 1", x=x, out=out)
        graph = stream.end_capture()
        x.fill(2)
        graph.launch(stream)
        assert (out == 9).all()


def test_a_call_with_a_check_is_refused_under_capture(torch):
    x, graph = torch.ones(100, dtype=torch.int32, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(miniptx.Error, match="cannot be captured"):
            evaluate("x * x", x=x)
        result = evaluate("wrapping(x * x + 1)", x=x)
    graph.replay()
    assert (result == 2).all()


def test_more_inputs_than_a_kernel_has_parameters(torch):
    inputs = {f"v{k}": torch.full((100,), float(k), device="cuda") for k in range(600)}
    f, graph = miniptx.compile(" + ".join(inputs)), torch.cuda.CUDAGraph()
    assert (f(inputs) == sum(range(600))).all()
    with torch.cuda.graph(graph):
        result = f(inputs)
    inputs["v0"].fill_(5)
    graph.replay()
    assert (result == sum(range(600)) + 5).all()


def test_gradients_are_never_dropped(torch):
    with pytest.raises(miniptx.Error, match="requires gradients"):
        evaluate("x + 1", x=torch.ones(3, device="cuda", requires_grad=True))


def test_threads_that_have_never_touched_the_gpu(mutable):
    f, x = miniptx.compile("x + k"), mutable.to_gpu(ramp(5000))
    with ThreadPoolExecutor(16) as pool:
        for k, result in enumerate(pool.map(lambda k: f(x=x, k=k), range(200))):
            assert_same(mutable.to_host(result), ramp(5000) + k)


def test_running_out_of_memory_leaves_the_gpu_working(torch):
    x = torch.ones(1 << 20, device="cuda")
    for _ in range(3):
        with pytest.raises(torch.OutOfMemoryError):
            evaluate("x[:, None] + x", x=x)
        with pytest.raises(miniptx.OutOfMemoryError, match="GPU"):
            # Windows that overlap: small on the host, but terabytes once they are packed.
            windows = np.lib.stride_tricks.sliding_window_view(ramp(1 << 21), 1 << 20)
            evaluate("x[i, i]", x=windows, i=np.arange(3), device="gpu")
        assert evaluate("sum(x)", x=x).item() == 1 << 20


def test_calls_traps_and_failed_allocations_leave_both_memories_flat(torch):
    growth = run_python("""if True:
        import numpy as np, pytest, torch, miniptx
        f, x = miniptx.compile("x * k"), torch.ones(64, device="cuda")
        zeros = torch.zeros(9, dtype=torch.int32, device="cuda")
        terabytes = np.lib.stride_tricks.sliding_window_view(np.ones(1 << 21, "f4"), 1 << 20)
        def used_after(calls):
            for k in range(calls):
                result = f(x=x, k=k)
            assert (result == calls - 1).all()
            for _ in range(130):
                with pytest.raises(miniptx.TrapError):
                    miniptx.evaluate("1 // zeros")
            for _ in range(3):
                with pytest.raises(miniptx.OutOfMemoryError):
                    miniptx.evaluate("terabytes[i, i]", i=np.arange(3), device="gpu")
            resident = int(open("/proc/self/statm").read().split()[1]) * 4096
            return np.array([resident, -torch.cuda.mem_get_info()[0]])
        print(*-used_after(1000) + used_after(1_000_000))
    """)
    on_host, on_gpu = map(int, growth.split())
    assert on_host < 16 << 20 and on_gpu <= 64 << 20


def test_a_full_gpu_fails_no_call_that_did_not_ask_for_it(torch):
    run_python("""if True:
        import contextlib, numpy as np, pytest, torch, miniptx
        ballast = []
        for bits in range(40, 19, -1):
            with contextlib.suppress(torch.OutOfMemoryError):
                while True:
                    ballast.append(torch.empty(1 << bits, dtype=torch.uint8, device="cuda"))
        # Enough work for the GPU to be chosen, and a table that has to be there whole.
        text = "sum(sin(x[i][:, None] * c), axis=1)"
        x, i, c = np.ones(1 << 26, "f4"), np.zeros(1 << 22, "i4"), np.ones(1024, "f4")
        miniptx.set_num_threads(1)
        with pytest.raises(miniptx.Error):
            miniptx.evaluate(text, device="gpu")
        assert (miniptx.evaluate(text) == miniptx.evaluate(text, i=i[:1], device="cpu")).all()
    """)


def test_dropped_formulas_are_unloaded_while_others_run(mutable):
    x = mutable.to_gpu(ramp(1000))
    results = [miniptx.compile(f"x + {k}")(x=x) for k in range(140)]
    assert_same([mutable.to_host(result) for result in results], [ramp(1000) + k for k in range(140)])


STREAMED = {
    "long": lambda: {"a": ramp(9_000_001), "b": ramp(9_000_001, dtype="f8")[::-1]},
    "rows and a column": lambda: {"a": ramp(3001, 2003), "b": ramp(3001, 1)},
    "fortran and a row": lambda: {"a": ramp(2003, 3001).T, "b": ramp(2003)},
    "rows longer than a piece": lambda: {"a": ramp(3, 3_000_001), "b": np.float32(2)},
    "strided and swapped": lambda: {"a": ramp(2000, 3000, dtype=">f4")[::2, 1::2], "b": ramp(1500, 1000).T},
}


@pytest.mark.parametrize("inputs", STREAMED)
@pytest.mark.parametrize("text", ["a * b + 1, a < b", "a - sum(a * b), max(a, axis=-1)", "a / a.shape[0] + b, a[::-1]"])
def test_host_arrays_stream_through_the_gpu(inputs, text):
    values = STREAMED[inputs]()
    for got, want in zip(evaluate(text, values, device="gpu"), evaluate(text, values, device="cpu"), strict=True):
        assert_same(got, want)


def test_streaming_in_place_and_its_traps():
    x = np.asfortranarray(ramp(3000, 4000, dtype="i4"))
    want = x + 1
    evaluate("wrapping(x + 1)", x=x, out=x, device="gpu")
    assert_same(x, want)
    x[2999, 0] = x[1500, 3900] = want[2999, 0] = want[1500, 3900] = 0
    with pytest.raises(miniptx.TrapError) as caught:
        evaluate("100 // x", x=x, out=x, device="gpu")
    assert caught.value.element == (1500, 3900)
    assert_same(x, want)
