"""The one way from Python to the memory of a tensor, or of any other library's array."""

from __future__ import annotations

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


def import_capsule(value: ForeignArray) -> object:
    """A capsule of the array's memory, which is ready for work on our stream.

    A `BufferError` continues a sentence that starts with the array's name.
    """
    if pytorch.is_tensor(value):
        if problem := pytorch.unusable_because(value):
            raise BufferError(problem)
        value = pytorch.detached(value)
    on_gpu = value.__dlpack_device__()[0] in (CUDA, CUDA_MANAGED)
    options = {"stream": LEGACY_STREAM} if on_gpu else {}
    try:
        try:
            return value.__dlpack__(max_version=(1, 0), **options)
        except TypeError:
            return value.__dlpack__(**options)
    except BufferError as error:
        raise BufferError(f"cannot be exported: {error}") from None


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


class ImportedArray:
    """Another library's array, for the length of one kernel call."""

    _waits_for: _core.Runtime | None = None

    def __init__(self, value: ForeignArray) -> None:
        self.capsule = import_capsule(value)
        self.layout, gpu, _ = _core.describe_capsule(self.capsule)
        self.read_only = is_read_only(value, self.capsule)
        runtime = _runtime.current()
        if gpu not in (None, runtime.ops.gpu):
            raise BufferError(f"is on GPU {gpu}, which is not the device of ti.init()")
        if gpu is not None:
            self._waits_for = runtime.core

    def __del__(self) -> None:
        # The exporter may free or reuse the memory, on a stream of its own, once the call returns.
        if self._waits_for is not None:
            self._waits_for.synchronize()
