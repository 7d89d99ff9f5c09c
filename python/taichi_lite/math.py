"""GLSL's functions and small types, and complex numbers as vectors of two entries.

Every function works on Python values too, and the scalar ones apply elementwise.
"""

from __future__ import annotations

from math import e, inf, nan, pi
from typing import TYPE_CHECKING, Any

import numpy as np

from taichi_lite._base.dtypes import DefaultUnsigned, scalar_type
from taichi_lite._language import ops
from taichi_lite._language.ops import (
    acos,
    asin,
    atan2,
    ceil,
    cos,
    exp,
    floor,
    log,
    log2,
    max,
    min,
    pow,
    round,
    sin,
    sqrt,
    tan,
    tanh,
)
from taichi_lite._values.matrix import Matrix, Vector, holds_run_time_value
from taichi_lite._values.matrix_type import matrix, vector

# Each is an object, which a checker refuses in an annotation. So it sees a class instead.
if TYPE_CHECKING:
    from taichi_lite._values.checker_types import (
        ivec2,
        ivec3,
        ivec4,
        mat2,
        mat3,
        mat4,
        uvec2,
        uvec3,
        uvec4,
        vec2,
        vec3,
        vec4,
    )
else:
    vec2, vec3, vec4 = vector(2, float), vector(3, float), vector(4, float)
    ivec2, ivec3, ivec4 = vector(2, int), vector(3, int), vector(4, int)
    uvec2, uvec3, uvec4 = (vector(n, DefaultUnsigned) for n in (2, 3, 4))
    mat2, mat3, mat4 = matrix(2, 2, float), matrix(3, 3, float), matrix(4, 4, float)

_WHOLE_POWER_BITS = 6


def mix(x: Any, y: Any, a: Any) -> Any:
    """Interpolates from `x`, where `a` is 0, to `y`, where it is 1."""
    return x * (1.0 - a) + y * a


def clamp(x: Any, xmin: Any, xmax: Any) -> Any:
    """`x` limited to `[xmin, xmax]`, elementwise. As in GLSL, `xmax` wins if it is the lower."""
    return min(max(x, xmin), xmax)


def step(edge: Any, x: Any) -> Any:
    """0.0 where `x < edge`, else 1.0."""
    return ops.select(x >= edge, 1.0, 0.0)


def fract(x: Any) -> Any:
    """`x - floor(x)`: the part after the point, counted upwards for a negative `x` too."""
    return x - floor(x)


def smoothstep(edge0: Any, edge1: Any, x: Any) -> Any:
    """Rises from 0 at `edge0` to 1 at `edge1`, with zero slope at both."""
    t = clamp((x - edge0) / (edge1 - edge0), 0.0, 1.0)
    return t * t * (3.0 - 2.0 * t)


def sign(x: Any) -> Any:
    """-1.0, 0.0 or 1.0, as a number or each entry is negative, zero or positive."""
    return ops.select(x > 0, 1.0, ops.select(x < 0, -1.0, 0.0))


def mod(x: Any, y: Any) -> Any:
    """`x - y * floor(x / y)`, as in GLSL."""
    return x - y * floor(x / y)


def degrees(x: Any) -> Any:
    """An angle in radians, as degrees."""
    return x * (180 / pi)


def radians(x: Any) -> Any:
    """An angle in degrees, as radians."""
    return x * (pi / 180)


def isnan(x: Any) -> Any:
    """Whether a number, or each entry, is NaN. It holds under `fast_math` too."""
    return x != x


def isinf(x: Any) -> Any:
    """Whether a number, or each entry, is an infinity of either sign."""
    return abs(x) == inf


def _bits(number: int) -> int:
    return int(number) % (1 << scalar_type(int).bits)


def popcnt(x: Any) -> Any:
    """The number of bits that are set."""
    return ops.apply_unary("popcnt", np.vectorize(lambda n: _bits(n).bit_count()), x)


def clz(x: Any) -> Any:
    """The number of zero bits above the highest one that is set."""
    width = scalar_type(int).bits
    return ops.apply_unary("clz", np.vectorize(lambda n: width - _bits(n).bit_length()), x)


def length(x: Any) -> Any:
    """The Euclidean length of a vector."""
    return x.norm()


def distance(x: Any, y: Any) -> Any:
    """The Euclidean distance between two points."""
    return (x - y).norm()


def normalize(v: Any) -> Any:
    """The vector of length 1 in the same direction. A zero vector gives NaNs."""
    return v / v.norm()


def dot(x: Any, y: Any) -> Any:
    """The sum of the products of two vectors' entries."""
    return x.dot(y)


def cross(x: Any, y: Any) -> Any:
    """The cross product: a vector for vectors of 3 entries, and a scalar for those of 2."""
    return x.cross(y)


def reflect(x: Any, n: Any) -> Any:
    """The direction `x` after it bounces off a surface with the unit normal `n`."""
    return x - 2.0 * x.dot(n) * n


def refract(x: Any, n: Any, eta: Any) -> Any:
    """The unit direction `x` after it crosses a surface with the unit normal `n`.

    `eta` is the refractive index before the surface over that after it. The result is zero if the
    ray is totally reflected.
    """
    cosine = x.dot(n)
    square = 1.0 - eta * eta * (1.0 - cosine * cosine)
    return ops.select(square < 0.0, 0.0, eta * x - (eta * cosine + sqrt(square)) * n)


def determinant(m: Any) -> Any:
    """The determinant of a square matrix."""
    return m.determinant()


def inverse(mat: Any) -> Any:
    """The inverse of a square matrix that is not singular."""
    return mat.inverse()


def eye(n: int) -> Any:
    """The `n` by `n` identity matrix of floats."""
    return Matrix.identity(float, n)


def vdir(ang: Any) -> Any:
    """The unit vector at this angle from the x axis."""
    return Vector([cos(ang), sin(ang)])


def rotation2d(ang: Any) -> Any:
    """The matrix that turns counterclockwise by this angle."""
    c, s = cos(ang), sin(ang)
    return Matrix([[c, -s], [s, c]])


def translate(dx: Any, dy: Any, dz: Any) -> Any:
    """The 4x4 matrix that moves the column vector `(x, y, z, 1)` by these distances."""
    return mat4([1, 0, 0, dx], [0, 1, 0, dy], [0, 0, 1, dz], [0, 0, 0, 1])


def scale(sx: Any, sy: Any, sz: Any) -> Any:
    """The 4x4 matrix that stretches each axis by its factor."""
    return mat4([sx, 0, 0, 0], [0, sy, 0, 0], [0, 0, sz, 0], [0, 0, 0, 1])


def _homogeneous(linear: Any) -> Any:
    return mat4(*([row, 0] for row in linear), [0, 0, 0, 1])


def rot_by_axis(axis: Any, ang: Any) -> Any:
    """The 4x4 matrix that turns a row vector counterclockwise about an axis, as Taichi's does."""
    unit = normalize(axis)
    x, y, z = unit * sin(ang)
    c = cos(ang)
    turn = Matrix([[c, z, -y], [-z, c, x], [y, -x, c]])
    return _homogeneous(turn + (1.0 - c) * unit.outer_product(unit))


def rot_yaw_pitch_roll(yaw: Any, pitch: Any, roll: Any) -> Any:
    """The 4x4 matrix that turns a row vector about z by `roll`, x by `pitch`, then y by `yaw`."""
    (cy, sy), (cp, sp), (cr, sr) = vdir(yaw), vdir(pitch), vdir(roll)
    side, up, ahead = Vector([cy, 0, -sy]), Vector([sy * sp, cp, cy * sp]), [sy * cp, -sp, cy * cp]
    return _homogeneous([cr * side + sr * up, cr * up - sr * side, ahead])


def rotation3d(ang_x: Any, ang_y: Any, ang_z: Any) -> Any:
    """`rot_yaw_pitch_roll(ang_z, ang_x, ang_y)`, as in Taichi."""
    return rot_yaw_pitch_roll(ang_z, ang_x, ang_y)


def cmul(z1: Any, z2: Any) -> Any:
    """The product of two complex numbers, each a vector of its real and imaginary parts."""
    return Vector([z1[0] * z2[0] - z1[1] * z2[1], z1[0] * z2[1] + z1[1] * z2[0]])


def cconj(z: Any) -> Any:
    """The complex conjugate of `z`, a vector of its real and imaginary parts."""
    return Vector([z[0], -z[1]])


def cinv(z: Any) -> Any:
    """One over the complex number `z`, a vector of its real and imaginary parts."""
    return cconj(z) / z.norm_sqr()


def cdiv(z1: Any, z2: Any) -> Any:
    """The quotient of two complex numbers, each a vector of its real and imaginary parts."""
    return cmul(z1, cconj(z2)) / z2.norm_sqr()


def cexp(z: Any) -> Any:
    """e to the power of the complex number `z`, a vector of its real and imaginary parts."""
    return exp(z[0]) * vdir(z[1])


def clog(z: Any) -> Any:
    """The logarithm whose imaginary part lies in [-pi, pi]."""
    return Vector([0.5 * log(z.norm_sqr()), atan2(z[1], z[0])])


def _whole_power(z: Any, count: Any) -> Any:
    """The product of `count` factors `z`, by squaring. A square that is not needed is of one."""
    one = Vector([1.0, 0.0])
    power = ops.select(count % 2 == 1, z, one)
    for bit in range(1, _WHOLE_POWER_BITS):
        rest = count // 2**bit
        z = ops.select(rest > 0, z, one)
        z = cmul(z, z)
        power = ops.select(rest % 2 == 1, cmul(power, z), power)
    return power


def cpow(z: Any, n: Any) -> Any:
    """The principal value of `z` to a real power. Every power of zero is zero.

    A small whole power is a product, so (3, 4) squared is exactly (-7, 24).
    """
    n, is_zero = n * 1.0, (z[0] == 0) & (z[1] == 0)
    z = ops.select(is_zero, 1.0, z)
    polar = z.norm() ** n * vdir(n * atan2(z[1], z[0]))
    is_whole = (abs(n) < 2**_WHOLE_POWER_BITS) & (floor(n) == n)
    count = ops.select(is_whole, abs(n), 0)
    count = count.cast(int) if holds_run_time_value(count) else int(count)
    product = _whole_power(ops.select(n < 0, cinv(z), z), count)
    power = ops.with_derivative(ops.select(is_whole, product, polar), polar)
    return ops.select(is_zero, 0.0, power)


def csqrt(z: Any) -> Any:
    """The square root whose real part is not negative."""
    larger = sqrt(0.5 * (z.norm() + abs(z[0])))
    other = z[1] / (2.0 * ops.select(larger == 0, 1.0, larger))
    is_below = ops.raw_div(1.0, z[1]) < 0  # as -0.0 is
    on_the_left = Vector([abs(other), ops.select(is_below, -larger, larger)])
    return ops.select(z[0] >= 0, Vector([larger, other]), on_the_left)


__all__ = [
    "acos",
    "asin",
    "atan2",
    "cconj",
    "cdiv",
    "ceil",
    "cexp",
    "cinv",
    "clamp",
    "clog",
    "clz",
    "cmul",
    "cos",
    "cpow",
    "cross",
    "csqrt",
    "degrees",
    "determinant",
    "distance",
    "dot",
    "e",
    "exp",
    "eye",
    "floor",
    "fract",
    "inf",
    "inverse",
    "isinf",
    "isnan",
    "ivec2",
    "ivec3",
    "ivec4",
    "length",
    "log",
    "log2",
    "mat2",
    "mat3",
    "mat4",
    "max",
    "min",
    "mix",
    "mod",
    "nan",
    "normalize",
    "pi",
    "popcnt",
    "pow",
    "radians",
    "reflect",
    "refract",
    "rot_by_axis",
    "rot_yaw_pitch_roll",
    "rotation2d",
    "rotation3d",
    "round",
    "scale",
    "sign",
    "sin",
    "smoothstep",
    "sqrt",
    "step",
    "tan",
    "tanh",
    "translate",
    "uvec2",
    "uvec3",
    "uvec4",
    "vdir",
    "vec2",
    "vec3",
    "vec4",
]
