"""Makes a computation on tensors' memory an operation of PyTorch's autograd and of `torch.func`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._interop import torch_modes

if TYPE_CHECKING:
    from torch import Tensor
    from torch.autograd.function import FunctionCtx as Context


class Operation:
    """Calling it on tensors gives a tuple of new tensors, which PyTorch can follow."""

    name: str

    def run(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        """Only this method is given plain tensors. The others may run inside a transform."""
        raise NotImplementedError

    def save(self, context: Context, tensors: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        """Keeps in PyTorch's context what the derivatives need."""

    def gradients(self, context: Context, /, *gradients: Tensor) -> Sequence[Tensor | None]:
        """From a gradient for each result, one or None for each tensor."""
        raise NotImplementedError

    def tangents(self, context: Context, /, *tangents: Tensor) -> Sequence[Tensor | None]:
        """From a tangent for each tensor, one or None for each result."""
        raise NotImplementedError

    def __call__(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        torch_modes.refuse_tracing(self.name)
        function = _function_class(torch_modes.is_transforming())
        return tuple(function.apply(self, *tensors))


class SecondDerivativeError(TaichiRuntimeError, NotImplementedError):
    pass


class Derivative(Operation):
    """A first derivative that has none of its own. It raises once PyTorch asks for that.

    `run` must be given all the tensors that it depends on, or PyTorch would not know to ask.
    """

    def __init__(self, name: str, run: Callable[..., tuple[Tensor, ...]]) -> None:
        self.name, self._run = name, run

    def run(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return self._run(*tensors)

    def gradients(self, context: Context, /, *gradients: Tensor) -> NoReturn:
        raise SecondDerivativeError(
            f"{self.name} has no second derivative, so PyTorch cannot differentiate its gradient "
            "or its tangent again"
        )

    tangents = gradients


def _plain(operation: Operation, tensor: Tensor) -> Tensor:
    if problem := torch_modes.stand_in_problem(tensor):
        raise TaichiRuntimeError(f"{operation.name} cannot take a tensor that {problem}")
    # PyTorch makes the tangent of a constant with no memory behind it.
    if tensor._is_zerotensor():
        return sys.modules["torch"].zeros(tensor.shape, dtype=tensor.dtype, device=tensor.device)
    return tensor


def _forward(operation: Operation, *tensors: Tensor) -> tuple[Tensor, ...]:
    return operation.run(*(_plain(operation, tensor) for tensor in tensors))


def _setup_context(context: Context, inputs: Sequence[Any], results: Sequence[Tensor]) -> None:
    context.operation = inputs[0]
    context.operation.save(context, inputs[1:], results)


def _forward_in_context(context: Context, *inputs: Any) -> tuple[Tensor, ...]:
    results = _forward(*inputs)
    _setup_context(context, inputs, results)
    return results


@torch_modes.eager
def _backward(context: Context, *gradients: Tensor) -> tuple[Tensor | None, ...]:
    torch_modes.refuse_tracing(f"the gradient of {context.operation.name}")
    return None, *context.operation.gradients(context, *gradients)


def _jvp(context: Context, _: None, *tangents: Tensor) -> tuple[Tensor | None, ...]:
    return tuple(context.operation.tangents(context, *tangents))


def _vmap(
    info: Any, axes: Sequence[int | None], operation: Operation, *tensors: Tensor
) -> tuple[tuple[Tensor, ...], tuple[int, ...]]:
    """Runs once for each member of the batch."""
    if info.batch_size == 0:
        raise TaichiRuntimeError(f"torch.func.vmap cannot map {operation.name} over an empty batch")
    columns = [
        [tensor] * info.batch_size if axis is None else tensor.unbind(axis)
        for tensor, axis in zip(tensors, axes[1:], strict=True)
    ]
    rows = [operation(*member) for member in zip(*columns, strict=True)]
    if any(a.shape != b.shape for row in rows for a, b in zip(row, rows[0], strict=True)):
        raise TaichiRuntimeError(
            f"under torch.func.vmap, {operation.name} must give one shape for the whole batch"
        )
    results = tuple(sys.modules["torch"].stack(each) for each in zip(*rows, strict=True))
    return results, (0,) * len(results)


@functools.cache
def _function_class(is_transformed: bool) -> Any:
    """`torch.func` needs a separate `setup_context`, which would double the cost of other calls."""
    methods: dict[str, Callable[..., object]] = {
        "forward": _forward_in_context,
        "backward": _backward,
        "jvp": _jvp,
    }
    if is_transformed:
        methods |= {"forward": _forward, "setup_context": _setup_context, "vmap": _vmap}
    base = sys.modules["torch"].autograd.Function
    return type("TaichiLite", (base,), {name: staticmethod(f) for name, f in methods.items()})
