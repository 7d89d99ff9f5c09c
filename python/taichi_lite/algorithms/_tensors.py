"""Sorts and sums as operations that PyTorch's autograd and `torch.func` can follow."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._interop import pytorch
from taichi_lite._interop.torch_autograd import Operation
from taichi_lite._ops.operands import like
from taichi_lite.algorithms._operands import USER

if TYPE_CHECKING:
    from torch import Tensor


class Argsort(Operation):
    name = USER

    def run(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        keys = tensors[0].detach()
        return (like(keys, _core.argsort(_runtime.current().ops, keys, None)),)

    def save(self, context: Any, tensors: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        context.mark_non_differentiable(*results)

    def tangents(self, context: Any, /, *tangents: Tensor) -> Sequence[None]:
        return (None,)


@dataclass(eq=False)
class PrefixSum(Operation):
    """It is linear, and its transpose is the same sum from the other end."""

    name = USER

    exclusive: bool
    dtype: Any = None  # of the result, if that is not the usual one

    def run(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        values = tensors[0].detach()
        out = None if self.dtype is None else values.new_empty(values.shape, dtype=self.dtype)
        result = _core.prefix_sum(_runtime.current().ops, values, out, self.exclusive)
        return (like(values, result) if out is None else out,)

    def save(self, context: Any, tensors: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        context.input_type = tensors[0].dtype

    def gradients(self, context: Any, /, *gradients: Tensor) -> Sequence[Tensor]:
        (sums,) = PrefixSum(self.exclusive, context.input_type)(gradients[0].flip(0))
        return (sums.flip(0),)

    def tangents(self, context: Any, /, *tangents: Tensor) -> Sequence[Tensor]:
        return self(*tangents)


def require_changeable(tensor: Tensor, what: str) -> None:
    """Raises now what `copy_` would, as for a leaf that requires a gradient. Nothing changes."""
    if any(size > 1 and not step for size, step in zip(tensor.shape, tensor.stride(), strict=True)):
        raise ValueError(f"{what} cannot be changed, since several of its elements share memory")
    nothing = tensor[:0]
    nothing.copy_(sys.modules["torch"].zeros_like(nothing))


def _require_shape(out: Tensor, result: Tensor) -> None:
    if out.shape != result.shape:
        raise ValueError(f"out must have length {len(result)}, but its shape is {tuple(out.shape)}")


def store_order(out: Tensor, order: Tensor) -> Tensor:
    if str(out.dtype) not in ("torch.int32", "torch.int64"):
        raise TypeError(f"an order is of i32 or i64, not of {out.dtype}")
    _require_shape(out, order)
    return out.copy_(order)


def sum_of(values: Any, out: Any, exclusive: bool) -> Tensor:
    if not all(pytorch.is_tensor(each) for each in (values, values if out is None else out)):
        raise TypeError(
            "where PyTorch follows the input of a prefix sum or its out, both must be tensors"
        )
    (sums,) = PrefixSum(exclusive, None if out is None else out.dtype)(values)
    if out is None:
        return sums
    _require_shape(out, sums)
    return cast("Tensor", out.copy_(sums))
