"""`ti.segment_csr`, `ti.segment_coo` and `ti.gather_csr` as operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from taichi_lite import _runtime
from taichi_lite._ops.operands import like, note_opaque_use
from taichi_lite._ops.torch_ops import gradients
from taichi_lite._ops.torch_ops.groups import SUM, Groups
from taichi_lite._ops.torch_ops.operators import BatchAxes, Differentiable, Saved
from taichi_lite._ops.torch_ops.registration import unknown_extent


class _OnRows(Differentiable):
    def batch(self, size: int, axes: BatchAxes, *arguments: Any) -> tuple[Any, Any]:
        src, *others = arguments
        if axes[1] is not None or src.ndim == 1:
            return super().batch(size, axes, *arguments)
        return self(src.movedim(axes[0], 1), *others), 1


class _Reduction(_OnRows):
    def __init__(self, name: str, layout: str, return_arg: bool) -> None:
        self.layout, self.return_arg = layout, return_arg
        if layout == "bounds":
            super().__init__(name, ["src", "indptr"], "str reduce", 1 + return_arg)
        else:
            super().__init__(name, ["src", "index"], "SymInt? dim_size, str reduce", 1 + return_arg)

    def run(self, *arguments: Any) -> Any:
        note_opaque_use(arguments[0])
        ops = _runtime.current().ops
        op: Any = ops.segment_csr if self.layout == "bounds" else ops.segment_coo
        return like(arguments[0], op(*arguments, self.return_arg))

    def infer(self, *arguments: Any) -> Any:
        src, positions = arguments[:2]
        count = positions.shape[0] - 1 if self.layout == "bounds" else arguments[2]
        shape = unknown_extent() if count is None else count, *src.shape[1:]
        dtypes = [src.dtype, torch.int64][: self.result_count]
        return self.from_tuple([src.new_empty(shape, dtype=dtype) for dtype in dtypes])

    def save(self, results: Any, *arguments: Any) -> tuple[Sequence[Tensor | None], Any]:
        src, positions, reduce = *arguments[:2], arguments[-1]
        result = self.as_tuple(results)[0]
        size = (src if self.layout == "bounds" else result).shape[0]
        return (positions, *gradients.values_to_keep(reduce, None, src, result)[1:]), (size, reduce)

    def slot_of_result(self, arguments: Sequence[Any]) -> int | None:
        return 2 if gradients.is_extremum(arguments[-1]) else None

    def gradients(self, saved: Saved, gradient: Tensor) -> Sequence[Tensor]:
        (positions, src, best), (size, reduce) = saved.tensors, saved.details
        groups = Groups(positions, self.layout, 0, size, True)
        return (gradients.segment_gradient(groups, gradient, reduce, src, best),)

    def tangent(self, saved: Saved, ones: Tensor, *tangents: Tensor) -> Tensor:
        groups = Groups(saved.tensors[0], self.layout, 0, saved.details[0], True)
        return SUM(*self.weighted(saved, ones, *tangents), *groups)


class _GatherCsr(_OnRows):
    def run(self, *arguments: Any) -> Any:
        src, indptr = arguments
        note_opaque_use(src)
        return like(src, _runtime.current().ops.gather_csr(src, indptr))

    def infer(self, *arguments: Any) -> Any:
        return arguments[0].new_empty((unknown_extent(), *arguments[0].shape[1:]))

    def save(self, results: Any, *arguments: Any) -> tuple[Sequence[Tensor], Any]:
        return (arguments[1],), None

    def gradients(self, saved: Saved, gradient: Tensor) -> Sequence[Tensor]:
        return (SEGMENT_CSR(gradient, *saved.tensors, "add"),)

    def tangent(self, saved: Saved, ones: Tensor, *tangents: Tensor) -> Tensor:
        return self(*tangents, *saved.tensors)


SEGMENT_CSR = _Reduction("segment_csr", "bounds", return_arg=False)
SEGMENT_CSR_WITH_ARG = _Reduction("segment_csr_with_arg", "bounds", return_arg=True)
SEGMENT_COO = _Reduction("segment_coo", "sorted", return_arg=False)
SEGMENT_COO_WITH_ARG = _Reduction("segment_coo_with_arg", "sorted", return_arg=True)
GATHER_CSR = _GatherCsr("gather_csr", ["src", "indptr"], "", 1)
