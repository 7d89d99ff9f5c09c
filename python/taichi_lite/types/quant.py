"""Numbers of any width in bits, for fields in `ti.BitpackedFields` or in a `quant_array`."""

from __future__ import annotations

import builtins as _builtins
import copyreg as _copyreg
import operator as _operator
from collections.abc import Callable as _Callable

from taichi_lite._base import dtypes as _dtypes
from taichi_lite._base.quant_types import Kind as _Kind
from taichi_lite._base.quant_types import QuantType as _QuantType
from taichi_lite._base.quant_types import quant_type as _quant_type  # early pickles name it

__all__ = ["fixed", "float", "int"]


def _width(bits: _builtins.int) -> _builtins.int:
    """Any number that is out of range stays so, and fits a C++ int."""
    return min(max(_operator.index(bits), 0), 65)


def _compute(given: _dtypes.ScalarTypeLike | None, default: _dtypes.DataType) -> _dtypes.DataType:
    return default if given is None else _dtypes.BY_CODE[_dtypes.scalar_type(given).code]


def int(
    bits: _builtins.int, signed: bool = True, compute: _dtypes.ScalarTypeLike | None = None
) -> _QuantType:
    """An integer of 1 to 64 bits. A value that does not fit wraps.

    By default it computes in an integer of its own signedness, as wide as `int` or else of 64 bits.
    """
    is_wide = max(_width(bits), _dtypes.defaults.ip.bits) > 32
    wide, narrow = (_dtypes.i64, _dtypes.i32) if signed else (_dtypes.u64, _dtypes.u32)
    chosen = _compute(compute, wide if is_wide else narrow)
    return _quant_type(_Kind.INTEGER, _width(bits), bool(signed), chosen)


def fixed(
    bits: _builtins.int,
    signed: bool = True,
    max_value: _builtins.float = 1.0,
    compute: _dtypes.ScalarTypeLike | None = None,
    scale: _builtins.float | None = None,
) -> _QuantType:
    """A multiple of `scale`, stored as an integer of 1 to 64 bits.

    Without a `scale`, the numbers reach from `-max_value`, or 0 if unsigned, to one step below
    `max_value`. A value is rounded to the nearest step, and wraps if it is out of range.
    """
    if scale is None:
        scale = max_value / 2 ** (_width(bits) - bool(signed))
    chosen = _compute(compute, _dtypes.defaults.fp)
    return _quant_type(_Kind.FIXED, _width(bits), bool(signed), chosen, _builtins.float(scale))


def float(
    exp: _builtins.int,
    frac: _builtins.int,
    signed: bool = True,
    compute: _dtypes.ScalarTypeLike | None = None,
) -> _QuantType:
    """A float with `exp` bits of exponent, from 1 to 8, and `frac` further bits.

    Those hold the sign, if it is `signed`, and 1 to 23 bits of the significand. A value that is too
    small becomes zero, and one that is too large the largest there is.
    """
    chosen = _compute(compute, _dtypes.defaults.fp)
    return _quant_type(_Kind.FLOAT, _width(frac), bool(signed), chosen, exponent=_width(exp))


def _reduce(dtype: _QuantType) -> tuple[_Callable[..., _QuantType], tuple[object, ...]]:
    """A type is pickled as the public call that gives it."""
    kind, digits, signed, compute, scale, exponent = dtype._parameters
    if kind is _Kind.INTEGER:
        return int, (digits, signed, compute)
    if kind is _Kind.FIXED:
        return fixed, (digits, signed, 1.0, compute, scale)
    return float, (exponent, digits, signed, compute)


_copyreg.pickle(_QuantType, _reduce)
