"""Zeroes the gradients or duals of all fields."""

from __future__ import annotations

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._base.dtypes import u8
from taichi_lite._base.scope import require_python_scope
from taichi_lite._storage.description import Component
from taichi_lite._storage.grid import watchers
from taichi_lite._storage.tree import live_trees
from taichi_lite.ad._trees import scalar_view


def bytes_of(allocation: _core.Allocation) -> _core.FieldView:
    size = allocation.bytes
    whole = Component(allocation, size, 0, ((0, 1, size, 1),))
    return _core.FieldView(_runtime.current().core, u8.code, (), (size,), (0,), [whole])


def clear_fields(role: str) -> None:
    for watcher in watchers():
        watcher.before_clearing(role)
    for tree in live_trees():
        allocation = tree.allocated()
        if allocation is None or role not in tree.roles:
            continue
        if len(tree.roles) == 1 and tree.allocated_sparse() is None:
            bytes_of(allocation).fill([0])
            continue
        for scalar in tree.scalars.members():
            if scalar.role == role:
                scalar_view(scalar).fill([0])


def clear_all_gradients() -> None:
    """Sets the `.grad` of every field to zero. Those of ndarrays and tensors stay as they are."""
    require_python_scope("ti.ad.clear_all_gradients()")
    clear_fields("grad")
