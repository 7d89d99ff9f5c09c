"""Quotients as the terms of long sums, and operands from the whole range for them."""

import numpy as np

import taichi_lite as ti

from .math_errors import any_bits

Array = ti.types.ndarray()

# Each with the power of x that it is, times a.
QUOTIENTS = {
    "a / sqrt": (lambda a, x: a / ti.sqrt(x), -0.5),
    "rsqrt": (lambda a, x: a * ti.rsqrt(x), -0.5),
    "x * sqrt": (lambda a, x: a / (x * ti.sqrt(x)), -1.5),
    "squared root": (lambda a, x: a / ti.sqrt(x) ** 2, -1),
    "cubed root": (lambda a, x: a / ti.sqrt(x) ** 3, -1.5),
    "fourth power": (lambda a, x: a / ti.sqrt(x) ** 4, -2),
    "fifth power": (lambda a, x: a / (x * x * ti.sqrt(x)), -2.5),
    "x ** -1.5": (lambda a, x: a * x**-1.5, -1.5),
    "x ** 1.5": (lambda a, x: a / x**1.5, -1.5),
    "x ** 0.5": (lambda a, x: a / x**0.5, -0.5),
}

PULLS = {
    "cube": lambda d: d / d.norm() ** 3,
    "negated": lambda d: -1.0 * -d / d.norm() ** 3,
    "normalized": lambda d: d.normalized() / d.norm_sqr(),
    "with the length": lambda d: d * d.norm() / d.norm_sqr() / d.norm() ** 2,
    "power": lambda d: d * d.norm_sqr() ** -1.5,
}


@ti.kernel
def terms(a: Array, x: Array, out: Array, trips: int, term: ti.template()):
    """With one trip, each sum is its only term."""
    for i in out:
        total = out[i]
        for k in range(trips):
            total += term(a[i + k], x[i + k])
        out[i] = total


def apply(term, a, x):
    out = np.full_like(x, -0.0)
    terms(a, x, out, 1, term)
    return out


def operands(dtype):
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    special = [0, limits.smallest_subnormal, limits.tiny, 1, 3, limits.max / 2, np.inf, np.nan]
    special = np.array([*special, *np.negative(special)], dtype)
    binades = 2 ** np.arange(limits.minexp - limits.nmant, limits.maxexp - 1, 0.5)
    x = [
        np.repeat(special, 16),
        binades,
        any_bits(random, dtype, 5001),
        1 + 3 * random.random(9000),
    ]
    x = np.concatenate(x, dtype=dtype)
    a = np.ones_like(x)
    a[:256], a[-9000:] = np.tile(special, 16), random.normal(size=9000)
    return a, x
