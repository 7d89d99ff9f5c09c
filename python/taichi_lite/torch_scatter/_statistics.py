"""What torch_scatter's composite functions mean. As in `_reductions`, no argument changes."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from taichi_lite._ops.torch_ops.deviations import SQUARED_DEVIATIONS, STD, deviations_of
from taichi_lite._ops.torch_ops.exponentials import LOG_SOFTMAX, LOGSUMEXP, SOFTMAX
from taichi_lite._ops.torch_ops.extrema import MAX
from taichi_lite._ops.torch_ops.operators import wide
from taichi_lite.torch_scatter._arguments import check_out, read_groups

# torch_scatter adds `eps` to a sum that is at least 1, and by default only to guard the logarithm.
_NEGLIGIBLE_EPS = 1e-12


def _require_floats(src: Tensor, function: str) -> None:
    if not src.dtype.is_floating_point:
        raise ValueError(f"{function} needs floating-point values, but src has {src.dtype}")


def softmax(src: Tensor, index: Tensor, dim: int, dim_size: Any) -> Tensor:
    groups = read_groups(src, index, "index", dim, None, dim_size)
    _require_floats(src, "scatter_softmax")
    return SOFTMAX(src, *groups)


def log_softmax(src: Tensor, index: Tensor, dim: int, dim_size: Any, eps: float) -> Tensor:
    groups = read_groups(src, index, "index", dim, None, dim_size)
    _require_floats(src, "scatter_log_softmax")
    result = LOG_SOFTMAX(src, *groups)
    if abs(eps) <= _NEGLIGIBLE_EPS:
        return result
    # A group's largest probability is the reciprocal of the sum that `eps` is added to.
    shifts = (eps * wide(MAX(result, *groups)[0]).exp()).log1p().to(src.dtype)
    return result - groups.hand_out(shifts)


def _log_add(first: Tensor, second: Tensor) -> Tensor:
    """As `torch.logaddexp`, whose derivatives are NaN at infinities. It keeps neither argument."""
    are_finite = first.isfinite() & second.isfinite()
    sums = torch.logaddexp(first.where(are_finite, 0), second.where(are_finite, 0))
    return sums.where(are_finite, first.where((first >= second) | first.isnan(), second))


def logsumexp(src: Tensor, index: Tensor, dim: int, out: Any, dim_size: Any, eps: float) -> Tensor:
    groups = read_groups(src, index, "index", dim, out, dim_size)
    _require_floats(src, "scatter_logsumexp")
    if out is not None:
        src = check_out(out, src, groups.axis, None)
    result = LOGSUMEXP(src, *groups)
    groups = groups._replace(size=result.shape[groups.axis])
    if abs(eps) > _NEGLIGIBLE_EPS:
        gaps = (MAX(src, *groups)[0] - result).where(result.isfinite(), -math.inf)
        result = result + (eps * gaps.exp()).log1p()
    if out is not None:
        return _log_add(wide(out), result).to(src.dtype)
    return result.where(groups.counts(src.ndim) > 0, 0).to(src.dtype)


def std(
    src: Tensor, index: Tensor, dim: int, out: Any, dim_size: Any, unbiased: bool
) -> tuple[Tensor, Tensor]:
    """The deviations and, given `out`, the sums of squares that torch_scatter leaves there."""
    groups = read_groups(src, index, "index", dim, out, dim_size)
    if not (src.dtype.is_floating_point or src.dtype.is_complex):
        src = src.to(torch.get_default_dtype())
    if out is None:
        return STD[bool(unbiased)](src, *groups)[0], src.new_empty(0)
    src = check_out(out, src, groups.axis, None)
    squares, _, counts = SQUARED_DEVIATIONS(src, *groups)
    squares = squares + out
    return deviations_of(squares, counts, unbiased)[0].to(src.dtype), squares
