"""The kernels that fill and copy sparse and quantised fields on a GPU."""

from __future__ import annotations

import copy
import dataclasses
import types
from collections.abc import Callable
from typing import Any

from taichi_lite import _runtime
from taichi_lite._base import _core, dtypes
from taichi_lite._base.registry import Registry
from taichi_lite._kernels.kernel import Kernel
from taichi_lite._language import ops
from taichi_lite._language.directives import Grouped as grouped
from taichi_lite._language.directives import static
from taichi_lite._runtime.runtime import Runtime
from taichi_lite._storage import transfers
from taichi_lite._storage.field import MatrixField
from taichi_lite._storage.grid import unrecorded
from taichi_lite._storage.ndarray import ndarray_of_view
from taichi_lite._values.annotations import NdarrayType, Template

_Constant: Any = Template()
_Array: Any = NdarrayType()
_WORDS = {8: dtypes.u8, 16: dtypes.u16, 32: dtypes.u32, 64: dtypes.u64}


def _unobserved_runtime() -> Runtime:
    """These kernels are not the program's: it may have fields yet to place, or a profiler."""
    runtime = copy.copy(_runtime.current())
    runtime.profile, runtime.unchecked_fields = None, Registry()
    listings = {name: False for name in vars(runtime.options) if name.startswith("print_")}
    changes: dict[str, Any] = {**listings, "fast_math": False}
    runtime.options = dataclasses.replace(runtime.options, **changes)
    return runtime


def _kernel(function: Any) -> Callable[..., None]:
    assert isinstance(function, types.FunctionType)
    return _core.KernelFunction(Kernel(function, {}, _unobserved_runtime))


@_kernel
def _fill(field: _Constant, element: _Array) -> None:
    for index in grouped(field):
        field[index] = element[None]


@_kernel
def _read(field: _Constant, origin: _Constant, array: _Array) -> None:
    for index in grouped(array):
        cell = index
        if static(any(origin)):
            cell += origin
        array[index] = field[cell]


def _has_bits(value: Any, word: dtypes.DataType | None) -> Any:
    if word is None:
        return True
    bits: Any = value if word is dtypes.u1 else ops.bit_cast(value, word)
    return (bits != 0).any() if bits.get_shape() else bits != 0


@_kernel
def _write(field: _Constant, origin: _Constant, array: _Array, word: _Constant) -> None:
    """With a `word`, it skips the elements whose bits, seen as that type, are all zero."""
    for index in grouped(array):
        cell, value = index, array[index]
        if static(any(origin)):
            cell += origin
        if _has_bits(value, word):
            field[cell] = value


class _FieldKernels:
    """A field is one of the program's own, or one of a loaded module."""

    def fill(self, field: Any, numbers: list[Any]) -> bool:
        if field._element_shape and len(set(field._storage()[0].holders())) > 1:
            # Each component has active cells of its own.
            if field._host_view().is_quantised or not isinstance(field, MatrixField):
                return False  # a kernel cannot set these components one at a time
            parts = [field.get_scalar_field(*divmod(k, field.m)) for k in range(len(numbers))]
            return all(self.fill(part, [n]) for part, n in zip(parts, numbers, strict=True))
        core = _runtime.current().core
        element = _core.FieldView.allocate(core, field.dtype.code, field._element_shape, ())
        element.fill(numbers)
        unrecorded(_fill, field, ndarray_of_view(element))
        return True

    def read(self, field: Any, array: _core.FieldView) -> None:
        unrecorded(_read, field, field._index_space()[1], ndarray_of_view(array))

    def write(self, field: Any, array: _core.FieldView, activates_all: bool) -> None:
        skips_zeros = field._host_view().is_sparse and not activates_all
        word = _WORDS.get(field.dtype.bits, dtypes.u1) if skips_zeros else None
        unrecorded(_write, field, field._index_space()[1], ndarray_of_view(array), word)


def register() -> None:
    transfers.field_kernels = _FieldKernels()
