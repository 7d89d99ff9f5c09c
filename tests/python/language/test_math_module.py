"""`ti.math` in kernels and in Python, against closed forms."""

import cmath
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import taichi_lite as ti
import taichi_lite.math as tm

pytestmark = pytest.mark.init(default_fp=ti.f64)

V, Z, T = np.array([-1.25, 0.0, 2.5]), complex(-0.6, -0.8), 0.3


def parts(z):
    return [z.real, z.imag]


def turn(axis, angle):
    """The homogeneous rotation of column vectors about a coordinate axis."""
    p, q = (axis + 1) % 3, (axis + 2) % 3
    m = np.eye(4)
    m[p, p], m[p, q], m[q, p], m[q, q] = np.array([1, -1, 1, 1]) * [
        f(angle) for f in (math.cos, math.sin, math.sin, math.cos)
    ]
    return m


# Each is a function of the vector V, the complex number Z and the scalar T.
CASES = [
    (lambda v, z, t: tm.mix(v, 10, t), 0.7 * V + 3),
    (lambda v, z, t: tm.clamp(v, -1, t), [-1, 0, T]),
    (lambda v, z, t: tm.clamp(0, 1, v), [-1.25, 0, 1]),
    (lambda v, z, t: tm.step(0, v) + 10 * tm.sign(v), [-10, 1, 11]),
    (lambda v, z, t: tm.fract(v), [0.75, 0, 0.5]),
    (lambda v, z, t: tm.smoothstep(-1, 1, v), [0, 0.5, 1]),
    (lambda v, z, t: tm.mod(v, -2), [-1.25, 0, -1.5]),
    (lambda v, z, t: tm.log2(v + 2), np.log2(V + 2)),
    (lambda v, z, t: tm.degrees(v) + tm.radians(v), np.degrees(V) + np.radians(V)),
    (lambda v, z, t: tm.isnan(tm.log(v)) + 2 * tm.isinf(tm.log(v)), [1, 2, 0]),
    (lambda v, z, t: [tm.length(z), tm.distance(z, -z), tm.dot(v, v)], [1, 2, V @ V]),
    (lambda v, z, t: tm.cross(tm.normalize(v), tm.vec3(0, 1, 0)), np.array([-2, 0, -1]) / 5**0.5),
    (lambda v, z, t: tm.reflect(z, tm.vec2(0, 1)), [-0.6, 0.8]),
    (lambda v, z, t: tm.refract(z, tm.vec2(0, 1), 0.5), [-0.3, -math.sqrt(0.91)]),
    (lambda v, z, t: tm.refract(z, tm.vec2(0, 1), 2), [0, 0]),
    (lambda v, z, t: tm.rotation2d(t) @ tm.vdir(t), parts(cmath.exp(2j * T))),
    (lambda v, z, t: tm.translate(*v) @ tm.scale(t, 2, 3) @ tm.vec4(1), [T - 1.25, 2, 5.5, 1]),
    (lambda v, z, t: tm.rot_by_axis(tm.vec3(0, 2, 0), t), turn(1, T).T),
    (lambda v, z, t: tm.rot_yaw_pitch_roll(t, 1, 2), (turn(1, T) @ turn(0, 1) @ turn(2, 2)).T),
    (lambda v, z, t: tm.rotation3d(t, 1, 2), (turn(1, 2) @ turn(0, T) @ turn(2, 1)).T),
    (lambda v, z, t: tm.inverse(t * tm.eye(2)) * tm.determinant(tm.eye(3)), np.eye(2) / T),
    (lambda v, z, t: tm.cmul(z, v.xz), parts(Z * (-1.25 + 2.5j))),
    (lambda v, z, t: tm.cdiv(z, v.xz), parts(Z / (-1.25 + 2.5j))),
    (lambda v, z, t: tm.cinv(2 * z) + tm.cconj(z), parts(0.5 / Z + Z.conjugate())),
    (lambda v, z, t: tm.cexp(z), parts(cmath.exp(Z))),
    (lambda v, z, t: tm.clog(3 * z), parts(cmath.log(3 * Z))),
    (lambda v, z, t: tm.csqrt(3 * z), parts(cmath.sqrt(3 * Z))),
    (lambda v, z, t: tm.cpow(3 * z, t) + tm.cpow(0 * z, 2), parts((3 * Z) ** T)),
]


@pytest.mark.parametrize(("function", "want"), CASES)
def test_in_python(function, want):
    got = function(tm.vec3(V), tm.vec2(parts(Z)), T)
    assert_allclose(np.array(got, float), want, atol=1e-13)


def test_in_a_kernel():
    types = tuple(ti.types.vector(np.size(want), float) for _, want in CASES)

    @ti.kernel
    def run(v: tm.vec3, z: tm.vec2, t: float) -> types:
        return [types[k](CASES[k][0](v, z, t)) for k in range(len(CASES))]

    results = run(tm.vec3(V), tm.vec2(parts(Z)), T)
    for number, (got, (_, want)) in enumerate(zip(results, CASES, strict=True)):
        assert_allclose(got.to_numpy(), np.ravel(want), atol=1e-13, err_msg=f"case {number}")
