"""What each operator means, on Python integers and NumPy float scalars."""

import numpy as np

DTYPES = {
    "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64,
    "u8": np.uint8, "u16": np.uint16, "u32": np.uint32, "u64": np.uint64,
    "f16": np.float16, "f32": np.float32, "f64": np.float64,
}  # fmt: skip
FLOATS = [name for name in DTYPES if name[0] == "f"]
INTEGERS = [name for name in DTYPES if name[0] != "f"]


def bits(dtype):
    return int(dtype[1:])


def wrap(dtype, value):
    span = 1 << bits(dtype)
    lowest = -span // 2 if dtype[0] == "i" else 0
    return (int(value) - lowest) % span + lowest


def convert(dtype, value):
    if dtype in INTEGERS:
        return wrap(dtype, value)
    if isinstance(value, int):
        # From a Python integer, NumPy would round twice, through a double.
        value = np.int64(value) if value < 2**63 else np.uint64(value)
    return value.astype(DTYPES[dtype])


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
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "min": lambda a, b: extreme(min, a, b),
    "max": lambda a, b: extreme(max, a, b),
}


def update(op, dtype, array, index, value):
    result = COMBINE[op](load(array, *index), value)
    array[index] = wrap(dtype, result) if dtype in INTEGERS else result
