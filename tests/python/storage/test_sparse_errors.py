"""What a mistake with a sparse tree raises."""

import re
from types import SimpleNamespace

import pytest

import taichi_lite as ti

from ..support.sparse_fields import blocked, lists

IN_KERNELS = [
    (lambda t: ti.activate(t.x, 0), ti.TaichiTypeError, "such as x.parent() for a field x"),
    (lambda t: ti.deactivate(ti.root, []), ti.TaichiTypeError, "takes a node of a layout tree"),
    (lambda t: ti.activate(t.top, [0, 1]), ti.TaichiIndexError, "takes 1 index, not 2"),
    (lambda t: ti.activate(t.top, 0.5), ti.TaichiTypeError, "an index must be an integer"),
    (lambda t: ti.is_active(t.x.parent(), 0), ti.TaichiTypeError, "only works on pointer and"),
    (lambda t: ti.is_active(t.flat.parent(), 0), ti.TaichiTypeError, "only works on pointer and"),
    (lambda t: ti.is_active(t.node, 0), ti.TaichiTypeError, "only works on pointer and"),
    (lambda t: ti.length(t.top, 0), ti.TaichiTypeError, "ti.length only works on dynamic"),
    (lambda t: ti.append(t.top, 0, 1), ti.TaichiTypeError, "ti.append only works on dynamic"),
    (lambda t: ti.append(t.node, [0, 1], 1), ti.TaichiIndexError, "lists takes 1 index, not 2"),
    (lambda t: ti.deactivate(t.node, [0, 1]), ti.TaichiIndexError, "lists takes 1 index, not 2"),
    (lambda t: ti.append(t.node, 0, [1, 2]), ti.TaichiTypeError, "holds 1 number, but the value"),
    (lambda t: ti.get_addr(t.x, 0), ti.TaichiTypeError, "needs a dense field"),
    (lambda t: ti.deactivate_all_snodes(), ti.TaichiSyntaxError, "cannot be used inside"),
]

IN_PYTHON = [
    (lambda t: ti.activate(t.top, 0), ti.TaichiSyntaxError, "only inside a @ti.kernel"),
    (lambda t: ti.length(t.node, 0), ti.TaichiSyntaxError, "only inside a @ti.kernel"),
    (lambda t: ti.root.dynamic(ti.ij, 4), ti.TaichiRuntimeError, "takes one axis, not 2"),
    (lambda t: t.top.dynamic(ti.i, 4), TypeError, "an axis that no node above it has"),
    (lambda t: ti.root.dynamic(ti.i, 4, 0), TypeError, "a positive chunk size"),
    (lambda t: ti.root.dynamic(ti.i, 2**31), TypeError, "a length of at most"),
    (lambda t: ti.root.pointer(ti.i, 0), ti.TaichiRuntimeError, "must be positive"),
    (lambda t: ti.root.bitmasked(ti.ij, (1, 2, 3)), ti.TaichiRuntimeError, "got 2 axes"),
    (lambda t: ti.root.pointer(0, 3), TypeError, "takes axes such as ti.i"),
    (lambda t: ti.sparse.usage(t.flat), ti.TaichiRuntimeError, "takes a sparse field"),
    (lambda t: ti.sparse.usage(3), ti.TaichiRuntimeError, "takes a sparse field"),
]


@pytest.fixture
def trees():
    (x, top), (_, node) = blocked(), (kept := lists())
    return SimpleNamespace(x=x, top=top, node=node, list=kept[0], flat=ti.field(ti.i32, 4))


@pytest.mark.parametrize(("mistake", "error", "message"), IN_KERNELS)
def test_a_mistake_in_a_kernel_is_named(mistake, error, message, trees):
    @ti.kernel
    def run():
        mistake(trees)

    with pytest.raises(error, match=re.escape(message)):
        run()


@pytest.mark.parametrize(("mistake", "error", "message"), IN_PYTHON)
def test_a_mistake_in_python_is_named(mistake, error, message, trees):
    with pytest.raises(error, match=re.escape(message)):
        mistake(trees)


def test_a_field_is_sparse_in_all_its_components_or_in_none():
    v = ti.Vector.field(2, ti.f32)
    ti.root.pointer(ti.i, 4).place(v.get_scalar_field(0))
    ti.root.dense(ti.i, 4).place(v.get_scalar_field(1))
    with pytest.raises(ti.TaichiRuntimeError, match="make separate fields of them"):
        v.to_numpy()


def test_append_needs_the_whole_field_in_one_list():
    v = ti.Vector.field(2, ti.f32)
    for component in range(2):
        ti.root.dynamic(ti.i, 4).place(v.get_scalar_field(component))

    @ti.kernel
    def extend():
        v.append([1, 2])

    with pytest.raises(ti.TaichiTypeError, match="placed in one dynamic node"):
        extend()


def test_a_tree_that_is_in_use_takes_no_more_nodes():
    x, top = blocked()
    x[0] = 1
    with pytest.raises(ti.TaichiRuntimeError):
        top.bitmasked(ti.i, 2)
    assert x[0] == 1


def test_a_destroyed_tree_is_refused_everywhere():
    x, builder = ti.field(ti.i32), ti.FieldsBuilder()
    top = builder.pointer(ti.i, 4).place(x)
    tree = builder.finalize()

    @ti.kernel
    def wake():
        ti.activate(top, 1)

    wake()
    tree.destroy()
    for use in (wake, top.deactivate_all, x.to_numpy, lambda: x[1], lambda: ti.sparse.usage(x)):
        with pytest.raises(ti.TaichiRuntimeError, match="destroyed"):
            use()
    ti.deactivate_all_snodes()
