"""Scatter, gather and segment reductions. The native library checks every argument."""

from __future__ import annotations

import sys
import types
from typing import Any

import numpy as np

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._interop import torch_modes
from taichi_lite._ops.operands import (
    check_result_kind,
    finish_change,
    like,
    note_opaque_use,
    operand_to_change,
)


def _torch_calls() -> Any:
    from taichi_lite._ops.torch_ops import calls  # noqa: PLC0415 - it imports PyTorch

    return calls


def _delegate_when_compiled(first: Any, positions: Any, second: Any = None) -> Any:
    calls = _torch_calls()
    return calls if calls.are_tensors(first, positions, second) else _OUTSIDE_THE_GRAPH


@torch_modes.replaced_when_compiled(_delegate_when_compiled)
def _delegate(first: Any, positions: Any, second: Any = None) -> Any:
    """What has functions of the same names that must make this call. Mostly it is None."""
    if _core.interceptor() is not None:
        note_opaque_use(first, second)
    if "torch" not in sys.modules or (
        type(first) is type(positions) is np.ndarray and not hasattr(second, "requires_grad")
    ):
        return None
    return _torch_calls() if torch_modes.must_see(first, positions, second) else None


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

    - A 1-D `index` has an entry for each slice of `src` along `dim`. `src` may be a number.
    - `reduce` is "add", "mul", "min", "max" or "mean". With None, the last duplicate wins.
    - `include_self=False` leaves an element's own value out of its reduction.
    - `return_arg=True` also returns the position in `src` of each minimum or maximum, or -1.
    - `deterministic=True` fixes the order of the updates, so float results repeat to the last bit.

    ```python
    import numpy as np

    sums = ti.scatter(np.zeros(2), 0, np.array([1, 0, 1]), np.array([1.0, 2.0, 4.0]), "add")
    assert sums.tolist() == [2, 5]
    ```
    """
    if (delegate := _delegate(input, index, src)) is not None:
        return delegate.scatter(
            input, dim, index, src, reduce,
            include_self=include_self, return_arg=return_arg, deterministic=deterministic,
        )  # fmt: skip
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
    if (delegate := _delegate(input, index, src)) is not None:
        return delegate.scatter_(
            input, dim, index, src, reduce,
            include_self=include_self, return_arg=return_arg, deterministic=deterministic,
        )  # fmt: skip
    if return_arg:
        check_result_kind(input)
    operand = input if type(input) is np.ndarray else operand_to_change(input, "input")
    arg = _runtime.current().ops.scatter(
        operand, dim, index, src, reduce, include_self, return_arg, deterministic, True
    )
    if type(input) is not np.ndarray:
        finish_change(input, operand)
    return input if arg is None else (input, like(input, arg))


def gather(input: Any, dim: int, index: Any) -> Any:
    """The elements of `input` at `index` along `dim`. A 1-D `index` takes whole slices."""
    if (delegate := _delegate(input, index)) is not None:
        return delegate.gather(input, dim, index)
    ops = _runtime.current().ops
    return like(input, ops.gather(input, dim, index))


def scatter_nd(
    data: Any, indices: Any, updates: Any, reduce: str | None = None, *, deterministic: bool = False
) -> Any:
    """ONNX's ScatterND: each tuple on the last axis of `indices` names a slice of `data`."""
    if (delegate := _delegate(data, indices, updates)) is not None:
        return delegate.scatter_nd(data, indices, updates, reduce, deterministic=deterministic)
    return like(
        data, _runtime.current().ops.scatter_nd(data, indices, updates, reduce, deterministic)
    )


def gather_nd(data: Any, indices: Any) -> Any:
    """ONNX's GatherND: the slices of `data` that the tuples on the last axis of `indices` name."""
    if (delegate := _delegate(data, indices)) is not None:
        return delegate.gather_nd(data, indices)
    ops = _runtime.current().ops
    return like(data, ops.gather_nd(data, indices))


def segment_csr(src: Any, indptr: Any, reduce: str = "add", *, return_arg: bool = False) -> Any:
    """Reduces `src[indptr[k]:indptr[k + 1]]` for each k. An empty one gives 0, or 1 for "mul"."""
    if (delegate := _delegate(src, indptr)) is not None:
        return delegate.segment_csr(src, indptr, reduce, return_arg=return_arg)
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
    """Reduces the rows of `src` that have the same number in `index`, which must be sorted.

    The result has `dim_size` rows. In all else it is as `segment_csr`.
    """
    if (delegate := _delegate(src, index)) is not None:
        return delegate.segment_coo(src, index, dim_size, reduce, return_arg=return_arg)
    return like(src, _runtime.current().ops.segment_coo(src, index, dim_size, reduce, return_arg))


def gather_csr(src: Any, indptr: Any) -> Any:
    """Repeats `src[k]` over the rows from `indptr[k]` up to `indptr[k + 1]`."""
    if (delegate := _delegate(src, indptr)) is not None:
        return delegate.gather_csr(src, indptr)
    ops = _runtime.current().ops
    return like(src, ops.gather_csr(src, indptr))


_OPS = scatter, scatter_, gather, scatter_nd, gather_nd, segment_csr, segment_coo, gather_csr
# A graph holds only tensors, so `torch.compile` ends it at a call on any other array.
_OUTSIDE_THE_GRAPH = types.SimpleNamespace(**{op.__name__: torch_modes.eager(op) for op in _OPS})
