"""The annotations that make an argument something other than a value."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from taichi_lite._base.dtypes import i64
from taichi_lite._base.errors import TaichiTypeError
from taichi_lite._base.public import public
from taichi_lite._values.matrix_type import ElementType, MatrixType


@public("taichi_lite.types.template")
class Template:
    """The argument is known at compile time, and is passed by reference."""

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


@public("taichi_lite.types.ndarray")
class NdarrayType:
    """The argument is a `ti.ndarray`, a NumPy array or a tensor.

    `dtype` is a scalar, vector or matrix type. With `boundary="clamp"` an index that is out of
    range moves to the nearest element. None accepts anything. With `needs_grad=False` the array is
    a constant to differentiation, and with True its gradient is required.

    `element_dim` and `element_shape` are an older way to ask for vectors or matrices.
    """

    def __init__(
        self,
        dtype: ElementType | None = None,
        ndim: int | None = None,
        element_dim: int | None = None,
        element_shape: tuple[int, ...] | None = None,
        field_dim: int | None = None,
        needs_grad: bool | None = None,
        boundary: str = "unsafe",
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
        return cls(*arguments) if isinstance(arguments, tuple) else cls(arguments)

    def __repr__(self) -> str:
        return f"ti.types.ndarray(dtype={self.dtype!r}, ndim={self.ndim!r})"


@public("taichi_lite.types.ref")
@dataclass(frozen=True)
class Reference:
    """The argument of a `@ti.real_func` is a variable that the function may change."""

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
    """The argument is a `ti.linalg.SparseMatrixBuilder`."""

    description = "a ti.linalg.SparseMatrixBuilder"
    KIND = 1  # see `OpaqueArray`; those of textures follow it
    ELEMENT = MatrixType((1, 2), i64)

    def __init__(self) -> None:
        super().__init__(self.ELEMENT, 1)

    def __repr__(self) -> str:
        return "ti.types.sparse_matrix_builder()"
