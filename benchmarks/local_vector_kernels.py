"""Small computations on local vectors and matrices, for any package with Taichi's interface.

Each takes a divisor for the amount of work.
"""

import functools

import numpy as np

import taichi_lite as ti
from workloads import Job

COUNT = 2**17


def _mapping(function, element, shrink):
    """Applies the function to each element of a field of numbers under 2^8."""
    given, out = (ti.field(element, COUNT // shrink) for _ in range(2))
    start = given.to_numpy()
    given.from_numpy(np.random.default_rng(0).integers(1, 256, start.shape).astype(start.dtype))

    @ti.kernel
    def run():
        for p in given:
            out[p] = function(given[p])

    def step():
        run()
        ti.sync()

    return Job(step, out.to_numpy)


def _product(size, shrink):
    @ti.func
    def square(a):
        c = ti.Matrix.zero(ti.f32, size, size)
        for i in range(size):
            for j in range(size):
                for k in range(size):
                    c[i, j] += a[i, k] * a[k, j]
        return c

    return _mapping(square, ti.types.matrix(size, size, ti.f32), shrink)


product_3, product_4, product_6 = (functools.partial(_product, size) for size in (3, 4, 6))


def bubble_sort(shrink):
    @ti.func
    def in_order(v):
        for i in range(12):
            for j in range(11 - i):
                if v[j] > v[j + 1]:
                    v[j], v[j + 1] = v[j + 1], v[j]
        return v

    return _mapping(in_order, ti.types.vector(12, ti.f32), shrink)


def long_multiplication(shrink):
    """Its carries run for a number of digits that the data picks, so the loops stay."""

    @ti.func
    def square(digits):
        product = ti.Vector.zero(ti.i32, 16)
        for i in range(8):
            for j in range(8):
                k, carry = i + j, digits[i] * digits[j]
                while carry:
                    carry += product[k]
                    product[k] = carry & 255
                    carry >>= 8
                    k += 1
        return product

    return _mapping(square, ti.types.vector(16, ti.i32), shrink)
