"""`all_reduce`. MPI moves the values, and the op library combines them.

MPI's own reductions lack f16, bf16 and means, leave NaN to chance, and need not give every rank the
same bits. So each rank collects one slice from all the others, reduces it, and hands it back.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from taichi_lite import _ops, _runtime
from taichi_lite._base import dtypes
from taichi_lite._base.opaque import refuse_derivatives
from taichi_lite._base.scope import require_python_scope
from taichi_lite._storage.grid import Grid
from taichi_lite._storage.reshaping import array_on, byte_size
from taichi_lite._storage.struct_field import StructField
from taichi_lite.distributed._parcel import Parcel, call_mpi
from taichi_lite.distributed._world import World, world

_NAME = "ti.distributed.all_reduce()"
# Bounds the extra memory, and keeps MPI's counts within 32 bits.
_MOST_BYTES_AT_ONCE = 2**26


def _combined(rows: Any, op: str) -> Any:
    return _ops.segment_csr(rows, np.array([0, rows.shape[0]]), op)


def _check_reduction(op: Any, dtype: dtypes.DataType) -> None:
    """The op library raises for a name that it lacks, or that has no meaning for the type."""
    _combined(array_on(_runtime.current().core.allocate(8), dtype, (1, 1)), op)


def _reduce(ranks: World, value: Any, dtype: dtypes.DataType, op: str) -> None:
    is_grid = isinstance(value, Grid)
    shape, element_shape = (value.shape, value._element_shape) if is_grid else ((value.size,), ())
    # Padding makes all the slices equal.
    length = -(-math.prod(shape + element_shape) // ranks.size)
    if not length:
        return
    core, scalar = _runtime.current().core, byte_size(dtype)
    memory = core.allocate(ranks.size * length * scalar)
    whole = array_on(memory, dtype, shape, element_shape)
    if is_grid:
        whole.copy_from(value)
    else:
        whole.from_numpy(value.reshape(-1))
    step = min(length, max(_MOST_BYTES_AT_ONCE // (ranks.size * scalar), 1))
    scratch = core.allocate(ranks.size * step * scalar)
    for first in range(0, length, step):
        slices = (ranks.size, min(step, length - first))
        part = Parcel(ranks, array_on(memory, dtype, slices, first=ranks.size * first))
        collected = Parcel(ranks, array_on(scratch, dtype, slices))
        call_mpi(ranks.communicator.Alltoall, part.outgoing(), collected.incoming())
        reduced = Parcel(ranks, _combined(collected.arrived(), op))
        call_mpi(ranks.communicator.Allgather, reduced.outgoing(), part.incoming())
        part.arrived()
    if is_grid:
        value.copy_from(whole)
    else:
        value[...] = whole.to_numpy().reshape(value.shape)


def _arrays_of(value: Any) -> list[tuple[Any, dtypes.DataType]]:
    if isinstance(value, (Grid, StructField)):
        grids = list(value._grids()) if isinstance(value, StructField) else [value]
        for grid in grids:
            grid._host_view()
        return [(grid, grid.dtype) for grid in grids]
    if not isinstance(value, np.ndarray):
        raise TypeError(
            f"{_NAME} takes a field, an ndarray, a NumPy array or a number, "
            f"not {type(value).__name__}"
        )
    if value.dtype not in dtypes.BY_NUMPY:
        raise TypeError(f"{_NAME} does not support the dtype {value.dtype}")
    if not value.flags.writeable:
        raise ValueError(f"{_NAME} works in place, but the array is read-only")
    return [(value, dtypes.BY_NUMPY[value.dtype])]


def all_reduce(value: Any, op: str = "add") -> Any:
    """Combines each scalar with its counterparts on all the ranks, as `ti.segment_csr` would.

    A field, an ndarray or a NumPy array is changed in place and returned. A number gives a number.
    """
    require_python_scope(_NAME)
    refuse_derivatives(_NAME, value)
    if isinstance(value, (int, float, np.generic)):
        result = all_reduce(np.array(value), op)
        return result[()] if isinstance(value, np.generic) else result.item()
    arrays, ranks = _arrays_of(value), world()
    if ranks is not None:
        kinds = [
            f"{dtype} of shape {array.shape + getattr(array, '_element_shape', ())}"
            for array, dtype in arrays
        ]
        ranks.agree(_NAME, f"{op!r} on {', '.join(kinds)}")
    # A struct is checked as a whole, so that one bad member leaves the others unchanged.
    if ranks is None or len(arrays) != 1 or 0 in arrays[0][0].shape:
        for _, dtype in arrays:
            _check_reduction(op, dtype)
    if ranks is not None:
        for array, dtype in arrays:
            _reduce(ranks, array, dtype, op)
    return value
