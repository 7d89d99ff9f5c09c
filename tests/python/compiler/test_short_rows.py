"""Code that is compiled for an array's short last axis serves only arrays that have it."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.python_kernels import check_against_python, kernel_of


def weighted(a, weights, b):
    for i, k in ti.ndrange(a.shape[0], a.shape[1]):
        for m in range(weights.shape[1]):
            b[i, k + 1] += a[i, k] * weights[i // 2, m]


def test_one_kernel_meets_more_shapes_than_it_compiles_for():
    kernel, random = kernel_of(weighted), np.random.default_rng(1)
    for width, count in 2 * list(itertools.product(range(6), [1, 3, 5])):
        shapes = [(37, width), (19, count), (37, width + 1)]
        check_against_python(kernel, weighted, *(random.integers(0, 9, s) for s in shapes))


@pytest.mark.parametrize("debug", [False, True])
def test_a_view_of_three_columns_keeps_the_stride_of_its_rows(init, debug):
    init(debug=debug)

    @ti.kernel
    def add_column_numbers(a: ti.types.ndarray()) -> int:
        for i, k in a:
            a[i, k] += k
        return a.shape[1]

    narrow, wide = np.zeros((40, 3), np.int32), np.zeros((40, 5), np.int32)
    assert add_column_numbers(narrow) == add_column_numbers(wide[:, 1:4]) == 3
    assert_array_equal(narrow, np.tile([0, 1, 2], (40, 1)))
    assert_array_equal(wide, np.tile([0, 0, 1, 2, 0], (40, 1)))


def test_short_rows_have_a_constant_stride():
    @ti.kernel
    def products(x: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in out:
            out[i] = x[i, 0] * x[i, 1] * x[i, 2]

    def listing(width):
        arrays = np.zeros((9, width), np.float32), np.zeros(9, np.float32)
        return ti.inspect(products, *arrays).ir_after("lower_layout")

    assert "$x.extent1" not in listing(3)
    assert "$x.extent1" in listing(5)
