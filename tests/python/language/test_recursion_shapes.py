"""Recursions whose shape the compiler treats specially: long cycles, partitions and merges."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

DTYPES = [np.uint8, np.int32, np.int64, np.float16, np.float32, np.float64]


def ring_of(decorate, length):
    """Like the levels of a parser, each function calls the next in three places."""

    def level(k):
        @decorate
        def parse(n: int) -> int:
            if n <= 0:
                return k
            if n % 3 == 0:
                return ring[(k + 1) % length](n - 1) + k
            if n % 3 == 1:
                return ring[(k + 1) % length](n - 3) * 2
            return 5 - ring[(k + 1) % length](n - 2)

        return parse

    ring = [level(k) for k in range(length)]
    return ring[0]


def test_a_long_cycle_gives_code_of_a_proportional_size():
    sizes = []
    for length in (6, 12):
        parse = ring_of(ti.real_func, length)

        @ti.kernel
        def run(out: ti.types.ndarray(), first: ti.template()):
            for i in out:
                out[i] = first(i)

        out = np.zeros(45, np.int32)
        run(out, parse)
        assert out.tolist() == list(map(ring_of(lambda function: function, length), range(45)))
        sizes.append(len(ti.inspect(run, out, parse).ir))
    assert sizes[1] < 4 * sizes[0]


@ti.real_func
def quicksort(a: ti.types.ndarray(), low: int, high: int):
    if low < high:
        pivot, split = a[high], low
        for j in range(low, high):
            if a[j] < pivot:
                a[split], a[j] = a[j], a[split]
                split += 1
        a[split], a[high] = a[high], a[split]
        quicksort(a, low, split - 1)
        quicksort(a, split + 1, high)


@ti.real_func
def merge_sort(a: ti.types.ndarray(), merged: ti.types.ndarray(), low: int, end: int):
    if end - low > 1:
        middle = (low + end) // 2
        merge_sort(a, merged, low, middle)
        merge_sort(a, merged, middle, end)
        i, j, k = low, middle, low
        while i < middle and j < end:
            if a[i] <= a[j]:
                merged[k] = a[i]
                i += 1
            else:
                merged[k] = a[j]
                j += 1
            k += 1
        for rest in range(i, middle):
            merged[k] = a[rest]
            k += 1
        for position in range(low, k):
            a[position] = merged[position]


@ti.kernel
def sort_both(a: ti.types.ndarray(), b: ti.types.ndarray(), merged: ti.types.ndarray()):
    quicksort(a, 0, a.shape[0] - 1)
    merge_sort(b, merged, 0, b.shape[0])


@pytest.mark.parametrize("dtype", DTYPES)
def test_partitions_and_merges_sort(dtype):
    keys = np.random.default_rng(0).integers(0, 100, 150).astype(dtype)
    a, b = keys.copy(), keys.copy()
    sort_both(a, b, np.zeros_like(keys))
    assert_array_equal([a, b], [np.sort(keys)] * 2)


@pytest.mark.backend("cpu")
def test_partitions_and_merges_do_not_jump():
    arrays = [np.zeros(4, np.float32) for _ in range(3)]
    choices = [
        line
        for line in ti.inspect(sort_both, *arrays).llvm_ir.split("\n")
        if "!unpredictable" in line
    ]
    # Three accesses and a position in the partition, two of each in the merge.
    assert len(choices) >= 8


def test_a_partition_touches_only_the_elements_that_pass_its_test():
    @ti.real_func
    def collect(
        places: ti.types.ndarray(), table: ti.types.ndarray(), out: ti.types.ndarray(), rounds: int
    ) -> int:
        count = 0 if rounds == 1 else collect(places, table, out, rounds - 1)
        for j in range(places.shape[0]):
            if places[j] < table.shape[0]:
                out[count] = table[places[j]]
                count += 1
        return count

    @ti.kernel
    def run(places: ti.types.ndarray(), table: ti.types.ndarray(), out: ti.types.ndarray()) -> int:
        return collect(places, table, out, 2)

    places = np.array([2, 2**30, 0, 2**31 - 1, 1, 2**29], np.int32)
    out = np.full(8, -1, np.int32)
    assert run(places, np.array([10, 11, 12], np.int32), out) == 6
    assert out.tolist() == [12, 10, 11, 12, 10, 11, -1, -1]
