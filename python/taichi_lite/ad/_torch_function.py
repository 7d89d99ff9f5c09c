"""`ti.ad.torch_function`: a kernel as an operation of PyTorch's autograd."""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

from taichi_lite import _core, _torch, _torch_modes
from taichi_lite._annotations import NdarrayType, is_template
from taichi_lite._bound_kernel import BoundKernel
from taichi_lite._derivatives import ForwardKernel, ReverseKernel, reverse_mode
from taichi_lite._errors import TaichiRuntimeTypeError
from taichi_lite._kernel import Kernel
from taichi_lite._torch_autograd import Derivative, Operation
from taichi_lite._tracing import TracedKernel
from taichi_lite.ad._recorder import recording_with
from taichi_lite.ad._tape import frozen_arguments


class _Backward(ReverseKernel):
    """Fields are constants to PyTorch, so their gradients and duals are left alone."""

    def _derive(self, traced: TracedKernel) -> TracedKernel:
        return super()._derive(traced._replace(fields=()))


class _Forward(ForwardKernel):
    def _derive(self, traced: TracedKernel) -> TracedKernel:
        traced = traced._replace(fields=())
        if traced.kernel.draws_random_numbers():
            # This is a second run, which draws other numbers. Reverse mode refuses a derivative
            # that depends on them.
            reverse_mode(traced, self._arrays)
        return super()._derive(traced)


class _Call(Operation):
    """One call. `tensors` and `outputs` are positions among the kernel's arguments."""

    def __init__(self, function: Any, values: list[Any]) -> None:
        self.function = function
        self.kernel: Kernel = function._kernel
        self.name = f"the kernel {self.kernel.name}()"
        self.tensors: list[int] = []
        self.outputs: list[int] = []
        for k, (parameter, value) in enumerate(zip(self.kernel._parameters, values, strict=True)):
            if isinstance(parameter.annotation, NdarrayType) and _torch.is_tensor(value):
                self.tensors.append(k)
            elif not is_template(parameter.annotation):
                for tensor in _torch_modes.tensors_in(value):
                    if tensor.requires_grad:
                        raise parameter.refusal(
                            value, "requires a gradient, which only an array gets"
                        )
                    if problem := _torch_modes.stand_in_problem(
                        tensor
                    ) or _torch_modes.tangent_problem(tensor):
                        raise parameter.refusal(value, problem)
        frozen = frozen_arguments(self.kernel, values, {})
        self._values = [None if k in self.tensors else v for k, v in enumerate(frozen)]

    def _arguments(self, tensors: Sequence[Any]) -> list[Any]:
        """The tensors are new objects, so that giving one a `.grad` or `.dual` affects no other."""
        values = list(self._values)
        for k, tensor in zip(self.tensors, tensors, strict=True):
            values[k] = tensor.detach()
        return values

    def _copy_outputs(self, values: list[Any]) -> None:
        for k in self.outputs:
            values[k] = _copy(values[k])

    def _differentiates(self, k: int, tensor: Any) -> bool:
        wanted = self.kernel._parameters[k].annotation.needs_grad is not False
        return wanted and bool(tensor.is_floating_point())

    def _find_outputs(self, values: list[Any]) -> list[int]:
        traced = self.kernel.trace_of(values)
        written = set(traced.kernel.written_parameters())
        outputs = [k for k in self.tensors if traced.parameters[k] in written]
        if traced.result_types or not outputs or len(outputs) != len(written):
            raise TaichiRuntimeTypeError(
                f"as a PyTorch function, {self.kernel.name}() must write its results to tensor "
                "arguments, change no field or other array, and return nothing"
            )
        return outputs

    def run(self, *tensors: Any) -> tuple[Any, ...]:
        values = self._arguments(tensors)
        self.outputs = self._find_outputs(values)
        self._copy_outputs(values)
        with recording_with(None):
            self.function(*values)
        return tuple(values[k] for k in self.outputs)

    def save(self, context: Any, tensors: Sequence[Any], results: Sequence[Any]) -> None:
        made = dict(zip(self.outputs, results, strict=True))
        # The backward pass reads the outputs as the kernel left them.
        context.save_for_backward(
            *(made.get(k, t) for k, t in zip(self.tensors, tensors, strict=True))
        )
        context.save_for_forward(*tensors)
        context.mark_non_differentiable(
            *(t for k, t in made.items() if not self._differentiates(k, t))
        )

    def gradients(self, context: Any, *gradients: Any) -> Sequence[Any]:
        saved, needed = context.saved_tensors, context.needs_input_grad[1:]
        wanted = [
            k
            for k, tensor, is_needed in zip(self.tensors, saved, needed, strict=True)
            if self._differentiates(k, tensor)
            and (is_needed or k in self.outputs or self.kernel._parameters[k].annotation.needs_grad)
        ]
        run = functools.partial(self._run_backward, wanted)
        found = dict(zip(wanted, Derivative(self.name, run)(*saved, *gradients), strict=True))
        return [found.get(k) for k in self.tensors]

    def _run_backward(self, wanted: list[int], *tensors: Any) -> tuple[Any, ...]:
        """Takes the saved tensors, then a gradient for each output."""
        values = self._arguments(tensors[: len(self.tensors)])
        given = dict(zip(self.outputs, tensors[len(self.tensors) :], strict=True))
        for k in wanted:
            values[k].grad = _copy(given[k]) if k in given else values[k].new_zeros(values[k].shape)
        with recording_with(None):
            _Backward.of_call(self.kernel, values, {})(*values)
        return tuple(values[k].grad for k in wanted)

    def tangents(self, context: Any, *tangents: Any) -> Sequence[Any]:
        saved = context.saved_tensors
        given = {
            k: tangent
            for k, tensor, tangent in zip(self.tensors, saved, tangents, strict=True)
            if self._differentiates(k, tensor)
        }
        run = functools.partial(self._run_forward, list(given))
        outputs = [k for k in self.outputs if k in given]
        found = dict(zip(outputs, Derivative(self.name, run)(*saved, *given.values()), strict=True))
        return [found.get(k) for k in self.outputs]

    def _run_forward(self, seeded: list[int], *tensors: Any) -> tuple[Any, ...]:
        """Takes the call's tensors, then a tangent for each position in `seeded`."""
        values = self._arguments(tensors[: len(self.tensors)])
        self._copy_outputs(values)
        for k, tangent in zip(seeded, tensors[len(self.tensors) :], strict=True):
            is_usable = k not in self.outputs and tangent.dtype == values[k].dtype
            values[k].dual = tangent.detach() if is_usable else _copy(tangent, values[k].dtype)
        with recording_with(None):
            _Forward.of_call(self.kernel, values, {})(*values)
        return tuple(values[k].dual for k in self.outputs if k in seeded)


def _copy(tensor: Any, dtype: Any = None) -> Any:
    """In memory of its own, even if the tensor is broadcast."""
    return tensor.new_empty(tensor.shape, dtype=dtype).copy_(tensor)


class TorchFunction:
    """What `torch_function` gives. It is bound, pickled and copied as its kernel is."""

    def __init__(self, kernel: Any) -> None:
        functools.update_wrapper(self, kernel)
        self._function = kernel
        self._signature = inspect.signature(kernel)

    @_torch_modes.eager
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        values = list(bound.arguments.values())
        if (recorder := _core.interceptor()) is not None:
            for value in values:
                recorder.note_opaque_use(value, "a PyTorch function")
        call = _Call(self._function, values)
        outputs = call(*(values[k] for k in call.tensors))
        return outputs[0] if len(outputs) == 1 else outputs

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        # Used as a decorator, it has taken the name by which the kernel would be found.
        name: str = self._function.__qualname__
        with contextlib.suppress(AttributeError):
            if operator.attrgetter(name)(sys.modules.get(self.__module__)) is self:
                return name
        return torch_function, (self._function,)

    def __repr__(self) -> str:
        return f"<PyTorch function of {self._function!r}>"


@_torch_modes.eager
def torch_function(kernel: Any) -> Callable[..., Any]:
    """A function with the kernel's parameters that PyTorch can differentiate.

    It changes none of its arguments. Each tensor that the kernel writes is copied first, and the
    copies are returned: one by itself, or several as a tuple.
    """
    if isinstance(kernel, BoundKernel):
        return functools.partial(torch_function(kernel.__func__), kernel.__self__)
    if not isinstance(kernel, _core.KernelFunction) or type(kernel._kernel) is not Kernel:
        raise TypeError(f"torch_function() needs a @ti.kernel, not {kernel!r}")
    _torch.import_torch("torch_function()")
    return TorchFunction(kernel)
