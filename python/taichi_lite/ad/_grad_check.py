"""`grad_check`: compares a tape's gradients with central differences of its loss."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._base.dtypes import f64
from taichi_lite._base.errors import TaichiAssertionError, TaichiRuntimeError
from taichi_lite._interop import pytorch
from taichi_lite._storage.grid import Grid
from taichi_lite._storage.ndarray import Ndarray
from taichi_lite._storage.tree import live_trees
from taichi_lite.ad import _values
from taichi_lite.ad._clearing import bytes_of
from taichi_lite.ad._trees import saved_tree, sparse_scalars

_STEPS = 1e-3, 1e-4, 1e-5, 1e-6, 1e-7  # one of them has to agree
_TOLERANCE = 1e-5


class _Snapshot:
    """The contents of every field and ndarray, and of the other arrays that it is shown."""

    def __init__(self) -> None:
        self._fields: list[tuple[_core.FieldView, NDArray[Any]]] = []
        self._sparse: list[Any] = []
        for tree in live_trees():
            if tree.roles:
                view = bytes_of(tree.allocation())
                self._fields.append((view, np.empty(tree.allocation().bytes, np.uint8)))
                view.copy_to_host(self._fields[-1][1])
            if (sparse := tree.allocated_sparse()) is not None:
                self._sparse += saved_tree(sparse, sparse_scalars(tree))
        self.arrays: dict[int, tuple[Any, NDArray[Any]]] = {}
        self.add(_runtime.current().storage.members())

    def add(self, values: Iterable[Any]) -> None:
        for value in values:
            is_writable = isinstance(value, np.ndarray) and value.flags.writeable
            is_array = is_writable or isinstance(value, Ndarray) or pytorch.is_tensor(value)
            if is_array and id(value) not in self.arrays:
                self.arrays[id(value)] = value, _values.read(value)

    def restore(self) -> None:
        for view, saved in self._fields:
            view.copy_from_host(saved)
        for each in self._sparse:
            each.restore()
        # Of two views of the same memory, the one that was seen first has the older contents.
        for value, saved in reversed(self.arrays.values()):
            _values.write(value, saved)


class _Input:
    """Of a sparse field, only the cells that are active on entry count."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._gradient = _values.required_shadow(value, "grad", "an entry of grad_check")
        self._active = _values.active_scalars(value)
        self._earlier = self._read(self._gradient)

    def _read(self, value: Any) -> NDArray[Any]:
        if self._active is None:
            return _values.read(value)
        return _core.read_scalars(value._host_view(), self._active)

    def gradient(self) -> NDArray[Any]:
        """What the tape has added."""
        return np.asarray(self._read(self._gradient) - self._earlier)

    def move(self, distance: NDArray[Any]) -> None:
        moved = self._read(self.value) + distance
        if self._active is None:
            _values.write(self.value, moved)
        else:
            _core.write_scalars(self.value._host_view(), self._active, moved)


def _is_f64(value: Any) -> bool:
    return (
        value.dtype is f64 if isinstance(value, Grid) else _values.read(value).dtype == np.float64
    )


class GradientCheck:
    """Made before the tape's first call. It leaves all memory as the backward pass left it."""

    def __init__(self, loss: Any, inputs: Sequence[Any]) -> None:
        self._loss = loss
        self._inputs = list(map(_Input, inputs))
        if not all(map(_is_f64, (loss, *inputs))):
            raise TaichiRuntimeError("grad_check needs a loss and inputs of type ti.f64")
        self.start = _Snapshot()
        self.start.add([loss, *inputs])

    def run(self, replay: Callable[[], None]) -> None:
        end = _Snapshot()
        end.add(value for value, _ in self.start.arrays.values())
        found = [each.gradient() for each in self._inputs]
        try:
            for number, each in enumerate(self._inputs):
                self._compare(number, each, found[number], replay)
        finally:
            end.restore()

    def _compare(
        self, number: int, moved: _Input, gradient: NDArray[Any], replay: Callable[[], None]
    ) -> None:
        direction = np.random.default_rng(number).uniform(0.5, 1.5, gradient.shape)
        direction *= np.where(gradient < 0, -1, 1)  # so that errors cannot hide in a small sum

        def loss_at(step: float) -> float:
            self.start.restore()
            moved.move(step * direction)
            replay()
            return float(_values.read(self._loss).item())

        slope = float(np.sum(gradient * direction))
        estimates = []
        for step in _STEPS:
            above, below = loss_at(step), loss_at(-step)
            estimates.append((above - below) / (2 * step))
            rounding = 4 * np.spacing(max(abs(above), abs(below))) / step
            if abs(estimates[-1] - slope) <= _TOLERANCE * abs(slope) + rounding:
                return
        raise TaichiAssertionError(
            f"the gradient of grad_check[{number}] gives the slope {slope:.9g} in a random "
            f"direction, but differences of the loss give {np.median(estimates):.9g}"
        )
