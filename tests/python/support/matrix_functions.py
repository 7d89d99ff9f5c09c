"""Functions of a matrix's factors, matrices whose values are close, and the exact slopes there."""

from functools import cache
from types import SimpleNamespace

import mpmath
import numpy as np

import taichi_lite as ti

from .gradients import differentiable

GAPS = [0, 1e-12, 1e-9, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-1]

# A function under test is written once, for a kernel and for mpmath, and is given one of these.
KERNEL = SimpleNamespace(
    svd=ti.svd,
    sym_eig=ti.sym_eig,
    polar=ti.polar_decompose,
    log=ti.log,
    exp=ti.exp,
    min=ti.min,
    max=ti.max,
    matrix=ti.Matrix,
    size=lambda a: a.n,
)


def exact_svd(a):
    u, values, v = mpmath.svd_r(a)
    if a.rows == 3 and mpmath.det(u @ v) < 0:
        u[:, 2], values[2] = -u[:, 2], -values[2]
    return u, mpmath.diag(values), v.T


def exact_polar(a):
    u, s, v = exact_svd(a)
    return u @ v.T, v @ s @ v.T


EXACT = SimpleNamespace(
    svd=exact_svd,
    sym_eig=mpmath.eigsy,
    polar=exact_polar,
    log=mpmath.log,
    exp=mpmath.exp,
    min=min,
    max=max,
    matrix=mpmath.matrix,
    size=lambda a: a.rows,
)


def rebuild(m, left, values, right):
    axes = range(len(values))
    diagonal = m.matrix([[values[i] if i == j else 0 for j in axes] for i in axes])
    return left @ diagonal @ right.transpose()


def singular(m, a):
    u, s, v = m.svd(a)
    return u, [s[d, d] for d in range(m.size(a))], v


def eigen(m, a):
    values, q = m.sym_eig((a + a.transpose()) / 2)
    return [values[d] for d in range(m.size(a))], q


def clamp(m, x):
    return m.min(m.max(x, 0.975), 1.0045)


def logarithm(m, a):
    u, values, v = singular(m, a)
    return rebuild(m, u, [m.log(abs(x)) * x for x in values], v)


def hencky(m, a):
    u, values, _ = singular(m, a)
    strains = [m.log(abs(x)) for x in values]
    return rebuild(m, u, [2 * x + 3 * sum(strains) for x in strains], u)


def snow(m, a):
    u, values, v = singular(m, a)
    return rebuild(m, u, [clamp(m, x) for x in values], v)


def corotated(m, a):
    u, values, v = singular(m, a)
    volume = np.prod(values)
    pressure = rebuild(m, u, [volume * (volume - 1)] * len(values), u)
    return 2 * (a - u @ v.transpose()) @ a.transpose() + pressure


def rotation(m, a):
    u, _, v = m.svd(a)
    return u @ v.transpose()


def product(m, a):
    u, s, v = m.svd(a)
    return u @ s @ v.transpose()


def cubic(m, a):
    u, values, v = singular(m, a)
    return rebuild(m, u, [x + x**3 for x in values], v)


def energy(m, a):
    return sum(m.log(abs(x)) ** 2 + x * x for x in singular(m, a)[1]) * a


def polar_rotation(m, a):
    return m.polar(a)[0]


def polar_stretch(m, a):
    return m.polar(a)[1]


def eigen_logarithm(m, a):
    values, q = eigen(m, a @ a.transpose())
    return rebuild(m, q, [m.log(x) for x in values], q)


def exponential(m, a):
    values, q = eigen(m, a)
    return rebuild(m, q, [m.exp(x) for x in values], q)


def stress_after_plasticity(m, a):
    u, values, v = singular(m, a)
    elastic = rebuild(m, u, [(x + clamp(m, x)) / 2 for x in values], v)
    return hencky(m, elastic) + polar_stretch(m, elastic)


def matrices(n, scales, *, symmetric=False, last=1):
    """Each way for values to be close, at each gap: first on the axes, then rotated."""
    rng = np.random.default_rng(n)

    def turn():
        q = np.linalg.qr(rng.normal(size=(n, n)))[0]
        return q * ([1] * (n - 1) + [np.sign(np.linalg.det(q))])

    made = []
    for k, gap in enumerate(GAPS):
        close = [[1 + gap, 1, 1 - gap], [1 + gap, 1, 0.5], [1.5, 1, 1 - gap]]
        for values in close[: 1 if n == 2 else 3]:
            for scale in scales if gap == 0 else [scales[k % len(scales)]]:
                diagonal = scale * np.diag([*values[: n - 1], last * values[n - 1]])
                left = turn()
                made += [diagonal, left @ diagonal @ (left if symmetric else turn()).T]
    return np.array(made)


FAMILIES = {
    "near_rest": lambda n: matrices(n, [1, 0.9, 1.1]),
    "scaled": lambda n: matrices(n, [1, 1e-3, 1e3]),
    "inverted": lambda n: matrices(n, [1, 0.9], last=-1),
    "symmetric": lambda n: matrices(n, [1, 1e-3, -2, 1e-6], symmetric=True),
    "singular": lambda n: matrices(n, [1, 0], symmetric=True, last=0),
    "rank_one": lambda n: np.array([np.outer(a[0], a[0]) for a in matrices(n, [1])[:12]]),
}


def directions_for(points, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, points.shape)


@cache
def exact_slopes(function, family, n):
    points, step, slopes = FAMILIES[family](n), mpmath.mpf(1e-22), []
    with mpmath.workdps(45):
        for point, direction in zip(points, directions_for(points), strict=True):
            a, change = mpmath.matrix(point.tolist()), step * mpmath.matrix(direction.tolist())
            difference = function(EXACT, a + change) - function(EXACT, a - change)
            slopes.append((difference / (2 * step)).tolist())
    return np.array(slopes, float)


def matrix_fields(count, points, dt):
    n = points.shape[1]
    return [differentiable(len(points), ti.types.matrix(n, n, dt)) for _ in range(count)]
