import subprocess
import sys

import numpy as np


def assert_same(got, want):
    """The same type, shape and bits, any NaN being like any other."""
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if not np.array_equal(got, want, equal_nan=want.dtype.kind == "f"):
        np.testing.assert_array_equal(got, want)
    if want.dtype.kind == "f":
        assert ((np.signbit(got) == np.signbit(want)) | np.isnan(want)).all(), "the signs of some zeros differ"


def ramp(*shape, dtype="f4"):
    """Small values that differ between neighbours along every axis."""
    return (np.arange(np.prod(shape, dtype=int)) * 7 % 101).astype(dtype).reshape(shape)


def run_python(script):
    """What a new interpreter prints."""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout
