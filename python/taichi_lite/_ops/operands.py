"""Hands any kind of array to the native ops, and gives their results the same kind."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

import numpy as np

from taichi_lite._base import _core, dtypes
from taichi_lite._interop import pytorch
from taichi_lite._interop.exports import Capsule
from taichi_lite._interop.imports import import_capsule, is_exporter, is_read_only, protocol_problem
from taichi_lite._storage import transfers
from taichi_lite._storage.declaration import field
from taichi_lite._storage.grid import Grid
from taichi_lite._storage.ndarray import Ndarray, ndarray_of_view
from taichi_lite._values.matrix_type import MatrixType


def native_operand(value: Any, what: str) -> Any:
    """A NumPy array, a capsule or a strided view. The native op judges anything else."""
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, Grid):
        view = value._host_view()
        return view if _core.is_strided(view) else value._contiguous_copy()
    if isinstance(value, np.generic):
        return value.item()
    if not is_exporter(value):
        if problem := protocol_problem(value):
            raise TypeError(f"{what} {problem}")
        return value
    try:
        return import_capsule(value)
    except BufferError as error:
        raise TypeError(f"{what} {error}") from None


def note_opaque_use(first: Any, second: Any = None) -> None:
    """Tells a tape, if one is recording, that it cannot follow these values further."""
    if (recorder := _core.interceptor()) is not None:
        for value in (first, second):
            recorder.note_opaque_use(value, "a scatter, gather or segment op")


def _field_of_view(view: _core.FieldView) -> Any:
    code, extents, element = _core.view_shapes(view)
    dtype = dtypes.BY_CODE[code]
    made = field(MatrixType(tuple(element), dtype) if element else dtype, extents)
    made._host_view().copy_from(view)
    return made


def _importer(first: Any) -> Any:
    """The `from_dlpack` of the library that `first` belongs to."""
    modules = [sys.modules.get(kind.__module__.partition(".")[0]) for kind in type(first).__mro__]
    if hasattr(first, "__array_namespace__"):
        modules.insert(0, first.__array_namespace__())
    for module in modules:
        if module is not None and hasattr(module, "from_dlpack"):
            return module.from_dlpack
    raise TypeError(
        f"cannot make a result of type {type(first).__name__}, "
        "whose library has no from_dlpack; pass another kind of array first"
    )


def like(first: Any, result: Any) -> Any:
    """A native result, or a pair of them, as the kind of array that `first` is."""
    if type(result) is type(first) or type(result) is np.ndarray:
        return result
    if type(result) is tuple:
        return like(first, result[0]), like(first, result[1])
    if pytorch.is_tensor(first):
        return sys.modules["torch"].from_dlpack(result)
    if isinstance(first, Ndarray):
        return ndarray_of_view(result)
    if isinstance(first, Grid):
        return _field_of_view(result)
    gpu = _core.describe_capsule(result)[1]
    return _importer(first)(Capsule(result, gpu))


def check_result_kind(first: Any) -> None:
    """Raises, before an op changes anything, if no result could take the kind of `first`."""
    if is_exporter(first) and not isinstance(first, (np.ndarray, Grid)):
        _importer(first)


def operand_to_change(value: Any, what: str) -> Any:
    """What the native op changes in place of `value`."""
    if isinstance(value, np.ndarray) or pytorch.is_tensor(value):
        return value
    operand = native_operand(value, what)
    is_capsule = not isinstance(value, Grid) and is_exporter(value)
    # The native op words the error for a capsule that cannot be read.
    with contextlib.suppress(BufferError):
        if is_capsule and is_read_only(value, operand):
            raise ValueError(f"{what} is read-only")
    return operand


def finish_change(value: Any, operand: Any) -> None:
    """Completes a change in place to what `operand_to_change` gave for `value`."""
    pytorch.note_write(value)
    if not isinstance(value, Grid) or operand is value._host_view():
        return
    # The inactive cells of a sparse field that are still zero stay as they are.
    transfers.write(value, operand, activates_all=False)
