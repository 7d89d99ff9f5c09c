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
    if torch._C._functorch.is_legacy_batchedtensor(tensor):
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
