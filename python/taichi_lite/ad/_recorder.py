"""What a `Tape` and a `FwdMode` have in common: they see this thread's kernel calls and writes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, cast

from taichi_lite import _core, _runtime
from taichi_lite._derivatives import DerivedKernel
from taichi_lite._errors import TaichiRuntimeError
from taichi_lite._grid import Grid
from taichi_lite._kernel import Kernel
from taichi_lite._twins import twin_of
from taichi_lite.ad._numbers import Numbers
from taichi_lite.ad._python_scope import PythonScope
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

    def __call__(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        return function(*args, **kwargs)

    def run_custom(self, custom: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        """Runs a function that `grad_replaced` or `no_grad` has decorated."""
        return custom.__wrapped__(*args, **kwargs)

    def note_read(self, grid: Grid, indices: tuple[int, ...] | None) -> None:
        """Python reads one element, or all of them. No recorder is active during this call."""

    def before_write(self, grid: Grid, indices: tuple[int, ...] | None) -> None:
        """Python is about to write one element, or all. No recorder is active during this call."""

    def note_overwrite(self, grid: Grid, source: Grid | None) -> None:
        """Python has replaced every element, with those of `source` if there is one."""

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
        self.numbers = Numbers(self)
        self.python_scope = PythonScope(self)

    @property
    def is_replayed(self) -> bool:
        """Whether the `forward` of a step will ever be called."""
        return False

    def add_step(self, forward: Callable[[], None], backward: Callable[[], None]) -> None:
        """Reverse mode only. `forward` does the step again, for `grad_check`."""
        raise NotImplementedError

    def derivative_of(self, grid: Grid) -> Grid | None:
        return cast("Grid | None", twin_of(grid, self.role))

    def lend_derivative(self, grid: Grid) -> Grid | None:
        """For a grid that receives a value with a derivative. None stops the derivative there."""
        return self.derivative_of(grid)

    def has_used(self, grid: Grid) -> bool:
        """Whether a kernel may have read or written the grid."""
        raise NotImplementedError

    def __call__(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        kernel = function._kernel
        if isinstance(kernel, SavedKernel):
            raise self._refusal(f"{kernel.name}(), which is from a saved module")
        if isinstance(kernel, DerivedKernel):
            raise self._refusal(f"{kernel.name}(), which is a derivative itself")
        # The GUI draws with kernels of its own runtime.
        if kernel._runtime is not _runtime.current:
            return function(*args, **kwargs)
        return self.run_kernel(function, kernel, args, kwargs)

    def run_kernel(
        self,
        function: Callable[..., Any],
        kernel: Kernel,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
    ) -> Any:
        raise NotImplementedError

    def note_opaque_use(self, value: Any, user: str) -> None:
        if twin_of(value, self.role) is not None:
            raise self._refusal(f"{user} on a value that has a .{self.role}")

    def _refusal(self, what: str) -> Exception:
        return TaichiRuntimeError(
            f"ti.ad.{self.name} cannot differentiate {what}; call it from a function that is "
            "decorated with ti.ad.no_grad or ti.ad.grad_replaced"
        )

    def check_outermost(self) -> None:
        _runtime.require_python_scope(f"ti.ad.{self.name}")
        if isinstance(outer := _core.interceptor(), Differentiator):
            raise outer._refusal(f"a ti.ad.{self.name} within it")
