"""Watches the functions that a tape does not differentiate itself, for what they read and write."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from taichi_lite import _core, _runtime
from taichi_lite._derivatives import DerivedKernel
from taichi_lite._errors import TaichiRuntimeError
from taichi_lite._grid import Grid
from taichi_lite._kernel import Kernel
from taichi_lite.ad import _foreign
from taichi_lite.ad._buffers import Box, Buffer, ForeignBuffer, box_of, grids_in
from taichi_lite.ad._launch import Launch
from taichi_lite.ad._recorder import Recorder, recording_with
from taichi_lite.aot._load import SavedKernel

if TYPE_CHECKING:
    from taichi_lite.ad._recording import Recording


class Observer(Recorder):
    """As it stands, it serves `no_grad`: it only saves what the function is about to destroy."""

    def __init__(self, recording: Recording, checker: Recorder | None = None) -> None:
        self._recording = recording
        self._checker = checker or Recorder()
        self._outer = recording.outer or Recorder()

    def _read(self, buffer: Buffer, box: Box) -> None:
        pass

    def _write(self, buffer: Buffer, box: Box) -> None:
        self._recording.history.overwrite(buffer, box)

    def _observe(self, launch: Launch) -> None:
        for number, box in launch.analysis.writes.boxes(launch.call, launch.read):
            if launch.buffers[number] is not None:
                self._write(launch.buffers[number], box)

    def before_launch(self, kernel: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        self._outer.before_launch(kernel, args, kwargs)
        if isinstance(kernel, SavedKernel):
            # Its code is closed to us, so it may write anything.
            for buffer in self._recording.buffers:
                self._write(buffer, buffer.whole())
        elif not isinstance(kernel, DerivedKernel) and kernel._runtime is _runtime.current:
            self._observe(self._recording.launches.read(kernel, args, kwargs))

    def __call__(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        self.before_launch(function._kernel, args, kwargs)
        return self._checker(function, args, kwargs)

    def note_read(self, grid: Grid, indices: tuple[int, ...] | None) -> None:
        self._outer.note_read(grid, indices)
        buffer = self._recording.buffers.of(grid)
        self._read(buffer, box_of(buffer, indices))

    def before_write(self, grid: Grid, indices: tuple[int, ...] | None) -> None:
        self._outer.before_write(grid, indices)
        buffer = self._recording.buffers.of(grid)
        self._write(buffer, box_of(buffer, indices))

    def note_export(self, grid: Grid) -> None:
        self._recording.buffers.changes += 1
        self.before_write(grid, None)

    def note_overwrite(self, grid: Grid, source: Grid | None) -> None:
        self._checker.note_overwrite(grid, source)

    def note_element_write(self, grid: Grid, key: Any, component: int | None) -> None:
        self._checker.note_element_write(grid, key, component)

    def note_opaque_use(self, value: Any, user: str) -> None:
        for grid in grids_in(value):
            self.before_write(grid, None)


def _outside(first: Any, second: Any) -> list[Box]:
    rest = _core.BoxSet(first)
    for box in second.boxes():
        rest.take(box)
    return list(rest.boxes())


class ReplacedCall(Observer):
    """One call of a `grad_replaced` function.

    Its gradient finds memory as the function left it. The exception saves the memory: what the
    function both writes and reads is not kept from the next such call, and is its own to rebuild.
    """

    def __init__(self, recording: Recording, custom: Any) -> None:
        super().__init__(recording)
        self._custom = custom
        self._touched: dict[Buffer, tuple[Any, Any]] = {}  # the boxes read, and those written
        self._foreign_inputs: dict[int, bool] = {}  # by id: whether kernels have only read it
        self._needed_before: dict[Buffer, Any] = {}

    def _boxes(self, buffer: Buffer) -> tuple[Any, Any]:
        if buffer not in self._touched:
            self._touched[buffer] = _core.BoxSet(), _core.BoxSet()
        return self._touched[buffer]

    def _read(self, buffer: Buffer, box: Box) -> None:
        if isinstance(buffer, ForeignBuffer):
            self._foreign_inputs.setdefault(id(buffer.array), _foreign.can_copy(buffer.array))
        elif buffer.needed is not None:
            self._boxes(buffer)[0].add(box)

    def _write(self, buffer: Buffer, box: Box) -> None:
        if isinstance(buffer, ForeignBuffer):
            self._foreign_inputs[id(buffer.array)] = False
        elif buffer.needed is not None:
            self._recording.history.save_from(buffer.needed, buffer, box)
            if (reused := buffer.left.take(box)) is not None:
                self._recording.history.expect_change(buffer, reused)
            self._boxes(buffer)[1].add(box)

    def _observe(self, launch: Launch) -> None:
        super()._observe(launch)
        for number, box in launch.analysis.reads.boxes(launch.call, launch.read):
            if launch.buffers[number] is not None:
                self._read(launch.buffers[number], box)
        self._recording.factors.note_hand_written(launch)
        name = self._custom.__name__
        for source, target in launch.flows():
            if not source.is_declared and not source.is_lost_by_hand:
                raise TaichiRuntimeError(
                    f"a derivative flows through '{source.name}' into {name}(), whose gradient is "
                    "written by hand; declare it with needs_grad=True, or with needs_grad=False to "
                    "make it a constant"
                )
            if not target.is_declared and not target.is_lost_by_hand:
                reason = (
                    f"{name}(), whose gradient is written by hand, wrote '{target.name}', which "
                    "has no .grad; declare that with needs_grad=True, or with needs_grad=False to "
                    "make it a constant"
                )
                self._recording.buffers.lose(target, reason, by_hand=True)

    def run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        recording = self._recording
        with recording_with(self):
            result = self._custom.__wrapped__(*args, **kwargs)
        self._needed_before = {
            buffer: _core.BoxSet(buffer.needed) for buffer in recording.buffers if buffer.needed
        }
        for buffer, (read, written) in self._touched.items():
            for box in _outside(read, written) + _outside(written, read):
                buffer.needed.add(box)
            for box in written.boxes():
                buffer.left.add(box)
        self._touched = {}
        self._args, self._kwargs = args, kwargs
        self._kept = {
            id(value): recording.copies.keep(value, ())
            for value in (*args, *kwargs.values())
            if self._foreign_inputs.get(id(value))
        }
        return result

    def _as_given(self, value: Any) -> Any:
        part = self._kept.get(id(value))
        return value if part is None or part.is_current() else self._recording.copies.stand_in(part)

    def backward(self) -> None:
        observer = _HandWrittenGradient(self._recording, self._needed_before)
        kwargs = {name: self._as_given(value) for name, value in self._kwargs.items()}
        with recording_with(observer):
            self._custom.grad(*map(self._as_given, self._args), **kwargs)
        observer.undo()


class _HandWrittenGradient(Observer):
    """It may compute things again, in fields whose values earlier steps still need."""

    def __init__(self, recording: Recording, needed: dict[Buffer, Any]) -> None:
        super().__init__(recording)
        self._needed = needed
        self._saved: list[Any] = []

    def undo(self) -> None:
        for saved in reversed(self._saved):
            saved.restore()

    def _write(self, buffer: Buffer, box: Box) -> None:
        if buffer in self._needed and (part := self._needed[buffer].take(box)) is not None:
            self._saved.append(_core.SavedBox(buffer.view, part))

    def __call__(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        if isinstance(derived := function._kernel, DerivedKernel):
            self._check_flows(derived._primal, args, kwargs)
        return super().__call__(function, args, kwargs)

    def _check_flows(
        self, kernel: Kernel, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> None:
        """A kernel's `.grad` knows only the gradients that were declared."""
        launch = self._recording.launches.read(kernel, args, kwargs)
        for source, target in launch.flows():
            if source.is_lost_by_hand and target.is_declared:
                raise launch.refusal(source, target)
