"""What a tape does with each kernel, write and hand-written gradient in its block."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._kernels.kernel import Kernel
from taichi_lite._storage.grid import Grid
from taichi_lite.ad import _foreign, _values
from taichi_lite.ad._analysis import ReversePlan, Roles
from taichi_lite.ad._buffers import Box, Buffer, ForeignBuffer
from taichi_lite.ad._grad_check import GradientCheck
from taichi_lite.ad._history import History
from taichi_lite.ad._launch import Launch, lasting_values
from taichi_lite.ad._log import run_with_log
from taichi_lite.ad._no_grad import ConstantCall
from taichi_lite.ad._recorder import Differentiator, recording_with
from taichi_lite.ad._replaced import ReplacedCall, ReplacedCalls
from taichi_lite.ad._scalars import may_hold_floats
from taichi_lite.ad._trees import TreeRecord
from taichi_lite.ad._validation import Validator

_LARGE_ARRAY = 2**15  # elements


def _plan_of(launch: Launch, roles: Roles) -> ReversePlan | None:
    ends_gradients = any(tree.has_derivatives for tree in launch.refilled_trees())
    if launch.analysis.written.isdisjoint(number for number, _ in roles) and not ends_gradients:
        return None
    unstable = [k for k, each in enumerate(launch.buffers) if each is None or each.is_unstable]
    return launch.analysis.reverse_plan(roles, frozenset(unstable))


def _with_short_log(launch: Launch, plan: ReversePlan) -> ReversePlan:
    """A kernel that picks a few rows of a large NumPy array logs them, which saves copying that."""
    large = {
        number: count
        for number, box in plan.needs.boxes(launch.call, launch.read)
        if isinstance(launch.buffers[number], ForeignBuffer)
        and (count := math.prod(end - first for first, end in box)) >= _LARGE_ARRAY
    }
    if not large:
        return plan
    logging = launch.analysis.reverse_plan(plan.roles, plan.unstable.union(large))
    words = logging.log_size.evaluate(launch.call, launch.read) if logging.log_size else None
    return logging if words is not None and words * 8 < sum(large.values()) else plan


def _is_routine(launch: Launch, plan: ReversePlan | None) -> bool:
    """Whether its repetitions need nothing but the saving of what they overwrite."""
    analysis = launch.analysis
    if analysis.traced.arrays or analysis.returned or analysis.stores_factors or launch.reset:
        return False
    if analysis.trees or any(each and each.role and each.is_unstable for each in launch.buffers):
        return False
    has_floats = any(may_hold_floats(launch.given[k]) for k in analysis.templates)
    return not has_floats and (plan is None or plan.forward is None)


def _idle_borrowers(plan: ReversePlan, buffers: Sequence[Buffer]) -> frozenset[int]:
    """The buffers whose borrowed gradient is zero, and stays so. All others become live."""
    idle = {number for number in plan.borrowers if not buffers[number].is_live}
    while awakened := {k for k in idle if (plan.flows.get(k, set()) & plan.differentiated) - idle}:
        idle -= awakened
        for number in awakened:
            buffers[number].is_live = True
    return frozenset(idle)


class _BackwardLaunch(NamedTuple):
    plan: ReversePlan
    buffers: Sequence[Buffer]
    values: list[Any]
    parts: dict[int, _foreign.Part]  # of the foreign arrays that it reads, by their positions
    copies: _foreign.Copies

    def run(self) -> None:
        plan, values = self.plan, self.values
        idle = _idle_borrowers(plan, self.buffers) if plan.borrowers else frozenset()
        if idle >= plan.outputs and not plan.refills:
            return
        for position, part in self.parts.items():
            values[position] = self.copies.stand_in(part)
        plan.backward(idle)(*values)


class Recording(Differentiator):
    name, role = "Tape", "grad"

    def __init__(self) -> None:
        super().__init__()
        self.history = History()
        self.copies = _foreign.Copies()
        self.validator: Validator | None = None
        self.check: GradientCheck | None = None
        self._replay: list[Callable[[], Any]] = []
        self.replaced: ReplacedCalls | None = None
        self.called: list[object] = []
        self._watched: set[Buffer] = set()
        # The last launch of each specialisation that has no arrays, float results or log.
        self._routines: dict[object, tuple[Launch, ReversePlan | None, int]] = {}
        self._routine_kernels: set[Kernel] = set()

    @property
    def is_replayed(self) -> bool:
        return self.check is not None

    def add_step(self, forward: Callable[[], Any], backward: Callable[[], Any]) -> None:
        self.history.steps.append(backward)
        if self.check:
            self._replay.append(forward)

    def __call__(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        """Most launches repeat an earlier one with other numbers, and are recorded more quickly."""
        self.called.append(function)
        kernel = function._kernel
        is_watchful = self.check or self.validator or self.outer or self.replaced or self.detours
        if kwargs or is_watchful or self.factors.holdings or kernel not in self._routine_kernels:
            return super().__call__(function, args, kwargs)
        call = kernel.launcher.bind(kernel, args, ())
        launch, plan, changes = self._routines.get(call.specialisation, (None, None, None))
        if launch is None or changes != self.buffers.changes or len(args) != len(launch.given):
            return super().__call__(function, args, kwargs)
        analysis, values = launch.analysis, list(args)
        for position in analysis.by_value:
            if (kind := type(args[position])) is float:
                self.numbers.check_constant(
                    f"an argument of {analysis.name}()", analysis.non_arrays
                )
            elif kind is not int:
                return super().__call__(function, args, kwargs)
        for position in analysis.templates:
            values[position] = None
        for number, box in analysis.writes.take_from(call, launch.read, launch.needed):
            self.history.save(launch.buffers[number], box)
        if plan is not None:
            plan.needs.add_to(call, launch.read, launch.needed)
        result = function(*args)
        if plan is not None and plan.borrowers:
            self.history.steps.append(
                _BackwardLaunch(plan, launch.buffers, values, {}, self.copies).run
            )
        elif plan is not None:
            self.history.steps.append(functools.partial(plan.backward(), *values))
        return result

    def run_launch(self, launch: Launch, run_primal: Callable[[], Any]) -> Any:
        analysis, call, buffers = launch.analysis, launch.call, launch.buffers
        for tree in launch.refilled_trees():
            tree.check_refill(analysis.name)
        plan = launch.derive(_plan_of)
        if plan is not None and analysis.traced.arrays:
            plan = _with_short_log(launch, plan)
        if _is_routine(launch, plan):
            self._routines[call.specialisation] = launch, plan, self.buffers.changes
            self._routine_kernels.add(launch.kernel)
        for number, box in analysis.writes.take_from(call, launch.read, launch.needed):
            self.history.save(buffers[number], box)
        if self.replaced:
            self.replaced.touched.update(buffers)
            left = [buffer and buffer.left for buffer in buffers]
            for number, box in analysis.writes.take_from(call, launch.read, left):
                self.history.save(buffers[number], box)
        for tree, deactivates in launch.tree_changes():
            self.before_tree_change(tree, deactivates=deactivates)
        for tree in launch.trees() if plan else ():
            tree.is_needed = True
        values = lasting_values(analysis, launch.given)
        if self.check and launch.reset is None:
            self._add_replay(launch, values)
        foreign = plan.needs.add_to(call, launch.read, launch.needed) if plan else ()
        result = self._run_forward(launch, plan, run_primal, values)
        if plan is not None:
            parts = {
                analysis.positions[number]: self.copies.keep(buffers[number].array, box)
                for number, box in foreign
            }
            step = _BackwardLaunch(plan, buffers, values, parts, self.copies)
            self.history.steps.append(step.run)
        return result

    def _run_forward(
        self,
        launch: Launch,
        plan: ReversePlan | None,
        run_primal: Callable[[], Any],
        values: list[Any],
    ) -> Any:
        """Appends the log to `values`, if there is one."""
        run: Any = plan and plan.forward
        if self.validator:
            run = functools.partial(self.validator.run_marking, run or launch.analysis.primal)
        if plan is None or plan.log_size is None:
            return run_primal() if run is None else run(*values)
        result, log = run_with_log(launch, plan, run, values)
        values.append(log)
        return result

    def _add_replay(self, launch: Launch, values: list[Any]) -> None:
        assert self.check is not None
        self.check.start.add(values)
        values = values.copy()
        for position, number in launch.analysis.traced.arrays.items():
            buffer = launch.buffers[number]
            if not isinstance(buffer, ForeignBuffer) or buffer.is_varied or buffer.is_unstable:
                continue
            # Python may have changed it since the last launch.
            part = self.copies.keep(buffer.array, ())
            if number in launch.analysis.written:
                self._replay.append(part.restore)
            else:
                values[position] = part.values
        self._replay.append(functools.partial(launch.analysis.primal, *values))

    def after_scalars(self, array: Grid) -> None:
        buffer, gradient = self.buffers.of(array), self.derivative_of(array)

        def look() -> None:
            buffer.is_live = bool(_values.read(gradient).any())

        if gradient is not None:
            self.history.steps.append(look)

    def read_lost(self, grid: Grid, buffer: Buffer) -> None:
        if buffer in self._watched:
            return
        self._watched.add(buffer)
        self.buffers.lend(buffer)
        gradient = self._borrowed(grid, buffer)

        def check() -> None:
            if _values.is_nonzero(gradient):
                raise self.lost_in_python(buffer)

        self.history.steps.append(check)

    def run_custom(self, custom: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        self.called.append(custom)
        if self.check:
            self.check.start.add([*args, *kwargs.values()])
            self._replay.append(functools.partial(custom, *args, **kwargs))
        if custom._is_constant:
            return ConstantCall(self, self.validator).run(custom.__wrapped__, args, kwargs)
        if any(map(self.numbers.is_tracked, (*args, *kwargs.values()))):
            raise TaichiRuntimeError(
                f"a number that {custom.__name__}() is given has a derivative, which its "
                "hand-written gradient cannot pass on; give it the field instead"
            )
        self.detours.clear()
        self.replaced = self.replaced or ReplacedCalls(self.buffers)
        call = ReplacedCall(self, self.replaced, custom)
        with self.looking_away():
            result = call.run(args, kwargs)
        self.history.steps.append(call.backward)
        return result

    def keep(self, buffer: Buffer, box: Box) -> None:
        self.history.overwrite(buffer, box)

    def keep_activity(self, tree: TreeRecord, *, deactivates: bool) -> None:
        if not tree.holds_only_derivatives:
            self.history.change_activity(tree, deactivates=deactivates)

    def note_overwrite(self, grid: Grid, kind: str, given: Any) -> None:
        if self.validator:
            self.validator.note_overwrite(grid, kind, given)

    def note_element_write(self, grid: Grid, key: Any, component: int | None) -> None:
        if self.validator:
            self.validator.note_element_write(grid, key, component)

    def run_backward(self) -> None:
        self.check_unseen_changes()
        with recording_with(None):
            self.buffers.trees.rewind(self.history.rewind, has_hand_written=bool(self.replaced))
            if self.check:
                self.check.run(self._run_again)
        self.other_threads.check()

    def _run_again(self) -> None:
        for step in self._replay:
            step()

    def close(self) -> None:
        """Frees the copies now. Some steps refer back to this object, which would delay that."""
        self.history.steps.clear()
        self._replay.clear()
        self._routines.clear()
        self.replaced = None
        super().close()
