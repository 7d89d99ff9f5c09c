"""Layout trees: `ti.root`, its dense nodes, and `ti.FieldsBuilder`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

from taichi_lite import _core, _runtime
from taichi_lite._dtypes import DataType
from taichi_lite._errors import TaichiCompilationError, TaichiRuntimeError
from taichi_lite._grid import as_integers
from taichi_lite._tracing import Component, IndexSpace


class Axis(NamedTuple):
    number: int


def axes(*numbers: int) -> list[Axis]:
    """The axes with these numbers; `ti.axes(0, 2)` is `ti.ik`."""
    return [Axis(number) for number in numbers]


class Tree:
    """One child of a root with all below it, in an allocation of its own.

    The memory is allocated at first use, which fixes the layout, and freed with the last field.
    """

    def __init__(self) -> None:
        self.runtime = _runtime.current()
        self.layout = _core.Layout()
        self.fields: _runtime.Registry[_runtime.Resource] = _runtime.Registry()
        self.scalars: _runtime.Registry[Scalar] = _runtime.Registry()
        self.roles: set[str | None] = set()  # of all the scalars ever placed here
        self.mirrors: list[Tree] = []  # hold the derivatives that were placed automatically
        self.is_sealed = False
        self._end: str | None = None
        # At most one entry. `setdefault` lets threads race to allocate without a lock.
        self._memory: dict[None, _core.Allocation] = {}
        self.runtime.storage.add(self)

    def check_alive(self) -> None:
        if self._end == "destroyed":
            raise TaichiRuntimeError("this field's tree has been destroyed")
        if self._end == "reset":
            raise _runtime.stale("field")

    def check_open(self) -> None:
        _runtime.require_python_scope("dense() or place()")
        self.check_alive()
        if self.is_sealed:
            raise TaichiRuntimeError(
                "this layout is fixed, since it is finalized or a field in it has been used; "
                "start a new one from ti.root"
            )

    def allocation(self) -> _core.Allocation:
        self.check_alive()
        if not self._memory:
            self._memory.setdefault(None, self.runtime.core.allocate(self.layout.bytes()))
            self.is_sealed = True
        return self._memory[None]

    def allocated(self) -> _core.Allocation | None:
        return self._memory.get(None)

    def destroy(self) -> None:
        for mirror in self.mirrors:
            mirror.destroy()
        for allocation in list(self._memory.values()):
            for kernel in self.runtime.kernels.members():
                kernel._forget(allocation)
        self._release("destroyed")

    def _release(self, end: str = "reset") -> None:
        self._end = self._end or end
        self._memory.clear()
        for field in self.fields.members():
            field._release()


class Placed:
    """The base of what `place` accepts."""

    def _scalars(self) -> Iterator[Scalar]:
        raise NotImplementedError


class Scalar(Placed):
    """One component of a field's elements, which is placed once."""

    def __init__(self, dtype: DataType, role: str | None = None) -> None:
        self.dtype = dtype
        self.role = role  # "grad" or "dual" for the derivative of another scalar
        self.leaf: SNode | None = None
        # Kernels that were derived while it had no place, and are out of date once it has one.
        self.waiting: _runtime.Registry[_runtime.Resource] | None = None
        self.constant_in: frozenset[str] = frozenset()  # see `declared_roles`
        self._shadows: dict[str, Scalar] = {}

    def _scalars(self) -> Iterator[Scalar]:
        yield self

    def shadow(self, role: str) -> Scalar | None:
        """Its gradient or dual, placed or not. Integers and derivatives have none."""
        if self.role is not None or not self.dtype.is_float:
            return None
        return self._shadows.get(role) or self._shadows.setdefault(role, Scalar(self.dtype, role))

    def may_borrow(self, role: str) -> bool:
        """Whether a tape or forward mode gives it a derivative, if one flows into it."""
        return self.role is None and self.dtype.is_float and role not in self.constant_in


def live_trees() -> list[Tree]:
    members = _runtime.current().storage.members()
    return [each for each in members if isinstance(each, Tree) and each._end is None]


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
    _runtime.require_python_scope(f"lazy_{role}()")
    copies: dict[object, Container] = {}
    placed = [(scalar.leaf, scalar.shadow(role)) for scalar in scalars if scalar.leaf is not None]
    for leaf, shadow in sorted(placed, key=lambda pair: pair[0]._number):
        if shadow is not None and shadow.leaf is None:
            _copy_of(leaf._parent, leaf._tree, copies).place(shadow, offset=leaf._origin)


def _scalars_to_place(fields: Sequence[Any]) -> Iterator[Scalar]:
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

    def dense(self, axes: Sequence[Axis], dimensions: Any) -> SNode:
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

    def place(self, *args: Any, offset: Any = None) -> Any:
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

    def pointer(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("pointer(): sparse SNodes are not supported")

    def bitmasked(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("bitmasked(): sparse SNodes are not supported")

    def dynamic(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("dynamic(): sparse SNodes are not supported")

    def quant_array(self, *args: Any, **kwargs: Any) -> NoReturn:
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

    def parent(self, n: int = 1) -> Any:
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

    def parent(self, n: int = 1) -> Any:
        return self if n <= 0 else None

    def __repr__(self) -> str:
        return "ti.root"


root = _Root()


class SNodeTree:
    """The finished layout of a `ti.FieldsBuilder`."""

    def __init__(self, trees: list[Tree]) -> None:
        self._trees: list[Tree] | None = trees

    def destroy(self) -> None:
        """Frees the memory now. Using one of its fields afterwards raises an error."""
        if self._trees is None:
            raise TaichiRuntimeError("this tree has been destroyed already")
        trees, self._trees = self._trees, None
        for tree in trees:
            tree.destroy()


class FieldsBuilder(Container):
    """A root whose fields can be freed together."""

    def __init__(self) -> None:
        self._trees: list[Tree] = []
        self.finalized = False

    def _check_not_finalized(self) -> None:
        if self.finalized:
            raise TaichiRuntimeError("this FieldsBuilder is finalized")

    def _open(self) -> tuple[Tree, int]:
        self._check_not_finalized()
        tree, number = root._open()
        self._trees.append(tree)
        return tree, number

    def _scalars_below(self) -> list[Scalar]:
        self._check_not_finalized()
        return [scalar for tree in self._trees for scalar in tree.scalars.members()]

    def finalize(self, raise_warning: bool = True) -> SNodeTree:
        """Fixes the layout and allocates it."""
        self._check_not_finalized()
        for tree in self._trees:
            tree.allocation()
        self.finalized = True
        # Each node refers to its parent, so keeping the trees here would tie their lives together.
        trees, self._trees = self._trees, []
        return SNodeTree(trees)
