"""Scatter, gather and segment reductions. The native library checks every argument."""

from __future__ import annotations

from typing import Any

import numpy as np

from taichi_lite import _core, _runtime
from taichi_lite._ops.operands import check_result_kind, finish_change, lend_for_change, like


def _tracks_gradients(first: Any, second: Any = None) -> bool:
    if (recorder := _core.interceptor()) is not None:
        for value in (first, second):
            recorder.note_opaque_use(value, "a scatter, gather or segment op")
    if getattr(first, "requires_grad", False) is True and _gradients().is_recording(first):
        return True
    return getattr(second, "requires_grad", False) is True and _gradients().is_recording(second)


def _gradients() -> Any:
    from taichi_lite._ops import gradients

    return gradients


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
    if _tracks_gradients(input, src):
        return _gradients().scatter(
            input, dim, index, src, reduce, include_self, return_arg, deterministic
        )
    result = _runtime.current().ops.scatter(
        input, dim, index, src, reduce, include_self, return_arg, deterministic, False
    )
    return like(input, result)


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
    if _tracks_gradients(input, src):
        return _gradients().scatter_(
            input, dim, index, src, reduce, include_self, return_arg, deterministic
        )
    if return_arg:
        check_result_kind(input)
    lent = input if type(input) is np.ndarray else lend_for_change(input, "input")
    arg = _runtime.current().ops.scatter(
        lent, dim, index, src, reduce, include_self, return_arg, deterministic, True
    )
    if type(input) is not np.ndarray:
        finish_change(input, lent)
    return input if arg is None else (input, like(input, arg))


def gather(input: Any, dim: int, index: Any) -> Any:
    """The elements of `input` at `index` along `dim`. A 1-D `index` takes whole slices."""
    if _tracks_gradients(input):
        return _gradients().gather(input, dim, index)
    ops = _runtime.current().ops
    return like(input, ops.gather(input, dim, index))


def scatter_nd(
    data: Any, indices: Any, updates: Any, reduce: str | None = None, *, deterministic: bool = False
) -> Any:
    """ONNX's ScatterND: each tuple on the last axis of `indices` names a slice of `data`."""
    if _tracks_gradients(data, updates):
        return _gradients().scatter_nd(data, indices, updates, reduce, deterministic)
    return like(
        data, _runtime.current().ops.scatter_nd(data, indices, updates, reduce, deterministic)
    )


def gather_nd(data: Any, indices: Any) -> Any:
    """ONNX's GatherND: the slices of `data` that the tuples on the last axis of `indices` name."""
    if _tracks_gradients(data):
        return _gradients().gather_nd(data, indices)
    ops = _runtime.current().ops
    return like(data, ops.gather_nd(data, indices))


def segment_csr(src: Any, indptr: Any, reduce: str = "add", *, return_arg: bool = False) -> Any:
    """Reduces `src[indptr[k]:indptr[k + 1]]` for each k. An empty one gives 0, or 1 for "mul"."""
    if _tracks_gradients(src):
        return _gradients().segment_csr(src, indptr, reduce, return_arg)
    ops = _runtime.current().ops
    return like(src, ops.segment_csr(src, indptr, reduce, return_arg))


def segment_coo(
    src: Any,
    index: Any,
    dim_size: int | None = None,
    reduce: str = "add",
    *,
    return_arg: bool = False,
) -> Any:
    """As `segment_csr`, with the sorted number of each row's segment in place of their bounds."""
    if _tracks_gradients(src):
        return _gradients().segment_coo(src, index, dim_size, reduce, return_arg)
    return like(src, _runtime.current().ops.segment_coo(src, index, dim_size, reduce, return_arg))


def gather_csr(src: Any, indptr: Any) -> Any:
    """Repeats `src[k]` over the rows from `indptr[k]` up to `indptr[k + 1]`."""
    if _tracks_gradients(src):
        return _gradients().gather_csr(src, indptr)
    ops = _runtime.current().ops
    return like(src, ops.gather_csr(src, indptr))
