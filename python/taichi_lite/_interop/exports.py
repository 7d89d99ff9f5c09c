"""Shares the memory of fields and ndarrays with other libraries."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from taichi_lite import _runtime
from taichi_lite._base import _core, dtypes
from taichi_lite._interop import streams
from taichi_lite._interop.devices import CPU, LEGACY_STREAM, dlpack_device


def _host_runtime() -> _core.Runtime:
    return _core.Runtime.cpu(0, 1, False, 0, "native", _core.CacheOptions(False, b"", 0))


class Capsule:
    """Offers a capsule to a library whose `from_dlpack` takes only objects."""

    def __init__(self, capsule: object, gpu: int | None) -> None:
        self._capsule, self._device = capsule, dlpack_device(gpu)

    def __dlpack__(self, *, stream: int | None = None, **options: object) -> object:
        if self._device[0] != CPU:
            streams.make_wait(stream)
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device


class Exporter:
    """The array protocols of a field or an ndarray. An export keeps the memory alive."""

    dtype: dtypes.DataType

    def _host_view(self) -> _core.FieldView:
        raise NotImplementedError

    def _note_export(self) -> None:
        """Another library is about to share the memory."""
        raise NotImplementedError

    @staticmethod
    def _new_contiguous(
        like: _core.FieldView, core: _core.Runtime | None = None
    ) -> _core.FieldView:
        code, extents, element = _core.view_shapes(like)
        return _core.FieldView.allocate(core or _runtime.current().core, code, element, extents)

    def _contiguous_copy(self, core: _core.Runtime | None = None) -> _core.FieldView:
        view = self._host_view()
        copy = self._new_contiguous(view, core)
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
        return dlpack_device(gpu)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        own = self.__dlpack_device__()
        device = own if dl_device is None else tuple(dl_device)
        if device not in (own, (CPU, 0)):
            raise BufferError(f"an array on the DLPack device {own} cannot move to {device}")
        on_host = device[0] == CPU
        view, is_copy = self._exported(copy, on_host)
        if not on_host:
            streams.make_wait(stream)
        versioned = max_version is not None and max_version[0] >= 1
        return _core.view_as_capsule(view, None if on_host else own[1], versioned, is_copy)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """Shares the memory where NumPy can address it, and otherwise copies as `to_numpy` does."""
        view = self._host_view()
        on_host = _runtime.current().ops.gpu is None
        if on_host and self.dtype is not dtypes.bf16 and _core.is_strided(view):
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
    def __cuda_array_interface__(self) -> dict[str, object]:
        # Consumers test for this attribute, so its absence is an AttributeError.
        if _runtime.current().ops.gpu is None:
            raise AttributeError("only an array on a GPU has __cuda_array_interface__")
        view = self._host_view()
        if self.dtype is dtypes.bf16 or not _core.is_strided(view):
            raise AttributeError("__cuda_array_interface__ cannot describe bf16 or this layout")
        self._note_export()
        _core.note_exported_address(view)
        _, address, extents, strides = _core.describe_view(view)
        return {
            "version": 3,
            "shape": tuple(extents),
            "strides": tuple(strides),
            "typestr": np.dtype(self.dtype.numpy).str,
            "data": (address if all(extents) else 0, False),
            "stream": LEGACY_STREAM,
        }
