"""`ti.Vector` and `ti.Matrix` as Python values. With run-time entries they build an `Expr`."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from taichi_lite._base import scope
from taichi_lite._base.dtypes import BY_NUMPY, DataType, ScalarTypeLike, defaults, scalar_type
from taichi_lite._base.errors import TaichiIndexError, TaichiSyntaxError, TaichiTypeError
from taichi_lite._base.host_arrays import cast_array, check_range
from taichi_lite._base.number import (
    Number,
    Real,
    constant,
    evaluate,
    holds_tracked,
    is_tracked,
)
from taichi_lite._base.number_arrays import (
    for_each,
    has_expired,
    python_number,
    tracked_determinant,
    tracked_inverse,
)
from taichi_lite._base.public import public
from taichi_lite._base.scope import RunTimeValue
from taichi_lite._values.entries import (
    array_of,
    array_operator,
    as_numbers,
    counting,
    extreme,
    number_of,
    widened,
)
from taichi_lite._values.swizzle import swizzle_positions

if TYPE_CHECKING:
    from taichi_lite._storage.field import MatrixField
    from taichi_lite._storage.ndarray import Ndarray
    from taichi_lite._values.checker_types import VectorOrMatrix
    from taichi_lite._values.matrix_type import MatrixType


_Method = TypeVar("_Method", bound=Callable[..., Any])
EntryKey = tuple[int | slice | list[int], ...]
_NUMBERS = (int, float, np.number, np.bool_)


def holds_run_time_value(entries: object) -> bool:
    if isinstance(entries, (list, tuple)):
        return any(map(holds_run_time_value, entries))
    return isinstance(entries, RunTimeValue)


def _either_scope(method: _Method) -> _Method:
    """Hands the call to the kernel's version of the method when an argument needs it."""

    @functools.wraps(method)
    def dispatch(self: Matrix, *args: object, **kwargs: object) -> Any:
        if holds_run_time_value((*args, *kwargs.values())):
            lifted = scope.require_trace("a run-time value").lift(self)
            return getattr(lifted, method.__name__)(*args, **kwargs)
        return method(self, *args, **kwargs)

    return cast(_Method, dispatch)


def _listed(value: object) -> Any:
    if isinstance(value, (list, tuple)):
        return [each if type(each) in (float, int) else _listed(each) for each in value]
    if isinstance(value, Matrix):
        return value.to_list()
    return value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value


def entries_of(value: object) -> NDArray[Any]:
    """A number, a matrix or nested sequences of them, as an array that changes none of them."""
    if isinstance(value, Matrix):
        return widened(value._values())
    if is_tracked(value):
        return np.array(value, object)
    if isinstance(value, (list, tuple)):
        try:
            entries = array_of(_listed(value))
        except ValueError:
            raise TaichiTypeError("the rows of a matrix must have the same length") from None
    else:
        entries = np.asarray(value)
    kind = entries.dtype.kind
    if not (
        all(isinstance(e, (int, float)) for e in entries.flat) if kind == "O" else kind in "biuf"
    ):
        raise TaichiTypeError(f"the entries of a vector or matrix must be numbers, not {value!r}")
    return widened(entries)


def _value_of(entries: Any) -> Any:
    """A number if the array has no axes, and otherwise a vector or a matrix."""
    is_scalar = type(entries) is Number or np.ndim(entries) == 0
    return number_of(entries) if is_scalar else matrix_of(entries)


def matrix_of(entries: NDArray[Any]) -> VectorOrMatrix:
    """Wraps an array of one or two axes without copying it."""
    if entries.dtype.kind == "O":
        entries = array_of(entries.tolist())
    matrix = object.__new__(Vector if entries.ndim == 1 else Matrix)
    object.__setattr__(matrix, "_entries", entries)
    return matrix  # type: ignore[return-value]


def _operands(operands: Sequence[object]) -> list[NDArray[Any]]:
    arrays = [entries_of(operand) for operand in operands]
    shapes = {array.shape for array in arrays if array.ndim}
    if len(shapes) > 1:
        raise TaichiTypeError(f"the operands' shapes differ: {' and '.join(map(str, shapes))}")
    return arrays


def _broadcast(operands: tuple[object, object]) -> Any:
    """In Python, Taichi repeats a vector for each row of an array or a list, as NumPy does."""
    first, second = map(entries_of, operands)
    if {first.ndim, second.ndim} == {1, 2} and first.shape[-1] == second.shape[-1]:
        return np.broadcast_arrays(first, second)
    return first, second


def elementwise(function: Callable[..., Any], *operands: object) -> Any:
    """Applies a NumPy function to operands of one shape, or scalars."""
    arrays = _operands(operands)
    if any(map(holds_tracked, arrays)):
        return _value_of(for_each(lambda *each: python_number(evaluate(function, *each)), *arrays))
    kinds = {array.dtype.kind for array in arrays}
    if "f" not in kinds and ("O" in kinds or kinds >= {"i", "u"}):
        # NumPy would turn these integers into floats, which only some of its functions need.
        with contextlib.suppress(TypeError, AttributeError, OverflowError):
            return _value_of(function(*counting(*arrays)))
    return _value_of(function(*map(as_numbers, arrays)))


def _operator(
    function: Callable[..., Any], *, reflected: bool = False
) -> Callable[[Matrix, object], VectorOrMatrix]:
    compute = array_operator(function)

    def method(self: Matrix, other: object) -> Any:
        if holds_run_time_value(other):
            self = scope.require_trace("a run-time value").lift(self)  # type: ignore[assignment]
            return function(other, self) if reflected else function(self, other)
        if not isinstance(other, (Matrix, list, tuple, np.ndarray, *_NUMBERS)):
            return NotImplemented
        operands = (other, self) if reflected else (self, other)
        if isinstance(other, (list, tuple, np.ndarray)):
            operands = _broadcast(operands)
        return matrix_of(compute(*_operands(operands)))

    return method


def _as_written(value: RunTimeValue) -> VectorOrMatrix:
    """A run-time matrix has the same methods, so a kernel's source treats it as one of these."""
    return cast("VectorOrMatrix", value)


def _constant(entries: NDArray[Any], dtype: ScalarTypeLike) -> VectorOrMatrix:
    """A matrix of this type in whichever scope is current."""
    trace = scope.active_trace()
    if trace is not None:
        return _as_written(trace.cast(entries, scalar_type(dtype)))
    return _cast(entries, scalar_type(dtype))


def _cast(entries: NDArray[Any], dtype: DataType) -> VectorOrMatrix:
    if dtype.is_float and holds_tracked(entries):
        return matrix_of(for_each(dtype.convert, entries))
    return matrix_of(cast_array(entries, dtype))


def _matrix_type(shape: tuple[int, ...], dtype: ScalarTypeLike) -> MatrixType:
    from taichi_lite._values.matrix_type import MatrixType  # noqa: PLC0415

    return MatrixType(shape, dtype)


@public("taichi_lite.Matrix")
class Matrix:
    """A small matrix, in a kernel or in Python. For a large grid, use `ti.field`.

    `arr` is a list of rows, and `dt` the entries' type, which otherwise follows from their values.
    `*` and the other operators are elementwise, and `@` is the matrix product.

    ```python
    shear = ti.Matrix([[1, 2], [0, 1]])
    assert shear[0, 1] == 2
    assert (shear @ ti.Vector([1, 1])).to_list() == [3, 1]
    ```
    """

    __slots__ = ("__weakref__", "_entries")
    # NumPy's scalars and arrays then leave `array * matrix` to the reflected operators here.
    __array_priority__ = 1000
    _entries: NDArray[Any]
    # `__getattr__` gives these and every other swizzle. They stand here for editors to offer.
    x: Any
    y: Any
    z: Any
    w: Any

    def __new__(
        cls, arr: MatrixLike | RunTimeValue, dt: ScalarTypeLike | None = None
    ) -> VectorOrMatrix:
        if not isinstance(arr, (list, tuple, np.ndarray, Matrix, RunTimeValue)):
            raise TaichiTypeError(f"a vector or matrix is made from a list, not from {arr!r}")
        if holds_run_time_value(arr):
            return _as_written(scope.require_trace("a run-time value").matrix(arr, dt))
        entries = entries_of(arr)
        if entries.ndim not in (1, 2):
            raise TaichiTypeError(f"a vector or matrix has 1 or 2 axes, not {entries.ndim}")
        if dt is None:
            return matrix_of(entries.copy())
        check_range(entries, scalar_type(dt))
        return _cast(entries, scalar_type(dt))

    def __reduce__(self) -> tuple[type[Matrix], tuple[object, DataType | None]]:
        values = self._values()
        listed = values.tolist() if values.size else values  # lists would lose an empty shape
        return Vector if values.ndim == 1 else Matrix, (listed, BY_NUMPY.get(values.dtype))

    def __copy__(self, memo: object = None) -> VectorOrMatrix:
        return matrix_of(self._values().copy())

    __deepcopy__ = __copy__

    def _values(self) -> NDArray[Any]:
        """As `entries`, but floats with derivatives stay in it as objects."""
        entries = self._entries
        if entries.dtype.kind == "O" and has_expired(entries):
            return entries.astype(np.float64)
        return entries

    @property
    def entries(self) -> NDArray[Any]:
        """The entries as a NumPy array. `to_numpy` gives a copy."""
        values = self._values()
        if holds_tracked(values):
            values = values.astype(np.float64)
            values.flags.writeable = False  # a write to this copy would be lost
        return values

    def _store(self, key: EntryKey, value: NDArray[Any]) -> None:
        if (dtype := BY_NUMPY.get(self._entries.dtype)) is not None:
            check_range(value, dtype)
            if dtype.is_float and holds_tracked(value):
                object.__setattr__(self, "_entries", self._entries.astype(object))
        elif self._entries.dtype.kind == "O" and Number in map(type, self._entries.flat):
            value = value if holds_tracked(value) else value.astype(np.float64)
        self._entries[key] = value

    @property
    def n(self) -> int:
        """The number of rows, or of a vector's entries."""
        return self.get_shape()[0]

    @property
    def m(self) -> int:
        """The number of columns, which is 1 for a vector."""
        return self.get_shape()[1] if self.ndim == 2 else 1

    @property
    def ndim(self) -> int:
        """1 for a vector and 2 for a matrix."""
        return len(self.get_shape())

    def get_shape(self) -> tuple[int, ...]:
        """`(n,)` for a vector and `(n, m)` for a matrix."""
        return self._entries.shape

    def element_type(self) -> DataType:
        """`default_fp` if the entries are floats, and otherwise `default_ip`."""
        return defaults.fp if self._constants().dtype.kind == "f" else defaults.ip

    def _constants(self) -> NDArray[Any]:
        """The entries, for a use whose result has no derivative."""
        values = self._values()
        return for_each(constant, values).astype(np.float64) if holds_tracked(values) else values

    def to_numpy(self) -> NDArray[Any]:
        """A copy of the entries as a NumPy array."""
        return self.entries.copy()

    def to_list(self) -> list[Any]:
        """The entries as a list, or for a matrix as a list of rows."""
        return cast("list[Any]", self._values().tolist())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.entries, dtype)

    def __len__(self) -> int:
        return self.n

    def __iter__(self) -> Iterator[Any]:
        return iter(self.to_list())

    def __str__(self) -> str:
        return str(self._constants())

    __repr__ = __str__

    def __hash__(self) -> int:
        return id(self)

    def _key(self, key: object) -> EntryKey:
        indices = tuple(key) if isinstance(key, (tuple, list, Matrix)) else (key,)
        if len(indices) != self.ndim:
            raise TaichiIndexError(f"expected {self.ndim} indices, got {len(indices)}")
        try:
            return tuple(i if isinstance(i, slice) else operator.index(i) for i in indices)
        except TypeError:
            raise TaichiTypeError(f"indices must be integers or slices, not {key!r}") from None

    @_either_scope
    def __getitem__(self, key: object) -> Any:
        return _value_of(self._values()[(*self._key(key), ...)].copy())

    def __call__(self, *indices: object) -> Any:
        return self[indices]

    def __setitem__(self, key: object, value: object) -> None:
        self._store(self._key(key), entries_of(value))

    def __getattr__(self, name: str) -> Any:
        positions = None if name[:1] == "_" else swizzle_positions(name, self.get_shape())
        if positions is None:
            raise AttributeError(f"a vector or matrix has no attribute '{name}'")
        picked = self._values().reshape(-1)[list(positions)]
        return _value_of(picked if len(positions) > 1 else picked[0])

    def __setattr__(self, name: str, value: object) -> None:
        positions = swizzle_positions(name, self.get_shape())
        if positions is None:
            raise AttributeError(f"a vector or matrix has no attribute '{name}'")
        entries = entries_of(value)
        if entries.ndim and entries.shape != (len(positions),):
            raise TaichiSyntaxError(f"'{name}' takes {len(positions)} values, not {entries.size}")
        self._store((list(positions), *[0] * (self.ndim - 1)), entries)

    __add__, __radd__ = _operator(operator.add), _operator(operator.add, reflected=True)
    __sub__, __rsub__ = _operator(operator.sub), _operator(operator.sub, reflected=True)
    __mul__, __rmul__ = _operator(operator.mul), _operator(operator.mul, reflected=True)
    __mod__, __rmod__ = _operator(operator.mod), _operator(operator.mod, reflected=True)
    __pow__, __rpow__ = _operator(operator.pow), _operator(operator.pow, reflected=True)
    __and__, __rand__ = _operator(operator.and_), _operator(operator.and_, reflected=True)
    __or__, __ror__ = _operator(operator.or_), _operator(operator.or_, reflected=True)
    __xor__, __rxor__ = _operator(operator.xor), _operator(operator.xor, reflected=True)
    __truediv__ = _operator(operator.truediv)
    __rtruediv__ = _operator(operator.truediv, reflected=True)
    __floordiv__ = _operator(operator.floordiv)
    __rfloordiv__ = _operator(operator.floordiv, reflected=True)
    __lshift__, __rlshift__ = _operator(operator.lshift), _operator(operator.lshift, reflected=True)
    __rshift__, __rrshift__ = _operator(operator.rshift), _operator(operator.rshift, reflected=True)
    __lt__, __le__ = _operator(operator.lt), _operator(operator.le)
    __gt__, __ge__ = _operator(operator.gt), _operator(operator.ge)
    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)  # type: ignore[assignment]

    def __neg__(self) -> VectorOrMatrix:
        return matrix_of(-counting(entries_of(self))[0])

    def __pos__(self) -> VectorOrMatrix:
        return matrix_of(self._values().copy())

    def __abs__(self) -> VectorOrMatrix:
        return matrix_of(abs(counting(entries_of(self))[0]))

    def __invert__(self) -> VectorOrMatrix:
        return matrix_of(~self.entries)

    @_either_scope
    def __matmul__(self, other: MatrixLike) -> Any:
        if not isinstance(other, (Matrix, np.ndarray)) and hasattr(type(other), "__rmatmul__"):
            return NotImplemented
        left, right = entries_of(self), entries_of(other)
        if not right.ndim or left.shape[-1] != right.shape[0]:
            raise TaichiTypeError(f"'@' cannot multiply shapes {left.shape} and {right.shape}")
        return _value_of(operator.matmul(*counting(left, right)))

    def __rmatmul__(self, other: MatrixLike) -> Any:
        return Matrix(other) @ self

    def _square(self, method: str) -> NDArray[Any]:
        if self.ndim != 2 or self.n != self.m:
            raise TaichiTypeError(f"{method}() needs a square matrix, not {self.get_shape()}")
        return counting(entries_of(self))[0]

    def _vectors(self, method: str, other: MatrixLike) -> tuple[NDArray[Any], NDArray[Any]]:
        left, right = counting(entries_of(self), entries_of(other))
        if left.ndim != 1 or right.ndim != 1:
            raise TaichiTypeError(f"{method}() needs vectors, not {left.shape} and {right.shape}")
        if method != "outer_product" and left.shape != right.shape:
            raise TaichiTypeError(f"{method}() got lengths {len(left)} and {len(right)}")
        return left, right

    def cast(self, dtype: ScalarTypeLike) -> VectorOrMatrix:
        """A copy in another scalar type. Floats are truncated toward zero to give integers."""
        return _constant(self._values(), dtype)

    @_either_scope
    def fill(self, val: object) -> None:
        """Sets every entry to `val`, in place."""
        self._store((slice(None),) * self.ndim, entries_of(val))

    def transpose(self) -> VectorOrMatrix:
        """The matrix with its rows as columns."""
        if self.ndim != 2:
            raise TaichiTypeError("a vector cannot be transposed; use outer_product() for a @ b.T")
        return matrix_of(self._values().T.copy())

    def trace(self) -> Any:
        """The sum of a square matrix's diagonal."""
        return number_of(self._square("trace").trace())

    def determinant(self) -> Any:
        """The determinant of a square matrix."""
        entries = self._square("determinant")
        if holds_tracked(entries):
            return tracked_determinant(entries)
        value = float(np.linalg.det(as_numbers(entries)))
        return value if entries.dtype.kind == "f" else round(value)

    def inverse(self) -> VectorOrMatrix:
        """The inverse of a square matrix that is not singular."""
        entries = self._square("inverse")
        if holds_tracked(entries):
            return matrix_of(tracked_inverse(entries))
        return matrix_of(np.linalg.inv(as_numbers(entries)))

    def sum(self) -> Any:
        """The sum of all the entries."""
        return number_of(counting(entries_of(self))[0].sum())

    def max(self) -> Any:
        """The largest entry. NaN is ignored unless every entry is NaN."""
        return extreme(np.fmax, self._values())

    def min(self) -> Any:
        """The smallest entry. NaN is ignored unless every entry is NaN."""
        return extreme(np.fmin, self._values())

    def any(self) -> bool:
        """Whether some entry is not zero."""
        return bool(self._constants().any())

    def all(self) -> bool:
        """Whether no entry is zero."""
        return bool(self._constants().all())

    def norm_sqr(self) -> Any:
        """The sum of the squares of the entries, which needs no square root."""
        squares = self * self
        return squares.sum()

    @_either_scope
    def norm(self, eps: float = 0) -> float:
        """The Euclidean length, with `eps` added under the root."""
        square = self.norm_sqr() + eps
        return evaluate(np.sqrt, square) if is_tracked(square) else math.sqrt(square)

    @_either_scope
    def norm_inv(self, eps: float = 0) -> float:
        """`1 / sqrt(norm_sqr() + eps)`."""
        return 1 / self.norm(eps)

    @_either_scope
    def normalized(self, eps: float = 0) -> VectorOrMatrix:
        """The vector divided by its length plus `eps`."""
        return self / (self.norm() + eps)

    @_either_scope
    def dot(self, other: MatrixLike) -> Any:
        """The sum of the products of two vectors' entries."""
        return number_of(np.dot(*self._vectors("dot", other)))

    @_either_scope
    def cross(self, other: MatrixLike) -> Any:
        """The cross product: a vector for vectors of 3 entries, and a scalar for those of 2."""
        left, right = self._vectors("cross", other)
        if len(left) not in (2, 3):
            raise TaichiTypeError(f"cross() needs vectors of 2 or 3 entries, not {len(left)}")
        if len(left) == 2:
            return number_of(left[0] * right[1] - left[1] * right[0])
        ahead, behind = [1, 2, 0], [2, 0, 1]
        return matrix_of(left[ahead] * right[behind] - left[behind] * right[ahead])

    @_either_scope
    def outer_product(self, other: MatrixLike) -> VectorOrMatrix:
        """The matrix whose entry `[i, j]` is `self[i] * other[j]`."""
        return matrix_of(np.outer(*self._vectors("outer_product", other)))

    @staticmethod
    def zero(dt: ScalarTypeLike, n: int, m: int | None = None) -> VectorOrMatrix:
        """Zeros of type `dt`: a vector of `n` entries or, given `m`, an `n` by `m` matrix."""
        return _constant(np.broadcast_to(0, n if m is None else (n, m)), dt)

    @staticmethod
    def one(dt: ScalarTypeLike, n: int, m: int | None = None) -> VectorOrMatrix:
        """Ones of type `dt`: a vector of `n` entries or, given `m`, an `n` by `m` matrix."""
        return _constant(np.broadcast_to(1, n if m is None else (n, m)), dt)

    @staticmethod
    def identity(dt: ScalarTypeLike, n: int) -> VectorOrMatrix:
        """The `n` by `n` identity matrix of type `dt`."""
        # Rows that are windows on one line take no memory, so a kernel can refuse a huge size.
        line = np.arange(-n, n) == 0
        return _constant(np.lib.stride_tricks.sliding_window_view(line, n)[:0:-1].view(np.int8), dt)

    @staticmethod
    def unit(n: int, i: int | RunTimeValue, dt: ScalarTypeLike | None = None) -> VectorOrMatrix:
        """The vector whose entry `i` is one and whose others are zero."""
        if not isinstance(i, RunTimeValue) and not 0 <= i < n:
            raise TaichiIndexError(f"a vector of {n} entries has no axis {i}")
        is_chosen = Vector(list(range(n))) == i
        return is_chosen.cast(int if dt is None else dt)

    @staticmethod
    def diag(dim: int, val: Real | RunTimeValue) -> VectorOrMatrix:
        """The `dim` by `dim` matrix with `val` all along its diagonal, and zeros elsewhere."""
        trace = scope.active_trace()
        if trace is None:
            return matrix_of(np.diag(np.full(dim, entries_of(val) if is_tracked(val) else val)))
        value = trace.lift(val)
        zero = trace.cast(0, value.dtype)
        rows = [[value if i == j else zero for j in range(dim)] for i in range(dim)]
        return _as_written(trace.matrix(rows))

    @staticmethod
    def rows(rows: Sequence[MatrixLike]) -> VectorOrMatrix:
        """The matrix whose rows are these vectors or lists."""
        matrix = Matrix(rows)
        if len(matrix.get_shape()) != 2:
            raise TaichiTypeError("rows() and cols() need a list of vectors or of lists")
        return matrix

    @staticmethod
    def cols(cols: Sequence[MatrixLike]) -> VectorOrMatrix:
        """The matrix whose columns are these vectors or lists."""
        return Matrix.rows(cols).transpose()

    @classmethod
    def field(
        cls,
        n: int,
        m: int,
        dtype: ScalarTypeLike,
        shape: Integers | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> MatrixField:
        """Makes a field of `n` by `m` matrices. The other arguments are those of `ti.field`."""
        return _matrix_type((n, m), dtype).field(shape, *args, **kwargs)

    @classmethod
    def ndarray(
        cls, n: int, m: int, dtype: ScalarTypeLike, shape: Integers, **kwargs: Any
    ) -> Ndarray:
        """A zeroed ndarray of `n` by `m` matrices. The keywords are those of `ti.ndarray`."""
        return _matrix_type((n, m), dtype).ndarray(shape, **kwargs)


# A shape, an offset or the indices of an element. One integer serves for one axis.
Integers: TypeAlias = "SupportsIndex | Sequence[SupportsIndex] | Matrix | NDArray[Any]"
# What serves where a vector or matrix is wanted.
MatrixLike: TypeAlias = "Matrix | Sequence[object] | NDArray[Any]"


@public("taichi_lite.Vector")
class Vector(Matrix):
    """A small vector, in a kernel or in Python. It is a `ti.Matrix` with one axis.

    `arr` is a list of the entries, and `dt` their type, which otherwise follows from their values.
    Arithmetic is elementwise. `v[0]` and `v.x` are the first entry, and a swizzle such as `v.zyx`
    is the vector of the entries that it names.

    ```python
    v = ti.Vector([3.0, 4.0])
    assert v.norm() == 5
    assert (2 * v.yx).to_list() == [8, 6]
    ```
    """

    __slots__ = ()

    @classmethod
    def field(  # type: ignore[override]
        cls, n: int, dtype: ScalarTypeLike, shape: Integers | None = None, *args: Any, **kwargs: Any
    ) -> MatrixField:
        """Makes a field of vectors of `n` entries. The other arguments are those of `ti.field`.

        ```python
        position = ti.Vector.field(3, ti.f32, shape=100)
        position[0] = [1, 2, 3]
        ```
        """
        return _matrix_type((n,), dtype).field(shape, *args, **kwargs)

    @classmethod
    def ndarray(  # type: ignore[override]
        cls, n: int, dtype: ScalarTypeLike, shape: Integers, **kwargs: Any
    ) -> Ndarray:
        """A zeroed ndarray of vectors of `n` entries. The keywords are those of `ti.ndarray`."""
        return _matrix_type((n,), dtype).ndarray(shape, **kwargs)
