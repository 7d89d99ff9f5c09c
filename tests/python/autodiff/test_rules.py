"""The derivatives of operators, functions, matrices and factorisations."""

import numpy as np
import pytest

import taichi_lite as ti

from ..support.gradients import check_derivatives, differentiable

pytestmark = pytest.mark.init(default_fp=ti.f64)

FUNCTIONS = [
    lambda a, b: -a + b - a * b / (a + 2),
    lambda a, b: ti.sqrt(a) + ti.rsqrt(b) + ti.abs(a - b),
    lambda a, b: ti.exp(a) * ti.log(b),
    lambda a, b: a * ti.math.log2(b),
    lambda a, b: ti.sin(a) * ti.cos(b) + ti.tan(a) + ti.tanh(b),
    lambda a, b: ti.asin(a) * ti.acos(b) + ti.atan2(a, -b),
    lambda a, b: a**b + a**3 + b**-2 + a**0.5 + 2.0**a,
    lambda a, b: (7 * a) % b + ti.raw_mod(-7 * a, b) + a * ((7 * a) // b),
    lambda a, b: a * (ti.floor(5 * b) + ti.ceil(5 * b) + ti.round(5 * b) + ti.cast(5 * b, int)),
    lambda a, b: ti.min(a, b) + 2 * ti.max(a, b) + ti.select(a < 0.5, a * b, b),
    lambda a, b: ti.math.smoothstep(0.0, 1.0, a) * ti.math.mix(a, b, a) + ti.math.fract(3 * b),
]


def test_every_scalar_function():
    x = differentiable((9, 2), values=np.random.default_rng(1).uniform(0.1, 0.9, (9, 2)))
    y = differentiable((9, len(FUNCTIONS)))

    @ti.kernel
    def apply():
        for i in range(9):
            for k in ti.static(range(len(FUNCTIONS))):
                y[i, k] = FUNCTIONS[k](x[i, 0], x[i, 1])

    check_derivatives(apply, x, y)


@pytest.mark.parametrize("dtype", [ti.f16, ti.bf16, ti.f32])
def test_gradients_cross_casts(dtype):
    x, y = differentiable(3, dtype, [1, 2, 3]), differentiable((), ti.f64)

    @ti.kernel
    def squares():
        for i in x:
            y[None] += ti.cast(x[i] * x[i], ti.f64)

    with ti.ad.Tape(y):
        squares()
    assert x.grad.to_numpy().tolist() == [2, 4, 6]


def test_what_control_passes_by_does_not_spoil_the_gradient():
    x, y = differentiable(4, values=[0, -1, 4, np.inf]), differentiable(4)

    @ti.kernel
    def guarded(n: int):
        for i in x:
            root = x[i] * ti.sqrt(x[i])
            square = x[i] * x[i]
            y[i] = ti.select(0 < x[i] < 10, root, 0.0) + ti.min(x[i], 5.0) ** n
            if x[i] < 10:
                y[i] += square

    y.grad.fill(1)
    guarded.grad(2)
    assert x.grad.to_numpy().tolist() == [0, -4, 3 + 8 + 8, 0]


def test_matrix_operations():
    values = np.random.default_rng(2).uniform(-1, 1, (5, 3, 3)) + 2 * np.eye(3)
    x, y = differentiable(5, ti.math.mat3, values), differentiable(5, ti.math.vec3)

    @ti.kernel
    def combine():
        for i in x:
            m = x[i]
            v = m[:, 0].cross(m[1, :]).normalized() * m.determinant()
            y[i] = m.inverse() @ v + ti.solve(m @ m.transpose(), v) * m.trace() + m.norm()

    check_derivatives(combine, x, y)


@pytest.mark.parametrize("size", [3, 20])
def test_run_time_indices(size):
    values = np.random.default_rng(3).uniform(-1, 1, (9, size))
    x, y = differentiable(9, ti.types.vector(size, float), values), differentiable(9)

    @ti.kernel
    def shuffle():
        for i in x:
            v = x[i]
            for k in range(i % 4):
                v[(i + k) % size] = v[(2 * k) % size] * x[i][k]
            y[i] = v[i % size] * v.sum()

    check_derivatives(shuffle, x, y)


def matrices(n):
    values = np.random.default_rng(n).uniform(-1, 1, (6, n, n))
    values[0] = np.diag([3, 2, 1][:n])
    return values


@pytest.mark.parametrize("n", [2, 3])
def test_factorisations(n):
    element = ti.types.matrix(n, n, float)
    x, y = differentiable(6, element, matrices(n)), differentiable((6, 7), element)

    @ti.kernel
    def factorise():
        for i in x:
            y[i, 0], y[i, 1], y[i, 2] = ti.svd(x[i])
            y[i, 3], y[i, 4] = ti.polar_decompose(x[i])
            values, vectors = ti.sym_eig(x[i] + x[i].transpose())
            y[i, 5], y[i, 6] = vectors, values.outer_product(values)

    check_derivatives(factorise, x, y)


def test_eigenvalues_of_a_general_matrix():
    x = differentiable(6, ti.math.mat2, matrices(2) * 10)
    y = differentiable(6, ti.math.mat2)

    @ti.kernel
    def factorise():
        for i in x:
            y[i] = ti.eig(x[i])[0]

    check_derivatives(factorise, x, y)


@pytest.mark.parametrize("n", [2, 3])
def test_an_elastic_stress_where_singular_values_coincide(n):
    turn = np.linalg.qr(matrices(n)[1])[0]
    values = [np.eye(n), 1.5 * turn @ turn, np.diag([2, 2, 1][:n])]
    element = ti.types.matrix(n, n, float)
    x, y = differentiable(3, element, values), differentiable(3, element)

    @ti.kernel
    def stress():
        for i in x:
            u, s, v = ti.svd(x[i])
            rotation, stretch = ti.polar_decompose(x[i])
            y[i] = (u @ s @ v.transpose() - 3 * u @ v.transpose()) * s.determinant()
            y[i] += rotation + 2 * stretch

    check_derivatives(stress, x, y)
