"""Exchanges data with PyTorch, which is imported only if the program asks for a tensor."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeGuard, cast

import numpy as np
from numpy.typing import NDArray

from taichi_lite._base import dtypes
from taichi_lite._base.dtypes import DataType
from taichi_lite._base.errors import TaichiRuntimeTypeError
from taichi_lite._interop import torch_modes

if TYPE_CHECKING:
    from torch import Tensor
    from torch import device as Device
    from torch import dtype as TorchType


_SCALAR_TYPES = {f"torch.{dtype}": t for dtype, t in dtypes.BY_NUMPY.items()}
_SCALAR_TYPES["torch.bfloat16"] = dtypes.bf16


def import_torch(user: str) -> ModuleType:
    try:
        return importlib.import_module("torch")
    except ImportError as error:
        raise ImportError(f"{user} needs PyTorch, which is not installed") from error


def is_tensor(value: object) -> TypeGuard[Tensor]:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def detached(tensor: Tensor) -> Tensor:
    """A plain tensor over the same memory, outside autograd's graph.

    It runs no code of a subclass, whose own `detach` may give a copy, as that of Genesis does.
    """
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunctionSubclass():
        return cast("Tensor", torch.Tensor.detach(tensor))


def dtype_codes(torch: ModuleType) -> list[tuple[TorchType, int]]:
    """Each dtype of this version of PyTorch that we have too, with our code for it."""
    named = ((name.removeprefix("torch."), dtype) for name, dtype in _SCALAR_TYPES.items())
    return [(getattr(torch, name), dtype.code) for name, dtype in named if hasattr(torch, name)]


def version_incrementer(torch: ModuleType) -> Callable[[Tensor], object]:
    """Autograd relies on this count to refuse a backward pass that needs a tensor's old values."""
    # Before PyTorch 2.1 only an operation raises it, though that may be on no elements.
    return getattr(
        torch.autograd.graph,
        "increment_version",
        lambda tensor: detached(tensor).as_strided((0,), (1,)).zero_(),
    )


def note_write(value: object) -> None:
    """Tells autograd, if this is a tensor, that it is being changed in place."""
    if is_tensor(value):
        version_incrementer(sys.modules["torch"])(value)


def unusable_because(tensor: Tensor) -> str | None:
    """Why a kernel cannot work on the tensor's own memory, if it cannot."""
    if str(tensor.dtype) not in _SCALAR_TYPES:
        return f"has the dtype {tensor.dtype}, which is not supported"
    if problem := torch_modes.stand_in_problem(tensor):
        return problem
    if tensor.device.type not in ("cpu", "cuda"):
        return f"is on the device {tensor.device}, which is neither a CPU nor a CUDA GPU"
    if str(tensor.layout) != "torch.strided" or tensor.is_nested:
        return "is a sparse or nested tensor; pass a dense one"
    if tensor.is_neg():
        return "is negated lazily; pass tensor.resolve_neg()"
    if tensor.numel() and not tensor.data_ptr():
        return "has no memory behind it"
    return None


@torch_modes.eager
def to_tensor(array: NDArray[Any], dtype: DataType, device: Device | str | None) -> Tensor:
    """Wraps an array that shows values of `dtype`."""
    torch = import_torch("to_torch()")
    torch_modes.refuse_tracing("to_torch()")
    tensor = torch.from_numpy(array)
    return tensor.to(device=device, dtype=torch.bfloat16 if dtype is dtypes.bf16 else None)


@torch_modes.eager
def to_array(tensor: Tensor) -> NDArray[Any]:
    if not is_tensor(tensor):
        raise TypeError(f"from_torch() needs a torch.Tensor, not {type(tensor).__name__}")
    torch_modes.refuse_tracing("a copy out of a tensor")
    if problem := torch_modes.stand_in_problem(tensor) or torch_modes.tangent_problem(tensor):
        raise TaichiRuntimeTypeError(f"cannot copy the values of a tensor that {problem}")
    tensor = detached(tensor).cpu().resolve_neg()
    return np.asarray((tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy())
