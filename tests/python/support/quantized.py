"""What quantised numbers should hold, in NumPy, and short ways to declare their fields."""

import numpy as np

import taichi_lite as ti

quant = ti.types.quant
BIT = quant.int(1, False)


def wrapped(values, bits, signed):
    half = 1 << (bits - 1) if signed else 0
    return (np.asarray(values).astype(object) + half) % (1 << bits) - half


def _half_away(values):
    return np.trunc(values + np.copysign(values.dtype.type(0.5), values))


def as_fixed(values, bits, signed, scale):
    """The arithmetic is that of the values' own type."""
    real = values.dtype.type
    steps = _half_away(values * real(1 / scale)).astype(np.int64)
    return wrapped(steps, bits, signed).astype(real) * real(scale)


def _exponents(values):
    return np.frexp(values)[1] - 1


def as_float(values, exp, frac, signed):
    digits, top = frac - signed, 2 ** (exp - 1)
    size = np.abs(values.astype(np.float64))
    step = 2.0 ** (_exponents(size) - digits)
    size = np.minimum(_half_away(size / step) * step, 2.0**top * (2 - 2.0**-digits))
    size[size < 2.0 ** (2 - top)] = 0
    return (np.copysign(size, values) if signed else size).astype(np.float32)


def as_shared(values, exp, frac, signed):
    """The last axis shares an exponent. Nothing is too large for it."""
    digits = frac - signed
    size = np.abs(values.astype(np.float64))
    exponent = _exponents(size.max(-1, keepdims=True))
    step = 2.0 ** (exponent + 1 - digits)
    size = np.minimum(_half_away(size / step), 2**digits - 1) * step
    size *= exponent >= 2 - 2 ** (exp - 1)
    return (np.copysign(size, values) if signed else size).astype(np.float32)


def bitpacked(node, *fields, bits=32, shared_exponent=False, offset=None):
    pack = ti.BitpackedFields(max_num_bits=bits)
    pack.place(*fields, shared_exponent=shared_exponent)
    node.place(pack, offset=offset)
    return fields[0] if len(fields) == 1 else fields


def bit_grid(rows, columns, dtype=BIT, count=32, bits=32):
    field = ti.field(dtype)
    ti.root.dense(ti.ij, (rows, columns // count)).quant_array(ti.j, count, bits).place(field)
    return field
