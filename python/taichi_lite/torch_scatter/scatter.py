"""Reductions of the elements that have the same index, in any order."""

from torch import Tensor

from taichi_lite.torch_scatter import _calls


def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """The sum of each group, added to `out` if that is given."""
    return _calls.reduce(src, index, "index", dim, out, dim_size, "sum")


def scatter_add(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """The same as `scatter_sum`."""
    return _calls.reduce(src, index, "index", dim, out, dim_size, "sum")


def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """The product of each group, multiplied into `out` if that is given."""
    return _calls.reduce(src, index, "index", dim, out, dim_size, "mul")


def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """The mean of each group, or 0 if it is empty. Integers round down."""
    return _calls.reduce(src, index, "index", dim, out, dim_size, "mean")


def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The minimum of each group and its first position, or 0 and `src.size(dim)`."""
    return _calls.reduce_with_arg(src, index, "index", dim, out, dim_size, "min")


def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The maximum of each group and its first position, or 0 and `src.size(dim)`."""
    return _calls.reduce_with_arg(src, index, "index", dim, out, dim_size, "max")


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduces the elements of `src` along `dim` that have the same `index`.

    `reduce` is "sum", "add", "mul", "mean", "min" or "max". A 1-D `index` lies along `dim`, and any
    other is broadcast from the first axes of `src`. The result has `dim_size` elements along `dim`,
    or as many as the largest index needs. Given `out`, it reduces into the values that are there.
    """
    return _calls.reduce(src, index, "index", dim, out, dim_size, reduce)
