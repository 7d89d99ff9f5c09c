"""`ti.scatter` and `ti.gather` as operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from taichi_lite import _runtime
from taichi_lite._ops.operands import like, note_opaque_use
from taichi_lite._ops.torch_ops import gradients
from taichi_lite._ops.torch_ops.groups import SUM, Groups
from taichi_lite._ops.torch_ops.operators import BatchAxes, Differentiable, Saved, batch_first


def axis_of(dim: int, rank: int) -> int:
    """A tensor with no axes counts as having one."""
    if not -max(rank, 1) <= dim < max(rank, 1):
        raise IndexError(f"dim is {dim}, which is out of range for a tensor of {rank} axes")
    return dim % max(rank, 1)


def _with_extent(shape: Sequence[Any], axis: int, extent: Any) -> list[Any]:
    return [*shape[:axis], extent, *shape[axis + 1 :]]


def _is_same(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """For symbols, whether they are known to be. Asking more would tie a graph to the answer."""
    return all(
        a == b
        if type(a) is type(b) is int
        else torch.fx.experimental.symbolic_shapes.statically_known_true(a == b)
        for a, b in zip(first, second, strict=True)
    )


def corner(tensor: Tensor, shape: Sequence[Any]) -> Tensor:
    return tensor if _is_same(tensor.shape, shape) else _narrowed(tensor, shape)


def _narrowed(tensor: Tensor, shape: Sequence[Any]) -> Tensor:
    for axis, extent in enumerate(shape):
        tensor = tensor.narrow(axis, 0, extent)
    return tensor


def padded(tensor: Tensor, shape: Sequence[Any]) -> Tensor:
    """The tensor in the corner of zeros."""
    if _is_same(tensor.shape, shape):
        return tensor
    margins = [(0, whole - part) for whole, part in zip(shape, tensor.shape, strict=True)]
    return torch.nn.functional.pad(tensor, [each for pair in margins[::-1] for each in pair])


def _batched_index(
    index: Tensor, batch_axis: int | None, size: int, axis: int, shape: Sequence[Any]
) -> Tensor:
    """For a call on the whole batch. `shape` is what a member's 1-D index is broadcast to."""
    if batch_axis is None and index.ndim == 1 and len(shape) > 1:
        return index
    index = batch_first(index, batch_axis, size)
    if index.ndim != 2 or len(shape) == 1:
        return index
    spread = index[(slice(None), *[None] * axis, slice(None), *[None] * (len(shape) - axis - 1))]
    return spread.expand(size, *_with_extent(shape, axis, index.shape[1]))


class _Scatter(Differentiable):
    def __init__(self, name: str, return_arg: bool) -> None:
        self.return_arg = return_arg
        options = "int dim, str? reduce, bool include_self, bool deterministic"
        super().__init__(name, ["input", "src", "index"], options, 1 + return_arg)

    def run(self, *arguments: Any) -> Any:
        input, src, index, dim, reduce, include_self, deterministic = arguments
        note_opaque_use(input, src)
        result = _runtime.current().ops.scatter(
            input, dim, index, src, reduce, include_self, self.return_arg, deterministic, False
        )
        return like(input, result)

    def infer(self, *arguments: Any) -> Any:
        input = arguments[0]
        dtypes = [input.dtype, torch.int64][: self.result_count]
        return self.from_tuple([input.new_empty(input.shape, dtype=dtype) for dtype in dtypes])

    def batch(self, size: int, axes: BatchAxes, *arguments: Any) -> tuple[Any, Any]:
        input, src = (batch_first(arguments[k], axes[k], size) for k in (0, 1))
        index, dim, *options = arguments[2:]
        index_shape = batch_first(index, axes[2], size).shape[1:]
        if input.ndim == 1 or not index_shape or src.ndim not in (1, input.ndim):
            return super().batch(size, axes, *arguments)
        axis = axis_of(dim, input.ndim - 1)
        if src.ndim == 1:
            shape = index_shape
            if len(shape) == 1:
                shape = _with_extent(input.shape[1:], axis, shape[0])
            src = src[(slice(None), *[None] * len(shape))].expand(size, *shape)
        elif len(index_shape) == 1 and src.ndim > 2 and index_shape[0] != src.shape[axis + 1]:
            raise ValueError("a 1-D index must have one entry for each position of src along dim")
        index = _batched_index(index, axes[2], size, axis, src.shape[1:])
        return self(input, src, index, axis + 1, *options), 0

    def save(self, results: Any, *arguments: Any) -> tuple[Sequence[Tensor | None], Any]:
        input, src, index, dim, reduce, include_self, deterministic = arguments
        start = input if include_self else None
        kept = gradients.values_to_keep(reduce, start, src, self.as_tuple(results)[0])
        return (index, *kept), (src.shape, dim, reduce, include_self, deterministic)

    def slot_of_result(self, arguments: Sequence[Any]) -> int | None:
        return 3 if gradients.is_extremum(arguments[4]) else None

    def gradients(self, saved: Saved, gradient: Tensor) -> Sequence[Tensor | None]:
        index, start, src, best = saved.tensors
        src_shape, dim, reduce, include_self, _ = saved.details
        whole = gradient if gradient.ndim else gradient[None]
        index = index if index.ndim else index[None]
        axis = dim % whole.ndim
        # The index may leave out the far ends of the source, and of the destination's other axes.
        members = index.shape
        if index.ndim != whole.ndim:
            members = _with_extent(src_shape or whole.shape, axis, index.shape[0])
        reached = _with_extent(members, axis, whole.shape[axis])
        if src is not None:
            src = corner(src, members) if src_shape else src.expand(members)
        start, best = (
            None if each is None else corner(each.reshape(whole.shape), reached)
            for each in (start, best)
        )
        own, each = gradients.scatter_gradients(
            Groups(index, "index", axis, whole.shape[axis], True),
            corner(whole, reached),
            gradients.usual_name(reduce),
            include_self,
            saved.needed,
            (start, src, best),
        )
        if own is not None and not _is_same(reached, whole.shape):
            is_reached = padded(torch.ones_like(own, dtype=torch.bool), whole.shape)
            own = padded(own, whole.shape).where(is_reached, whole)
        if each is not None:
            each = padded(each, src_shape) if src_shape else each.sum().to(each.dtype)
        return own if own is None or gradient.ndim else own[0], each

    def tangent(self, saved: Saved, ones: Tensor, *tangents: Tensor) -> Tensor:
        index, (_, dim, reduce, include_self, deterministic) = saved.tensors[0], saved.details
        if gradients.is_linear(reduce):
            input, src = (each.to(ones.dtype) for each in tangents)
            return SCATTER(input, src, index, dim, reduce, include_self, deterministic)
        input, src = tangents
        if src.ndim == 0:  # it has a weight at each place that it goes to
            shape = index.shape or (1,)
            if index.ndim == 1:
                shape = _with_extent(ones.shape or (1,), dim % max(ones.ndim, 1), shape[0])
            src = src.expand(shape)
            tensors = [*saved.tensors[:2], saved.tensors[2].expand(shape), saved.tensors[3]]
            saved = Saved(tensors, (src.shape, *saved.details[1:]), saved.needed)
        input, src = self.weighted(saved, ones, input, src)
        return SCATTER(input, src, index, dim, "add", True, deterministic)


class _Gather(Differentiable):
    def run(self, *arguments: Any) -> Any:
        input, index, dim = arguments
        note_opaque_use(input)
        return like(input, _runtime.current().ops.gather(input, dim, index))

    def infer(self, *arguments: Any) -> Any:
        input, index, dim = arguments
        axis = axis_of(dim, input.ndim)
        if index.ndim != 1:
            return input.new_empty(index.shape)
        return input.new_empty(_with_extent(input.shape, axis, index.shape[0]))

    def batch(self, size: int, axes: BatchAxes, *arguments: Any) -> tuple[Any, Any]:
        input, index, dim = arguments
        input = batch_first(input, axes[0], size)
        if input.ndim == 1 or batch_first(index, axes[1], size).ndim == 1:
            return super().batch(size, axes, *arguments)
        axis = axis_of(dim, input.ndim - 1)
        return self(input, _batched_index(index, axes[1], size, axis, input.shape[1:]), axis + 1), 0

    def save(self, results: Any, *arguments: Any) -> tuple[Sequence[Tensor], Any]:
        input, index, dim = arguments
        return (index,), (input.shape, dim)

    def gradients(self, saved: Saved, gradient: Tensor) -> Sequence[Tensor]:
        (index,), (shape, dim) = saved.tensors, saved.details
        if not index.ndim:
            index, gradient = index[None], gradient[None]
        extents = shape or (1,)
        axis = dim % len(extents)
        sums = padded(SUM(gradient, index, "index", axis, extents[axis], True), extents)
        return (sums if shape else sums[0],)

    def tangent(self, saved: Saved, ones: Tensor, *tangents: Tensor) -> Tensor:
        return self(*tangents, *saved.tensors, saved.details[1])


SCATTER = _Scatter("scatter", return_arg=False)
SCATTER_WITH_ARG = _Scatter("scatter_with_arg", return_arg=True)
GATHER = _Gather("gather", ["input", "index"], "int dim", 1)
