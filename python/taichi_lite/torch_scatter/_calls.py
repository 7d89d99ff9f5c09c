"""Takes a call to its meaning, and writes `out`. TorchScript and `torch.compile` read this code.

TorchScript compiles only the first branch of each function, where the meaning is one operator.
"""

import torch
from torch import Tensor

from taichi_lite._ops.torch_ops.registration import define_composite, is_compiling
from taichi_lite.torch_scatter import _reductions, _statistics

_REDUCTION = (
    "(Tensor src, Tensor positions, str layout, int dim, Tensor? start, SymInt? dim_size, "
    "str reduce)"
)
_SCATTER = "Tensor src, Tensor index, int dim"

_reduce_groups = define_composite("reduce_groups", f"{_REDUCTION} -> Tensor", _reductions.reduce)
_reduce_groups_with_arg = define_composite(
    "reduce_groups_with_arg", f"{_REDUCTION} -> (Tensor, Tensor)", _reductions.reduce_with_arg
)
_gather_groups = define_composite(
    "gather_groups",
    "(Tensor src, Tensor positions, str layout, Tensor? start) -> Tensor",
    _reductions.gather,
)
_scatter_softmax = define_composite(
    "scatter_softmax", f"({_SCATTER}, SymInt? dim_size) -> Tensor", _statistics.softmax
)
_scatter_log_softmax = define_composite(
    "scatter_log_softmax",
    f"({_SCATTER}, SymInt? dim_size, float eps) -> Tensor",
    _statistics.log_softmax,
)
_scatter_logsumexp = define_composite(
    "scatter_logsumexp",
    f"({_SCATTER}, Tensor? start, SymInt? dim_size, float eps) -> Tensor",
    _statistics.logsumexp,
)
_scatter_std = define_composite(
    "scatter_std",
    f"({_SCATTER}, Tensor? start, SymInt? dim_size, bool unbiased) -> (Tensor, Tensor)",
    _statistics.std,
)


def reduce(
    src: Tensor,
    positions: Tensor,
    layout: str,
    dim: int,
    out: Tensor | None,
    dim_size: int | None,
    how: str,
) -> Tensor:
    if torch.jit.is_scripting():
        result = torch.ops.taichi_lite.reduce_groups(
            src, positions, layout, dim, out, dim_size, how
        )
    elif (
        out is not None
        and layout == "index"
        and how in ("sum", "add")
        and not is_compiling()
        and _reductions.add_in_place(src, positions, dim, out)
    ):
        return out
    else:
        result = _reduce_groups(src, positions, layout, dim, out, dim_size, how)
    return result if out is None else out.copy_(result)


def reduce_with_arg(
    src: Tensor,
    positions: Tensor,
    layout: str,
    dim: int,
    out: Tensor | None,
    dim_size: int | None,
    how: str,
) -> tuple[Tensor, Tensor]:
    if torch.jit.is_scripting():
        values, arg = torch.ops.taichi_lite.reduce_groups_with_arg(
            src, positions, layout, dim, out, dim_size, how
        )
    else:
        values, arg = _reduce_groups_with_arg(src, positions, layout, dim, out, dim_size, how)
    return values if out is None else out.copy_(values), arg


def gather(src: Tensor, positions: Tensor, layout: str, out: Tensor | None) -> Tensor:
    if torch.jit.is_scripting():
        result = torch.ops.taichi_lite.gather_groups(src, positions, layout, out)
    else:
        result = _gather_groups(src, positions, layout, out)
    return result if out is None else out.copy_(result)


def softmax(src: Tensor, index: Tensor, dim: int, dim_size: int | None) -> Tensor:
    if torch.jit.is_scripting():
        result = torch.ops.taichi_lite.scatter_softmax(src, index, dim, dim_size)
    else:
        result = _scatter_softmax(src, index, dim, dim_size)
    return result


def log_softmax(src: Tensor, index: Tensor, dim: int, dim_size: int | None, eps: float) -> Tensor:
    if torch.jit.is_scripting():
        result = torch.ops.taichi_lite.scatter_log_softmax(src, index, dim, dim_size, eps)
    else:
        result = _scatter_log_softmax(src, index, dim, dim_size, eps)
    return result


def logsumexp(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None, eps: float
) -> Tensor:
    if torch.jit.is_scripting():
        result = torch.ops.taichi_lite.scatter_logsumexp(src, index, dim, out, dim_size, eps)
    else:
        result = _scatter_logsumexp(src, index, dim, out, dim_size, eps)
    return result if out is None else out.copy_(result)


def std(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None, unbiased: bool
) -> Tensor:
    if torch.jit.is_scripting():
        result, squares = torch.ops.taichi_lite.scatter_std(
            src, index, dim, out, dim_size, unbiased
        )
    else:
        result, squares = _scatter_std(src, index, dim, out, dim_size, unbiased)
    if out is not None:
        out.copy_(squares)
    return result
