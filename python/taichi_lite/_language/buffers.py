"""Fields and arrays inside a kernel."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from taichi_lite._base.dtypes import DataType
from taichi_lite._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_lite._base.scope import RunTimeValue, require_trace
from taichi_lite._language.contract import ArrayArgument, ArrayShadow, FieldUse
from taichi_lite._language.expr import Expr, current
from taichi_lite._language.native import BoundComponent, Operand, TreeNode
from taichi_lite._language.trace import Trace
from taichi_lite._storage.description import (
    Component,
    FieldStorage,
    IndexSpace,
    KernelField,
    KernelStructField,
    SparseNode,
)
from taichi_lite._storage.field import grid_field
from taichi_lite._storage.scalar import Scalar
from taichi_lite._storage.snode import SNode
from taichi_lite._values.matrix import Matrix
from taichi_lite._values.struct import Struct, struct_of


def flat_indices(key: object) -> Iterator[object]:
    if isinstance(key, (tuple, list, Matrix)):
        for index in key:
            yield from flat_indices(index)
    elif isinstance(key, slice):
        raise TaichiSyntaxError("a field or an array cannot be sliced in a kernel")
    elif key is not None:
        yield key


class ArrayValue(RunTimeValue):
    """An ndarray argument. Its extents are run-time values."""

    __slots__ = ("_name", "_position", "_shadows", "argument", "buffer")

    def __init__(
        self, trace: Trace, name: str, argument: ArrayArgument, position: int | None
    ) -> None:
        """`position` is its place among the kernel's arguments, or None for a gradient or dual."""
        self._name, self._position = name, position
        self._shadows: dict[str, ArrayValue] = {}
        self.argument = argument
        self.buffer = trace.session.add_array(
            name,
            argument.dtype.code,
            argument.element_shape,
            argument.rank,
            argument.wide,
            argument.clamp,
        )

    @property
    def shape(self) -> tuple[Expr, ...]:
        """The extent of each axis as a run-time value, without the axes of the elements."""
        session = current().session
        axes = range(self.argument.rank)
        return tuple(Expr(session.array_extent(self.buffer, axis)) for axis in axes)

    @property
    def dtype(self) -> DataType:
        """The type of its scalars."""
        return self.argument.dtype

    @property
    def grad(self) -> ArrayValue:
        """The array that holds the argument's gradient."""
        return self._shadow("grad")

    @property
    def dual(self) -> ArrayValue:
        """The array that holds the argument's derivative in forward mode."""
        return self._shadow("dual")

    def _shadow(self, role: str) -> ArrayValue:
        if self._position is None or not self.argument.dtype.is_float:
            raise TaichiTypeError(f"the array '{self._name}' cannot have a .{role}")
        if role not in self._shadows:
            trace = current()
            parameter = trace.session.parameter_count()
            shadow = self._shadows[role] = ArrayValue(
                trace, f"{self._name}_{role}", self.argument, None
            )
            trace.shadows.append(ArrayShadow(self._position, role, parameter, shadow.buffer))
        return self._shadows[role]

    def element_shape(self) -> list[int]:
        """The shape of one element as a list, which is empty for scalars."""
        return list(self.argument.element_shape)

    def __getitem__(self, key: object) -> Expr:
        trace = current()
        indices = list(flat_indices(key))
        if not self.argument.clamp and any(type(i) is int and i < 0 for i in indices):
            raise TaichiSyntaxError("negative indices are not supported in kernels")
        return Expr(trace.session.element(self.buffer, [trace.index(i) for i in indices]))

    def __iter__(self) -> Iterator[Any]:
        raise TaichiTypeError("an array can be iterated only by a plain `for` statement")

    def __repr__(self) -> str:
        return f"<{self.argument.rank}-D array of {self.argument.dtype}>"


def tree_node(trace: Trace, node: SparseNode) -> TreeNode:
    """The node as the frontend names it. Its whole tree becomes an argument of the kernel."""
    if node.tree not in trace.trees:
        first = trace.session.parameter_count()
        trace.trees[node.tree] = trace.session.add_tree(node.tree)
        for parameter, allocation in enumerate(node.tree.allocations(), first):
            trace.memories[id(allocation)] = parameter, allocation
    return trace.trees[node.tree], node.number


def _bound(trace: Trace, component: Component) -> BoundComponent:
    """The component with a memory parameter in place of its allocation."""
    allocation, size, offset, levels, _ = component
    if id(allocation) not in trace.memories:
        trace.memories[id(allocation)] = (trace.session.add_memory(size), allocation)
    return trace.memories[id(allocation)][0], offset, levels


def _buffer_at(trace: Trace, storage: FieldStorage, name: str, scalars: tuple[Scalar, ...]) -> int:
    if (key := storage.place()) in trace.buffers:
        return trace.buffers[key].buffer
    name = storage.name or name
    if storage.packings:
        parts = [
            (_buffer_at(trace, words, name and f"{name}_words", ()), layout, member)
            for words, layout, member in storage.packings
        ]
        buffer = trace.session.add_packed_field(name, storage.element_shape, storage.origin, parts)
    else:
        holders = [tree_node(trace, holder) for holder in storage.holders()]
        buffer = trace.session.add_field(
            name,
            storage.dtype.code,
            storage.element_shape,
            storage.extents,
            storage.origin,
            [_bound(trace, component) for component in storage.components],
            holders,
        )
    trace.buffers[key] = FieldUse(buffer, storage._replace(name=name), scalars)
    return buffer


def buffer_of(trace: Trace, field: KernelField, name: str) -> tuple[int, int | None]:
    """The buffer of the whole field, and the component that this object shows."""
    if id(field) not in trace.fields:
        storage, shown = field._storage()
        buffer = _buffer_at(trace, storage, name, field._whole_scalars())
        # Holding the field keeps another from taking its id.
        trace.fields[id(field)] = (field, buffer, shown)
    return trace.fields[id(field)][1:]


def stop_grad(x: object) -> None:
    """In a kernel, treats the field or array `x` as a constant when differentiating.

    No derivative passes through the reads of `x` in the enclosing block.
    """
    trace = require_trace("ti.stop_grad")
    if isinstance(x, KernelStructField):
        for member in x._struct_members()[1].values():
            stop_grad(member)
    elif isinstance(x, ArrayValue):
        trace.session.stop_gradient(x.buffer)
    elif not isinstance(x, KernelField) or x._storage()[1] is not None:
        raise TaichiTypeError(f"ti.stop_grad takes a whole field or an array, not {x!r}")
    else:
        trace.session.stop_gradient(buffer_of(trace, x, "")[0])


def _element(
    trace: Trace, field: KernelField | KernelStructField, indices: list[Operand], name: str
) -> Expr | Struct:
    if isinstance(field, KernelStructField):
        struct_type, members = field._struct_members()
        return struct_of(
            {k: _element(trace, f, indices, name and f"{name}.{k}") for k, f in members.items()},
            struct_type,
        )
    buffer, component = buffer_of(trace, field, name)
    element = Expr(trace.session.element(buffer, indices))
    if component is None or not element.ndim:
        return element
    return element[component if element.ndim == 1 else divmod(component, element.m)]


def field_element(
    trace: Trace, field: KernelField | KernelStructField, key: object, name: str = ""
) -> Expr | Struct:
    """The place of one element or, for a struct field, a struct of places.

    Messages call a field that has no name of its own by the `name` of its first use.
    """
    return _element(trace, field, [trace.index(index) for index in flat_indices(key)], name)


def element_address(trace: Trace, leaf: SNode, key: object) -> Expr:
    """The address of one scalar under a leaf of a layout tree."""
    if leaf._word_extents:
        raise TaichiTypeError("ti.get_addr cannot take a quant_array: its elements share a word")
    if leaf._is_sparse:
        raise TaichiTypeError(
            "ti.get_addr needs a dense field: a sparse one's cells may have no memory"
        )
    indices = [trace.index(index) for index in flat_indices(key)]
    component = _bound(trace, leaf._component())
    return Expr(trace.session.address(component, leaf._index_space()[1], indices))


def domain_of(trace: Trace, space: IndexSpace | ArrayValue) -> int | None:
    """Tells the IR whose cells a struct-for runs over. That does not make a field an argument."""
    if isinstance(space, ArrayValue):
        if space.argument.opaque:  # a loop over a texture leaves out the axis of its channels
            return None
        return trace.session.add_domain("", space.buffer, (), (), None, ())
    node = space._sparse_node()
    sparse = None if node is None else tree_node(trace, node)
    per_word = () if node is None else space._per_word()
    if not isinstance(space, KernelField):
        name = "a struct field" if isinstance(space, KernelStructField) else "a layout node"
        return trace.session.add_domain(name, None, *space._index_space(), sparse, per_word)
    field = space._storage()[0]
    name = field.name or "a field"
    domain = trace.session.add_domain(name, None, field.extents, field.origin, sparse, per_word)
    trace.looped_fields[domain] = field
    return domain


def _field_in(node: SNode) -> KernelField | None:
    """Some field that has an element in each of the node's cells."""
    for scalar in node._scalars_below():
        element = scalar.element()
        if not element or scalar.packed or any(each.leaf is None for each in element):
            continue
        if (leaf := element[0].leaf) is not None and node in (leaf, leaf._parent):
            field = grid_field(scalar.dtype, element.shape, element.name)
            field._components = element
            return field
    return None


def show_layout(trace: Trace, domain: int, space: object) -> None:
    """Threads that cooperate take a field's cells in its layout's order, accessed or not."""
    if isinstance(space, KernelStructField):
        show_layout(trace, domain, next(iter(space._struct_members()[1].values())))
    elif isinstance(space, SNode):
        show_layout(trace, domain, _field_in(space))
    elif isinstance(space, KernelField) and space._sparse_node() is None:
        trace.session.set_domain_buffer(domain, buffer_of(trace, space, "")[0])


def index_ranges(trace: Trace, space: IndexSpace | ArrayValue) -> list[tuple[Operand, ...]]:
    """The bounds of a struct-for on each axis."""
    if isinstance(space, ArrayValue):
        return [(trace.index(0), extent.handle) for extent in space.shape]
    extents, origin = space._index_space()
    axes = zip(extents, origin, strict=True)
    return [(trace.index(first), trace.index(first + extent)) for extent, first in axes]
