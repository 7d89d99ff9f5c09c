"""`ti.scatter_nd` and `ti.gather_nd` as operators."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from taichi_lite import _runtime
from taichi_lite._ops.operands import like, note_opaque_use
from taichi_lite._ops.torch_ops import gradients
from taichi_lite._ops.torch_ops.groups import Groups
from taichi_lite._ops.torch_ops.operators import BatchAxes, Differentiable, Saved, batch_first


class _ByTuples(Differentiable):
    def batch(self, size: int, axes: BatchAxes, *arguments: Any) -> tuple[Any, Any]:
        last = self.tensor_count - 1
        values = [batch_first(arguments[k], axes[k], size) for k in range(last)]
        indices, *options = arguments[last:]
        if axes[last] is None and indices.ndim > 0 and indices.shape[-1] < values[0].ndim:
            # The batch becomes part of each slice.
            result = self(*(each.movedim(0, -1) for each in values), indices, *options)
            return result, result.ndim - 1
        indices = batch_first(indices, axes[last], size)
        if indices.ndim == 1 or indices.dtype not in (torch.int32, torch.int64):
            return super().batch(size, axes, *arguments)
        # Each tuple starts with the number of its member of the batch.
        numbers = torch.arange(size, device=indices.device)[(..., *[None] * (indices.ndim - 1))]
        indices = torch.cat([numbers.expand(*indices.shape[:-1], 1), indices], -1)
        return self(*values, indices, *options), 0


class _ScatterNd(_ByTuples):
    def run(self, *arguments: Any) -> Any:
        data, updates, indices, reduce, deterministic = arguments
        note_opaque_use(data, updates)
        ops = _runtime.current().ops
        return like(data, ops.scatter_nd(data, indices, updates, reduce, deterministic))

    def infer(self, *arguments: Any) -> Any:
        return arguments[0].new_empty(arguments[0].shape)

    def save(self, results: Any, *arguments: Any) -> tuple[Sequence[Tensor | None], Any]:
        data, updates, indices, reduce, deterministic = arguments
        kept = gradients.values_to_keep(reduce, data, updates, results)
        return (indices, *kept), (updates.shape, reduce, deterministic)

    def slot_of_result(self, arguments: Sequence[Any]) -> int | None:
        return 3 if gradients.is_extremum(arguments[3]) else None

    def gradients(self, saved: Saved, gradient: Tensor) -> Sequence[Tensor | None]:
        (indices, *kept), (updates_shape, reduce, _) = saved.tensors, saved.details
        reduce = gradients.usual_name(reduce)
        if reduce == "add":
            return gradient, GATHER_ND(gradient, indices) if saved.needed[1] else None
        # It is a scatter of rows, with one for each slice that a tuple can name.
        depth = int(indices.shape[-1])
        named, width = gradient.shape[:depth], math.prod(gradient.shape[depth:])
        numbers = torch.arange(math.prod(named), device=indices.device)
        rows = GATHER_ND(numbers.reshape(named), indices).flatten()
        table, batch = (numbers.shape[0], width), (rows.shape[0], width)
        own, each = gradients.scatter_gradients(
            Groups(rows, "index", 0, table[0], True),
            gradient.reshape(table),
            reduce,
            True,
            saved.needed,
            [
                None if values is None else values.reshape(shape)
                for values, shape in zip(kept, (table, batch, table), strict=True)
            ],
        )
        return (
            None if own is None else own.reshape(gradient.shape),
            None if each is None else each.reshape(updates_shape),
        )

    def tangent(self, saved: Saved, ones: Tensor, *tangents: Tensor) -> Tensor:
        indices, (_, reduce, deterministic) = saved.tensors[0], saved.details
        if gradients.is_linear(reduce):
            return self(*(each.to(ones.dtype) for each in tangents), indices, reduce, deterministic)
        return self(*self.weighted(saved, ones, *tangents), indices, "add", deterministic)


class _GatherNd(_ByTuples):
    def run(self, *arguments: Any) -> Any:
        data, indices = arguments
        note_opaque_use(data)
        return like(data, _runtime.current().ops.gather_nd(data, indices))

    def infer(self, *arguments: Any) -> Any:
        data, indices = arguments
        return data.new_empty((*indices.shape[:-1], *data.shape[int(indices.shape[-1]) :]))

    def save(self, results: Any, *arguments: Any) -> tuple[Sequence[Tensor], Any]:
        data, indices = arguments
        return (indices,), data.shape

    def gradients(self, saved: Saved, gradient: Tensor) -> Sequence[Tensor]:
        zeros = gradient.new_zeros(()).expand(saved.details)
        return (SCATTER_ND(zeros, gradient, *saved.tensors, "add", False),)

    def tangent(self, saved: Saved, ones: Tensor, *tangents: Tensor) -> Tensor:
        return self(*tangents, *saved.tensors)


SCATTER_ND = _ScatterNd(
    "scatter_nd", ["data", "updates", "indices"], "str? reduce, bool deterministic", 1
)
GATHER_ND = _GatherNd("gather_nd", ["data", "indices"], "", 1)
