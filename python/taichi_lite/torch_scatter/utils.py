"""The function that programs import from `torch_scatter.utils`."""

from torch import Tensor


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """A view of the index `src` in the shape of `other`, as `scatter` reads it along `dim`."""
    leading = dim % other.dim() if src.dim() == 1 else 0
    trailing = other.dim() - leading - src.dim()
    return src.view([1] * leading + list(src.shape) + [1] * trailing).expand_as(other)
