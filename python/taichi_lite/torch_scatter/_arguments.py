"""Reads and checks the arguments that torch_scatter's functions share."""

from __future__ import annotations

import operator
from typing import Any

import torch
from torch import Tensor

from taichi_lite._interop import torch_modes
from taichi_lite._ops.torch_ops.groups import Groups


def _require_beside(tensor: Any, what: str, src: Any) -> None:
    for name, value in (("src", src), (what, tensor)):
        if not isinstance(value, Tensor):
            raise TypeError(f"{name} must be a tensor, not {type(value).__name__}")
    if tensor.device != src.device:
        raise ValueError(f"{what} is on {tensor.device}, but src is on {src.device}")


def read_axis(src: Tensor, positions: Tensor, layout: str, dim: int) -> int:
    """A scatter's is `dim`. Segments lie along the last axis of their positions."""
    what = "indptr" if layout == "bounds" else "index"
    if not (type(src) is type(positions) is Tensor and src.is_cpu and positions.is_cpu):
        _require_beside(positions, what, src)
    rank: int = src.ndim
    given: int = positions.ndim
    if given > rank or (given == 0 and layout != "index"):
        raise ValueError(
            f"{what} must have from one axis to as many as src, but it has shape "
            f"{tuple(positions.shape)} and src {tuple(src.shape)}"
        )
    if layout != "index":
        return given - 1
    if not -rank <= dim < rank:
        raise IndexError(f"dim is {dim}, which is out of range for a src of {rank} axes")
    return operator.index(dim) % rank


def read_groups(
    src: Tensor, positions: Tensor, layout: str, dim: int, out: Any, dim_size: Any
) -> Groups:
    """The groups that the elements of `src` fall into. `out` overrides `dim_size`."""
    axis = read_axis(src, positions, layout, dim)
    shape = positions.shape
    if out is not None:
        _require_beside(out, "out", src)
        if out.ndim != src.ndim:
            raise ValueError(f"out has {out.ndim} axes, but src has {src.ndim}")
        dim_size = out.shape[axis]
    # A symbol for an extent is never 0 or 1, or else cannot be asked.
    if layout == "bounds":
        if type(shape[-1]) is int and shape[-1] == 0:
            positions = positions.new_zeros((*shape[:-1], 1))
        return Groups(positions, layout, axis, src.shape[axis], False)
    if positions.dtype.is_floating_point and positions.numel() == 0:
        positions = positions.long()  # `torch.tensor([])`, as for a graph with no edges
    along = 0 if len(shape) <= 1 else axis
    if along >= len(shape) or (type(shape[along]) is int and shape[along] == 1):
        positions = positions[(..., *[None] * (along + 1 - len(shape)))]
        extents = [*positions.shape[:along], src.shape[axis], *positions.shape[along + 1 :]]
        positions = positions.expand(extents)
    if type(dim_size) is not int and dim_size is not None:
        dim_size = _read_size(dim_size)
    return Groups(positions, layout, axis, dim_size, False)


def _read_size(dim_size: Any) -> Any:
    size = dim_size.item() if isinstance(dim_size, Tensor) else dim_size
    if isinstance(size, torch.SymInt):
        return size
    try:
        return operator.index(size)
    except TypeError:
        raise TypeError(f"dim_size must be an integer, not {type(size).__name__}") from None


def check_out(
    out: Tensor, src: Tensor, axis: int, extent: Any, may_be_larger: bool = False
) -> Tensor:
    """Raises unless `out` is like `src`, with this extent along `axis`. None allows any.

    It gives `src`, which under autocast takes the type of `out`.
    """
    _require_beside(out, "out", src)
    if out.dtype != src.dtype:
        if not torch_modes.autocast_mixes(out, src):
            raise TypeError(f"out has the dtype {out.dtype}, but src has {src.dtype}")
        src = src.to(out.dtype)
    wanted = list(src.shape)

    def problem() -> str:
        return f"out must have the shape {tuple(wanted)}, not {tuple(out.shape)}"

    if out.ndim != src.ndim:
        raise ValueError(f"out has {out.ndim} axes, but src has {src.ndim}")
    wanted[axis] = out.shape[axis] if extent is None else extent
    for given, needed in zip(out.shape, wanted, strict=True):
        torch._check_value(given >= needed if may_be_larger else given == needed, problem)
    return src
