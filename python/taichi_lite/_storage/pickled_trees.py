"""How layout trees, their nodes and the scalars at their leaves are pickled.

Each is an object of its own to `pickle`, which therefore keeps what they share. A tree holds its
layout and its active cells, and a scalar its values, so only the fields reached are stored.
"""

from __future__ import annotations

import functools
import pickle
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from taichi_lite._base import _core, dtypes, host_arrays
from taichi_lite._base.dtypes import DataType
from taichi_lite._base.opaque import was_cleared
from taichi_lite._base.pickling import Reduced, rebuilds, reduced
from taichi_lite._base.quant_types import QuantType
from taichi_lite._base.scope import require_python_scope
from taichi_lite._storage.description import FieldStorage
from taichi_lite._storage.scalar import Scalar, Word
from taichi_lite._storage.snode import QuantArray, SNode, root
from taichi_lite._storage.tree import NodeRecord, Tree

_Axes = list[tuple[int, int]]  # the number and the extent of each
# Its kind, its parent's number and its axes, and then a leaf's dtype or a list's chunk size.
_Node = tuple[str, int, _Axes, Any]

# Any other derivative belongs to a tape, which needs only its place again.
_ROLES_WITH_VALUES = (None, "grad", "dual")


def _vacancies(count: int) -> list[weakref.ref[Scalar]]:
    """References to scalars that are gone, until those that were pickled take their places."""
    return [weakref.ref(Scalar(dtypes.u8))] * count


def _restore_cells(tree: Tree, node: int, leaf: tuple[int, int, int] | None, cells: bytes) -> None:
    if not _core.restore_cells(tree.sparse(), node, leaf, cells):
        raise pickle.UnpicklingError("the pickled cells of a sparse field do not fit its layout")


def reduce_tree(tree: Tree) -> Reduced:
    require_python_scope("pickling or copying a field")
    tree.check_alive()
    nodes: list[_Node] = []
    active: dict[int, bytes] = {}
    sparse = tree.allocated_sparse()
    for number, (kind, parent, axes, code, chunk) in enumerate(_core.layout_nodes(tree.layout), 1):
        detail = {"leaf": dtypes.BY_CODE[code], "dynamic": chunk}.get(kind)
        nodes.append((kind, parent, axes, detail))
        if sparse is not None and kind not in ("dense", "leaf"):
            active[number] = _core.store_cells(sparse, sparse.node_of(number), None)
    return reduced("tree", nodes, active if tree.is_sealed else None)


def _activate(tree: Tree, active: dict[int, bytes]) -> None:
    tree.allocation()
    for number, cells in active.items():
        _restore_cells(tree, tree.sparse().node_of(number), None, cells)


@rebuilds("tree")
def _rebuild_tree(nodes: list[_Node], active: dict[int, bytes] | None) -> Tree:
    tree = Tree(is_loaded=True)
    layout = tree.layout
    grids = {"dense": layout.add_dense, "pointer": layout.add_pointer}
    grids["bitmasked"] = layout.add_bitmasked
    for kind, parent, axes, detail in nodes:
        if kind == "leaf":
            layout.add_leaf(parent, detail.code)
            continue
        if kind == "dynamic":
            number = layout.add_dynamic(parent, *axes[0], detail)
        else:
            number = grids[kind](parent, axes)
        tree.nodes.append(NodeRecord(number, parent, kind, tuple(extent for _, extent in axes)))
    if active is not None:
        tree.on_first_use(functools.partial(_activate, active=active))
    return tree


def reduce_node(node: SNode) -> Reduced:
    parent = node._parent if isinstance(node._parent, SNode) else None
    place = node._tree, node._number, parent
    if isinstance(node, QuantArray):
        return reduced("quant array", *place, node._word_extents, node._bits, node._is_taken)
    indices = node._axes, node.shape, node._origin, node._word_extents
    return reduced("node", *place, node._kind, indices, len(node._placed))


@rebuilds("node")
def _rebuild_node(
    tree: Tree, number: int, parent: SNode | None, kind: str, indices: tuple[Any, ...], placed: int
) -> SNode:
    node = SNode(tree, number, parent or root, kind)
    node._axes, node.shape, node._origin, node._word_extents = indices
    node._placed = _vacancies(placed)
    return node


@rebuilds("quant array")
def _rebuild_quant_array(
    tree: Tree, number: int, parent: SNode | None, extents: tuple[int, ...], bits: int, taken: bool
) -> QuantArray:
    node = QuantArray(tree, number, parent or root, extents, bits)
    node._is_taken = taken
    return node


def _dense_view(leaf: SNode, dtype: DataType) -> _core.FieldView:
    storage = FieldStorage("", dtype, (), leaf.shape, leaf._origin, (leaf._component(),))
    return storage.view(leaf._tree.runtime.core)


def _sparse_place(leaf: SNode, dtype: DataType) -> tuple[int, tuple[int, int, int]]:
    """The node whose cells hold the leaf, and where in those it lies."""
    column, node, _, offset, _ = leaf._tree.sparse().describe_leaf(leaf._number)
    return node, (column, offset, dtype.code)


def _values_of(scalar: Scalar) -> bytes | None:
    """Reading a layout that is still open would fix it, and would give only zeros."""
    leaf = scalar.leaf
    if leaf is None or scalar.packed or scalar.role not in _ROLES_WITH_VALUES:
        return None
    leaf._tree.check_alive()
    if not leaf._tree.is_sealed:
        return None
    if leaf._is_sparse:
        return _core.store_cells(leaf._tree.sparse(), *_sparse_place(leaf, scalar.dtype))
    values = host_arrays.empty_stored(leaf.shape, scalar.dtype)
    _dense_view(leaf, scalar.dtype).copy_to_host(values)
    return values.tobytes()


def _write_values(tree: Tree, leaf: weakref.ref[SNode], dtype: DataType, values: bytes) -> None:
    """The tree keeps this call until its first use, and the leaf would keep the tree."""
    if (node := leaf()) is None:
        return
    if node._is_sparse:
        _restore_cells(tree, *_sparse_place(node, dtype), values)
    else:
        _dense_view(node, dtype).copy_from_host(np.frombuffer(values, np.uint8))


def _settle(scalar: Scalar, leaf: SNode | None, values: bytes | None) -> None:
    scalar.leaf = leaf
    if leaf is None or scalar.packed:
        return
    leaf._tree.scalars.add(scalar)
    leaf._tree.roles.add(scalar.role)
    if values is not None and not (scalar.role and was_cleared(scalar.role)):
        write = functools.partial(
            _write_values, leaf=weakref.ref(leaf), dtype=scalar.dtype, values=values
        )
        leaf._tree.on_first_use(write)


def _slot_of(scalar: Scalar) -> tuple[SNode, int] | None:
    """The dynamic node that it is placed in, and its position among the values of an append."""
    node = scalar.leaf
    while node is not None and node._kind != "dynamic":
        node = node._parent if isinstance(node._parent, SNode) else None
    if node is None or weakref.ref(scalar) not in node._placed:
        return None
    return node, node._placed.index(weakref.ref(scalar))


def reduce_scalar(scalar: Scalar) -> Reduced:
    mirrors = scalar.leaf._tree.mirrors if scalar.leaf else []
    derivatives = [
        (shadow, shadow.leaf is not None and shadow.leaf._tree in mirrors)
        for role, shadow in scalar._shadows.items()
        if role in _ROLES_WITH_VALUES or (shadow.leaf is not None and shadow.leaf._is_sparse)
    ]
    declaration = scalar.dtype, scalar.role, sorted(scalar.constant_in)
    place = scalar.leaf, scalar.packed, _slot_of(scalar)
    return reduced("scalar", declaration, place, _values_of(scalar), derivatives)


@rebuilds("scalar")
def _rebuild_scalar(
    declaration: tuple[DataType, str | None, list[str]],
    place: tuple[SNode | None, tuple[Word, int] | None, tuple[SNode, int] | None],
    values: bytes | None,
    derivatives: list[tuple[Scalar, bool]],
) -> Scalar:
    (dtype, role, constant_in), (leaf, packed, slot) = declaration, place
    scalar = Scalar(dtype, role)
    scalar.constant_in, scalar.packed = frozenset(constant_in), packed
    _settle(scalar, leaf, values)
    if packed:
        packed[0].members[packed[1]] = weakref.ref(scalar)
    if slot:
        slot[0]._placed[slot[1]] = weakref.ref(scalar)
    for shadow, is_mirrored in derivatives:
        assert shadow.role is not None
        scalar._shadows[shadow.role] = shadow
        if is_mirrored and leaf and shadow.leaf and shadow.leaf._tree not in leaf._tree.mirrors:
            leaf._tree.mirrors.append(shadow.leaf._tree)
    return scalar


def reduce_word(word: Word) -> Reduced:
    contents = word.groups, word.layout.per_word
    return reduced("word", word.dtype, *contents, word.leaf, _values_of(word))


@rebuilds("word")
def _rebuild_word(
    dtype: DataType,
    groups: list[tuple[list[QuantType], bool]],
    per_word: Sequence[int],
    leaf: SNode | None,
    values: bytes | None,
) -> Word:
    layout = _core.PackedWord.empty(dtype.bits)
    for members, shares_exponent in groups:
        if leaf is not None and isinstance(leaf._parent, QuantArray):
            layout = _core.PackedWord.array(dtype.bits, members[0].format, per_word)
        else:
            layout.add([member.format for member in members], shares_exponent)
    word = Word(dtype, layout)
    word.groups, word.members = groups, _vacancies(sum(len(members) for members, _ in groups))
    _settle(word, leaf, values)
    return word
