"""The types of quantised numbers."""

from __future__ import annotations

import enum
import functools
from typing import NamedTuple

from taichi_lite._base import _core
from taichi_lite._base.dtypes import DataType


class Kind(enum.IntEnum):
    """The values are those of the C++ `quant::Kind`."""

    INTEGER = 0
    FIXED = 1
    FLOAT = 2


class _Parameters(NamedTuple):
    kind: Kind
    digits: int  # bits, with the sign
    signed: bool
    compute: DataType
    scale: float
    exponent: int  # bits


class QuantType(DataType):
    """How a field stores a number in fewer bits. There is one object for each such type.

    A value that is read has the `compute` type, whose attributes this type has too.
    """

    __slots__ = ("_parameters", "compute", "format")

    def __init__(self, parameters: _Parameters) -> None:
        kind, digits, signed, compute, scale, exponent = self._parameters = parameters
        super().__init__(compute.name, compute.code, compute.numpy)
        self.compute = compute
        self.format = _core.QuantFormat(kind, digits, signed, compute.code, scale, exponent)
        self.name = f"q{'i' if signed else 'u'}{digits}"
        if kind is Kind.FIXED:
            self.name = f"qfx(d={self.name} c={compute} s={scale})"
        elif kind is Kind.FLOAT:
            self.name = f"qfl(d={self.name} e=qu{exponent} c={compute})"


_interned = functools.cache(QuantType)


def quant_type(
    kind: int, digits: int, signed: bool, compute: DataType, scale: float = 1.0, exponent: int = 0
) -> QuantType:
    return _interned(_Parameters(Kind(kind), digits, signed, compute, scale, exponent))
