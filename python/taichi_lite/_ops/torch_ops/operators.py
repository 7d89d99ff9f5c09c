"""Makes a native op an operator that PyTorch can differentiate, trace and batch.

A call takes the shortest of three routes:

- Plain tensors go straight to the native op.
- If one requires a gradient, an autograd function records the call.
- Under a tracer or a transform, the call goes through PyTorch's dispatcher as
  `torch.ops.taichi_lite.NAME`. That costs more than a small op does.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._interop import torch_modes
from taichi_lite._interop.torch_modes import eager
from taichi_lite._ops.torch_ops import registration
from taichi_lite._ops.torch_ops.registration import is_compiling
from taichi_lite._ops.torch_ops.saved_results import changeable

_PLAIN_TYPES = frozenset({Tensor, torch.nn.Parameter})

# For each argument, the axis that `vmap` maps over, if it has one.
BatchAxes = Sequence[int | None]


def _needs_dispatcher(tensor: Tensor) -> bool:
    """Whether a tensor of a plain type lacks the memory that the native op would read."""
    return bool(
        tensor.is_meta
        or tensor.is_neg()
        or tensor._is_zerotensor()
        or torch_modes.stand_in_problem(tensor)
    )


class Operator:
    """It takes tensors, of which the last holds positions, and then options.

    It gives a new tensor or a tuple of them. The name of a tensor that may be None ends in "?".
    """

    def __init__(self, name: str, tensors: Sequence[str], options: str, result_count: int) -> None:
        self.name, self.tensor_count, self.result_count = name, len(tensors), result_count
        parameters = [f"Tensor{'?' * each.endswith('?')} {each.rstrip('?')}" for each in tensors]
        results = "Tensor" if result_count == 1 else f"({', '.join(['Tensor'] * result_count)})"
        self.registered = registration.define(
            name,
            f"({', '.join(filter(None, [*parameters, options]))}) -> {results}",
            run=self.run_for_graph,
            infer=self.infer,
            differentiate=self.differentiate,
            batch=lambda info, axes, *arguments: self.batch(info.batch_size, axes, *arguments),
        )

    def run(self, *arguments: Any) -> Any:
        """Only this method is sure to be given plain tensors."""
        raise NotImplementedError

    def run_for_graph(self, *arguments: Any) -> Any:
        """As `run`, with exactly the types that `infer` promises."""
        return self.run(*arguments)

    def infer(self, *arguments: Any) -> Any:
        """Empty tensors in the shape of the results. Extents may be symbols."""
        raise NotImplementedError

    def record(self, *arguments: Any) -> Any:
        """Runs on plain tensors, of which one requires a gradient."""
        raise NotImplementedError

    def differentiate(self, run_below: Callable[..., Any], *arguments: Any) -> Any:
        """The dispatcher's step for autograd. `run_below` takes the steps after it."""
        raise NotImplementedError

    def batch(self, size: int, axes: BatchAxes, *arguments: Any) -> tuple[Any, Any]:
        """The results under `vmap`, with their batch axes. This makes a call for each member."""
        if size == 0:
            raise TaichiRuntimeError(f"torch.func.vmap cannot map {self.name} over an empty batch")
        columns = [
            [each] * size if axis is None else each.unbind(axis)
            for each, axis in zip(arguments, axes, strict=True)
        ]
        rows = [self.as_tuple(self(*member)) for member in zip(*columns, strict=True)]
        if any(row[0].shape != rows[0][0].shape for row in rows):
            raise TaichiRuntimeError(
                f"under torch.func.vmap, {self.name} must give one shape for the whole batch"
            )
        return self.from_tuple([torch.stack(each) for each in zip(*rows, strict=True)]), 0

    def as_tuple(self, results: Any) -> Sequence[Tensor]:
        return (results,) if self.result_count == 1 else results

    def from_tuple(self, results: Sequence[Any]) -> Any:
        return results[0] if self.result_count == 1 else tuple(results)

    def __call__(self, *arguments: Any) -> Any:
        if is_compiling():
            return self.registered(*arguments)
        requires_grad = False
        for tensor in arguments[: self.tensor_count]:
            if type(tensor) in _PLAIN_TYPES:
                requires_grad = requires_grad or tensor.requires_grad
            elif tensor is not None:
                return self.registered(*arguments)
        if torch_modes.is_intercepting():
            return self.registered(*arguments)
        try:
            if requires_grad and torch.is_grad_enabled():
                return self.record(*arguments)
            return self.run(*arguments)
        except TypeError:
            # These are too rare for every call to look for them first.
            if not any(map(_needs_dispatcher, torch_modes.tensors_in(arguments))):
                raise
        return self.registered(*arguments)


class Saved(NamedTuple):
    """What `Differentiable.save` gave, and which of the tensor arguments need a derivative."""

    tensors: Sequence[Any]
    details: Any
    needed: Sequence[bool]


class Differentiable(Operator):
    """An operator whose first result has derivatives. They are operators too, so more follow."""

    def __init__(self, name: str, tensors: Sequence[str], options: str, result_count: int) -> None:
        super().__init__(name, tensors, options, result_count)
        self._apply = _autograd_function(self, _forward)
        self._apply_in_dispatcher = _autograd_function(self, _forward_in_dispatcher)

    def save(self, results: Any, *arguments: Any) -> tuple[Sequence[Tensor | None], Any]:
        """The tensors that the derivatives need, and whatever else they do."""
        raise NotImplementedError

    def slot_of_result(self, arguments: Sequence[Any]) -> int | None:
        """Where the first result is among those tensors, if users get to see it."""
        return None

    def gradients(self, saved: Saved, gradient: Tensor) -> Sequence[Tensor | None]:
        """Those of the first arguments, up to the last that can have one."""
        raise NotImplementedError

    def tangent(self, saved: Saved, ones: Tensor, *tangents: Tensor) -> Tensor:
        """From one for each tensor argument that can have one. `ones` is like the result."""
        raise NotImplementedError

    def weighted(self, saved: Saved, ones: Tensor, *tangents: Tensor) -> list[Tensor]:
        """Each element's part in the tangent of a reduction, which is the sum of these parts.

        An element reaches one element of the result, so its gradient is its weight there.
        """
        weights: Sequence[Any] = self.gradients(saved, ones)
        return [
            # What has no effect has none even with an infinite tangent.
            (weight * tangent.where((weight != 0) | tangent.isfinite(), 0)).to(ones.dtype)
            for weight, tangent in zip(weights, tangents, strict=True)
        ]

    def record(self, *arguments: Any) -> Any:
        results, slot = self._apply(*arguments), self.slot_of_result(arguments)
        if slot is None:
            return results
        first, *others = self.as_tuple(results)
        return self.from_tuple([changeable(first, slot, self, arguments), *others])

    def differentiate(self, run_below: Callable[..., Any], *arguments: Any) -> Any:
        # An autograd function turns both modes off, but the outer levels of `torch.func` need them.
        reverse, forward = torch.is_grad_enabled(), forward_ad._is_fwd_grad_enabled()

        def run(*arguments: Any) -> Any:
            with torch.set_grad_enabled(reverse), forward_ad._set_fwd_grad_enabled(forward):
                return run_below(*arguments)

        with torch._functorch.utils.enable_single_level_autograd_function():
            first, *others = self.as_tuple(self._apply_in_dispatcher(*arguments, run))
        if first.requires_grad and self.slot_of_result(arguments) is not None:
            first = first.clone()  # the caller may change it, and Inductor can drop the copy
        return self.from_tuple([first, *others])


def _save(operator: Differentiable, context: Any, results: Any, arguments: Sequence[Any]) -> Any:
    tensors, context.details = operator.save(results, *arguments)
    context.save_for_backward(*tensors)
    if operator.result_count > 1:
        context.mark_non_differentiable(*results[1:])
        context.set_materialize_grads(False)
    return tensors


def _forward(operator: Differentiable, context: Any, *arguments: Any) -> Any:
    results = operator.run(*arguments)
    _save(operator, context, results, arguments)
    return results


def _forward_in_dispatcher(operator: Differentiable, context: Any, *inputs: Any) -> Any:
    arguments, run = inputs[:-1], inputs[-1]
    results = run(*arguments)
    context.save_for_forward(*_save(operator, context, results, arguments))
    context.layouts = [
        (each.shape, each.dtype, each.device)
        for each in (operator.as_tuple(results)[0], *arguments[: operator.tensor_count - 1])
    ]
    return results


def _backward(operator: Differentiable, context: Any, gradient: Any, *unused: Any) -> Any:
    needed = context.needs_input_grad
    if gradient is None:
        return (None,) * len(needed)
    found = operator.gradients(Saved(context.saved_tensors, context.details, needed), gradient)
    return *found, *(None,) * (len(needed) - len(found))


def _jvp(operator: Differentiable, context: Any, *tangents: Any) -> Any:
    def filled(value: int, shape: Any, dtype: Any, device: Any) -> Tensor:
        return torch.full((), value, dtype=dtype, device=device).expand(shape)

    result, *layouts = context.layouts
    # PyTorch has turned forward mode off, but an outer `torch.func.jvp` must see this.
    with forward_ad._set_fwd_grad_enabled(True):
        primals = [
            each if each is None else forward_ad.unpack_dual(each, level=0).primal
            for each in context.saved_tensors
        ]
        tangents = tuple(
            filled(0, *layout) if tangent is None else tangent
            for tangent, layout in zip(tangents, layouts, strict=False)
        )
        saved = Saved(primals, context.details, [True] * len(layouts))
        tangent = operator.tangent(saved, filled(1, *result), *tangents)
    return operator.from_tuple([tangent, *[None] * (operator.result_count - 1)])


def _autograd_function(operator: Differentiable, forward: Callable[..., Any]) -> Callable[..., Any]:
    eager_backward = eager(_backward)

    # Compiled autograd reads this, and accepts only a plain function.
    def backward(context: Any, *gradients: Any) -> Any:
        return eager_backward(operator, context, *gradients)

    methods: dict[str, Callable[..., Any]] = {
        "forward": functools.partial(forward, operator),
        "backward": backward,
        "jvp": functools.partial(_jvp, operator),
    }
    name = "TaichiLite" + operator.name.title().replace("_", "")
    function = type(
        name, (torch.autograd.Function,), {key: staticmethod(f) for key, f in methods.items()}
    )
    # The public `apply` takes microseconds to hand a call to `torch.func`, which reaches an
    # operator through the dispatcher instead, one level at a time.
    apply: Callable[..., Any] = super(torch.autograd.Function, function).apply
    return apply


class FusedGradient(Operator):
    """One kernel for a gradient. Where that is differentiated again, `formula` takes its place."""

    def formula(self, *arguments: Any) -> Any:
        """The same result, from operations that have derivatives."""
        raise NotImplementedError

    def record(self, *arguments: Any) -> Any:
        return self.formula(*arguments)

    def differentiate(self, run_below: Callable[..., Any], *arguments: Any) -> Any:
        tensors = list(torch_modes.tensors_in(arguments))
        if torch.is_grad_enabled() and any(each.requires_grad for each in tensors):
            return self.formula(*arguments)
        if (torch_modes.is_in_forward_mode() or torch_modes.is_transforming()) and any(
            forward_ad.unpack_dual(each, level=0).tangent is not None for each in tensors
        ):
            return self.formula(*arguments)
        return run_below(*arguments)


def batch_first(tensor: Tensor, axis: int | None, size: int) -> Tensor:
    """A view with the batch on its first axis. A tensor that is not batched is repeated."""
    return tensor.expand(size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)


def wide_type(dtype: torch.dtype) -> torch.dtype:
    """The type that sums of these floats accumulate in."""
    return dtype if dtype == torch.float64 else torch.float32


def wide(tensor: Tensor) -> Tensor:
    return tensor.to(wide_type(tensor.dtype))
