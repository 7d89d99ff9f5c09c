"""The nodes of layout trees: `ti.root`, and what `dense` and `place` add under it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, NoReturn

from taichi_lite._base.errors import TaichiCompilationError, TaichiRuntimeError
from taichi_lite._base.public import public
from taichi_lite._base.scope import require_python_scope
from taichi_lite._storage.description import Component, IndexSpace
from taichi_lite._storage.grid import Integers, as_integers
from taichi_lite._storage.scalar import Placed, Scalar
from taichi_lite._storage.tree import Tree, live_trees


@public("taichi_lite.Axis")
class Axis(NamedTuple):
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


def place_shadows(scalars: Iterable[Scalar], role: str) -> None:
    """Places the gradients or duals that have no place yet, in copies of the scalars' layouts."""
    require_python_scope(f"lazy_{role}()")
    copies: dict[object, Container] = {}
    placed = [(scalar.leaf, scalar.shadow(role)) for scalar in scalars if scalar.leaf is not None]
    for leaf, shadow in sorted(placed, key=lambda pair: pair[0]._number):
        if shadow is not None and shadow.leaf is None:
            _copy_of(leaf._parent, leaf._tree, copies).place(shadow, offset=leaf._origin)


def _scalars_to_place(fields: Sequence[object]) -> Iterator[Scalar]:
    for field in fields:
        if isinstance(field, (list, tuple)):
            yield from _scalars_to_place(field)
        elif isinstance(field, Placed):
            yield from field._scalars()
        else:
            raise ValueError(f"only fields can be placed, not {field!r}")


class Container:
    """Anything that nodes can be added to."""

    def _open(self) -> tuple[Tree, int]:
        """The tree and the node that a new child goes under."""
        raise NotImplementedError

    def dense(self, axes: Sequence[Axis], dimensions: Integers) -> SNode:
        """Adds a grid along these axes. One number serves as the extent of each."""
        if not isinstance(axes, (list, tuple)) or not all(isinstance(a, Axis) for a in axes):
            raise TypeError(f"dense() takes axes such as ti.i or ti.ij, not {axes!r}")
        extents = as_integers(dimensions, "the shape")
        if len(extents) == 1:
            extents *= len(axes)
        if len(extents) != len(axes):
            raise TaichiRuntimeError(f"dense() got {len(axes)} axes but the shape {extents}")
        if any(extent <= 0 for extent in extents):
            raise TaichiRuntimeError(f"every extent of a field must be positive, got {extents}")
        tree, parent = self._open()
        pairs = sorted(zip((axis.number for axis in axes), extents, strict=True))
        node = SNode(tree, tree.layout.add_dense(parent, pairs), self)
        node._axes = pairs
        return node

    def place(self, *args: Placed | Sequence[Placed], offset: Integers | None = None) -> Container:
        """Stores one element of each field, side by side, in every cell of this node.

        `offset` is the first index on each axis.
        """
        scalars = list(_scalars_to_place(args))
        if len(set(scalars)) < len(scalars) or any(scalar.leaf is not None for scalar in scalars):
            raise TaichiRuntimeError("a field can be placed only once")
        tree, parent = self._open()
        rank = len(tree.layout.extents(parent))
        origin = (0,) * rank if offset is None else as_integers(offset, "the offset")
        if len(origin) != rank:
            raise TaichiCompilationError(f"the offset {origin} does not have {rank} dimensions")
        for scalar in scalars:
            scalar.leaf = SNode(tree, tree.layout.add_leaf(parent, scalar.dtype.code), self, origin)
            tree.scalars.add(scalar)
            tree.roles.add(scalar.role)
            for kernel in scalar.waiting.members() if scalar.waiting else ():
                kernel._release()
        if isinstance(self, SNode) and scalars:
            self._origin = origin  # a loop over this node yields the indices of its fields
        return self

    def pointer(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError("pointer(): sparse SNodes are not supported")

    def bitmasked(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError("bitmasked(): sparse SNodes are not supported")

    def dynamic(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError("dynamic(): sparse SNodes are not supported")

    def quant_array(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError("quant_array(): quantised types are not supported")

    def _scalars_below(self) -> list[Scalar]:
        raise NotImplementedError

    def lazy_grad(self) -> None:
        """Gives a `.grad` to every float field that is placed below here and has none."""
        place_shadows(self._scalars_below(), "grad")

    def lazy_dual(self) -> None:
        """Gives a `.dual` to every float field that is placed below here and has none."""
        place_shadows(self._scalars_below(), "dual")

    def deactivate_all(self) -> None:
        """Does nothing, since the cells of a dense node are always active."""


class SNode(Container, IndexSpace):
    """A dense node of a layout tree, or the leaf that holds one component of a field."""

    def __init__(
        self, tree: Tree, number: int, parent: Container, origin: tuple[int, ...] | None = None
    ) -> None:
        self._tree = tree
        self._number = number
        self._parent = parent
        self._is_leaf = origin is not None
        self._axes: list[tuple[int, int]] = []  # the number and extent of each, for a dense node
        self.shape = tuple(tree.layout.extents(number))
        self._origin = origin or (0,) * len(self.shape)

    def _open(self) -> tuple[Tree, int]:
        if self._is_leaf:
            raise TaichiRuntimeError("nothing can go under a field's own node; use its parent()")
        self._tree.check_open()
        return self._tree, self._number

    def _index_space(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        self._tree.check_alive()
        return self.shape, self._origin

    def _scalars_below(self) -> list[Scalar]:
        self._tree.check_alive()
        return [each for each in self._tree.scalars.members() if self._is_above(each.leaf)]

    def _is_above(self, node: Container | None) -> bool:
        return node is self or (isinstance(node, SNode) and self._is_above(node._parent))

    def _component(self) -> Component:
        allocation = self._tree.allocation()
        offset, levels = self._tree.layout.placement(self._number)
        return Component(allocation, allocation.bytes, offset, tuple(levels))

    def parent(self, n: int = 1) -> Container | None:
        """The node `n` levels up, or None above the root."""
        if n <= 0:
            return self
        if isinstance(self._parent, SNode):
            return self._parent.parent(n - 1)
        return root if n == 1 else None

    def __repr__(self) -> str:
        return f"<ti.SNode {'place' if self._is_leaf else 'dense'}, shape={self.shape}>"


class TreeRoot(Container):
    """Adds to the top of one tree, so that its children share an allocation."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def _open(self) -> tuple[Tree, int]:
        self._tree.check_open()
        return self._tree, 0


class _Root(Container):
    """Holds nothing itself, so each of its children is freed with its own fields."""

    shape = ()

    def _open(self) -> tuple[Tree, int]:
        return TreeRoot(Tree())._open()

    def _scalars_below(self) -> list[Scalar]:
        return [scalar for tree in live_trees() for scalar in tree.scalars.members()]

    def parent(self, n: int = 1) -> Container | None:
        return self if n <= 0 else None

    def __repr__(self) -> str:
        return "ti.root"


root = _Root()
