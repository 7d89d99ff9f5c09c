"""The ops of `ti`, for a call that PyTorch has to see. `torch.compile` reads this code."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from taichi_lite._base import host_arrays
from taichi_lite._interop import torch_modes
from taichi_lite._interop.imports import is_exporter, protocol_problem
from taichi_lite._ops.torch_ops import along_axis, by_tuples, gradients, registration, segments
from taichi_lite._storage.grid import Grid


def are_tensors(first: Any, positions: Any, second: Any) -> bool:
    """Whether a graph can hold all the operands. `second` may be a number, or absent."""
    return (
        isinstance(first, Tensor)
        and isinstance(positions, Tensor)
        and (second is None or isinstance(second, (Tensor, int, float)))
    )


def _require_tensor(first: Any, what: str) -> None:
    if not isinstance(first, Tensor):
        torch_modes.refuse_tracing(f"an op whose {what} is not a tensor")
        raise TypeError(
            f"{what} must be a tensor, because PyTorch differentiates or transforms the result"
        )


def _tensor(value: Any, beside: Tensor, what: str) -> Tensor:
    """Any other array is copied, since autograd would not notice a change to it."""
    if isinstance(value, Tensor):
        return value if value.device == beside.device else value.to(beside.device)
    if not is_exporter(value):
        problem = protocol_problem(value) or f"must be an array, not {type(value).__name__}"
        raise TypeError(f"{what} {problem}")
    torch_modes.refuse_tracing(f"an op whose {what} is not a tensor")
    if isinstance(value, np.ndarray):
        host_arrays.refuse_masked(value, what)
        return torch.from_numpy(np.array(value)).to(beside.device)
    if isinstance(value, Grid):
        return value.to_torch(device=beside.device)
    return torch.from_dlpack(value).to(beside.device, copy=True)


def _source(src: Any, input: Tensor) -> Tensor:
    if isinstance(src, Tensor) or not isinstance(src, (int, float, np.generic, torch.SymInt)):
        return _tensor(src, input, "src")
    if isinstance(src, np.generic):
        src = src.item()
    if input.dtype.is_floating_point:
        return torch.full((), src, dtype=torch.float64, device=input.device).to(input.dtype)
    least, most = 0, 1
    if input.dtype != torch.bool:
        least, most = torch.iinfo(input.dtype).min, torch.iinfo(input.dtype).max
    if not least <= src <= most or src % 1 != 0:
        raise TypeError(f"src is {src}, which is no value of {input.dtype}")
    return torch.full((), src, dtype=input.dtype, device=input.device)


def _promoted(destination: Tensor, source: Tensor, *others: Any) -> tuple[Any, ...]:
    """Under autocast, floats of two types meet in the wider one, as in `torch.scatter_add`."""
    if destination.dtype != source.dtype and torch_modes.autocast_mixes(destination, source):
        dtype = torch.promote_types(destination.dtype, source.dtype)
        return destination.to(dtype), source.to(dtype), *others
    return destination, source, *others


for _operator in (along_axis.SCATTER, along_axis.SCATTER_WITH_ARG, by_tuples.SCATTER_ND):
    registration.convert_under_autocast(_operator.name, _promoted)


def scatter(
    input: Any,
    dim: int,
    index: Any,
    src: Any,
    reduce: str | None,
    *,
    include_self: bool,
    return_arg: bool,
    deterministic: bool,
) -> Any:
    _require_tensor(input, "input")
    operator = along_axis.SCATTER_WITH_ARG if return_arg else along_axis.SCATTER
    values = _promoted(input, _source(src, input))
    index = _tensor(index, input, "index")
    return operator(*values, index, dim, reduce, include_self, deterministic)


def scatter_(input: Any, dim: int, index: Any, src: Any, reduce: str | None, **options: Any) -> Any:
    _require_tensor(input, "input")
    # The backward pass needs the values that are about to be overwritten.
    start = input if gradients.is_linear(reduce) else input.clone()
    result = scatter(start, dim, index, src, reduce, **options)
    if isinstance(result, tuple):
        return input.copy_(result[0]), result[1]
    return input.copy_(result)


def gather(input: Any, dim: int, index: Any) -> Any:
    _require_tensor(input, "input")
    return along_axis.GATHER(input, _tensor(index, input, "index"), dim)


def scatter_nd(data: Any, indices: Any, updates: Any, reduce: Any, *, deterministic: bool) -> Any:
    _require_tensor(data, "data")
    values = _promoted(data, _tensor(updates, data, "updates"))
    return by_tuples.SCATTER_ND(*values, _tensor(indices, data, "indices"), reduce, deterministic)


def gather_nd(data: Any, indices: Any) -> Any:
    _require_tensor(data, "data")
    return by_tuples.GATHER_ND(data, _tensor(indices, data, "indices"))


def segment_csr(src: Any, indptr: Any, reduce: str, *, return_arg: bool) -> Any:
    _require_tensor(src, "src")
    operator = segments.SEGMENT_CSR_WITH_ARG if return_arg else segments.SEGMENT_CSR
    return operator(src, _tensor(indptr, src, "indptr"), reduce)


def segment_coo(src: Any, index: Any, dim_size: Any, reduce: str, *, return_arg: bool) -> Any:
    _require_tensor(src, "src")
    operator = segments.SEGMENT_COO_WITH_ARG if return_arg else segments.SEGMENT_COO
    return operator(src, _tensor(index, src, "index"), dim_size, reduce)


def gather_csr(src: Any, indptr: Any) -> Any:
    _require_tensor(src, "src")
    return segments.GATHER_CSR(src, _tensor(indptr, src, "indptr"))
