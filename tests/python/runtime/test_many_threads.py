"""Loops on more threads than one group of the pool has, launched until their timings count."""

import numpy as np
import pytest

import taichi_lite as ti

pytestmark = [pytest.mark.backend("cpu"), pytest.mark.init(cpu_max_num_threads=19)]


@ti.func
def slowly(value, rounds):
    """An inner loop of unknown length brings in every thread."""
    for _ in range(rounds):
        value = value * 3 % 7
    return value


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64, np.float32, np.float64])
def test_totals_in_registers_reach_their_targets_through_copies(dtype):
    @ti.kernel
    def summarise(x: ti.types.ndarray(), out: ti.types.ndarray(), rounds: int) -> int:
        odd = 0
        for i in x:
            value = x[slowly(i, rounds)]
            out[0] += value
            out[2] += value * value
            odd += int(value) & 1
        return odd

    x = np.random.default_rng(0).integers(0, 5, 100_003).astype(dtype)
    out = np.zeros(3, dtype)
    assert "copying @out" in ti.inspect(summarise, x, out, 0).ir_after("privatize_atomics")
    expected = np.array([7 + x.sum(dtype=np.int64), 7, 7 + (x * x).sum(dtype=np.int64)])
    for _ in range(30):
        out[:] = 7
        assert summarise(x, out, 0) == np.count_nonzero(x % 2)
        np.testing.assert_array_equal(out, expected.astype(dtype))


def test_a_total_beside_an_element_that_the_loop_reads_gets_no_copy():
    @ti.kernel
    def scaled_sum(x: ti.types.ndarray(), state: ti.types.ndarray(), rounds: int):
        for i in x:
            state[0] += x[slowly(i, rounds)] * state[1]

    x, state = np.arange(50_001, dtype=np.int64), np.array([0, 3], np.int64)
    assert "copying" not in ti.inspect(scaled_sum, x, state, 0).ir_after("privatize_atomics")
    scaled_sum(x, state, 0)
    assert state.tolist() == [3 * x.sum(), 3]


def test_large_copies_carry_nothing_from_one_launch_to_the_next():
    @ti.kernel
    def count(index: ti.types.ndarray(), out: ti.types.ndarray(), rounds: int):
        for i in index:
            out[index[slowly(i, rounds)]] += 1

    @ti.kernel
    def highest(index: ti.types.ndarray(), out: ti.types.ndarray(), rounds: int):
        for i in index:
            ti.atomic_max(out[index[slowly(i, rounds)]], -1.0)

    random = np.random.default_rng(1)
    out = np.empty(300_007, np.float32)
    for launch in range(16):
        start = launch * 15_000
        index = np.sort(random.integers(start, start + 70_000, 1_000_001, np.int32))
        hits = np.bincount(index, minlength=len(out))
        out[:] = -2
        if launch % 5 == 4:
            highest(index, out, 0)
            np.testing.assert_array_equal(out, np.where(hits > 0, -1, -2))
        else:
            count(index, out, 0)
            np.testing.assert_array_equal(out, hits - 2)


def test_used_results_stay_unique_whoever_runs_the_loop():
    @ti.kernel
    def place(
        cell: ti.types.ndarray(), count: ti.types.ndarray(), rank: ti.types.ndarray(), n: int
    ):
        for i in cell:
            rank[i] = ti.atomic_add(count[cell[slowly(i, n)]], 1)

    cell = np.random.default_rng(2).integers(0, 3, 60_001, np.int32)
    rank = np.empty_like(cell)
    for _ in range(30):
        place(cell, np.zeros(3, np.int32), rank, 0)
        for number in range(3):
            ranks = np.sort(rank[cell == number])
            np.testing.assert_array_equal(ranks, np.arange(len(ranks)))
