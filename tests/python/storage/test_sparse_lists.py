"""Dynamic nodes: lists that kernels append to."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.sparse_fields import active, lists, nonzero

every_parent = pytest.mark.parametrize("above", ["dense", "pointer", "bitmasked"])


def lengths(node):
    @ti.kernel
    def measure(out: ti.types.ndarray()):
        for i in out:
            out[i] = ti.length(node, i)

    out = np.zeros(node.shape[0], np.int32)
    measure(out)
    return out.tolist()


@every_parent
def test_append_gives_the_index_of_the_new_cell(above):
    x, node = lists(above=above)

    @ti.kernel
    def count_up():
        for i in range(3):
            for _ in range(3 * i):
                slot = ti.append(node, i, 100)
                x[i, slot] += slot

    count_up()
    assert lengths(node) == [0, 3, 6]
    assert nonzero(x) == {(i, j): 100 + j for i in range(3) for j in range(3 * i)}
    assert active(x) == list(nonzero(x))


def test_the_methods_of_a_list_match_the_functions():
    x, node = lists()

    @ti.kernel
    def edit() -> ti.math.ivec3:
        x[0].append(1)
        x[2].append(2)
        slot = x[2].append(3)
        x[0].deactivate()
        return [slot, x[0].length(), x[2].length()]

    assert list(edit()) == [1, 0, 2]
    assert (lengths(node), nonzero(x)) == ([0, 0, 2], {(2, 0): 2, (2, 1): 3})


def test_a_list_at_the_root_takes_no_index():
    x, node = ti.field(ti.i32), ti.root.dynamic(ti.i, 50)
    node.place(x)

    @ti.kernel
    def extend() -> int:
        ti.append(node, [], 4)
        x.append(5)
        return x.length()

    assert (extend(), extend()) == (2, 4)
    assert nonzero(x) == {0: 4, 1: 5, 2: 4, 3: 5}


def test_the_axis_of_a_list_need_not_be_the_last():
    x = ti.field(ti.i32)
    node = ti.root.pointer(ti.ik, (2, 3)).dynamic(ti.j, 8, 2)
    node.place(x, offset=(-1, 10, 5))

    @ti.kernel
    def extend():
        ti.append(node, [1, 2], 7)
        x[1, 2].append(8)

    extend()
    assert active(x) == [(0, 10, 7), (0, 11, 7)]
    assert [x[0, 10, 7], x[0, 11, 7]] == [7, 8]


def test_a_list_holds_vectors_structs_and_several_fields():
    pair = ti.types.struct(key=ti.u8, at=ti.math.vec2)
    pairs, matrices = pair.field(), ti.Matrix.field(2, 2, ti.i16)
    wide, narrow = ti.field(ti.f64), ti.field(ti.i8)
    ti.root.dynamic(ti.i, 8).place(pairs)
    ti.root.dynamic(ti.i, 8).place(matrices)
    both = ti.root.dynamic(ti.i, 8).place(wide, narrow)

    @ti.kernel
    def extend(n: ti.i16):
        pairs.append(pair(200, [0.5, n]))
        matrices.append(ti.Matrix([[1, 2], [n, 4]], ti.i16))
        ti.append(both, [], (0.1, -3))

    extend(3)
    assert (pairs[0].key, list(pairs[0].at)) == (200, [0.5, 3])
    assert matrices.to_numpy()[0].tolist() == [[1, 2], [3, 4]]
    assert (wide[0], narrow[0]) == (0.1, -3)


@pytest.mark.parametrize("scope", ["python", "kernel"])
def test_a_write_lengthens_a_list_and_never_shortens_it(scope):
    x, node = lists(above="pointer")

    @ti.kernel
    def write(i: int, j: int):
        x[i, j] = 5

    for cell in [(1, 8), (1, 2), (2, 0)]:
        write(*cell) if scope == "kernel" else x.__setitem__(cell, 5)
    assert lengths(node) == [0, 9, 1]
    assert active(x) == [*((1, j) for j in range(9)), (2, 0)]


@every_parent
def test_an_emptied_list_starts_again_from_zeros(above):
    x, node = lists(above=above)
    x.from_numpy(np.full((3, 10), 9, np.int32))

    @ti.kernel
    def restart():
        ti.deactivate(node, 1)
        ti.append(node, 1, 1)
        x[1, 6] = 2

    restart()
    assert lengths(node) == [10, 7, 10]
    assert x.to_numpy()[1].tolist() == [1, 0, 0, 0, 0, 0, 2, 0, 0, 0]


def test_a_full_list_drops_the_value_and_gives_its_length(schedule):
    x, node = lists()
    slots = ti.field(ti.i32, 11)

    @ti.kernel
    def overfill():
        for _ in range(300):
            slots[x[1].append(7)] += 1

    overfill()
    assert slots.to_numpy().tolist() == [1] * 10 + [290]
    assert lengths(node) == [0, 10, 0]
    assert nonzero(x) == {(1, j): 7 for j in range(10)}


@pytest.mark.init(debug=True)
def test_debug_reports_a_full_list():
    x, node = lists()

    @ti.kernel
    def extend(count: int):
        for _ in range(count):
            x[1].append(7)

    extend(10)
    with pytest.raises(ti.TaichiAssertionError, match="greatest length of 10"):
        extend(1)
    assert lengths(node) == [0, 10, 0]


@every_parent
def test_an_append_to_a_list_out_of_range_is_dropped(above):
    x, node = lists(above=above)

    @ti.kernel
    def stray(i: int) -> ti.math.ivec2:
        slot = ti.append(node, i, 1)
        return [slot, ti.length(node, i)]

    assert [list(stray(i)) for i in (3, 3, -1)] == [[10, 0]] * 3
    assert active(x) == []


def test_a_loop_that_appends_to_its_own_list_ends():
    x, node = lists(length=100)
    x[0, 2] = x[2, 4] = 1

    @ti.kernel
    def double():
        for i, _ in x:
            x[i].append(2)

    double()
    assert lengths(node) == [6, 0, 10]


def test_a_long_list_with_small_chunks():
    x, node = lists(count=2, length=2**24, chunk_size=2)
    x[1, 2999] = 1

    @ti.kernel
    def extend() -> int:
        for p in range(1000):
            x[1].append(p)
        total = 0
        for _, j in x:
            total += x[1, j] + 1
        return total

    assert extend() == 1 + sum(range(1000)) + 4000
    assert (lengths(node), x[1, 2**24 - 1]) == ([0, 4000], 0)


def test_an_append_makes_a_cell_even_if_it_stores_nothing():
    below, node = ti.field(ti.i32), ti.root.dynamic(ti.i, 10_000, 4)
    node.place(ti.field(ti.i32)).dense(ti.j, 2).place(below)
    gc.collect()

    @ti.kernel
    def extend():
        for _ in range(9):
            ti.append(node, [], 1)

    extend()
    assert active(below) == [(i, j) for i in range(9) for j in range(2)]


@pytest.mark.large
def test_threads_that_append_to_the_same_lists_lose_nothing(schedule):
    x, node = lists(count=5, length=2**15, chunk_size=32, above="pointer")

    @ti.kernel
    def deal():
        for p in range(150_000):
            x[p % 5].append(p)

    deal()
    assert lengths(node) == [30_000] * 5
    assert_array_equal(np.sort(x.to_numpy()[:, :30_000]), np.arange(150_000).reshape(-1, 5).T)


@pytest.mark.backend("cpu")
@pytest.mark.init(cpu_max_num_threads=1, cpu_lanes=8)
def test_a_particle_that_is_listed_twice_is_updated_twice():
    ids, _ = lists(length=64, chunk_size=16)
    v = ti.field(ti.i32, 10)
    listed = np.random.default_rng(0).integers(1, 10, (3, 64), np.int32)
    ids.from_numpy(listed)

    @ti.kernel
    def advance():
        for cell in ti.grouped(ids):
            p = ids[cell]
            v[p] = (v[p] * 2 + 1) % 1009

    advance()
    assert v.to_numpy().tolist() == [(2**n - 1) % 1009 for n in np.bincount(listed.flat).tolist()]


def test_a_serial_loop_reads_the_length_of_a_list_once():
    x, node = lists()
    x[1, 2] = 1

    @ti.kernel
    def double():
        ti.loop_config(serialize=True)
        for i, j in x:
            x[i].append(j)

    double()
    assert lengths(node) == [0, 6, 0]
