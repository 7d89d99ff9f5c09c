"""The product of each group."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._ops.torch_ops.groups import GATHER, SUM, GroupGradient, Groups, OnGroups, Result
from taichi_lite._ops.torch_ops.operators import BatchAxes, Differentiable, Saved, batch_first, wide


class _Product(OnGroups):
    def kept(self, src: Tensor, results: Any) -> Sequence[Tensor]:
        return (src,)

    def gradient(self, groups: Groups, gradient: Tensor, *kept: Tensor) -> Tensor:
        return PRODUCT_GRADIENT(*kept, gradient, None, *groups)


class _ManyZeros(Differentiable):
    """Stands for a product of three or more zeros, where `is_many`, among the values in `zeros`.

    That is 0, and so are its next derivatives, up to `orders` in all. The one after them raises.
    """

    def run(self, *arguments: Any) -> Tensor:
        zeros, is_many, orders = arguments
        if orders == 0 and is_many.any():
            raise TaichiRuntimeError(
                "the fourth and higher derivatives of a product of four or more factors are not "
                "supported where three of them are zero"
            )
        return torch.zeros_like(zeros, memory_format=torch.contiguous_format)

    def infer(self, *arguments: Any) -> Tensor:
        return arguments[0].new_empty(arguments[0].shape)

    def save(self, results: Any, *arguments: Any) -> tuple[Sequence[Tensor], Any]:
        return arguments[:2], max(arguments[2] - 1, 0)

    def gradients(self, saved: Saved, gradient: Tensor) -> Sequence[Tensor]:
        return (self(*saved.tensors, saved.details) * gradient.where(saved.tensors[1], 0),)

    def tangent(self, saved: Saved, ones: Tensor, *tangents: Tensor) -> Tensor:
        return self.gradients(saved, tangents[0])[0]

    def batch(self, size: int, axes: BatchAxes, *arguments: Any) -> tuple[Any, Any]:
        tensors = (batch_first(arguments[k], axes[k], size) for k in range(2))
        return self(*tensors, arguments[2]), 0


class _ProductGradient(GroupGradient):
    def on_members(self, groups: Groups, *arrays: Any) -> Tensor:
        src, gradient, start = arrays

        def over_others(values: Tensor) -> Tensor:
            return GATHER(SUM(values, *groups), *groups) - values

        is_zero = src == 0
        factors, zeros = wide(src).where(~is_zero, 1), wide(src).where(is_zero, 0)
        scale = wide(gradient) if start is None else wide(gradient) * start
        nonzero_part = GATHER(scale * PRODUCT(factors, *groups), *groups) / factors
        # A product of zeros is 0, but it has derivatives. That of one is their sum, and that of two
        # follows from their sum and their squares. That of more has no first or second derivative.
        count, total = over_others(is_zero.long()), over_others(zeros)
        pair = (total * total - over_others(zeros * zeros)) / 2
        more = _MANY_ZEROS(zeros, count > 2, 3)
        zero_part = total.where(count == 1, pair.where(count == 2, more)).where(count > 0, 1)
        return (nonzero_part * zero_part).to(src.dtype)


_MANY_ZEROS = _ManyZeros("many_zeros", ["zeros", "is_many"], "int orders", 1)
PRODUCT = _Product("mul", ["src"], Result.GROUPS)
PRODUCT_GRADIENT = _ProductGradient(
    "product_gradient", ["src", "gradient", "start?"], Result.MEMBERS
)
