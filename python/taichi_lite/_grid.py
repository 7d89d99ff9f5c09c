"""What fields and ndarrays have in common in Python scope: indexing, filling and copying."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite import _core, _dtypes, _host_arrays, _torch
from taichi_lite._dlpack import Exporter
from taichi_lite._dtypes import DataType
from taichi_lite._errors import HostIndexError, TaichiIndexError, TaichiRuntimeError
from taichi_lite._matrix import Matrix, linked_matrix
from taichi_lite._matrix_type import MatrixType


def as_integers(given: Any, what: str) -> tuple[int, ...]:
    """A shape or an offset, which may be one integer or a sequence of them."""
    try:
        is_sequence = isinstance(given, (tuple, list, Matrix)) or np.ndim(given) > 0
        integers = tuple(map(operator.index, given if is_sequence else (given,)))
    except TypeError:
        raise TypeError(f"{what} must be an integer or a tuple of them, not {given!r}") from None
    if any(abs(integer) >= 2**62 for integer in integers):
        raise MemoryError(f"{what} {integers} is too large")
    return integers


def split_element_type(element_type: Any) -> tuple[DataType, tuple[int, ...]]:
    """The scalar type and the shape of a scalar, vector or matrix type."""
    if _dtypes.is_scalar_type(element_type):
        return _dtypes.scalar_type(element_type), ()
    if isinstance(element_type, MatrixType):
        shape = element_type.get_shape()
        if element_type.dtype is not None and None not in shape:
            return element_type.dtype, shape
    raise TaichiRuntimeError(
        f"{element_type!r} cannot be an element type; use a scalar type such as ti.f32, "
        "or a vector or matrix type with its sizes and dtype"
    )


def require_floats(dtype: DataType, roles: list[str]) -> None:
    """`roles` holds "grad" for needs_grad and "dual" for needs_dual."""
    if roles and not dtype.is_float:
        raise TaichiRuntimeError(f"needs_{roles[0]}=True needs a float type, not {dtype}")


def _same_but_for_unit_axes(given: tuple[int, ...], element: tuple[int, ...]) -> bool:
    """A vector also goes by one row or one column, and a matrix of one column by a vector."""
    if len(element) == 1:
        return given in (element, (*element, 1), (1, *element))
    return given == element or (len(element) == 2 and (*given, 1) == element)


class Grid(Exporter):
    """An N-dimensional grid of scalars, vectors or matrices in a device's memory."""

    dtype: DataType
    _element_shape: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    def _host_view(self) -> _core.FieldView:
        """Raises inside a kernel, and if the memory does not exist."""
        raise NotImplementedError

    def _element(self, value: Any) -> list[Any]:
        """A number for each component, from an element's value or from one number for all."""
        count = math.prod(self._element_shape)
        if not isinstance(value, (Matrix, list, tuple)) and np.ndim(value) == 0:
            return [value] * count
        if isinstance(value, (list, tuple)):
            value = [row.to_list() if isinstance(row, Matrix) else row for row in value]
        # As objects, integers keep all their bits when they stand beside floats.
        entries = np.array(value, object)
        if not _same_but_for_unit_axes(entries.shape, self._element_shape):
            raise ValueError(
                f"expected an element of shape {self._element_shape}, got {entries.shape}"
            )
        return list(entries.flat)

    def _read_element(self, indices: list[int]) -> NDArray[Any]:
        view = self._host_view()
        numbers = [view.read(indices, k) for k in range(math.prod(self._element_shape))]
        return np.array(numbers, self.dtype.numpy).reshape(self._element_shape)

    def _write_component(self, indices: list[int], component: int, number: Any) -> None:
        self._host_view().write(indices, component, number)
        if (recorder := _core.interceptor()) is not None:
            recorder.note_element_write(self, indices, component)

    def _note_overwrite(self, source: Grid | None = None) -> None:
        """Tells a `ti.ad.Tape` or `FwdMode` that every element has been replaced."""
        if (recorder := _core.interceptor()) is not None:
            recorder.note_overwrite(self, source)

    def _copy_in(self, stored: NDArray[Any]) -> None:
        self._host_view().copy_from_host(stored)
        self._note_overwrite()

    def __getitem__(self, key: Any) -> Any:
        """A number, or a vector or matrix that reads and writes the element in place."""
        try:
            if not self._element_shape:
                return self._host_view().read(key, 0)
            indices = self._host_view().locate(key)
        except TaichiIndexError as error:
            raise HostIndexError(*error.args) from None
        return linked_matrix(
            len(self._element_shape),
            functools.partial(self._read_element, indices),
            functools.partial(self._write_component, indices),
        )

    def __setitem__(self, key: Any, value: Any) -> None:
        try:
            if self._element_shape:
                self._host_view().write_element(key, self._element(value))
            else:
                self._host_view().write(key, 0, value)
        except TaichiIndexError as error:
            raise HostIndexError(*error.args) from None
        if (recorder := _core.interceptor()) is not None:
            recorder.note_element_write(self, key, None)

    def __iter__(self) -> Any:
        raise NotImplementedError(
            "only a kernel can loop over a field or an ndarray; in Python, use to_numpy()"
        )

    def fill(self, val: Any) -> None:
        """Sets every element to a number, a vector or a matrix."""
        self._host_view().fill(self._element(val))
        self._note_overwrite()

    def to_numpy(self, dtype: Any = None) -> NDArray[Any]:
        """A copy, with the element's axes last. Values of type bf16 come as float32."""
        view = self._host_view()
        stored = _host_arrays.empty_stored(self.shape + self._element_shape, self.dtype)
        view.copy_to_host(stored)
        values = _host_arrays.from_stored(stored, self.dtype)
        if dtype is None or dtype is self.dtype:
            return values
        if isinstance(dtype, DataType):
            return _host_arrays.cast_array(values, dtype)
        return values.astype(dtype, copy=False)

    def _copy_to_numpy(self) -> NDArray[Any]:
        return Grid.to_numpy(self)

    def _prepare(self, arr: Any) -> NDArray[Any]:
        """Checks and casts what `from_numpy` is given, and changes nothing."""
        _host_arrays.refuse_masked(arr, "the array")
        is_exact = isinstance(arr, list) and not self.dtype.is_float
        values = _host_arrays.exact_array(arr) if is_exact else np.asarray(arr)
        rank = len(self.shape)
        if values.shape[:rank] != self.shape or not _same_but_for_unit_axes(
            values.shape[rank:], self._element_shape
        ):
            expected = self.shape + self._element_shape
            raise ValueError(f"expected an array of shape {expected}, got {values.shape}")
        return _host_arrays.to_stored(values, self.dtype)

    def from_numpy(self, arr: Any) -> None:
        """Copies in an array of the same shape, with the element's axes last.

        Floats are rounded, or truncated to integers. A value that is out of range raises.
        """
        self._copy_in(self._prepare(arr))

    def to_torch(self, device: Any = None) -> Any:
        return _torch.to_tensor(self.to_numpy(), self.dtype, device)

    def from_torch(self, arr: Any) -> None:
        self.from_numpy(_torch.to_array(arr))

    def _check_source(self, other: Any) -> None:
        if not isinstance(other, Grid):
            raise TypeError(f"copy_from() needs a field or an ndarray, not {type(other).__name__}")
        if (other.shape, other._element_shape) != (self.shape, self._element_shape):
            raise ValueError(
                f"cannot copy shape {other.shape} with elements of shape {other._element_shape} "
                f"to shape {self.shape} with elements of shape {self._element_shape}"
            )

    def _prepare_copy(self, other: Any) -> NDArray[Any] | None:
        """Checks what `copy_from` is given, and casts it if it has another dtype."""
        self._check_source(other)
        return None if other.dtype is self.dtype else self._prepare(other.to_numpy())

    def _finish_copy(self, other: Grid, converted: NDArray[Any] | None) -> None:
        if converted is None:
            self._host_view().copy_from(other._host_view())
        else:
            self._host_view().copy_from_host(converted)
        if other is not self:
            self._note_overwrite(other)

    def copy_from(self, other: Any) -> None:
        """Copies a field or an ndarray of the same shape, converting it as `from_numpy` does."""
        self._finish_copy(other, self._prepare_copy(other))
