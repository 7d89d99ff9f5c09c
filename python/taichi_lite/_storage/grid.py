"""What fields and ndarrays have in common in Python scope: indexing, filling and copying."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from taichi_lite._base import _core, dtypes, host_arrays
from taichi_lite._base.dtypes import DataType
from taichi_lite._base.errors import HostIndexError, TaichiIndexError, TaichiRuntimeError
from taichi_lite._base.number import Number
from taichi_lite._base.quant_types import QuantType
from taichi_lite._interop import pytorch, torch_modes
from taichi_lite._interop.exports import Exporter
from taichi_lite._storage import tensors, transfers
from taichi_lite._values.linked_matrix import linked_matrix
from taichi_lite._values.matrix import Integers as Integers
from taichi_lite._values.matrix import Matrix
from taichi_lite._values.matrix_type import MatrixType

if TYPE_CHECKING:
    from torch import Tensor
    from torch import device as Device


# Values that have been checked and have a grid's dtype, on the host or on the GPU.
Prepared: TypeAlias = "NDArray[Any] | _core.FieldView"


# The fields and ndarrays whose memory has ever been shared, by their ids.
exported: weakref.WeakValueDictionary[int, Grid] = weakref.WeakValueDictionary()


_Result = TypeVar("_Result")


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


def split_element_type(element_type: object) -> tuple[DataType, tuple[int, ...]]:
    """The scalar type and the shape of a scalar, vector or matrix type."""
    if dtypes.is_scalar_type(element_type):
        return dtypes.scalar_type(element_type), ()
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
    if roles and isinstance(dtype, QuantType):
        raise TaichiRuntimeError(
            f"needs_{roles[0]}=True needs an ordinary float type: a quantised one has no derivative"
        )
    if roles and not dtype.is_float:
        raise TaichiRuntimeError(f"needs_{roles[0]}=True needs a float type, not {dtype}")


def _same_but_for_unit_axes(given: tuple[int, ...], element: tuple[int, ...]) -> bool:
    """A vector also goes by one row or one column, and a matrix of one column by a vector."""
    if len(element) == 1:
        return given in (element, (*element, 1), (1, *element))
    return given == element or (len(element) == 2 and (*given, 1) == element)


def watchers() -> list[Any]:
    """Those of the tapes and forward modes on other threads."""
    own = threading.get_ident()
    return [watcher for thread, watcher in _core.watchers.copy().items() if thread != own]


def unrecorded(function: Callable[..., _Result], *args: object) -> _Result:
    """Calls it with no recorder, so that a recorder does not hear of its own reads and writes."""
    recorder = _core.exchange_interceptor(None)
    try:
        return function(*args)
    finally:
        _core.exchange_interceptor(recorder)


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
        if isinstance(value, Matrix):
            value = value.to_list()
        elif type(value) is Number or (not isinstance(value, (list, tuple)) and not np.ndim(value)):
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

    def _read_numbers(self, indices: tuple[int, ...]) -> list[float]:
        """Each component of an element."""
        (numbers,) = _core.read_elements(indices, [self._host_view()])
        if (recorder := _core.interceptor()) is None:
            return numbers
        unrecorded(recorder.note_read, self, indices)
        if recorder.python_scope is None:
            return numbers
        return list(unrecorded(recorder.python_scope.read_element, self, indices, numbers))

    def _write_recorded(
        self, recorder: Any, indices: tuple[int, ...], component: int | None, numbers: list[float]
    ) -> None:
        """Writes the whole element, or one number to `component`."""
        view = self._host_view()
        for number in numbers:
            _core.check_range(number, self.dtype.code)
        written = dict(enumerate(numbers, component or 0))
        recorder.before_write(self, indices)
        if recorder.python_scope is not None:
            recorder.python_scope.write_element(self, indices, written)
        _core.write_elements(indices, [(view, written)])
        recorder.note_element_write(self, indices, component)

    def _write_components(self, indices: tuple[int, ...], numbers: dict[int, float]) -> None:
        for watcher in watchers():
            watcher.before_write(self, indices)
        if (recorder := _core.interceptor()) is None:
            _core.write_elements(indices, [(self._host_view(), numbers)])
            return
        for component, number in numbers.items():
            unrecorded(self._write_recorded, recorder, indices, component, [number])

    def _overwrite(self, write: Callable[[], None], kind: str, given: Any) -> None:
        """Replaces every element. `kind` names the method of `PythonScope` that takes `given`."""
        for watcher in watchers():
            if kind == "copy":
                watcher.note_read(given)
            watcher.before_write(self, None)
        if (recorder := _core.interceptor()) is None:
            write()
            return

        def record() -> None:
            if kind == "copy":
                recorder.note_read(given, None)
            recorder.before_write(self, None)
            write()
            recorder.note_overwrite(self, kind, given)
            if recorder.python_scope is not None:
                getattr(recorder.python_scope, kind)(self, given)

        unrecorded(record)

    def _note_array(self, values: NDArray[Any] | None) -> None:
        """Tells the recorder that Python has all the elements, in this copy if there is one."""
        for watcher in watchers():
            watcher.note_read(self)
        if (recorder := _core.interceptor()) is not None:
            unrecorded(recorder.note_read, self, None)
            if recorder.python_scope is not None:
                unrecorded(recorder.python_scope.read_array, self, values)

    def _note_export(self) -> None:
        exported[id(self)] = self
        if (recorder := _core.interceptor()) is not None:
            recorder.note_export(self)

    def _copy_in(self, stored: Prepared, given: object) -> None:
        if isinstance(stored, _core.FieldView):
            write = functools.partial(transfers.write, self, stored, activates_all=False)
        else:
            write = functools.partial(self._host_view().copy_from_host, stored)
        self._overwrite(write, "load", given)

    def __getitem__(self, key: Integers | None) -> Any:
        """A number, or a vector or matrix that reads and writes the element in place."""
        if _core.watchers:
            for watcher in watchers():
                watcher.note_read(self)
        try:
            if not self._element_shape and _core.interceptor() is None:
                return self._host_view().read(key, 0)
            indices = tuple(self._host_view().locate(key))
        except TaichiIndexError as error:
            raise HostIndexError(*error.args) from None
        if not self._element_shape:
            return self._read_numbers(indices)[0]
        if (recorder := _core.interceptor()) is not None and recorder.python_scope is not None:
            unrecorded(recorder.python_scope.note_link, self, indices)
        return linked_matrix(
            self._element_shape,
            self.dtype,
            functools.partial(self._read_numbers, indices),
            functools.partial(self._write_components, indices),
        )

    def __setitem__(self, key: Integers | None, value: object) -> None:
        try:
            if _core.watchers:
                for watcher in watchers():
                    watcher.before_write(self, self._host_view().locate(key))
            if (recorder := _core.interceptor()) is not None:
                numbers = self._element(value) if self._element_shape else [value]
                indices = tuple(self._host_view().locate(key))
                unrecorded(self._write_recorded, recorder, indices, None, numbers)
            elif self._element_shape:
                view = self._host_view()
                _core.write_elements(key, [(view, dict(enumerate(self._element(value))))])
            else:
                self._host_view().write(key, 0, value)
        except TaichiIndexError as error:
            raise HostIndexError(*error.args) from None

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(
            "only a kernel can loop over a field or an ndarray; in Python, use to_numpy()"
        )

    def fill(self, val: object) -> None:
        """Sets every element to a number, a vector or a matrix."""
        self._host_view()
        numbers = self._element(val)
        for number in numbers:
            _core.check_range(number, self.dtype.code)
        self._overwrite(functools.partial(transfers.fill, self, numbers), "fill", numbers)

    def to_numpy(self, dtype: DataType | DTypeLike | None = None) -> NDArray[Any]:
        """A copy as a NumPy array, with the element's axes last. bf16 comes as float32."""
        view = self._host_view()
        stored = host_arrays.empty_stored(self.shape + self._element_shape, self.dtype)
        view.copy_to_host(stored)
        values = host_arrays.from_stored(stored, self.dtype)
        if dtype is not None and dtype is not self.dtype:
            if isinstance(dtype, DataType):
                values = host_arrays.cast_array(values, dtype)
            else:
                values = values.astype(dtype, copy=False)
        self._note_array(values)
        return values

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        self._note_array(None)
        return super().__array__(dtype, copy)

    def __dlpack__(self, **options: Any) -> object:
        self._note_array(None)
        return super().__dlpack__(**options)

    def _copy_to_numpy(self) -> NDArray[Any]:
        return Grid.to_numpy(self)

    def _contiguous_copy(self, core: _core.Runtime | None = None) -> _core.FieldView:
        if core is not None:
            return super()._contiguous_copy(core)
        copy = self._new_contiguous(self._host_view())
        transfers.read(self, copy)
        return copy

    def _check_shape(self, given: tuple[int, ...]) -> None:
        rank = len(self.shape)
        if given[:rank] != self.shape or not _same_but_for_unit_axes(
            given[rank:], self._element_shape
        ):
            expected = self.shape + self._element_shape
            raise ValueError(f"expected an array of shape {expected}, got {given}")

    def _prepare(self, arr: ArrayLike) -> NDArray[Any]:
        """Checks and casts what `from_numpy` is given, and changes nothing."""
        host_arrays.refuse_masked(arr, "the array")
        if isinstance(arr, list) and not self.dtype.is_float:
            values = host_arrays.exact_array(arr)
        else:
            values = np.asarray(arr)
        self._check_shape(values.shape)
        return host_arrays.to_stored(values, self.dtype)

    def from_numpy(self, arr: ArrayLike) -> None:
        """Copies in an array of the same shape, with the element's axes last.

        Floats are rounded, or truncated to integers. A value that is out of range raises.
        """
        load_arrays([(self, arr)])

    def _to_tensor(self, element: tuple[int, ...], device: Device | str | None) -> Tensor:
        shape = self.shape + element
        if (tensor := tensors.copy_to_gpu(self, shape, device)) is None:
            return pytorch.to_tensor(Grid.to_numpy(self).reshape(shape), self.dtype, device)
        self._note_array(None)
        return tensor

    def to_torch(self, device: Device | str | None = None) -> Tensor:
        """A copy as a PyTorch tensor on `device` or the CPU, with the element's axes last."""
        return self._to_tensor(self._element_shape, device)

    def _prepare_tensor(
        self, given: Tensor, stack: contextlib.ExitStack
    ) -> tuple[Prepared, object]:
        """As `_prepare`, until the stack closes. With it comes the array that a tape is told of."""
        if (tensor := tensors.gpu_tensor(given)) is not None:
            self._check_shape(tuple(tensor.shape))
            if (values := tensors.values_for(self, tensor, stack)) is not None:
                return values, given
        array = pytorch.to_array(given)
        return self._prepare(array), array

    def from_torch(self, arr: Tensor) -> None:
        """Copies in a PyTorch tensor of the same shape, converting it as `from_numpy` does."""
        load_tensors([(self, arr)])

    def _check_source(self, other: object) -> None:
        if not isinstance(other, Grid):
            raise TypeError(f"copy_from() needs a field or an ndarray, not {type(other).__name__}")
        if (other.shape, other._element_shape) != (self.shape, self._element_shape):
            raise ValueError(
                f"cannot copy shape {other.shape} with elements of shape {other._element_shape} "
                f"to shape {self.shape} with elements of shape {self._element_shape}"
            )

    def _prepare_copy(self, other: Grid) -> Prepared | None:
        """Checks what `copy_from` is given, and casts it if it has another dtype."""
        self._check_source(other)
        if other.dtype is self.dtype:
            return None
        values = transfers.dense_values(other)
        converted = values and transfers.converted(values, self.dtype.code)
        return converted or self._prepare(unrecorded(other.to_numpy))

    def _finish_copy(self, other: Grid, converted: Prepared | None) -> None:
        view = self._host_view()
        if isinstance(converted, np.ndarray) and view.is_sparse:
            # A copy from a view activates every cell, and one from the host only some.
            staged = self._new_contiguous(view)
            staged.copy_from_host(converted)
            converted = staged
        if isinstance(converted, np.ndarray):
            write = functools.partial(view.copy_from_host, converted)
        elif converted is not None:
            write = functools.partial(transfers.write, self, converted, activates_all=True)
        elif other is not self:
            other._host_view()
            write = functools.partial(transfers.copy, self, other)
        else:
            return
        self._overwrite(write, "copy", other)

    def copy_from(self, other: Grid) -> None:
        """Copies a field or an ndarray of the same shape, converting it as `from_numpy` does."""
        self._finish_copy(other, self._prepare_copy(other))


def _load(loads: Sequence[tuple[Grid, Prepared, object]]) -> None:
    """An array that views any of the grids is copied first, since the writes would change it."""
    views = [grid._host_view() for grid, _, _ in loads]

    def set_apart(stored: Prepared) -> Prepared:
        if isinstance(stored, np.ndarray) and any(view.may_overlap(stored) for view in views):
            return stored.copy()
        return stored

    for grid, stored, given in [(grid, set_apart(stored), given) for grid, stored, given in loads]:
        grid._copy_in(stored, given)


def load_arrays(pairs: Sequence[tuple[Grid, ArrayLike]]) -> None:
    """All are checked, and read, before any is written."""
    _load([(grid, grid._prepare(given), given) for grid, given in pairs])


@torch_modes.eager
def load_tensors(pairs: Sequence[tuple[Grid, Tensor]]) -> None:
    """All are checked, and read, before any is written."""
    # One tensor may share the memory of another's field, as when two members change places.
    may_alias = len(pairs) > 1 and any(_core.is_exported(grid._host_view()) for grid, _ in pairs)
    with contextlib.ExitStack() as stack:
        loads = []
        for grid, tensor in pairs:
            stored, given = grid._prepare_tensor(tensor, stack)
            if may_alias and isinstance(stored, _core.FieldView):
                stored = transfers.contiguous_copy(stored) or grid._prepare(
                    pytorch.to_array(tensor)
                )
            loads.append((grid, stored, given))
        _load(loads)
