"""`ti.types.vector` and `ti.types.matrix`."""

from __future__ import annotations

import math
import operator
import pkgutil
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from taichi_lite._base import scope
from taichi_lite._base.dtypes import DataType, DefaultUnsigned, ScalarTypeLike, scalar_type
from taichi_lite._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_lite._base.number import is_tracked
from taichi_lite._base.public import public
from taichi_lite._values.matrix import Matrix, matrix_of

if TYPE_CHECKING:
    from taichi_lite._storage.field import MatrixField
    from taichi_lite._storage.ndarray import Ndarray
    from taichi_lite._values.checker_types import VectorOrMatrix


def flatten(value: Any) -> Iterator[Any]:
    """The scalars of nested lists, arrays, vectors and matrices, in row-major order."""
    if isinstance(value, np.ndarray):
        yield from value.ravel().tolist()
    elif isinstance(value, (list, tuple)):
        for entry in value:
            yield from flatten(entry)
    elif hasattr(value, "get_shape") and value.get_shape():
        yield from flatten(value.to_list())
    else:
        yield value


class MatrixType:
    """A vector or matrix type. Calling it builds a value from scalars, lists and vectors.

    In an annotation, a size or the dtype may be None, which accepts any.
    """

    def __init__(self, shape: tuple[int | None, ...], dtype: ScalarTypeLike | None) -> None:
        if any(size is not None and operator.index(size) < 1 for size in shape):
            raise TaichiTypeError(f"a vector or matrix needs positive sizes, not {shape}")
        if dtype is not None:
            scalar_type(dtype)
        self._shape: tuple[Any, ...] = tuple(None if s is None else int(s) for s in shape)
        self._dtype = dtype
        self.ndim = len(shape)
        self.n: int = self._shape[0]
        self.m: int = self._shape[1] if self.ndim == 2 else 1

    @property
    def dtype(self) -> DataType:
        """The entries' type. It follows `ti.init` if it was given as `float` or `int`."""
        return None if self._dtype is None else scalar_type(self._dtype)  # type: ignore[return-value]

    def get_shape(self) -> tuple[int, ...]:
        """`(n,)` for a vector type and `(n, m)` for a matrix type."""
        return self._shape

    def accepts(self, dtype: DataType, shape: tuple[int, ...]) -> bool:
        """Whether values of this dtype and shape have this type. A None in it accepts any."""
        return (
            self.dtype in (None, dtype)
            and len(shape) == self.ndim
            and all(want in (None, got) for want, got in zip(self._shape, shape, strict=True))
        )

    def __call__(self, *args: object) -> VectorOrMatrix:
        if self._dtype is None or None in self._shape:
            raise TaichiTypeError(f"{self} is incomplete, so it serves only as an annotation")
        trace = scope.active_trace()
        entries = list(flatten(args))
        count = math.prod(self._shape)
        if len(entries) == 1:
            entries *= count
        if trace is None and self.ndim == 1:
            del entries[count:]  # as in Taichi, where 2-D code passes the settings of 3-D code
        if len(entries) != count:
            raise TaichiSyntaxError(f"{self} takes 1 or {count} values, not {len(entries)}")
        if trace is not None:
            return trace.assemble(entries, self._shape, self.dtype)  # type: ignore[return-value]
        converted = [self.dtype.store(entry) for entry in entries]
        kind = object if any(map(is_tracked, converted)) else self.dtype.numpy
        return matrix_of(np.array(converted, kind).reshape(self._shape))

    def cast(self, value: Matrix) -> Any:
        """A copy of a vector or matrix in this type."""
        return self(value)

    def field(self, *args: Any, **kwargs: Any) -> MatrixField:
        """A field of such elements. The arguments are those of `ti.field`, after the dtype."""
        from taichi_lite._storage.declaration import field  # noqa: PLC0415

        return field(self, *args, **kwargs)

    def ndarray(self, *args: Any, **kwargs: Any) -> Ndarray:
        """An ndarray of such elements. The arguments are those of `ti.ndarray`, after the dtype."""
        from taichi_lite._storage.ndarray import ndarray  # noqa: PLC0415

        return ndarray(self, *args, **kwargs)

    def __reduce__(self) -> tuple[Callable[..., MatrixType], tuple[object, ...]]:
        if self._dtype is DefaultUnsigned:  # it has no public name, and only these types use it
            return pkgutil.resolve_name, (f"taichi_lite.math:uvec{self.n}",)
        return vector if self.ndim == 1 else matrix, (*self._shape, self._dtype)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, MatrixType):
            return NotImplemented
        return self._shape == other._shape and self.dtype is other.dtype

    def __hash__(self) -> int:
        return hash(self._shape)

    def __repr__(self) -> str:
        """The type as text, such as "vector(3, f32)"."""
        kind = "vector" if self.ndim == 1 else "matrix"
        return f"{kind}({', '.join(map(str, (*self._shape, self.dtype)))})"

    to_string = __repr__


# What an ndarray, or one member of a struct field, holds at each index.
ElementType = ScalarTypeLike | MatrixType


@public("taichi_lite.types.vector")
def vector(n: int | None = None, dtype: ScalarTypeLike | None = None) -> MatrixType:
    """The type of vectors with `n` entries of the scalar type `dtype`.

    It serves as an annotation and as the dtype of a field, and calling it makes a value.

    ```python
    vec5 = ti.types.vector(5, ti.f32)
    assert vec5(1, 2, 3, 4, 5).sum() == 15
    samples = ti.field(vec5, shape=10)
    ```
    """
    return MatrixType((n,), dtype)


@public("taichi_lite.types.matrix")
def matrix(
    n: int | None = None, m: int | None = None, dtype: ScalarTypeLike | None = None
) -> MatrixType:
    """The type of matrices with `n` rows and `m` columns of the scalar type `dtype`.

    It serves as an annotation and as the dtype of a field, and calling it makes a value.
    """
    return MatrixType((n, m), dtype)
