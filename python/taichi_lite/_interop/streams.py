"""Finds the CUDA streams of other libraries, and makes them wait for the memory that we export."""

from __future__ import annotations

import functools
import operator
import sys
from typing import Any

from taichi_lite import _runtime
from taichi_lite._interop import pytorch
from taichi_lite._interop.devices import NO_ORDERING, PER_THREAD_STREAM

# The system maps nothing this low, and the driver would crash on such an address.
_LOWEST_HANDLE = 4096


def _is_stream(number: int) -> bool:
    return 0 <= number <= PER_THREAD_STREAM or _LOWEST_HANDLE <= number < 2**64


def make_wait(stream: int | None) -> None:
    """Puts the later work of a stream that a DLPack consumer names after all of ours."""
    if stream is None or (number := operator.index(stream)) == NO_ORDERING:
        return
    if not _is_stream(number):
        raise ValueError(f"{stream} is not a CUDA stream")
    _runtime.current().core.precede(number)


@functools.lru_cache(maxsize=256)
def _stream_to_record(torch: Any, gpu: int, handle: int) -> Any:
    """A stream that our work is on, or holds up, while `handle` is the current one.

    None for another allocator than PyTorch's own, which may refuse memory that it did not make.
    It is cached because PyTorch takes microseconds to make the object.
    """
    if torch.cuda.get_allocator_backend() != "native":
        return None
    current = torch.cuda.current_stream(gpu)
    # The allocator uses the stream when the tensor is freed, and by then an ExternalStream may be
    # destroyed. Only such a stream, and the default one, has its handle for an id.
    return torch.cuda.default_stream(gpu) if current.stream_id == handle else current


def _stream_of_tensor(tensor: Any, gpu: int) -> int:
    torch = sys.modules["torch"]
    handle: int = torch._C._cuda_getCurrentRawStream(gpu)
    # A tensor that was made on another stream would be free for reuse there once it is deleted.
    if (stream := _stream_to_record(torch, gpu, handle)) is not None:
        (tensor if type(tensor) is torch.Tensor else pytorch.detached(tensor)).record_stream(stream)
    return handle


def stream_of(value: Any, gpu: int) -> int | None:
    """The stream on which an array's library now queues its work for our GPU, if it says."""
    if pytorch.is_tensor(value):
        return _stream_of_tensor(value, gpu)
    try:
        # CuPy answers for the current device, which follows the current context.
        stream = _runtime.current().core.call_in_context(
            lambda: getattr(value, "__cuda_array_interface__", {}).get("stream")
        )
    except (BufferError, KeyError, RuntimeError, TypeError, ValueError):
        return None  # that protocol cannot describe all that DLPack can
    # The protocol forbids 0, which could be either default stream.
    return stream if isinstance(stream, int) and stream and _is_stream(stream) else None
