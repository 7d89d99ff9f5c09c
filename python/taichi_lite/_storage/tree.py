"""The memory behind a layout tree, from its allocation to its end."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from typing import NamedTuple

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._base.registry import Registry
from taichi_lite._base.scope import require_python_scope
from taichi_lite._runtime.runtime import Resource
from taichi_lite._storage.grid import unrecorded, watchers
from taichi_lite._storage.scalar import Scalar


class NodeRecord(NamedTuple):
    """What the memory profiler shows of a node. The node itself would keep its tree alive."""

    number: int
    parent: int
    kind: str
    extents: tuple[int, ...]  # of one container


# The trees that were loaded from pickles, and belong to no runtime yet.
_unused: Registry[Tree] = Registry()
first_use = threading.RLock()  # held while what was loaded moves into a runtime's memory
# A pool's thread may be loading a result while another forks a worker.
os.register_at_fork(
    before=first_use.acquire, after_in_parent=first_use.release, after_in_child=first_use.release
)


class Tree:
    """One child of a root with all below it, in an allocation of its own.

    The memory is allocated at first use, which fixes the layout, and freed with the last field.
    One that is loaded from a pickle also chooses its runtime only then, since a worker gets its
    arguments before it can call `ti.init`.
    """

    def __init__(self, *, is_loaded: bool = False) -> None:
        self.layout = _core.Layout()
        self.fields: Registry[Resource] = Registry()
        self.scalars: Registry[Scalar] = Registry()
        self.roles: set[str | None] = set()  # of all the scalars ever placed here
        self.mirrors: list[Tree] = []  # hold the derivatives that were placed automatically
        self.nodes: list[NodeRecord] = []
        self.is_sealed = False
        self._end: str | None = None
        # At most one entry. `setdefault` lets threads race to allocate without a lock.
        self._memory: dict[None, _core.Allocation] = {}
        # Likewise, with its handle and its columns, which stay the same objects while it lives.
        self._sparse: dict[None, tuple[_core.SparseTree, list[_core.Allocation]]] = {}
        # What fills its memory, for as long as it is loaded and unused.
        self._fillers: list[Callable[[Tree], None]] | None = [] if is_loaded else None
        self._is_filling = False
        if is_loaded:
            _unused.add(self)
        else:
            self._join_runtime()

    def _join_runtime(self) -> None:
        self.runtime = _runtime.current()
        self.runtime.storage.add(self)

    def on_first_use(self, fill: Callable[[Tree], None]) -> None:
        with first_use:
            if self._fillers is None:
                fill(self)
            else:
                self._fillers.append(fill)

    def _begin_use(self) -> None:
        with first_use:
            if self._fillers is None or self._is_filling:
                return
            self._join_runtime()
            self._is_filling = True
            try:
                for fill in self._fillers:
                    fill(self)
            finally:
                self._is_filling = False
            self._fillers = None
            _unused.discard(self)

    def check_alive(self) -> None:
        """Every use starts here."""
        if self._fillers is not None:
            self._begin_use()
        if self._end == "destroyed":
            raise TaichiRuntimeError("this field's tree has been destroyed")
        if self._end == "reset":
            raise _runtime.stale("field")

    def check_open(self) -> None:
        require_python_scope("adding to a layout")
        self.check_alive()
        if self.is_sealed:
            raise TaichiRuntimeError(
                "this layout is fixed, since it is finalized or a field in it has been used; "
                "start a new one from ti.root"
            )

    def allocation(self) -> _core.Allocation:
        self.check_alive()
        if not self._memory:
            if any(node.kind != "dense" for node in self.nodes):
                sparse = _core.SparseTree(self.runtime.core, self.layout)
                self._sparse.setdefault(None, (sparse, sparse.allocations()))
            self._memory.setdefault(None, self.runtime.core.allocate(self.layout.bytes()))
            self.is_sealed = True
        return self._memory[None]

    def allocated(self) -> _core.Allocation | None:
        return self._memory.get(None)

    def sparse(self) -> _core.SparseTree:
        """The memory of the pointer, bitmasked and dynamic nodes, of which it has at least one."""
        self.allocation()
        return self._sparse[None][0]

    def allocated_sparse(self) -> _core.SparseTree | None:
        return self._sparse[None][0] if self._sparse else None

    def column(self, number: int) -> _core.Allocation:
        return self._sparse[None][1][1 + number]

    def extend_sparse(self) -> None:
        """Gives memory to leaves that were added below sparse nodes after the tree's first use."""
        for sparse, allocations in list(self._sparse.values()):
            sparse.extend(self.layout)
            self._sparse[None] = sparse, sparse.allocations()
            self._forget(allocations[0])  # such kernels would not zero the new leaves

    def deactivate_all(self, number: int = 0) -> None:
        """Deactivates the cells of the sparse nodes at and below one node of the layout."""
        require_python_scope("deactivate_all() of a root")
        self.check_alive()
        if (sparse := self.allocated_sparse()) is None:
            return
        for watcher in watchers():
            watcher.before_tree_change(sparse)
        perform = functools.partial(sparse.deactivate_all, sparse.node_of(number))
        if (recorder := _core.interceptor()) is None:
            perform()
        else:
            unrecorded(recorder.deactivate, sparse, perform)

    def _forget(self, allocation: _core.Allocation) -> None:
        for kernel in self.runtime.kernels.members():
            kernel._forget(allocation)

    def destroy(self) -> None:
        for mirror in self.mirrors:
            mirror.destroy()
        handles = [allocations[0] for _, allocations in self._sparse.values()]
        for allocation in [*self._memory.values(), *handles]:
            self._forget(allocation)
        self._release("destroyed")

    def _release(self, end: str = "reset") -> None:
        self._end, self._fillers = self._end or end, None
        self._memory.clear()
        self._sparse.clear()
        for field in self.fields.members():
            field._release()


def live_trees() -> list[Tree]:
    for tree in _unused.members():
        tree._begin_use()
    members = _runtime.current().storage.members()
    return [each for each in members if isinstance(each, Tree) and each._end is None]
