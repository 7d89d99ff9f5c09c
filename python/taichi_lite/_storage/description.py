"""What a kernel needs to know of a field: its type, its indices and where its scalars lie."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from taichi_lite._base import _core
from taichi_lite._base.dtypes import DataType
from taichi_lite._storage.scalar import Scalar
from taichi_lite._values.struct import StructType

Levels = tuple[tuple[int, int, int, int], ...]  # of each: axis, divisor, extent, stride in bytes
# Of a scalar: its allocation, its offset there and, if it is quantised, its number in the word.
Place = tuple[_core.Allocation, int, int | None]


class SparseNode(NamedTuple):
    """A node that is, or lies below, a pointer, bitmasked or dynamic one."""

    tree: _core.SparseTree
    number: int  # as the tree counts its nodes


class SparseColumn(NamedTuple):
    """The array in which a sparse tree keeps what is placed at one node."""

    tree: _core.SparseTree
    column: int
    node: int


class Component(NamedTuple):
    """Where one scalar of a field's elements lies. It mirrors the C++ `Placement`."""

    allocation: _core.Allocation  # the same object for all that share the memory
    allocation_bytes: int
    offset: int
    levels: Levels
    sparse: SparseColumn | None = None  # if set, the one level counts the column's items


class Packing(NamedTuple):
    """Where one scalar of a quantised field's elements lies."""

    words: FieldStorage
    layout: _core.PackedWord
    member: int


class FieldStorage(NamedTuple):
    """A whole scalar, vector or matrix field."""

    name: str
    dtype: DataType
    element_shape: tuple[int, ...]
    extents: tuple[int, ...]
    origin: tuple[int, ...]
    components: tuple[Component, ...]  # row-major
    # Of a quantised field, one for each component. `components` are then those of the words.
    packings: tuple[Packing, ...] = ()

    def place(self, component: int = 0) -> Place:
        """Two storages are the same buffer if their first components have one place."""
        allocation, _, offset, *_ = self.components[component]
        return allocation, offset, self.packings[component].member if self.packings else None

    def view(self, core: _core.Runtime) -> _core.FieldView:
        """For the host's reads and writes."""
        if not self.packings:
            shapes = self.element_shape, self.extents, self.origin
            return _core.FieldView(core, self.dtype.code, *shapes, self.components)
        parts = [(words.view(core), layout, member) for words, layout, member in self.packings]
        return _core.packed_view(self.element_shape, self.origin, parts)

    def holders(self) -> list[SparseNode]:
        """The node whose cells hold each component. A dense field has none."""
        columns = (component.sparse for component in self.components)
        return [SparseNode(each.tree, each.node) for each in columns if each is not None]


class IndexSpace:
    """The base of what a struct-for runs over: fields and the nodes of a layout tree."""

    __slots__ = ()

    def _index_space(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The extent and the first index of each axis."""
        raise NotImplementedError

    def _sparse_node(self) -> SparseNode | None:
        """The node that says which of the cells are active, unless all are."""
        raise NotImplementedError

    def _per_word(self) -> Sequence[int]:
        """Of a quant array: how many indices of each axis lie in one cell of its tree."""
        raise NotImplementedError


class KernelField(IndexSpace):
    """The base of scalar, vector and matrix fields.

    In a kernel the tracer handles subscripts, iteration and `fill` itself. Every other attribute
    (`shape`, `dtype`, `n`, `get_scalar_field`) is read from the object at compile time.
    """

    __slots__ = ()

    def _storage(self) -> tuple[FieldStorage, int | None]:
        """The whole field, and the component that this object shows if it is a view of one.

        Raises if the field has not been placed or has been destroyed.
        """
        raise NotImplementedError

    def _whole_scalars(self) -> tuple[Scalar, ...]:
        """The `Scalar` of each component of the whole field, if it can have derivatives."""
        return ()

    def _index_space(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        storage, _ = self._storage()
        return storage.extents, storage.origin

    def _sparse_node(self) -> SparseNode | None:
        storage, shown = self._storage()
        holders = storage.holders()
        return holders[shown or 0] if holders else None

    def _per_word(self) -> Sequence[int]:
        storage, shown = self._storage()
        return storage.packings[shown or 0].layout.per_word if storage.packings else ()


class KernelStructField(IndexSpace):
    """The base of struct fields. A subscript gives a struct of its members' elements."""

    __slots__ = ()

    def _struct_members(self) -> tuple[StructType, Mapping[str, KernelField | KernelStructField]]:
        """The `StructType`, and a field for each of its members."""
        raise NotImplementedError

    def _index_space(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return next(iter(self._struct_members()[1].values()))._index_space()

    def _sparse_node(self) -> SparseNode | None:
        return next(iter(self._struct_members()[1].values()))._sparse_node()

    def _per_word(self) -> Sequence[int]:
        return next(iter(self._struct_members()[1].values()))._per_word()
