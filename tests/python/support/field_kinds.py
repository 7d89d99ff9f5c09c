"""A field or an ndarray of shape (8, 12) in each kind of layout, and what lies beside it."""

import numpy as np

import taichi_lite as ti

SHAPE = (8, 12)


def _placed(node, dtype, element=(), offset=None):
    field = ti.field(ti.types.vector(*element, dtype) if element else dtype)
    neighbour = ti.field(ti.i16)
    node.place(neighbour, field, offset=offset)
    return field, neighbour


def _member(dtype, layout=ti.Layout.AOS):
    members = {"flag": ti.u8, "value": ti.types.matrix(2, 3, dtype), "weight": ti.f64}
    whole = ti.Struct.field(members, SHAPE, layout=layout)
    return whole.value, whole.flag


def _interleaved_blocks(dtype):
    field, neighbour = ti.Vector.field(2, dtype), ti.field(ti.i16)
    blocks = ti.root.dense(ti.ij, (2, 4))
    for part in (field.get_scalar_field(0), neighbour, field.get_scalar_field(1)):
        blocks.dense(ti.ij, (4, 3)).place(part)
    return field, neighbour


def _scattered(dtype):
    field, neighbour = ti.Vector.field(3, dtype), ti.field(ti.i16)
    ti.root.dense(ti.ij, SHAPE).place(field.get_scalar_field(2), neighbour)
    ti.root.dense(ti.j, 12).dense(ti.i, 8).place(field.get_scalar_field(0))
    ti.root.dense(ti.ij, 2).dense(ti.ij, (4, 6)).place(field.get_scalar_field(1))
    return field, neighbour


def _component(dtype):
    whole = ti.Vector.field(3, dtype, SHAPE)
    return whole.get_scalar_field(1), whole.get_scalar_field(2)


def _separately_sparse(dtype):
    field, neighbour = ti.Vector.field(2, dtype), ti.field(ti.i16)
    ti.root.pointer(ti.ij, 4).dense(ti.ij, (2, 3)).place(field.get_scalar_field(0), neighbour)
    ti.root.bitmasked(ti.ij, SHAPE).place(field.get_scalar_field(1))
    return field, neighbour


def _packed(node, kind, shared_exponent=False, offset=None):
    field, neighbour = ti.Vector.field(2, kind), ti.field(ti.types.quant.int(3))
    word = ti.BitpackedFields(max_num_bits=32)
    word.place(neighbour)
    word.place(field, shared_exponent=shared_exponent)
    node.place(word, offset=offset)
    return field, neighbour


def _quant_array(node):
    field = ti.field(ti.types.quant.int(8))
    node.quant_array(ti.ij, 2, max_num_bits=32).place(field)
    return field, None


def _pointer():
    return ti.root.pointer(ti.ij, 4).dense(ti.ij, (2, 3))


DENSE = {
    "ndarray": lambda dtype: (ti.Matrix.ndarray(2, 3, dtype, SHAPE), None),
    "plain": lambda dtype: (ti.field(dtype, SHAPE), None),
    "column": lambda dtype: (ti.Matrix.field(3, 1, dtype, SHAPE), None),
    "transposed": lambda dtype: (ti.Vector.field(2, dtype, SHAPE, order="ji"), None),
    "soa": lambda dtype: (ti.Matrix.field(2, 3, dtype, SHAPE, layout=ti.Layout.SOA), None),
    "member": _member,
    "soa_member": lambda dtype: _member(dtype, ti.Layout.SOA),
    "component": _component,
    "offset": lambda dtype: _placed(ti.root.dense(ti.ij, SHAPE), dtype, (3,), (-3, 5)),
    "blocked": lambda dtype: _placed(ti.root.dense(ti.ij, 4).dense(ti.ij, (2, 3)), dtype, (2,)),
    "interleaved_blocks": _interleaved_blocks,
    "scattered": _scattered,
}
SPARSE = {
    "pointer": lambda dtype: _placed(_pointer(), dtype, (2,), (-2, 3)),
    "bitmasked": lambda dtype: _placed(ti.root.pointer(ti.i, 8).bitmasked(ti.j, 12), dtype),
    "dynamic": lambda dtype: _placed(ti.root.dense(ti.i, 8).dynamic(ti.j, 12, 4), dtype),
    "separately_sparse": _separately_sparse,
}
_FLOAT = {"exp": 5, "frac": 9}
QUANTISED = {
    "fixed": lambda _: _packed(
        ti.root.dense(ti.ij, SHAPE), ti.types.quant.fixed(11, max_value=128.0), offset=(1, -4)
    ),
    "shared_exponent": lambda _: _packed(
        ti.root.dense(ti.ij, SHAPE), ti.types.quant.float(**_FLOAT), shared_exponent=True
    ),
    "quant_array": lambda _: _quant_array(ti.root.dense(ti.ij, (4, 6))),
    "sparse_quantised": lambda _: _packed(_pointer(), ti.types.quant.float(**_FLOAT)),
    "sparse_quant_array": lambda _: _quant_array(ti.root.pointer(ti.ij, (4, 2)).dense(ti.j, 3)),
}
# Each gives the field and its neighbour, or None. A quantised one has a dtype of its own.
KINDS = DENSE | SPARSE | QUANTISED


def values_for(grid, seed=0):
    """Whole numbers that every kind holds exactly. Most rows and columns are zeros."""
    shape = (*SHAPE, *grid._element_shape)
    values = np.random.default_rng(seed).integers(1, 100, shape)
    values[2:6] = values[:, 7:] = values[0, 1] = 0
    return values


def active_cells(field):
    """For each component, which of its cells a kernel's loop visits."""
    origin = field.snode._origin

    @ti.kernel
    def mark(part: ti.template(), marks: ti.types.ndarray()):
        for i, j in part:
            marks[i - origin[0], j - origin[1]] = 1

    count = field.n if isinstance(field, ti.MatrixField) else 0
    parts = [field.get_scalar_field(k) for k in range(count)] or [field]
    marks = np.zeros((len(parts), *SHAPE), np.int32)
    for part, own in zip(parts, marks, strict=True):
        mark(part, own)
    return marks
