"""A shorthand for a grid of structs that are each active or not."""

from __future__ import annotations

import math
from collections.abc import Mapping

from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._storage.declaration import field
from taichi_lite._storage.description import IndexSpace
from taichi_lite._storage.field import Field
from taichi_lite._storage.grid import Integers, as_integers
from taichi_lite._storage.snode import axes, root
from taichi_lite._storage.struct_field import StructField
from taichi_lite._values.struct import StructType, ValueType

__all__ = ["grid", "usage"]


def grid(field_dict: Mapping[str, ValueType], shape: Integers) -> StructField:
    """A field of structs with these members, placed in a bitmasked node of this shape."""
    made = field(StructType(dict(field_dict)))
    extents = as_integers(shape, "the shape")
    root.bitmasked(axes(*range(len(extents))), extents).place(made)
    return made


def usage(x: Field) -> float:
    """The share of a sparse field's cells that are active, from 0 to 1."""
    node = x._sparse_node() if isinstance(x, IndexSpace) else None
    if node is None:
        raise TaichiRuntimeError("ti.sparse.usage() takes a sparse field")
    active_cells, _ = node.tree.usage()[node.number]
    return active_cells / math.prod(x.shape)
