"""`ti.FieldsBuilder`: layout trees whose memory the program frees itself."""

from __future__ import annotations

from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._base.registry import Registry
from taichi_lite._storage.scalar import Scalar
from taichi_lite._storage.snode import Container, root
from taichi_lite._storage.tree import Tree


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
        self._every_tree: Registry[Tree] = Registry()  # after `finalize` too
        self.finalized = False

    def _check_not_finalized(self) -> None:
        if self.finalized:
            raise TaichiRuntimeError("this FieldsBuilder is finalized")

    def _open(self) -> tuple[Tree, int]:
        self._check_not_finalized()
        tree, number = root._open()
        self._trees.append(tree)
        self._every_tree.add(tree)
        return tree, number

    def _scalars_below(self) -> list[Scalar]:
        self._check_not_finalized()
        return [scalar for tree in self._trees for scalar in tree.scalars.members()]

    def deactivate_all(self) -> None:
        for tree in self._every_tree.members():
            tree.deactivate_all()

    def finalize(self, raise_warning: bool = True) -> SNodeTree:
        """Fixes the layout and allocates it."""
        self._check_not_finalized()
        for tree in self._trees:
            tree.allocation()
        self.finalized = True
        # Each node refers to its parent, so keeping the trees here would tie their lives together.
        trees, self._trees = self._trees, []
        return SNodeTree(trees)
