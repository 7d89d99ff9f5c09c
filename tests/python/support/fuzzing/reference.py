"""What each operator means, on Python integers and NumPy float scalars."""

import math
import operator
from fractions import Fraction
from functools import partial

import numpy as np

from .rounding import follow, inherit, plus, slack_of, slack_through, times

# A bf16 is held in a float32.
DTYPES = {
    "u1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64,
    "u8": np.uint8, "u16": np.uint16, "u32": np.uint32, "u64": np.uint64,
    "f16": np.float16, "bf16": np.float32, "f32": np.float32, "f64": np.float64,
}  # fmt: skip
FLOATS = [name for name in DTYPES if "f" in name]
INTEGERS = [name for name in DTYPES if "f" not in name]


def bits(dtype):
    return int(dtype.lstrip("iubf"))


def wrap(dtype, value):
    span = 1 << bits(dtype)
    lowest = -span // 2 if dtype[0] == "i" else 0
    return (int(value) - lowest) % span + lowest


def unsigned(dtype, value):
    return value % (1 << bits(dtype))


def promoted(first, second):
    if {first, second} == {"f16", "bf16"}:
        return "f32"
    return max(first, second, key=lambda dtype: (dtype in FLOATS, bits(dtype), dtype[0] == "u"))


def nearest_bf16(value):
    if not isinstance(value, int):
        value = float(value)
    if value == 0 or not math.isfinite(value):
        return np.float32(value)
    spacing = Fraction(2) ** max(math.frexp(value)[1] - 8, -133)
    return np.float32(math.copysign(round(Fraction(value) / spacing) * spacing, value))


def convert(dtype, value):
    if dtype == "u1":
        return int(value != 0)
    if dtype in INTEGERS:
        return wrap(dtype, value)
    if dtype == "bf16":
        # Its last place is 2^16 times that of the float32 that holds it.
        slack = slack_of(value) and slack_of(value) + abs(float(value)) / 64 + 2.0**-132
        return inherit(nearest_bf16(value), slack)
    if isinstance(value, int):
        # From a Python integer, NumPy would round twice, through a double.
        value = np.int64(value) if value < 2**63 else np.uint64(value)
    return inherit(value.astype(DTYPES[dtype]), slack_of(value))


def from_bits(dtype, value):
    pattern = unsigned(dtype, value)
    if dtype == "bf16":
        return np.uint32(pattern << 16).view(np.float32)
    return DTYPES[f"u{bits(dtype)}"](pattern).view(DTYPES[dtype])


def round_away(value):
    whole = np.trunc(value)
    return whole + np.sign(value) if abs(value - whole) >= 0.5 else whole


def in_doubles(dtype, function, *operands):
    """A math function, rounded once."""
    result = convert(dtype, function(*map(np.float64, operands)))
    return inherit(result, slack_through(function, result, *operands))


def load(array, *index):
    assert all(0 <= k < extent for k, extent in zip(index, array.shape, strict=True))
    return array[index] if array.dtype.kind == "f" else int(array[index])


def floor_div(a, b):
    return a // b if b else 0


def floor_mod(a, b):
    return a % b if b else 0


def raw_div(a, b):
    return floor_div(abs(a), abs(b)) * (1 if (a < 0) == (b < 0) else -1)


def raw_mod(a, b):
    return a - raw_div(a, b) * b if b else 0


def extreme(pick, a, b):
    """A number beats a NaN, and -0.0 is below +0.0."""
    if isinstance(a, int):
        return pick(a, b)
    numbers = [x for x in (a, b) if not np.isnan(x)]
    return pick(numbers, key=lambda x: (x, not np.signbit(x)), default=a)


COMBINE = {
    "add": plus,
    "sub": lambda a, b: plus(a, follow(operator.neg, b)),
    "mul": times,
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "min": lambda a, b: follow(partial(extreme, min), a, b),
    "max": lambda a, b: follow(partial(extreme, max), a, b),
}


def update(op, dtype, array, index, value):
    """Applies an atomic, and gives the old value."""
    old = load(array, *index)
    array[index] = convert(dtype, value if op == "exchange" else COMBINE[op](old, value))
    return old


def compare_exchange(array, index, expected, desired):
    old = load(array, *index)
    if old == expected:
        array[index] = desired
    return old
