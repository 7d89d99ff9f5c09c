"""Kernels and the host agree on where each element lies, whatever the layout."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

VECTOR = ti.types.vector(2, ti.i32)


def blocked():
    v = ti.field(VECTOR)
    ti.root.dense(ti.ij, (3, 2)).dense(ti.ij, (2, 10)).place(v)
    return v


def interleaved():
    v, byte, double = ti.field(VECTOR), ti.field(ti.u8), ti.field(ti.f64)
    ti.root.dense(ti.j, 20).dense(ti.i, 6).place(byte, v, double)
    return v


def scattered():
    v = ti.field(VECTOR)
    ti.root.dense(ti.ij, (6, 20)).place(v.get_scalar_field(1))
    ti.root.dense(ti.j, 4).dense(ti.ij, (6, 5)).place(v.get_scalar_field(0))
    return v


def built():
    v, builder = ti.field(VECTOR), ti.FieldsBuilder()
    builder.dense(ti.axes(2, 5), (6, 20)).place(v)
    builder.finalize()
    return v


LAYOUTS = {
    "plain": lambda: ti.field(VECTOR, (6, 20)),
    "column_major": lambda: ti.field(VECTOR, (6, 20), order="ji"),
    "soa": lambda: ti.field(VECTOR, (6, 20), layout=ti.Layout.SOA),
    "blocked": blocked,
    "interleaved": interleaved,
    "scattered": scattered,
    "built": built,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_kernel_and_host_see_the_same_elements(layout):
    v = LAYOUTS[layout]()

    @ti.kernel
    def add_indices():
        for i, j in v:
            v[i, j] += ti.Vector([i, j])

    start = 100 * np.arange(240).reshape(6, 20, 2)
    v.from_numpy(start)
    add_indices()
    want = start + np.moveaxis(np.indices((6, 20)), 0, -1)
    assert_array_equal(v.to_numpy(), want)
    assert v[4, 13].to_list() == want[4, 13].tolist()
    assert_array_equal(v.get_scalar_field(1).to_numpy(), want[..., 1])
    plain = ti.field(VECTOR, (6, 20))
    plain.copy_from(v)
    assert_array_equal(plain.to_numpy(), want)


def test_filling_a_field_leaves_its_neighbours_alone():
    a, b = ti.field(ti.u8), ti.field(ti.i16)
    ti.root.dense(ti.i, 100).place(a, b)
    b.fill(-2)
    a.fill(7)
    assert (a.to_numpy() == 7).all()
    assert (b.to_numpy() == -2).all()


def test_an_offset_shifts_indices_everywhere():
    x = ti.field(ti.i32, (2, 3), offset=(-5, 10))

    @ti.kernel
    def label():
        for i, j in x:
            x[i, j] = 100 * i + j

    label()
    assert x.to_numpy().tolist() == [[-490, -489, -488], [-390, -389, -388]]
    assert x[-4, 12] == -388
    with pytest.raises(IndexError, match="offset"):
        x[0, 0]


def test_a_component_and_its_field_are_the_same_memory_in_a_kernel():
    v = ti.field(VECTOR, 3)
    second = v.get_scalar_field(1)

    @ti.kernel
    def run() -> ti.i32:
        v[2] = [1, 2]
        second[2] += 40
        return v[2][1]

    assert run() == 42


def test_nodes_know_their_shapes_and_parents():
    x = ti.field(ti.f32)
    outer = ti.root.dense(ti.j, 3)
    inner = outer.dense(ti.ij, (2, 4)).place(x)
    assert (outer.shape, inner.shape, x.shape) == ((3,), (2, 12), (2, 12))
    assert [x.parent(n) for n in (1, 2, 3, 4)] == [inner, outer, ti.root, None]


def test_mistakes_in_placing_are_refused():
    x, y = ti.field(ti.f32), ti.field(ti.f32)
    with pytest.raises(ti.TaichiRuntimeError, match="not placed"):
        x[0]
    node = ti.root.dense(ti.i, 4)
    with pytest.raises(ti.TaichiCompilationError, match="offset"):
        node.place(x, offset=(1, 2))
    node.place(x)
    with pytest.raises(ti.TaichiRuntimeError, match="only once"):
        node.place(y, x)
    x[0] = 1
    with pytest.raises(ti.TaichiRuntimeError, match="fixed"):
        node.place(y)
    with pytest.raises(ti.TaichiCompilationError, match="permutation of 'ij'"):
        ti.field(ti.f32, (2, 2), order="ik")


def test_components_of_different_shapes_are_refused():
    v = ti.field(VECTOR)
    ti.root.dense(ti.i, 4).place(v.get_scalar_field(0))
    ti.root.dense(ti.i, 5).place(v.get_scalar_field(1))
    with pytest.raises(ti.TaichiRuntimeError, match="different shapes"):
        v.to_numpy()


def test_a_destroyed_tree_is_refused_and_others_live_on():
    x, kept, builder = ti.field(ti.i32), ti.field(ti.i32, 4), ti.FieldsBuilder()
    builder.dense(ti.i, 4).place(x)
    tree = builder.finalize()

    @ti.kernel
    def bump(field: ti.template()):
        field[0] += 1

    bump(x)
    bump(kept)
    assert x[0] == 1
    tree.destroy()
    for use in (lambda: bump(x), lambda: x[0], tree.destroy):
        with pytest.raises((ti.TaichiRuntimeError, ti.TaichiCompilationError), match="destroyed"):
            use()
    bump(kept)
    assert kept[0] == 2


def test_a_loop_over_a_node_counts_from_zero_whatever_its_field_s_offset():
    x, seen = ti.field(ti.i32), ti.field(ti.i32, 4)
    node = ti.root.dense(ti.i, 3)
    node.place(x, offset=-5)

    @ti.kernel
    def visit():
        for i in node:
            seen[i] += 1

    visit()
    assert seen.to_numpy().tolist() == [1, 1, 1, 0]
