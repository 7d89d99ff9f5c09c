"""Each group's standard deviation, and the sum of its squared distances from its mean."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from taichi_lite._ops.torch_ops.groups import GATHER, MEAN, GroupGradient, Groups, OnGroups, Result
from taichi_lite._ops.torch_ops.operators import wide

# torch_scatter adds this to the divisor of a variance.
_DIVISOR_EPS = 1e-6


def deviations_of(squares: Tensor, counts: Tensor, unbiased: bool) -> tuple[Tensor, Tensor]:
    """The standard deviations, and the divisors of the variances."""
    divisors = (counts - 1 if unbiased else counts).clamp(min=1).to(squares.dtype) + _DIVISOR_EPS
    # The root has no derivative at 0, where `torch.std` too gives a gradient of 0.
    varies = squares != 0
    return (squares / divisors).where(varies, 1).sqrt().where(varies, 0), divisors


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


class _StandardDeviation(OnGroups):
    """It also gives the means, and each group's derivative for a unit of distance from its mean."""

    def __init__(self, kernel: str, unbiased: bool) -> None:
        super().__init__(kernel, ["src"], Result.GROUPS, Result.WIDE_GROUPS, Result.WIDE_GROUPS)
        self._unbiased = unbiased

    def kept(self, src: Tensor, results: Any) -> Sequence[Tensor]:
        return src, *results[1:]

    def gradient(self, groups: Groups, gradient: Tensor, *kept: Tensor) -> Tensor:
        src, means, slopes = kept
        return STD_GRADIENT[self._unbiased](src, gradient, means, slopes, *groups)


class _StandardDeviationGradient(GroupGradient):
    def __init__(self, kernel: str, unbiased: bool) -> None:
        super().__init__(kernel, ["src", "gradient", "means", "slopes"], Result.MEMBERS)
        self._unbiased = unbiased

    def on_members(self, groups: Groups, *arrays: Any) -> Tensor:
        # The given means and slopes are constants to autograd.
        src, gradient, *_ = arrays
        squares, means, counts = SQUARED_DEVIATIONS(src, *groups)
        roots, divisors = deviations_of(squares, counts, self._unbiased)
        halves = (wide(gradient) / (2 * divisors * roots.where(roots != 0, 1))).where(roots != 0, 0)
        return SQUARED_DEVIATIONS_GRADIENT(src, halves, means, *groups)


# By whether they are unbiased.
STD = {True: _StandardDeviation("std", True), False: _StandardDeviation("biased_std", False)}
STD_GRADIENT = {
    True: _StandardDeviationGradient("std_gradient", True),
    False: _StandardDeviationGradient("biased_std_gradient", False),
}
SQUARED_DEVIATIONS = _SquaredDeviations(
    "squared_deviations", ["src"], Result.WIDE_GROUPS, Result.WIDE_GROUPS, Result.COUNTS
)
SQUARED_DEVIATIONS_GRADIENT = _SquaredDeviationsGradient(
    "squared_deviations_gradient", ["src", "gradient", "means"], Result.MEMBERS
)
