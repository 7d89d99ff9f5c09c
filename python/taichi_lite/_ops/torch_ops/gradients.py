"""The gradients of `ti.scatter` and of the segment reductions, from the operators on groups."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from taichi_lite._ops.torch_ops.extrema import MAX, TIE_GRADIENT, WINNER_GRADIENT
from taichi_lite._ops.torch_ops.groups import GATHER, MEAN_GRADIENT, Groups
from taichi_lite._ops.torch_ops.operators import wide
from taichi_lite._ops.torch_ops.products import PRODUCT, PRODUCT_GRADIENT

_SPELLINGS = {"sum": "add", "prod": "mul", "multiply": "mul", "amin": "min", "amax": "max"}


def usual_name(reduce: str | None) -> str | None:
    return None if reduce is None else _SPELLINGS.get(reduce, reduce)


def is_linear(reduce: str | None) -> bool:
    return reduce in (None, "add", "sum", "mean")


def is_extremum(reduce: str | None) -> bool:
    return usual_name(reduce) in ("min", "max")


def values_to_keep(
    reduce: str | None, start: Tensor | None, src: Tensor, result: Tensor
) -> Sequence[Tensor | None]:
    """What the gradients need: `start`, `src` and the best values, or None for each."""
    if is_linear(reduce):
        return None, None, None
    return start, src, result if is_extremum(reduce) else None


def segment_gradient(groups: Groups, gradient: Tensor, reduce: str, src: Any, best: Any) -> Tensor:
    if usual_name(reduce) == "add":
        return GATHER(gradient, *groups)
    if reduce == "mean":
        return MEAN_GRADIENT(gradient, groups.counts(gradient.ndim), *groups)
    if usual_name(reduce) == "mul":
        return PRODUCT_GRADIENT(src, gradient, None, *groups)
    return TIE_GRADIENT(src, gradient, best, None, *groups)[0]


def scatter_gradients(
    groups: Groups,
    gradient: Tensor,
    reduce: str | None,
    include_self: bool,
    needed: Sequence[bool],
    kept: Sequence[Any],
) -> tuple[Any, Any]:
    """For the destination and for the source. One that is not `needed` may be None."""
    (needs_own, needs_src, *_), (start, src, best), rank = needed, kept, gradient.ndim
    own = each = None
    if reduce is None:
        numbers = groups.filled(rank, groups.member_numbers(rank))
        last = MAX(numbers, *groups)[1]
        if needs_own:
            own = gradient.where(last == numbers.shape[groups.axis], 0)
        if needs_src:
            each = WINNER_GRADIENT(gradient, last.expand(gradient.shape), *groups)
    elif not include_self:
        if needs_own:
            own = gradient.where(groups.counts(rank) == 0, 0)
        if needs_src:
            each = segment_gradient(groups, gradient, reduce, src, best)
    elif reduce == "add":
        own, each = gradient, GATHER(gradient, *groups) if needs_src else None
    elif reduce == "mean":
        counts = groups.counts(rank) + 1
        if needs_own:
            own = (wide(gradient) / counts).to(gradient.dtype)
        if needs_src:
            each = MEAN_GRADIENT(gradient, counts, *groups)
    elif reduce == "mul":
        if needs_own:
            own = gradient * PRODUCT(src, *groups)
        if needs_src:
            each = PRODUCT_GRADIENT(src, gradient, start, *groups)
    else:
        own_wins = torch.logical_or(start == best, start.isnan())
        each, share = TIE_GRADIENT(src, gradient, best, own_wins, *groups)
        if needs_own:
            own = share.where(own_wins, 0)
    return own, each
