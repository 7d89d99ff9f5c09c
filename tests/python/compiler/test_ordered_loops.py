"""Parallel loops that run in order: their way through memory, and their inner lanes."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taichi_lite as ti

Array = ti.types.ndarray()
pytestmark = [pytest.mark.backend("cpu"), pytest.mark.init(cpu_max_num_threads=1)]
SHAPE = 8, 12


def in_blocks():
    field = ti.field(ti.f32)
    ti.root.dense(ti.ij, (2, 4)).dense(ti.ij, (4, 3)).place(field)
    ti.root.lazy_grad()
    return field


def by_columns():
    return ti.field(ti.f32, SHAPE, order="ji", needs_grad=True)


def in_strips():
    field = ti.field(ti.f32)
    ti.root.dense(ti.j, 3).dense(ti.i, 8).dense(ti.j, 4).place(field)
    ti.root.lazy_grad()
    return field


@pytest.mark.parametrize("layout", [in_blocks, by_columns, in_strips])
@pytest.mark.parametrize(
    ("read", "written", "follows_memory"),
    [
        ([(-1, 0), (0, -1), (1, 0), (0, 1)], (0, 0), True),
        ([(-1, -1), (1, 1)], (0, 0), True),
        ([(0, 0), (1, 1)], (0, 1), True),
        ([(-1, 1), (0, -1)], (0, 0), False),
        ([(1, 0)], (0, 1), False),
    ],
)
def test_a_sweep_gives_the_results_of_rows_in_any_layout(layout, read, written, follows_memory):
    x = layout()

    @ti.kernel
    def sweep():
        for i, j in x:
            if 0 < i < SHAPE[0] - 1 and 0 < j < SHAPE[1] - 1:
                total = 1.0
                for di, dj in ti.static(read):
                    total += x[i + di, j + dj]
                x[i + written[0], j + written[1]] = total % 101

    expected = np.random.default_rng(0).integers(0, 101, SHAPE).astype(np.float32)
    x.from_numpy(expected)
    for i, j in itertools.product(range(1, SHAPE[0] - 1), range(1, SHAPE[1] - 1)):
        total = 1 + sum(expected[i + di, j + dj] for di, dj in read)
        expected[i + written[0], j + written[1]] = total % 101
    sweep()
    assert_array_equal(x.to_numpy(), expected)
    assert ("lies in memory" in str(ti.inspect(sweep))) == follows_memory


@pytest.mark.filterwarnings("ignore:the iterations of this parallel loop share")
@pytest.mark.parametrize("layout", [in_blocks, by_columns, in_strips])
def test_its_gradient_counts_the_paths_to_the_last_cell(layout):
    x = layout()

    @ti.kernel
    def sweep():
        for i, j in x:
            if i > 0 and j > 0:
                x[i, j] += x[i - 1, j] + x[i, j - 1]

    sweep()
    x.grad[7, 11] = 1
    sweep.grad()
    paths = [[math.comb(7 - i + 11 - j, 7 - i) for j in range(1, 12)] for i in range(1, 8)]
    assert_array_equal(x.grad.to_numpy()[1:, 1:], paths)


@pytest.mark.parametrize("count", [0, 1, 17, 203])
def test_an_inner_loop_has_the_lanes_and_sees_the_earlier_iterations(count):
    @ti.kernel
    def relax(x: Array, visits: Array):
        for i in range(x.shape[0] - 1, -1, -1):
            pull = 0.0
            for j in range(x.shape[0]):
                if i != j:
                    pull += ti.sin(x[j] - x[i])
            x[i] += pull / 100
            visits[ti.atomic_add(visits[0], 1) + 1] = i

    x = np.random.default_rng(0).uniform(0, 3, count).astype(np.float32)
    expected, visits = x.astype(float), np.zeros(count + 1, np.int32)
    for i in reversed(range(count)):
        expected[i] += np.sin(expected - expected[i]).sum() / 100
    relax(x, visits)
    assert_allclose(x, expected, rtol=1e-4)
    assert_array_equal(visits, [count, *reversed(range(count))])
    (loop,) = ti.inspect(relax, x, visits).loops
    assert loop.lanes > 1
    assert loop.serial_reason
