"""Prefix sums and sorting, in place, on one-dimensional fields."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._base.dtypes import bf16, f16, f32
from taichi_lite._kernels.decorators import kernel
from taichi_lite._language import ops
from taichi_lite._language.directives import loop_config, static
from taichi_lite._runtime.archs import cpu
from taichi_lite._storage.field import Field, ScalarField
from taichi_lite._storage.ndarray import Ndarray, ScalarNdarray, zeros_like
from taichi_lite._values.annotations import Template
from taichi_lite.ad import no_grad
from taichi_lite.ad._buffers import grids_in
from taichi_lite.types import i32, ndarray

__all__ = ["PrefixSumExecutor", "parallel_sort"]

_Constant: Any = Template()
_Array: Any = ndarray()
_Integer: Any = i32


def _first_index(field: Any, what: str, kind: type[Field], length: int | None = None) -> int:
    if not isinstance(field, kind) or len(field.shape) != 1:
        raise TypeError(f"{what} must be a one-dimensional ti.{kind.__name__}, not {field!r}")
    if length is not None and field.shape != (length,):
        raise ValueError(f"{what} must have length {length}, not {field.shape[0]}")
    return field.snode._origin[0]


@kernel
def _prefix_sum(values: _Constant, first: _Constant, size: _Constant, totals: _Array) -> None:
    """Sums each block of `size` values, scans those totals, then scans every block from its own."""
    for block in totals:
        total = ops.cast(0, totals.dtype)
        for i in range(block * size, ops.min(block * size + size, values.shape[0])):
            total += values[first + i]
        totals[block] = total
    loop_config(serialize=True)
    for block in range(1, totals.shape[0]):
        totals[block] = totals[block] + totals[block - 1]
    for block in totals:
        total = totals[block - 1] if block > 0 else ops.cast(0, totals.dtype)
        for i in range(block * size, ops.min(block * size + size, values.shape[0])):
            total += values[first + i]
            values[first + i] = ops.cast(total, values.dtype)


class PrefixSumExecutor:
    """Replaces each element of a field of this length with the sum up to and including it."""

    def __init__(self, length: int) -> None:
        self._length = operator.index(length)
        if self._length < 1:
            raise ValueError(f"the length must be positive, not {length}")
        # The square root balances the serial work within a block and across blocks.
        self._block_size = math.isqrt(self._length)
        self._totals: Ndarray | None = None

    def run(self, input_arr: ScalarField) -> None:
        """Replaces each element with the sum up to and including it, in place."""
        first = _first_index(input_arr, "the input", ScalarField, self._length)
        # In a 16-bit float, a running sum soon stops changing.
        dtype = f32 if input_arr.dtype in (f16, bf16) else input_arr.dtype
        totals = self._totals
        if totals is None or totals._view is None or totals.dtype is not dtype:
            blocks = math.ceil(self._length / self._block_size)
            totals = self._totals = ScalarNdarray(dtype, blocks)
        _prefix_sum(input_arr, first, self._block_size, totals)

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
