"""Host arrays that are larger than what is free of a real GPU's memory."""

import contextlib

import numpy as np
import pytest
from checks import assert_same

import miniptx
from miniptx import evaluate

pytestmark = pytest.mark.gpu

FREE_BYTES = 1 << 30

FORMULAS = {
    "scale": "x * 2",
    "squared_error": "sum((x - 0.3)**2)",
    "softmax": "e = exp(x - max(x, axis=1, keepdims=True)); e / sum(e, axis=1, keepdims=True)",
    "heat_step": "x[1:-1,1:-1] + 0.2*(x[2:,1:-1] + x[:-2,1:-1] + x[1:-1,2:] + x[1:-1,:-2] - 4*x[1:-1,1:-1])",
    "standardize_columns": "d = x - mean(x, axis=0); d / sqrt(mean(d*d, axis=0) + 1e-5)",
    "argmax": "argmax(x)",
}


@pytest.fixture(scope="module")
def grid():
    """Twice the size of the GPU's free memory, most of which is taken meanwhile."""
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    evaluate("x + 1", x=np.ones(3), device="gpu")
    torch.cuda.empty_cache()
    ballast = []
    # Only when memory runs out does the driver take back what our pool has kept from earlier tests.
    with contextlib.suppress(torch.OutOfMemoryError):
        while True:
            ballast.append(torch.empty(FREE_BYTES // 4, dtype=torch.uint8, device="cuda"))
    del ballast[:4]
    torch.cuda.empty_cache()
    yield np.random.default_rng(0).random((2 * FREE_BYTES // 4 // 4001, 4001), "f4")
    del ballast
    torch.cuda.empty_cache()


def in_order(array, order):
    return array.reshape(-1).reshape(array.shape, order=order)


def test_the_grid_does_not_fit(grid):
    with pytest.raises(miniptx.OutOfMemoryError):
        evaluate("x[i, i]", x=grid, i=np.arange(3), device="gpu")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("name", FORMULAS)
def test_pieces_have_the_bits_of_the_cpu(grid, name, order):
    got, want = (evaluate(FORMULAS[name], x=in_order(grid, order), device=device) for device in ["gpu", "cpu"])
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert evaluate("all(got == want)", got=got, want=want, device="cpu")


def test_in_place(grid):
    x = grid.copy()
    evaluate("x - mean(x, axis=0)", x=x, out=x, device="gpu")
    assert_same(x[::97], evaluate("x - mean(x, axis=0)", x=grid, device="cpu")[::97])


def test_the_lowest_element_traps(grid):
    x = in_order(grid.copy(), "F")
    x[100_000, 5] = x[70_000, 4000] = np.nan
    with pytest.raises(miniptx.TrapError) as caught:
        evaluate("i32(x)[1:] + i32(x)[:-1]", x=x, device="gpu")
    assert caught.value.element == (69_999, 4000)
