"""The softmax of each group, its logarithm, and the logarithm of its denominator."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from taichi_lite._ops.torch_ops.groups import (
    GATHER,
    SUM,
    GroupGradient,
    Groups,
    OnGroups,
    Result,
    least_size,
    library_of,
)
from taichi_lite._ops.torch_ops.operators import Saved, wide


def _group_totals(values: Tensor, groups: Groups) -> Tensor:
    """For each member, the sum over its group."""
    return groups.hand_out(SUM(values, *groups))


class _Normalisation(OnGroups):
    """It takes no "bounds", and its gradient needs only its result."""

    def kept(self, src: Tensor, results: Any) -> Sequence[Tensor]:
        return (results,)

    def record(self, *arguments: Any) -> Any:
        src, positions, layout, axis, size, follows_init = arguments
        if size is None:  # the result does not show it, so the gradient would search for it again
            size = least_size(library_of(src), positions, layout)
        return super().record(src, positions, layout, axis, size, follows_init)

    def slot_of_result(self, arguments: Sequence[Any]) -> int | None:
        return 1


class _Softmax(_Normalisation):
    def gradient(self, groups: Groups, gradient: Tensor, *kept: Tensor) -> Tensor:
        return SOFTMAX_GRADIENT(gradient, *kept, *groups)

    def tangent(self, saved: Saved, ones: Tensor, *tangents: Tensor) -> Tensor:
        # Its Jacobian is symmetric.
        return self.gradients(saved, tangents[0].to(ones.dtype))[0]


class _SoftmaxGradient(GroupGradient):
    def on_members(self, groups: Groups, *arrays: Any) -> Tensor:
        gradient, result = map(wide, arrays)
        return (result * (gradient - _group_totals(gradient * result, groups))).to(arrays[0].dtype)


class _LogSoftmax(_Normalisation):
    def gradient(self, groups: Groups, gradient: Tensor, *kept: Tensor) -> Tensor:
        return LOG_SOFTMAX_GRADIENT(gradient, *kept, *groups)

    def tangent(self, saved: Saved, ones: Tensor, *tangents: Tensor) -> Tensor:
        (positions, result), tangent = saved.tensors, wide(tangents[0])
        totals = _group_totals(wide(result).exp() * tangent, Groups(positions, *saved.details))
        return (tangent - totals).to(ones.dtype)


class _LogSoftmaxGradient(GroupGradient):
    def on_members(self, groups: Groups, *arrays: Any) -> Tensor:
        gradient, result = map(wide, arrays)
        return (gradient - result.exp() * _group_totals(gradient, groups)).to(arrays[0].dtype)


class _LogSumExp(OnGroups):
    def kept(self, src: Tensor, results: Any) -> Sequence[Tensor]:
        return src, results

    def gradient(self, groups: Groups, gradient: Tensor, *kept: Tensor) -> Tensor:
        src, result = kept
        return LOGSUMEXP_GRADIENT(src, gradient, result, *groups)


class _LogSumExpGradient(GroupGradient):
    def on_members(self, groups: Groups, *arrays: Any) -> Tensor:
        src, gradient, result = arrays
        exponents = (wide(src) - GATHER(result, *groups)).where(src != -math.inf, -math.inf)
        return (GATHER(gradient, *groups) * exponents.exp()).to(src.dtype)


SOFTMAX = _Softmax("softmax", ["src"], Result.MEMBERS)
SOFTMAX_GRADIENT = _SoftmaxGradient("softmax_gradient", ["gradient", "result"], Result.MEMBERS)
LOG_SOFTMAX = _LogSoftmax("log_softmax", ["src"], Result.MEMBERS)
LOG_SOFTMAX_GRADIENT = _LogSoftmaxGradient(
    "log_softmax_gradient", ["gradient", "result"], Result.MEMBERS
)
LOGSUMEXP = _LogSumExp("logsumexp", ["src"], Result.WIDE_GROUPS)
LOGSUMEXP_GRADIENT = _LogSumExpGradient(
    "logsumexp_gradient", ["src", "gradient", "result"], Result.MEMBERS
)
