"""Defines `torch.ops.taichi_lite`, by which PyTorch's tracers and transforms know our ops."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch.fx import Proxy

from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._interop.torch_modes import eager

_Function = Callable[..., Any]

# PyTorch 2.5 has `register_vmap` too, but fails its own assertions when transforms are nested.
_IS_POSSIBLE = hasattr(torch.library, "register_vmap") and torch.__version__ >= (2, 6)
_LIBRARY = torch.library.Library("taichi_lite", "DEF")
# An op reads any strides, and waits for its check of the indices, which a CUDA graph cannot do.
_TAGS = ("pt2_compliant_tag", "flexible_layout", "cudagraph_unsafe")


def _never() -> bool:
    return False


# True in code that `torch.compile` is reading, and not in what that code calls as it runs.
is_compiling: Callable[[], bool] = torch.compiler.is_dynamo_compiling if _IS_POSSIBLE else _never
_is_tracing = torch._C._is_tracing


def _refuse(*arguments: Any) -> NoReturn:
    raise TaichiRuntimeError(
        "tracing an op, forward mode and torch.func need PyTorch 2.6 or later, and this is "
        f"{torch.__version__}; plain calls and backward() work"
    )


def _declare(name: str, signature: str) -> Any:
    tags = [getattr(torch.Tag, tag) for tag in _TAGS if hasattr(torch.Tag, tag)]
    _LIBRARY.define(name + signature, tags=tags)
    name, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.taichi_lite, name), overload or "default")


def _declare_composite(name: str, signature: str, function: _Function) -> _Function:
    operator: _Function = _declare(name, signature)
    for key in ("CompositeImplicitAutograd", "FuncTorchBatchedDecomposition"):
        _LIBRARY.impl(name, function, key)
    return operator


def _with_size_in_tensor(name: str, signature: str, operator: _Function) -> _Function:
    """Lets `dim_size` be a tensor, as `index.max() + 1` is, and any extent under `jit.trace`.

    Taken as an integer, it would become a constant of the trace.
    """
    before, parameter, after = signature.partition("SymInt? dim_size")
    if not parameter:
        return operator
    place = before.count(",")

    def read_size(*arguments: Any) -> Any:
        return operator(*arguments[:place], arguments[place].item(), *arguments[place + 1 :])

    overload = _declare_composite(f"{name}.Tensor", f"{before}Tensor dim_size{after}", read_size)

    def call(*arguments: Any) -> Any:
        return (overload if isinstance(arguments[place], torch.Tensor) else operator)(*arguments)

    return call


def define(
    name: str,
    signature: str,
    *,
    run: _Function,
    infer: _Function,
    differentiate: _Function,
    batch: _Function,
) -> _Function:
    """An operator that a graph holds as one node. `Operator` describes the four functions."""
    if not _IS_POSSIBLE:
        return _refuse
    operator: Any = _declare(name, signature)

    # `torch.library.register_autograd` would drop tangents, and `torch.func.grad` refuses it.
    def autograd_step(keys: Any, *arguments: Any) -> Any:
        def run_below(*arguments: Any) -> Any:
            with torch._C._AutoDispatchBelowAutograd():
                return operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

        return differentiate(run_below, *torch._functorch.utils.unwrap_dead_wrappers(arguments))

    _LIBRARY.impl(name, eager(run), "CompositeExplicitAutograd")
    _LIBRARY.impl(name, eager(autograd_step), "Autograd", with_keyset=True)
    torch.library.register_fake(operator, infer, lib=_LIBRARY)
    torch.library.register_vmap(operator, batch, lib=_LIBRARY)
    return _with_size_in_tensor(name, signature, operator)


def define_composite(name: str, signature: str, function: _Function) -> _Function:
    """An operator that `function` makes of others. It gives a function that calls either.

    What reads or traces Python code gets the operator, and so need not follow `function`.
    """
    function = eager(function)
    operator: _Function = _refuse
    if _IS_POSSIBLE:
        operator = _declare_composite(name, signature, function)
        operator = _with_size_in_tensor(name, signature, operator)

    def call(*arguments: Any) -> Any:
        if is_compiling() or _is_tracing() or type(arguments[0]) is Proxy:
            return operator(*arguments)
        return function(*arguments)

    return call


def convert_under_autocast(name: str, function: _Function) -> None:
    """Under autocast, the operator takes the arguments that `function` makes of the given ones."""
    if not _IS_POSSIBLE:
        return
    operator = getattr(torch.ops.taichi_lite, name).default
    for key in ("AutocastCPU", "AutocastCUDA"):
        keys = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key))

        def autocast_step(*arguments: Any, keys: Any = keys) -> Any:
            converted = function(*arguments)
            with torch._C._ExcludeDispatchKeyGuard(keys):
                return operator(*converted)

        _LIBRARY.impl(name, autocast_step, key)


def _is_compiling_full_graph() -> bool:
    reader = sys.modules.get("torch._dynamo.symbolic_convert")
    return reader is not None and getattr(
        getattr(reader.tls, "current_tx", None), "one_graph", False
    )


def unknown_extent() -> Any:
    """Stands, in `infer`, for an extent that depends on the values of a tensor."""
    try:
        return torch.library.get_ctx().new_dynamic_size()
    except torch._subclasses.fake_tensor.DynamicOutputShapeException:
        # `torch.compile` ends its graph here. Later versions than 2.8 go on if it must not.
        if not _is_compiling_full_graph():
            raise
        return torch._library.fake_impl.allocate_size(torch.library.get_ctx()._shape_env)
    except (AttributeError, RuntimeError):
        raise TaichiRuntimeError(
            "the size of the result depends on the values of the index, which a meta tensor "
            "lacks; pass dim_size or out, where the function takes one"
        ) from None


def inner_extent(extent: Any) -> Any:
    """Marks an extent that no result has, which is where `torch.compile` would look for it."""
    if isinstance(extent, torch.SymInt):
        pending = extent.node.shape_env.pending_fresh_unbacked_symbols
        pending[:] = [symbol for symbol in pending if symbol != extent.node.expr]
    return extent
