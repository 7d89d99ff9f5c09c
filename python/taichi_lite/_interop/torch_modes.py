"""Tells when PyTorch is tracing or transforming a program, and so must see all that it computes.

Our code works on a tensor's memory, which none of these see. PyTorch has no public way to ask for
most of them.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar, cast

from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiRuntimeError

if TYPE_CHECKING:
    from torch import Tensor


_Function = TypeVar("_Function", bound=Callable[..., Any])


def eager(function: _Function) -> _Function:
    """Makes `torch.compile` end its graph at a call, and run the function as it is written."""
    return cast("_Function", functools.update_wrapper(_core.EagerFunction(function), function))


def replaced_when_compiled(replacement: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Where code that `torch.compile` reads calls the function, it reads `replacement` instead."""

    def mark(function: _Function) -> _Function:
        function._torchdynamo_inline = replacement  # type: ignore[attr-defined]
        return function

    return mark


@functools.cache
def mode_tests() -> tuple[Callable[[], int], ...]:
    """Native functions, of which one is true under each tracer and each of `torch.func`."""
    native = sys.modules["torch"]._C
    return (
        native._len_torch_dispatch_stack,
        native._is_torch_function_mode_enabled,
        native._is_tracing,
        native._are_functorch_transforms_active,
    )


def is_mode_active() -> bool:
    """If not, nothing but reverse mode can be following a plain tensor."""
    dispatches, overrides, traces, transforms = mode_tests()
    return bool(
        sys.modules["torch"].autograd.forward_ad._current_level >= 0
        or dispatches()
        or overrides()
        or traces()
        or transforms()
    )


def is_intercepting() -> bool:
    """Whether a tracer, a transform, forward mode or a dispatch mode has to see each operation."""
    dispatches, overrides, traces, transforms = mode_tests()
    return bool(
        sys.modules["torch"].autograd.forward_ad._current_level >= 0
        or dispatches()
        or traces()
        or transforms()
        # Most such modes only watch, as that of `torch.set_default_device` does.
        or (overrides() and _tracer())
    )


def autocast_mixes(first: Tensor, second: Tensor) -> bool:
    """Whether both are floats, under autocast, which leaves it to chance that their types agree."""
    torch = sys.modules["torch"]
    return bool(
        first.dtype.is_floating_point
        and second.dtype.is_floating_point
        and torch._C._is_any_autocast_enabled()
    )


def _only_stands_for_values(value: object) -> bool:
    """Whether it is a subclass of tensor that carries out operations itself, as a fake one does."""
    dispatch = getattr(type(value), "__torch_dispatch__", None)
    return dispatch is not None and dispatch is not sys.modules["torch"].Tensor.__torch_dispatch__


def must_see(first: Any, positions: Any, second: Any) -> bool:
    """Whether PyTorch has to see an op on these operands, which may be arrays of any kind."""
    torch = sys.modules["torch"]
    tensor = torch.Tensor
    if not isinstance(first, tensor):
        return any(
            (each.requires_grad and torch.is_grad_enabled())
            or is_wrapped(each)
            or has_tangent(each)
            or _tracer()
            for each in (positions, second)
            if isinstance(each, tensor)
        )
    if first.requires_grad and torch.is_grad_enabled():
        return True
    if isinstance(second, tensor) and (
        (second.requires_grad and torch.is_grad_enabled())
        or (second.dtype is not first.dtype and autocast_mixes(first, second))
        or (type(second) is not tensor and _only_stands_for_values(second))
    ):
        return True
    if not (type(first) is type(positions) is tensor) and (
        _only_stands_for_values(first) or _only_stands_for_values(positions)
    ):
        return True
    return first.is_meta or is_intercepting()


def is_transforming() -> bool:
    """Whether this thread is inside a function of `torch.func`."""
    return bool(sys.modules["torch"]._C._are_functorch_transforms_active())


def is_in_forward_mode() -> bool:
    return bool(sys.modules["torch"].autograd.forward_ad._current_level >= 0)


def _tracer() -> str | None:
    if not is_mode_active():
        return None
    native = sys.modules["torch"]._C
    if native._is_tracing():
        return "torch.jit.trace"
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if proxies is not None and proxies.get_proxy_mode() is not None:
        return "make_fx or torch.export"
    if native._get_dispatch_mode(native._TorchDispatchModeKey.FAKE) is not None:
        return "FakeTensorMode"
    return None


def refuse_tracing(what: str) -> None:
    if tracer := _tracer():
        raise TaichiRuntimeError(
            f"{what} cannot be traced by {tracer}, which sees only PyTorch's own operations; "
            "call it outside the traced function, or use torch.compile without fullgraph"
        )


def is_wrapped(tensor: Tensor) -> bool:
    """Whether it stands for another tensor in a function of `torch.func`."""
    return bool(sys.modules["torch"]._C._functorch.is_functorch_wrapped_tensor(tensor))


def stand_in_problem(tensor: Tensor) -> str | None:
    """Continues a sentence about a tensor that only stands for values, if this is one."""
    torch = sys.modules["torch"]
    if is_wrapped(tensor):
        return (
            "belongs to a torch.func transform, such as grad, jvp or vmap, which can follow only "
            "the ops and the arrays of a ti.ad.torch_function"
        )
    # Before PyTorch 2.4 there is no such test, and the tensor's lack of memory is reported instead.
    if getattr(torch._C._functorch, "is_legacy_batchedtensor", lambda _: False)(tensor):
        return (
            "is batched by the vmap of is_grads_batched=True or vectorize=True; "
            "use torch.func.vmap, jacrev or jacfwd"
        )
    if isinstance(tensor, torch._subclasses.FakeTensor):
        return "is a fake tensor, which has no values"
    return None


def has_tangent(tensor: Tensor) -> bool:
    forward_ad = sys.modules["torch"].autograd.forward_ad
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


def tangent_problem(tensor: Tensor) -> str | None:
    if has_tangent(tensor):
        return (
            "has a forward-mode tangent, which would be lost; "
            "pass it as an array to a ti.ad.torch_function, or detach() it"
        )
    return None


def tensors_in(value: object) -> Iterator[Tensor]:
    """The argument itself, or the entries of a vector, matrix or struct that are tensors."""
    if isinstance(value, sys.modules["torch"].Tensor):
        yield value
    elif isinstance(value, (list, tuple, dict)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(each)
