"""The logarithm of the sum of the exponentials of each group."""

from torch import Tensor

from taichi_lite.torch_scatter import _calls


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """`log(sum(exp(x)))` for each group, or 0 if it is empty.

    A value in `out` counts as one more element. `eps` is added to each sum of `exp(x - max)`.
    """
    return _calls.logsumexp(src, index, dim, out, dim_size, eps)
