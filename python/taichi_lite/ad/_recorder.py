"""What a `Tape` and a `FwdMode` have in common: they see this thread's kernel calls and writes."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, cast

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._base.scope import require_python_scope
from taichi_lite._kernels.derivatives import DerivedKernel
from taichi_lite._storage.grid import Grid
from taichi_lite._storage.shadows import borrowed_shadow, shadow_of
from taichi_lite.ad._buffers import Box, Buffer, Buffers, box_of, exported_grids, grids_in
from taichi_lite.ad._foreign_arguments import ForeignArguments
from taichi_lite.ad._launch import Launch, Launches
from taichi_lite.ad._numbers import Numbers
from taichi_lite.ad._other_threads import OtherThreads
from taichi_lite.ad._python_scope import PythonScope
from taichi_lite.ad._scalars import Scalars, tracked_arguments
from taichi_lite.ad._stored_factors import StoredFactors
from taichi_lite.ad._trees import TreeRecord
from taichi_lite.ad._views import Views
from taichi_lite.aot._load import SavedKernel


@contextlib.contextmanager
def recording_with(recorder: Recorder | None) -> Iterator[None]:
    previous = _core.exchange_interceptor(recorder)
    try:
        yield
    finally:
        _core.exchange_interceptor(previous)


class Recorder:
    """The launcher calls it in place of each kernel. By itself, it only runs them."""

    numbers: Numbers | None = None
    python_scope: PythonScope | None = None
    cleared_role: str | None = None  # "grad" or "dual", if the block began by zeroing all of those

    def __call__(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        return function(*args, **kwargs)

    def run_custom(self, custom: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        """Runs a function that `grad_replaced` or `no_grad` has decorated."""
        return custom.__wrapped__(*args, **kwargs)

    def before_launch(self, kernel: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        """A recorder within this one is about to run the kernel."""

    def note_export(self, grid: Grid) -> None:
        """Another library is about to get a view of the grid's memory."""

    def note_read(self, grid: Grid, indices: tuple[int, ...] | None) -> None:
        """Python reads one element, or all of them. No recorder is active during this call."""

    def before_write(self, grid: Grid, indices: tuple[int, ...] | None) -> None:
        """Python is about to write one element, or all. No recorder is active during this call."""

    def before_deactivation(self, sparse: _core.SparseTree) -> None:
        """A recorder within this one is about to deactivate cells of the tree."""

    def deactivate(self, sparse: _core.SparseTree, perform: Callable[[], None]) -> None:
        """Runs Python's `deactivate_all`. No recorder is active during this call."""
        self.before_deactivation(sparse)
        perform()

    def note_overwrite(self, grid: Grid, kind: str, given: Any) -> None:
        """Python has replaced every element, as the method `kind` of `PythonScope` describes."""

    def note_element_write(self, grid: Grid, key: Any, component: int | None) -> None:
        """Python has assigned to one element, or to one component of it."""

    def note_opaque_use(self, value: Any, user: str) -> None:
        """Something that is not a kernel is about to compute with this value."""


class Differentiator(Recorder):
    """A recorder that must not miss anything which carries a derivative."""

    name: str
    role: str
    numbers: Numbers
    python_scope: PythonScope

    def __init__(self) -> None:
        self.buffers = Buffers(self.role)
        self.launches = Launches(self.buffers, lends=True)
        self.outer: Recorder | None = None  # that of an enclosing tape's hand-written function
        self.numbers = Numbers(self)
        self.factors = StoredFactors(self)
        self.python_scope = PythonScope(self)
        self.foreign = ForeignArguments(self.name, self.buffers, self.numbers.lost)
        self.views = Views(self.name)
        self.other_threads = OtherThreads(self.name, self.buffers)
        # What `no_grad` functions have changed since the last work that was differentiated.
        self.detours: dict[Buffer, Any] = {}
        self._outer_watcher: OtherThreads | None = None

    def begin(self) -> None:
        for buffer in map(self.buffers.of, exported_grids()):
            if buffer.role is not None and _core.is_exported(buffer.view):
                self.views.watch(buffer, buffer.whole())
        self.outer = _core.exchange_interceptor(self)
        self._outer_watcher = _core.watchers.get(threading.get_ident())
        _core.watchers[threading.get_ident()] = self.other_threads

    def check_unseen_changes(self) -> None:
        self.foreign.versions.check_all()
        self.views.check_and_forget()
        self.other_threads.check()

    def close(self) -> None:
        if self._outer_watcher is None:
            del _core.watchers[threading.get_ident()]
        else:
            _core.watchers[threading.get_ident()] = self._outer_watcher
        self.buffers.release()

    def keep(self, buffer: Buffer, box: Box) -> None:
        """These elements are about to be overwritten, and not by a kernel that is recorded."""

    def keep_activity(self, tree: TreeRecord, *, deactivates: bool) -> None:
        """What is active in the tree is about to change."""

    def run_deactivation(self, tree: TreeRecord, perform: Callable[[], Any]) -> Any:
        return tree.spare_guests(perform)

    @property
    def is_replayed(self) -> bool:
        """Whether the `forward` of a step will ever be called."""
        return False

    def add_step(self, forward: Callable[[], None], backward: Callable[[], None]) -> None:
        """Reverse mode only. `forward` does the step again, for `grad_check`."""
        raise NotImplementedError

    def _borrowed(self, grid: Grid, buffer: Buffer) -> Grid:
        assert buffer.role is not None
        buffer.is_live = True
        return cast("Grid", borrowed_shadow(grid, buffer.role))

    def derivative_of(self, grid: Grid) -> Grid | None:
        buffer = self.buffers.of(grid)
        if buffer.role is None or buffer.is_declared:
            return cast("Grid | None", shadow_of(grid, self.role))
        return self._borrowed(grid, buffer)

    def lend_derivative(self, grid: Grid) -> Grid | None:
        """For a grid that receives a value with a derivative. None stops the derivative there."""
        if (buffer := self.buffers.of(grid)).can_borrow:
            self.buffers.lend(buffer)
        elif buffer.is_quantised and not buffer.is_constant:
            self.buffers.lose_to_quantising(buffer, "Python")
        buffer.is_computed = True
        return self.derivative_of(grid)

    def has_used(self, grid: Grid) -> bool:
        """Whether a kernel may have read or written the grid."""
        return self.buffers.of(grid).is_used

    def lost_in_python(self, buffer: Buffer) -> Exception:
        return TaichiRuntimeError(
            f"Python reads '{buffer.name}', whose derivative is lost: {buffer.lost}"
        )

    def read_lost(self, grid: Grid, buffer: Buffer) -> None:
        raise self.lost_in_python(buffer)

    def note_read(self, grid: Grid, indices: tuple[int, ...] | None) -> None:
        if self.outer:
            self.outer.note_read(grid, indices)
        self.views.check(buffer := self.buffers.of(grid))
        buffer.is_copied = True
        if buffer.lost and (buffer.can_borrow or buffer.is_quantised):
            self.read_lost(grid, buffer)

    def before_write(self, grid: Grid, indices: tuple[int, ...] | None) -> None:
        if self.outer:
            self.outer.before_write(grid, indices)
        self.detours.clear()
        self.views.before_write(buffer := self.buffers.of(grid))
        self.keep(buffer, box_of(buffer, indices))
        for tree in map(self.buffers.trees.of, buffer.trees):
            self.keep_activity(tree, deactivates=False)

    def before_tree_change(self, tree: TreeRecord, *, deactivates: bool) -> None:
        for buffer in self.buffers.in_tree(tree.sparse) if deactivates else ():
            self.keep(buffer, buffer.whole())
        self.keep_activity(tree, deactivates=deactivates)

    def deactivate(self, sparse: _core.SparseTree, perform: Callable[[], None]) -> None:
        if self.outer:
            self.outer.before_deactivation(sparse)
        self.detours.clear()
        self.before_tree_change(tree := self.buffers.trees.of(sparse), deactivates=True)
        self.run_deactivation(tree, perform)
        if self.is_replayed:
            self.add_step(perform, lambda: None)

    def note_store(self, grid: Grid) -> None:
        """Python is about to store floats that it has computed."""
        self.other_threads.note_store(self.buffers.of(grid))

    def note_export(self, grid: Grid) -> None:
        self.buffers.changes += 1
        self.before_write(grid, None)
        if (buffer := self.buffers.of(grid)).role is not None:
            self.views.watch(buffer, buffer.whole())

    def __call__(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        kernel = function._kernel
        if isinstance(kernel, SavedKernel):
            raise self._refusal(f"{kernel.name}(), which is from a saved module")
        if isinstance(kernel, DerivedKernel):
            raise self._refusal(f"{kernel.name}(), which is a derivative itself")
        # The GUI draws with kernels of its own runtime.
        if kernel._runtime is not _runtime.current:
            return function(*args, **kwargs)
        if self.outer:
            self.outer.before_launch(kernel, args, kwargs)
        self.numbers.owner.frozen = None
        launch = self.launches.read(kernel, args, kwargs)
        tracked = tracked_arguments(launch, self.numbers)
        self.numbers.check_frozen(kernel.name)
        launch.note_use()
        self.detours.clear()
        run_primal = functools.partial(function, *args, **kwargs)
        if not launch.analysis.traced.arrays:
            return self._differentiate(launch, tracked, run_primal)
        self.foreign.before(launch)
        result = self._differentiate(launch, tracked, run_primal)
        self.foreign.after(launch)
        return result

    def _differentiate(
        self, launch: Launch, tracked: dict[int, list[Any]], run_primal: Callable[[], Any]
    ) -> Any:
        if tracked or (launch.analysis.returned and launch.returns_derivative()):
            return self._run_with_scalars(Scalars(launch, tracked))
        return self._run(launch, run_primal)

    def _run_with_scalars(self, scalars: Scalars) -> Any:
        with recording_with(self):
            scalars.write_arguments(self.numbers.is_tracked)
        launch = self.launches.read(scalars.function._kernel, scalars.arguments, {})
        result = self._run(launch, functools.partial(scalars.function, *scalars.arguments))
        self.after_scalars(scalars.array)
        with recording_with(self):
            return scalars.read_result(result, self.numbers)

    def _run(self, launch: Launch, run_primal: Callable[[], Any]) -> Any:
        if (launch.analysis.stores_factors or self.factors.holdings) and (
            accompanied := self.factors.accompany(launch)
        ):
            function, arguments = accompanied
            launch = self.launches.read(function._kernel, arguments, {})
            run_primal = functools.partial(function, *arguments)
        self.views.before_launch(launch)
        result = self.run_launch(launch, run_primal)
        self.views.after_launch(launch)
        return result

    def run_launch(self, launch: Launch, run_primal: Callable[[], Any]) -> Any:
        """`run_primal` runs the kernel as the user called it."""
        raise NotImplementedError

    @contextlib.contextmanager
    def looking_away(self) -> Iterator[None]:
        """For a function that is not differentiated, and so may change anything."""
        self.views.check_and_forget()
        yield
        self.foreign.versions.update(everything=True)

    def after_scalars(self, array: Grid) -> None:
        """A kernel has put its results in this array."""

    def note_opaque_use(self, value: Any, user: str) -> None:
        grids = grids_in(value)
        buffers = map(self.buffers.of, grids or [value])
        if self.numbers.is_tracked(value) or any(buffer.is_varied for buffer in buffers):
            raise self._refusal(f"{user} on a value that has a derivative")
        for grid in grids:
            self.before_write(grid, None)

    def _refusal(self, what: str) -> Exception:
        return TaichiRuntimeError(
            f"ti.ad.{self.name} cannot differentiate {what}; call it from a function that is "
            "decorated with ti.ad.no_grad or ti.ad.grad_replaced"
        )

    def check_outermost(self) -> None:
        require_python_scope(f"ti.ad.{self.name}")
        if isinstance(outer := _core.interceptor(), Differentiator):
            raise outer._refusal(f"a ti.ad.{self.name} within it")
