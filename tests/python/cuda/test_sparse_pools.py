"""How the pools of sparse fields grow on a GPU, and what happens when they cannot."""

import ctypes
import os

import numpy as np
import pytest

import taichi_lite as ti

from .simulation import MIB, simulated, start, used_memory

pytestmark = pytest.mark.backend("cuda")

BLOCK = 2**14  # cells of 4 bytes
BLOCKS_IN_A_MIB = 16


class Grid:
    """A field of 4 GiB, in which the first cell of each active block holds 1."""

    def __init__(self):
        self.x = x = ti.field(ti.i32)
        builder = ti.FieldsBuilder()
        self.node = node = builder.pointer(ti.i, 2**16)
        node.dense(ti.i, BLOCK).place(x)
        self.tree = builder.finalize()

        @ti.kernel
        def mark(begin: ti.i32, end: ti.i32):
            for block in range(begin * BLOCKS_IN_A_MIB, end * BLOCKS_IN_A_MIB):
                x[block * BLOCK] += 1

        @ti.kernel
        def count() -> ti.types.vector(2, ti.i32):
            active, total = 0, 0
            for block in range(4096):
                active += ti.is_active(node, block)
                total += x[block * BLOCK]
            return ti.Vector([active, total])

        self.mark, self.count = mark, count

    def mebibytes(self):
        active, total = self.count()
        assert active == total
        return active / BLOCKS_IN_A_MIB


def finish_queued_work():
    """Gives how much there was, since the simulator runs one piece at each query."""
    driver = ctypes.CDLL("libcuda.so.1")
    context = ctypes.c_void_p()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    driver.cuCtxSetCurrent(context)
    return sum(1 for _ in iter(lambda: driver.cuStreamQuery(None), 0))


@simulated(memory=256 * MIB)
def test_a_first_launch_may_take_most_of_the_gpu():
    start()
    grid = Grid()
    grid.mark(0, 200)
    assert grid.mebibytes() == 200


@simulated(memory=256 * MIB)
def test_memory_follows_the_active_blocks_and_returns_with_the_tree():
    start()
    grid = Grid()
    assert grid.mebibytes() == 0
    assert used_memory() < 8 * MIB
    grid.mark(0, 4)
    spare = 64
    assert (4 + spare) * MIB < used_memory() < 1.25 * (8 + spare) * MIB
    grid.tree.destroy()
    assert used_memory() < 4 * MIB


@pytest.mark.parametrize("step", [1, 20])
@simulated(memory=256 * MIB)
def test_a_pool_keeps_ahead_of_launches_that_nobody_waits_for(step):
    start()
    grid = Grid()
    for first in range(0, 200, step):
        grid.mark(first, first + step)
    assert grid.mebibytes() == 200


@simulated(memory=256 * MIB)
def test_launches_do_not_wait_once_a_pool_has_settled():
    start()
    grid = Grid()
    for _ in range(64):
        grid.mark(0, 1)
    ti.sync()
    for _ in range(30):
        grid.mark(0, 1)
    assert finish_queued_work() >= 30
    assert grid.x[0] == 94


@simulated(memory=256 * MIB)
def test_clearing_at_every_step_maps_nothing_anew():
    start()
    grid = Grid()
    grid.mark(0, 10)
    seen = {used_memory()}
    for step in range(10):
        grid.node.deactivate_all()
        ti.deactivate_all_snodes()
        seen.add(used_memory())
        grid.mark(step, step + 10 - step % 3)
        seen.add(used_memory())
    assert len(seen) == 1
    assert grid.mebibytes() == 10


@simulated(memory=1024 * MIB)
def test_a_pool_shrinks_once_it_has_long_been_small():
    start()
    grid = Grid()
    grid.mark(0, 1)
    for first in range(1, 201, 50):
        grid.mark(first, first + 50)
    grid.mark(0, 0)
    large = used_memory()
    grid.node.deactivate_all()
    for _ in range(130):
        grid.mark(0, 0)
    assert used_memory() < large - 100 * MIB


@simulated(memory=256 * MIB)
def test_spare_room_makes_way_for_an_array_and_comes_back():
    start()
    grid = Grid()
    grid.mark(0, 10)
    array = ti.ndarray(ti.u8, 230 * MIB)
    grid.mark(10, 12)
    assert grid.mebibytes() == 12
    del array
    grid.mark(12, 60)
    assert grid.mebibytes() == 60


@simulated(memory=256 * MIB)
def test_trees_take_spare_room_from_each_other():
    start()
    first, second, third = Grid(), Grid(), Grid()
    first.mark(0, 10)
    second.mark(0, 180)
    for block in range(40 * BLOCKS_IN_A_MIB):
        third.x[block * BLOCK] = 1
    first.mark(10, 11)
    assert [grid.mebibytes() for grid in (first, second, third)] == [11, 180, 40]


@simulated(memory=64 * MIB)
def test_a_first_launch_that_runs_out_raises_and_leaves_the_tree_valid():
    start()
    grid = Grid()
    with pytest.raises(MemoryError, match="no room in a sparse field.*dropped.*GiB free"):
        grid.mark(0, 100)
    assert 40 < grid.mebibytes() < 64
    assert grid.x[BLOCK * 4000] == 0
    grid.node.deactivate_all()
    grid.mark(100, 140)
    assert grid.mebibytes() == 40


@simulated(memory=64 * MIB)
def test_every_kind_of_wait_reports_a_later_launch_once():
    start()
    dense = ti.field(ti.i32, 4)
    waits = [
        lambda grid: ti.sync(),
        lambda grid: dense[0],
        lambda grid: dense.to_numpy(),
        lambda grid: grid.count(),
        lambda grid: grid.x[0],
        lambda grid: grid.x.fill(1),
        lambda grid: grid.node.deactivate_all(),
    ]
    for wait in waits:
        grid = Grid()
        grid.mark(0, 1)
        grid.mark(1, 100)
        with pytest.raises(MemoryError, match="device_memory_GB"):
            wait(grid)
        ti.sync()
        assert 16 <= grid.mebibytes() < 64
        grid.tree.destroy()


@simulated(memory=64 * MIB)
def test_a_failure_outlives_its_tree():
    start()
    grid = Grid()
    grid.mark(0, 1)
    grid.mark(1, 100)
    grid.tree.destroy()
    with pytest.raises(MemoryError):
        ti.sync()
    ti.sync()


@simulated(memory=256 * MIB)
def test_sudden_growth_succeeds_the_second_time():
    start()
    grid = Grid()
    grid.mark(0, 1)
    grid.mark(1, 150)
    with pytest.raises(MemoryError):
        ti.sync()
    grid.node.deactivate_all()
    grid.mark(0, 150)
    assert grid.mebibytes() == 150


@pytest.mark.parametrize("option", [{"device_memory_GB": 0.16}, {"device_memory_fraction": 0.7}])
@simulated(memory=256 * MIB)
def test_the_options_of_init_make_room_for_sudden_growth(option):
    start(**option)
    grid = Grid()
    grid.mark(0, 1)
    grid.mark(1, 150)
    assert grid.mebibytes() == 150


@simulated(memory=64 * MIB)
def test_lists_below_pointers_stay_valid_when_their_chunks_run_out():
    start()
    x = ti.field(ti.i32)
    node = ti.root.pointer(ti.i, 2**12).dense(ti.i, 16).dynamic(ti.j, 2**12, chunk_size=1024)
    node.place(x)

    @ti.kernel
    def append(lists: ti.i32):
        for i in range(lists):
            x[i].append(i + 1)

    @ti.kernel
    def count(lists: ti.i32) -> ti.types.vector(2, ti.i32):
        right, wrong = 0, 0
        for i in range(lists):
            right += x[i, 0] == i + 1
            wrong += x[i, 0] != i + 1 and x[i, 0] != 0
        return ti.Vector([right, wrong])

    with pytest.raises(MemoryError):
        append(2**15)
    right, wrong = count(2**15)
    assert (right > 2**12, wrong) == (True, 0)
    ti.deactivate_all_snodes()
    append(2**12)
    assert list(count(2**15)) == [2**12, 0]


@simulated(memory=64 * MIB)
def test_a_struct_for_that_exhausts_its_own_pool_visits_only_blocks_with_memory():
    start()
    x, ballast = ti.field(ti.i32), ti.field(ti.i32)
    node = ti.root.pointer(ti.i, 1024).pointer(ti.i, 64)
    node.place(x)
    node.dense(ti.j, 4096).place(ballast)

    @ti.kernel
    def seed():
        for i in range(2000):
            x[32 * i] = 1

    @ti.kernel
    def spread():
        for i in x:
            for k in range(1, 8):
                x[i + k] = 2

    seed()
    with pytest.raises(MemoryError):
        spread()
    values = x.to_numpy()
    assert list(np.flatnonzero(values == 1)) == list(range(0, 64000, 32))
    spread_to = np.flatnonzero(values == 2)
    assert len(spread_to) > 1000
    assert (spread_to % 32 < 8).all()


@simulated(memory=64 * MIB)
def test_the_host_runs_out_at_once_and_loses_nothing():
    start()
    grid = Grid()
    written = 0
    with pytest.raises(MemoryError, match="sparse field has no memory"):
        for block in range(4096):
            grid.x[block * BLOCK] = 1
            written += 1
    assert 40 < grid.mebibytes() == written / BLOCKS_IN_A_MIB


@pytest.mark.parametrize("setting", ["VIRTUAL_MEMORY=0", "DRIVER_VERSION=10010"])
@simulated(memory=64 * MIB, capability=75)
def test_without_virtual_memory_a_pool_holds_the_spare_room(setting):
    name, value = setting.split("=")
    os.environ[f"PTX_SIMULATOR_{name}"] = value
    start()
    grid = Grid()
    grid.mark(0, 15)
    assert grid.mebibytes() == 15
    grid.mark(15, 30)
    with pytest.raises(MemoryError):
        ti.sync()
    assert 15 < grid.mebibytes() <= 16


@pytest.mark.parametrize("dtype", [ti.i8, ti.i16, ti.i32, ti.i64])
@pytest.mark.parametrize("value", [0, -3])
def test_a_fill_of_long_runs_spares_the_neighbours_and_the_inactive_blocks(dtype, value):
    x, y = ti.Vector.field(2, dtype), ti.field(dtype)
    node = ti.root.pointer(ti.i, 8)
    node.dense(ti.i, 2048).place(x, y)

    @ti.kernel
    def remove(i: ti.i32):
        ti.deactivate(node, i)

    ones = np.repeat([1, 1, 0, 1, 1, 1, 0, 1], 2048).astype(np.int8)
    y.from_numpy(ones)
    x.fill(5)
    remove(4)
    ones[4 * 2048 : 5 * 2048] = 0
    x.fill([value, 2 * value])
    np.testing.assert_array_equal(x.to_numpy(), np.outer(ones, [value, 2 * value]))
    y[6 * 2048] = ones[6 * 2048] = 1
    np.testing.assert_array_equal(y.to_numpy(), ones)
    assert not x.to_numpy()[6 * 2048 : 7 * 2048].any()
