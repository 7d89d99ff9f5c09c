"""`prefix_sum` and `PrefixSumExecutor`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._base.public import public
from taichi_lite._interop.torch_modes import eager
from taichi_lite._storage.declaration import field
from taichi_lite._storage.grid import Grid
from taichi_lite._storage.ndarray import Ndarray, zeros_like
from taichi_lite.algorithms import _recorded, _steps, _tensors
from taichi_lite.algorithms._operands import check_input, compute, is_followed, note_native_use


def _is_row_of_floats(array: Any) -> bool:
    is_row = isinstance(array, Grid) and len(array.shape) == 1 and not array._element_shape
    return is_row and array.dtype.is_float and array.shape[0] > 0


def _sum_on_tape(input: Any, out: Any, exclusive: bool) -> Any:
    if out is None:
        out = zeros_like(input)
        out = out if isinstance(input, Ndarray) else field(out.dtype, out.shape)
    if out.shape != input.shape:
        raise ValueError(f"out must have length {input.shape[0]}, but its shape is {out.shape}")
    _recorded.sum_into(out, input, exclusive)
    return out


@public("taichi_lite.algorithms.prefix_sum")
@eager
def prefix_sum(input: Any, *, exclusive: bool = False, out: Any = None) -> Any:
    """For each element, the sum up to and including it or, if `exclusive`, up to the one before.

    The sums come in a new array of the input's kind and dtype, or of i64 for booleans. Or they go
    to `out`, in its dtype, which may be the input itself.
    """
    exclusive = bool(exclusive)
    is_taped = _core.interceptor() is not None
    if type(input) is np.ndarray and (out is None or type(out) is np.ndarray) and not is_taped:
        sums = _core.prefix_sum(_runtime.current().ops, input, out, exclusive)
        return sums if out is None else out
    check_input(input, "the input")
    if is_taped and _is_row_of_floats(input) and (out is None or _is_row_of_floats(out)):
        return _sum_on_tape(input, out, exclusive)
    note_native_use(input, out)
    if is_followed(input) or is_followed(out):
        return _tensors.sum_of(input, out, exclusive)
    ops = _runtime.current().ops
    return compute(
        input, out, lambda to: _core.prefix_sum(ops, to if out is input else input, to, exclusive)
    )


def _sum_step(input: Any, *, exclusive: bool = False, out: Any) -> _steps.Algorithm:
    check_input(input, "the input")
    exclusive = bool(exclusive)
    return _steps.Algorithm(
        reads=[input],
        writes=[out],
        operands=[input, out],
        describe=lambda cuda, input, out: _core.prefix_sum_steps(cuda, input, out, exclusive),
        perform=lambda input, out: prefix_sum(input, exclusive=exclusive, out=out),
    )


_steps.let_graphs_dispatch(prefix_sum, _sum_step)


@public("taichi_lite.algorithms.PrefixSumExecutor")
class PrefixSumExecutor:
    """Taichi's form of `prefix_sum`, for arrays of one length."""

    def __init__(self, length: int) -> None:
        self._length = operator.index(length)
        if self._length < 1:
            raise ValueError(f"the length must be positive, not {length}")

    def run(self, input_arr: Any) -> None:
        """Replaces each element with the sum up to and including it, in place."""
        shape = tuple(getattr(input_arr, "shape", ()))
        if len(shape) == 1 and shape[0] != self._length:
            raise ValueError(f"the input must have length {self._length}, not {shape[0]}")
        prefix_sum(input_arr, out=input_arr)

    def __reduce__(self) -> tuple[type[PrefixSumExecutor], tuple[int]]:
        return PrefixSumExecutor, (self._length,)
