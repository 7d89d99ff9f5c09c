"""An inner loop may join the parallel loop only where no program can tell."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.python_kernels import kernel_of

Array = ti.types.ndarray()
ROWS, COLUMNS = 5, 37


def doubled(a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            b[i, j] = 2 * a[i, j] % 1000 + i


def stencil(a, b):
    for i in range(1, a.shape[0] - 1):
        scale = a[i, 0] + 1
        for j in range(1, a.shape[1] - 1):
            b[i, j] += scale * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


def skipping(a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            if a[i, j] % 3 == 0:
                continue
            b[i, j] = j


def histogram(a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            b[0, a[i, j]] += 1


def empty_rows(a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1], 3):
            b[i, j] = 1


def running_sum(a, b):
    for i in range(a.shape[0]):
        for j in range(1, a.shape[1]):
            b[i, j] = b[i, j - 1] + a[i, j]


def shifted_left(a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1] - 1):
            b[i, j] = b[i, j + 1] + a[i, j]


def written_twice(a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1] - 1):
            b[i, j] = a[i, j]
            b[i, j + 1] = -1


def last_wins(a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            b[i, j // 2] = a[i, j]


def normalised_by_first(a, b):
    for i in range(a.shape[0]):
        first = b[i, 0]
        for j in range(a.shape[1]):
            b[i, j] = b[i, j] - first + a[i, j]


def carried(a, b):
    for i in range(a.shape[0]):
        total = 0
        for j in range(a.shape[1]):
            total += a[i, j]
            b[i, j] = total


def stopped_early(a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            if a[i, j] == 7:
                break
            b[i, j] = 1


def triangular(a, b):
    for i in range(a.shape[0]):
        for j in range(i, a.shape[1]):
            b[i, j] = a[i, j]


def with_an_epilogue(a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            b[i, j] = a[i, j]
        b[i, 3] += b[i, 30]


JOINED = [doubled, stencil, skipping, histogram, empty_rows]
# These stay serial loops, which take the lanes all the same.
ALONG = [shifted_left, normalised_by_first, triangular, with_an_epilogue]
KEPT = [running_sum, written_twice, last_wins, carried, stopped_early]


def grids():
    return np.random.default_rng(3).integers(0, 20, (2, ROWS, COLUMNS), np.int32)


@pytest.mark.parametrize("function", JOINED + ALONG + KEPT)
def test_a_nest_gives_what_python_gives(schedule, function):
    got, want = grids(), grids()
    kernel_of(function)(*got)
    function(*want)
    assert_array_equal(got, want)


@pytest.mark.backend("cpu")
@pytest.mark.init(cpu_lanes=8)
@pytest.mark.parametrize("function", JOINED + ALONG + KEPT)
def test_only_independent_columns_share_a_vector(function):
    listing = ti.inspect(kernel_of(function), *grids()).lowered_ir
    is_dense = any(" stride 1 " in line for line in listing.splitlines())
    assert is_dense == (function in JOINED + ALONG)


def test_overlapping_arrays_keep_the_order_along_a_row(schedule):
    got, want = grids()[0], grids()[0]
    kernel_of(doubled)(got[:, :-1], got[:, 1:])
    doubled(want[:, :-1], want[:, 1:])
    assert_array_equal(got, want)


def test_three_levels_and_a_flat_index(schedule):
    @ti.kernel
    def number(cube: Array, flat: Array):
        for i in range(cube.shape[0]):
            for j in range(cube.shape[1]):
                for k in range(cube.shape[2]):
                    cube[i, j, k] = 10_000 * i + 100 * j + k
        for i in range(ROWS):
            for j in range(COLUMNS):
                flat[i * COLUMNS + j] += 100 * i + j

    cube, flat = np.zeros((3, 4, 19), np.int32), np.ones(ROWS * COLUMNS, np.int32)
    number(cube, flat)
    assert_array_equal(cube, np.tensordot([10_000, 100, 1], np.indices(cube.shape), 1))
    assert_array_equal(flat, 1 + np.tensordot([100, 1], np.indices((ROWS, COLUMNS)), 1).ravel())


def test_a_row_keeps_its_order_of_prints_and_of_used_atomics(schedule, capsys):
    @ti.kernel
    def run(taken: Array, count: Array):
        for i in range(1):
            for j in range(taken.shape[1]):
                taken[i, j] = ti.atomic_add(count[i], 1)
        for i in range(1):
            for j in range(taken.shape[1]):
                print(taken[i, j])

    run(np.zeros((1, COLUMNS), np.int32), np.zeros(1, np.int32))
    assert capsys.readouterr().out.split() == [str(j) for j in range(COLUMNS)]
