"""`to_torch` and `from_torch` for tensors on a GPU, with no stop on the host.

Whatever this cannot do, errors included, is left to the way through NumPy.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._interop import pytorch, streams, torch_modes
from taichi_lite._storage import transfers

if TYPE_CHECKING:
    from torch import Tensor
    from torch import device as Device


def _usable_gpu() -> int | None:
    # A tape follows the arrays that Python reads and writes, and knows only NumPy's.
    return _runtime.current().ops.gpu if _core.interceptor() is None else None


@contextlib.contextmanager
def _borrowed(tensor: Tensor, code: int, like: _core.FieldView) -> Iterator[_core.FieldView]:
    """The tensor's memory. Our work on it acts as if it were queued on PyTorch's current stream."""
    runtime, (_, extents, element) = _runtime.current(), _core.view_shapes(like)
    gpu = runtime.transfers
    assert gpu is not None
    # This only adds or drops axes of one index.
    shaped = tensor.view((*extents, *element))
    stream = streams.stream_of(tensor, tensor.device.index) or 0
    gpu.follow(stream)
    try:
        yield gpu.borrow(code, element, extents, shaped.data_ptr(), shaped.stride())
    finally:
        runtime.core.precede(stream)


@torch_modes.eager
def copy_to_gpu(
    grid: transfers.Stored, shape: tuple[int, ...], device: Device | str | None
) -> Tensor | None:
    """A new tensor of the grid's values, if they can go from our GPU to `device` directly."""
    view = grid._host_view()
    if device is None or (gpu := _usable_gpu()) is None:
        return None
    torch = pytorch.import_torch("to_torch()")
    torch_modes.refuse_tracing("to_torch()")
    code = _core.view_shapes(view)[0]
    dtype = next((dtype for dtype, own in pytorch.dtype_codes(torch) if own == code), None)
    is_device = isinstance(device, (torch.device, str, int))
    if dtype is None or not is_device or torch.device(device).type != "cuda":
        return None
    tensor = torch.empty(shape, dtype=dtype, device=torch.device("cuda", gpu))
    if pytorch.unusable_because(tensor):
        return None  # a transform of `torch.func` wraps even a new tensor
    with _borrowed(tensor, code, view) as array:
        transfers.read(grid, array)
    moved: Tensor = tensor.to(device)
    return moved


def gpu_tensor(given: Any) -> Tensor | None:
    """A plain tensor on our GPU with the same values, if `given` is a usable one on any GPU."""
    if not pytorch.is_tensor(given) or not given.is_cuda or (gpu := _usable_gpu()) is None:
        return None
    torch_modes.refuse_tracing("a copy out of a tensor")
    if torch_modes.stand_in_problem(given) or torch_modes.tangent_problem(given):
        return None
    tensor = pytorch.detached(given).resolve_neg()
    if pytorch.unusable_because(tensor) or tensor.data_ptr() % tensor.element_size():
        return None
    return tensor.to(sys.modules["torch"].device("cuda", gpu))


def values_for(
    grid: transfers.Stored, tensor: Tensor, stack: contextlib.ExitStack
) -> _core.FieldView | None:
    """What `gpu_tensor` gave, in the grid's dtype. It may be used until the stack closes."""
    view, code = grid._host_view(), dict(pytorch.dtype_codes(sys.modules["torch"]))[tensor.dtype]
    source = stack.enter_context(_borrowed(tensor, code, view))
    return transfers.converted(source, _core.view_shapes(view)[0])
