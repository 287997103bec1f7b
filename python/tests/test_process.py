"""Threads, forks, signals and memory."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checks import assert_same, ramp, run_python

import miniptx
from miniptx import evaluate

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, signals or /proc")


def test_new_lengths_and_numbers_compile_next_to_nothing():
    f = miniptx.compile("x * k + 1")
    x = ramp(100_000)
    for length in range(0, 100_000, 100):
        assert_same(f(x=x[:length], k=length / 7), x[:length] * (length / 7) + 1)
    assert f.compilations <= 5


def test_sixteen_threads_on_one_formula(device):
    f = miniptx.compile("x // d + 1", device)

    def work(seed):
        for length in range(seed, 3000, 331):
            x = ramp(length, dtype=["i4", "f4", "i8"][seed % 3])
            assert_same(f(x=x, d=x * 0 + 3), x // 3 + 1)
        with pytest.raises(miniptx.TrapError) as caught:
            f(x=ramp(20, dtype="i4"), d=np.arange(20, dtype="i4") - seed)
        assert caught.value.element == (seed,)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))


def test_the_number_of_threads_changes_no_bit():
    x = np.random.default_rng(0).random(3_000_000, "f4")
    usual = miniptx.set_num_threads(1)
    alone = evaluate("sum(exp(x))", x=x)
    assert miniptx.set_num_threads(5) == 1
    together = evaluate("sum(exp(x))", x=x)
    assert miniptx.set_num_threads(usual) == 5 and miniptx.get_num_threads() == usual
    assert alone == together


@on_linux
def test_a_forked_child_works_whatever_other_threads_were_doing():
    run_python("""if True:
        import os, threading, numpy as np, miniptx
        f, x = miniptx.compile("sqrt(x) + 1"), np.full(1_000_000, 4.0)
        def spin():
            while True:
                f(x=x)
        threading.Thread(target=spin, daemon=True).start()
        for _ in range(20):
            f(x=x)
            if (child := os.fork()) == 0:
                os._exit(int(not (f(x=x) == 3).all() or miniptx.evaluate("sum(x)") != 4e6))
            assert os.waitpid(child, 0)[1] == 0
        os._exit(0)
    """)


@on_linux
@pytest.mark.parametrize("device", ["cpu", "interp"])
def test_ctrl_c_stops_a_call_that_would_take_hours(device):
    # The timer's thread can send the signal only because the call lets go of the GIL.
    x = np.linspace(0, 1, 4_000_000)
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        evaluate("sum(sin(x[:, None] * x[:1000000]), axis=1)", x=x, device=device)
    signal.signal(signal.SIGINT, previous)
    assert evaluate("x + 1", x=1, device=device) == 2


@on_linux
def test_new_formulas_calls_and_traps_leave_memory_flat():
    growth = run_python("""if True:
        import numpy as np, miniptx
        x, n = np.ones(64, "f4"), np.zeros(3, "i4")
        def resident_after(numbers):
            for k in numbers:
                for _ in range(20):
                    miniptx.evaluate(f"v{k} * {k} + 1", {f"v{k}": x})
                if k % 10 == 0:
                    try:
                        miniptx.evaluate("1 // n")
                    except miniptx.TrapError:
                        pass
            return int(open("/proc/self/statm").read().split()[1]) * 4096
        print(-resident_after(range(1500)) + resident_after(range(1500, 6000)))
    """)
    assert int(growth) < 2_000_000


@on_linux
def test_a_million_calls_from_sixteen_threads_leave_memory_and_references_flat():
    growth = run_python("""if True:
        import sys, numpy as np, miniptx
        from concurrent.futures import ThreadPoolExecutor
        f, x, out = miniptx.compile("x * k"), np.ones(64, "f4"), np.empty((16, 64), "f4")
        def resident_after(calls):
            def work(row):
                for k in range(calls // 32):
                    f(x=x, k=k), miniptx.evaluate("x * k", x=x, k=k, out=row)
            list(pool.map(work, out))
            assert (out == calls // 32 - 1).all()
            return int(open("/proc/self/statm").read().split()[1]) * 4096
        with ThreadPoolExecutor(16) as pool:
            before = resident_after(50_000)
            holders = sys.getrefcount(x), sys.getrefcount(x.dtype)
            print(resident_after(1_000_000) - before)
        assert holders == (sys.getrefcount(x), sys.getrefcount(x.dtype))
    """)
    assert int(growth) < 2_000_000


@on_linux
def test_each_limit_is_refused_by_name_within_a_gigabyte():
    codes = run_python("""if True:
        import resource, numpy as np, miniptx
        x = np.ones((1,) * 32)
        mapped = int(open("/proc/self/statm").read().split()[0]) * 4096
        resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**30,) * 2)
        doubling = "def f(x, n):\\n return x if n == 0 else f(x * 2, n - 1) + f(x + 3, n - 1)\\nf(x, 40)"
        for text in ["x+" * 2_200_000 + "x", "(" * 1001 + "x" + ")" * 1001, "x[" + "None," * 33 + "]", doubling]:
            try:
                miniptx.evaluate(text)
            except miniptx.FormulaError as error:
                print(error.code)
    """)
    assert codes.split() == ["too-long", "too-deep", "rank", "too-large"]


def test_importing_loads_no_other_library():
    loaded = run_python("import sys, miniptx; print(*sys.modules)").split()
    assert not {"numpy", "torch", "jax", "cupy", "pandas"} & set(loaded)
