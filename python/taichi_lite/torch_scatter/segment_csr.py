"""Reductions of segments, given their bounds."""

from torch import Tensor

from taichi_lite.torch_scatter import _calls


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """The sum of each segment."""
    return _calls.reduce(src, indptr, "bounds", -1, out, None, "sum")


def segment_add_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """The same as `segment_sum_csr`."""
    return _calls.reduce(src, indptr, "bounds", -1, out, None, "sum")


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """The mean of each segment, or 0 if it is empty. Integers round towards zero."""
    return _calls.reduce(src, indptr, "bounds", -1, out, None, "mean")


def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The minimum of each segment and its first position, or 0 and `src.size(indptr.dim() - 1)`."""
    return _calls.reduce_with_arg(src, indptr, "bounds", -1, out, None, "min")


def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The maximum of each segment and its first position, or 0 and `src.size(indptr.dim() - 1)`."""
    return _calls.reduce_with_arg(src, indptr, "bounds", -1, out, None, "max")


def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Reduces `src` from `indptr[..., k]` up to `indptr[..., k + 1]`, along the last axis of that.

    `reduce` is "sum", "add", "mean", "min" or "max". `out` is overwritten.
    """
    return _calls.reduce(src, indptr, "bounds", -1, out, None, reduce)


def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Repeats element k of `src` over segment k. The others are 0, or stay as `out` has them."""
    return _calls.gather(src, indptr, "bounds", out)
