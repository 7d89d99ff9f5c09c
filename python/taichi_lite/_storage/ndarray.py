"""`ti.ndarray`: contiguous arrays that kernels take as arguments."""

from __future__ import annotations

import copy
import functools
from typing import Any, NamedTuple

import numpy as np

from taichi_lite import _runtime
from taichi_lite._base import _core, dtypes, host_arrays
from taichi_lite._base.dtypes import DataType, ScalarTypeLike
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._base.opaque import refuse_derivatives, was_cleared
from taichi_lite._base.pickling import Reduced, added_attributes, rebuilds, reduced
from taichi_lite._base.quant_types import QuantType
from taichi_lite._base.scope import require_python_scope
from taichi_lite._storage.grid import (
    Grid,
    Integers,
    as_integers,
    require_floats,
    split_element_type,
    unrecorded,
)
from taichi_lite._storage.tree import first_use
from taichi_lite._values.matrix_type import ElementType, MatrixType

_OWN_ATTRIBUTES = ("dtype", "n", "m")


@rebuilds("tensor type")
class TensorType(NamedTuple):
    """The `element_type` of an ndarray of vectors or matrices."""

    dtype: DataType
    sizes: tuple[int, ...]

    def element_type(self) -> DataType:
        return self.dtype

    def shape(self) -> list[int]:
        return list(self.sizes)

    def __reduce__(self) -> Reduced:
        return reduced("tensor type", *self)


class Ndarray(Grid):
    """A contiguous array in the backend's memory, which kernels take as an argument.

    One kernel serves every ndarray of the same element type and rank, whatever its extents.
    """

    grad: Ndarray | Any = None
    """The array of its gradients if it was made with `needs_grad=True`, and otherwise None."""
    dual: Ndarray | Any = None
    """The array of its forward derivatives if it has `needs_dual=True`, and otherwise None."""
    n: int  # only of vectors and matrices
    m: int  # only of matrices
    _constant_in: frozenset[str] = frozenset()  # see `declared_roles`
    _loaded_values: bytes | None = None  # from a pickle, until the first use

    def __init__(self, element_type: ElementType, shape: Integers) -> None:
        require_python_scope("ti.ndarray()")
        _runtime.current()  # settles what `float` and `int` stand for
        self.dtype, self._element_shape = split_element_type(element_type)
        if isinstance(self.dtype, QuantType):
            raise TaichiRuntimeError(
                f"an ndarray cannot hold the quantised type {self.dtype}; use a field"
            )
        try:
            self._shape = as_integers(shape, "the shape")
        except TypeError as error:
            raise TaichiRuntimeError(str(error)) from None
        if any(extent < 0 for extent in self._shape):
            raise TaichiRuntimeError(f"an ndarray cannot have the negative shape {self._shape}")
        self._view = self._allocate()

    def _allocate(self) -> _core.FieldView:
        runtime = _runtime.current()
        view = _core.FieldView.allocate(
            runtime.core, self.dtype.code, self._element_shape, self._shape
        )
        runtime.storage.add(self)
        return view

    @functools.cached_property
    def _view(self) -> _core.FieldView | None:
        """The launcher reads this attribute by name. Only a loaded array starts without it.

        As a loaded tree does, that one takes the runtime of its first use.
        """
        with first_use:
            if self._loaded_values is not None:
                view = self._allocate()
                view.copy_from_host(np.frombuffer(self._loaded_values, np.uint8))
                self._view, self._loaded_values = view, None
            return vars(self).get("_view")

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis, without the axes of the elements."""
        return self._shape

    @property
    def element_shape(self) -> tuple[int, ...]:
        """`()` for scalars, `(n,)` for vectors and `(n, m)` for matrices."""
        return self._element_shape

    @property
    def element_type(self) -> Any:
        """The dtype or, for vectors and matrices, a type with `element_type()` and `shape()`."""
        return TensorType(self.dtype, self._element_shape) if self._element_shape else self.dtype

    def _declared_type(self) -> MatrixType | DataType:
        return MatrixType(self._element_shape, self.dtype) if self._element_shape else self.dtype

    def _host_view(self) -> _core.FieldView:
        require_python_scope("an ndarray that is not an argument of the kernel")
        view = self._view
        if view is None:
            raise _runtime.stale("ndarray")
        return view

    def _release(self) -> None:
        self._view = None

    def scatter(self, *args: Any, **kwargs: Any) -> Any:
        """`ti.scatter` with this array as the input."""
        from taichi_lite import _ops  # noqa: PLC0415

        return _ops.scatter(self, *args, **kwargs)

    def scatter_(self, *args: Any, **kwargs: Any) -> Any:
        """`ti.scatter_` with this array as the input."""
        from taichi_lite import _ops  # noqa: PLC0415

        return _ops.scatter_(self, *args, **kwargs)

    def __reduce__(self) -> Reduced:
        view = self._host_view()
        refuse_derivatives("pickle", self)
        values = host_arrays.empty_stored(self._shape + self._element_shape, self.dtype)
        view.copy_to_host(values)
        parts = self.dtype, self._element_shape, self._shape, sorted(self._constant_in)
        attributes = added_attributes(self, _OWN_ATTRIBUTES)
        return reduced("ndarray", *parts, values.tobytes(), attributes=attributes)

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        # Forward mode clears the duals of ndarrays, but a tape leaves their gradients.
        if self.dual is not None and was_cleared("dual"):
            unrecorded(self.dual.fill, 0)

    def _copy(self, memo: dict[int, Any]) -> Ndarray:
        """With copies of its derivatives, but none of the user's attributes."""
        made = memo[id(self)] = zeros_like(self)
        made.copy_from(self)
        # To a tape the copy is a new result, whose derivative it works out itself.
        if _core.interceptor() is None:
            made._constant_in = self._constant_in
            made.grad, made.dual = copy.deepcopy((self.grad, self.dual), memo)
        return made

    def _users_attributes(self) -> dict[str, Any]:
        return added_attributes(self, (*_OWN_ATTRIBUTES, "grad", "dual"))

    def __copy__(self) -> Ndarray:
        made = self._copy({})
        vars(made).update(self._users_attributes())
        return made

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Ndarray:
        memo = {} if memo is None else memo
        made = self._copy(memo)
        vars(made).update(copy.deepcopy(self._users_attributes(), memo))
        return made

    def __repr__(self) -> str:
        return f"<ti.ndarray of {self._declared_type()}, shape={self._shape}>"


class ScalarNdarray(Ndarray):
    """An ndarray with one number at each index, as `ti.ndarray(ti.f32, shape)` makes."""

    def __init__(self, dtype: ScalarTypeLike, arr_shape: Integers) -> None:
        super().__init__(dtype, arr_shape)


class VectorNdarray(Ndarray):
    """An ndarray of vectors with `n` entries, as `ti.Vector.ndarray` makes."""

    def __init__(self, n: int, dtype: ScalarTypeLike, shape: Integers) -> None:
        super().__init__(MatrixType((n,), dtype), shape)
        self.n = n


class MatrixNdarray(Ndarray):
    """An ndarray of `n` by `m` matrices, as `ti.Matrix.ndarray` makes."""

    def __init__(self, n: int, m: int, dtype: ScalarTypeLike, shape: Integers) -> None:
        super().__init__(MatrixType((n, m), dtype), shape)
        self.n, self.m = n, m


def _without_memory(dtype: DataType, element: tuple[int, ...], shape: tuple[int, ...]) -> Ndarray:
    array: Ndarray = object.__new__((ScalarNdarray, VectorNdarray, MatrixNdarray)[len(element)])
    array.dtype, array._shape, array._element_shape = dtype, shape, element
    vars(array).update(zip("nm", element, strict=False))
    return array


def ndarray_of_view(view: _core.FieldView) -> Ndarray:
    """Takes over a contiguous view of the current runtime's memory."""
    code, extents, element = _core.view_shapes(view)
    array = _without_memory(dtypes.BY_CODE[code], tuple(element), tuple(extents))
    array._view = view
    _runtime.current().storage.add(array)
    return array


@rebuilds("ndarray")
def _rebuild_ndarray(
    dtype: DataType,
    element: tuple[int, ...],
    shape: tuple[int, ...],
    constant_in: list[str],
    values: bytes,
) -> Ndarray:
    array = _without_memory(dtype, element, shape)
    array._constant_in, array._loaded_values = frozenset(constant_in), values
    return array


def declared_roles(
    needs_grad: bool | None, needs_dual: bool | None
) -> tuple[list[str], frozenset[str]]:
    """The derivatives that a declaration asks for, and those that it stops with a plain False."""
    wishes = {"grad": needs_grad, "dual": needs_dual}
    roles = [role for role, wanted in wishes.items() if wanted]
    if needs_dual is None:
        wishes["dual"] = needs_grad
    return roles, frozenset(k for k, wanted in wishes.items() if wanted is not None and not wanted)


def ndarray(
    dtype: ElementType,
    shape: Integers,
    needs_grad: bool | None = None,
    needs_dual: bool | None = None,
) -> Ndarray:
    """Makes a contiguous array of zeros in the backend's memory, to pass to kernels.

    `dtype` is a scalar, vector or matrix type, and `shape` is the extent of each axis.
    `needs_grad=True` adds the array `.grad` for reverse mode, and `needs_dual=True` adds `.dual`
    for forward mode. A kernel learns its extents at run time, where a field's are compiled in.

    ```python
    @ti.kernel
    def number(values: ti.types.ndarray()):
        for i in values:
            values[i] = i

    values = ti.ndarray(ti.i32, shape=3)
    number(values)
    assert values.to_numpy().tolist() == [0, 1, 2]
    ```
    """
    roles, constant_in = declared_roles(needs_grad, needs_dual)
    require_floats(split_element_type(dtype)[0], roles)
    made = _plain_ndarray(dtype, shape)
    made._constant_in = constant_in
    for role in roles:
        setattr(made, role, zeros_like(made))
    return made


def zeros_like(grid: Grid) -> Ndarray:
    dtype = dtypes.BY_CODE[grid.dtype.code]  # what a quantised type computes in
    element = MatrixType(grid._element_shape, dtype) if grid._element_shape else dtype
    return _plain_ndarray(element, grid.shape)


def _plain_ndarray(dtype: ElementType, shape: Integers) -> Ndarray:
    if not isinstance(dtype, MatrixType):
        return ScalarNdarray(dtype, shape)
    if dtype.ndim == 1:
        return VectorNdarray(dtype.n, dtype.dtype, shape)
    return MatrixNdarray(dtype.n, dtype.m, dtype.dtype, shape)
