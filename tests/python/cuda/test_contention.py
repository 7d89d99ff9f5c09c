"""Enough threads to fill a real GPU meet at few addresses, where memory ordering shows."""

import numpy as np
import pytest

import taichi_lite as ti

pytestmark = pytest.mark.large

COUNT = 2**22
ROUNDS = 5


def scrambled(slots):
    return np.random.default_rng(slots).integers(0, slots, COUNT, dtype=np.int32)


@pytest.mark.parametrize("slots", [1, 7, 100_003])
def test_every_ticket_is_drawn_once(slots):
    @ti.kernel
    def draw(index: ti.types.ndarray(), counts: ti.types.ndarray(), tickets: ti.types.ndarray()):
        for i in index:
            tickets[i] = ti.atomic_add(counts[index[i]], 1)

    index, counts, tickets = scrambled(slots), np.zeros(slots, np.int32), np.empty(COUNT, np.int32)
    draw(index, counts, tickets)
    np.testing.assert_array_equal(counts, np.bincount(index, minlength=slots))
    places = (np.cumsum(counts) - counts)[index] + tickets
    np.testing.assert_array_equal(np.sort(places), np.arange(COUNT))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64, np.float32, np.float64])
def test_neighbouring_elements_lose_no_update(dtype):
    @ti.kernel
    def add(index: ti.types.ndarray(), values: ti.types.ndarray(), sums: ti.types.ndarray()):
        for i in index:
            sums[index[i]] += values[i]

    index, sums = scrambled(1001), np.zeros(1001, dtype)
    add(index, np.ones(COUNT, dtype), sums)
    np.testing.assert_array_equal(sums, np.bincount(index).astype(dtype))


@pytest.mark.parametrize("cells", [64, 2**20])
def test_a_block_is_activated_once_and_starts_at_zero(cells):
    counts = ti.field(ti.i32)
    top = ti.root.pointer(ti.i, 256)
    top.pointer(ti.i, 64).bitmasked(ti.i, 64).place(counts)

    @ti.kernel
    def add(index: ti.types.ndarray()):
        for i in index:
            counts[index[i]] += 1

    index = scrambled(cells)
    for _ in range(ROUNDS):
        top.deactivate_all()
        add(index)
        np.testing.assert_array_equal(counts.to_numpy(), np.bincount(index, minlength=2**20))


@pytest.mark.parametrize("lists", [1, 256])
def test_every_append_is_kept(lists):
    items = ti.field(ti.i32)
    node = ti.root.pointer(ti.i, lists).dynamic(ti.j, 2 * COUNT // lists, chunk_size=64)
    node.place(items)

    @ti.kernel
    def append(index: ti.types.ndarray()):
        for i in index:
            items[index[i]].append(i)

    @ti.kernel
    def find(owners: ti.types.ndarray()):
        for owner, place in items:
            owners[items[owner, place]] += owner + 1

    index = scrambled(lists)
    for _ in range(ROUNDS):
        node.parent().deactivate_all()
        append(index)
        owners = np.zeros(COUNT, np.int32)
        find(owners)
        np.testing.assert_array_equal(owners, index + 1)
