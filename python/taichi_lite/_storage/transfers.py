"""Fills and copies that stay on the GPU, whatever the layouts.

Dense fields share a few kernels, and a sparse or quantised one gets kernels of its own. Where the
GPU has no room for a kernel or an array in between, the values go by way of the host.
"""

from __future__ import annotations

import contextlib
import math
import threading
from typing import Any, Protocol, cast

from taichi_lite import _runtime
from taichi_lite._base import _core, dtypes, host_arrays


class Stored(Protocol):
    """A field or an ndarray."""

    def _host_view(self) -> _core.FieldView: ...


class FieldKernels(Protocol):
    """For sparse and quantised fields. Each array is contiguous, and has the field's shape."""

    def fill(self, field: Any, numbers: list[Any]) -> bool: ...
    def read(self, field: Any, array: _core.FieldView) -> None: ...
    def write(self, field: Any, array: _core.FieldView, activates_all: bool) -> None: ...


# Kernels lie in a higher layer, from which `field_transfers.register` sets this.
field_kernels = cast("FieldKernels", None)


def _is_dense(view: _core.FieldView) -> bool:
    return not (view.is_sparse or view.is_quantised)


def _gpu_for(view: _core.FieldView) -> _core.Transfers | None:
    runtime = _runtime.current()
    # A tape on another thread would take a field's own kernel for a step of the program.
    if runtime.transfers is None or (not _is_dense(view) and _is_watched()):
        return None
    if view.is_sparse:
        runtime.core.synchronize()  # raises if an earlier launch found no room
    return runtime.transfers


def _is_watched() -> bool:
    return any(thread != threading.get_ident() for thread in _core.watchers.copy())


def _scratch(
    gpu: _core.Transfers, like: _core.FieldView, code: int | None = None
) -> _core.FieldView | None:
    try:
        return gpu.scratch(_core.view_shapes(like)[0] if code is None else code, like)
    except MemoryError:
        return None


def contiguous_copy(view: _core.FieldView) -> _core.FieldView | None:
    """Of a dense view on the GPU. None if there is no room."""
    gpu = _gpu_for(view)
    copy = gpu and _scratch(gpu, view)
    return copy if gpu and copy and gpu.copy(copy, view) else None


def fill(grid: Stored, numbers: list[Any]) -> None:
    view = grid._host_view()
    gpu = _gpu_for(view)
    with contextlib.suppress(MemoryError):
        if gpu and (gpu.fill(view, numbers) or field_kernels.fill(grid, numbers)):
            return
    view.fill(numbers)


def read(grid: Stored, array: _core.FieldView) -> None:
    """Copies to a contiguous array of the same type and shape, which shares no memory with it."""
    view = grid._host_view()
    gpu = _gpu_for(view)
    if gpu and not _is_dense(view):
        field_kernels.read(grid, array)
    elif not (gpu and gpu.copy(array, view)):
        array.copy_from(view)


def dense_values(grid: Stored) -> _core.FieldView | None:
    """Its own view or, if it is sparse or quantised, a copy. None unless that is on the GPU."""
    view = grid._host_view()
    if (gpu := _gpu_for(view)) is None:
        return None
    if _is_dense(view):
        return view
    if array := _scratch(gpu, view):
        field_kernels.read(grid, array)
    return array


def converted(source: _core.FieldView, code: int) -> _core.FieldView | None:
    """A dense view's values as another dtype. None leaves it to the host, which words any error."""
    if _core.view_shapes(source)[0] == code:
        return source
    gpu = _gpu_for(source)
    array = gpu and _scratch(gpu, source, code)
    return array if gpu and array and gpu.convert(array, source) else None


def _write_on_gpu(
    gpu: _core.Transfers, grid: Stored, source: _core.FieldView, activates_all: bool
) -> bool:
    view = grid._host_view()
    if _is_dense(view):
        if gpu.copy(view, source):
            return True
        array = contiguous_copy(source)
        return array is not None and gpu.copy(view, array)
    # Whether such a cell is activated depends on its rounded bits, which no kernel can ask for.
    if view.is_sparse and view.is_quantised and not activates_all:
        return False
    if (array := source if source.is_contiguous else contiguous_copy(source)) is None:
        return False
    if view.is_sparse and not activates_all:
        # The driver clears interleaved scalars one at a time, far slower than a kernel does.
        zeros = [0] * math.prod(_core.view_shapes(view)[2])
        if not field_kernels.fill(grid, zeros):
            view.fill(zeros)
    field_kernels.write(grid, array, activates_all)
    if view.is_sparse:
        _runtime.sync()  # raises if a pool was too small, since only the host can grow one
    return True


def write(grid: Stored, source: _core.FieldView, activates_all: bool) -> None:
    """Copies from a dense view of the same type and shape, which may share its memory.

    In a sparse field, it activates all cells or else those whose value is not zero.
    """
    view = grid._host_view()
    gpu = _gpu_for(view)
    with contextlib.suppress(MemoryError):
        if gpu and _write_on_gpu(gpu, grid, source, activates_all):
            return
    if activates_all or not view.is_sparse:
        view.copy_from(source)
    else:
        code, extents, element = _core.view_shapes(source)
        stored = host_arrays.empty_stored((*extents, *element), dtypes.BY_CODE[code])
        source.copy_to_host(stored)
        view.copy_from_host(stored)


def copy(target: Stored, source: Stored) -> None:
    """Between two of one type and shape. It activates every cell."""
    if (values := dense_values(source)) is None:
        target._host_view().copy_from(source._host_view())
    else:
        write(target, values, activates_all=True)
