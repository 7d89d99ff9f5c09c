"""Vectors and matrices in kernels and in Python, against NumPy."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import taichi_lite as ti

pytestmark = pytest.mark.init(default_fp=ti.f64)

A = np.array([[2.0, -1, 3], [0.5, 4, 1], [-2, 1, 5]])
U, V = np.array([1.0, -2, 3]), np.array([4.0, 0.5, -1])
LENGTH = np.linalg.norm(U)

# Each is a function of the matrix A and the vectors U and V, with its expected value.
CASES = [
    (lambda a, u, v: a @ a.transpose(), A @ A.T),
    (lambda a, u, v: a @ u + v @ a, A @ U + V @ A),
    (lambda a, u, v: a[:2, :] @ a[:, 1:], A[:2] @ A[:, 1:]),
    (lambda a, u, v: 2 - a * a / 4, 2 - A * A / 4),
    (lambda a, u, v: a.inverse(), np.linalg.inv(A)),
    (lambda a, u, v: a[1:, 1:].inverse(), np.linalg.inv(A[1:, 1:])),
    (lambda a, u, v: [a.determinant(), a.trace(), a.sum()], [np.linalg.det(A), 11, A.sum()]),
    (lambda a, u, v: [a.min(), a.max(), a.norm(), u.dot(v)], [-2, 5, np.linalg.norm(A), U @ V]),
    (lambda a, u, v: [u.norm(2), u.norm_sqr(), u.norm_inv(2)], [4, 14, 0.25]),
    (lambda a, u, v: u.normalized(0.5), U / (LENGTH + 0.5)),
    (lambda a, u, v: u.cross(v), np.cross(U, V)),
    (lambda a, u, v: [u.xy.cross(v.xy), u.n, a[:, :2].m], [8.5, 3, 2]),
    (lambda a, u, v: u.outer_product(v.zx), np.outer(U, V[[2, 0]])),
    (lambda a, u, v: [(u > 0).any(), (u > 0).all(), v.all()], [1, 0, 1]),
    (lambda a, u, v: ti.select(u < v, u, 9), np.where(U < V, U, 9)),
    (lambda a, u, v: ti.max(u, v, 0.75) + abs(-u), [5, 2.75, 6]),
    (lambda a, u, v: (u * 1.5).cast(int) % 3, [1, 0, 1]),
    (lambda a, u, v: a[::-1, 1] + a[2, :] + u.bgr, A[::-1, 1] + A[2] + U[::-1]),
    (
        lambda a, u, v: ti.Matrix.rows([u, v]) @ ti.Matrix.cols([u, V.tolist()]),
        [[14, 0], [0, 17.25]],
    ),
    (lambda a, u, v: ti.Matrix.diag(3, u.y) + ti.Matrix.identity(int, 3), -np.eye(3)),
    (lambda a, u, v: ti.Vector.unit(3, 1) + ti.Vector.one(float, 3) + u, [2, 0, 4]),
    (lambda a, u, v: ti.Matrix.zero(float, 2, 2) + ti.math.mat2(u, 4), [[1, -2], [3, 4]]),
    (lambda a, u, v: np.float32(2) * u + [1, 1, 1], 2 * U + 1),
    (lambda a, u, v: ti.Matrix(A) @ u + ti.Vector(V).dot(v), A @ U + V @ V),
]


@pytest.mark.parametrize(("function", "want"), CASES)
def test_in_python(function, want):
    got = function(ti.Matrix(A), ti.Vector(U), ti.Vector(V))
    assert_allclose(np.array(got, float), want, rtol=1e-13)


def test_in_a_kernel():
    shapes = [np.shape(want) for _, want in CASES]
    kinds = [ti.types.vector if len(shape) == 1 else ti.types.matrix for shape in shapes]
    types = tuple(kind(*shape, float) for kind, shape in zip(kinds, shapes, strict=True))

    @ti.kernel
    def run(a: ti.math.mat3, u: ti.math.vec3, v: ti.math.vec3) -> types:
        return [function(a, u, v) for function, _ in CASES]

    results = run(ti.Matrix(A), ti.Vector(U), ti.Vector(V))
    for number, (got, (_, want)) in enumerate(zip(results, CASES, strict=True)):
        assert_allclose(got.to_numpy(), want, rtol=1e-13, err_msg=f"case {number}")


@pytest.mark.parametrize("n", [1, 4])
def test_inverse_and_determinant_at_the_size_limits(n):
    square = ti.types.matrix(n, n, float)

    @ti.kernel
    def run(a: square) -> tuple[square, float]:
        return a.inverse(), a.determinant()

    a = np.random.default_rng(n).normal(size=(n, n))
    inverse, determinant = run(ti.Matrix(a))
    assert_allclose(inverse.to_numpy(), np.linalg.inv(a), rtol=1e-11)
    assert determinant == pytest.approx(np.linalg.det(a), rel=1e-12)


def test_run_time_indices(schedule):
    table = ti.Vector([10, 20, 30])
    cells = ti.Matrix.field(2, 3, ti.i32, shape=20)

    @ti.kernel
    def run():
        for i in cells:
            m = ti.Matrix.zero(ti.i32, 2, 3)
            m[i % 2, :] = table
            m[1, i % 3] += (table * i)[(i + 1) % 3]
            m[0, :].zyx[i % 3] -= 1
            cells[i] = m
            cells[i][0, i % 2] += 1000

    want = np.zeros((20, 2, 3), int)
    for i, m in enumerate(want):
        m[i % 2] = [10, 20, 30]
        m[1, i % 3] += i * 10 * ((i + 1) % 3 + 1)
        m[0, 2 - i % 3] -= 1
        m[0, i % 2] += 1000
    run()
    assert cells.to_numpy().tolist() == want.tolist()


@pytest.mark.init(debug=True)
def test_debug_mode_checks_each_axis_of_a_run_time_index():
    @ti.kernel
    def read(i: ti.i64, j: ti.i32) -> ti.i32:
        return ti.Matrix([[1, 2, 3], [4, 5, 6]])[i, j]

    assert read(1, 2) == 6
    for indices in ((0, 3), (1, -1), (2**32, 0)):
        with pytest.raises(ti.TaichiAssertionError, match="out of range"):
            read(*indices)


def test_python_values_can_be_changed_copied_and_pickled():
    v = ti.math.vec4(1, [2, 3], 4)
    copied, stored = copy.copy(v), pickle.dumps(v)
    v.wx = 9, 8
    v[1:3] = 0
    assert v.to_list() == [8, 0, 0, 9]
    assert list(copied) == list(pickle.loads(stored)) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: ti.Vector([1, 2]) + ti.Vector([1, 2, 3]),
        lambda: ti.Matrix([[1, 2], [3]]),
        lambda: ti.Vector(["a"]),
        lambda: ti.Vector(3),
        lambda: ti.Matrix([[1, 2]]) @ ti.Matrix([[1, 2]]),
        lambda: ti.Matrix([[1, 2]]).inverse(),
        lambda: ti.Vector([1, 2])[0.5],
    ],
)
def test_mistakes_in_python_are_type_errors(mistake):
    with pytest.raises(ti.TaichiTypeError):
        mistake()


def test_a_vector_type_in_python_takes_the_leading_values_of_too_many():
    assert ti.math.vec2([1, 2, 3]).to_list() == [1, 2]
    assert ti.types.struct(at=ti.math.ivec2)(at=ti.math.ivec3(4, 5, 6)).at.to_list() == [4, 5]
    with pytest.raises(ti.TaichiSyntaxError, match="not 2"):
        ti.math.vec3(1, 2)
    with pytest.raises(ti.TaichiSyntaxError, match="not 9"):
        ti.math.mat2(np.eye(3))
