"""What torch_scatter's reductions and gathers mean, in terms of the operators on groups.

These functions change no argument. Given `out`, they return the values that it is to have.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from taichi_lite._interop import pytorch, torch_modes
from taichi_lite._ops.torch_ops.along_axis import padded
from taichi_lite._ops.torch_ops.extrema import ARG_MAX, ARG_MIN, MAX, MIN
from taichi_lite._ops.torch_ops.groups import (
    GATHER,
    MEAN,
    SUM,
    Groups,
    is_deterministic,
    library_of,
)
from taichi_lite._ops.torch_ops.operators import wide
from taichi_lite._ops.torch_ops.products import PRODUCT
from taichi_lite.torch_scatter._arguments import check_out, read_axis, read_groups

_note_write = pytorch.version_incrementer(torch)


def _integer_mean(src: Tensor, groups: Groups, out: Tensor | None) -> Tensor:
    """A scatter's rounds down, and a segment's rounds towards zero."""
    means, counts = MEAN(src, *groups)
    if out is None and (groups.layout == "index" or not src.dtype.is_signed):
        return means
    if groups.layout != "bounds":
        groups = groups._replace(size=means.shape[groups.axis])
    # The remainder is below the count, so it is right even if the sum wraps.
    exact = src if src.element_size() >= 4 else src.int()
    remainders = SUM(exact, *groups).long() - means.long() * counts
    remainders = remainders if exact.element_size() == 8 else remainders % 2**32
    quotients, counts = means.long(), counts.clamp(min=1)
    if out is not None:
        remainders = padded(remainders, out.shape) + out.long() % counts
        quotients = padded(quotients, out.shape) + out.long() // counts + remainders // counts
        remainders = remainders % counts
    if groups.layout != "index" and src.dtype.is_signed:
        quotients = quotients + ((quotients < 0) & (remainders != 0))
    return quotients.to(src.dtype)


def _mean(src: Tensor, groups: Groups, out: Tensor | None) -> Tensor:
    """The values in `out` add to the sums, but not to the counts."""
    if not src.dtype.is_floating_point:
        return _integer_mean(src, groups, out)
    means, counts = MEAN(src, *groups)
    if out is None:
        return means
    return (wide(out) / counts.clamp(min=1) + padded(means, out.shape)).to(out.dtype)


def _extremum(src: Tensor, groups: Groups, out: Tensor | None, reduce: str) -> Any:
    values, winners = (ARG_MIN if reduce == "min" else ARG_MAX)(src, *groups)
    if out is None:
        return values, winners
    nobody = src.shape[groups.axis]
    wins = (winners != nobody) & (values < out if reduce == "min" else values > out)
    return values.where(wins, out), winners.masked_fill(~wins, nobody)


def _reduce(src: Tensor, groups: Groups, out: Tensor | None, reduce: str) -> Tensor:
    if reduce in ("sum", "add"):
        sums = SUM(src, *groups)
        return sums if out is None else out + padded(sums, out.shape)
    if reduce == "mean":
        return _mean(src, groups, out)
    if reduce in ("min", "max"):
        if out is None:
            return (MIN if reduce == "min" else MAX)(src, *groups)[0]
        return _extremum(src, groups, out, reduce)[0]
    if reduce == "mul" and groups.layout == "index":
        products = PRODUCT(src, *groups)
        # The backward pass needs the values that are about to be overwritten.
        return products if out is None else out.clone() * products
    names = "'sum', 'add', 'mul', " if groups.layout == "index" else "'sum', 'add', "
    raise ValueError(f"reduce must be {names}'mean', 'min' or 'max', not {reduce!r}")


def reduce(
    src: Tensor, positions: Tensor, layout: str, dim: int, out: Any, dim_size: Any, reduce: str
) -> Tensor:
    groups = read_groups(src, positions, layout, dim, out, dim_size)
    if out is not None:
        # As `Tensor.scatter_add_` does, these leave the far ends of a larger `out` alone.
        may_be_larger = layout == "index" and reduce in ("sum", "add", "mean")
        src = check_out(
            out, src, groups.axis, groups.extents(src.ndim, groups.size)[1], may_be_larger
        )
        if layout == "bounds":  # it is overwritten, where the others accumulate
            out = None
    if src.dtype.is_complex and reduce in ("sum", "add", "mean"):
        src, out = (
            each if each is None else torch.view_as_real(each.resolve_conj()) for each in (src, out)
        )
        return torch.view_as_complex(_reduce(src, groups, out, reduce))
    return _reduce(src, groups, out, reduce)


def reduce_with_arg(
    src: Tensor, positions: Tensor, layout: str, dim: int, out: Any, dim_size: Any, reduce: str
) -> Any:
    groups = read_groups(src, positions, layout, dim, out, dim_size)
    if out is not None:
        src = check_out(out, src, groups.axis, groups.extents(src.ndim, groups.size)[1])
    return _extremum(src, groups, None if layout == "bounds" else out, reduce)


@torch_modes.eager
def add_in_place(src: Any, index: Any, dim: int, out: Any) -> bool:
    """Does `scatter_sum` in a time that does not grow with `out`, if nothing has to follow it."""
    if (
        not (type(src) is type(index) is type(out) is Tensor)
        or torch_modes.must_see(out, index, src)
        or (out.is_inference() and not torch.is_inference_mode_enabled())
    ):
        return False
    axis, shape = read_axis(src, index, "index", dim), src.shape
    in_order = is_deterministic()
    # The general way takes whatever is unusual, and words the errors.
    if index.shape not in (shape, shape[axis : axis + 1]) or out.device != src.device:
        return False
    try:
        library_of(out).scatter(out, axis, index, src, "add", True, False, in_order, True)
    except (TypeError, ValueError):
        return False
    _note_write(out)
    return True


def gather(src: Tensor, positions: Tensor, layout: str, out: Any) -> Tensor:
    axis = read_axis(src, positions, layout, -1)
    if layout != "bounds":
        if out is not None:
            src = check_out(out, src, axis, positions.shape[axis])
        return GATHER(src, positions, layout, axis, src.shape[axis], False)
    groups = read_groups(src, positions, layout, -1, None, None)
    if out is None:
        return GATHER(src, groups.positions, layout, axis, None, False)
    src = check_out(out, src, axis, None)
    groups = groups._replace(size=out.shape[axis])
    shape = groups.spread_shape(src.ndim)
    shape[axis] -= 1
    is_covered = GATHER(src.new_ones((), dtype=torch.bool).expand(shape), *groups)
    return GATHER(src, *groups).where(is_covered, out)
