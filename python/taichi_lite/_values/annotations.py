"""The annotations that make an argument something other than a value."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from taichi_lite._base.dtypes import i64
from taichi_lite._base.errors import TaichiTypeError
from taichi_lite._base.public import public
from taichi_lite._values.matrix_type import ElementType, MatrixType


@public("taichi_lite.types.template")
class Template:
    """Annotates a parameter whose argument is known at compile time, such as a field.

    The argument is passed by reference, and a kernel compiles anew for each different one.
    `ti.Template` means the same as `ti.template()`, and type checkers accept it.

    ```python
    @ti.kernel
    def double(values: ti.template()):
        for i in values:
            values[i] *= 2

    double(ti.field(float, shape=8))
    ```
    """

    def __init__(self, tensor: object = None, dim: object = None) -> None:
        """Older programs pass these, and Taichi ignores them too."""

    def __repr__(self) -> str:
        return "ti.template()"


def is_template(annotation: object) -> bool:
    return isinstance(annotation, Template) or annotation is Template


def _shaped(dtype: Any, element_dim: int | None, element_shape: tuple[int, ...] | None) -> Any:
    """The type of an element whose axes are given apart from its scalar type."""
    if isinstance(dtype, MatrixType):
        raise ValueError(f"{dtype} has a shape already; leave out element_dim and element_shape")
    rank = element_dim if element_shape is None else len(element_shape)
    if element_dim not in (None, rank):
        raise ValueError(f"element_shape={element_shape} does not have {element_dim} axes")
    if rank is None or rank not in (0, 1, 2):
        raise ValueError(f"an element has 0, 1 or 2 axes, not {rank!r}")
    shape = (None,) * rank if element_shape is None else tuple(element_shape)
    return MatrixType(shape, dtype) if shape else dtype


def _subscript_value(argument: Any) -> Any:
    """Python's typing spells the number 2 as `Literal[2]`, and no constraint as `Any`."""
    if get_origin(argument) is Literal and len(get_args(argument)) == 1:
        return get_args(argument)[0]
    return None if argument is Any else argument


@public("taichi_lite.types.ndarray")
class NdarrayType:
    """Annotates a parameter that takes a `ti.ndarray`, a NumPy array or a tensor.

    The kernel's writes change the caller's array.

    - `dtype` is the scalar, vector or matrix type of an element, and `ndim` is the number of axes
      without those of an element. Either accepts anything if it is left out.
    - `boundary="clamp"` moves an index that is out of range to the nearest element.
    - `needs_grad=True` requires the array to have a gradient, and False makes it a constant to
      differentiation.
    - `element_dim` and `element_shape` ask for vectors or matrices by their number of axes or by
      their shape. `field_dim` is refused: use `ndim`.

    Type checkers accept the form `ti.types.NDArray[ti.f32, Literal[2]]`.

    ```python
    import numpy as np

    @ti.kernel
    def halve(image: ti.types.ndarray(ti.f32, ndim=2)):
        for i, j in image:
            image[i, j] /= 2

    halve(np.ones((4, 4), np.float32))
    ```
    """

    def __init__(
        self,
        dtype: ElementType | None = None,
        ndim: int | None = None,
        element_dim: int | None = None,
        element_shape: tuple[int, ...] | None = None,
        field_dim: int | None = None,
        needs_grad: bool | None = None,
        boundary: Literal["unsafe", "clamp"] = "unsafe",
    ) -> None:
        if field_dim is not None:
            raise ValueError("ti.types.ndarray no longer takes field_dim; use ndim")
        if element_dim is not None or element_shape is not None:
            dtype = _shaped(dtype, element_dim, element_shape)
        if boundary not in ("unsafe", "clamp"):
            raise ValueError(f'boundary must be "unsafe" or "clamp", not {boundary!r}')
        if ndim is not None and (not isinstance(ndim, int) or ndim < 0):
            raise TaichiTypeError(f"ndim must be a non-negative integer, not {ndim!r}")
        self.dtype = dtype
        self.ndim = ndim
        self.needs_grad = needs_grad
        self.boundary = boundary

    def __class_getitem__(cls, arguments: Any) -> NdarrayType:
        given = arguments if isinstance(arguments, tuple) else (arguments,)
        return cls(*map(_subscript_value, given))

    def __repr__(self) -> str:
        return f"ti.types.ndarray(dtype={self.dtype!r}, ndim={self.ndim!r})"


@public("taichi_lite.types.ref")
@dataclass(frozen=True)
class Reference:
    """Annotates a parameter of a `@ti.real_func` that changes the caller's `dtype` variable."""

    dtype: object


class OpaqueType(NdarrayType):
    """The argument is an `OpaqueArray`. Its `dtype` and `ndim` are those of the array beneath."""

    description: str  # completes "the argument must be ..."

    def covers(self, given: OpaqueType) -> bool:
        """Whether an argument with that annotation is the right kind of thing."""
        return isinstance(given, type(self))

    def mismatch(self, name: str, given: OpaqueType) -> str | None:
        """Why the parameter `name` refuses an argument of the right kind, if it does."""
        return None


@public("taichi_lite.types.sparse_matrix_builder")
class SparseBuilderType(OpaqueType):
    """Annotates a parameter that takes a `ti.linalg.SparseMatrixBuilder`."""

    description = "a ti.linalg.SparseMatrixBuilder"
    KIND = 1  # see `OpaqueArray`; those of textures follow it
    ELEMENT = MatrixType((1, 2), i64)

    def __init__(self) -> None:
        super().__init__(self.ELEMENT, 1)

    def __repr__(self) -> str:
        return "ti.types.sparse_matrix_builder()"
