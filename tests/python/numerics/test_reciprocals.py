"""The quotients of long sums become products, which changes only their last digits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taichi_lite as ti

from ..support.math_errors import exact, ulp_errors
from ..support.quotients import PULLS, QUOTIENTS, apply, operands, terms

pytestmark = pytest.mark.backend("cpu")

Array = ti.types.ndarray()
ROOT, SHARED = "through a refined estimate", "through one shared reciprocal"


def start(init, **options):
    init(**options)
    try:
        terms(np.ones(1), np.ones(1), np.ones(1), 1, QUOTIENTS["rsqrt"][0])
    except RuntimeError as error:
        if "cannot run" not in str(error):
            raise
        pytest.skip(str(error))


def assert_only_rounded(fast, written, expected, limit):
    same = (fast == written) & (np.signbit(fast) == np.signbit(written))
    changed = ~(same | np.isnan(fast) & np.isnan(written))
    assert np.isfinite(fast[changed]).all() and np.isfinite(written[changed]).all()
    assert ulp_errors(fast[changed], expected[changed]).max(initial=0) <= limit


@pytest.mark.parametrize(
    "dtype, target, lanes",
    [
        (np.float32, "x86-64-v3", 16),
        (np.float32, "x86-64-v4", 16),
        (np.float64, "x86-64-v4", 16),
    ],
)
@pytest.mark.parametrize("name", QUOTIENTS)
def test_an_estimated_root_changes_only_the_last_digits(init, name, dtype, target, lanes):
    term, power = QUOTIENTS[name]
    a, x = operands(dtype)
    start(init, cpu_target=target, cpu_lanes=lanes, fast_math=False)
    written = apply(term, a, x)
    assert ROOT not in str(ti.inspect(terms, a, x, written, 1, term))
    init(cpu_target=target, cpu_lanes=lanes)
    assert ROOT in str(ti.inspect(terms, a, x, written, 1, term))
    expected = exact(lambda a, x: a * x**power, a, x)
    assert_only_rounded(apply(term, a, x), written, expected, 4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("target", ["x86-64", "native"])
def test_a_shared_reciprocal_changes_only_the_last_digits(init, dtype, target):
    @ti.kernel
    def run(a: Array, x: Array, out: Array, trips: int):
        for i in x:
            total = ti.Vector([out[0, i], out[1, i]])
            for k in range(trips):
                total += ti.Vector([a[i + k], 1]) / x[i + k]
            out[0, i], out[1, i] = total

    init(cpu_target=target, cpu_lanes=8)
    a, x = operands(dtype)
    out = np.full((2, len(x)), -0.0, dtype)
    assert SHARED in str(ti.inspect(run, a, x, out, 1))
    run(a, x, out, 1)
    for row, numerator in zip(out, (a, np.ones_like(a)), strict=True):
        with np.errstate(all="ignore"):
            assert_only_rounded(row, numerator / x, exact(np.divide, numerator, x), 2)


@pytest.mark.parametrize("divisor", [3.0, 0.0, 1e-42, 3e38, np.inf])
def test_a_divisor_that_all_lanes_share(init, divisor):
    @ti.kernel
    def run(a: Array, divisor: float, out: Array):
        for i in out:
            total = 0.0
            for k in range(a.shape[0]):
                total += a[k, i] / divisor
            out[i] = total

    init(cpu_lanes=8)
    scale = divisor if 0 < divisor < np.inf else 1
    a = (np.random.default_rng(0).uniform(0.5, 1, (20, 37)) * scale).astype(np.float32)
    out = np.zeros(37, np.float32)
    assert SHARED in str(ti.inspect(run, a, divisor, out))
    run(a, divisor, out)
    with np.errstate(all="ignore"):
        assert_allclose(out, (a / np.float32(divisor)).sum(0), rtol=1e-6)


@pytest.mark.parametrize("lanes", [2, 4, 8, 32])
@pytest.mark.parametrize("dtype", [ti.f32, ti.f64])
@pytest.mark.parametrize("name", PULLS)
def test_gravity_with_each_body_left_out_of_its_own_sum(init, name, dtype, lanes):
    init(cpu_lanes=lanes, default_fp=dtype)
    position, force = (ti.Vector.field(3, dtype, 45) for _ in range(2))

    @ti.kernel
    def run():
        for i in position:
            for j in range(45):
                if i != j:
                    force[i] -= PULLS[name](position[i] - position[j])

    position.from_numpy(np.random.default_rng(0).random((45, 3)))
    run()
    d = position.to_numpy().astype(float) - position.to_numpy()[:, None]
    pulls = d / (np.linalg.norm(d, axis=2) + np.eye(45))[..., None] ** 3
    assert_allclose(force.to_numpy(), pulls.sum(1), atol=2e-4 if dtype == ti.f32 else 1e-12)


@pytest.mark.parametrize("use", [ti.floor, lambda q: q - 1, lambda q: q < 1])
def test_a_quotient_that_decides_something_stays_exact(init, use):
    init(cpu_lanes=8)
    a = np.arange(1, 500, dtype=np.float32)
    assert_array_equal(apply(lambda a, x: use(a / ti.sqrt(x)), a, a * a), use(np.ones_like(a)))
