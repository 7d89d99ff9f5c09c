"""The product of each group."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from taichi_lite._ops.torch_ops.groups import GATHER, SUM, GroupGradient, Groups, OnGroups, Result
from taichi_lite._ops.torch_ops.operators import wide


class _Product(OnGroups):
    def kept(self, src: Tensor, results: Any) -> Sequence[Tensor]:
        return (src,)

    def gradient(self, groups: Groups, gradient: Tensor, *kept: Tensor) -> Tensor:
        return PRODUCT_GRADIENT(*kept, gradient, None, *groups)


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
        # follows from their sum and their squares. That of more has no first or second derivative,
        # so the product's own are exact up to the third.
        count, total = over_others(is_zero.long()), over_others(zeros)
        pair = (total * total - over_others(zeros * zeros)) / 2
        zero_part = total.where(count == 1, pair.where(count == 2, 0)).where(count > 0, 1)
        return (nonzero_part * zero_part).to(src.dtype)


PRODUCT = _Product("mul", ["src"], Result.GROUPS)
PRODUCT_GRADIENT = _ProductGradient(
    "product_gradient", ["src", "gradient", "start?"], Result.MEMBERS
)
