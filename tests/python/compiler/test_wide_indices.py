"""Offsets, bounds and trip counts past 32 bits."""

import numpy as np
import pytest

import taichi_lite as ti

Array = ti.types.ndarray()


@pytest.mark.large
def test_an_array_whose_flat_offset_passes_2_31(schedule):
    @ti.kernel
    def shift(a: Array, row: int):
        for j in range(100):
            a[row, j + 200] = a[row, j]
            a[row - 1, j * j % 7] += ti.u8(1)

    a = np.zeros((50_000, 50_000), np.uint8)
    a[49_999, :100] = np.arange(100)
    shift(a, 49_999)
    assert a[49_999, 200:300].tolist() == list(range(100))
    assert a[49_998, :5].tolist() == np.bincount(np.arange(100) ** 2 % 7).tolist()


@pytest.mark.large
def test_a_field_whose_flat_offset_passes_2_32(schedule):
    x = ti.Vector.field(2, ti.u8, shape=(50_000, 50_000))

    @ti.kernel
    def mark():
        for i, j in ti.ndrange((49_998, 50_000), (49_980, 50_000)):
            x[i, j] = ti.cast(ti.Vector([i % 100, j % 100]), ti.u8)

    mark()
    assert list(x[49_999, 49_983]) == [99, 83]


@pytest.mark.large
def test_an_extent_past_2_31_gives_64_bit_indices():
    @ti.kernel
    def mark_end(a: Array) -> ti.i64:
        for i in range(a.shape[0] - 20, a.shape[0]):
            a[i] = ti.u8(i % 100)
        return a.shape[0]

    a = np.zeros(2**31 + 10, np.uint8)
    assert mark_end(a) == len(a)
    assert a[-20:].tolist() == [i % 100 for i in range(len(a) - 20, len(a))]


@pytest.mark.large
def test_an_ndrange_of_more_than_2_31_iterations():
    @ti.kernel
    def mark(seen: Array):
        for i, j in ti.ndrange(seen.shape[0], 65536):
            if j == 65535:
                seen[i] = 1

    seen = np.zeros(32_770, np.int32)
    mark(seen)
    assert seen.all()


@pytest.mark.parametrize("low", [2**31 - 3, 2**40, -(2**62)])
def test_a_loop_with_64_bit_bounds(schedule, low):
    @ti.kernel
    def add_up(low: ti.i64, high: ti.i64) -> ti.i64:
        total = ti.i64(0)
        for i in range(low, high):
            total += i - low
        return total

    assert add_up(low, low + 50) == sum(range(50))


def test_a_loop_that_ends_at_the_largest_i32(schedule):
    @ti.kernel
    def add_up(low: int, high: int) -> ti.i64:
        total = ti.i64(0)
        for i in range(low, high):
            total += ti.i64(i)
        return total

    assert add_up(2**31 - 12, 2**31 - 1) == sum(range(2**31 - 12, 2**31 - 1))
