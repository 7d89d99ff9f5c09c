"""The ops inside PyTorch's autograd. It is imported when a tensor first requires a gradient.

Every backward pass is made of differentiable ops, so higher derivatives follow, except for "mul".
"""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from taichi_lite import _dlpack, _host_arrays, _ops, _torch

torch: Any = importlib.import_module("torch")

_Backward = Callable[..., tuple[Any, ...]]

_SPELLINGS = {"sum": "add", "prod": "mul", "multiply": "mul", "amin": "min", "amax": "max"}


def is_recording(value: Any) -> bool:
    return _torch.is_tensor(value) and torch.is_grad_enabled()


class _Op(torch.autograd.Function):  # type: ignore[misc]
    """`backward(gradient, positions, *values)` gives a gradient for each of the values."""

    @staticmethod
    def forward(
        context: Any, run: Callable[..., Any], backward: _Backward, saves: bool, *tensors: Any
    ) -> Any:
        result = run(*tensors)
        context.rule = backward
        context.save_for_backward(*tensors[: None if saves else 1])
        if isinstance(result, tuple):
            context.mark_non_differentiable(result[1])
        return result

    @staticmethod
    def backward(context: Any, gradient: Any, *unused: Any) -> tuple[Any, ...]:
        positions, *values = context.saved_tensors
        return None, None, None, None, *context.rule(gradient, positions.long(), *values)


def _tensor(value: Any, beside: Any, what: str) -> Any:
    """Autograd can save only tensors, and notices when one of those changes."""
    if _torch.is_tensor(value):
        return value.to(beside.device)
    if not _dlpack.is_exporter(value):
        raise TypeError(f"{what} must be an array, not {type(value).__name__}")
    _host_arrays.refuse_masked(value, what)
    return torch.from_numpy(np.array(value)).to(beside.device)


def _require_tensor(first: Any, what: str) -> None:
    if not _torch.is_tensor(first):
        raise TypeError(f"{what} must be a tensor, because the result has to carry a gradient")


def _needs_values(reduce: Any) -> bool:
    return reduce not in (None, "add", "sum", "mean")


def _corner(shape: Any) -> tuple[slice, ...]:
    return tuple(slice(extent) for extent in shape)


def _scatter_gradients(
    gradient: Any, dim: int, index: Any, reduce: Any, include_self: bool, *values: Any
) -> tuple[Any, Any]:
    """For the destination and the source. `index` has the source's shape, perhaps by broadcast."""
    reduce = _SPELLINGS.get(reduce, reduce)
    wide = torch.promote_types(gradient.dtype, torch.float32)

    def taken(array: Any) -> Any:
        return _ops.gather(array, dim, index)

    def total(start: Any, each: Any, how: str = "add") -> Any:
        return _ops.scatter(start, dim, index, each, how)

    def zeros(dtype: Any) -> Any:
        return torch.zeros_like(gradient, dtype=dtype)

    if reduce is None:
        order = torch.arange(1, index.shape[dim] + 1, device=index.device)
        order = order.reshape(-1, *[1] * (index.ndim - dim - 1)).expand(index.shape)
        last = total(zeros(torch.int64), order, "max")
        return gradient.where(last == 0, 0), taken(gradient).where(taken(last) == order, 0)
    # Where the destination's own value is one of those reduced.
    counted = ~zeros(torch.bool)
    if not include_self:
        counted = _ops.scatter(counted, dim, index, False)
    if reduce == "add":
        return gradient.where(counted, 0), taken(gradient)
    if reduce == "mean":
        share = (gradient / total(counted.long(), 1).to(wide)).to(gradient.dtype)
        return share.where(counted, 0), taken(share)
    start, src = (value.detach() for value in values)
    if reduce == "mul":
        if torch.is_grad_enabled():
            raise NotImplementedError("reduce='mul' has no second derivative")
        # The product of the others is that of the nonzero factors, unless another one is zero.
        start, src = start.where(counted, 1).to(wide), src.to(wide)
        nulls = total((start == 0).long(), (src == 0).long())
        own, each = start.where(start != 0, 1), src.where(src != 0, 1)
        scaled = gradient * total(own, each, "mul")
        return (
            (scaled / own).where(counted & (nulls == (start == 0)), 0).to(gradient.dtype),
            (taken(scaled) / each).where(taken(nulls) == (src == 0), 0).to(gradient.dtype),
        )
    # As in PyTorch, equal winners share the gradient.
    best = _ops.scatter(start, dim, index, src, reduce, include_self=include_self)
    start_wins = counted & ((start == best) | start.isnan())
    src_wins = (src == taken(best)) | src.isnan()
    share = (gradient / total(start_wins.long(), src_wins.long()).to(wide)).to(gradient.dtype)
    return share.where(start_wins, 0), taken(share).where(src_wins, 0)


def _spread(index: Any, dim: int, shape: Any) -> Any:
    """A 1-D index as a view that repeats it on the other axes of `shape`."""
    if index.ndim == len(shape):
        return index
    extents = [*shape[:dim], len(index), *shape[dim + 1 :]]
    return index.reshape(-1, *[1] * (len(shape) - dim - 1)).expand(extents)


def _padded(corner: Any, shape: Any) -> Any:
    if corner.shape == shape:
        return corner
    whole = corner.new_zeros(shape)
    whole[_corner(corner.shape)] = corner
    return whole


def scatter(
    input: Any,
    dim: int,
    index: Any,
    src: Any,
    reduce: str | None,
    include_self: bool,
    return_arg: bool,
    deterministic: bool,
) -> Any:
    _require_tensor(input, "input")
    is_number = isinstance(src, (int, float, np.generic))
    src = input.new_tensor(src) if is_number else _tensor(src, input, "src")
    input_shape, src_shape = input.shape, src.shape

    def run(index: Any, input: Any, src: Any) -> Any:
        return _ops.scatter(
            input, dim, index, src, reduce,
            include_self=include_self, return_arg=return_arg, deterministic=deterministic,
        )  # fmt: skip

    def backward(gradient: Any, index: Any, *values: Any) -> tuple[Any, Any]:
        gradient = torch.atleast_1d(gradient)
        axis = dim % gradient.ndim
        index = _spread(torch.atleast_1d(index), axis, src_shape or gradient.shape)
        if values:
            start, source = values
            source = source[_corner(index.shape)] if src_shape else source.expand(index.shape)
            values = torch.atleast_1d(start), source
        own, each = _scatter_gradients(gradient, axis, index, reduce, include_self, *values)
        return own.reshape(input_shape), _padded(each, src_shape) if src_shape else each.sum()

    positions = _tensor(index, input, "index")
    return _Op.apply(run, backward, _needs_values(reduce), positions, input, src)


def scatter_(input: Any, dim: int, index: Any, src: Any, *options: Any) -> Any:
    _require_tensor(input, "input")
    # The backward pass may need the values that are about to be overwritten.
    result = scatter(input.clone(), dim, index, src, *options)
    if isinstance(result, tuple):
        return input.copy_(result[0]), result[1]
    return input.copy_(result)


def gather(input: Any, dim: int, index: Any) -> Any:
    shape = input.shape

    def backward(gradient: Any, index: Any) -> tuple[Any]:
        return (_ops.scatter(gradient.new_zeros(shape), dim, index, gradient, "add"),)

    def run(index: Any, input: Any) -> Any:
        return _ops.gather(input, dim, index)

    return _Op.apply(run, backward, False, _tensor(index, input, "index"), input)


def scatter_nd(data: Any, indices: Any, updates: Any, reduce: Any, deterministic: bool) -> Any:
    _require_tensor(data, "data")
    updates = _tensor(updates, data, "updates")
    shape, updates_shape = data.shape, updates.shape

    def run(indices: Any, data: Any, updates: Any) -> Any:
        return _ops.scatter_nd(data, indices, updates, reduce, deterministic=deterministic)

    def backward(gradient: Any, indices: Any, *values: Any) -> tuple[Any, Any]:
        depth = indices.shape[-1]
        rows = indices.new_zeros(indices.shape[:-1])
        for axis in range(depth):
            rows = rows * shape[axis] + indices[..., axis] % max(shape[axis], 1)
        width = math.prod(shape[depth:])
        table, batch = (math.prod(shape[:depth]), width), (rows.numel(), width)
        if values:
            values = values[0].reshape(table), values[1].reshape(batch)
        index = rows.reshape(-1, 1).expand(batch)
        own, each = _scatter_gradients(gradient.reshape(table), 0, index, reduce, True, *values)
        return own.reshape(shape), each.reshape(updates_shape)

    positions = _tensor(indices, data, "indices")
    return _Op.apply(run, backward, _needs_values(reduce), positions, data, updates)


def gather_nd(data: Any, indices: Any) -> Any:
    shape = data.shape

    def backward(gradient: Any, indices: Any) -> tuple[Any]:
        return (_ops.scatter_nd(gradient.new_zeros(shape), indices, gradient, "add"),)

    def run(indices: Any, data: Any) -> Any:
        return _ops.gather_nd(data, indices)

    return _Op.apply(run, backward, False, _tensor(indices, data, "indices"), data)


def _rows_gradient(gradient: Any, index: Any, reduce: str, *rows: Any) -> Any:
    """For the rows of a segment reduction, given the segment of each."""
    values = (torch.zeros_like(gradient), *rows) if rows else ()
    spread = _spread(index, 0, gradient.shape)
    return _scatter_gradients(gradient, 0, spread, reduce, False, *values)[1]


def segment_csr(src: Any, indptr: Any, reduce: str, return_arg: bool) -> Any:
    length = len(src) if src.ndim else 0

    def run(indptr: Any, src: Any) -> Any:
        return _ops.segment_csr(src, indptr, reduce, return_arg=return_arg)

    def backward(gradient: Any, indptr: Any, *values: Any) -> tuple[Any]:
        first, last = int(indptr[0]), int(indptr[-1])
        index = _ops.gather_csr(torch.arange(len(gradient), device=gradient.device), indptr)
        rows = (value[first:last] for value in values)
        covered = _rows_gradient(gradient, index[first:], reduce, *rows)
        margins = (0, 0) * (gradient.ndim - 1) + (first, length - last)
        return (torch.nn.functional.pad(covered, margins) if any(margins) else covered,)

    return _Op.apply(run, backward, _needs_values(reduce), _tensor(indptr, src, "indptr"), src)


def segment_coo(src: Any, index: Any, dim_size: int | None, reduce: str, return_arg: bool) -> Any:
    def run(index: Any, src: Any) -> Any:
        return _ops.segment_coo(src, index, dim_size, reduce, return_arg=return_arg)

    def backward(gradient: Any, index: Any, *values: Any) -> tuple[Any]:
        return (_rows_gradient(gradient, index, reduce, *values),)

    return _Op.apply(run, backward, _needs_values(reduce), _tensor(index, src, "index"), src)


def gather_csr(src: Any, indptr: Any) -> Any:
    def run(indptr: Any, src: Any) -> Any:
        return _ops.gather_csr(src, indptr)

    def backward(gradient: Any, indptr: Any) -> tuple[Any]:
        return (_ops.segment_csr(gradient, indptr),)

    return _Op.apply(run, backward, False, _tensor(indptr, src, "indptr"), src)
