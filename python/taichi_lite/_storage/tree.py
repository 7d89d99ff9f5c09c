"""The memory behind a layout tree, from its allocation to its end."""

from __future__ import annotations

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._base.registry import Registry
from taichi_lite._base.scope import require_python_scope
from taichi_lite._runtime.runtime import Resource
from taichi_lite._storage.scalar import Scalar


class Tree:
    """One child of a root with all below it, in an allocation of its own.

    The memory is allocated at first use, which fixes the layout, and freed with the last field.
    """

    def __init__(self) -> None:
        self.runtime = _runtime.current()
        self.layout = _core.Layout()
        self.fields: Registry[Resource] = Registry()
        self.scalars: Registry[Scalar] = Registry()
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
        require_python_scope("dense() or place()")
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


def live_trees() -> list[Tree]:
    members = _runtime.current().storage.members()
    return [each for each in members if isinstance(each, Tree) and each._end is None]
