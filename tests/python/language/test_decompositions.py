"""Factorisations against NumPy, on random, singular, reflected and badly scaled matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import taichi_lite as ti

each_type = pytest.mark.parametrize("dt", [ti.f32, ti.f64])
each_size = pytest.mark.parametrize("n", [2, 3])


def transposed(a):
    return a.swapaxes(1, 2)


def matrices(n, dt):
    rng = np.random.default_rng(n)
    random = rng.normal(size=(2000, n, n))
    left, _, right = np.linalg.svd(random)
    spectra = rng.choice([0, 1e-7, 1e-3, 1, 1, 1 + 1e-6, 1.001, -1], (2000, n, 1))
    whole = rng.integers(-1, 2, (500, n, n))
    extremes = [scale * random[:20] for scale in (1e-30, 1e30)]
    families = [random, left @ (spectra * right), whole, np.zeros((1, n, n)), *extremes]
    return np.concatenate(families).astype(dt.numpy)


def factorise(function, a, dt, shapes):
    """The function's results for each matrix, in f64."""
    n = a.shape[1]
    sizes = [int(np.prod(shape)) for shape in shapes]
    out = np.zeros((len(a), sum(sizes)), dt.numpy)
    row = ti.types.vector(sum(sizes), dt)

    @ti.kernel
    def run(a: ti.types.ndarray(ti.types.matrix(n, n, dt)), out: ti.types.ndarray(row)):
        for i in a:
            out[i] = row(function(a[i], dt))

    run(a, out)
    parts = np.split(out.astype(np.float64), np.cumsum(sizes)[:-1], axis=1)
    return [part.reshape(-1, *shape) for part, shape in zip(parts, shapes, strict=True)]


def assert_close(got, want, dt, like=None):
    """To a few roundings of each matrix in `like`, or of 1."""
    scale = 1 if like is None else np.abs(like).max(axis=(1, 2)).astype(np.float64) + 1e-300
    error = np.abs(got - want).reshape(len(got), -1).max(axis=1) / scale
    assert error.max() < 40 * np.finfo(dt.numpy).eps


@each_type
@each_size
def test_svd(n, dt):
    a = matrices(n, dt)
    u, s, v = factorise(ti.svd, a, dt, [(n, n)] * 3)
    values = np.diagonal(s, axis1=1, axis2=2)
    assert_close(u @ s @ transposed(v), a, dt, a)
    assert_close(np.abs(values), np.linalg.svd(a.astype(np.float64))[1], dt, a)
    assert_close(u @ transposed(u), np.eye(n), dt)
    assert_close(v @ transposed(v), np.eye(n), dt)
    assert (s == values[:, :, None] * np.eye(n)).all()
    assert (np.linalg.det(v) > 0).all()
    if n == 2:
        assert (values >= 0).all()
    else:
        assert (np.linalg.det(u) > 0).all()
        assert_close(values[:, :2], np.abs(values[:, :2]), dt, a)


@each_type
@each_size
def test_polar_decomposition(n, dt):
    a = matrices(n, dt)
    r, s = factorise(ti.polar_decompose, a, dt, [(n, n)] * 2)
    assert_close(r @ s, a, dt, a)
    assert_close(r @ transposed(r), np.eye(n), dt)
    assert (s == transposed(s)).all()
    values = np.linalg.eigvalsh(s)[:, n - 2 :]
    assert_close(values, np.abs(values), dt, a)
    assert n == 2 or (np.linalg.det(r) > 0).all()


@each_type
@each_size
def test_symmetric_eigenproblem(n, dt):
    a = matrices(n, dt)
    a = np.concatenate([a + transposed(a), a[:4500] @ transposed(a[:4500])])
    values, vectors = factorise(ti.sym_eig, a, dt, [(n,), (n, n)])
    rising = np.linalg.eigvalsh(a.astype(np.float64))
    assert_close(values, rising[:, ::-1] if n == 2 else rising, dt, a)
    assert_close(a @ vectors, vectors * values[:, None, :], dt, a)
    assert_close(vectors @ transposed(vectors), np.eye(n), dt)


@each_type
def test_general_eigenproblem(dt):
    a = matrices(2, dt)
    values, vectors = factorise(ti.eig, a, dt, [(2, 2), (4, 2)])
    values, vectors = values @ [1, 1j], vectors[:, 0::2] + 1j * vectors[:, 1::2]
    assert_close(a @ vectors, vectors * values[:, None, :], dt, a)
    assert_close(np.linalg.norm(vectors, axis=1), 1, dt)
    assert_close(values.sum(axis=1), np.trace(a, axis1=1, axis2=2), dt, a)


@pytest.mark.parametrize("n", [2, 3, 5])
def test_solve_pivots(n):
    a = np.random.default_rng(n).normal(size=(200, n, n))
    a[:100, 0, 0] = 0
    b = list(range(1, n + 1))
    (x,) = factorise(lambda m, dt: ti.solve(m, b, dt), a, ti.f64, [(n, 1)])
    assert_allclose(x, np.linalg.solve(a, np.reshape(b, (1, n, 1))), rtol=1e-8)


@pytest.mark.parametrize("function", [ti.svd, ti.polar_decompose, ti.sym_eig])
def test_factorisations_run_on_simd_lanes(function, arch):
    if arch != ti.cpu:
        pytest.skip("lanes are a choice of the CPU backend")
    a = ti.Matrix.field(3, 3, float, shape=64)

    @ti.kernel
    def run():
        for i in a:
            a[i] = function(a[i])[1]

    assert ti.inspect(run).loops[0].lanes > 1


def test_other_sizes_are_refused():
    with pytest.raises(ti.TaichiTypeError, match="svd supports matrices of 2 to 3 rows"):
        factorise(ti.svd, np.zeros((1, 4, 4), np.float32), ti.f32, [(4, 4)] * 3)
