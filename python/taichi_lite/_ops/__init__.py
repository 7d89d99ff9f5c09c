"""Scatter, gather and segment reductions. The native library checks every argument."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._interop import torch_modes
from taichi_lite._interop.torch_modes import eager
from taichi_lite._ops.operands import check_result_kind, finish_change, like, operand_to_change


def _is_followed(first: Any, positions: Any, second: Any = None) -> bool:
    """Whether PyTorch has to see the op. Raises if something that cannot see it would have to."""
    if (recorder := _core.interceptor()) is not None:
        for value in (first, second):
            recorder.note_opaque_use(value, "a scatter, gather or segment op")
    if "torch" not in sys.modules or (
        type(first) is type(positions) is np.ndarray and not hasattr(second, "requires_grad")
    ):
        return False
    if torch_modes.is_mode_active() and _gradients().is_followed_by_mode(first, positions, second):
        return True
    if getattr(first, "requires_grad", False) is True and _gradients().is_recording(first):
        return True
    return getattr(second, "requires_grad", False) is True and _gradients().is_recording(second)


def _gradients() -> Any:
    from taichi_lite._ops import gradients  # noqa: PLC0415 - it imports PyTorch

    return gradients


@eager
def scatter(
    input: Any,
    dim: int,
    index: Any,
    src: Any,
    reduce: str | None = None,
    *,
    include_self: bool = True,
    return_arg: bool = False,
    deterministic: bool = False,
) -> Any:
    """A copy of `input` in which `src[i]` has gone to `index[i]` along `dim`, as in PyTorch.

    A 1-D `index` has an entry for each slice of `src` along `dim`, and `src` may be a number.
    `reduce` is "add", "mul", "min", "max" or "mean"; with None, the last duplicate wins.
    `return_arg` also gives the position in `src` of each minimum or maximum, or -1.
    """
    if _is_followed(input, index, src):
        return _gradients().scatter(
            input, dim, index, src, reduce, include_self, return_arg, deterministic
        )
    result = _runtime.current().ops.scatter(
        input, dim, index, src, reduce, include_self, return_arg, deterministic, False
    )
    return like(input, result)


@eager
def scatter_(
    input: Any,
    dim: int,
    index: Any,
    src: Any,
    reduce: str | None = None,
    *,
    include_self: bool = True,
    return_arg: bool = False,
    deterministic: bool = False,
) -> Any:
    """As `scatter`, but changes and returns `input`. An error leaves it as it was."""
    if _is_followed(input, index, src):
        return _gradients().scatter_(
            input, dim, index, src, reduce, include_self, return_arg, deterministic
        )
    if return_arg:
        check_result_kind(input)
    operand = input if type(input) is np.ndarray else operand_to_change(input, "input")
    arg = _runtime.current().ops.scatter(
        operand, dim, index, src, reduce, include_self, return_arg, deterministic, True
    )
    if type(input) is not np.ndarray:
        finish_change(input, operand)
    return input if arg is None else (input, like(input, arg))


@eager
def gather(input: Any, dim: int, index: Any) -> Any:
    """The elements of `input` at `index` along `dim`. A 1-D `index` takes whole slices."""
    if _is_followed(input, index):
        return _gradients().gather(input, dim, index)
    ops = _runtime.current().ops
    return like(input, ops.gather(input, dim, index))


@eager
def scatter_nd(
    data: Any, indices: Any, updates: Any, reduce: str | None = None, *, deterministic: bool = False
) -> Any:
    """ONNX's ScatterND: each tuple on the last axis of `indices` names a slice of `data`."""
    if _is_followed(data, indices, updates):
        return _gradients().scatter_nd(data, indices, updates, reduce, deterministic)
    return like(
        data, _runtime.current().ops.scatter_nd(data, indices, updates, reduce, deterministic)
    )


@eager
def gather_nd(data: Any, indices: Any) -> Any:
    """ONNX's GatherND: the slices of `data` that the tuples on the last axis of `indices` name."""
    if _is_followed(data, indices):
        return _gradients().gather_nd(data, indices)
    ops = _runtime.current().ops
    return like(data, ops.gather_nd(data, indices))


@eager
def segment_csr(src: Any, indptr: Any, reduce: str = "add", *, return_arg: bool = False) -> Any:
    """Reduces `src[indptr[k]:indptr[k + 1]]` for each k. An empty one gives 0, or 1 for "mul"."""
    if _is_followed(src, indptr):
        return _gradients().segment_csr(src, indptr, reduce, return_arg)
    ops = _runtime.current().ops
    return like(src, ops.segment_csr(src, indptr, reduce, return_arg))


@eager
def segment_coo(
    src: Any,
    index: Any,
    dim_size: int | None = None,
    reduce: str = "add",
    *,
    return_arg: bool = False,
) -> Any:
    """As `segment_csr`, with the sorted number of each row's segment in place of their bounds."""
    if _is_followed(src, index):
        return _gradients().segment_coo(src, index, dim_size, reduce, return_arg)
    return like(src, _runtime.current().ops.segment_coo(src, index, dim_size, reduce, return_arg))


@eager
def gather_csr(src: Any, indptr: Any) -> Any:
    """Repeats `src[k]` over the rows from `indptr[k]` up to `indptr[k + 1]`."""
    if _is_followed(src, indptr):
        return _gradients().gather_csr(src, indptr)
    ops = _runtime.current().ops
    return like(src, ops.gather_csr(src, indptr))
