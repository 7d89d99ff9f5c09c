"""Which products a GPU fuses with their sums."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taichi_lite as ti

pytestmark = pytest.mark.backend("cuda")

Array = ti.types.ndarray()


@ti.kernel
def scatter(a: Array, index: Array, out: Array, term: ti.template()):
    for i in a:
        out[index[i]] += term(a[i])


def scattered(term, a):
    arguments = a, np.arange(len(a), dtype=np.int32), np.zeros_like(a), term
    scatter(*arguments)
    return arguments[2], ti.inspect(scatter, *arguments).assembly


@pytest.mark.parametrize("fast_math", [True, False])
def test_products_fuse_in_what_an_atomic_adds(init, fast_math):
    init(fast_math=fast_math)
    a = np.linspace(1, 2, 50, dtype=np.float32)
    out, assembly = scattered(lambda x: x * x + 3, a)
    assert ("fma." in assembly) == fast_math
    assert_allclose(out, a * a + 3, rtol=2e-7)


def test_the_quotients_that_an_atomic_adds_are_exact():
    a = np.arange(1, 300, dtype=np.float32)
    assert_array_equal(scattered(lambda x: x / 41 + x / ti.sqrt(x * x), a)[0], a / 41 + 1)


def test_terms_that_atomics_add_and_subtract_cancel():
    @ti.kernel
    def total(a: Array, b: Array) -> float:
        shared = 0.0
        for i in a:
            shared += a[i] * a[i]
            shared -= b[i] * b[i]
        return shared

    for number in np.linspace(0.1, 10, 20, dtype=np.float32):
        assert total(np.array([number]), np.array([number])) == 0


@pytest.mark.parametrize(
    "count, use, fuses", [(16, lambda s: s, True), (15, lambda s: s, False), (16, ti.sqrt, False)]
)
def test_a_sum_that_is_written_out_is_long_from_sixteen_terms(count, use, fuses):
    @ti.kernel
    def run(a: Array, out: Array):
        for i in out:
            total = a[i] * a[i + 1]
            for k in ti.static(range(1, count)):
                total += a[i + k] * a[i + k + 1]
            out[i] = use(total)

    a, out = np.arange(40, dtype=np.float32), np.zeros(20, np.float32)
    assert ("fma." in ti.inspect(run, a, out).assembly) == fuses
    run(a, out)
    sums = np.convolve(a[:-1] * a[1:], np.ones(count, np.float32), "valid")[:20]
    assert_allclose(out, use(sums), rtol=1e-7)


@pytest.mark.parametrize("dtype", [ti.f16, ti.bf16, ti.f32, ti.f64], ids=str)
def test_the_assembler_may_fuse_nothing(dtype):
    """It is free to fuse a product and a sum unless they name their rounding."""

    @ti.kernel
    def run(a: Array, out: Array):
        for i in out:
            total = ti.cast(0, dtype)
            for k in range(a.shape[0]):
                total += a[k] * a[i] + a[i]
            out[i] = total + (a[i] * a[i] - a[0] * a[0])

    assembly = ti.inspect(run, ti.ndarray(dtype, 4), ti.ndarray(dtype, 4)).assembly
    assert re.search(r"\b(mul|fma)\.rn\.b?f", assembly)
    assert not re.search(r"\b(add|sub|mul|mad)\.b?f\d\d", assembly)
