"""The statistics of `ti.random`, and its independence of the schedule. Bounds are 5 sigma."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti


def draws(dtype, rows, columns, draw=ti.random):
    """Each row comes from one iteration of a parallel loop."""
    out = ti.field(dtype, shape=(rows, columns))

    @ti.kernel
    def fill():
        for i in range(rows):
            for j in range(columns):
                out[i, j] = draw(dtype)

    fill()
    return out.to_numpy()


def assert_uniform(cells, count):
    observed = np.bincount(cells.ravel(), minlength=count)
    expected = cells.size / count
    chi_square = ((observed - expected) ** 2).sum() / expected
    assert abs(chi_square - (count - 1)) < 5 * np.sqrt(2 * (count - 1))


@pytest.mark.parametrize("dtype", [ti.f16, ti.bf16, ti.f32, ti.f64])
def test_floats_are_uniform_below_one(dtype):
    x = draws(dtype, 500, 200).astype(np.float64)
    assert x.min() >= 0
    assert x.max() < 1
    assert_uniform((x * 128).astype(int), 128)


def test_f64_uses_all_its_digits():
    assert_uniform((draws(ti.f64, 500, 200) * 2.0**53).astype(np.int64) % 256, 256)


@pytest.mark.parametrize("dtype", [ti.u8, ti.i32, ti.u64])
def test_every_bit_of_an_integer_is_fair(dtype):
    x = draws(dtype, 300, 100).reshape(-1, 1)
    share = np.unpackbits(x.view(np.uint8), axis=1).mean(axis=0)
    assert np.abs(share - 0.5).max() < 5 * 0.5 / np.sqrt(len(x))


@pytest.mark.parametrize("shape", [(1, 3 * 2**17), (3 * 2**17, 1), (3 * 2**8, 3 * 2**8)])
def test_neighbouring_draws_and_iterations_are_independent(shape):
    words = draws(ti.u32, *shape)
    for order in "CF":
        triples = words.ravel(order).reshape(-1, 3)
        for shift in (0, 14, 28):
            assert_uniform(((triples >> shift) & 15) @ [1, 16, 256], 4096)


def test_loops_launches_and_serial_code_never_repeat_each_other():
    out = ti.field(ti.u64, shape=(4, 50, 3))

    @ti.kernel
    def fill():
        for part in ti.static(range(2)):
            for i, j in ti.ndrange(50, 3):
                out[part, i, j] = ti.random(ti.u64)
            ti.loop_config(serialize=True)
            for i, j in ti.ndrange(50, 3):
                out[part + 2, i, j] = ti.random(ti.u64)

    fill()
    first = out.to_numpy()
    fill()
    assert len(np.unique([first, out.to_numpy()])) == 2 * first.size


def test_a_seed_gives_the_same_numbers_on_any_schedule(schedule, init):
    def divergent(**options):
        init(**options)
        out = ti.field(ti.u32, shape=(37, 301))

        @ti.kernel
        def fill():
            for i, j in out:
                while ti.random() < 0.6:
                    out[i, j] ^= ti.random(ti.u32)

        fill()
        return out.to_numpy()

    reference = divergent(random_seed=5, cpu_lanes=1, cpu_max_num_threads=1)
    assert_array_equal(divergent(random_seed=5), reference)
    assert (divergent(random_seed=6) != reference).mean() > 0.5


def test_randn_is_standard_normal():
    x = draws(ti.f32, 1000, 200, ti.randn).astype(np.float64)
    for power, mean, variance in ((1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)):
        assert abs((x**power).mean() - mean) < 5 * np.sqrt(variance / x.size)
