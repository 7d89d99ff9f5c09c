"""The scalar types, under their short and long names."""

# Each is an object, which a checker refuses in an annotation. So it sees the Python type of the
# values instead, which serves as a cast and as a dtype too.

from typing import TypeAlias

from taichi_lite._base.dtypes import ScalarTypeLike

f16: TypeAlias = float
"""A 16-bit float, with about 3 decimal digits."""
bf16: TypeAlias = float
"""A 16-bit float with the range of `f32`, and 2 to 3 decimal digits."""
f32: TypeAlias = float
"""A 32-bit float. `float` means this in a kernel, unless `ti.init` sets `default_fp`."""
f64: TypeAlias = float
"""A 64-bit float."""
i8: TypeAlias = int
"""An 8-bit signed integer."""
i16: TypeAlias = int
"""A 16-bit signed integer."""
i32: TypeAlias = int
"""A 32-bit signed integer. `int` means this in a kernel, unless `ti.init` sets `default_ip`."""
i64: TypeAlias = int
"""A 64-bit signed integer."""
u1: TypeAlias = int
"""A boolean. `bool` means this in a kernel."""
u8: TypeAlias = int
"""An 8-bit unsigned integer."""
u16: TypeAlias = int
"""A 16-bit unsigned integer."""
u32: TypeAlias = int
"""A 32-bit unsigned integer."""
u64: TypeAlias = int
"""A 64-bit unsigned integer."""
float16: TypeAlias = f16
"""Another name for `f16`."""
float32: TypeAlias = f32
"""Another name for `f32`."""
float64: TypeAlias = f64
"""Another name for `f64`."""
int8: TypeAlias = i8
"""Another name for `i8`."""
int16: TypeAlias = i16
"""Another name for `i16`."""
int32: TypeAlias = i32
"""Another name for `i32`."""
int64: TypeAlias = i64
"""Another name for `i64`."""
uint1: TypeAlias = u1
"""Another name for `u1`."""
uint8: TypeAlias = u8
"""Another name for `u8`."""
uint16: TypeAlias = u16
"""Another name for `u16`."""
uint32: TypeAlias = u32
"""Another name for `u32`."""
uint64: TypeAlias = u64
"""Another name for `u64`."""

real_types: list[ScalarTypeLike]
integer_types: list[ScalarTypeLike]
all_types: list[ScalarTypeLike]

__all__ = [
    "bf16",
    "f16",
    "f32",
    "f64",
    "float16",
    "float32",
    "float64",
    "i8",
    "i16",
    "i32",
    "i64",
    "int8",
    "int16",
    "int32",
    "int64",
    "u1",
    "u8",
    "u16",
    "u32",
    "u64",
    "uint1",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]
