"""`grad_check`: compares a tape's gradients with central differences of its loss."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiAssertionError, TaichiRuntimeError
from taichi_lite._interop import pytorch
from taichi_lite._storage.ndarray import Ndarray
from taichi_lite._storage.tree import live_trees
from taichi_lite.ad import _values
from taichi_lite.ad._clearing import bytes_of

_STEPS = 1e-3, 1e-4, 1e-5, 1e-6, 1e-7  # one of them has to agree
_TOLERANCE = 1e-5


class _Snapshot:
    """The contents of every field and ndarray, and of the other arrays that it is shown."""

    def __init__(self) -> None:
        self._fields: list[tuple[_core.FieldView, NDArray[Any]]] = []
        for tree in live_trees():
            if tree.roles:
                view = bytes_of(tree.allocation())
                self._fields.append((view, np.empty(tree.allocation().bytes, np.uint8)))
                view.copy_to_host(self._fields[-1][1])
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
        # Of two views of the same memory, the one that was seen first has the older contents.
        for value, saved in reversed(self.arrays.values()):
            _values.write(value, saved)


class GradientCheck:
    """Made before the tape's first call. It leaves all memory as the backward pass left it."""

    def __init__(self, loss: Any, inputs: Sequence[Any]) -> None:
        self._loss = loss
        self._inputs = [
            (each, _values.required_shadow(each, "grad", "an entry of grad_check"))
            for each in inputs
        ]
        if any(_values.read(each).dtype != np.float64 for each in (loss, *inputs)):
            raise TaichiRuntimeError("grad_check needs a loss and inputs of type ti.f64")
        self._earlier = [_values.read(gradient) for _, gradient in self._inputs]
        self.start = _Snapshot()
        self.start.add([loss, *inputs])

    def run(self, replay: Callable[[], None]) -> None:
        end = _Snapshot()
        end.add(value for value, _ in self.start.arrays.values())
        found = [_values.read(gradient) for _, gradient in self._inputs]
        try:
            for number, (value, _) in enumerate(self._inputs):
                self._compare(number, value, found[number] - self._earlier[number], replay)
        finally:
            end.restore()

    def _compare(
        self, number: int, value: Any, gradient: NDArray[Any], replay: Callable[[], None]
    ) -> None:
        direction = np.random.default_rng(number).uniform(0.5, 1.5, gradient.shape)
        direction *= np.where(gradient < 0, -1, 1)  # so that errors cannot hide in a small sum

        def loss_at(step: float) -> float:
            self.start.restore()
            _values.write(value, _values.read(value) + step * direction)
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
