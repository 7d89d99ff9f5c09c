"""Which cells a struct-for over a sparse field visits, and what it finds around them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.sparse_fields import LAYOUTS, active, blocked, nonzero

every_layout = pytest.mark.parametrize("layout", LAYOUTS)


@pytest.mark.parametrize("shape", [(67,), (9, 15), (3, 7, 5)], ids=str)
def test_a_mask_of_odd_size_gives_each_active_cell_once(shape):
    x = ti.field(ti.i32)
    ti.root.bitmasked(ti.axes(*range(len(shape))), shape).place(x)
    values = np.random.default_rng(0).integers(0, 2, shape, np.int32)
    values.flat[-1] = 1
    x.from_numpy(values)
    assert_array_equal(np.reshape(active(x), (-1, len(shape))), np.argwhere(values))


def test_continue_skips_one_cell_of_a_block(schedule):
    x, _ = blocked()
    x[5] = x[22] = 0

    @ti.kernel
    def mark():
        for i in x:
            if i % 3 == 1:
                continue
            x[i] = 1

    mark()
    assert list(nonzero(x)) == [5, 6, 20, 21, 23]


@every_layout
def test_a_parallel_loop_visits_what_was_active_when_it_began(layout):
    x, top = blocked(layout)
    visits = ti.field(ti.i32, 24)
    for i in range(8, 16):
        x[i] = 0

    @ti.kernel
    def grow():
        for i in x:
            visits[i] += 1
            x[i + 8] = x[i - 8] = 1

    @ti.kernel
    def shrink():
        for i in x:
            visits[i] += 10
            ti.deactivate(top, (i // 4 + 1) % 6)

    grow()
    shrink()
    assert visits.to_numpy().tolist() == [10] * 8 + [11] * 8 + [10] * 8
    assert active(top) == []


@pytest.mark.parametrize("kind", ["pointer", "bitmasked"])
def test_a_write_to_the_loops_own_cell_does_not_activate_it_again(kind):
    x, cells = ti.field(ti.i32), getattr(ti.root, kind)(ti.i, 20)
    cells.place(x)
    x[3] = x[4] = x[17] = 1

    @ti.kernel
    def thin():
        for i in x:
            if i % 2:
                ti.deactivate(cells, i)
            x[i] += 5

    thin()
    assert (nonzero(x), active(x)) == ({4: 6}, [4])


def test_a_serial_loop_goes_in_tree_order_and_may_break():
    x, order = ti.field(ti.i32), ti.field(ti.i32, 16)
    ti.root.pointer(ti.ij, 2).bitmasked(ti.ij, 2).place(x)
    for cell in [(3, 3), (2, 0), (0, 2), (1, 1), (1, 0)]:
        x[cell] = 1

    @ti.kernel
    def record() -> int:
        count = 0
        ti.loop_config(serialize=True)
        for i, j in x:
            order[count] = 10 * i + j
            count += 1
            if i == 2:
                break
        return count

    assert record() == 4
    assert order.to_numpy()[:5].tolist() == [10, 11, 2, 20, 0]


@every_layout
def test_a_serial_loop_sees_changes_as_it_goes(layout):
    x, top = blocked(layout)
    x[0] = x[20] = 1

    @ti.kernel
    def chain():
        ti.loop_config(serialize=True)
        for i in x:
            if i == 12:
                ti.deactivate(top, 5)
            elif x[i]:
                x[i + 6] = x[i] + 1

    chain()
    assert nonzero(x) == {0: 1, 6: 2, 12: 3}


@pytest.mark.backend("cpu")
@pytest.mark.init(cpu_max_num_threads=1)
def test_one_thread_gives_the_results_of_tree_order():
    x, _ = blocked()
    for i in (20, 8, 16, 12):  # blocks get their memory in another order
        x[i] = 1

    @ti.kernel
    def running_sum():
        for i in x:
            x[i] += x[i - 1]

    running_sum()
    assert x.to_numpy().tolist() == [0] * 8 + [1] * 4 + [2] * 4 + [3] * 4 + [4] * 4


def test_loops_over_sparse_fields_nest():
    x, _ = blocked("pointer-bitmasked")
    y, _ = blocked("bitmasked-pointer")
    x[2], x[19], y[1], y[23] = 2, 3, 10, 100

    @ti.kernel
    def weigh():
        for i in x:
            weight = 0
            for j in y:
                weight += j * y[j]
            x[i] *= weight

    weigh()
    assert nonzero(x) == {2: 2 * 2310, 19: 3 * 2310}


@pytest.mark.parametrize(
    ("block", "other_block", "other_offset"),
    [((4, 4), (4, 4), (0, 0)), ((3, 8), (3, 8), (-1, -3)), ((4, 8), (6, 4), (-4, 0))],
    ids=["alike", "shifted", "other_blocks"],
)
def test_neighbours_are_read_across_blocks_and_past_the_edge(block, other_block, other_offset):
    x, y = ti.field(ti.i32), ti.field(ti.i32)
    ti.root.pointer(ti.ij, (24 // block[0], 24 // block[1])).dense(ti.ij, block).place(y)
    tops = (24 // other_block[0], 24 // other_block[1])
    ti.root.pointer(ti.ij, tops).dense(ti.ij, other_block).place(x, offset=other_offset)
    rng = np.random.default_rng(0)
    kept = np.kron(rng.random(tops) < 0.6, np.ones(other_block, np.int32))
    values = rng.integers(1, 99, (24, 24), np.int32) * kept
    x.from_numpy(values)
    y.from_numpy(np.ones((24, 24), np.int32))
    taps = [(0, 0, 1), (-1, 0, 3), (0, 1, 5), (1, -1, 7), (-2, 9, 11)]

    @ti.kernel
    def convolve():
        for i, j in y:
            y[i, j] = sum([weight * x[i + di, j + dj] for di, dj, weight in ti.static(taps)])

    convolve()
    padded = np.roll(np.pad(values, 16), other_offset, (0, 1))
    expected = sum(weight * padded[16 + di :, 16 + dj :][:24, :24] for di, dj, weight in taps)
    assert_array_equal(y.to_numpy(), expected)


def test_particles_scatter_to_and_gather_from_their_stencils(schedule):
    grid, gathered = ti.field(ti.i32), ti.field(ti.i32, 40)
    blocks = ti.root.pointer(ti.ij, 4).pointer(ti.ij, 4)
    blocks.dense(ti.ij, 4).place(grid, offset=(-32, -32))
    bases = np.random.default_rng(0).integers(-32, 30, (40, 2), np.int32)

    @ti.kernel
    def transfer(bases: ti.types.ndarray(ti.math.ivec2)):
        for p in bases:
            for i, j in ti.static(ti.ndrange(3, 3)):
                grid[bases[p] + [i, j]] += 3 * i + j + 1
        for p in bases:
            for i, j in ti.static(ti.ndrange(3, 3)):
                gathered[p] += grid[bases[p] + [i, j]]

    transfer(bases)
    expected = np.zeros((64, 64), np.int32)
    for i, j in bases + 32:
        expected[i : i + 3, j : j + 3] += np.arange(1, 10).reshape(3, 3)
    assert_array_equal(grid.to_numpy(), expected)
    assert_array_equal(gathered.to_numpy(), [expected[i:, j:][:3, :3].sum() for i, j in bases + 32])
    assert active(blocks) == sorted(set(map(tuple, (np.argwhere(expected) // 4).tolist())))


@pytest.mark.backend("cpu")
def test_inspect_says_how_each_loop_finds_its_cells():
    x, mask, flat = ti.field(ti.f32), ti.field(ti.f32), ti.field(ti.f32, 8)
    ti.root.pointer(ti.ij, 8).dense(ti.ij, (4, 8)).place(x)
    ti.root.bitmasked(ti.i, 4096).place(mask)

    @ti.kernel
    def loops():
        for i, j in x:
            x[i, j] += 1
        for i in mask:
            mask[i] += 1
        for i, j in x:
            x[i + 4, j] = 1
        for i in flat:
            flat[i] = mask[i]

    report = ti.inspect(loops)
    tiled, scanned, growing, dense = (loop.sparse for loop in report.loops)
    assert "blocks in use in tiles of 4 x 8 cells" in tiled
    assert "scans the mask" in scanned
    assert ["snapshot" in note for note in (tiled, scanned, growing)] == [False, False, True]
    assert dense == ""
    assert f"sparse: {tiled}" in str(report)


def test_a_write_beside_the_loops_cell_activates_its_block_again():
    x, top = blocked()
    x[4] = 1

    @ti.kernel
    def renew():
        for block in top:
            ti.deactivate(top, block)
            x[4 * block + 1] = 7

    renew()
    assert nonzero(x) == {5: 7}


@pytest.mark.parametrize("extent", [7, 12])
def test_the_neighbours_before_a_first_block_of_odd_size_are_out_of_range(extent):
    x, seen = ti.field(ti.i32), ti.field(ti.i32, extent)
    ti.root.pointer(ti.i, 3).dense(ti.i, extent).place(x)
    x[0] = 0

    @ti.kernel
    def reach_back():
        for i in x:
            x[i - extent] = 5
        for i in x:
            seen[i] = x[i - 4] + x[i - extent]

    reach_back()
    assert (nonzero(x), nonzero(seen)) == ({}, {})
