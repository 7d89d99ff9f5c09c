"""`ti.ad.torch_function`: a kernel as an operation of PyTorch's autograd."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from taichi_lite import _core, _torch
from taichi_lite._annotations import NdarrayType
from taichi_lite._bound_kernel import BoundKernel
from taichi_lite._derivatives import ForwardKernel, ReverseKernel
from taichi_lite._errors import TaichiRuntimeTypeError
from taichi_lite._kernel import Kernel
from taichi_lite._tracing import TracedKernel
from taichi_lite.ad._recorder import recording_with
from taichi_lite.ad._tape import frozen_arguments


class _Backward(ReverseKernel):
    """Fields are constants to PyTorch, so their gradients and duals are left alone."""

    def _derive(self, traced: TracedKernel) -> TracedKernel:
        return super()._derive(traced._replace(fields=()))


class _Forward(ForwardKernel):
    def _derive(self, traced: TracedKernel) -> TracedKernel:
        return super()._derive(traced._replace(fields=()))


class _Call:
    """One call. `tensors` and `outputs` are positions among the kernel's arguments."""

    def __init__(self, function: Any, values: list[Any]) -> None:
        self.function = function
        self.kernel: Kernel = function._kernel
        parameters = self.kernel._parameters
        arrays = [
            k for k, each in enumerate(parameters) if isinstance(each.annotation, NdarrayType)
        ]
        self.tensors = [k for k in arrays if _torch.is_tensor(values[k])]
        for k, value in enumerate(values):
            if k not in arrays and _torch.is_tensor(value) and value.requires_grad:
                raise parameters[k].refusal(value, "requires a gradient, which only an array gets")
        traced = self.kernel.trace_of(
            [v.detach() if k in self.tensors else v for k, v in enumerate(values)]
        )
        written = set(traced.kernel.written_parameters())
        self.outputs = [k for k in arrays if traced.parameters[k] in written]
        if (
            traced.result_types
            or not self.outputs
            or written != {traced.parameters[k] for k in self.outputs if k in self.tensors}
        ):
            raise TaichiRuntimeTypeError(
                f"as a PyTorch function, {self.kernel.name}() must write its results to tensor "
                "arguments, change no field or other array, and return nothing"
            )
        frozen = frozen_arguments(self.kernel, values, {})
        self._values = [None if k in self.tensors else v for k, v in enumerate(frozen)]

    def arguments(self, tensors: Sequence[Any], *, copy_outputs: bool) -> list[Any]:
        """The tensors are new objects, so that giving one a `.grad` or `.dual` affects no other."""
        values = list(self._values)
        for k, tensor in zip(self.tensors, tensors, strict=True):
            values[k] = tensor.detach()
            if copy_outputs and k in self.outputs:
                values[k] = _copy(values[k])
        return values

    def differentiates(self, k: int, tensor: Any) -> bool:
        wanted = self.kernel._parameters[k].annotation.needs_grad is not False
        return wanted and bool(tensor.is_floating_point())


def _copy(tensor: Any) -> Any:
    """In memory of its own, even if the tensor is broadcast."""
    return tensor.new_empty(tensor.shape).copy_(tensor)


def _forward(context: Any, call: _Call, *tensors: Any) -> tuple[Any, ...]:
    values = call.arguments(tensors, copy_outputs=True)
    call.function(*values)
    context.call = call
    # The backward pass reads the outputs as the kernel left them.
    context.save_for_backward(
        *(values[k] if k in call.outputs else t for k, t in zip(call.tensors, tensors, strict=True))
    )
    context.save_for_forward(*tensors)
    context.mark_non_differentiable(
        *(values[k] for k in call.outputs if not call.differentiates(k, values[k]))
    )
    return tuple(values[k] for k in call.outputs)


def _backward(context: Any, *gradients: Any) -> tuple[Any, ...]:
    call: _Call = context.call
    values = call.arguments(context.saved_tensors, copy_outputs=False)
    given = dict(zip(call.outputs, gradients, strict=True))
    for k, wanted in zip(call.tensors, context.needs_input_grad[1:], strict=True):
        is_required = wanted or call.kernel._parameters[k].annotation.needs_grad
        if call.differentiates(k, values[k]) and (is_required or k in given):
            values[k].grad = _copy(given[k]) if k in given else values[k].new_zeros(values[k].shape)
    with recording_with(None):
        _Backward.of_call(call.kernel, values, {})(*values)
    return None, *(values[k].grad for k in call.tensors)


def _jvp(context: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
    call: _Call = context.call
    values = call.arguments(context.saved_tensors, copy_outputs=True)
    for k, tangent in zip(call.tensors, tangents, strict=True):
        if call.differentiates(k, values[k]):
            values[k].dual = _copy(tangent) if k in call.outputs else tangent
    _Forward.of_call(call.kernel, values, {})(*values)
    return tuple(getattr(values[k], "dual", None) for k in call.outputs)


@functools.cache
def _function_class() -> Any:
    try:
        autograd = importlib.import_module("torch.autograd")
    except ImportError as error:
        raise ImportError("torch_function() needs PyTorch, which is not installed") from error
    backward = autograd.function.once_differentiable(_backward)
    methods = {"forward": _forward, "backward": backward, "jvp": _jvp}
    return type("Kernel", (autograd.Function,), {k: staticmethod(v) for k, v in methods.items()})


def torch_function(kernel: Any) -> Callable[..., Any]:
    """A function with the kernel's parameters that PyTorch can differentiate.

    It changes none of its arguments. Each tensor that the kernel writes is copied first, and the
    copies are returned: one by itself, or several as a tuple.
    """
    if isinstance(kernel, BoundKernel):
        return functools.partial(torch_function(kernel.__func__), kernel.__self__)
    if not isinstance(kernel, _core.KernelFunction) or type(kernel._kernel) is not Kernel:
        raise TypeError(f"torch_function() needs a @ti.kernel, not {kernel!r}")
    apply = _function_class().apply
    signature = inspect.signature(kernel)

    @functools.wraps(kernel)
    def function(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        values = list(bound.arguments.values())
        if (recorder := _core.interceptor()) is not None:
            for value in values:
                recorder.note_opaque_use(value, "a PyTorch function")
        call = _Call(kernel, values)
        with recording_with(None):
            outputs = apply(call, *(values[k] for k in call.tensors))
        return outputs[0] if len(outputs) == 1 else outputs

    return function
