"""What a tape does with a `grad_replaced` function, and with its hand-written gradient."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._kernels.derivatives import ReverseKernel
from taichi_lite._storage.grid import Grid
from taichi_lite._values.matrix import Matrix, matrix_of
from taichi_lite.ad import _foreign
from taichi_lite.ad._buffers import Box, Buffer, Buffers, ForeignBuffer, TextureBuffer, saved_box
from taichi_lite.ad._dependence import Level
from taichi_lite.ad._launch import Launch
from taichi_lite.ad._observers import Observer
from taichi_lite.ad._recorder import recording_with
from taichi_lite.ad._trees import TreeRecord

if TYPE_CHECKING:
    from taichi_lite.ad._recording import Recording

_Boxes = dict[Buffer, _core.BoxSet]


def _outside(first: Any, second: Any) -> list[Box]:
    rest = _core.BoxSet(first)
    for box in second.boxes():
        rest.take(box)
    return list(rest.boxes())


def _unchanging(value: Any) -> Any:
    return matrix_of(np.array(value.entries)) if isinstance(value, Matrix) else value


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
        # What was active before it, in each tree that it changes, and once it had cleared that.
        self.activity: dict[TreeRecord, list[_core.SavedActivity]] = {}
        self._has_just_deactivated: dict[TreeRecord, bool] = {}
        self._touched: dict[Buffer, tuple[Any, Any]] = {}  # the boxes read, and those written
        self._foreign_inputs: dict[int, Any] = {}  # by id, the arrays that kernels have only read
        self._own_factors: set[object] = set()
        self._reads_derivatives = False
        self._has_copied = False  # Python has read values with derivatives
        self._loaded: set[Buffer] = set()  # with what it may have computed from those

    def _boxes(self, buffer: Buffer) -> tuple[Any, Any]:
        if buffer not in self._touched:
            self._touched[buffer] = _core.BoxSet(), _core.BoxSet()
        return self._touched[buffer]

    def _read(self, buffer: Buffer, box: Box) -> None:
        self._reads_derivatives = self._reads_derivatives or buffer.is_varied
        if isinstance(buffer, ForeignBuffer):
            array = buffer.array if _foreign.can_copy(buffer.array) else None
            self._foreign_inputs.setdefault(id(buffer.array), array)
        elif buffer.needed is not None:
            self._boxes(buffer)[0].add(box)

    def _write(self, buffer: Buffer, box: Box) -> None:
        if isinstance(buffer, ForeignBuffer):
            self._foreign_inputs[id(buffer.array)] = None
        elif buffer.needed is not None:
            saved = self._recording.history.save_from(buffer.needed, buffer, box)
            if (reused := buffer.left.take(box)) is not None:
                self._recording.history.expect_change(buffer, reused)
                self.earlier[buffer] = self.calls.dropped[buffer]
                self.earlier[buffer].add(reused)
                if saved is not None:
                    self.earlier[buffer].take(saved)
            self._boxes(buffer)[1].add(box)

    def _change_activity(self, tree: TreeRecord, *, deactivates: bool) -> None:
        """Cells that it deactivates before any read have no gradient, whatever its own leaves."""
        is_read = any(read and tree.sparse in b.trees for b, (read, _) in self._touched.items())
        tree.expect_change(deactivates=deactivates)
        if tree not in self.activity or (self._has_just_deactivated[tree] and not is_read):
            self.activity.setdefault(tree, []).append(tree.save_activity())
        self._has_just_deactivated[tree] = deactivates

    def _observe(self, launch: Launch) -> None:
        super()._observe(launch)
        launch.note_use()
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
                self._lose(target)

    def _lose(self, target: Buffer) -> None:
        remedy = (
            "to make it a constant, write it in a function that is decorated with ti.ad.no_grad"
            if isinstance(target, TextureBuffer)
            else "declare that with needs_grad=True, or with needs_grad=False to make it a constant"
        )
        reason = (
            f"{self.custom.__name__}(), whose gradient is written by hand, wrote "
            f"{target.noun}'{target.name}', which has no .grad; {remedy}"
        )
        self._recording.buffers.lose(target, reason, by_hand=True)

    def note_read(self, grid: Grid, indices: tuple[int, ...] | None) -> None:
        super().note_read(grid, indices)
        self._has_copied = self._has_copied or self._recording.buffers.of(grid).is_varied

    def note_overwrite(self, grid: Grid, kind: str, given: Any) -> None:
        buffers = self._recording.buffers
        is_copy = kind == "copy" and buffers.of(given).is_varied
        if is_copy or (kind == "load" and self._has_copied):
            self._loaded.add(buffers.of(grid))

    def _run(self, launch: Launch, run_primal: Callable[[], Any]) -> Any:
        accompanied = self._recording.factors.accompany_hand_written(launch, self._own_factors)
        return run_primal() if accompanied is None else accompanied[0](*accompanied[1])

    def run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        recording = self._recording
        with recording_with(self):
            result = self.custom.__wrapped__(*args, **kwargs)
        for buffer in self._loaded:
            # One that the function reads itself is rather an input, such as an action.
            if buffer.can_borrow and not buffer.is_declared and not self._boxes(buffer)[0]:
                self._lose(buffer)
        for tree in recording.buffers.trees.known.values():
            tree.is_needed = True
        self.calls.touched.update(self._touched)
        self.moment = self.calls.note_needs()
        self.calls.touched.update(self._touched)  # again, for the needs that are added below
        for buffer, (read, written) in self._touched.items():
            for box in _outside(read, written) + _outside(written, read):
                buffer.needed.add(box)
            for box in written.boxes():
                buffer.left.add(box)
            if written:
                self.dropped[buffer] = self.calls.dropped[buffer] = _core.BoxSet()
        self._touched = {}
        self._args = list(map(_unchanging, args))
        self._kwargs = {name: _unchanging(value) for name, value in kwargs.items()}
        inputs = {key: each for key, each in self._foreign_inputs.items() if each is not None}
        self._kept = {key: recording.copies.keep(array, ()) for key, array in inputs.items()}
        if self._reads_derivatives and result is not None and not isinstance(result, int):
            recording.numbers.lost.mark(Level.LOST)  # the gradient is told nothing of its result
        return result

    def _as_given(self, value: Any) -> Any:
        part = self._kept.get(id(value))
        return value if part is None or part.is_current() else self._recording.copies.stand_in(part)

    def backward(self) -> None:
        observer = _HandWrittenGradient(self._recording, self)
        kwargs = {name: self._as_given(value) for name, value in self._kwargs.items()}
        given = set(map(id, (*self._args, *self._kwargs.values())))
        # Those that are no arguments cannot have stand-ins, so they get their old values in place.
        changed = [p for key, p in self._kept.items() if key not in given and not p.is_current()]
        present = [_foreign.Part.of(part.array, ()) for part in changed]
        try:
            for part in changed:
                part.restore()
            with recording_with(observer):
                self.custom.grad(*map(self._as_given, self._args), **kwargs)
        finally:
            for part in present:
                part.restore()
        observer.undo()


class _HandWrittenGradient(Observer):
    """It may compute things again, in fields whose values earlier steps still need."""

    def __init__(self, recording: Recording, call: ReplacedCall) -> None:
        super().__init__(recording)
        self._call = call
        self._needed: _Boxes = {}
        self._saved: list[Any] = []
        self._activity = dict(call.activity)

    def undo(self) -> None:
        for tree, moments in self._activity.items():
            for activity in reversed(moments):
                tree.go_back_to(activity)
        for saved in reversed(self._saved):
            saved.restore()

    def _write(self, buffer: Buffer, box: Box) -> None:
        if buffer.needed is None:
            return
        if buffer not in self._needed:
            self._needed[buffer] = self._call.calls.needed_at(self._call.moment, buffer)
        if (part := self._needed[buffer].take(box)) is not None:
            self._saved.append(saved_box(buffer.view, part))
        # A reversible step is undone by its gradient, which serves the call before it too.
        for dropped in (self._call.dropped, self._call.earlier):
            if buffer in dropped:
                dropped[buffer].take(box)

    def _change_activity(self, tree: TreeRecord, *, deactivates: bool) -> None:
        tree.is_recomputed = tree.is_recomputed or deactivates
        if tree in self._recording.buffers.trees.rewound and tree not in self._activity:
            self._activity[tree] = [tree.save_activity()]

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
