"""Rows and trips that run together give what Python gives."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.python_kernels import check_against_python, kernel_of, remarks_on


def product(a, b, c):
    for i, j in ti.ndrange(c.shape[0], c.shape[1]):
        s = c[i, j]
        for k in range(a.shape[1]):
            s += a[i, k] * b[k, j]
        c[i, j] = s


def product_in_the_element(a, b, c):
    for i in range(1, c.shape[0]):
        for j in range(c.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def product_over_three_axes(a, b, c):
    for i, k, j in ti.ndrange(c.shape[0], a.shape[1], c.shape[1]):
        c[i, j] += a[i, k] * b[k, j]


def product_row_by_row(a, b, c):
    for i in range(c.shape[0]):
        c[i, 0] = 1
        for k in range(i % 3, a.shape[1]):
            for j in range(c.shape[1]):
                c[i, j] = a[i, k] * b[k, j] - c[i, j]


def row_that_feeds_itself(a, b, c):
    for i in range(c.shape[0]):
        for k in range(a.shape[1]):
            first = c[i, 0] % 3
            for j in range(c.shape[1]):
                c[i, j] += first * b[k, j] + 1


def shortest_two_steps(a, b, c):
    for i, j in ti.ndrange(c.shape[0], c.shape[1]):
        if j % 5 != 0:
            least = c[i, j]
            for k in range(a.shape[1]):
                if a[i, k] > 2:
                    least = min(least, a[i, k] + b[k, j])
                least = min(least, 3 * b[k, j])
            c[i, j] = least


def triangular_product(a, b, c):
    for i, j in ti.ndrange(c.shape[0], c.shape[1]):
        s = c[i, j]
        for k in range(min(i, a.shape[1])):
            s += a[i, k] * b[k, j]
        c[i, j] = s


def nearest_column(a, b, c):
    for i in range(a.shape[0]):
        least = a[i, 0] + 10_000
        for j in range(b.shape[1]):
            d = b[0, j]
            for k in range(a.shape[1]):
                d += (a[i, k] - b[k, j]) * (a[i, k] - b[k, j])
            least = min(least, d)
            c[i, j] = least


def fed_back(a, b, c):
    for i in range(a.shape[0]):
        for j in range(1, b.shape[1]):
            d = c[i, j - 1] % 7
            for k in range(a.shape[1]):
                d += a[i, k] * b[k, j]
            c[i, j] = d


REMARKS = {
    product: "rows run together",
    product_in_the_element: "rows run together",
    product_over_three_axes: "rows run together",
    shortest_two_steps: "rows run together",
    product_row_by_row: "share one pass",
    row_that_feeds_itself: None,
    triangular_product: None,
    nearest_column: "trips run together, since",
    fed_back: None,
}


def matrices(n, p, m, dtype):
    random = np.random.default_rng(n)
    return [random.integers(0, 9, shape).astype(dtype) for shape in [(n, p), (p, m), (n, m)]]


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.float64])
@pytest.mark.parametrize("function", REMARKS)
def test_a_product_gives_what_python_gives(function, dtype):
    kernel = kernel_of(function)
    for sizes in [(1, 1, 1), (7, 21, 3), (8, 2, 32), (19, 17, 37)]:
        check_against_python(kernel, function, *matrices(*sizes, dtype))


@pytest.mark.backend("cpu")
@pytest.mark.parametrize(("function", "remark"), REMARKS.items())
def test_only_iterations_with_the_same_inner_loop_run_together(function, remark):
    remarks = remarks_on(kernel_of(function), *matrices(9, 9, 9, np.float32))
    assert remark in remarks if remark else "share" not in remarks


def column_totals(a, b):
    for j in range(3, a.shape[1]):
        s = b[0, j]
        for i in range(a.shape[0]):
            s = a[i, j] - s
            b[i, j] = s


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
def test_wide_blocks_of_columns_give_what_python_gives(dtype, init, arch):
    init(cpu_max_num_threads=2)
    kernel = kernel_of(column_totals)
    for width in [2, 35, 259, 450]:
        a, b, _ = matrices(5, width, 1, dtype)
        check_against_python(kernel, column_totals, a, a + 1)
    assert ("columns run together" in remarks_on(kernel, a, b)) == (arch == ti.cpu)


def gathering(a, b):
    for i, j in b:
        b[i, j] = a[j, i]


def scattering(a, b):
    for i, j in a:
        b[j, i] = a[i, j]


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
@pytest.mark.parametrize("function", [gathering, scattering])
def test_a_transposition_moves_tiles(function, dtype, arch):
    kernel = kernel_of(function)
    for n, m in [(1, 40), (16, 16), (35, 67), (64, 5)]:
        a = np.random.default_rng(n).integers(0, 256, (n, m)).astype(dtype)
        b = np.zeros((m, n), dtype)
        kernel(a, b)
        assert_array_equal(b, a.T)
    assert ("transpose a tile" in remarks_on(kernel, a, b)) == (arch == ti.cpu)


@pytest.mark.parametrize("components", [2, 3, 4, 17])
def test_swapping_the_axes_of_a_field_of_vectors(components):
    a = ti.Vector.field(components, ti.i32, (21, 3, 38), offset=(0, 0, -5))
    b = ti.Vector.field(components, ti.i32, (38, 3, 21))

    @ti.kernel
    def swap():
        for i, j, k in a:
            b[k + 5, j, i] = a[i, j, k]

    values = np.random.default_rng(1).integers(0, 1000, (21, 3, 38, components), np.int32)
    a.from_numpy(values)
    swap()
    assert_array_equal(b.to_numpy(), values.swapaxes(0, 2))
