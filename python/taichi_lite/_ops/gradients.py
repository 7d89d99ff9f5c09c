"""The ops inside PyTorch's autograd. It is imported when that first follows an operand.

Every derivative is made of differentiable ops, so higher ones follow, except for "mul".
"""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from taichi_lite import _ops
from taichi_lite._base import host_arrays
from taichi_lite._interop import pytorch, torch_modes
from taichi_lite._interop.imports import is_exporter
from taichi_lite._interop.torch_autograd import Derivative, Operation

torch: Any = importlib.import_module("torch")

_SPELLINGS = {"sum": "add", "prod": "mul", "multiply": "mul", "amin": "min", "amax": "max"}


def is_recording(value: Any) -> bool:
    return pytorch.is_tensor(value) and torch.is_grad_enabled()


def is_followed_by_mode(*operands: Any) -> bool:
    tensors = [each for each in operands if pytorch.is_tensor(each)]
    if tensors:
        torch_modes.refuse_tracing(_Op.name)
    if torch_modes.is_transforming():
        return pytorch.is_tensor(operands[0]) or any(map(torch_modes.is_wrapped, tensors))
    return any(map(torch_modes.has_tangent, tensors))


@dataclass(eq=False)
class _Op(Operation):
    """An op on positions and one or two tensors of values.

    `backward(gradient, positions, *values)` gives a gradient for each of the values, which it is
    given only if `reduce` is not linear. `add` is then the op that sums instead.
    """

    name = "a scatter, gather or segment op"

    forward: Callable[..., Any]
    backward: Callable[..., tuple[Any, ...]]
    reduce: Any = None
    add: Callable[..., Any] | None = None

    def result(self, *tensors: Any) -> Any:
        results = self(*tensors)
        return results[0] if len(results) == 1 else results

    def run(self, *tensors: Any) -> tuple[Any, ...]:
        result = self.forward(*tensors)
        return result if isinstance(result, tuple) else (result,)

    def save(self, context: Any, tensors: Sequence[Any], results: Sequence[Any]) -> None:
        saved = tensors[:1] if _is_linear(self.reduce) else tensors
        context.save_for_backward(*saved)
        context.save_for_forward(*saved)
        context.mark_non_differentiable(*results[1:])
        context.shapes = [tensor.shape for tensor in tensors[1:]]
        context.result = results[0].shape, results[0].dtype, len(results)

    def _gradients(self, gradient: Any, positions: Any, *values: Any) -> tuple[Any, ...]:
        def run(gradient: Any, positions: Any, *values: Any) -> tuple[Any, ...]:
            positions, *constants = (each.detach() for each in (positions, *values))
            return self.backward(gradient, positions.long(), *constants)

        if _SPELLINGS.get(self.reduce, self.reduce) == "mul":
            return Derivative("reduce='mul'", run)(gradient, positions, *values)
        return run(gradient, positions, *values)

    def gradients(self, context: Any, gradient: Any, *unused: Any) -> Sequence[Any]:
        found = zip(self._gradients(gradient, *context.saved_tensors), context.shapes, strict=True)
        return None, *(each if each.shape == shape else each.sum() for each, shape in found)

    def tangents(self, context: Any, _: Any, *tangents: Any) -> Sequence[Any]:
        positions, *values = context.saved_tensors
        shape, dtype, count = context.result
        if not values:
            with torch.autograd.forward_ad._set_fwd_grad_enabled(True):
                return [self.forward(positions, *(each.to(dtype) for each in tangents))]
        assert self.add is not None
        # Each value reaches one element of the result, so its gradient is its weight there.
        ones = torch.ones(shape, dtype=dtype, device=positions.device)
        weights = self._gradients(ones, positions, *values)
        # PyTorch has turned forward mode off, but an outer `torch.func.jvp` must see this.
        with torch.autograd.forward_ad._set_fwd_grad_enabled(True):
            terms = [
                (weight * tangent).where(weight != 0, 0).to(dtype)
                for weight, tangent in zip(weights, tangents, strict=True)
            ]
            return [self.add(positions, *terms), None][:count]


def _tensor(value: Any, beside: Any, what: str) -> Any:
    """Autograd can save only tensors, and notices when one of those changes."""
    if pytorch.is_tensor(value):
        return value.to(beside.device)
    if not is_exporter(value):
        raise TypeError(f"{what} must be an array, not {type(value).__name__}")
    host_arrays.refuse_masked(value, what)
    return torch.from_numpy(np.array(value)).to(beside.device)


def _require_tensor(first: Any, what: str) -> None:
    if not pytorch.is_tensor(first):
        raise TypeError(
            f"{what} must be a tensor, because PyTorch differentiates or transforms the result"
        )


def _is_linear(reduce: Any) -> bool:
    return reduce in (None, "add", "sum", "mean")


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
    start, src = values
    if reduce == "mul":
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
        return own.reshape(input_shape), _padded(each, src_shape) if src_shape else each

    def add(index: Any, input: Any, src: Any) -> Any:
        return _ops.scatter(input, dim, index, src, "add", deterministic=deterministic)

    positions = _tensor(index, input, "index")
    return _Op(run, backward, reduce, add).result(positions, input, src)


def scatter_(input: Any, dim: int, index: Any, src: Any, *options: Any) -> Any:
    _require_tensor(input, "input")
    # The backward pass may need the values that are about to be overwritten.
    result = scatter(input.clone(), dim, index, src, *options)
    if isinstance(result, tuple):
        return input.copy_(result[0]), result[1]
    return input.copy_(result)


def gather(input: Any, dim: int, index: Any) -> Any:
    _require_tensor(input, "input")
    shape = input.shape

    def backward(gradient: Any, index: Any) -> tuple[Any]:
        return (_ops.scatter(gradient.new_zeros(shape), dim, index, gradient, "add"),)

    def run(index: Any, input: Any) -> Any:
        return _ops.gather(input, dim, index)

    return _Op(run, backward).result(_tensor(index, input, "index"), input)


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

    def add(indices: Any, data: Any, updates: Any) -> Any:
        return _ops.scatter_nd(data, indices, updates, "add", deterministic=deterministic)

    positions = _tensor(indices, data, "indices")
    return _Op(run, backward, reduce, add).result(positions, data, updates)


def gather_nd(data: Any, indices: Any) -> Any:
    _require_tensor(data, "data")
    shape = data.shape

    def backward(gradient: Any, indices: Any) -> tuple[Any]:
        return (_ops.scatter_nd(gradient.new_zeros(shape), indices, gradient, "add"),)

    def run(indices: Any, data: Any) -> Any:
        return _ops.gather_nd(data, indices)

    return _Op(run, backward).result(_tensor(indices, data, "indices"), data)


def _rows_gradient(gradient: Any, index: Any, reduce: str, *rows: Any) -> Any:
    """For the rows of a segment reduction, given the segment of each."""
    values = (torch.zeros_like(gradient), *rows) if rows else ()
    spread = _spread(index, 0, gradient.shape)
    return _scatter_gradients(gradient, 0, spread, reduce, False, *values)[1]


def segment_csr(src: Any, indptr: Any, reduce: str, return_arg: bool) -> Any:
    _require_tensor(src, "src")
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

    def add(indptr: Any, src: Any) -> Any:
        return _ops.segment_csr(src, indptr)

    return _Op(run, backward, reduce, add).result(_tensor(indptr, src, "indptr"), src)


def segment_coo(src: Any, index: Any, dim_size: int | None, reduce: str, return_arg: bool) -> Any:
    _require_tensor(src, "src")

    def run(index: Any, src: Any) -> Any:
        return _ops.segment_coo(src, index, dim_size, reduce, return_arg=return_arg)

    def backward(gradient: Any, index: Any, *values: Any) -> tuple[Any]:
        return (_rows_gradient(gradient, index, reduce, *values),)

    def add(index: Any, src: Any) -> Any:
        return _ops.segment_coo(src, index, dim_size)

    return _Op(run, backward, reduce, add).result(_tensor(index, src, "index"), src)


def gather_csr(src: Any, indptr: Any) -> Any:
    _require_tensor(src, "src")

    def run(indptr: Any, src: Any) -> Any:
        return _ops.gather_csr(src, indptr)

    def backward(gradient: Any, indptr: Any) -> tuple[Any]:
        return (_ops.segment_csr(gradient, indptr),)

    return _Op(run, backward).result(_tensor(indptr, src, "indptr"), src)
