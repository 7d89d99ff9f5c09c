"""The nodes of layout trees: `ti.root`, and the grids and fields that are added under it."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from taichi_lite._base import _core, dtypes
from taichi_lite._base.errors import TaichiCompilationError, TaichiRuntimeError
from taichi_lite._base.keywords import also_named
from taichi_lite._base.public import public
from taichi_lite._base.quant_types import QuantType
from taichi_lite._base.scope import require_python_scope
from taichi_lite._storage.description import Component, IndexSpace, SparseColumn, SparseNode
from taichi_lite._storage.grid import Integers, as_integers
from taichi_lite._storage.scalar import (
    Placed,
    Scalar,
    Word,
    quant_formats,
    scalars_to_place,
    word_bits,
)
from taichi_lite._storage.tree import NodeRecord, Tree, live_trees

_USUAL_CHUNK = 64  # cells of a list


@public("taichi_lite.Axis")
class Axis(NamedTuple):
    """One axis of a layout. `ti.i`, `ti.ij` and `ti.axes(...)` are lists of these."""

    number: int


def axes(*numbers: int) -> list[Axis]:
    """The axes with these numbers; `ti.axes(0, 2)` is `ti.ik`."""
    return [Axis(number) for number in numbers]


def _copy_of(node: Container, tree: Tree, copies: dict[object, Container]) -> Container:
    key = node if isinstance(node, SNode) else tree
    if key in copies:
        return copies[key]
    if isinstance(node, SNode):
        parent = _copy_of(node._parent, tree, copies)
        copies[key] = parent.dense(
            [Axis(n) for n, _ in node._axes], [size for _, size in node._axes]
        )
    else:
        tree.mirrors.append(Tree())
        copies[key] = TreeRoot(tree.mirrors[-1])
    return copies[key]


def _place_sparse_shadows(pairs: list[tuple[SNode, Scalar]]) -> None:
    """They share their fields' tree, and so are active where those are, in columns of their own."""
    holders: dict[tuple[Tree, int], int] = {}
    for leaf, shadow in pairs:
        parent = leaf._parent
        assert isinstance(parent, SNode)
        tree = parent._tree
        if (tree, parent._number) not in holders:
            holders[tree, parent._number] = tree.layout.add_dense(parent._number, [])
        _add_leaf(shadow, tree, holders[tree, parent._number], parent, leaf._origin)
    for tree in {tree for tree, _ in holders}:
        tree.extend_sparse()


def place_shadows(scalars: Iterable[Scalar], role: str) -> None:
    """Places the gradients or duals that have no place yet, in the layouts of the scalars."""
    require_python_scope(f"lazy_{role}()")
    copies: dict[object, Container] = {}
    placed = [(scalar.leaf, scalar.shadow(role)) for scalar in scalars if scalar.leaf is not None]
    pairs = [
        (leaf, shadow) for leaf, shadow in placed if shadow is not None and shadow.leaf is None
    ]
    pairs.sort(key=lambda pair: pair[0]._number)
    for leaf, shadow in pairs:
        if not leaf._is_sparse:
            _copy_of(leaf._parent, leaf._tree, copies).place(shadow, offset=leaf._origin)
    _place_sparse_shadows([pair for pair in pairs if pair[0]._is_sparse])


def sparse_nodes_above(node: Container) -> list[SNode]:
    """The pointer, bitmasked and dynamic ones, the nearest first."""
    found = []
    while isinstance(node, SNode) and node._is_sparse:
        if node._kind not in ("dense", "place", "quant_array"):
            found.append(node)
        node = node._parent
    return found


def share_cells(first: SNode, second: SNode) -> bool:
    """Whether two leaves of one shape are active at the same indices."""
    return sparse_nodes_above(first) == sparse_nodes_above(second)


def _add_leaf(
    scalar: Scalar, tree: Tree, holder: int, parent: Container, origin: tuple[int, ...]
) -> None:
    number = tree.layout.add_leaf(holder, scalar.dtype.code)
    scalar.leaf = SNode(tree, number, parent, "place", origin)
    tree.scalars.add(scalar)
    tree.roles.add(scalar.role)
    for kernel in scalar.waiting.members() if scalar.waiting else ():
        kernel._release()


def _axis_extents(kind: str, axes: Sequence[Axis], dimensions: Integers) -> list[tuple[int, int]]:
    """The number and the extent of each axis, in order of the numbers."""
    if not isinstance(axes, (list, tuple)) or not all(isinstance(a, Axis) for a in axes):
        raise TypeError(f"{kind}() takes axes such as ti.i or ti.ij, not {axes!r}")
    extents = as_integers(dimensions, "the shape")
    if len(extents) == 1:
        extents *= len(axes)
    if len(extents) != len(axes):
        raise TaichiRuntimeError(f"{kind}() got {len(axes)} axes but the shape {extents}")
    if any(extent <= 0 for extent in extents):
        raise TaichiRuntimeError(f"every extent of a field must be positive, got {extents}")
    return sorted(zip((axis.number for axis in axes), extents, strict=True))


def _origin_of(offset: Integers | None, rank: int) -> tuple[int, ...]:
    origin = (0,) * rank if offset is None else as_integers(offset, "the offset")
    if len(origin) != rank:
        raise TaichiCompilationError(f"the offset {origin} does not have {rank} dimensions")
    return origin


def _place_members(word: Word, parent: SNode, origin: tuple[int, ...]) -> list[weakref.ref[Scalar]]:
    """Gives the scalars in a word leaves of their own, which stand for the word's."""
    assert word.leaf is not None
    for member in filter(None, (reference() for reference in word.members)):
        member.leaf = SNode(parent._tree, word.leaf._number, parent, "place", origin)
        member.leaf.shape, member.leaf._word_extents = parent.shape, parent._word_extents
    return word.members


class Container:
    """Anything that nodes can be added to.

    Taichi calls the axes `indices` on a root and `axes` on a node, so all take both names.
    """

    def _open(self) -> tuple[Tree, int]:
        """The tree and the node that a new child goes under."""
        raise NotImplementedError

    def _add(
        self, kind: str, pairs: list[tuple[int, int]], add: Callable[[_core.Layout, int], int]
    ) -> SNode:
        tree, parent = self._open()
        node = SNode(tree, add(tree.layout, parent), self, kind)
        node._axes = pairs
        tree.nodes.append(NodeRecord(node._number, parent, kind, tuple(n for _, n in pairs)))
        return node

    @also_named("axes", "indices")
    def dense(self, axes: Sequence[Axis], dimensions: Integers) -> SNode:
        """Adds a dense grid below this node, and returns the new node.

        `axes` is such as `ti.ij`. `dimensions` has an extent for each axis, or is one for all.
        """
        pairs = _axis_extents("dense", axes, dimensions)
        return self._add("dense", pairs, lambda layout, at: layout.add_dense(at, pairs))

    @also_named("axes", "indices")
    def pointer(self, axes: Sequence[Axis], dimensions: Integers) -> SNode:
        """Adds a grid whose cells get memory for their contents only while they are active."""
        pairs = _axis_extents("pointer", axes, dimensions)
        return self._add("pointer", pairs, lambda layout, at: layout.add_pointer(at, pairs))

    @also_named("axes", "indices")
    def bitmasked(self, axes: Sequence[Axis], dimensions: Integers) -> SNode:
        """Adds a grid whose cells all have memory, and are each active or not."""
        pairs = _axis_extents("bitmasked", axes, dimensions)
        return self._add("bitmasked", pairs, lambda layout, at: layout.add_bitmasked(at, pairs))

    @also_named("axis", "index")
    def dynamic(self, axis: Sequence[Axis], dimension: int, chunk_size: int | None = None) -> SNode:
        """Adds a list of at most `dimension` cells along an axis that no node above has.

        It gains memory for about `chunk_size` cells at a time.
        """
        pairs = _axis_extents("dynamic", axis, dimension)
        if len(pairs) != 1:
            raise TaichiRuntimeError(f"dynamic() takes one axis, not {len(pairs)}")
        chunk = _USUAL_CHUNK if chunk_size is None else operator.index(chunk_size)
        return self._add(
            "dynamic", pairs, lambda layout, at: layout.add_dynamic(at, *pairs[0], chunk)
        )

    def place(self, *args: Placed | Sequence[Placed], offset: Integers | None = None) -> Container:
        """Stores one element of each field, side by side, in every cell of this node.

        `offset` is the first index on each axis.
        """
        scalars = scalars_to_place(args)
        if any(isinstance(scalar.dtype, QuantType) for scalar in scalars):
            raise TaichiRuntimeError(
                "a field of a quantised type takes no shape, and cannot be placed by itself; put "
                "it in a ti.BitpackedFields and place that, or place it in a quant_array"
            )
        tree, parent = self._open()
        origin = _origin_of(offset, len(tree.layout.extents(parent)))
        for scalar in scalars:
            _add_leaf(scalar, tree, parent, self, origin)
            placed = [weakref.ref(scalar)]
            if isinstance(scalar, Word):
                # As in Taichi, the word is a node between its fields and this one.
                placed = _place_members(scalar, SNode(tree, parent, self, "dense"), origin)
            if isinstance(self, SNode):
                self._placed += placed
        return self

    @also_named("axes", "indices")
    def quant_array(self, axes: Sequence[Axis], dimensions: Integers, max_num_bits: int) -> SNode:
        """Adds a grid whose cells all lie in one word of 8, 16, 32 or 64 bits.

        It takes one scalar field, of quantised integers or fixed-point numbers.
        """
        counts = dict(_axis_extents("quant_array", axes, dimensions))
        if len(counts) < len(axes):
            raise TaichiRuntimeError("quant_array() got the same axis twice")
        bits = word_bits(max_num_bits)
        _core.PackedWord.empty(bits)
        above = self._axis_numbers()
        # The tree's cells are whole words, so it needs only the axes that it lacks.
        if (added := [Axis(n) for n in counts if n not in above]) or not isinstance(self, SNode):
            holder = self.dense(added, 1)
        else:
            holder = self
        extents = tuple(counts.get(n, 1) for n in sorted(above | counts.keys()))
        return QuantArray(*holder._open(), self, extents, bits)

    def _axis_numbers(self) -> set[int]:
        """Of the axes on the way to this node."""
        return set()

    def _scalars_below(self) -> list[Scalar]:
        raise NotImplementedError

    def lazy_grad(self) -> None:
        """Gives a `.grad` to every float field that is placed below here and has none."""
        place_shadows(self._scalars_below(), "grad")

    def lazy_dual(self) -> None:
        """Gives a `.dual` to every float field that is placed below here and has none."""
        place_shadows(self._scalars_below(), "dual")

    def deactivate_all(self) -> None:
        """Deactivates every cell of the sparse nodes here and below."""
        raise NotImplementedError


class SNode(Container, IndexSpace):
    """A grid in a layout tree, or the leaf that holds one component of a field."""

    def __init__(
        self, tree: Tree, number: int, parent: Container, kind: str, origin: tuple[int, ...] = ()
    ) -> None:
        self._tree = tree
        self._number = number
        self._parent = parent
        self._kind = kind  # the method that made it
        self._is_sparse = tree.layout.is_sparse(number)  # it or a node above it
        self._placed: list[weakref.ref[Scalar]] = []  # in its own cells, in order
        self._axes: list[tuple[int, int]] = []  # the number and extent of each
        self.shape = tuple(tree.layout.extents(number))
        self._origin = origin or (0,) * len(self.shape)
        self._word_extents: tuple[int, ...] = ()  # see `_per_word`

    def _open(self) -> tuple[Tree, int]:
        if self._kind == "place":
            raise TaichiRuntimeError("nothing can go under a field's own node; use its parent()")
        self._tree.check_open()
        return self._tree, self._number

    def _index_space(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        self._tree.check_alive()
        return self.shape, self._origin

    def _per_word(self) -> Sequence[int]:
        return self._word_extents

    def _axis_numbers(self) -> set[int]:
        return self._parent._axis_numbers() | {number for number, _ in self._axes}

    def _scalars_below(self) -> list[Scalar]:
        self._tree.check_alive()
        return [each for each in self._tree.scalars.members() if self._is_above(each.leaf)]

    def _is_above(self, node: Container | None) -> bool:
        return node is self or (isinstance(node, SNode) and self._is_above(node._parent))

    def _sparse_node(self) -> SparseNode | None:
        if not self._is_sparse:
            return None
        sparse = self._tree.sparse()
        return SparseNode(sparse, sparse.node_of(self._number))

    def deactivate_all(self) -> None:
        self._tree.deactivate_all(self._number)

    def _component(self) -> Component:
        if self._is_sparse:
            sparse = self._tree.sparse()
            column, node, size, offset, levels = sparse.describe_leaf(self._number)
            place = SparseColumn(sparse, column, node)
            return Component(self._tree.column(column), size, offset, tuple(levels), place)
        allocation = self._tree.allocation()
        offset, levels = self._tree.layout.placement(self._number)
        return Component(allocation, allocation.bytes, offset, tuple(levels))

    if TYPE_CHECKING:  # the compiler itself carries out a loop over a node's cells

        def __iter__(self) -> Iterator[Any]: ...

    def parent(self, n: int = 1) -> SNode | Any:
        """The node `n` levels up, or None above the root."""
        if n <= 0:
            return self
        if isinstance(self._parent, SNode):
            return self._parent.parent(n - 1)
        return root if n == 1 else None

    @property
    def ptr(self) -> SNode:
        """The node itself, for libraries that ask `field.snode.ptr.has_adjoint()`."""
        return self

    def has_adjoint(self) -> bool:
        """Whether this is the node of a field whose `.grad` is placed."""
        shadows = (each.shadow("grad") for each in self._scalars_below())
        return self._kind == "place" and any(each and each.leaf for each in shadows)

    def __copy__(self) -> SNode:
        return self

    def __repr__(self) -> str:
        return f"<ti.SNode {self._kind}, shape={self.shape}>"


# The layout has only the word, as a leaf of the node `number`.
class QuantArray(SNode):
    """A grid whose cells are packed into one word. `quant_array` makes one."""

    def __init__(
        self, tree: Tree, number: int, parent: Container, extents: tuple[int, ...], bits: int
    ) -> None:
        super().__init__(tree, number, parent, "quant_array")
        self._word_extents, self._bits = extents, bits
        self.shape = tuple(map(operator.mul, self.shape, extents))
        self._is_taken = False

    def _open(self) -> NoReturn:
        raise TaichiRuntimeError("no node can go under a quant_array; it takes only place()")

    def place(self, *args: Placed | Sequence[Placed], offset: Integers | None = None) -> Container:
        """Stores one scalar field here. `offset` is the first index on each axis."""
        self._tree.check_open()
        scalars = scalars_to_place(args)
        if len(scalars) != 1 or self._is_taken:
            raise TaichiRuntimeError(
                "a quant_array holds exactly one scalar field; give each field, or each "
                "get_scalar_field() of one, a quant_array of its own"
            )
        (stored,) = quant_formats(scalars, "a quant_array")
        origin = _origin_of(offset, len(self.shape))
        layout = _core.PackedWord.array(self._bits, stored, self._word_extents)
        word = Word(dtypes.BY_CODE[layout.dtype], layout)
        _add_leaf(word, self._tree, self._number, self, ())
        word.adopt(scalars)
        _place_members(word, self, origin)
        self._is_taken = True
        return self


class TreeRoot(Container):
    """Adds to the top of one tree, so that its children share an allocation."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def _open(self) -> tuple[Tree, int]:
        self._tree.check_open()
        return self._tree, 0


# It holds nothing itself, so each of its children is freed with its own fields.
class _Root(Container):
    """`ti.root`, where the layout of a field starts, as in `ti.root.dense(ti.i, 8).place(x)`."""

    shape = ()

    def _open(self) -> tuple[Tree, int]:
        return TreeRoot(Tree())._open()

    def _scalars_below(self) -> list[Scalar]:
        return [scalar for tree in live_trees() for scalar in tree.scalars.members()]

    def deactivate_all(self) -> None:
        for tree in live_trees():
            tree.deactivate_all()

    def parent(self, n: int = 1) -> Container | None:
        """The root itself if `n` is 0, and otherwise None."""
        return self if n <= 0 else None

    def __repr__(self) -> str:
        return "ti.root"


root = _Root()
"""Where the layout of a field starts, as in `ti.root.dense(ti.i, 8).place(x)`."""


def deactivate_all_snodes() -> None:
    """Deactivates every cell of every sparse node."""
    root.deactivate_all()
