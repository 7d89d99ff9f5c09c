"""Factors that pass through fields and arrays give a smooth function its true derivative."""

import random
from types import SimpleNamespace

import numpy as np
import pytest

import taichi_lite as ti

from ..support.gradients import differentiable
from ..support.matrix_functions import (
    FAMILIES,
    KERNEL,
    clamp,
    corotated,
    directions_for,
    eigen_logarithm,
    exact_slopes,
    hencky,
    logarithm,
    matrix_fields,
    product,
    rebuild,
    snow,
    stress_after_plasticity,
)

each_size = pytest.mark.parametrize("n", [2, 3])
each_mode = pytest.mark.parametrize("mode", ["reverse", "forward"])
Array = ti.types.ndarray()


def with_factors(*factors):
    """Stands for `KERNEL` in a function whose factors are at hand."""
    return SimpleNamespace(
        **vars(KERNEL) | {"svd": lambda _: factors, "sym_eig": lambda _: factors}
    )


def slope_errors(mode, run, x, y, points, slopes):
    """For each matrix, as a fraction of its largest slope."""
    directions, weights = directions_for(points), directions_for(points, seed=1)
    size = np.abs(slopes).max(axis=(1, 2))
    x.from_numpy(points)
    y.fill(0)
    if mode == "forward":
        with ti.ad.FwdMode(y, x, seed=directions):
            run()
        return np.abs(y.dual.to_numpy() - slopes).max(axis=(1, 2)) / size
    x.grad.fill(0)
    y.grad.from_numpy(weights)
    with ti.ad.Tape():
        run()
    return np.abs((x.grad.to_numpy() * directions - slopes * weights).sum(axis=(1, 2))) / size


def check(run, x, y, function, family="near_rest"):
    points, slopes = FAMILIES[family](x.n), exact_slopes(function, family, x.n)
    x.from_numpy(points)
    y.fill(0)
    run()
    values = y.to_numpy()
    for mode in ("reverse", "forward"):
        tolerance = 2e-3 if (mode, x.dtype) == ("forward", ti.f32) else 5e-5
        np.testing.assert_array_less(slope_errors(mode, run, x, y, points, slopes), tolerance)
        np.testing.assert_allclose(y.to_numpy(), values, rtol=1e-5, atol=2e-5 * abs(values).max())


def factor_fields(n, dt=ti.f32, family="near_rest"):
    """The input, the output, and U, S and V, which have no gradients of their own."""
    points = FAMILIES[family](n)
    factors = [ti.Matrix.field(n, n, dt, len(points)) for _ in range(3)]
    return *matrix_fields(2, points, dt), *factors


@ti.kernel
def factorise(x: ti.template(), u: ti.template(), s: ti.template(), v: ti.template()):
    for i in x:
        u[i], s[i], v[i] = ti.svd(x[i])


@ti.kernel
def apply(
    function: ti.template(),
    x: ti.template(),
    y: ti.template(),
    u: ti.template(),
    s: ti.template(),
    v: ti.template(),
):
    for i in y:
        y[i] = function(with_factors(u[i], s[i], v[i]), x[i])


@each_size
@pytest.mark.parametrize(
    ("function", "family", "dt"),
    [
        (hencky, "near_rest", ti.f32),
        (logarithm, "inverted", ti.f64),
        (corotated, "near_rest", ti.f32),
        (product, "scaled", ti.f32),
    ],
)
def test_two_kernels(function, family, dt, n, init):
    init(default_fp=dt)
    x, y, *factors = factor_fields(n, dt, family)

    def run():
        factorise(x, *factors)
        apply(function, x, y, *factors)

    check(run, x, y, function, family)


@ti.kernel
def shuffle(source: ti.template(), target: ti.template(), shift: int):
    for i in source:
        target[(i + shift) % source.shape[0]] = 2 * source[i].transpose()


@ti.kernel
def unshuffle(source: ti.template(), target: ti.template(), shift: int):
    for i in target:
        target[i] = source[(i + shift) % source.shape[0]].transpose() / 2


@ti.kernel
def swap_with_array(field: ti.template(), array: Array):
    for i in field:
        field[i], array[i] = array[i], field[i]


def random_detour(rng, factor):
    """A function that takes a factor through other memory, and brings it back unchanged."""
    spare = ti.Matrix.field(factor.n, factor.n, factor.dtype, factor.shape)
    array = ti.Matrix.ndarray(factor.n, factor.n, factor.dtype, factor.shape)
    shift = rng.randrange(5)
    return rng.choice(
        [
            lambda: (shuffle(factor, spare, shift), unshuffle(spare, factor, shift)),
            lambda: (spare.copy_from(factor), factor.fill(0), factor.copy_from(spare)),
            lambda: (swap_with_array(factor, array), swap_with_array(factor, array)),
        ]
    )


@pytest.mark.parametrize("seed", range(8))
def test_random_routes_between_kernels(seed, init):
    rng = random.Random(seed)
    init(default_fp=(dt := rng.choice([ti.f32, ti.f64])))
    function = rng.choice([hencky, logarithm, corotated, snow])
    x, y, *factors = factor_fields(rng.choice([2, 2, 3]), dt)
    detours = [random_detour(rng, rng.choice(factors)) for _ in range(3)]

    def run():
        factorise(x, *factors)
        for detour in detours:
            detour()
        apply(function, x, y, *factors)

    check(run, x, y, function)


@each_size
@pytest.mark.parametrize("loops", ["one kernel", "two kernels"])
def test_eigenvectors_of_a_computed_matrix(loops, n):
    x, y, q, _, _ = factor_fields(n)
    values = ti.Vector.field(n, float, x.shape)

    @ti.func
    def decompose():
        for i in x:
            values[i], q[i] = ti.sym_eig(x[i] @ x[i].transpose())

    @ti.func
    def add_up():
        for i in x:
            for d in ti.static(range(n)):
                y[i] += ti.log(values[i][d]) * q[i][:, d].outer_product(q[i][:, d])

    @ti.kernel
    def launch(steps: ti.template()):
        for step in ti.static(steps):
            step()

    def run():
        for steps in [(decompose, add_up)] if loops == "one kernel" else [(decompose,), (add_up,)]:
            launch(steps)

    check(run, x, y, eigen_logarithm)


@each_size
@pytest.mark.parametrize("place", ["in place", "by atomics", "in another field"])
def test_values_that_a_kernel_between_clamps(place, n):
    x, y, u, s, v = factor_fields(n)
    clamped = ti.Matrix.field(n, n, float, x.shape) if place == "in another field" else s

    @ti.kernel
    def project():
        for i in s:
            for d in range(n):
                if ti.static(place == "by atomics"):
                    s[i][d, d] *= 2
                    ti.atomic_max(s[i][d, d], 2 * 0.975)
                    ti.atomic_min(s[i][d, d], 2 * 1.0045)
                    s[i][d, d] -= s[i][d, d] / 2
                else:
                    clamped[i][d, d] = clamp(KERNEL, s[i][d, d])

    def run():
        factorise(x, u, s, v)
        project()
        apply(product, x, y, u, clamped, v)

    check(run, x, y, snow)


@each_size
def test_fields_that_are_stepped_in_place(n):
    x, y, u, s, v = factor_fields(n)
    state = ti.Matrix.field(n, n, float, x.shape)

    @ti.kernel
    def relax():
        for i in x:
            values = [(s[i][d, d] + clamp(KERNEL, s[i][d, d])) / 2 for d in ti.static(range(n))]
            state[i] = rebuild(KERNEL, u[i], values, v[i])

    @ti.kernel
    def add_stress():
        for i in x:
            y[i] = hencky(with_factors(u[i], s[i], v[i]), x[i]) + v[i] @ s[i] @ v[i].transpose()

    def run():
        state.copy_from(x)
        for step in (relax, add_stress):
            factorise(state, u, s, v)
            step()

    check(run, x, y, stress_after_plasticity)


@each_size
def test_ndarrays_that_pack_the_factors(n):
    count = len(FAMILIES["near_rest"](n))
    matrix = ti.types.matrix(n, n, float)
    x, y = (ti.ndarray(matrix, count, needs_grad=True, needs_dual=True) for _ in range(2))
    first, second = (ti.ndarray(matrix, (count, 3)) for _ in range(2))

    @ti.kernel
    def decompose(x: Array, factors: Array):
        for i in x:
            factors[i, 0], factors[i, 1], factors[i, 2] = ti.svd(x[i])

    @ti.kernel
    def project(given: Array, made: Array):
        for i, k in given:
            made[i, k] = given[i, k]
            if k == 1:
                for d in ti.static(range(n)):
                    made[i, k][d, d] = clamp(KERNEL, given[i, k][d, d])

    @ti.kernel
    def compose(factors: Array, y: Array):
        for i in y:
            y[i] = factors[i, 0] @ factors[i, 1] @ factors[i, 2].transpose()

    def run():
        decompose(x, first)
        project(first, second)
        compose(second, y)

    check(run, x, y, snow)


def test_members_of_a_struct_with_an_offset_and_an_axis_for_time():
    x, y, *_ = factor_fields(2)
    matrix = ti.types.matrix(2, 2, float)
    factors = ti.Struct.field(dict.fromkeys("usv", matrix), (2, x.shape[0]), offset=(-3, 0))

    @ti.kernel
    def decompose(t: int, scale: float):
        for i in x:
            factors[t, i].u, factors[t, i].s, factors[t, i].v = ti.svd(scale * x[i])

    @ti.kernel
    def compose(t: int):
        for i in x:
            each = factors[t, i]
            y[i] = hencky(with_factors(each.u, each.s, each.v), x[i])

    def run():
        decompose(-3, 1)
        decompose(-2, 2)
        compose(-3)

    check(run, x, y, hencky)


def test_stored_values_with_vectors_that_are_computed_again():
    x, y, _, s, _ = factor_fields(2)

    @ti.kernel
    def compose():
        for i in x:
            s[i] = ti.svd(x[i])[1]
        for i in x:
            u, _, v = ti.svd(x[i])
            y[i] = hencky(with_factors(u, s[i], v), x[i])

    check(compose, x, y, hencky)


def test_factors_that_python_copies():
    x, y, *factors = factor_fields(2)
    copies = factor_fields(2)[2:]

    def run():
        factorise(x, *factors)
        for copy, factor in zip(copies, factors, strict=True):
            copy.copy_from(factor)
            factor.fill(0)
        apply(hencky, x, y, *copies)

    check(run, x, y, hencky)


SHEAR = np.array([[0, 1], [1, 0]])


def shear_slope(mode, run, x, y, point):
    """That of y[0][0, 1] along `SHEAR`."""
    x.from_numpy(np.array([point]))
    if mode == "forward":
        with ti.ad.FwdMode(y, x, seed=SHEAR):
            run()
        return y.dual[0][0, 1]
    x.grad.fill(0)
    y.grad.from_numpy(np.array([[[0, 1], [0, 0]]]))
    with ti.ad.Tape():
        run()
    return np.sum(x.grad.to_numpy() * SHEAR)


def single_matrices():
    return [differentiable(1, ti.types.matrix(2, 2, float)) for _ in range(5)]


@each_mode
@pytest.mark.parametrize("writer", ["element", "fill", "from_numpy", "kernel"])
def test_a_constant_that_replaces_a_factor_has_no_derivative(writer, mode):
    x, y, u, s, v = single_matrices()

    @ti.kernel
    def reset():
        s[0] = ti.Matrix.identity(float, 2)

    def run():
        factorise(x, u, s, v)
        if writer == "element":
            s[0] = np.eye(2)
        elif writer == "fill":
            s.fill(ti.Matrix(np.eye(2)))
        elif writer == "from_numpy":
            s.from_numpy(np.eye(2)[None])
        else:
            reset()
        apply(product, x, y, u, s, v)

    assert shear_slope(mode, run, x, y, np.eye(2)) == pytest.approx(0, abs=1e-6)


@each_mode
def test_factors_that_an_unrecorded_kernel_replaces(mode):
    x, y, u, s, v = single_matrices()

    @ti.kernel
    def double():
        s[0] *= 2

    @ti.kernel
    def compose():
        y[0] = u[0] @ ti.Matrix([[s[0][0, 0], 0], [0, s[0][1, 1]]]) @ v[0].transpose()

    def run():
        factorise(x, u, s, v)
        ti.ad.no_grad(double)()
        compose()

    assert shear_slope(mode, run, x, y, np.diag([2, 1])) == pytest.approx(2)


@pytest.mark.parametrize(
    ("mode", "detour"),
    [
        *((mode, way) for mode in ("reverse", "forward") for way in ("python", "numpy", "atomic")),
        ("reverse", "hand-written"),
    ],
)
def test_values_that_cannot_be_followed_are_refused_only_where_they_are_equal(mode, detour):
    x, y, u, s, v = single_matrices()

    @ti.kernel
    def add_nothing():
        for k in range(4):
            s[0] += 0 * k

    @ti.ad.grad_replaced
    def keep():
        copy_in_place()

    @ti.ad.grad_for(keep)
    def keep_grad():
        pass

    @ti.kernel
    def copy_in_place():
        s[0] = s[0] * 1.0 + 0.0

    @ti.kernel
    def compose():
        strain = ti.Matrix([[ti.log(s[0][0, 0]), 0], [0, ti.log(s[0][1, 1])]])
        y[0] = u[0] @ strain @ v[0].transpose()

    def run():
        factorise(x, u, s, v)
        if detour == "python":
            s[0][0, 0] = max(s[0][0, 0], 0.5)
        elif detour == "numpy":
            s.from_numpy(s.to_numpy())
        else:
            (add_nothing if detour == "atomic" else keep)()
        compose()

    assert shear_slope(mode, run, x, y, np.diag([2, 1])) == pytest.approx(np.log(2))
    with pytest.raises(ti.TaichiRuntimeError, match="at equal singular values") as raised:
        shear_slope(mode, run, x, y, np.eye(2))
    assert "y[0] = u[0] @ strain" in str(raised.value)


@each_mode
def test_stored_outer_products_are_refused_only_at_equal_values(mode):
    x, y, first, second, _ = single_matrices()
    values = ti.Vector.field(2, float, 1)

    @ti.kernel
    def logarithm_by_projections():
        for i in x:
            values[i], q = ti.sym_eig(x[i])
            first[i], second[i] = q[:, 0].outer_product(q[:, 0]), q[:, 1].outer_product(q[:, 1])
        for i in x:
            y[i] = ti.log(values[i][0]) * first[i] + ti.log(values[i][1]) * second[i]

    slope = shear_slope(mode, logarithm_by_projections, x, y, np.diag([2, 1]))
    assert slope == pytest.approx(np.log(2))
    with pytest.raises(ti.TaichiRuntimeError, match=r"'first', 'second' are products of vectors"):
        shear_slope(mode, logarithm_by_projections, x, y, np.eye(2))


@pytest.mark.parametrize("way", ["frame", "python", "no_grad", "replaced svd", "replaced use"])
def test_other_routes_are_refused_only_at_equal_values(way):
    x, y, u, s, v, framed = matrix_fields(6, np.zeros((1, 2, 2)), ti.f32)

    @ti.kernel
    def into_frame():
        framed[0] = u[0].transpose() @ ti.Matrix([[0.5, 1.0], [1.0, 0.5]]) @ v[0]

    @ti.kernel
    def contract():
        y[0] = ti.Matrix.one(float, 2, 2) * (framed[0] * s[0]).trace() / 2

    @ti.kernel
    def shift():
        s[0][0, 0] += 0.0

    def call(is_replaced, kernel, *args):
        replaced = ti.ad.grad_replaced(kernel)
        ti.ad.grad_for(replaced)(kernel.grad)
        (replaced if is_replaced else kernel)(*args)

    def run():
        call(way == "replaced svd", factorise, x, u, s, v)
        if way == "no_grad":
            ti.ad.no_grad(shift)()
        if way == "python":
            y[0] = u[0] @ s[0] @ v[0].transpose()
        elif way == "frame":
            into_frame()
            contract()
        else:
            call(way == "replaced use", apply, product, x, y, u, s, v)

    assert shear_slope("reverse", run, x, y, np.diag([2, 1])) == pytest.approx(1, rel=1e-3)
    with pytest.raises(ti.TaichiRuntimeError, match="at equal singular values"):
        shear_slope("reverse", run, x, y, np.eye(2))


@each_mode
def test_a_picture_of_the_factors_in_an_array_with_no_derivative(mode):
    x, y, u, s, v = single_matrices()
    picture = np.zeros(1, np.float32)

    @ti.kernel
    def draw(picture: Array):
        picture[0] = s[0][0, 0]

    def run():
        factorise(x, u, s, v)
        draw(picture)
        apply(hencky, x, y, u, s, v)

    assert shear_slope(mode, run, x, y, np.eye(2)) == pytest.approx(2, rel=1e-3)
    assert picture[0] == 1


@each_mode
def test_python_may_look_at_the_factors(mode):
    x, y, u, s, v = single_matrices()

    def run():
        factorise(x, u, s, v)
        assert s[0][0, 0] == s.to_numpy()[0, 1, 1] == 1
        x[0] = x[0] * 1  # which has nothing to do with them
        apply(hencky, x, y, u, s, v)

    assert shear_slope(mode, run, x, y, np.eye(2)) == pytest.approx(2, rel=1e-3)


@pytest.mark.init(default_fp=ti.f64, debug=True)
def test_a_tape_that_validates_and_checks_itself():
    x, _, u, s, v = single_matrices()
    loss = differentiable(())
    x.from_numpy(np.eye(2)[None])

    @ti.kernel
    def shear_stress(scale: float) -> float:
        return scale * hencky(with_factors(u[0], s[0], v[0]), x[0])[0, 1]

    with ti.ad.Tape(loss, validation=True, grad_check=[x]):
        factorise(x, u, s, v)
        loss[None] = shear_stress(3)
    assert x.grad.to_numpy()[0] == pytest.approx(3 * SHEAR, abs=1e-6)


def test_a_kernel_that_stores_only_functions_of_the_matrix_runs_as_it_is():
    x, y, *_ = factor_fields(2)
    volume, loss = ti.field(float, x.shape), differentiable(())

    @ti.kernel
    def step():
        for i in x:
            u, s, v = ti.svd(x[i])
            y[i] = snow(with_factors(u, s, v), x[i])
            volume[i] = s[0, 0] * s[1, 1]
            for d in ti.static(range(2)):
                loss[None] += s[d, d] ** 2

    with ti.ad.Tape(loss) as tape:
        step()
        assert not tape._recording.factors.holdings
