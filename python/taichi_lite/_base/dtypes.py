"""The scalar types, and what `int` and `float` currently stand for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np

from taichi_lite._base import _core, scope
from taichi_lite._base.errors import TaichiTypeError
from taichi_lite._base.number import Number, Real, constant, derived


class DataType:
    """A scalar type, such as `ti.f32`. Calling it casts a value, as in `ti.f32(x)`.

    `numpy` is the NumPy type of its values in Python. NumPy has no bf16, so that has float32.
    """

    __slots__ = ("bits", "code", "is_float", "is_signed", "name", "numpy")
    __module__ = "taichi_lite"  # a type is pickled by its name there, such as `ti.f32`

    def __init__(self, name: str, code: int, numpy: type[np.generic]) -> None:
        self.name = name
        self.code = code  # the value of the C++ `DType`
        self.numpy = numpy
        self.bits = int(name.lstrip("biuf"))
        self.is_float = "f" in name
        self.is_signed = not name.startswith("u")

    def __call__(self, value: Any) -> Any:
        trace = scope.active_trace()
        if trace is not None:
            return trace.literal(value, self)
        if isinstance(value, (int, float, np.number, np.bool_)):
            return self.convert(value)
        return value.cast(self)

    def convert(self, value: Real) -> int | float:
        """A Python number as this type holds it: integers wrap and floats round."""
        if self.is_float and type(value) is Number:
            return derived(_core.nearest_float(value, self.code), (value,), (1,))
        if self.is_float:
            is_integer = isinstance(value, (int, np.integer))
            return _core.nearest_float(int(value) if is_integer else float(value), self.code)
        if self.bits == 1:
            return bool(value)
        half = 1 << (self.bits - 1) if self.is_signed else 0
        return (int(value) + half) % (1 << self.bits) - half

    def store(self, value: Real) -> int | float:
        """As `convert`, but a value outside this type's range raises OverflowError."""
        if not self.is_float or isinstance(value, (int, np.integer)):
            is_real = isinstance(value, (float, np.floating))
            _core.check_range(float(constant(value)) if is_real else int(value), self.code)
        return self.convert(value)

    def to_string(self) -> str:
        """Its name, such as "f32"."""
        return self.name

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name


u1 = DataType("u1", 0, np.bool_)
i8 = DataType("i8", 1, np.int8)
i16 = DataType("i16", 2, np.int16)
i32 = DataType("i32", 3, np.int32)
i64 = DataType("i64", 4, np.int64)
u8 = DataType("u8", 5, np.uint8)
u16 = DataType("u16", 6, np.uint16)
u32 = DataType("u32", 7, np.uint32)
u64 = DataType("u64", 8, np.uint64)
f16 = DataType("f16", 9, np.float16)
bf16 = DataType("bf16", 10, np.float32)
f32 = DataType("f32", 11, np.float32)
f64 = DataType("f64", 12, np.float64)

BY_CODE = (u1, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64)
BY_NUMPY: dict[np.dtype[Any], DataType] = {np.dtype(t.numpy): t for t in BY_CODE if t is not bf16}


@dataclass
class Defaults:
    """The types of literals, and of `float` and `int`. `ti.init` sets them."""

    fp: DataType = f32
    ip: DataType = i32


defaults = Defaults()


class DefaultUnsigned:
    """Names the unsigned type that is as wide as `int`."""


# What names a scalar type: `ti.f32` and its like, or `float`, `int` or `bool`.
ScalarTypeLike = DataType | type[float] | type[int] | type[DefaultUnsigned]


def is_scalar_type(annotation: object) -> TypeGuard[ScalarTypeLike]:
    return isinstance(annotation, DataType) or any(annotation is t for t in (float, int, bool))


def scalar_type(annotation: object) -> DataType:
    """The type that a `DataType`, `float`, `int` or `bool` names now."""
    if isinstance(annotation, DataType):
        return annotation
    if annotation is float:
        return defaults.fp
    if annotation is int:
        return defaults.ip
    if annotation is DefaultUnsigned:
        return u64 if defaults.ip.bits == 64 else u32
    if annotation is bool:
        return u1
    raise TaichiTypeError(f"{annotation!r} is not a scalar type such as ti.f32, int or float")
