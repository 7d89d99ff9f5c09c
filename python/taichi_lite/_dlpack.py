"""Borrows the memory of other libraries' arrays, and lends them ours."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite import _core, _dtypes, _runtime, _torch

# DLPack's device types, and its number for the stream that all our work goes to.
_CPU, _CUDA, _CUDA_MANAGED = 1, 2, 13
_LEGACY_STREAM, _NO_ORDERING = 1, -1

# The fields and ndarrays whose memory has ever been shared, by their ids.
exported: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def _device(gpu: int | None) -> tuple[int, int]:
    return (_CPU, 0) if gpu is None else (_CUDA, gpu)


def _host_runtime() -> _core.Runtime:
    return _core.Runtime.cpu(0, 1, False, 0, "native", _core.CacheOptions(False, b"", 0))


def is_exporter(value: object) -> bool:
    return hasattr(type(value), "__dlpack__") and hasattr(type(value), "__dlpack_device__")


def borrow(value: Any) -> Any:
    """A capsule of the array's memory, which is ready for work on our stream.

    A `BufferError` continues a sentence that starts with the array's name.
    """
    if _torch.is_tensor(value):
        if problem := _torch.unusable_because(value):
            raise BufferError(problem)
        value = value.detach()
    on_gpu = value.__dlpack_device__()[0] in (_CUDA, _CUDA_MANAGED)
    options = {"stream": _LEGACY_STREAM} if on_gpu else {}
    try:
        try:
            return value.__dlpack__(max_version=(1, 0), **options)
        except TypeError:
            return value.__dlpack__(**options)
    except BufferError as error:
        raise BufferError(f"cannot be exported: {error}") from None


def is_read_only(value: Any, capsule: Any) -> bool:
    """A capsule from before DLPack 1.0 cannot say, and JAX lends immutable arrays in such capsules.

    The array is then read-only unless it is a tensor, or another of its protocols allows writing.
    """
    _, gpu, read_only = _core.describe_capsule(capsule)
    if _core.is_versioned(capsule) or _torch.is_tensor(value):
        return read_only
    protocol = "__array_interface__" if gpu is None else "__cuda_array_interface__"
    data = getattr(value, protocol, {}).get("data")
    return not isinstance(data, tuple) or bool(data[1])


class Loan:
    """Another library's array, for the length of one kernel call."""

    _waits_for: _core.Runtime | None = None

    def __init__(self, value: Any) -> None:
        self._capsule = borrow(value)
        self.layout, gpu, _ = _core.describe_capsule(self._capsule)
        self.read_only = is_read_only(value, self._capsule)
        self.on_host = gpu is None
        runtime = _runtime.current()
        if gpu not in (None, runtime.ops.gpu):
            raise BufferError(f"is on GPU {gpu}, which is not the device of ti.init()")
        if not self.on_host:
            self._waits_for = runtime.core

    def __del__(self) -> None:
        # The lender may free or reuse the memory, on a stream of its own, once the call returns.
        if self._waits_for is not None:
            self._waits_for.synchronize()


class Capsule:
    """Offers a capsule to a library whose `from_dlpack` takes only objects."""

    def __init__(self, capsule: Any, gpu: int | None) -> None:
        self._capsule, self._device = capsule, _device(gpu)

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device


class Exporter:
    """The array protocols of a field or an ndarray. An export keeps the memory alive."""

    dtype: _dtypes.DataType

    def _host_view(self) -> _core.FieldView:
        raise NotImplementedError

    def _note_export(self) -> None:
        exported[id(self)] = self
        if (recorder := _core.interceptor()) is not None:
            recorder.note_export(self)

    def _contiguous_copy(self, core: _core.Runtime | None = None) -> _core.FieldView:
        view = self._host_view()
        code, extents, element = _core.view_shapes(view)
        copy = _core.FieldView.allocate(core or _runtime.current().core, code, element, extents)
        copy.copy_from(view)
        return copy

    def _exported(self, copy: bool | None, to_host: bool) -> tuple[_core.FieldView, bool]:
        """A strided view in the place asked for, and whether it is a copy."""
        view = self._host_view()
        moves = to_host and _runtime.current().ops.gpu is not None
        if not (copy or moves) and _core.is_strided(view):
            self._note_export()
            return view, False
        if copy is False:
            reason = "it is on the GPU" if moves else "no strides describe its layout"
            raise BufferError(f"this array cannot be shared without a copy, because {reason}")
        host = _host_runtime() if moves else None
        return self._contiguous_copy(host), True

    def __dlpack_device__(self) -> tuple[int, int]:
        self._host_view()
        gpu = _runtime.current().ops.gpu
        return _device(gpu)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        own = self.__dlpack_device__()
        device = own if dl_device is None else tuple(dl_device)
        if device not in (own, (_CPU, 0)):
            raise BufferError(f"an array on the DLPack device {own} cannot move to {device}")
        on_host = device[0] == _CPU
        view, is_copy = self._exported(copy, on_host)
        if stream not in (None, _LEGACY_STREAM, _NO_ORDERING):
            _runtime.sync()
        versioned = max_version is not None and max_version[0] >= 1
        return _core.view_as_capsule(view, None if on_host else own[1], versioned, is_copy)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """Shares the memory where NumPy can address it, and otherwise copies as `to_numpy` does."""
        view = self._host_view()
        on_host = _runtime.current().ops.gpu is None
        if on_host and self.dtype is not _dtypes.bf16 and _core.is_strided(view):
            if not copy:
                self._note_export()
            values = _core.view_as_numpy(view)
            if copy or dtype is None or np.dtype(dtype) == values.dtype:
                return np.array(values, dtype) if copy else values
        if copy is False:
            raise ValueError("NumPy cannot view this array without a copy")
        return np.asarray(self._copy_to_numpy(), dtype)

    def _copy_to_numpy(self) -> NDArray[Any]:
        raise NotImplementedError

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        # Consumers test for this attribute, so its absence is an AttributeError.
        if _runtime.current().ops.gpu is None:
            raise AttributeError("only an array on a GPU has __cuda_array_interface__")
        view = self._host_view()
        if self.dtype is _dtypes.bf16 or not _core.is_strided(view):
            raise AttributeError("__cuda_array_interface__ cannot describe bf16 or this layout")
        self._note_export()
        _, address, extents, strides = _core.describe_view(view)
        return {
            "version": 3,
            "shape": tuple(extents),
            "strides": tuple(strides),
            "typestr": np.dtype(self.dtype.numpy).str,
            "data": (address if all(extents) else 0, False),
            "stream": _LEGACY_STREAM,
        }
