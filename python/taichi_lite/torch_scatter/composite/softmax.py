"""The softmax of each group, and its logarithm."""

from torch import Tensor

from taichi_lite.torch_scatter import _calls


def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    """The softmax over the elements of `src` along `dim` that have the same `index`."""
    return _calls.softmax(src, index, dim, dim_size)


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    """The logarithm of `scatter_softmax`. `eps` is added to each sum of `exp(x - max)`."""
    return _calls.log_softmax(src, index, dim, dim_size, eps)
