"""Sorts and sums as kernels, for a tape or forward mode, which then carry the derivatives along.

The kernels work on ndarrays that are copies of the fields, so none depends on a layout or a length.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from taichi_lite._base.dtypes import f32, f64
from taichi_lite._kernels.decorators import kernel
from taichi_lite._language import ops
from taichi_lite._language.directives import Grouped, loop_config, static
from taichi_lite._storage.grid import Grid
from taichi_lite._storage.ndarray import Ndarray, ScalarNdarray, zeros_like
from taichi_lite._values.annotations import Template
from taichi_lite.types import i32, ndarray

_Constant: Any = Template()
_Array: Any = ndarray()
_Integer: Any = i32


def _copy_of(grid: Grid) -> Ndarray:
    copy = zeros_like(grid)
    copy.copy_from(grid)
    return copy


@kernel
def _gather(target: _Array, source: _Array, order: _Array) -> None:
    for at in Grouped(target):
        origin = at
        origin[0] = ops.cast(order[at[0]], at[0].dtype)
        target[at] = source[origin]


def gathered(grids: Sequence[Grid], order: Any) -> list[Ndarray]:
    """The rows of each in that order."""
    results = [zeros_like(grid) for grid in grids]
    for grid, result in zip(grids, results, strict=True):
        _gather(result, _copy_of(grid), order)
    return results


@kernel
def _scan_runs(
    sums: _Array, values: _Array, size: _Integer, totals: _Array, exclusive: _Constant
) -> None:
    """Sums each run of `size` values, scans those totals, then scans every run from its own."""
    for run in totals:
        total = ops.cast(0, totals.dtype)
        first = ops.cast(run, values.shape[0].dtype) * size
        for i in range(first, first + ops.min(size, values.shape[0] - first)):
            total += values[i]
        totals[run] = total
    loop_config(serialize=True)
    for run in range(1, totals.shape[0]):
        totals[run] = totals[run] + totals[run - 1]
    for run in totals:
        total = totals[run - 1] if run > 0 else ops.cast(0, totals.dtype)
        first = ops.cast(run, values.shape[0].dtype) * size
        for i in range(first, first + ops.min(size, values.shape[0] - first)):
            if static(exclusive):
                sums[i] = ops.cast(total, sums.dtype)
            total += values[i]
            if static(not exclusive):
                sums[i] = ops.cast(total, sums.dtype)


def sum_into(out: Grid, values: Grid, exclusive: bool) -> None:
    """Both are one-dimensional, and hold floats."""
    (length,) = values.shape
    # The square root balances the serial work within a run and across runs.
    size = math.isqrt(length)
    sums, source = zeros_like(out), _copy_of(values)
    totals = ScalarNdarray(f64 if f64 in (sums.dtype, source.dtype) else f32, -(-length // size))
    _scan_runs(sums, source, size, totals, exclusive)
    out.copy_from(sums)
