"""The float that Python computes with under a `ti.ad.Tape` or `FwdMode`, and its arithmetic."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, SupportsFloat, TypeAlias

import numpy as np
from numpy.typing import NDArray

from taichi_lite._base import _core

if TYPE_CHECKING:
    from taichi_lite.ad._numbers import Numbers

REALS = (float, int, np.floating, np.integer, np.bool_)
Real: TypeAlias = "float | np.number[Any] | np.bool_"


def _power_slopes(x: float, y: float, z: float) -> tuple[float, float]:
    return 0 if y == 0 else y * x ** (y - 1), 0 if z == 0 else z * np.log(x)


def _winner_slopes(x: float, y: Real, z: float) -> tuple[float, float]:
    """A constant wins a tie, as in a kernel."""
    is_second = z != x or (z == y and not is_tracked(y))
    return not is_second, is_second


# The partial derivatives of each function, from its operands and then its result.
_SLOPES: dict[np.ufunc, Callable[..., Sequence[float]]] = {
    np.add: lambda x, y, z: (1, 1),
    np.subtract: lambda x, y, z: (1, -1),
    np.multiply: lambda x, y, z: (y, x),
    np.divide: lambda x, y, z: (1 / y, -z / y),
    np.power: _power_slopes,
    np.float_power: _power_slopes,
    np.remainder: lambda x, y, z: (1, -(x // y)),
    np.fmod: lambda x, y, z: (1, -np.rint((x - z) / y)),
    np.arctan2: lambda x, y, z: (y / (x * x + y * y), -x / (x * x + y * y)),
    np.hypot: lambda x, y, z: (x / z, y / z),
    np.logaddexp: lambda x, y, z: (np.exp(x - z), np.exp(y - z)),
    np.copysign: lambda x, y, z: (np.sign(x) * np.sign(z), 0),
    np.negative: lambda x, z: (-1,),
    np.positive: lambda x, z: (1,),
    np.absolute: lambda x, z: (np.sign(x),),
    np.fabs: lambda x, z: (np.sign(x),),
    np.square: lambda x, z: (2 * x,),
    np.reciprocal: lambda x, z: (-z * z,),
    np.sqrt: lambda x, z: (0.5 / z,),
    np.cbrt: lambda x, z: (1 / (3 * z * z),),
    np.exp: lambda x, z: (z,),
    np.exp2: lambda x, z: (z * math.log(2),),
    np.expm1: lambda x, z: (np.exp(x),),
    np.log: lambda x, z: (1 / x,),
    np.log2: lambda x, z: (1 / (x * math.log(2)),),
    np.log10: lambda x, z: (1 / (x * math.log(10)),),
    np.log1p: lambda x, z: (1 / (1 + x),),
    np.sin: lambda x, z: (np.cos(x),),
    np.cos: lambda x, z: (-np.sin(x),),
    np.tan: lambda x, z: (1 + z * z,),
    np.arcsin: lambda x, z: (1 / np.sqrt(1 - x * x),),
    np.arccos: lambda x, z: (-1 / np.sqrt(1 - x * x),),
    np.arctan: lambda x, z: (1 / (1 + x * x),),
    np.sinh: lambda x, z: (np.cosh(x),),
    np.cosh: lambda x, z: (np.sinh(x),),
    np.tanh: lambda x, z: (1 - z * z,),
    np.arcsinh: lambda x, z: (1 / np.hypot(x, 1),),
    np.arccosh: lambda x, z: (1 / np.sqrt(x * x - 1),),
    np.arctanh: lambda x, z: (1 / (1 - x * x),),
    **dict.fromkeys((np.degrees, np.rad2deg), lambda x, z: (180 / math.pi,)),
    **dict.fromkeys((np.radians, np.deg2rad), lambda x, z: (math.pi / 180,)),
}
_EXTREMES = (np.minimum, np.maximum, np.fmin, np.fmax)
_STEPS = (np.floor, np.ceil, np.trunc, np.rint, np.sign, np.floor_divide)


def active_numbers() -> Numbers | None:
    """None inside a kernel's launch and a `no_grad` function too."""
    return getattr(_core.interceptor(), "numbers", None)


def is_tracked(value: object) -> bool:
    if type(value) is not Number:
        return False
    numbers = active_numbers()
    return numbers is not None and numbers.is_tracked(value)


def holds_tracked(entries: NDArray[Any]) -> bool:
    return entries.dtype.kind == "O" and any(map(is_tracked, entries.flat))


def constant(value: Any) -> Any:
    """The value without its derivative, for a use whose result has none."""
    return float.__float__(value) if type(value) is Number else value


def derived(value: float, operands: Sequence[object], slopes: Sequence[float]) -> float:
    """`value`, as a function of the operands that has these partial derivatives."""
    numbers = active_numbers()
    return value if numbers is None else numbers.derive(value, operands, slopes)


def _result_of(ufunc: np.ufunc, operands: Sequence[Real], value: Real) -> float:
    plain = [np.float64(constant(each)) for each in (*operands, value)]
    with np.errstate(all="ignore"):
        if ufunc in _EXTREMES:
            slopes: Sequence[float] = _winner_slopes(
                constant(operands[0]), operands[1], float(value)
            )
        else:
            slopes = _SLOPES[ufunc](*plain)
    return derived(float(value), operands, [float(slope) for slope in slopes])


def _operator(name: str, ufunc: np.ufunc) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The method and its reflection. They raise what those of `float` raise."""
    compute, slopes = getattr(float, name), _SLOPES[ufunc]
    needs_numpy = ufunc is np.power  # its slopes may overflow or divide by zero

    def apply(left: Real, right: Real) -> complex:
        x, y = float(constant(left)), float(constant(right))
        value = compute(x, y)
        if isinstance(value, complex):
            return complex(compute(float(left), float(right)))
        if needs_numpy:
            return _result_of(ufunc, (left, right), value)
        return derived(value, (left, right), slopes(x, y, value))

    def method(self: Number, other: object) -> Any:
        if isinstance(other, np.ndarray):
            return evaluate(ufunc, self, other)
        return apply(self, other) if isinstance(other, REALS) else self._leave_to(other)

    def reflected(self: Number, other: object) -> Any:
        if isinstance(other, np.ndarray):
            return evaluate(ufunc, other, self)
        return apply(other, self) if isinstance(other, REALS) else self._leave_to(other)

    return method, reflected


def factors_in(numbers: Iterable[Number]) -> int:
    return functools.reduce(operator.or_, (number.factors for number in numbers), 0)


class Owner:
    """Stands for a tape or forward mode, so that a number which is kept holds nothing of that."""

    frozen: Number | None = None  # one that has just become a constant of a kernel


class Number(float):
    """A float with a derivative. Anywhere but under its own tape, it computes as a plain one.

    `derivative` is its adjoint in reverse mode, and its tangent in forward mode. `deviation` is
    how far a replay by `grad_check` has moved it. `factors` tells which stored factors of a matrix
    it comes from, as in `passes/autodiff/spectra/stored_factors.h`.
    """

    __slots__ = ("derivative", "deviation", "factors", "owner")
    derivative: float
    deviation: float
    factors: int
    owner: Owner

    def __new__(cls, value: SupportsFloat | str = 0.0) -> Any:
        """`statistics.mean`, for one, makes its result with the type of its data."""
        return float(value)

    __add__, __radd__ = _operator("__add__", np.add)
    __sub__, __rsub__ = _operator("__sub__", np.subtract)
    __mul__, __rmul__ = _operator("__mul__", np.multiply)
    __truediv__, __rtruediv__ = _operator("__truediv__", np.divide)
    __mod__, __rmod__ = _operator("__mod__", np.remainder)
    __pow__, __rpow__ = _operator("__pow__", np.power)

    def _leave_to(self, other: object) -> Any:
        """A vector keeps the derivative, which a tensor or a complex number does not."""
        is_array = hasattr(type(other), "__array__") and not hasattr(type(other), "get_shape")
        if is_array or isinstance(other, complex):
            self._note_conversion()
        return NotImplemented

    def __divmod__(self, other: float) -> tuple[float, float]:
        return self // other, self % other

    def __rdivmod__(self, other: float) -> tuple[float, float]:
        return other // self, other % self

    def __neg__(self) -> float:
        return derived(-constant(self), (self,), (-1,))

    def __abs__(self) -> float:
        return derived(abs(constant(self)), (self,), ((self > 0) - (self < 0),))

    def __pos__(self, memo: object = None) -> Number:
        return self

    conjugate = __copy__ = __deepcopy__ = __pos__

    @property
    def real(self) -> Number:
        return self

    def __float__(self) -> float:
        """`float()` and NumPy's arrays come here. The functions of `math` do not."""
        self._note_conversion()
        return float.__float__(self)

    def _note_conversion(self) -> None:
        if (numbers := active_numbers()) is not None:
            numbers.note_conversion(self)

    def __reduce__(self) -> tuple[type[float], tuple[float]]:
        return float, (float(self),)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: object, **options: object
    ) -> Any:
        if method == "__call__" and not options:
            return evaluate(ufunc, *operands)
        return getattr(ufunc, method)(*map(_converted, operands), **options)


def _converted(value: object) -> object:
    return float(value) if type(value) is Number else value


def evaluate(function: Callable[..., Any], *operands: Any) -> Any:
    """Calls a function. A ufunc keeps the derivatives of scalars, in any version of NumPy."""
    if not isinstance(function, np.ufunc):
        return function(*operands)
    result = function(*map(constant, operands))
    if not any(map(is_tracked, operands)) or function in _STEPS:
        return result
    if (function in _SLOPES or function in _EXTREMES) and isinstance(result, np.floating):
        return _result_of(function, operands, result)
    if np.asarray(result).dtype.kind not in "biu":
        for each in filter(is_tracked, operands):
            each._note_conversion()
    return result


def _scalars_dispatch() -> bool:
    """Whether `np.float64(2) * number` reaches the number's `__array_ufunc__`."""

    class Probe(float):
        def __array_ufunc__(self, *_: object) -> None:
            return None

    return all(scalar(1) * Probe(1) is None for scalar in (np.float64, np.float32, np.int64))


# Before 2.1, NumPy computes there as with a plain float, unless the number has a priority and no
# `__array_ufunc__`. Its ufuncs then drop the derivative, which is refused.
if not _scalars_dispatch():
    del Number.__array_ufunc__
    Number.__array_priority__ = 1  # type: ignore[attr-defined]
