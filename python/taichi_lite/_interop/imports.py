"""The one way from Python to the memory of a tensor, or of any other library's array."""

from __future__ import annotations

import sys
from typing import Any, Protocol, TypeGuard

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._interop import pytorch
from taichi_lite._interop.devices import CUDA, CUDA_MANAGED, LEGACY_STREAM


class ForeignArray(Protocol):
    """An array of any library that speaks DLPack."""

    def __dlpack__(self, **options: Any) -> object: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...


def is_exporter(value: object) -> TypeGuard[ForeignArray]:
    return hasattr(type(value), "__dlpack__") and hasattr(type(value), "__dlpack_device__")


def protocol_problem(value: object) -> str:
    """Continues a sentence about what is no exporter. Empty unless it is a GPU array even so."""
    if not hasattr(value, "__cuda_array_interface__"):
        return ""
    return "has __cuda_array_interface__ but no __dlpack__; wrap it, as cupy.asarray does"


def _export(value: ForeignArray, **options: int) -> object:
    try:
        try:
            return value.__dlpack__(max_version=(1, 0), **options)
        except TypeError:
            return value.__dlpack__(**options)
    except BufferError as error:
        raise BufferError(f"cannot be exported: {error}") from None


def import_capsule(value: ForeignArray) -> object:
    """A capsule of the array's memory. On a GPU, only a kernel or an op may use that.

    They keep their work in order with the streams of the array's library.
    A `BufferError` continues a sentence that starts with the array's name.
    """
    if pytorch.is_tensor(value):
        if problem := pytorch.unusable_because(value):
            raise BufferError(problem)
        value = tensor = pytorch.detached(value)
        if tensor.is_cuda:
            # Its `__dlpack__` refuses any GPU but PyTorch's current one.
            return sys.modules["torch"].utils.dlpack.to_dlpack(tensor)
    if value.__dlpack_device__()[0] not in (CUDA, CUDA_MANAGED):
        return _export(value)
    # A library makes our stream wait for its own current stream, which is that of the current GPU.
    return _runtime.current().core.call_in_context(lambda: _export(value, stream=LEGACY_STREAM))


def is_read_only(value: ForeignArray, capsule: object) -> bool:
    """A capsule from before DLPack 1.0 cannot say, and JAX puts immutable arrays in such capsules.

    The array is then read-only unless it is a tensor, or another of its protocols allows writing.
    """
    _, gpu, read_only = _core.describe_capsule(capsule)
    if _core.is_versioned(capsule) or pytorch.is_tensor(value):
        return read_only
    protocol = "__array_interface__" if gpu is None else "__cuda_array_interface__"
    data = getattr(value, protocol, {}).get("data")
    return not isinstance(data, tuple) or bool(data[1])
