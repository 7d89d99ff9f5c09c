"""What a kernel can do with the nodes of a sparse tree: `ti.activate`, `ti.append` and the rest.

A node's indices count from 0, whatever the offsets of the fields that are placed below it.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from taichi_lite._base.errors import TaichiTypeError
from taichi_lite._base.scope import require_trace
from taichi_lite._language.buffers import (
    buffer_of,
    domain_of,
    flat_indices,
    index_ranges,
    tree_node,
)
from taichi_lite._language.expr import Expr
from taichi_lite._language.native import Operand, TreeNode
from taichi_lite._language.trace import Trace
from taichi_lite._storage.description import KernelField, KernelStructField, SparseNode
from taichi_lite._storage.field import field_of
from taichi_lite._storage.snode import SNode
from taichi_lite._storage.tree import Tree
from taichi_lite._values.matrix import Matrix
from taichi_lite._values.struct import Struct, leaves

LIST_METHODS = ("append", "length", "deactivate")

_Slot = tuple[int, int]  # a buffer and one of its components


def _indices(trace: Trace, key: object) -> list[Operand]:
    return [trace.index(index) for index in flat_indices(key)]


def _node(trace: Trace, node: object, function: str) -> TreeNode | None:
    """Nothing for a node whose cells are always active."""
    if not isinstance(node, SNode) or node._kind == "place":
        raise TaichiTypeError(
            f"ti.{function} takes a node of a layout tree, such as x.parent() for a field x, "
            f"not {node!r}"
        )
    if node._kind == "quant_array":
        raise TaichiTypeError(
            f"ti.{function} cannot take a quant_array, whose cells share a word; use its parent()"
        )
    sparse = node._sparse_node()
    return None if sparse is None else tree_node(trace, sparse)


def _sparse_node(trace: Trace, node: object, function: str, kinds: str) -> TreeNode:
    found = _node(trace, node, function)
    if found is None:
        raise TaichiTypeError(f"ti.{function} only works on {kinds} nodes")
    return found


def is_active(node: SNode, indices: object) -> Any:
    """1 if this cell of a pointer or bitmasked node is active, and otherwise 0."""
    trace = require_trace("ti.is_active")
    named = _sparse_node(trace, node, "is_active", "pointer and bitmasked")
    return Expr(trace.session.is_active(named, _indices(trace, indices)))


def activate(node: SNode, indices: object) -> None:
    """Activates a cell of the node, and the cells above it."""
    trace = require_trace("ti.activate")
    if (named := _node(trace, node, "activate")) is not None:
        trace.session.activate(named, _indices(trace, indices))


def deactivate(node: SNode, indices: object) -> None:
    """Deactivates a cell of the node and all below it, or empties one list of a dynamic node."""
    trace = require_trace("ti.deactivate")
    if (named := _node(trace, node, "deactivate")) is not None:
        trace.session.deactivate(named, _indices(trace, indices))


def no_activate(*nodes: object) -> None:
    """Keeps the kernel's writes from activating cells of these nodes.

    A write to an inactive one is dropped. As in Taichi, naming a field here does nothing.
    """
    trace = require_trace("ti.no_activate")
    for node in nodes:
        if isinstance(node, SNode) and node._kind != "place" and (sparse := node._sparse_node()):
            trace.session.keep_inactive(tree_node(trace, sparse))


def length(node: SNode, indices: object) -> Any:
    """The length of one list of a dynamic node. The indices leave out the list's own axis."""
    trace = require_trace("ti.length")
    named = _sparse_node(trace, node, "length", "dynamic")
    return Expr(trace.session.length(named, _indices(trace, indices)))


def _numbers_in(value: object) -> Iterator[object]:
    """The scalars of a value, in the order in which a field of its type is placed."""
    for part in leaves(value) if isinstance(value, Struct) else [value]:
        if isinstance(part, (Matrix, list, tuple)):
            rows = part.to_list() if isinstance(part, Matrix) else part
            yield from itertools.chain.from_iterable(map(_numbers_in, rows))
        elif isinstance(part, Expr) and part.ndim:
            whole = part.frozen()
            for position in itertools.product(*map(range, whole.get_shape())):
                yield whole[position]
        else:
            yield part


def _append(
    trace: Trace, named: TreeNode, key: object, slots: Sequence[_Slot | None], value: object
) -> Expr:
    """A slot is None where its field no longer exists."""
    numbers = list(_numbers_in(value))
    if len(numbers) != len(slots):
        held = "1 number" if len(slots) == 1 else f"{len(slots)} numbers"
        raise TaichiTypeError(f"a cell of this list holds {held}, but the value has {len(numbers)}")
    dtypes = {use.buffer: use.storage.dtype for use in trace.buffers.values()}
    scalars = [
        (*slot, trace.operand(number, dtypes[slot[0]]))
        for slot, number in zip(slots, numbers, strict=True)
        if slot is not None
    ]
    return Expr(trace.session.append(named, _indices(trace, key), scalars))


def append(node: SNode, indices: object, val: object) -> Any:
    """Adds a cell to one list of a dynamic node, and gives its index.

    `val` has a number for each scalar that is placed in the node, in order. A full list drops it
    and gives its length, or raises with `debug=True`.
    """
    trace = require_trace("ti.append")
    named = _sparse_node(trace, node, "append", "dynamic")
    if node._kind != "dynamic":
        raise TaichiTypeError("ti.append only works on dynamic nodes")
    slots: list[_Slot | None] = []
    for reference in node._placed:
        scalar = reference()
        element = None if scalar is None else scalar.element()
        if scalar is None or element is None:
            slots.append(None)
        else:
            slots.append((buffer_of(trace, field_of(element), "")[0], element.index(scalar)))
    return _append(trace, named, indices, slots, val)


def _slots_of(
    trace: Trace, field: KernelField | KernelStructField, node: SparseNode
) -> list[_Slot]:
    if isinstance(field, KernelStructField):
        members = field._struct_members()[1].values()
        return [slot for member in members for slot in _slots_of(trace, member, node)]
    buffer, shown = buffer_of(trace, field, "")
    holders = field._storage()[0].holders()
    components = range(len(holders)) if shown is None else [shown]
    if field._per_word():
        raise TaichiTypeError("append() cannot take a quant_array, whose cells share a word")
    if not holders or any(holders[component] != node for component in components):
        raise TaichiTypeError(
            "append() needs the whole of a field to be placed in one dynamic node"
        )
    return [(buffer, component) for component in components]


class FieldList:
    """One list of a field that is placed in a dynamic node, as `x[i]` is in `x[i].append(v)`."""

    def __init__(
        self, field: KernelField | KernelStructField, node: SparseNode, key: object
    ) -> None:
        self._field, self._node, self._key = field, node, key

    def append(self, value: object) -> Expr:
        """Adds a cell with this value to the list, atomically, and gives its index."""
        trace = require_trace("append()")
        slots = _slots_of(trace, self._field, self._node)
        return _append(trace, tree_node(trace, self._node), self._key, slots, value)

    def length(self) -> Expr:
        """How many cells the list has."""
        trace = require_trace("length()")
        return Expr(trace.session.length(tree_node(trace, self._node), _indices(trace, self._key)))

    def deactivate(self) -> None:
        """Empties the list."""
        trace = require_trace("deactivate()")
        trace.session.deactivate(tree_node(trace, self._node), _indices(trace, self._key))


def list_at(field: object, key: object) -> FieldList | None:
    """The list that a subscript names, if the field is dynamic and one index is left out."""
    if not isinstance(field, (KernelField, KernelStructField)):
        return None
    node = field._sparse_node()
    if node is None or not node.tree.is_list(node.number):
        return None
    count = sum(each.n if isinstance(each, Expr) and each.ndim else 1 for each in flat_indices(key))
    return FieldList(field, node, key) if count + 1 == len(field._index_space()[0]) else None


def _topmost_sparse(tree: Tree, number: int) -> Iterator[int]:
    """The sparse nodes at and below one of the layout's that have no other between."""
    for node in tree.nodes:
        if node.number == number and node.kind != "dense":
            yield number
            return
        if node.parent == number:
            yield from _topmost_sparse(tree, node.number)


def deactivate_all(trace: Trace, node: SNode) -> None:
    """`node.deactivate_all()` in a kernel."""
    tree = node._tree
    for record in tree.nodes:
        if record.number not in _topmost_sparse(tree, node._number):
            continue
        named = tree_node(trace, SparseNode(tree.sparse(), tree.sparse().node_of(record.number)))
        cells = record.parent if record.kind == "dynamic" else record.number
        space = SNode(tree, cells, node, "dense")
        ranges, domain = index_ranges(trace, space), domain_of(trace, space)
        serial = trace.is_serial_loop()
        indices = trace.session.begin_for(ranges, serial, False, False, 0, 0, domain)
        trace.session.deactivate(named, indices)
        trace.session.end_loop()
