"""The standard deviation of each group."""

from torch import Tensor

from taichi_lite.torch_scatter import _calls


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """The standard deviation of each group, or 0 if it has under two elements.

    The sums of squared deviations are added to `out`, and the result is a new tensor made of those.
    """
    return _calls.std(src, index, dim, out, dim_size, unbiased)
