"""Inner loops over the few indices around another, written with bounds of their own."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.python_kernels import check_against_python, kernel_of, remarks_on

Array = ti.types.ndarray()


def box_sum(image, sums):
    for i, j in ti.ndrange(image.shape[0], image.shape[1]):
        for y in range(max(i - 1, 0), min(i + 2, image.shape[0])):
            for x in range(max(0, j - 2), min(image.shape[1] - 1, j + 2) + 1):
                sums[i, j] += image[y, x]


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (5, 70)])
def test_a_clamped_box_sum(schedule, shape):
    image = np.random.default_rng(0).integers(-99, 99, shape, np.int32)
    check_against_python(kernel_of(box_sum), box_sum, image, np.zeros_like(image))


@pytest.mark.backend("cpu")
def test_a_clamped_box_is_unrolled():
    remarks = remarks_on(kernel_of(box_sum), *np.zeros((2, 40, 40), np.int32))
    assert "unrolled 3 times" in remarks
    assert "unrolled 5 times" in remarks


def test_a_window_whose_end_wraps_around_is_empty(schedule):
    @ti.kernel
    def run(first: int, trips: Array):
        for i in range(first, first + 5):
            for _ in range(i - 1, i + 3):
                trips[i - first] += 1

    trips = np.zeros(5, np.int32)
    run(2**31 - 6, trips)
    assert_array_equal(trips, [4, 4, 4, 0, 0])


@pytest.mark.backend("cpu")
@pytest.mark.init(cpu_target="x86-64-v3")
def test_a_search_of_neighbouring_cells_keeps_its_lanes():
    @ti.kernel
    def run(x: ti.types.ndarray(ti.math.vec3), first: Array, following: Array, near: Array):
        for i in x:
            cell, count = ti.cast(x[i], int), 0
            for a in range(cell.x - 1, cell.x + 2):
                for b in range(cell.y - 1, cell.y + 2):
                    for c in range(cell.z - 1, cell.z + 2):
                        j = first[a, b, c]
                        while j >= 0:
                            if (x[j] - x[i]).norm() < 1:
                                near[i, count] = j
                                count += 1
                            j = following[j]

    lists = [np.zeros(shape, np.int32) for shape in [(9, 9, 9), 100, (100, 20)]]
    assert ti.inspect(run, np.zeros((100, 3), np.float32), *lists).loops[0].lanes > 1
