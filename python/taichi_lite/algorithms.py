"""Prefix sums and sorting, in place, on one-dimensional fields."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._base.dtypes import DataType, bf16, f16, f32, i64, u1
from taichi_lite._kernels.decorators import kernel
from taichi_lite._kernels.functions import func
from taichi_lite._language import ops
from taichi_lite._language.directives import loop_config, static
from taichi_lite._runtime.archs import cpu
from taichi_lite._storage.field import Field, ScalarField
from taichi_lite._storage.ndarray import Ndarray, ScalarNdarray, zeros_like
from taichi_lite._values.annotations import Template
from taichi_lite._values.matrix import Vector
from taichi_lite.ad import no_grad
from taichi_lite.ad._buffers import grids_in
from taichi_lite.simt import block, subgroup
from taichi_lite.types import i32, ndarray

__all__ = ["PrefixSumExecutor", "parallel_sort"]

_Constant: Any = Template()
_Array: Any = ndarray()
_Integer: Any = i32

# In a 16-bit float, a running sum soon stops changing. In a u1, 1 + 1 is 0.
_SUM_TYPES = {f16: f32, bf16: f32, u1: i64}

# A block of threads on a GPU takes a tile of `_THREADS * _ROWS` values.
_WARP, _WARPS, _ROWS = 32, 8, 8
_THREADS = _WARP * _WARPS


class _Level(NamedTuple):
    """Consecutive values of a field or an array."""

    first: int
    length: int

    @property
    def tiles(self) -> int:
        return -(-self.length // (_THREADS * _ROWS))

    @property
    def threads(self) -> int:
        return self.tiles * _THREADS

    @property
    def index_type(self) -> DataType:
        return i32 if self.threads * _ROWS < 2**31 else i64


def _first_index(field: Any, what: str, kind: type[Field], length: int | None = None) -> int:
    if not isinstance(field, kind) or len(field.shape) != 1:
        raise TypeError(f"{what} must be a one-dimensional ti.{kind.__name__}, not {field!r}")
    if length is not None and field.shape != (length,):
        raise ValueError(f"{what} must have length {length}, not {field.shape[0]}")
    return field.snode._origin[0]


@kernel
def _scan_runs(values: _Constant, first: _Constant, size: _Constant, totals: _Array) -> None:
    """Sums each run of `size` values, scans those totals, then scans every run from its own."""
    for run in totals:
        total = ops.cast(0, totals.dtype)
        for i in range(run * size, ops.min(run * size + size, values.shape[0])):
            total += values[first + i]
        totals[run] = total
    loop_config(serialize=True)
    for run in range(1, totals.shape[0]):
        totals[run] = totals[run] + totals[run - 1]
    for run in totals:
        total = totals[run - 1] if run > 0 else ops.cast(0, totals.dtype)
        for i in range(run * size, ops.min(run * size + size, values.shape[0])):
            total += values[first + i]
            values[first + i] = ops.cast(total, values.dtype)


def _one_for_each_warp(dtype: DataType) -> Any:
    return block.SharedArray(_WARPS, dtype)


@func
def _position(level: _Constant, thread: Any, row: _Constant) -> Any:
    """A thread's values lie 32 apart, so that its warp reads and writes whole rows of 32."""
    return (
        ops.cast(thread // _WARP, level.index_type) * (_WARP * _ROWS) + thread % _WARP + row * _WARP
    )


@func
def _load_rows(values: _Constant, level: _Constant, thread: Any, dtype: _Constant) -> Any:
    """With no branch, all the loads are under way together. Past the end it gives zeros."""
    rows, last = Vector.zero(dtype, _ROWS), ops.cast(level.length - 1, level.index_type)
    for row in static(range(_ROWS)):
        position = _position(level, thread, row)
        value = ops.cast(values[level.first + ops.min(position, last)], dtype)
        rows[row] = ops.select(position <= last, value, ops.cast(0, dtype))
    return rows


@func
def _sum_tiles(values: _Constant, level: _Constant, totals: _Constant, above: _Constant) -> None:
    loop_config(block_dim=_THREADS)
    for thread in range(level.threads):
        of_warps = _one_for_each_warp(totals.dtype)
        total = subgroup.reduce_add(_load_rows(values, level, thread, totals.dtype).sum())
        if thread % _WARP == 0:
            of_warps[thread % _THREADS // _WARP] = total
        block.sync()
        if thread % _THREADS == 0:
            for warp in static(range(1, _WARPS)):
                total += of_warps[warp]
            totals[above.first + thread // _THREADS] = total


@func
def _scan_tiles(values: _Constant, level: _Constant, totals: _Constant, above: _Constant) -> None:
    """The level above, if there is one, holds the sum of all the values to each tile's end."""
    loop_config(block_dim=_THREADS)
    for thread in range(level.threads):
        of_warps = _one_for_each_warp(totals.dtype)
        sums, of_rows = _load_rows(values, level, thread, totals.dtype), ops.cast(0, totals.dtype)
        before = ops.cast(0, totals.dtype)
        if static(above is not None) and thread >= _THREADS:
            before = totals[above.first + thread // _THREADS - 1]
        for row in static(range(_ROWS)):
            sums[row] = of_rows + subgroup.inclusive_add(sums[row])
            of_rows = subgroup.broadcast(sums[row], _WARP - 1)
        if thread % _WARP == 0:
            of_warps[thread % _THREADS // _WARP] = of_rows
        block.sync()
        of_earlier_warps = ops.cast(0, totals.dtype)
        for warp in static(range(_WARPS - 1)):
            is_earlier = warp < thread % _THREADS // _WARP
            of_earlier_warps += ops.select(is_earlier, of_warps[warp], ops.cast(0, totals.dtype))
        for row in static(range(_ROWS)):
            position = _position(level, thread, row)
            if position < ops.cast(level.length, level.index_type):
                total = before + (of_earlier_warps + sums[row])
                values[level.first + position] = ops.cast(total, values.dtype)


@kernel
def _scan_hierarchy(values: _Constant, levels: _Constant, totals: _Array) -> None:
    """Sums tiles up the levels, and then scans the tiles of each level on the way down."""
    for k in static(range(len(levels) - 1)):
        _sum_tiles(totals if static(k) else values, levels[k], totals, levels[k + 1])
    for k in static(range(len(levels) - 1, -1, -1)):
        _scan_tiles(totals if static(k) else values, levels[k], totals, (*levels, None)[k + 1])


def _levels_of(first: int, length: int) -> tuple[_Level, ...]:
    """The field, then the totals of its tiles, and so on until one tile holds them all."""
    levels = [_Level(first, length)]
    while levels[-1].tiles > 1:
        levels.append(_Level(sum(level.length for level in levels[1:]), levels[-1].tiles))
    return tuple(levels)


class PrefixSumExecutor:
    """Replaces each element of a field of this length with the sum up to and including it."""

    def __init__(self, length: int) -> None:
        self._length = operator.index(length)
        if self._length < 1:
            raise ValueError(f"the length must be positive, not {length}")
        self._totals: Ndarray | None = None

    def run(self, input_arr: ScalarField) -> None:
        """Replaces each element with the sum up to and including it, in place."""
        first = _first_index(input_arr, "the input", ScalarField, self._length)
        dtype = _SUM_TYPES.get(input_arr.dtype, input_arr.dtype)
        # Blocks and warps have no derivative, and on the CPU they are slower than plain loops.
        is_differentiated = dtype.is_float and _core.interceptor() is not None
        if _runtime.current().options.arch is cpu or is_differentiated:
            # The square root balances the serial work within a run and across runs.
            size = math.isqrt(self._length)
            _scan_runs(input_arr, first, size, self._room_for(dtype, -(-self._length // size)))
        else:
            levels = _levels_of(first, self._length)
            count = max(sum(level.length for level in levels[1:]), 1)
            _scan_hierarchy(input_arr, levels, self._room_for(dtype, count))

    def _room_for(self, dtype: DataType, count: int) -> Ndarray:
        totals = self._totals
        if (
            totals is None
            or totals._view is None
            or (totals.dtype, totals.shape) != (dtype, (count,))
        ):
            totals = self._totals = ScalarNdarray(dtype, count)
        return totals

    def __reduce__(self) -> tuple[type[PrefixSumExecutor], tuple[int]]:
        return PrefixSumExecutor, (self._length,)


@kernel
def _order_pairs(
    keys: _Constant, first_key: _Constant, values: _Constant, first_value: _Constant, mask: _Integer
) -> None:
    for low in range(keys.shape[0]):
        high = low ^ mask
        if low < high < keys.shape[0]:
            a, b = keys[first_key + low], keys[first_key + high]
            if b < a or a != a:  # a NaN goes last
                if static(first_value != None):  # noqa: E711
                    i, j = first_value + low, first_value + high
                    held = values[i]
                    values[i] = values[j]
                    values[j] = held
                # This comes last, since the keys may be a member of the values.
                keys[first_key + low], keys[first_key + high] = b, a


def _permuted(values: Any, order: Any) -> Any:
    if isinstance(values, dict):
        return {name: _permuted(member, order) for name, member in values.items()}
    return values[order]


@kernel
def _gather(target: _Constant, first: _Constant, source: _Array, order: _Array) -> None:
    for i in order:
        target[first + i] = source[order[i]]


def _sort_by_gathering(keys: ScalarField, values: Any) -> None:
    """For a tape or forward mode, under which each derivative then moves with its element."""
    order = np.argsort(no_grad(keys.to_numpy)(), kind="stable")
    fields = [keys, *grids_in(values)]
    copies = [zeros_like(each) for each in fields]
    # The keys may be a member of the values, so all are copied before any moves.
    for field, copy in zip(fields, copies, strict=True):
        copy.copy_from(field)
    for field, copy in zip(fields, copies, strict=True):
        _gather(field, _first_index(field, "values", Field), copy, order)


def parallel_sort(keys: ScalarField, values: Any = None) -> None:
    """Sorts the keys upward, and moves each value with its key. Equal keys come in any order."""
    first_key = _first_index(keys, "keys", ScalarField)
    (length,) = keys.shape
    values = None if values is keys else values
    first_value = None if values is None else _first_index(values, "values", Field, length)
    if _core.interceptor() is not None:
        _sort_by_gathering(keys, values)
        return
    if _runtime.current().options.arch is cpu:
        # A network does log(n) times the work of NumPy's sort, which a few cores cannot win back.
        unsorted = keys.to_numpy()
        if values is None:
            keys.from_numpy(np.sort(unsorted))
        else:
            order = np.argsort(unsorted)
            values.from_numpy(_permuted(values.to_numpy(), order))
            keys.from_numpy(unsorted[order])
        return
    # A bitonic network in which every pair points the same way, so any length will do.
    for level in range((length - 1).bit_length()):
        for mask in [(2 << level) - 1, *(1 << bit for bit in reversed(range(level)))]:
            _order_pairs(keys, first_key, values, first_value, mask)
