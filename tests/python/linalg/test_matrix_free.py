"""The matrix-free solvers, against SciPy and closed forms."""

import gc
import weakref

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite.linalg import LinearOperator, MatrixFreeBICGSTAB, MatrixFreeCG

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
both = pytest.mark.parametrize("solve", [MatrixFreeCG, MatrixFreeBICGSTAB])


def filled(values, dtype=ti.f64, **options):
    field = ti.field(dtype, np.shape(values), **options)
    field.from_numpy(np.array(values))
    return field


def operator_of(rows):
    matrix = filled(rows)

    @ti.kernel
    def apply(v: ti.template(), result: ti.template()):
        for i in v:
            result[i] = 0
            for j in range(v.shape[0]):
                result[i] += matrix[i, j] * v[j]

    return LinearOperator(apply)


@pytest.mark.parametrize(("solve", "wind"), [(MatrixFreeCG, 0), (MatrixFreeBICGSTAB, 0.5)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(ti.f32, 1e-5), (ti.f64, 1e-11)])
def test_solutions_agree_with_scipy(solve, wind, dtype, tolerance):
    sparse = pytest.importorskip("scipy.sparse")
    spsolve = pytest.importorskip("scipy.sparse.linalg").spsolve

    @ti.kernel
    def apply(v: ti.template(), result: ti.template()):
        for i, j in v:
            total = 6 * v[i, j]
            total -= (1 + wind) * v[i - 1, j] if i > -3 else 0.0
            total -= v[i + 1, j] if i < 3 else 0.0
            total -= v[i, j - 1] if j > 10 else 0.0
            total -= v[i, j + 1] if j < 14 else 0.0
            result[i, j] = total

    def line(n, below):
        return 3 * np.eye(n) - np.eye(n, k=1) - below * np.eye(n, k=-1)

    right_side, guess = np.random.default_rng(0).normal(size=(2, 7, 5))
    b, x = filled(right_side, dtype), filled(guess, dtype, offset=(-3, 10), order="ji")
    assert solve(LinearOperator(apply), b, x, tol=tolerance / 10) is True
    expected = spsolve(sparse.kronsum(line(5, 1), line(7, 1 + wind)).tocsc(), right_side.ravel())
    np.testing.assert_allclose(x.to_numpy().ravel(), expected, atol=tolerance)
    np.testing.assert_array_equal(b.to_numpy(), right_side.astype(dtype.numpy))


@both
@pytest.mark.parametrize("make", [ti.field, ti.ndarray])
def test_vectors_may_be_elements_and_the_operator_compiles_once(solve, make):
    traces = []
    annotation = ti.template() if make is ti.field else ti.types.ndarray()

    @ti.kernel
    def apply(v: annotation, result: annotation):
        ti.static(traces.append(1))
        for i in ti.grouped(v):
            result[i] = ti.Matrix([[2, 1, 0], [1, 3, 0], [0, 0, 5]]) @ v[i]

    b, x = make(ti.math.vec3, (3, 5)), make(ti.math.vec3, (3, 5))
    counts = []
    for scale in (1, 2):
        b.fill((3 * scale, 4 * scale, 5 * scale))
        assert solve(LinearOperator(apply), b, x, tol=1e-5)
        np.testing.assert_allclose(x.to_numpy(), scale, rtol=1e-5)
        counts.append(len(traces))
    assert counts[0] == counts[1]
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None


@both
def test_a_solve_that_stops_early_says_so_and_can_go_on(solve, capsys):
    A, b, x = operator_of(np.diag([1, 2, 3, 4])), filled([1] * 4), filled([0] * 4)
    with pytest.warns(RuntimeWarning, match="did not converge within 1 iterations"):
        assert solve(A, b, x, maxiter=1, quiet=False) is False
    assert "failed after 1 iterations" in capsys.readouterr().out
    assert 0 < np.linalg.norm(1 - x.to_numpy() * [1, 2, 3, 4]) < 1
    assert solve(A, b, x, tol=1e-12)
    assert solve(A, b, x, maxiter=0)
    assert not capsys.readouterr().out
    np.testing.assert_allclose(x.to_numpy(), [1, 1 / 2, 1 / 3, 1 / 4])


@both
@pytest.mark.parametrize("diagonal", [[0, 0], [1, np.nan], [1, np.inf]])
def test_a_breakdown_leaves_the_guess(solve, diagonal):
    x = filled([5, 6])
    with pytest.warns(RuntimeWarning, match="broke down"):
        assert not solve(operator_of(np.diag(diagonal)), filled([1, 1]), x)
    assert x.to_numpy().tolist() == [5, 6]


@both
def test_a_system_with_no_solution_does_not_converge(solve):
    x = filled([0, 0, 0])
    A = operator_of([[1, -1, 0], [-1, 2, -1], [0, -1, 1]])
    with pytest.warns(RuntimeWarning):
        assert not solve(A, filled([1, 0.3, 0.1]), x, maxiter=40)
    assert np.isfinite(x.to_numpy()).all()


@both
def test_exact_cases_do_not_divide_by_zero(solve):
    A, x = operator_of(2 * np.eye(2)), filled([0, 0])
    assert solve(A, filled([0, 0]), x, tol=0)
    x.fill(4)
    assert solve(A, x, x, tol=0)
    assert x.to_numpy().tolist() == [2, 2]


@both
def test_mismatched_arguments_are_refused(solve):
    A, x = operator_of(np.eye(2)), filled([5, 6])
    for error, arguments in [
        (TypeError, (np.eye(2), x, x)),
        (TypeError, (A, np.ones(2), x)),
        (TypeError, (A, filled([1, 1], ti.f32), x)),
        (TypeError, (A, filled([1, 1], ti.i32), filled([1, 1], ti.i32))),
        (ValueError, (A, filled([1, 1, 1]), x)),
        (ValueError, (A, x, x, -1.0)),
        (TypeError, (A, x, x, 1e-6, 2.5)),
    ]:
        with pytest.raises(error):
            solve(*arguments)
    assert x.to_numpy().tolist() == [5, 6]


def rod(dtype):
    """The second difference on 100 points, and a right side whose solution reaches about 100."""

    @ti.kernel
    def apply(v: ti.template(), result: ti.template()):
        for i in v:
            left, right = v[i - 1] if i > 0 else 0.0, v[i + 1] if i < 99 else 0.0
            result[i] = 2 * ti.f64(v[i]) - left - right

    b, x = filled(np.random.default_rng(0).uniform(0, 0.2, 100), dtype), ti.field(dtype, 100)

    def residual():
        return np.linalg.norm(b.to_numpy() + np.diff(np.pad(x.to_numpy().astype(float), 1), 2))

    return (LinearOperator(apply), b, x), residual


@both
@pytest.mark.filterwarnings("ignore:.*precision")
@pytest.mark.parametrize(("dtype", "tolerance"), [(ti.f32, 8e-5), (ti.f64, 2e-13)])
def test_a_tolerance_just_above_rounding_is_reached(solve, dtype, tolerance):
    system, residual = rod(dtype)
    assert solve(*system, tol=tolerance)
    assert residual() <= tolerance + 5e-14  # NumPy rounds the difference in another order


@both
@pytest.mark.filterwarnings("ignore:.*precision")
@pytest.mark.parametrize("tolerance", [1e-6, 0])
def test_a_tolerance_below_rounding_is_given_up_early(solve, tolerance):
    system, residual = rod(ti.f32)
    with pytest.warns(RuntimeWarning, match="stalled.*ti.f32"):
        assert not solve(*system, tol=tolerance, maxiter=1000)
    assert 1e-6 < residual() < 8e-5


@both
def test_a_residual_whose_square_underflows_is_not_taken_for_zero(solve):
    with pytest.warns(RuntimeWarning):
        assert not solve(operator_of(np.eye(2)), filled([1e-200] * 2), filled([0, 0]), tol=1e-210)
