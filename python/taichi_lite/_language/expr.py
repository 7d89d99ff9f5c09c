"""A scalar, vector or matrix in a kernel. Each operator and method calls the C++ frontend."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from numpy.typing import NDArray

from taichi_lite._base import scope
from taichi_lite._base.dtypes import BY_CODE, DataType, ScalarTypeLike, scalar_type, u1
from taichi_lite._base.errors import TaichiCompilationError, TaichiSyntaxError, TaichiTypeError
from taichi_lite._base.number import Real
from taichi_lite._base.scope import RunTimeValue
from taichi_lite._language.native import Handle, Operand
from taichi_lite._values.matrix import Matrix
from taichi_lite._values.struct import Struct
from taichi_lite._values.swizzle import swizzle_positions

if TYPE_CHECKING:
    from taichi_lite._language.trace import Trace


# A scalar, a vector or a matrix, known at compile time or only at run time.
Numeric: TypeAlias = "Expr | Matrix | Real | Sequence[object] | NDArray[Any]"


def current() -> Trace:
    return scope.require_trace("a run-time value")


def unary(op: str, value: object) -> Expr:
    trace = current()
    return Expr(trace.session.unary(op, trace.operand(value)))


def binary(op: str, left: object, right: object) -> Expr:
    trace = current()
    return Expr(trace.session.binary(op, trace.operand(left), trace.operand(right)))


def _has_reflection(struct: Struct, op: str) -> bool:
    """Python itself reports a missing operator, but for equality, which it takes for identity."""
    return op not in ("==", "!=") or type(struct).__eq__ is not object.__eq__


def _forward(op: str) -> Callable[[Expr, object], Expr]:
    def apply(self: Expr, other: object) -> Any:
        if type(other) is not Expr and isinstance(other, Struct) and _has_reflection(other, op):
            return NotImplemented
        return binary(op, self, other)

    return apply


def _both_ways(op: str) -> tuple[Callable[[Expr, object], Expr], Callable[[Expr, object], Expr]]:
    return _forward(op), lambda self, other: binary(op, other, self)


def _plus(value: Expr, eps: Numeric) -> Expr:
    return value if type(eps) is int and eps == 0 else binary("+", value, eps)


class Expr(RunTimeValue):
    """A scalar, a vector or a matrix inside a kernel, whose value is known only at run time."""

    # Reads use `handle` and writes use `place`. They differ once a place has been `frozen`.
    __slots__ = ("handle", "place")
    # NumPy's scalars and arrays then defer to the reflected operators here.
    __array_ufunc__ = None

    def __init__(self, handle: Handle, place: Handle | None = None) -> None:
        self.handle = handle
        self.place = place or handle

    def frozen(self) -> Expr:
        """Keeps the value as it is now, yet can still be assigned to."""
        return (
            Expr(current().session.read(self.handle), self.place)
            if self.handle.is_place()
            else self
        )

    def _part(self, axes: list[Operand | list[int]]) -> Expr:
        subscript = current().session.subscript
        place = None if self.place is self.handle else subscript(self.place, axes)
        return Expr(subscript(self.handle, axes), place)

    @property
    def dtype(self) -> DataType:
        """The type of the scalar, or of each entry."""
        return BY_CODE[self.handle.dtype()]

    def element_type(self) -> DataType:
        """The same as `dtype`."""
        return self.dtype

    def get_shape(self) -> tuple[int, ...]:
        """`()` for a scalar, `(n,)` for a vector and `(n, m)` for a matrix."""
        return self.handle.shape()

    def _extents(self, use: str) -> tuple[int, ...]:
        shape = self.handle.shape()
        if not shape:
            raise TaichiTypeError(f"a scalar ({self.dtype}) {use}")
        return shape

    @property
    def n(self) -> int:
        """The number of rows, or of a vector's entries."""
        return self._extents("has no rows")[0]

    @property
    def m(self) -> int:
        """The number of columns, which is 1 for a vector."""
        return (*self._extents("has no columns"), 1)[1]

    @property
    def ndim(self) -> int:
        """0 for a scalar, 1 for a vector and 2 for a matrix."""
        return len(self.handle.shape())

    def __repr__(self) -> str:
        shape = self.handle.shape()
        if not shape:
            return f"<run-time {self.dtype}>"
        kind = "vector" if len(shape) == 1 else "matrix"
        return f"<run-time {kind}({', '.join(map(str, shape))}, {self.dtype})>"

    def _known(self) -> Any:
        numbers = current().session.constants(self.handle)
        if numbers is None or self.handle.shape():
            raise TaichiCompilationError(
                f"a compile-time number is needed here, but this is {self!r}. Python lists, "
                "ti.static and plain Python functions work at compile time; at run time use "
                "ti.Vector, a plain `if` or `for`, @ti.func, and ti.sqrt and its kin in place "
                "of math.sqrt"
            )
        return numbers[0]

    def __bool__(self) -> bool:
        return bool(self._known())

    def __index__(self) -> int:
        return operator.index(self._known())

    def __int__(self) -> int:
        return int(self._known())

    def __float__(self) -> float:
        return float(self._known())

    def __hash__(self) -> int:
        """By identity, plain Python's `x in {1, 2}` would be false whatever `x` holds."""
        return hash(self._known())

    def __len__(self) -> int:
        return self._extents("has no length")[0]

    def __iter__(self) -> Iterator[Expr]:
        shape = self._extents("cannot be unpacked or iterated")
        rest = (slice(None),) * (len(shape) - 1)
        return iter([self[(row, *rest)] for row in range(shape[0])])

    def to_list(self) -> list[Expr | list[Expr]]:
        """The entries as a list, or for a matrix as a list of rows."""
        return [list(entry) if entry.ndim else entry for entry in self]

    def __getitem__(self, key: object) -> Expr:
        trace = current()
        shape = self.handle.shape()
        axes: list[Operand | list[int]] = []
        for index in key if type(key) is tuple else (key,):
            if isinstance(index, slice):
                extent = shape[len(axes)] if len(axes) < len(shape) else 1
                axes.append(list(range(*index.indices(extent))))
            elif isinstance(index, (list, tuple, Matrix)) or getattr(index, "ndim", 0) == 1:
                axes.extend(map(trace.operand, index))
            elif type(index) is int and index < 0:
                raise TaichiSyntaxError("negative indices are not supported in kernels")
            else:
                axes.append(trace.operand(index))
        return self._part(axes)

    def __setitem__(self, key: object, value: object) -> None:
        self[key].fill(value)

    def __getattr__(self, name: str) -> Expr:
        shape = self.handle.shape()
        positions = swizzle_positions(name, shape)
        if positions is None:
            raise AttributeError(f"{self!r} has no attribute '{name}'")
        row: Operand | list[int] = positions[0] if len(positions) == 1 else list(positions)
        return self._part([row, 0] if shape[1:] else [row])

    __add__, __radd__ = _both_ways("+")
    __sub__, __rsub__ = _both_ways("-")
    __mul__, __rmul__ = _both_ways("*")
    __truediv__, __rtruediv__ = _both_ways("/")
    __floordiv__, __rfloordiv__ = _both_ways("//")
    __mod__, __rmod__ = _both_ways("%")
    __pow__, __rpow__ = _both_ways("**")
    __and__, __rand__ = _both_ways("&")
    __or__, __ror__ = _both_ways("|")
    __xor__, __rxor__ = _both_ways("^")
    __lshift__, __rlshift__ = _both_ways("<<")
    __rshift__, __rrshift__ = _both_ways(">>")
    __lt__, __le__, __gt__, __ge__ = _forward("<"), _forward("<="), _forward(">"), _forward(">=")
    __eq__, __ne__ = _forward("=="), _forward("!=")  # type: ignore[assignment]

    def __neg__(self) -> Expr:
        return unary("-", self)

    def __pos__(self) -> Expr:
        return Expr(current().session.read(self.handle))

    def __abs__(self) -> Expr:
        return unary("abs", self)

    def __invert__(self) -> Expr:
        return unary("~", self)

    def __matmul__(self, other: object) -> Expr:
        if isinstance(other, Struct):
            return NotImplemented
        trace = current()
        return Expr(trace.session.matrix_product(self.handle, trace.operand(other)))

    def __rmatmul__(self, other: object) -> Expr:
        return current().lift(other) @ self

    def cast(self, dtype: ScalarTypeLike) -> Expr:
        """A copy in another scalar type. Floats are truncated toward zero to give integers."""
        return Expr(current().session.cast(self.handle, scalar_type(dtype).code))

    def fill(self, val: object) -> None:
        """Sets every entry to `val`, in place."""
        trace = current()
        trace.session.store(trace.place_to_change(self), trace.operand(val, self))

    def transpose(self) -> Expr:
        """The matrix with its rows as columns."""
        return Expr(current().session.transpose(self.handle))

    def trace(self) -> Expr:
        """The sum of a square matrix's diagonal."""
        return Expr(current().session.trace(self.handle))

    def determinant(self) -> Expr:
        """The determinant of a square matrix."""
        return Expr(current().session.determinant(self.handle))

    def inverse(self) -> Expr:
        """The inverse of a square matrix that is not singular."""
        return Expr(current().session.inverse(self.handle))

    def _reduce(self, op: str) -> Expr:
        return Expr(current().session.reduce(op, self.handle))

    def sum(self) -> Expr:
        """The sum of all the entries."""
        return self._reduce("+")

    def max(self) -> Expr:
        """The largest entry. NaN is ignored unless every entry is NaN."""
        return self._reduce("max")

    def min(self) -> Expr:
        """The smallest entry. NaN is ignored unless every entry is NaN."""
        return self._reduce("min")

    def any(self) -> Expr:
        """Whether some entry is not zero."""
        return self.cast(u1)._reduce("|")

    def all(self) -> Expr:
        """Whether no entry is zero."""
        return self.cast(u1)._reduce("&")

    def norm_sqr(self) -> Expr:
        """The sum of the squares of the entries, which needs no square root."""
        value = +self
        return binary("*", value, value).sum()

    def _real(self) -> Expr:
        """The value in a float type at least as wide as the default, which lengths have."""
        default, dtype = current().options.default_fp, self.dtype
        return +self if dtype.is_float and dtype.bits >= default.bits else self.cast(default)

    def norm(self, eps: Numeric = 0) -> Expr:
        """The Euclidean length, with `eps` added under the root."""
        return unary("sqrt", _plus(self._real().norm_sqr(), eps))

    def norm_inv(self, eps: Numeric = 0) -> Expr:
        """`1 / sqrt(norm_sqr() + eps)`."""
        return unary("rsqrt", _plus(self._real().norm_sqr(), eps))

    def normalized(self, eps: Numeric = 0) -> Expr:
        """The vector divided by its length plus `eps`."""
        value = self._real()
        return binary("/", value, _plus(value.norm(), eps))

    def dot(self, other: object) -> Expr:
        """The sum of the products of two vectors' entries."""
        trace = current()
        return Expr(trace.session.dot(self.handle, trace.operand(other)))

    def cross(self, other: object) -> Expr:
        """The cross product: a vector for vectors of 3 entries, and a scalar for those of 2."""
        trace = current()
        return Expr(trace.session.cross(self.handle, trace.operand(other)))

    def outer_product(self, other: object) -> Expr:
        """The matrix whose entry `[i, j]` is `self[i] * other[j]`."""
        trace = current()
        return Expr(trace.session.outer_product(self.handle, trace.operand(other)))
