"""The sum of each group's squared distances from its mean."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from taichi_lite._ops.torch_ops.groups import GATHER, MEAN, GroupGradient, Groups, OnGroups, Result
from taichi_lite._ops.torch_ops.operators import wide


class _SquaredDeviations(OnGroups):
    """It also gives the means and the counts."""

    def kept(self, src: Tensor, results: Any) -> Sequence[Tensor]:
        return src, results[1]

    def gradient(self, groups: Groups, gradient: Tensor, *kept: Tensor) -> Tensor:
        src, means = kept
        return SQUARED_DEVIATIONS_GRADIENT(src, gradient, means, *groups)


class _SquaredDeviationsGradient(GroupGradient):
    def on_members(self, groups: Groups, *arrays: Any) -> Tensor:
        src, gradient, _ = arrays
        # The given means are constants to autograd.
        deviations = wide(src) - GATHER(MEAN(wide(src), *groups)[0], *groups)
        return (GATHER(2 * gradient, *groups) * deviations).to(src.dtype)


SQUARED_DEVIATIONS = _SquaredDeviations(
    "squared_deviations", ["src"], Result.WIDE_GROUPS, Result.WIDE_GROUPS, Result.COUNTS
)
SQUARED_DEVIATIONS_GRADIENT = _SquaredDeviationsGradient(
    "squared_deviations_gradient", ["src", "gradient", "means"], Result.MEMBERS
)
