"""Reductions of segments, given each element's segment in a sorted index."""

from torch import Tensor

from taichi_lite.torch_scatter import _calls


def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """The sum of each segment, added to `out` if that is given."""
    return _calls.reduce(src, index, "sorted", -1, out, dim_size, "sum")


def segment_add_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """The same as `segment_sum_coo`."""
    return _calls.reduce(src, index, "sorted", -1, out, dim_size, "sum")


def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """The mean of each segment, or 0 if it is empty. Integers round towards zero."""
    return _calls.reduce(src, index, "sorted", -1, out, dim_size, "mean")


def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """The minimum of each segment and its first position, or 0 and `index.size(-1)`."""
    return _calls.reduce_with_arg(src, index, "sorted", -1, out, dim_size, "min")


def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """The maximum of each segment and its first position, or 0 and `index.size(-1)`."""
    return _calls.reduce_with_arg(src, index, "sorted", -1, out, dim_size, "max")


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """As `scatter` along the last axis of `index`, which must ascend along it.

    `reduce` is "sum", "add", "mean", "min" or "max".
    """
    return _calls.reduce(src, index, "sorted", -1, out, dim_size, reduce)


def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    """The elements of `src` at `index`, along the last axis of `index`, on which it ascends."""
    return _calls.gather(src, index, "sorted", out)
