"""Narrower types and cheaper divisions give the results of the arithmetic as written."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

Array = ti.types.ndarray()
TARGETS = ["x86-64", "x86-64-v3", "native"]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


@pytest.fixture(params=TARGETS)
def target(request, init):
    init(cpu_target=request.param)


def awkward_pairs(dtype):
    """Each of the numbers near a power of two or an end of the type, with each other."""
    limits = np.iinfo(dtype)
    near = {
        sign * (2**bits + step)
        for sign in (1, -1)
        for bits in (0, 2, 7, 8, 15, 16, 23, 24, 25, 31, 32, 52, 53, 54, 63, 64)
        for step in (-1, 0, 1)
    }
    numbers = np.array([n for n in sorted(near, key=abs) if limits.min <= n <= limits.max], dtype)
    return [axis.ravel() for axis in np.meshgrid(numbers, numbers, indexing="ij")]


def random_pairs(dtype, count=4001):
    """Numbers of every length, and multiples of the second ones, give or take 1."""
    rng, limits = np.random.default_rng(2), np.iinfo(dtype)
    a, b = rng.integers(limits.min, limits.max, (2, count), dtype, endpoint=True)
    b = (b >> rng.integers(0, limits.bits, count).astype(dtype)) | dtype(1)
    a[::2] = a[::2] // b[::2] * b[::2] - (a[::2] & dtype(1))
    return a, b


def divisions(a, b):
    """Floored and truncated quotients and remainders, and divisibility, wrapped to the type."""
    rows = []
    for x, y in zip(a.tolist(), np.broadcast_to(b, a.shape).tolist(), strict=True):
        toward_zero = (abs(x) // abs(y)) * (1 if (x < 0) == (y < 0) else -1) if y else 0
        row = [x // y, x % y, toward_zero, x - toward_zero * y, x % y == 0] if y else [0] * 4 + [1]
        rows.append([int(value) % 2**64 for value in row])
    return np.array(rows, np.uint64).astype(a.dtype).T


@ti.func
def divide(o: Array, i, x, y):
    o[0, i], o[1, i], o[2, i], o[3, i] = x // y, x % y, ti.raw_div(x, y), ti.raw_mod(x, y)
    o[4, i] = x % y == 0


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.init(cpu_lanes=8)
def test_division_by_each_lanes_own_and_by_a_shared_divisor(target, dtype):
    @ti.kernel
    def own(a: Array, b: Array, o: Array):
        for i in a:
            divide(o, i, a[i], b[i])

    @ti.kernel
    def shared(a: Array, b: Array, o: Array):
        for i in a:
            divide(o, i, a[i], b[0])

    for a, b in [awkward_pairs(dtype), random_pairs(dtype)]:
        got = np.zeros((5, a.size), dtype)
        own(a, b, got)
        assert_array_equal(got, divisions(a, b))
    a = np.concatenate([np.unique(awkward_pairs(dtype)[0]), random_pairs(dtype, 50)[0]])
    got = np.zeros((5, a.size), dtype)
    for divisor in [*a, dtype(49)]:
        shared(a, np.array([divisor]), got)
        assert_array_equal(got, divisions(a, divisor))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64])
@pytest.mark.parametrize("divisor", [3, 10, 1_000_000_007])
def test_division_by_a_constant(schedule, dtype, divisor):
    @ti.kernel
    def run(a: Array, o: Array):
        for i in a:
            divide(o, i, a[i], divisor)

    a = np.concatenate([np.unique(awkward_pairs(dtype)[0]), random_pairs(dtype, 500)[0]])
    a = np.concatenate([a, a // dtype(divisor) * dtype(divisor)])
    got = np.zeros((5, a.size), dtype)
    run(a, got)
    assert_array_equal(got, divisions(a, divisor))


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_long_division_of_short_operands(schedule, dtype):
    @ti.kernel
    def run(a: Array, b: Array, o: Array):
        for i in a:
            divide(o, i, ti.i64(a[i]), ti.i64(b[i]))

    a, b = awkward_pairs(dtype)
    got = np.zeros((5, a.size), np.int64)
    run(a, b, got)
    assert_array_equal(got, divisions(a.astype(np.int64), b.astype(np.int64)))


def test_a_sign_is_known_only_where_a_test_shows_it(arch):
    @ti.kernel
    def run(a: Array, o: Array):
        for i in a:
            n, digits, falling, thirds = a[i], 0, 5, 0
            while n > 0:
                digits += n % 10
                n //= 10
            for _ in range(a[i] & 15):
                thirds += falling // 3
                falling -= 2
            o[i] = digits + 100 * (n // 7) + 10_000 * thirds

    def expected(n):
        thirds = sum((5 - 2 * k) // 3 for k in range(n & 15))
        return (sum(map(int, str(n))) if n > 0 else 100 * (n // 7)) + 10_000 * thirds

    a = np.arange(-300, 5000, 37, dtype=np.int32)
    got = np.zeros_like(a)
    run(a, got)
    assert got.tolist() == [expected(n) for n in a.tolist()]
    if arch == ti.cpu:
        listing = ti.inspect(run, a, got).ir_after("simplify_division")
        assert (listing.count("floor_div"), listing.count("floor_mod")) == (2, 0)


FORMULAS = [
    lambda m, x, y: (x + y + 1) >> 1,
    lambda m, x, y: (x - y) // 3,
    lambda m, x, y: (x - y) % 7,
    lambda m, x, y: x * y,
    lambda m, x, y: (x * 128 + y * 129) // 257,
    lambda m, x, y: (x * 128 + y * 130) >> 8,
    lambda m, x, y: m.min(m.max(5 * x - 4 * y, 0), 255),
    lambda m, x, y: m.min(x, 70_000) + m.max(y, -70_000),
    lambda m, x, y: abs(x - y) + abs(x) - (-y),
    lambda m, x, y: (x << 8) | y,
    lambda m, x, y: (x << 9) ^ (y >> 9) ^ (x >> 17),
    lambda m, x, y: (x & -4) + (y & 0x1FF00),
    lambda m, x, y: m.select(x - y < -1, x, -y),
    lambda m, x, y: m.select(x + 1 == 256, 300, 2) + y,
    lambda m, x, y: m.select(x > -1, x, 65_536) // 70_000,
]


class NumPy:
    min, max, select = np.minimum, np.maximum, np.where


@pytest.mark.parametrize("dtype", INTEGERS[:4])
def test_arithmetic_on_widened_values(target, dtype):
    @ti.kernel
    def run(a: Array, b: Array, o: Array):
        for i in a:
            for k, formula in ti.static(enumerate(FORMULAS)):
                o[k, i] = formula(ti, ti.i32(a[i]), ti.i32(b[i]))

    a, b = np.concatenate([awkward_pairs(dtype), random_pairs(dtype)], axis=1)
    got = np.zeros((len(FORMULAS), a.size), np.int32)
    run(a, b, got)
    assert_array_equal(got, [f(NumPy, a.astype(np.int32), b.astype(np.int32)) for f in FORMULAS])


@pytest.mark.backend("cpu")
def test_sums_of_bytes_take_16_bits_and_more_lanes():
    @ti.kernel
    def run(a: Array, o: Array):
        for i in o:
            o[i] = ti.u8((ti.i32(a[i]) + ti.i32(a[i + 1]) + ti.i32(a[i + 2])) // 3)

    inspection = ti.inspect(run, np.zeros(9, np.uint8), np.zeros(7, np.uint8))
    assert "varying u16 = div" in inspection.lowered_ir
    assert "varying i32 = add" not in inspection.lowered_ir
    assert inspection.loops[0].lanes >= 16


@pytest.mark.parametrize("lanes", [0, 4, 16])
@pytest.mark.parametrize("entries", [1, 77, 256, 300])
def test_a_table_of_bytes(init, lanes, entries):
    init(cpu_lanes=lanes)
    kept = ti.field(ti.i8, entries)

    @ti.kernel
    def run(table: Array, a: Array, o: Array):
        for i in a:
            o[i] = table[ti.i32(a[i])] + ti.u8(kept[ti.i32(a[i])])

    rng = np.random.default_rng(entries)
    table, other = rng.integers(0, 256, (2, entries), np.uint8)
    a = rng.permutation(np.arange(1001) % min(entries, 256)).astype(np.uint8)
    kept.from_numpy(other.view(np.int8))
    got = np.zeros_like(a)
    for view in [table, np.repeat(table, 2)[::2]]:
        run(view, a, got)
        assert_array_equal(got, table[a] + other[a])


@pytest.mark.backend("cpu")
@pytest.mark.init(cpu_target="x86-64-v4")
def test_a_table_of_bytes_is_held_in_registers():
    @ti.kernel
    def run(table: Array, a: Array):
        for i in a:
            a[i] = table[ti.i32(a[i])]

    assert "vpermi2var" in ti.inspect(run, *np.zeros((2, 256), np.uint8)).llvm_ir
