"""What a tape does with a `grad_replaced` function, and with its hand-written gradient."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from taichi_lite import _core
from taichi_lite._derivatives import ReverseKernel
from taichi_lite._errors import TaichiRuntimeError
from taichi_lite.ad import _foreign
from taichi_lite.ad._buffers import Box, Buffer, Buffers, ForeignBuffer
from taichi_lite.ad._launch import Launch
from taichi_lite.ad._observers import Observer
from taichi_lite.ad._recorder import recording_with

if TYPE_CHECKING:
    from taichi_lite.ad._recording import Recording

_Boxes = dict[Buffer, _core.BoxSet]


def _outside(first: Any, second: Any) -> list[Box]:
    rest = _core.BoxSet(first)
    for box in second.boxes():
        rest.take(box)
    return list(rest.boxes())


class ReplacedCalls:
    """What the calls on one tape share."""

    def __init__(self, buffers: Buffers) -> None:
        self.touched: set[Buffer | None] = set(buffers)  # since the last call
        # For each buffer, what the last call that wrote it has been unable to keep.
        self.dropped: _Boxes = {}
        self._count = 0
        self._needed: dict[Buffer, list[tuple[int, _core.BoxSet]]] = defaultdict(list)

    def note_needs(self) -> int:
        """Notes what the steps so far need, and gives a number for this moment."""
        self._count += 1
        for buffer in self.touched:
            if buffer is not None and buffer.needed is not None:
                self._needed[buffer].append((self._count, _core.BoxSet(buffer.needed)))
        self.touched = set()
        return self._count

    def needed_at(self, moment: int, buffer: Buffer) -> _core.BoxSet:
        notes = self._needed[buffer]
        found = bisect.bisect_right(notes, moment, key=lambda note: note[0])
        return _core.BoxSet(notes[found - 1][1]) if found else _core.BoxSet()


class ReplacedCall(Observer):
    """One call of a `grad_replaced` function.

    Its gradient finds memory as the function left it. The exception saves the memory: what the
    function both writes and reads is not kept from the next such call, and is its own to rebuild.
    """

    _recording: Recording

    def __init__(self, recording: Recording, calls: ReplacedCalls, custom: Any) -> None:
        super().__init__(recording)
        self.calls, self.custom = calls, custom
        self.dropped: _Boxes = {}  # what it has left, and later calls have overwritten
        self.earlier: _Boxes = {}  # the same, for the last calls that wrote its buffers
        self._touched: dict[Buffer, tuple[Any, Any]] = {}  # the boxes read, and those written
        self._foreign_inputs: dict[int, bool] = {}  # by id: whether kernels have only read it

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
            saved = self._recording.history.save_from(buffer.needed, buffer, box)
            if (reused := buffer.left.take(box)) is not None:
                self._recording.history.expect_change(buffer, reused)
                self.earlier[buffer] = self.calls.dropped[buffer]
                self.earlier[buffer].add(reused)
                if saved is not None:
                    self.earlier[buffer].take(saved)
            self._boxes(buffer)[1].add(box)

    def _observe(self, launch: Launch) -> None:
        super()._observe(launch)
        self._recording.factors.note_hand_written(launch)
        name = self.custom.__name__
        for source, target in launch.flows():
            target.is_computed = True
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
            result = self.custom.__wrapped__(*args, **kwargs)
        self.calls.touched.update(self._touched)
        self.moment = self.calls.note_needs()
        self.calls.touched.update(self._touched)
        for buffer, (read, written) in self._touched.items():
            for box in _outside(read, written) + _outside(written, read):
                buffer.needed.add(box)
            for box in written.boxes():
                buffer.left.add(box)
            if written:
                self.dropped[buffer] = self.calls.dropped[buffer] = _core.BoxSet()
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
        observer = _HandWrittenGradient(self._recording, self)
        kwargs = {name: self._as_given(value) for name, value in self._kwargs.items()}
        with recording_with(observer):
            self.custom.grad(*map(self._as_given, self._args), **kwargs)
        observer.undo()


class _HandWrittenGradient(Observer):
    """It may compute things again, in fields whose values earlier steps still need."""

    def __init__(self, recording: Recording, call: ReplacedCall) -> None:
        super().__init__(recording)
        self._call = call
        self._needed: _Boxes = {}
        self._saved: list[Any] = []

    def undo(self) -> None:
        for saved in reversed(self._saved):
            saved.restore()

    def _write(self, buffer: Buffer, box: Box) -> None:
        if buffer.needed is None:
            return
        if buffer not in self._needed:
            self._needed[buffer] = self._call.calls.needed_at(self._call.moment, buffer)
        if (part := self._needed[buffer].take(box)) is not None:
            self._saved.append(_core.SavedBox(buffer.view, part))
        # A reversible step is undone by its gradient, which serves the call before it too.
        for dropped in (self._call.dropped, self._call.earlier):
            if buffer in dropped:
                dropped[buffer].take(box)

    def _read(self, buffer: Buffer, box: Box) -> None:
        if buffer in self._call.dropped and self._call.dropped[buffer].take(box) is not None:
            name = self._call.custom.__name__
            raise TaichiRuntimeError(
                f"the gradient of {name}() needs '{buffer.name}', which a later grad_replaced "
                "function has overwritten. A tape does not keep what such a function both writes "
                "and reads; compute it again in the gradient, or give it an axis for time"
            )

    def __call__(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        if isinstance(derived := function._kernel, ReverseKernel):
            self._check_gradient(self._recording.launches.read(derived._primal, args, kwargs))
        return super().__call__(function, args, kwargs)

    def _check_gradient(self, launch: Launch) -> None:
        """A kernel's `.grad` knows only the gradients that were declared, and memory as it is."""
        for source, target in launch.flows():
            if source.is_lost_by_hand and target.is_declared:
                raise launch.refusal(source, target)
        if not any(map(self._call.dropped.get, launch.buffers)):
            return
        varied = [(k, each) for k, each in enumerate(launch.buffers) if launch.is_varied(k)]
        roles = tuple((k, "grad") for k, each in varied if each.is_declared)
        needs = launch.analysis.reverse_plan(roles, frozenset()).needs
        for number, box in needs.boxes(launch.call, launch.read):
            self._read(launch.buffers[number], box)
