"""A duplicate has the values and the layout of its original, in memory of its own."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.sparse_fields import LAYOUTS, active, blocked, lists, nonzero

quant = ti.types.quant


@ti.kernel
def double(x: ti.template()):
    for cell in ti.grouped(x):
        x[cell] *= 2


def counted(x):
    values = x.to_numpy()
    values = np.arange(values.size).reshape(values.shape).astype(values.dtype)
    x.from_numpy(values)
    return values


@pytest.mark.parametrize(
    "declare",
    [
        lambda: ti.field(ti.i64, ()),
        lambda: ti.field(ti.bf16, (3, 4), order="ji", offset=(-1, 5)),
        lambda: ti.Vector.field(3, ti.f16, 5, layout=ti.Layout.SOA),
        lambda: ti.Matrix.field(2, 3, ti.u64, (2, 2), name="frames"),
    ],
)
def test_a_dense_field_is_duplicated(declare, duplicate):
    x = declare()
    values = counted(x)
    double(x)
    other = duplicate(x)
    double(other)
    assert (type(other), other.dtype, repr(other)) == (type(x), x.dtype, repr(x))
    assert_array_equal(x.to_numpy(), 2 * values)
    assert_array_equal(other.to_numpy(), 4 * values)
    assert ti.inspect(double, other).lowered_ir == ti.inspect(double, x).lowered_ir


def test_every_bit_is_kept(duplicate):
    x, flags = ti.field(ti.f32, 3), ti.field(ti.u1, 2)
    bits = np.uint32([0x7FA00001, 0x80000000, 1])
    x.from_numpy(bits.view(np.float32))
    flags[1] = True
    assert_array_equal(duplicate(x).to_numpy().view(np.uint32), bits)
    assert duplicate(flags).to_numpy().tolist() == [False, True]


def test_what_is_shared_stays_shared(duplicate):
    x, v = ti.field(ti.f32), ti.Vector.field(2, ti.f32)
    node = ti.root.dense(ti.i, 2).dense(ti.i, 3)
    node.place(x, v, offset=4)
    ti.root.lazy_grad()
    x.unit, x.itself = "K", x
    x, again, v, node, column, gradient, root = duplicate(
        (x, x, v, node, v.get_scalar_field(1), x.grad, ti.root)
    )
    assert x is again is x.itself
    assert x.parent() is v.parent() is node
    assert (node.parent().shape, node.parent(2), root) == ((2,), ti.root, ti.root)
    assert (v.get_scalar_field(1), x.grad, x.unit) == (column, gradient, "K")
    column[9] = 7
    assert v[9].to_list() == [0, 7]


@pytest.mark.parametrize("layout", [ti.Layout.AOS, ti.Layout.SOA])
def test_a_struct_field_and_its_members(layout, duplicate):
    inner = ti.types.struct(keys=ti.i32, spin=ti.f32)
    kind = ti.types.struct(pos=ti.math.vec2, inner=inner)
    particles = kind.field(shape=1000, layout=layout)
    ti.root.lazy_grad()
    positions = counted(particles.pos)
    particles[3].inner.keys, particles.grad[2].inner.spin = 5, 1.5
    pos, other = duplicate((particles.pos, particles))
    assert pos is other.pos
    assert other.grad.pos is pos.grad
    assert (other[3].inner.keys, other.grad[2].inner.spin) == (5, 1.5)
    assert_array_equal(duplicate(particles.pos).to_numpy(), positions)
    assert len(pickle.dumps(particles.inner.keys)) < 2 * 4 * 1000


def test_a_shallow_copy_of_a_field_shares_its_memory():
    x = ti.Vector.field(2, ti.i32, 2)
    alias = copy.copy(x)
    alias[1] = 3, 4
    double(alias)
    assert x[1].to_list() == [6, 8]
    assert copy.copy(x.snode) is x.snode


def test_derivatives_come_along_and_a_tape_works_on_the_duplicate(duplicate):
    x = ti.field(ti.f32, 2, needs_grad=True, needs_dual=True)
    loss = ti.field(ti.f32, (), needs_grad=True)
    fixed = ti.field(ti.f32, 2, needs_grad=False)
    x[0], x.grad[1], x.dual[0] = 3, 4, 5

    @ti.kernel
    def square(x: ti.template(), fixed: ti.template(), loss: ti.template()):
        for i in x:
            fixed[i] = x[i]
            loss[None] += x[i] ** 2 + fixed[i]

    other, fixed, loss = duplicate((x, fixed, loss))
    assert (other.grad[1], other.dual[0]) == (4, 5)
    with ti.ad.Tape(loss):
        square(other, fixed, loss)
    assert (other.grad[0], x.grad[0]) == (6, 0)


def test_what_a_tape_lends_to_a_sparse_field_does_not_pile_up(duplicate):
    x, loss = ti.field(ti.f32, 24, needs_grad=True), ti.field(ti.f32, (), needs_grad=True)
    between, _ = blocked(dtype=ti.f32)

    @ti.kernel
    def square(between: ti.template()):
        between[5] = x[5] ** 2

    @ti.kernel
    def total(between: ti.template()):
        for i in between:
            loss[None] += between[i]

    x[5], sizes = 3, set()
    for _ in range(3):
        with ti.ad.Tape(loss):
            square(between)
            total(between)
        assert x.grad[5] == 6
        sizes.add(len(pickle.dumps(between.snode)))
        between = duplicate(between)
    assert len(sizes) == 1


def test_a_tape_refuses_a_duplicate_that_would_lose_a_derivative(duplicate):
    x, loss = ti.field(ti.f32, 2, needs_grad=True), ti.field(ti.f32, (), needs_grad=True)
    count = ti.field(ti.i32, ())
    count[None] = 3
    with ti.ad.Tape(loss):
        assert duplicate(count)[None] == 3
        with pytest.raises(ti.TaichiRuntimeError, match="cannot differentiate pickle"):
            duplicate(x)


def test_fields_that_are_not_placed_or_not_used_can_still_be_placed(duplicate):
    x, y = ti.field(ti.i32), ti.field(ti.i32)
    node = ti.root.pointer(ti.i, 4)
    node.place(x)
    other_x, other_y, other_node = duplicate((x, y, node))
    node.place(y)
    other_node.place(other_y)
    y[1], other_y[2] = 1, 1
    assert (active(x), active(other_x)) == ([1], [2])
    with pytest.raises(ti.TaichiRuntimeError, match="layout is fixed"):
        duplicate(node).place(ti.field(ti.i32))


def test_a_duplicated_builder_frees_only_its_own_fields(duplicate):
    builder, x = ti.FieldsBuilder(), ti.field(ti.f32)
    builder.dense(ti.i, 2).place(x)
    builder.lazy_grad()
    early_builder, early = duplicate((builder, x))
    tree = builder.finalize()
    x[0] = 1
    other_tree, other = duplicate((tree, x))
    other_tree.destroy()
    early_builder.finalize().destroy()
    for field in (other, other.grad, early):
        with pytest.raises(ti.TaichiRuntimeError, match="destroyed"):
            duplicate(field)
    assert x[0] == 1


@pytest.mark.parametrize("layout", LAYOUTS)
def test_active_cells_stay_active_even_if_they_hold_zeros(layout, duplicate):
    x, top = blocked(layout, offset=-8)
    x[-7], x[9] = 0, 5

    @ti.kernel
    def activate_block():
        ti.activate(top, 2)

    activate_block()
    other, other_top = duplicate((x, top))
    assert (active(other), active(other_top)) == (active(x), active(top))
    assert nonzero(other) == {17: 5}
    other_top.deactivate_all()
    assert (active(other), x[9]) == ([], 5)


def test_lists_go_on_where_they_ended(duplicate):
    x, node = lists(above="pointer")

    @ti.kernel
    def extend(node: ti.template(), count: int):
        for k in range(count):
            ti.append(node, 1, 0 * k)
        ti.append(node, 1, count)

    extend(node, 5)
    other, other_node = duplicate((x, node))
    extend(other_node, 2)
    assert active(other) == [(1, k) for k in range(9)]
    assert (nonzero(other), nonzero(x)) == ({(1, 5): 5, (1, 8): 2}, {(1, 5): 5})


def test_a_vast_sparse_field_costs_only_its_active_cells():
    x = ti.field(ti.f32)
    ti.root.pointer(ti.ij, 64).pointer(ti.ij, 64).dense(ti.ij, 8).place(x)
    x[30_000, 5] = 1
    stored = pickle.dumps(x)
    assert len(stored) < 2000
    assert pickle.loads(stored)[30_000, 5] == 1


def test_the_root_reaches_duplicates_that_have_not_been_used(duplicate):
    x, _ = blocked(dtype=ti.f32)
    x[3] = 1
    other = duplicate(x)
    ti.root.lazy_grad()
    other.grad[3] = 2
    last = duplicate(other)
    assert duplicate(other).grad[3] == 2
    ti.deactivate_all_snodes()
    assert active(last) == []


def test_quantised_fields_keep_their_words(duplicate):
    count, speed = ti.field(quant.int(5)), ti.Vector.field(2, quant.float(5, 9))
    word = ti.BitpackedFields(32)
    word.place(count)
    word.place(speed, shared_exponent=True)
    node = ti.root.dynamic(ti.i, 8)
    node.place(word)
    bits = ti.field(quant.int(1, signed=False))
    ti.root.dense(ti.i, 2).quant_array(ti.i, 32, 32).place(bits, offset=-3)

    @ti.kernel
    def append(node: ti.template(), k: int):
        ti.append(node, (), (k, 1.5, -4.0))

    append(node, -3)
    bits[40] = 1
    count, speed, node, _, bits = duplicate((count, speed, node, word, bits))
    append(node, 7)
    double(count)
    assert count.to_numpy()[:3].tolist() == [-6, 14, 0]
    assert speed.to_numpy()[:2].tolist() == [[1.5, -4]] * 2
    assert nonzero(bits) == {43: 1}


def test_quantised_fields_can_be_placed_after_they_are_duplicated(duplicate):
    low, high, word = ti.field(quant.int(4)), ti.field(quant.int(4)), ti.BitpackedFields(8)
    word.place(low)
    low, high, word = duplicate((low, high, word))
    word.place(high)
    ti.root.dense(ti.i, 1).place(word)
    low[0], high[0] = 3, -2
    assert (low[0], high[0]) == (3, -2)


def test_a_duplicate_is_freed_with_its_last_reference(duplicate):
    x = ti.field(ti.f32, 4)
    gc.disable()
    try:
        for is_used in (False, True):
            other = duplicate(x)
            if is_used:
                other.fill(1)
            tree = weakref.ref(other.snode._tree)
            del other
            assert tree() is None
    finally:
        gc.enable()
