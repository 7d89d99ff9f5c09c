"""The minimum and the maximum of each group, and the two rules for their gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from taichi_lite._ops.torch_ops.groups import GATHER, SUM, GroupGradient, Groups, OnGroups, Result
from taichi_lite._ops.torch_ops.operators import wide


class _Extremum(OnGroups):
    """It also gives each group's first winner, which takes the whole gradient."""

    def kept(self, src: Tensor, results: Any) -> Sequence[Tensor]:
        return (results[1],)

    def gradient(self, groups: Groups, gradient: Tensor, *kept: Tensor) -> Tensor:
        return WINNER_GRADIENT(gradient, *kept, *groups)


class _WinnerGradient(GroupGradient):
    def on_members(self, groups: Groups, *arrays: Any) -> Tensor:
        gradient, winners = arrays
        wins = GATHER(winners, *groups) == groups.member_numbers(gradient.ndim)
        return GATHER(gradient, *groups).where(wins, 0)


class _TieGradient(GroupGradient):
    """Equal winners share the gradient. The second result is the share of each."""

    def on_members(self, groups: Groups, *arrays: Any) -> tuple[Tensor, Tensor]:
        src, gradient, best, own_wins = arrays
        wins = (src == GATHER(best.detach(), *groups)) | src.isnan()
        counts = SUM(wins.long(), *groups)
        if own_wins is not None:
            counts = counts + own_wins
        share = (wide(gradient) / counts.clamp(min=1)).to(gradient.dtype)
        return GATHER(share, *groups).where(wins, 0), share


ARG_MIN = _Extremum("arg_min", ["src"], Result.GROUPS, Result.WINNERS)
ARG_MAX = _Extremum("arg_max", ["src"], Result.GROUPS, Result.WINNERS)
MIN = _Extremum("min", ["src"], Result.GROUPS, Result.WINNERS)
MAX = _Extremum("max", ["src"], Result.GROUPS, Result.WINNERS)
WINNER_GRADIENT = _WinnerGradient("winner_gradient", ["gradient", "winners"], Result.MEMBERS)
TIE_GRADIENT = _TieGradient(
    "tie_gradient", ["src", "gradient", "best", "own_wins?"], Result.MEMBERS, Result.GROUPS
)
