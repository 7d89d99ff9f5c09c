"""`ti.field`: makes a field of any element type and, given a shape, places it."""

from __future__ import annotations

import enum
from typing import Any, overload

from taichi_lite import _runtime
from taichi_lite._base.dtypes import ScalarTypeLike
from taichi_lite._base.errors import TaichiCompilationError, TaichiRuntimeError
from taichi_lite._base.public import public
from taichi_lite._base.scope import require_python_scope
from taichi_lite._storage.field import GridField, MatrixField, ScalarField, grid_field
from taichi_lite._storage.grid import Integers, as_integers, require_floats, split_element_type
from taichi_lite._storage.ndarray import declared_roles
from taichi_lite._storage.scalar import Placed
from taichi_lite._storage.snode import Container, TreeRoot, axes, place_shadows
from taichi_lite._storage.struct_field import StructField
from taichi_lite._storage.tree import Tree
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite._values.struct import StructType, ValueType


@public("taichi_lite.Layout")
class Layout(enum.Enum):
    """How a field stores the components of its vectors, matrices or structs.

    With `AOS` (array of structures) those of one element lie together. With `SOA` (structure of
    arrays) each component has an array of its own.
    """

    AOS = 0
    SOA = 1


def _unplaced(element_type: ValueType, name: str) -> GridField | StructField:
    if isinstance(element_type, StructType):
        if element_type.is_pack:
            raise TaichiRuntimeError("a field cannot hold an argument pack; use ti.types.struct")
        if not element_type.members:
            raise TaichiRuntimeError("a struct without members cannot be an element type")
        members = {
            member: _unplaced(member_type, f"{name}.{member}" if name else "")
            for member, member_type in element_type.members.items()
        }
        return StructField(element_type, members)
    return grid_field(*split_element_type(element_type), name)


def _axis_order(order: str, rank: int) -> list[int]:
    numbers = [ord(letter) - ord("i") for letter in order]
    if sorted(numbers) != list(range(rank)):
        letters = "".join(chr(ord("i") + number) for number in range(rank))
        raise TaichiCompilationError(
            f"the order of {rank} dimensions must be a permutation of '{letters}', not '{order}'"
        )
    return numbers


def _parts(made: GridField | StructField, layout: Layout) -> list[Placed]:
    """What goes into each array."""
    if layout is Layout.AOS:
        return [made]
    if isinstance(made, StructField):
        return list(made.field_dict.values())
    return list(made._scalars())


def _place(
    parts: list[Placed], shape: tuple[int, ...], order: str | None, offset: Integers | None
) -> None:
    rank = len(shape)
    # Each level is one node: all the axes together, or one axis at a time in the order asked for.
    levels = [list(range(rank))] if order is None else [[n] for n in _axis_order(order, rank)]
    tree = Tree()
    for part in parts:
        node: Container = TreeRoot(tree)
        for level in filter(None, levels):
            node = node.dense(axes(*level), [shape[number] for number in level])
        node.place(part, offset=offset)
    tree.allocation()


@overload
def field(
    dtype: ScalarTypeLike,
    shape: Integers | None = ...,
    order: str | None = ...,
    name: str = ...,
    offset: Integers | None = ...,
    needs_grad: bool | None = ...,
    needs_dual: bool | None = ...,
    layout: Layout = ...,
) -> ScalarField: ...
@overload
def field(
    dtype: MatrixType,
    shape: Integers | None = ...,
    order: str | None = ...,
    name: str = ...,
    offset: Integers | None = ...,
    needs_grad: bool | None = ...,
    needs_dual: bool | None = ...,
    layout: Layout = ...,
) -> MatrixField: ...
@overload
def field(
    dtype: StructType | type[Any],  # mypy takes a `@ti.dataclass` for a plain class
    shape: Integers | None = ...,
    order: str | None = ...,
    name: str = ...,
    offset: Integers | None = ...,
    needs_grad: bool | None = ...,
    needs_dual: bool | None = ...,
    layout: Layout = ...,
) -> StructField: ...
def field(
    dtype: ValueType,
    shape: Integers | None = None,
    order: str | None = None,
    name: str = "",
    offset: Integers | None = None,
    needs_grad: bool | None = None,
    needs_dual: bool | None = None,
    layout: Layout = Layout.AOS,
) -> GridField | StructField:
    """Makes a field: a grid of zeros that kernels use as a global variable or as a template.

    - `dtype` is the type of an element: a scalar, vector, matrix or struct type.
    - `shape` is the extent of each axis, or one integer for one axis. With `()` there is one
      element, `x[None]`. Without a shape, pass the field to `place` before using it, as in
      `ti.root.dense(ti.i, 8).place(x)`, and do the same for its `.grad` or `.dual`.
    - `order` names the axes from the slowest to the fastest in memory. "ji" is column-major.
    - `name` appears in error messages and reports.
    - `offset` is the first index on each axis, which is 0 unless given.
    - `needs_grad=True` adds the field `.grad` for reverse mode, and `needs_dual=True` adds `.dual`
      for forward mode. An explicit `needs_grad=False` makes the field a constant to
      differentiation, and `needs_dual=False` does so for forward mode alone.
    - `layout=ti.Layout.SOA` stores each component of the elements in an array of its own.

    ```python
    heat = ti.field(ti.f32, shape=(4, 3))
    heat[1, 2] = 100
    assert heat.to_numpy().sum() == 100
    ```
    """
    require_python_scope("ti.field()")
    if not isinstance(layout, Layout):
        raise TypeError(f"layout must be ti.Layout.AOS or ti.Layout.SOA, not {layout!r}")
    runtime = _runtime.current()
    made = _unplaced(dtype, name)
    grids = list(made._grids()) if isinstance(made, StructField) else [made]
    roles, constant_in = declared_roles(needs_grad, needs_dual)
    for scalar in made._scalars():
        scalar.constant_in = constant_in
    for grid in grids:
        require_floats(grid.dtype, roles)
    if shape is not None:
        _place(_parts(made, layout), as_integers(shape, "the shape"), order, offset)
        for role in roles:
            place_shadows(made._scalars(), role)
    elif order is not None or offset is not None:
        raise TaichiCompilationError("a field with an order or an offset needs a shape as well")
    else:
        for grid in (*grids, *(getattr(grid, role) for role in roles for grid in grids)):
            runtime.unchecked_fields.add(grid)
    return made
