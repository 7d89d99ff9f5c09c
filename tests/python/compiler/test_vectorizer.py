"""Divergent control flow and every kind of memory access, at each SIMD width."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..conftest import selected_arch
from ..support.fuzzing.memory import guarded_copy

Array = ti.types.ndarray()
LENGTHS = [0, 1, 7, 8, 9, 31, 64, 101]
WIDTHS = {
    "one_lane": {"cpu_lanes": 1},
    "sse2": {"cpu_lanes": 4, "cpu_target": "x86-64"},
    "eight": {"cpu_lanes": 8},
    "sixteen": {"cpu_lanes": 16},
}


# Lanes are a choice of the CPU backend, so any other runs the body once.
@pytest.fixture(params=WIDTHS if selected_arch() == ti.cpu else ["one_lane"])
def width(request, init):
    init(**WIDTHS[request.param])


def check_function(function):
    """The kernel's version of a function of one integer against Python's own run of it."""
    compiled = ti.func(function)

    @ti.kernel
    def run(out: Array):
        for i in out:
            out[i] = compiled(i)

    for length in LENGTHS:
        out = guarded_copy(np.zeros(length, np.int32), at_end=True)
        run(out)
        assert out.tolist() == [function(i) for i in range(length)]


def collatz_steps(i):
    n, steps = i + 1, 0
    while n != 1:
        if n % 2 == 0:
            n //= 2
        else:
            n = 3 * n + 1
        steps += 1
    return steps


def break_and_continue(i):
    total = 0
    for a in range(i % 7):
        if (a + i) % 3 == 0:
            continue
        for b in range(a, 9):
            if a * b > i:
                if b % 2 == 0:
                    break
                total += 100
                continue
            total += b
        if total > 150:
            break
        total += 1
    return total


def return_from_nested_loops(i):
    for a in range(2, 12):
        for b in range(a, 12):
            if a * b == i:
                return 100 * a + b
    if i % 2 == 0:
        return -1
    return -2


def counter_after_a_divergent_exit(i):
    k, doubled = 0, 1
    while k < 6:
        if doubled > i:
            break
        k += 1
        doubled *= 2
    return 1000 * k + doubled


@pytest.mark.parametrize(
    "function",
    [collatz_steps, break_and_continue, return_from_nested_loops, counter_after_a_divergent_exit],
)
def test_control_flow_matches_python(width, function):
    check_function(function)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
@pytest.mark.parametrize("size", [1, 2, 3, 4, 9])
def test_vector_elements_under_a_mask_stay_inside_their_arrays(width, dtype, size):
    Vectors = ti.types.ndarray(
        ndim=2 if size == 1 else 1,
        dtype=None
        if size == 1
        else ti.types.vector(size, getattr(ti, dtype[0] + str(8 * np.dtype(dtype).itemsize))),
    )

    @ti.func
    def at(i):
        return (i, 0) if ti.static(size == 1) else i

    @ti.kernel
    def run(source: Vectors, index: Array, shifted: Vectors, gathered: Vectors, turned: Vectors):
        for i in index:
            if i > 0:
                shifted[at(i - 1)] = source[at(i)]
            if index[i] >= 0:
                gathered[at(i)] = source[at(index[i])]
            turned[at(index.shape[0] - 1 - i)] = source[at(i)]

    rng = np.random.default_rng(3)
    for length in LENGTHS:
        source = rng.integers(1, 99, (length, size)).astype(dtype)
        index = np.where(rng.random(length) < 0.3, -(2**27), rng.permutation(length))
        for at_end in (False, True):
            outputs = [guarded_copy(np.zeros_like(source), at_end) for _ in range(3)]
            run(guarded_copy(source, at_end), index, *outputs)
            assert_array_equal(outputs[0][:-1], source[1:])
            assert_array_equal(outputs[1], source[np.maximum(index, 0)] * (index >= 0)[:, None])
            assert_array_equal(outputs[2], source[::-1])


def test_borders_clamps_and_wrap_around(width):
    @ti.kernel
    def run(u: Array, inside: Array, clamped: Array, wrapped: Array):
        n, m = u.shape
        for i, j in u:
            if 0 < i < n - 1 and 1 < j <= m - 3:
                inside[i, j] = u[i - 1, j - 2] + u[i + 1, j + 2]
            clamped[i, j] = u[i, max(j - 1, 0)] - u[i, min(j + 2, m - 1)]
            wrapped[i, j] = u[i, (j + 1) % m] - u[i, (j - 3) % m]

    for m in LENGTHS[1:]:
        u = np.random.default_rng(m).integers(0, 1000, (4, m), np.int32)
        inside, clamped, wrapped = (np.zeros_like(u) for _ in range(3))
        run(guarded_copy(u, at_end=m % 2 == 0), inside, clamped, wrapped)
        j = np.arange(m)
        want = np.zeros_like(u)
        want[1:-1, 2:-2] = u[:-2, :-4] + u[2:, 4:]
        assert_array_equal(inside, want)
        assert_array_equal(clamped, u[:, np.maximum(j - 1, 0)] - u[:, np.minimum(j + 2, m - 1)])
        assert_array_equal(wrapped, np.roll(u, -1, 1) - np.roll(u, 3, 1))


@pytest.mark.parametrize(
    ("shape", "order"),
    [((37, 3), "ij"), ((37, 2, 3), "ijk"), ((37, 21), "ji"), ((19, 3, 20), "kij"), ((3, 18), "ji")],
)
def test_every_index_is_visited_once_whatever_the_layout(width, shape, order):
    x = ti.field(ti.i32, shape, order=order, offset=[-1] * len(shape))
    totals = ti.field(ti.i32, 5)
    values = np.random.default_rng(0).integers(0, 99, shape, np.int32)
    x.from_numpy(values)

    @ti.kernel
    def run():
        for index in ti.grouped(x):
            if x[index] % 7 == 0:
                continue
            totals[x[index] % 5] += 1
            x[index] += 100 * index[0] + index[len(shape) - 1]

    run()
    kept, index = values % 7 != 0, np.indices(shape) - 1
    assert_array_equal(x.to_numpy(), values + kept * (100 * index[0] + index[-1]))
    assert_array_equal(totals.to_numpy(), np.bincount(values[kept] % 5))


def test_a_border_test_that_wraps_around_is_still_exact(width):
    @ti.kernel
    def run(out: Array, shift: int, limit: int):
        for i in out:
            out[i] = i + shift < limit

    out = np.zeros(100, np.int32)
    run(out, 2**31 - 50, 2**31 - 20)
    assert out.tolist() == [1] * 30 + [0] * 20 + [1] * 50


def test_an_iteration_reads_back_what_it_wrote(width):
    v = ti.Vector.field(3, ti.i32, shape=37)

    @ti.kernel
    def run(out: Array):
        for i in v:
            v[i][0] = i
            before = v[i][1]
            v[i][2] = 5
            v[i][1] = v[i][0] + 1
            v[i][i % 3] += 100
            out[i] = before + v[i].sum()

    out = np.zeros(37, np.int32)
    run(out)
    assert_array_equal(out, 2 * np.arange(37) + 106)


def test_each_lane_has_its_own_local_array(width):
    @ti.kernel
    def run(out: Array):
        for i in out:
            counts = ti.Vector.zero(ti.i32, 40)
            for k in range(i):
                counts[k * k % 40] += k
            out[i] = counts[i % 40] + counts[1]

    out = np.zeros(60, np.int32)
    run(out)
    sums = [np.bincount(np.arange(i) ** 2 % 40, np.arange(i), 40) for i in range(60)]
    assert out.tolist() == [row[i % 40] + row[1] for i, row in enumerate(sums)]


def test_inactive_lanes_do_not_fail_checks(init):
    init(debug=True, cpu_lanes=8)

    @ti.kernel
    def run(values: Array, out: Array):
        for i in out:
            if i < values.shape[0] and values[i] != 0:
                assert values[i] != 0
                out[i] = 60 // values[i]

    out = np.zeros(21, np.int32)
    run(np.array([1, 0, 3, 0, -7], np.int32), out)
    assert out.tolist() == [60, 0, 20, 0, -9] + [0] * 16


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32", "int64", "uint64"])
def test_division_of_extreme_integers(width, dtype):
    limits = np.iinfo(dtype)
    values = np.array(
        [0, 1, 2, 3, 7, limits.max, limits.max - 1, limits.min, limits.min + 1], dtype
    )
    a, b = (grid.ravel() for grid in np.meshgrid(*[np.concatenate([values, -values])] * 2))

    @ti.kernel
    def run(a: Array, b: Array, quotient: Array, rest: Array):
        for i in a:
            quotient[i] = a[i] // b[i]
            rest[i] = a[i] % b[i]

    quotient, rest = np.empty_like(a), np.empty_like(a)
    run(a, b, quotient, rest)
    with np.errstate(all="ignore"):
        assert_array_equal([quotient, rest], np.divmod(a, b))


def test_half_conversions_round_once_to_nearest_even(width):
    halves = np.arange(0, 2**16, 3, np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)]
    with np.errstate(over="ignore"):
        ties = (halves.astype(np.float64) + np.nextafter(halves, np.float16(np.inf))) / 2
        exact = np.concatenate([ties, ties * (1 + 1e-12), ties * (1 - 1e-12), [np.nan, 1e300]])
        want = exact.astype(np.float16)

    @ti.kernel
    def run(exact: Array, rounded: Array, widened: Array):
        for i in exact:
            rounded[i] = ti.cast(exact[i], ti.f16)
            widened[i] = rounded[i]

    rounded, widened = np.empty_like(want), np.empty_like(exact)
    run(exact, rounded, widened)
    assert_array_equal(rounded, want)
    assert_array_equal(widened, want)


@pytest.mark.backend("cpu")
def test_lanes_are_chosen_for_each_loop(init):
    init(cpu_target="x86-64-v3")
    x, index = ti.field(ti.f32, shape=4096), ti.field(ti.i32, shape=4096)

    @ti.kernel
    def run():
        for i in x:
            x[i] = ti.sin(x[i]) * ti.exp(x[i]) + ti.log(x[i])
        for i in x:
            while x[i] < 100:
                x[i] = x[i] * x[i] + 1
        for i in x:
            x[index[i]] += 1
        for i in x:
            x[ti.atomic_add(index[index[i]], 1)] = 1
        for i in x:
            print(x[i])

    assert [loop.lanes for loop in ti.inspect(run).loops] == [8, 16, 8, 1, 1]


@pytest.mark.backend("cpu")
def test_a_very_short_body_takes_two_registers_only_on_long_rows(init):
    init(cpu_target="x86-64-v3")
    long, short = ti.field(ti.f32, shape=(4, 256)), ti.field(ti.f32, shape=(256, 24))

    @ti.kernel
    def run(line: ti.types.ndarray(), rows: ti.types.ndarray()):
        for i, j in long:
            long[i, j] += i
        for i in line:
            line[i] *= 2
        for i, j in short:
            short[i, j] += i
        for i, j in rows:
            rows[i, j] += i

    report = ti.inspect(run, np.zeros(8, np.float32), np.zeros((8, 8), np.float32))
    assert [loop.lanes for loop in report.loops] == [16, 16, 8, 8]


@pytest.mark.backend("cpu")
def test_avx512_code_uses_its_masks_and_full_registers(init):
    init(cpu_target="x86-64-v4")

    @ti.kernel
    def run(source: Array, out: Array):
        for i in source:
            if source[i] > 0:
                out[i] = ti.u8(ti.log(source[i]))

    assembly = ti.inspect(run, np.ones(9, np.float32), np.ones(9, np.uint8)).assembly
    assert "%zmm" in assembly
    assert "{%k" in assembly
