"""Branches of arithmetic that repeat an earlier one, and those that only nearly do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import taichi_lite as ti

Array = ti.types.ndarray()


@ti.func
def angle(x, y, power: ti.template()):
    ratio = 0.0
    if y > 0.25:
        ratio = ti.sin(x) / (1 + y) ** power
        if x > 0.5:
            ratio = ti.tanh(ratio / 3)
    return ti.acos(ratio)


def expected_angle(x, y, power):
    ratio = np.sin(x) / (1 + y) ** power
    return np.arccos(np.where(y > 0.25, np.where(x > 0.5, np.tanh(ratio / 3), ratio), 0))


@pytest.fixture
def rows():
    return np.random.default_rng(0).random((3, 101), np.float32)


def test_a_function_of_the_same_values_is_computed_once(schedule, rows):
    @ti.kernel
    def run(a: Array):
        for i in range(a.shape[1]):
            x, y = a[0, i], a[1, i]
            a[2, i] = angle(x, y, 2.5) + 2 * angle(x, y, 2.5)

    run(rows)
    assert_allclose(rows[2], 3 * expected_angle(rows[0], rows[1], 2.5), rtol=1e-5)
    assert ti.inspect(run, rows).ir_after("merge_equal_branches").count("= acos") == 1


def test_other_values_constants_and_paths_keep_their_own_branches(schedule, rows):
    @ti.kernel
    def run(a: Array):
        for i in range(a.shape[1]):
            x, y, total = a[0, i], a[1, i], 0.0
            if a[2, i] > 0.5:
                total += angle(x, y, 2.5)
            else:
                total -= angle(x, y, 2.5)
            total += 2 * angle(x, y, 2.5) + 4 * angle(x, y, 3.5)
            for _ in range(a.shape[0]):
                total += angle(x, y, 2.5)
                x /= 2
            a[2, i] = total

    x, y, sides = rows.copy()
    run(rows)
    expected = np.where(sides > 0.5, 3, 1) * expected_angle(x, y, 2.5)
    expected += 4 * expected_angle(x, y, 3.5)
    expected += sum(expected_angle(x / 2**trip, y, 2.5) for trip in range(3))
    assert_allclose(rows[2], expected, rtol=1e-5)
