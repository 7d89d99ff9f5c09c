"""Finds the gradient or the dual of a field, an ndarray or a tensor."""

from __future__ import annotations

import sys
import warnings
from typing import TYPE_CHECKING, Any

from taichi_lite._interop import pytorch
from taichi_lite._storage.field import GridField
from taichi_lite._storage.ndarray import Ndarray

if TYPE_CHECKING:
    from torch import Tensor


# The roles of the derivatives that a tape or forward mode lends to a field or an ndarray.
BORROWED = {"grad": "_borrowed_grad", "dual": "_borrowed_dual"}


def _own_shadow(tensor: Tensor, role: str) -> Tensor | None:
    if role == "dual" or tensor.is_leaf:
        return getattr(tensor, role, None)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch does not expect this of a computed tensor
        return tensor.grad


def _tensor_shadow(tensor: Tensor, role: str) -> Tensor | None:
    """A tensor that requires a gradient is given one. A view shares that of its base."""
    shadow = _own_shadow(tensor, role)
    if shadow is not None or not tensor.requires_grad:
        return shadow
    base = tensor._base
    if base is not None and base.requires_grad and base.dtype == tensor.dtype:
        whole = _tensor_shadow(base, role)
        assert whole is not None
        if whole.stride() != base.stride():
            raise ValueError(f"a view needs a base whose .{role} has the same strides as the base")
        offset = whole.storage_offset() + tensor.storage_offset() - base.storage_offset()
        return whole.as_strided(tensor.shape, tensor.stride(), offset)
    shadow = sys.modules["torch"].zeros_like(tensor)
    setattr(tensor, role, shadow)
    return shadow


def shadow_of(value: object, role: str) -> Any:
    """`value.grad` or `value.dual`, or None if it has no memory for that."""
    if isinstance(value, Ndarray):
        return getattr(value, role)
    if isinstance(value, GridField):
        shadow = getattr(value, role)
        return shadow if shadow is not None and shadow._components[0].leaf is not None else None
    return _tensor_shadow(value, role) if pytorch.is_tensor(value) else None


def borrowed_shadow(grid: Any, role: str) -> Any:
    if role not in vars(grid):
        setattr(grid, role, grid._make_shadow(role))
    return getattr(grid, role)
