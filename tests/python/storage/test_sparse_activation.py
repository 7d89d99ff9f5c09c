"""What activates and deactivates the cells of pointer and bitmasked nodes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.sparse_fields import LAYOUTS, active, blocked, nonzero

every_layout = pytest.mark.parametrize("layout", LAYOUTS)


@every_layout
def test_a_read_gives_zero_and_activates_nothing(layout):
    x, top = blocked(layout)

    @ti.kernel
    def total() -> int:
        result = 0
        for i in range(24):
            result += x[i] + 1
        return result

    assert (total(), x[7]) == (24, 0)
    assert active(top) == []


@every_layout
def test_any_write_activates_even_if_it_leaves_zero(layout):
    x, top = blocked(layout)

    @ti.kernel
    def write():
        x[1] = 0
        x[5] += 0
        ti.atomic_min(x[9], 3)
        x[13] *= 2

    write()
    x[22] = 0
    assert active(top) == [0, 1, 2, 3, 5]
    assert active(x) == ([*range(16), *range(20, 24)] if "dense" in layout else [1, 5, 9, 13, 22])
    assert nonzero(x) == {}


@every_layout
def test_a_cell_is_zero_when_it_is_active_again(layout):
    x, top = blocked(layout)

    @ti.kernel
    def fill_and_drop():
        for i in range(24):
            x[i] = i + 1
        for block in top:
            ti.deactivate(top, block)

    for index in (2, 21, 10):
        fill_and_drop()
        x[index] = -1
        assert nonzero(x) == {index: -1}
    assert active(top) == [2]
    assert active(x) == ([8, 9, 10, 11] if "dense" in layout else [10])


@every_layout
def test_one_iteration_sees_its_own_changes(layout):
    x, top = blocked(layout)
    seen = ti.Vector.field(6, ti.i32, 6)

    @ti.kernel
    def cycle():
        for block in range(6):
            i = 4 * block
            seen[block][0] = ti.is_active(top, block)
            x[i] = x[i + 1] = 7
            seen[block][1] = x[i] * ti.is_active(top, block)
            ti.deactivate(top, block)
            seen[block][2] = x[i] + ti.is_active(top, block)
            seen[block][3] = ti.atomic_add(x[i], 2)
            seen[block][4] = x[i]
            seen[block][5] = x[i + 1]

    cycle()
    assert seen.to_numpy().tolist() == [[0, 7, 0, 0, 2, 0]] * 6


@every_layout
def test_deactivating_an_inactive_cell_changes_nothing(layout):
    x, top = blocked(layout)
    x[9] = 4

    @ti.kernel
    def drop(block: int):
        ti.deactivate(top, block)
        ti.deactivate(top, block)

    drop(0)
    assert (nonzero(x), active(top)) == ({9: 4}, [2])


def test_deactivating_a_dense_cell_does_nothing():
    x, _ = blocked()
    flat = ti.field(ti.i32, 3)
    x[9] = flat[1] = 4

    @ti.kernel
    def drop():
        ti.deactivate(x.parent(), 9)
        ti.deactivate(flat.parent(), 1)

    drop()
    assert (x[9], flat[1]) == (4, 4)


def test_deactivation_reaches_every_branch_below_and_nothing_above():
    cells, near, own = ti.field(ti.f32), ti.field(ti.i8), ti.field(ti.i64)
    top = ti.root.pointer(ti.i, 2)
    middle = top.bitmasked(ti.i, 3).place(own)
    middle.pointer(ti.j, 2).dense(ti.j, 3).place(cells)
    middle.dynamic(ti.k, 9, 2).place(near)
    for i in (3, 4):
        own[i] = cells[i, 4] = near[i, 2] = i

    @ti.kernel
    def drop(i: int):
        ti.deactivate(middle, i)

    drop(3)
    assert (nonzero(own), nonzero(cells), nonzero(near)) == ({4: 4}, {(4, 4): 4}, {(4, 2): 4})
    drop(4)
    own[3] = own[4] = 1
    assert (active(top), active(cells), active(near)) == ([1], [], [])


def test_activate_takes_in_the_cells_above_but_not_those_below():
    x = ti.field(ti.i32)
    rows = ti.root.pointer(ti.j, 3)
    blocks = rows.bitmasked(ti.i, 5)
    blocks.pointer(ti.ij, (2, 2)).place(x)

    @ti.kernel
    def wake() -> ti.math.ivec4:
        ti.activate(blocks, ti.Vector([4, 1]))
        return [
            ti.is_active(rows, 1),
            ti.is_active(rows, [2]),
            ti.is_active(blocks, (4, 1)),
            ti.is_active(blocks, [3, 1]),
        ]

    assert list(wake()) == [1, 0, 1, 0]
    assert active(x) == []


def test_a_node_counts_from_zero_whatever_the_offset_of_its_field():
    x, top = blocked(offset=-10)
    x[-10] = x[13] = 1

    @ti.kernel
    def move():
        ti.deactivate(top, 0)
        ti.activate(top, 1)

    move()
    assert active(top) == [1, 5]
    assert active(x) == [-6, -5, -4, -3, 10, 11, 12, 13]
    assert active(x.parent()) == [4, 5, 6, 7, 20, 21, 22, 23]


def test_rescale_index_names_the_cell_of_each_level():
    x = ti.field(ti.i32)
    top = ti.root.pointer(ti.ij, (2, 5))
    middle = top.pointer(ti.ij, (3, 1))
    middle.dense(ti.ij, (7, 3)).place(x)
    x[30, 13] = x[2, 2] = 1

    @ti.kernel
    def drop(i: int, j: int) -> ti.math.ivec2:
        ti.deactivate(middle, ti.rescale_index(x, middle, [i, j]))
        return ti.rescale_index(middle, top, ti.rescale_index(x, middle, [i, j]))

    assert list(drop(34, 12)) == [1, 4]
    assert nonzero(x) == {(2, 2): 1}


@every_layout
def test_no_activate_drops_the_writes_of_one_kernel(layout):
    x, top = blocked(layout)
    x[5] = 1

    @ti.kernel
    def add(keeps: ti.template()) -> int:
        if ti.static(keeps):
            ti.no_activate(top)
        old = 0
        for i in range(24):
            old += ti.atomic_add(x[i], 2)
        return old

    assert add(True) == 1
    assert nonzero(x) == {4: 2, 5: 3, 6: 2, 7: 2}
    assert add(False) == 9
    assert len(nonzero(x)) == 24


def test_no_activate_drops_an_append_below_an_inactive_cell():
    x, top = ti.field(ti.i32), ti.root.pointer(ti.i, 4)
    top.dynamic(ti.j, 32, chunk_size=4).place(x)
    x[1, 0] = 5

    @ti.kernel
    def append(i: int) -> int:
        ti.no_activate(top)
        return x[i].append(7)

    assert (append(1), append(2)) == (1, 32)
    assert (x[1, 1], x[2, 0]) == (7, 0)


def test_no_activate_leaves_explicit_activation_alone():
    x, top = blocked()

    @ti.kernel
    def write():
        ti.no_activate(top)
        x[4] = 1
        ti.activate(top, 1)
        x[5] = 2

    write()
    assert nonzero(x) == {5: 2}


@every_layout
def test_an_index_out_of_range_reads_zero_and_writes_nothing(layout):
    x, top = blocked(layout, offset=-4)
    x[-4] = x[19] = 5

    @ti.kernel
    def stray(i: int) -> int:
        x[i] = 1
        ti.activate(top, (i + 4) // 4)
        ti.deactivate(top, (i + 4) // 4)
        return x[i] + ti.atomic_add(x[i], 1) + ti.is_active(top, (i + 4) // 4)

    assert [stray(i) for i in (-5, 20, -(2**31), 2**31 - 5)] == [0, 0, 0, 0]
    assert (nonzero(x), active(top)) == ({0: 5, 23: 5}, [0, 5])


def test_a_write_out_of_range_on_an_inner_axis_activates_no_block():
    x, top = ti.field(ti.i32), ti.root.pointer(ti.j, 4)
    top.dense(ti.ij, (3, 2)).place(x)

    @ti.kernel
    def stray(i: int):
        x[i, 5] = 1

    stray(3)
    assert active(top) == []


@pytest.mark.init(debug=True)
@pytest.mark.parametrize("action", ["read", "write", "activate", "deactivate", "is_active"])
def test_debug_reports_an_index_out_of_range(action):
    x, top = blocked()

    @ti.kernel
    def stray(i: int) -> int:
        result = 0
        if ti.static(action == "read"):
            result = x[4 * i]
        elif ti.static(action == "write"):
            x[4 * i] = 1
        elif ti.static(action == "is_active"):
            result = ti.is_active(top, i)
        else:
            ti.static(getattr(ti, action))(top, i)
        return result

    assert stray(5) == 0
    for index in (6, -1):
        with pytest.raises(ti.TaichiAssertionError, match=r"out of (range|bounds)"):
            stray(index)


@pytest.mark.parametrize("scope", ["python", "kernel"])
def test_deactivate_all_keeps_what_is_above_and_beside(scope):
    below, beside = ti.field(ti.i32), ti.field(ti.i32)
    top = ti.root.pointer(ti.i, 3)
    branch = top.dense(ti.i, 2)
    branch.bitmasked(ti.i, 2).place(below)
    top.pointer(ti.i, 4).place(beside)
    below[5] = beside[9] = 1

    @ti.kernel
    def clear():
        branch.deactivate_all()

    clear() if scope == "kernel" else branch.deactivate_all()
    assert (active(below), active(beside), active(top)) == ([], [9], [1, 2])


def test_a_builder_deactivates_its_own_trees_and_the_root_all():
    x, _ = blocked()
    y, flat, builder = ti.field(ti.i32), ti.field(ti.i32, 2), ti.FieldsBuilder()
    builder.bitmasked(ti.i, 3).place(y)
    builder.finalize()
    x[0] = y[0] = flat[0] = 1
    builder.deactivate_all()
    assert (x[0], y[0]) == (1, 0)
    y[0] = 1
    ti.deactivate_all_snodes()
    assert (active(x), active(y), flat[0]) == ([], [], 1)


@pytest.mark.large
@pytest.mark.parametrize("reduction", ["add", "min", "max", "or", "xor"])
def test_threads_that_activate_the_same_blocks_lose_no_update(reduction, schedule):
    x, beside = ti.field(ti.i32), ti.field(ti.i32)
    ti.root.pointer(ti.i, 32).pointer(ti.i, 32).dense(ti.i, 8).place(x, beside)
    update = getattr(ti, f"atomic_{reduction}")
    rng = np.random.default_rng(0)
    where, values = rng.integers([[0], [-999]], [[8000], [999]], (2, 200_000), np.int32)
    beside[4000] = x[4000] = 77

    @ti.kernel
    def scatter(where: ti.types.ndarray(), values: ti.types.ndarray()):
        for p in where:
            update(x[where[p]], values[p])

    scatter(where, values)
    expected = np.zeros(8192, np.int32)
    expected[4000] = 77
    ufuncs = {"add": np.add, "min": np.minimum, "max": np.maximum, "or": np.bitwise_or}
    ufuncs.get(reduction, np.bitwise_xor).at(expected, where, values)
    assert_array_equal(x.to_numpy(), expected)
    assert nonzero(beside) == {4000: 77}


def test_indices_beyond_32_bits():
    x = ti.field(ti.i32)
    blocks = ti.root.pointer(ti.i, 2**12).pointer(ti.i, 2**12).pointer(ti.i, 2**12)
    blocks.dense(ti.i, 16).place(x, offset=-(2**39))
    x[2**38 + 15] = 2

    @ti.kernel
    def spread():
        for i in x:
            if x[i] == 2:
                x[i + 1] = 3
                x[-i] = 4

    spread()
    assert [x[2**38 + 16], x[-(2**38) - 15], x[15]] == [3, 4, 0]
    assert active(blocks) == [2**34 - 1, 3 * 2**34, 3 * 2**34 + 1]
