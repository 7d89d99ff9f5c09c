"""Annotations in Taichi's style, which break one rule of a type checker and no other."""

from typing import Any

import numpy as np

import taichi_lite as ti

# Only mypy needs `Any` here.
Floats: Any = ti.types.ndarray(ti.f32, 1)
vec5: Any = ti.types.vector(5, ti.f32)
Pair: Any = ti.types.struct(low=ti.f32, high=ti.f32)


@ti.kernel
def copy(source: ti.types.ndarray(ndim=1), spare: Floats, target: ti.template()):
    for i in source:
        target[i] = source[i] + spare[i]


Integers = ti.types.ndarray(ti.i32)


@ti.kernel
def ignore(values: Integers):
    pass


@ti.kernel
def total(v: vec5, pair: Pair) -> ti.types.vector(2, ti.f32):
    return ti.Vector([v.sum(), pair.high - pair.low])


copy(np.ones(4, np.float32), np.ones(4, np.float32), ti.field(ti.f32, 4))
assert total(vec5(1), Pair(1, 3)).to_list() == [5, 2]
