"""`ti.ad.torch_function`: a kernel as an operation of PyTorch's autograd."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiRuntimeTypeError, TaichiSyntaxError
from taichi_lite._base.pickling import found_at
from taichi_lite._interop import pytorch, torch_modes
from taichi_lite._interop.torch_autograd import Derivative, Operation
from taichi_lite._kernels.bound_kernel import BoundKernel
from taichi_lite._kernels.decorators import UserKernel
from taichi_lite._kernels.derivatives import ForwardKernel, reverse_mode
from taichi_lite._kernels.kernel import Kernel
from taichi_lite._kernels.packs import KERNEL_FUNCTIONS, PackedFunction
from taichi_lite._language.contract import TracedKernel
from taichi_lite._values.annotations import NdarrayType, is_template
from taichi_lite.ad._analysis import Analysis, ReversePlan
from taichi_lite.ad._buffers import Buffers
from taichi_lite.ad._factor_tensors import FactorCall, any_are_stored
from taichi_lite.ad._launch import Launch, Launches, lasting_values
from taichi_lite.ad._log import run_with_log
from taichi_lite.ad._recorder import recording_with


class _Forward(ForwardKernel):
    """Fields are constants to PyTorch, so their duals are left alone."""

    def _derive(self, traced: TracedKernel) -> TracedKernel:
        traced = traced._replace(fields=())
        if traced.kernel.draws_random_numbers():
            # This is a second run, which draws other numbers. Reverse mode refuses a derivative
            # that depends on them.
            reverse_mode(traced, self._arrays)
        return super()._derive(traced)


class _Run(NamedTuple):
    """What the backward pass takes from one launch."""

    plan: ReversePlan
    values: list[Any]  # the arguments but for the tensors, and then the log if there is one


class _FactorsError(Exception):
    """Ends a call that may meet stored factors before it runs. Only plain tensors can tell."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis


class _Call(Operation):
    """One call. `tensors`, `outputs` and `wanted` are positions among the kernel's arguments.

    Under `vmap` it is launched many times. So its last result is the number of the launch.
    """

    def __init__(self, function: Any, values: list[Any], *, stops_at_factors: bool) -> None:
        self.function = function
        self._stops_at_factors = stops_at_factors
        self._has_tangents = torch_modes.is_in_forward_mode()
        self.kernel: Kernel = function._kernel
        self.name = f"the kernel {self.kernel.name}()"
        self.tensors: list[int] = []
        self.outputs: list[int] = []
        self.wanted: list[int] = []  # those that have a gradient in the backward pass
        for k, (parameter, value) in enumerate(zip(self.kernel._parameters, values, strict=True)):
            if isinstance(parameter.annotation, NdarrayType) and pytorch.is_tensor(value):
                self.tensors.append(k)
            elif not is_template(parameter.annotation):
                for tensor in torch_modes.tensors_in(value):
                    if tensor.requires_grad:
                        raise parameter.refusal(
                            value, "requires a gradient, which only an array gets"
                        )
                    if problem := torch_modes.stand_in_problem(
                        tensor
                    ) or torch_modes.tangent_problem(tensor):
                        raise parameter.refusal(value, problem)
        self._values = [None if k in self.tensors else v for k, v in enumerate(values)]
        self._runs: list[_Run | TaichiSyntaxError] = []
        # Within a transform, a tensor may not show that an outer one differentiates it.
        is_transformed = torch_modes.is_transforming()
        self._needed = [
            k
            for k in self.tensors
            if is_transformed
            or (values[k].requires_grad and sys.modules["torch"].is_grad_enabled())
        ]

    def _arguments(self, others: Sequence[Any], tensors: Sequence[Any]) -> list[Any]:
        """The tensors are new objects, so that giving one a `.grad` or `.dual` affects no other."""
        values = list(others)
        for k, tensor in zip(self.tensors, tensors, strict=True):
            values[k] = pytorch.detached(tensor)
        return values

    def _copy_outputs(self, values: list[Any]) -> None:
        for k in self.outputs:
            values[k] = _copy(values[k])

    def _differentiates(self, k: int, tensor: Any) -> bool:
        wanted = self.kernel._parameters[k].array_type.needs_grad is not False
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

    def _plan(self, launch: Launch) -> ReversePlan:
        """PyTorch guards the tensors. All else that the backward pass reads goes into the log."""
        arrays = launch.analysis.traced.arrays
        guarded = {arrays[k] for k in self.tensors}
        unstable = frozenset(range(len(launch.buffers))) - guarded
        return launch.analysis.reverse_plan(
            tuple((arrays[k], "grad") for k in self.wanted), unstable, logs_activity=True
        )

    def _read_launch(self, values: list[Any]) -> Launch:
        launch = Launches(Buffers("grad")).read(self.kernel, tuple(values), {})
        if self._stops_at_factors and (launch.analysis.stores_factors or any_are_stored()):
            raise _FactorsError(launch.analysis)
        return launch

    def _run_recorded(self, values: list[Any]) -> _Run | TaichiSyntaxError:
        self.wanted = [
            k
            for k in self.tensors
            if self._differentiates(k, values[k])
            and (
                k in (*self._needed, *self.outputs)
                or self.kernel._parameters[k].array_type.needs_grad
            )
        ]
        launch = self._read_launch(values)
        try:
            plan = self._plan(launch)
        except TaichiSyntaxError as error:  # which matters only if there is a backward pass
            self.function(*values)
            return error
        lasting = lasting_values(launch.analysis, values)
        if plan.forward is None:
            self.function(*values)
        elif plan.log_size is None:
            plan.forward(*lasting)
        else:
            lasting.append(run_with_log(launch, plan, plan.forward, lasting)[1])
        return _Run(plan, [None if k in self.tensors else v for k, v in enumerate(lasting)])

    def run(self, *tensors: Any) -> tuple[Any, ...]:
        values = self._arguments(self._values, tensors)
        self.outputs = self._find_outputs(values)
        self._copy_outputs(values)
        with recording_with(None):
            if self._needed:
                self._runs.append(self._run_recorded(values))
            else:
                if self._has_tangents:
                    self._read_launch(values)
                self.function(*values)
        return *(values[k] for k in self.outputs), sys.modules["torch"].tensor(len(self._runs) - 1)

    def apply_to(self, values: Sequence[Any]) -> dict[int, Any]:
        """The result for each output."""
        results = self(*(values[k] for k in self.tensors))
        return dict(zip(self.outputs, results[:-1], strict=True))

    def differentiated(self, values: Sequence[Any]) -> dict[int, Any]:
        return {k: values[k] for k in self.tensors if self._differentiates(k, values[k])}

    def save(self, context: Any, tensors: Sequence[Any], results: Sequence[Any]) -> None:
        made = dict(zip(self.outputs, results[:-1], strict=True))
        # The backward pass reads the outputs as the kernel left them.
        context.save_for_backward(
            *(made.get(k, t) for k, t in zip(self.tensors, tensors, strict=True)), results[-1]
        )
        context.save_for_forward(*tensors)
        context.mark_non_differentiable(
            *(t for k, t in made.items() if not self._differentiates(k, t)), results[-1]
        )

    def gradients(self, context: Any, *gradients: Any) -> Sequence[Any]:
        run = Derivative(self.name, self._run_backward)
        found = dict(zip(self.wanted, run(*context.saved_tensors, *gradients[:-1]), strict=True))
        return [found.get(k) for k in self.tensors]

    def _run_backward(self, *tensors: Any) -> tuple[Any, ...]:
        """Takes the saved tensors, the number of the launch, then a gradient for each output."""
        number, *gradients = tensors[len(self.tensors) :]
        if isinstance(run := self._runs[int(number)], Exception):
            raise run
        values = self._arguments(run.values, tensors[: len(self.tensors)])
        given = dict(zip(self.outputs, gradients, strict=True))
        for k in self.wanted:
            values[k].grad = _copy(given[k]) if k in given else values[k].new_zeros(values[k].shape)
        with recording_with(None):
            run.plan.backward()(*values)
        return tuple(values[k].grad for k in self.wanted)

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
        return [*(found.get(k) for k in self.outputs), None]

    def _run_forward(self, seeded: list[int], *tensors: Any) -> tuple[Any, ...]:
        """Takes the call's tensors, then a tangent for each position in `seeded`."""
        values = self._arguments(self._values, tensors[: len(self.tensors)])
        self._copy_outputs(values)
        for k, tangent in zip(seeded, tensors[len(self.tensors) :], strict=True):
            is_usable = k not in self.outputs and tangent.dtype == values[k].dtype
            values[k].dual = (
                pytorch.detached(tangent) if is_usable else _copy(tangent, values[k].dtype)
            )
        with recording_with(None):
            _Forward.of_call(self.kernel, values, {})(*values)
        return tuple(values[k].dual for k in self.outputs if k in seeded)


def _copy(tensor: Any, dtype: Any = None) -> Any:
    """In memory of its own, even if the tensor is broadcast."""
    return tensor.new_empty(tensor.shape, dtype=dtype).copy_(tensor)


def _apply(function: Any, values: list[Any]) -> list[Any]:
    call = _Call(function, values, stops_at_factors=True)
    try:
        return list(call.apply_to(values).values())
    except _FactorsError as stop:
        analysis = stop.analysis
    factors = FactorCall(analysis, call.differentiated(values))
    function, values = factors.accompany(values) or (function, values)
    return factors.results(_Call(function, values, stops_at_factors=False).apply_to(values))


class TorchFunction:
    """What `torch_function` gives. It is bound, pickled and copied as its kernel is."""

    def __init__(self, kernel: Any) -> None:
        functools.update_wrapper(self, kernel)
        self._function = kernel
        self._signature = inspect.signature(kernel)

    @torch_modes.eager
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        function, given = self._function, bound.arguments
        if isinstance(function, PackedFunction):
            given = function._packs.by_name(given)
            function = function._flat
        values = list(given.values())
        if (recorder := _core.interceptor()) is not None:
            for value in values:
                recorder.note_opaque_use(value, "a PyTorch function")
        outputs = _apply(function, values)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        # Used as a decorator, it has taken the name by which the kernel would be found.
        name: str = self._function.__qualname__
        if found_at(self.__module__, name) is self:
            return name
        return torch_function, (self._function,)

    def __repr__(self) -> str:
        return f"<PyTorch function of {self._function!r}>"


@torch_modes.eager
def torch_function(kernel: Any) -> Callable[..., Any]:
    """A function with the kernel's parameters that PyTorch can differentiate.

    It changes none of its arguments. Each tensor that the kernel writes is copied first, and the
    copies are returned: one by itself, or several as a tuple.
    """
    if isinstance(kernel, BoundKernel):
        return functools.partial(torch_function(kernel.__func__), kernel.__self__)
    if not isinstance(kernel, KERNEL_FUNCTIONS) or type(kernel._kernel) is not UserKernel:
        raise TypeError(f"torch_function() needs a @ti.kernel, not {kernel!r}")
    pytorch.import_torch("torch_function()")
    return TorchFunction(kernel)
