"""The direct solvers and SparseCG, against SciPy."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite.examples import beam
from taichi_lite.linalg import SparseCG, SparseMatrix, SparseSolver

sparse = pytest.importorskip("scipy.sparse")
spsolve = pytest.importorskip("scipy.sparse.linalg").spsolve

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TYPES = ["LLT", "LDLT", "LU"]


def matrix_of(entries, dtype=ti.f64):
    return SparseMatrix.from_scipy(sparse.coo_array(entries), dtype)


def laplacian(side, closed=False):
    """With closed ends it is singular, since adding a constant changes nothing."""
    line = 2 * np.eye(side) - np.eye(side, k=1) - np.eye(side, k=-1)
    line[[0, -1], [0, -1]] -= closed
    return sparse.csc_matrix(sparse.kronsum(line, line))


def solver_for(entries, solver_type, ordering="AMD"):
    solver = SparseSolver(ti.f64, solver_type, ordering)
    solver.compute(matrix_of(entries))
    return solver


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


@pytest.mark.parametrize("ordering", ["AMD", "COLAMD"])
@pytest.mark.parametrize("solver_type", TYPES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(ti.f32, 1e-6), (ti.f64, 1e-11)])
def test_direct_solutions_agree_with_scipy(solver_type, ordering, dtype, tolerance):
    a = laplacian(23)
    if solver_type == "LDLT":
        a = a - 0.75 * sparse.eye(23**2)
    if solver_type == "LU":
        a = a + sparse.eye(23**2, k=5) - sparse.eye(23**2, k=-40) / 2
    b, matrix = noise(23**2), matrix_of(a, dtype)
    solver = SparseSolver(dtype, solver_type, ordering)
    solver.analyze_pattern(matrix)
    solver.factorize(matrix)
    x, expected = solver.solve(b), spsolve(a.tocsc(), b)
    assert solver.info()
    assert x.dtype == dtype.numpy
    assert np.abs(x - expected).max() < tolerance * np.abs(expected).max()


@pytest.mark.parametrize("solver_type", TYPES)
def test_small_random_systems_are_solved_or_reported(solver_type):
    generator, solved, singular = np.random.default_rng(1), 0, 0
    for trial in range(300):
        n = generator.integers(1, 12)
        a = generator.integers(-3, 4, (n, n)) * (generator.random((n, n)) < generator.random())
        a = {"LLT": a @ a.T, "LDLT": a + a.T, "LU": a}[solver_type]
        b = generator.normal(size=n)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            solver = solver_for(a, solver_type, ["AMD", "COLAMD"][trial % 2])
        assert solver.info() == (not caught)
        if np.linalg.matrix_rank(a) < n:
            singular += 1
            assert not solver.info()
            with pytest.raises(ti.TaichiRuntimeError, match="singular"):
                solver.solve(b)
        elif solver.info() or solver_type != "LDLT":
            solved += 1
            np.testing.assert_allclose(solver.solve(b), np.linalg.solve(a, b), 1e-6, 1e-8)
    assert min(solved, singular) > 50


@pytest.mark.parametrize("solver_type", TYPES)
def test_badly_scaled_rows_are_not_taken_for_singular(solver_type):
    scales = sparse.diags(10.0 ** np.linspace(-8, 8, 64))
    a, x = scales @ laplacian(8) @ scales, noise(64) / scales.diagonal()
    np.testing.assert_allclose(solver_for(a, solver_type).solve(a @ x), x, rtol=1e-8)


@pytest.mark.parametrize("solver_type", ["LLT", "LDLT"])
@pytest.mark.parametrize("side", [2, 7, 40])
def test_a_singular_system_is_solved_only_if_it_has_a_solution(solver_type, side):
    a = laplacian(side, closed=True)
    with pytest.warns(RuntimeWarning, match="singular"):
        solver = solver_for(a, solver_type)
    assert not solver.info()
    b = (a @ noise(side**2)).astype(np.float32)
    x = solver.solve(b)
    np.testing.assert_allclose(a @ x, b, atol=1e-4)
    assert np.abs(x).max() < 20
    with pytest.raises(ti.TaichiRuntimeError, match="no solution.*singular"):
        solver.solve(b + 1)


@pytest.mark.parametrize(
    ("solver_type", "entries", "message"),
    [
        ("LU", laplacian(30, closed=True), "singular"),
        ("LU", np.arange(1, 10).reshape(3, 3) / 10, "singular"),
        ("LU", np.zeros((50, 50)), "all zero"),
        ("LLT", [[1, 0], [0, np.nan]], "NaN"),
        ("LDLT", [[0, 1], [1, 0]], "pivoting"),
    ],
)
def test_a_solver_recovers_from_a_matrix_that_it_cannot_factor(solver_type, entries, message):
    with pytest.warns(RuntimeWarning, match=message):
        solver = solver_for(entries, solver_type)
    assert not solver.info()
    with pytest.raises(ti.TaichiRuntimeError, match=message):
        solver.solve(noise(np.shape(entries)[0]))
    solver.factorize(matrix_of(np.diag([2, 4])))
    assert solver.info()
    assert solver.solve([1, 1]).tolist() == [0.5, 0.25]


def test_llt_reports_a_matrix_that_is_not_positive_definite():
    with pytest.warns(RuntimeWarning, match="not positive definite"):
        assert not solver_for([[1, 2], [2, 1]], "LLT").info()


def test_the_symmetric_solvers_read_the_lower_triangle():
    a, b = laplacian(4), noise(16)
    lower, expected = sparse.tril(a), spsolve(a, b)
    np.testing.assert_allclose(solver_for(lower, "LLT").solve(b), expected)
    np.testing.assert_allclose(SparseCG(matrix_of(lower), b, atol=1e-12).solve()[0], expected)
    with pytest.raises(ValueError, match="only an upper triangle"):
        solver_for(lower.T, "LDLT")
    with pytest.raises(ValueError, match="only an upper triangle"):
        SparseCG(matrix_of(lower.T), b).solve()


@pytest.mark.parametrize("solver_type", ["LLT", "LDLT"])
@pytest.mark.parametrize(("asymmetry", "penalty"), [(1, 0), (1e-6, 0), (1, 1e30)])
def test_a_matrix_that_is_not_symmetric_is_solved_as_it_is(solver_type, asymmetry, penalty):
    symmetric, b = laplacian(4).toarray(), noise(16)
    symmetric[0, 0] += penalty
    lopsided = symmetric.copy()
    lopsided[0, 1] += asymmetry
    lopsided[1, 0] -= asymmetry / 2
    solver = SparseSolver(ti.f64, solver_type)
    for a in (symmetric, lopsided, symmetric):
        solver.factorize(matrix_of(a))
        assert solver.info()
        np.testing.assert_allclose(solver.solve(b), np.linalg.solve(a, b), rtol=1e-10)


def test_asymmetry_from_rounding_keeps_the_symmetric_method():
    a = np.array([[1, 2], [2 + 2**-22, 1]])
    with pytest.warns(RuntimeWarning, match="not positive definite"):
        SparseSolver().compute(matrix_of(a, ti.f32))


@pytest.mark.parametrize("asymmetry", [1e-8, 1e-3, 2])
def test_conjugate_gradients_solve_the_matrix_that_was_given(asymmetry):
    a, b = laplacian(4) + asymmetry * sparse.eye(16, k=2), noise(16)
    x, converged = SparseCG(matrix_of(a), b, atol=1e-12).solve()
    assert converged
    np.testing.assert_allclose(a @ x, b, rtol=0, atol=1e-11)


@pytest.mark.parametrize(("tolerance", "dtype"), [(1e-4, np.float32), (1e-6, np.float64)])
def test_rounding_does_not_take_a_solution_past_the_tolerance(tolerance, dtype):
    a, b = laplacian(40), np.ones(1600)
    x, converged = SparseCG(matrix_of(a, ti.f32), b, max_iter=500, atol=tolerance).solve()
    assert converged
    assert x.dtype == dtype
    assert np.linalg.norm(b - a @ x) <= tolerance * np.linalg.norm(b)


def test_conjugate_gradients_recover_from_drift_and_stop_at_rounding():
    a, b = laplacian(20), noise(400)
    x, converged = SparseCG(matrix_of(a), b, 1e9 * noise(400, 1), 1000, 1e-13).solve()
    assert converged
    assert np.linalg.norm(b - a @ x) <= 1e-13 * np.linalg.norm(b)
    with pytest.warns(RuntimeWarning, match="did not converge"):
        assert not SparseCG(matrix_of(a), b, max_iter=10**12, atol=1e-18).solve()[1]


def test_a_result_that_its_type_cannot_hold_is_refused():
    large, solver = matrix_of([[1e30]], ti.f32), SparseSolver(ti.f32)
    solver.compute(matrix_of([[1e-50]]))
    for attempt in [
        lambda: solver.solve([1]),
        lambda: solver_for([[1e-200]], "LU").solve([1e200]),
        lambda: large @ large,
        lambda: large @ [1e30],
        lambda: large.__setitem__((0, 0), 1e39),
        lambda: matrix_of([[1e39]], ti.f32),
    ]:
        with pytest.raises(OverflowError, match="too large for ti.f"):
            attempt()
    assert large[0, 0] == np.float32(1e30)


@pytest.mark.parametrize("solver_type", TYPES)
def test_factors_follow_new_values_and_new_patterns(solver_type):
    solver, a, b = SparseSolver(ti.f64, solver_type), laplacian(5), noise(25)
    solver.analyze_pattern(matrix_of(sparse.eye(25)))
    for entries in (a, 3 * a, a @ a):
        matrix = matrix_of(entries)
        solver.factorize(matrix)
        matrix[0, 0] = 99
        np.testing.assert_allclose(solver.solve(b), spsolve(entries, b))


def test_threads_may_share_a_solver():
    solver, a, b = SparseSolver(ti.f64, "LU"), laplacian(20), noise(400)
    matrix = matrix_of(a)

    def work(_):
        solver.factorize(matrix)
        return solver.solve(b)

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(list(pool.map(work, range(16))), [spsolve(a, b)] * 16)


def test_right_sides_of_every_kind(arch):
    matrix = matrix_of(np.diag([2, 4]), ti.f32)
    solver = SparseSolver()
    solver.compute(matrix)
    field, array = ti.field(ti.f32, 2), ti.ndarray(ti.f32, 2)
    for b in (field, array):
        iterative = SparseCG(matrix, b)
        b.fill(1)
        direct, (iterated, converged) = solver.solve(b), iterative.solve()
        assert isinstance(direct, ti.Ndarray) == (b is array)
        assert isinstance(iterated, ti.Ndarray) == (b is array and arch == ti.cuda)
        assert converged
        assert np.asarray(direct).tolist() == np.asarray(iterated).tolist() == [0.5, 0.25]
    assert solver.solve([0, 0]).tolist() == [0, 0]
    assert np.isnan(solver.solve([np.nan, 1])[0])


def test_misuse_of_a_solver_is_explained():
    solver, identity = SparseSolver(), matrix_of(np.eye(3))
    for error, message, attempt in [
        (ti.TaichiRuntimeError, "factorize", lambda: solver.solve(np.ones(3))),
        (ValueError, "square", lambda: solver.compute(SparseMatrix(2, 3))),
        (TypeError, "SparseMatrix", lambda: solver.analyze_pattern(np.eye(3))),
        (ValueError, "solver_type", lambda: SparseSolver(solver_type="QR")),
        (ValueError, "ordering", lambda: SparseSolver(ordering="METIS")),
        (TypeError, "f16", lambda: SparseSolver(ti.f16)),
        (ValueError, r"\(3,\)", lambda: solver_for(np.eye(3), "LU").solve(np.ones(4))),
        (ValueError, "x0", lambda: SparseCG(identity, np.ones(3), np.ones(2))),
        (ValueError, "atol", lambda: SparseCG(identity, np.ones(3), atol=np.nan)),
    ]:
        with pytest.raises(error, match=message):
            attempt()
    assert not solver.info()


@pytest.mark.parametrize("size", [1, 1e-200, 1e200])
def test_conjugate_gradients_agree_with_scipy(size):
    a, b = laplacian(20), size * noise(400)
    x, converged = SparseCG(matrix_of(a), b, max_iter=200, atol=1e-12).solve()
    assert converged
    np.testing.assert_allclose(x, spsolve(a, b), atol=1e-9 * size)
    assert SparseCG(matrix_of(a), b, x, max_iter=0).solve()[1]


@pytest.mark.parametrize(
    ("a", "iterations"),
    [(laplacian(10), 3), (laplacian(10, closed=True), 2000), (np.zeros((100, 100)), 5)],
)
def test_conjugate_gradients_report_a_failure(a, iterations):
    with pytest.warns(RuntimeWarning, match="did not converge"):
        x, converged = SparseCG(matrix_of(a), 1 + noise(100), max_iter=iterations).solve()
    assert not converged
    assert np.isfinite(x).all()


@pytest.mark.large
@pytest.mark.init(default_fp=ti.f64)
def test_the_beam_comes_to_rest_where_beam_theory_says(monkeypatch):
    monkeypatch.setattr(beam, "DT", 10.0)
    simulation = beam.Simulation(96)
    simulation.gravity = ti.math.vec2(0, -0.1)
    for _ in range(4):
        simulation.advance()
    sag = (simulation.rest - simulation.position.to_numpy())[-1, 1]
    assert sag == pytest.approx(1.5 * 0.1 * beam.SLENDERNESS**2 / beam.YOUNG, rel=0.025)


def test_the_beam_s_first_step_solves_the_system_that_it_assembles():
    simulation = beam.Simulation(8)
    simulation.assemble(simulation.builder, simulation.momentum)
    expected = spsolve(simulation.builder.build().to_scipy(), simulation.momentum.to_numpy())
    simulation.advance()
    velocity = simulation.velocity.to_numpy()
    np.testing.assert_allclose(velocity[simulation.fixed :].ravel(), expected, atol=1e-6)
    # The wall is not yet felt at the tip.
    assert velocity[-1, 1] == pytest.approx(beam.GRAVITY.y * beam.DT, rel=0.1)
