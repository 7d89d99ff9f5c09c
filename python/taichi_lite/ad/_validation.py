"""`validation=True`: marks what the backward pass needs, and reports writes to it."""

from __future__ import annotations

import math
import sys
import threading
import weakref
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import numpy as np

from taichi_lite import _runtime
from taichi_lite._base import _core, dtypes, host_arrays
from taichi_lite._base.errors import TaichiAssertionError
from taichi_lite._interop import pytorch
from taichi_lite._interop.imports import import_capsule
from taichi_lite._kernels.decorators import UserKernel
from taichi_lite._kernels.derivatives import Derivation, DerivedKernel, shadow_components
from taichi_lite._language.contract import ArrayShadow, TracedKernel
from taichi_lite._runtime.runtime import Runtime
from taichi_lite._storage.description import Component, KernelField
from taichi_lite._storage.field import GridField
from taichi_lite._storage.grid import Grid
from taichi_lite._storage.ndarray import Ndarray, zeros_like
from taichi_lite._values.annotations import OpaqueType
from taichi_lite.ad._clearing import bytes_of, clear_fields
from taichi_lite.ad._foreign import identity_of
from taichi_lite.ad._recorder import Recorder

_NEEDED = 1  # `Mark::needed` in validate.cpp

_marks_by_runtime: MutableMapping[Runtime, MutableMapping[Any, _core.Allocation]]
_marks_by_runtime = weakref.WeakKeyDictionary()
_running = threading.local()  # its `validator` is the one that is launching a kernel


def _marks_by_allocation() -> MutableMapping[Any, _core.Allocation]:
    """The marks of fields lie as the fields do, in allocations that kernels are bound to."""
    return _marks_by_runtime.setdefault(_runtime.current(), weakref.WeakKeyDictionary())


def _marks_at(component: Component) -> Component:
    marks = _marks_by_allocation()
    if component.allocation not in marks:
        marks[component.allocation] = _runtime.current().core.allocate(component.allocation_bytes)
    return component._replace(allocation=marks[component.allocation])


def _running_marks_of(array: Any) -> Any:
    return _running.validator.marks_of(array)


class _MarkingKernel(DerivedKernel):
    suffix, role = "", "grad"
    marks_reads = True

    def _derive(self, traced: TracedKernel) -> TracedKernel:
        derivation = Derivation(traced, "marks")
        differentiated = {traced.arrays[argument] for argument in self._arrays}
        for use in traced.fields:
            if use.storage.packings:
                continue  # a mark does not fit in its place
            if not use.storage.holders():
                derivation.add_field_shadow(use, map(_marks_at, use.storage.components))
            elif marks := shadow_components(use, "marks", None):
                derivation.add_field_shadow(use, marks)
            if shadow_components(use, "grad", self):
                differentiated.add(use.buffer)
        for argument in traced.arrays:
            if not isinstance(self._parameters[argument].annotation, OpaqueType):
                derivation.add_array_shadow(argument)
        return derivation.finish(
            derivation.native.validate(differentiated if self.marks_reads else set())
        )

    def _shadow_finder(self, shadow: ArrayShadow) -> Callable[[Any], Any]:
        if shadow.role != "marks":
            return super()._shadow_finder(shadow)
        return _running_marks_of


class _CheckingKernel(_MarkingKernel):
    marks_reads = False


def _zeros_like(array: Any) -> Any:
    if isinstance(array, Ndarray):
        return zeros_like(array)
    if isinstance(array, np.ndarray):
        return np.zeros(array.shape, array.dtype)
    if pytorch.is_tensor(array):
        return sys.modules["torch"].zeros_like(array)
    code, _, extents, _ = _core.describe_capsule(import_capsule(array))[0]
    return np.zeros(extents, dtypes.BY_CODE[code].numpy)


class Validator(Recorder):
    """The marks of one tape. As a recorder it checks writes, and marks nothing."""

    def __init__(self) -> None:
        # Holding each array keeps another from taking its address.
        self._array_marks: dict[object, tuple[Any, Any]] = {}
        for marks in list(_marks_by_allocation().values()):
            bytes_of(marks).fill([0])
        clear_fields("marks")  # those of sparse fields, which lie in their trees

    def marks_of(self, array: Any) -> Any:
        key = identity_of(array)
        if key not in self._array_marks:
            self._array_marks[key] = array, _zeros_like(array)
        return self._array_marks[key][1]

    def run_marking(self, function: Any, *args: Any) -> Any:
        return self._run(_MarkingKernel.of_call(function._kernel, args, {}), args, {})

    def __call__(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        kernel = function._kernel
        if type(kernel) is UserKernel and kernel._runtime is _runtime.current:
            function = _CheckingKernel.of_call(kernel, args, kwargs)
        return self._run(function, args, kwargs)

    def _run(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        _running.validator = self
        try:
            return function(*args, **kwargs)
        finally:
            _running.validator = None

    def _view_of_marks(self, grid: Grid) -> _core.FieldView | None:
        if not isinstance(grid, KernelField):
            known = self._array_marks.get(identity_of(grid))
            return known[1]._host_view() if known else None
        storage, shown = grid._storage()
        if storage.packings:
            return None
        if isinstance(grid, GridField) and storage.holders():
            placed = grid._make_shadow("marks")
            return placed._host_view() if placed and placed._components[0].leaf else None
        components = storage.components if shown is None else storage.components[shown : shown + 1]
        if not any(each.allocation in _marks_by_allocation() for each in components):
            return None
        shapes = grid._element_shape, storage.extents, storage.origin
        marks = [_marks_at(each) for each in components]
        return _core.FieldView(_runtime.current().core, grid.dtype.code, *shapes, marks)

    def note_overwrite(self, grid: Grid, kind: str, given: Any) -> None:
        if (view := self._view_of_marks(grid)) is None:
            return
        if view.is_sparse:
            marks = _core.read_scalars(view, _core.active_scalars(view))
        else:
            stored = host_arrays.empty_stored(grid.shape + grid._element_shape, grid.dtype)
            view.copy_to_host(stored)
            marks = host_arrays.from_stored(stored, grid.dtype)
        if (marks == _NEEDED).any():
            raise _overwritten()

    def note_element_write(self, grid: Grid, key: Any, component: int | None) -> None:
        view = self._view_of_marks(grid)
        components = range(math.prod(grid._element_shape)) if component is None else [component]
        if view is not None and any(view.read(key, each) == _NEEDED for each in components):
            raise _overwritten()


def _overwritten() -> Exception:
    return TaichiAssertionError("this overwrites an element whose value the backward pass needs")
