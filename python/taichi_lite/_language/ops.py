"""Elementwise functions, casts, atomics and random numbers.

Given only Python values, a function computes in Python, in a kernel as well as outside one.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from taichi_lite._base import scope
from taichi_lite._base.dtypes import ScalarTypeLike, f64, i32, i64, scalar_type
from taichi_lite._base.errors import TaichiTypeError
from taichi_lite._base.number import constant, derived, evaluate, is_tracked
from taichi_lite._language.buffers import element_address
from taichi_lite._language.expr import Expr, Numeric, binary, current, unary
from taichi_lite._language.variables import map_numeric, require_place
from taichi_lite._storage.field import Field
from taichi_lite._storage.snode import SNode
from taichi_lite._values.matrix import Matrix, elementwise, holds_run_time_value
from taichi_lite._values.matrix_type import MatrixType


def _in_python(function: Callable[..., Any], *operands: object) -> Any:
    # A kernel gives NaN and infinity silently, and so does this.
    with np.errstate(all="ignore"):
        return elementwise(function, *operands)


def apply_unary(op: str, python: Callable[..., Any], x: Numeric) -> Any:
    return unary(op, x) if holds_run_time_value(x) else _in_python(python, x)


def _apply_binary(op: str, python: Callable[..., Any], x: Numeric, y: Numeric) -> Any:
    return binary(op, x, y) if holds_run_time_value((x, y)) else _in_python(python, x, y)


def _real(op: str, python: Callable[..., Any], x: Numeric) -> Any:
    return apply_unary(
        op, lambda e: evaluate(python, e if is_tracked(e) else np.asarray(e, np.float64)), x
    )


def sqrt(x: Numeric) -> Any:
    """The square root of a number, or of each entry. That of a negative number is NaN."""
    return _real("sqrt", np.sqrt, x)


def rsqrt(x: Numeric) -> Any:
    """One over the square root."""
    return _real("rsqrt", lambda entries: evaluate(np.reciprocal, evaluate(np.sqrt, entries)), x)


def exp(x: Numeric) -> Any:
    """e to the power of a number, or of each entry."""
    return _real("exp", np.exp, x)


def log(x: Numeric) -> Any:
    """The natural logarithm of a number, or of each entry: -inf at zero, and NaN below."""
    return _real("log", np.log, x)


def log2(x: Numeric) -> Any:
    """The logarithm to base 2, which is exact at every power of two."""
    return _real("log2", np.log2, x)


def sin(x: Numeric) -> Any:
    """The sine of an angle in radians, or of each entry."""
    return _real("sin", np.sin, x)


def cos(x: Numeric) -> Any:
    """The cosine of an angle in radians, or of each entry."""
    return _real("cos", np.cos, x)


def tan(x: Numeric) -> Any:
    """The tangent of an angle in radians, or of each entry."""
    return _real("tan", np.tan, x)


def asin(x: Numeric) -> Any:
    """The angle in [-pi/2, pi/2] with this sine, elementwise. It is NaN outside [-1, 1]."""
    return _real("asin", np.arcsin, x)


def acos(x: Numeric) -> Any:
    """The angle in [0, pi] with this cosine, elementwise. It is NaN outside [-1, 1]."""
    return _real("acos", np.arccos, x)


def tanh(x: Numeric) -> Any:
    """The hyperbolic tangent of a number, or of each entry."""
    return _real("tanh", np.tanh, x)


def atan2(x1: Numeric, x2: Numeric) -> Any:
    """The angle of the point whose y is `x1` and whose x is `x2`."""
    return _apply_binary("atan2", np.arctan2, x1, x2)


def with_derivative(value: Numeric, stand_in: Numeric) -> Any:
    """`value`, which is differentiated as if it were `stand_in`."""

    def python(entries: Any, other: Any) -> Any:
        return (
            derived(constant(entries), (other,), (1,)) if is_tracked(other) else constant(entries)
        )

    return _apply_binary("with_derivative", python, value, stand_in)


def abs(x: Numeric) -> Any:
    """The absolute value of a number, or of each entry, in the same type."""
    return apply_unary("abs", np.abs, x)


def _rounded(op: str, python: Callable[..., Any], x: Numeric, dtype: ScalarTypeLike | None) -> Any:
    result = _real(op, lambda entries: python(constant(entries)), x)
    return result if dtype is None else cast(result, dtype)


def floor(x: Numeric, dtype: ScalarTypeLike | None = None) -> Any:
    """Rounds down. The result stays a float unless `dtype` is given."""
    return _rounded("floor", np.floor, x, dtype)


def ceil(x: Numeric, dtype: ScalarTypeLike | None = None) -> Any:
    """Rounds up. The result stays a float unless `dtype` is given."""
    return _rounded("ceil", np.ceil, x, dtype)


def round(x: Numeric, dtype: ScalarTypeLike | None = None) -> Any:
    """Rounds to nearest: ties go away from zero at run time, and to even for a Python value."""
    return _rounded("round", np.round, x, dtype)


def pow(base: Any, exponent: Any) -> Any:
    """`base ** exponent`, elementwise. In a kernel, an integer exponent keeps the base's type."""
    return base**exponent


def _extreme(op: str, python: Callable[..., Any], values: tuple[Numeric, ...]) -> Any:
    if not values:
        raise TaichiTypeError(f"{op}() needs at least one argument")
    return functools.reduce(lambda x, y: _apply_binary(op, python, x, y), values)


def min(*args: Numeric) -> Any:
    """The smallest of the arguments, elementwise. NaN is ignored unless all are NaN."""
    return _extreme("min", np.fmin, args)


def max(*args: Numeric) -> Any:
    """The largest of the arguments, elementwise. NaN is ignored unless all are NaN."""
    return _extreme("max", np.fmax, args)


def _truncating_division(x: Any, y: Any) -> Any:
    is_real = np.result_type(constant(x), constant(y)).kind == "f"
    return evaluate(np.divide, x, y) if is_real else (x - np.fmod(x, y)) // y


def raw_div(x1: Numeric, x2: Numeric) -> Any:
    """Division as in C: integers round toward zero."""
    return _apply_binary("raw_div", _truncating_division, x1, x2)


def raw_mod(x1: Numeric, x2: Numeric) -> Any:
    """The remainder as in C, which has the sign of `x1`."""
    return _apply_binary("raw_mod", np.fmod, x1, x2)


def bit_shr(x1: Numeric, x2: Numeric) -> Any:
    """Shifts `x1` right by `x2` bits, filling with zeros whatever its sign."""
    trace = scope.active_trace()
    if trace is not None:
        return binary("bit_shr", x1, x2)
    bits = scalar_type(int).bits
    unsigned = np.dtype(f"u{bits // 8}")
    return _in_python(lambda x, n: x.astype(unsigned) >> n.astype(unsigned), x1, x2)


def _where(cond: Any, x1: Any, x2: Any) -> Any:
    if is_tracked(x1) or is_tracked(x2):
        return x1 if cond else x2
    return np.where(constant(cond), x1, x2)


def select(cond: Numeric, x1: Numeric, x2: Numeric) -> Any:
    """Elementwise `x1 if cond else x2`. Both `x1` and `x2` are always computed."""
    if not holds_run_time_value((cond, x1, x2)):
        return _in_python(_where, cond, x1, x2)
    trace = current()
    return Expr(trace.session.select([trace.operand(x) for x in (cond, x1, x2)]))


def cast(obj: Any, dtype: ScalarTypeLike | MatrixType) -> Any:
    """Converts a scalar, or each entry of a vector or matrix, to the scalar type `dtype`.

    A float is truncated toward zero to give an integer.
    """
    dtype = scalar_type(getattr(dtype, "dtype", dtype))
    trace = scope.active_trace()
    if trace is not None:
        return trace.cast(obj, dtype)
    return Matrix(obj).cast(dtype) if isinstance(obj, (Matrix, list, tuple)) else dtype.convert(obj)


def bit_cast(obj: Numeric, dtype: ScalarTypeLike) -> Any:
    """Reads the same bits as another type of the same width."""
    trace = scope.require_trace("ti.bit_cast")
    return Expr(trace.session.bit_cast(trace.operand(obj), scalar_type(dtype).code))


def frexp(x: Any) -> tuple[Any, Any]:
    """A fraction in [0.5, 1) and an i32 exponent, with `x == fraction * 2**exponent`.

    Zero, infinity and NaN come back unchanged, with the exponent 0.
    """
    if not isinstance(x, Expr):
        part, power = math.frexp(x)
        return derived(part, (x,), (0.5**power if power > -1024 else math.inf,)), power
    dtype = x.dtype
    if not dtype.is_float:
        raise TaichiTypeError(f"frexp takes floats, not {x!r}")
    # Every value of a narrower type is a normal f64, and scaling makes a subnormal f64 normal.
    wide = x.cast(f64)
    subnormal = (bit_cast(wide, i64) >> 52 & 0x7FF) == 0
    bits = bit_cast(select(subnormal, wide * 2.0**64, wide), i64)
    field = cast(bits >> 52 & 0x7FF, i32)
    special = (field == 0) | (field == 0x7FF)
    fraction = bit_cast(bits & ~i64(0x7FF << 52) | i64(1022 << 52), f64)
    exponent = select(special, 0, field - select(subnormal, 1022 + 64, 1022))
    return select(special, x, fraction.cast(dtype)), cast(exponent, i32)


def _filled(like: object, number: int) -> Any:
    trace = scope.require_trace("ti.zero or ti.one")

    def fill(leaf: object) -> Expr:
        value = trace.lift(leaf)
        shape = value.get_shape()
        return trace.assemble([number] * math.prod(shape), shape, value.dtype)

    return map_numeric(fill, like)


def zero(x: object) -> Any:
    """Zeros of the type and shape of `x`."""
    return _filled(x, 0)


def one(x: object) -> Any:
    """Ones of the type and shape of `x`."""
    return _filled(x, 1)


def _atomic(op: str, x: Expr, y: Numeric) -> Expr:
    trace = scope.require_trace(f"ti.atomic_{op}")
    place = trace.place_to_change(require_place(x))
    return Expr(trace.session.atomic(op, place, trace.operand(y, x)))


def atomic_add(x: Any, y: Numeric) -> Any:
    """Adds `y` to `x` atomically, and returns the old value of `x`.

    No update is lost when several iterations change `x` at once. `x` is a variable or an element of
    a field or an array, and `y` is cast to its type. Each entry of a vector is updated separately.
    `x += y` is atomic too, so call this when you need the old value.

    ```python
    positive = ti.field(float, shape=8)

    @ti.kernel
    def keep_positive(values: ti.types.ndarray()) -> int:
        count = 0
        for i in values:
            if values[i] > 0:
                positive[ti.atomic_add(count, 1)] = values[i]
        return count

    values = ti.ndarray(float, shape=8)
    values[5] = 2
    assert keep_positive(values) == 1 and positive[0] == 2
    ```
    """
    return _atomic("add", x, y)


def atomic_sub(x: Any, y: Numeric) -> Any:
    """Subtracts `y` from `x` atomically, and returns the old value of `x`."""
    return _atomic("sub", x, y)


def atomic_mul(x: Any, y: Numeric) -> Any:
    """Multiplies `x` by `y` atomically, and returns the old value of `x`."""
    return _atomic("mul", x, y)


def atomic_min(x: Any, y: Numeric) -> Any:
    """Sets `x` to the smaller of `x` and `y` atomically, and returns the old value of `x`.

    NaN is ignored unless both are NaN, and -0.0 counts as less than +0.0.
    """
    return _atomic("min", x, y)


def atomic_max(x: Any, y: Numeric) -> Any:
    """Sets `x` to the larger of `x` and `y` atomically, and returns the old value of `x`.

    NaN is ignored unless both are NaN, and +0.0 counts as greater than -0.0.
    """
    return _atomic("max", x, y)


def atomic_and(x: Any, y: Numeric) -> Any:
    """Does `x &= y` atomically, and returns the old value of `x`. It takes only integers."""
    return _atomic("and", x, y)


def atomic_or(x: Any, y: Numeric) -> Any:
    """Does `x |= y` atomically, and returns the old value of `x`. It takes only integers."""
    return _atomic("or", x, y)


def atomic_xor(x: Any, y: Numeric) -> Any:
    """Does `x ^= y` atomically, and returns the old value of `x`. It takes only integers."""
    return _atomic("xor", x, y)


def atomic_exchange(x: Any, y: Numeric) -> Any:
    """Replaces `x` with `y` atomically, and returns the old value of `x`."""
    return _atomic("exchange", x, y)


def atomic_cas(x: Any, expected: Numeric, desired: Numeric) -> Any:
    """Compare and swap: sets `x` to `desired` atomically, if it has the bits of `expected`.

    It returns the old value of `x` either way.
    """
    trace = scope.require_trace("ti.atomic_cas")
    place = trace.place_to_change(require_place(x))
    operands = trace.operand(expected, x), trace.operand(desired, x)
    return Expr(trace.session.compare_exchange(place, *operands))


def get_addr(f: Field | SNode, indices: object) -> Any:
    """The u64 address of a field's element, for looking at its layout."""
    trace = scope.require_trace("ti.get_addr")
    leaf = getattr(f, "snode", f)
    if not isinstance(leaf, SNode) or leaf._kind != "place":
        raise TaichiTypeError(f"ti.get_addr takes a field or its snode, not {f!r}")
    return element_address(trace, leaf, indices)


def random(dtype: ScalarTypeLike = float) -> Any:
    """In a kernel, a uniform random float in [0, 1), or an integer from the whole of `dtype`.

    `ti.init(random_seed=...)` chooses the sequence.
    """
    return Expr(scope.require_trace("ti.random").session.random(scalar_type(dtype).code))


def randn(dt: ScalarTypeLike | None = None) -> Any:
    """In a kernel, a random float of type `dt` from the standard normal distribution."""
    dtype = scalar_type(float if dt is None else dt)
    if not dtype.is_float:
        raise TaichiTypeError(f"ti.randn needs a float type, not {dtype}")
    # Box and Muller's method. One minus a draw is never zero, so its logarithm is finite.
    radius = sqrt(-2 * log(1 - random(dtype)))
    angle: Expr = dtype(math.tau) * random(dtype)
    return radius * cos(angle)
