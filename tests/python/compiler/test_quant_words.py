"""Iterations that meet in a word, and loops that take a word at a time."""

import itertools
import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.quantized import BIT, bit_grid, bitpacked, quant, wrapped

pytestmark = pytest.mark.filterwarnings("ignore:.*may lose precision")


def test_contended_additions_spare_their_neighbours(schedule):
    low, middle, high = bitpacked(ti.root, *(ti.field(quant.int(bits)) for bits in (11, 7, 13)))
    low[None], middle[None], high[None] = 400, -5, -1000

    @ti.kernel
    def churn():
        for _ in range(1000):
            low[None] -= 1
            high[None] += 3

    churn()
    assert (low[None], middle[None], high[None]) == (-600, -5, 2000)


@pytest.mark.parametrize(
    ("atomic", "reference", "word"),
    [
        (ti.atomic_add, np.add, 16),
        (ti.atomic_sub, np.subtract, 64),
        (ti.atomic_mul, np.multiply, 32),
        (ti.atomic_min, np.minimum, 32),
        (ti.atomic_max, np.maximum, 16),
        (ti.atomic_and, np.bitwise_and, 32),
        (ti.atomic_or, np.bitwise_or, 64),
        (ti.atomic_xor, np.bitwise_xor, 16),
    ],
)
def test_each_atomic_works_on_a_quant_array(atomic, reference, word):
    field = bit_grid(1, 60, quant.int(5), 3, word)
    rng = np.random.default_rng(0)
    places, values = rng.integers(0, 60, 150, np.int32), rng.integers(-16, 16, 150, np.int32)
    expected = rng.integers(-16, 16, 60)
    field.from_numpy(expected[None])

    @ti.kernel
    def apply(places: ti.types.ndarray(), values: ti.types.ndarray()):
        for k in places:
            atomic(field[0, places[k]], values[k])

    apply(places, values)
    reference.at(expected, places, values)
    assert_array_equal(field.to_numpy()[0], wrapped(expected, 5, True))


def test_atomics_give_the_old_value_and_add_whole_steps(schedule):
    count, owner = ti.field(quant.int(10, False)), ti.field(quant.int(11))
    total, real = ti.field(quant.fixed(32, scale=1.0)), ti.field(quant.float(4, 7))
    bitpacked(ti.root, count, total, owner, real, bits=64)
    total[None] = 2**30
    tickets, winners = ti.field(int, 500), ti.field(int, ())

    @ti.kernel
    def race():
        for i in tickets:
            tickets[ti.atomic_add(count[None], 1)] += 1
            total[None] += 1.2  # an f32 of that size has no room for it
            ti.atomic_max(real[None], i / 8)
            if ti.atomic_cas(owner[None], 0, i + 1) == 0:
                winners[None] += 1

    race()
    assert (tickets.to_numpy() == 1).all()
    assert (total[None], real[None], winners[None]) == (np.float32(2**30 + 500), 62.5, 1)


def test_stores_of_different_iterations_to_one_word_all_land(schedule):
    field = bit_grid(1, 4096, quant.int(4, False), 8)
    first, second = bitpacked(ti.root.dense(ti.i, 2048), *(ti.field(quant.int(13)) for _ in "ab"))

    @ti.kernel
    def scatter():
        for k in range(4096):
            field[0, k * 1237 % 4096] = k * 1237 % 13
            if k < 2048:
                first[k] = k
            else:
                second[k - 2048] = -k

    scatter()
    k = np.arange(4096) * 1237
    assert_array_equal(field.to_numpy()[0, k % 4096], k % 13)
    assert_array_equal(first.to_numpy(), np.arange(2048))
    assert_array_equal(second.to_numpy(), -np.arange(2048, 4096))


def test_racing_stores_leave_one_of_their_values(schedule):
    raced, kept = bitpacked(ti.root.dense(ti.i, 16), *(ti.field(quant.int(9)) for _ in "ab"))
    kept.fill(-3)

    @ti.kernel
    def race():
        for k in range(5000):
            raced[k % 16] = 1 << (k % 7)

    race()
    assert set(raced.to_numpy()) <= {1 << k for k in range(7)}
    assert (kept.to_numpy() == -3).all()


def test_a_plain_update_of_a_shared_member_loses_nothing(schedule):
    total, other = bitpacked(ti.root, ti.field(quant.int(20)), ti.field(quant.int(12)))

    @ti.kernel
    def add_up():
        for i in range(1000):
            total[None] = total[None] + i
            other[None] += 1

    add_up()
    assert (total[None], other[None]) == (499500, 1000)


def test_an_iteration_reads_what_it_has_stored():
    a, b = bitpacked(ti.root.dense(ti.i, 9), ti.field(quant.int(6)), ti.field(quant.int(9)))

    @ti.kernel
    def chain(j: int) -> int:
        a[3] = 5
        b[3] = a[j] + 1
        a[j] = 100
        a[3] += b[3]
        return a[3]

    assert [chain(3), chain(4)] == [-22, 6]


@pytest.mark.backend("cpu")
@pytest.mark.init(cpu_max_num_threads=1)
def test_one_thread_keeps_the_order_within_a_word():
    field = bit_grid(1, 64)

    @ti.kernel
    def alternate():
        ti.loop_config(bit_vectorize=True)
        for j in range(1, 64):
            field[0, j] = field[0, j - 1] ^ 1

    alternate()
    assert_array_equal(field.to_numpy()[0], np.arange(64) % 2)


def test_a_loop_that_owns_its_words_takes_no_atomic():
    v = bitpacked(ti.root.dense(ti.i, 64), ti.Vector.field(3, quant.fixed(10)))
    digits = bit_grid(4, 64, quant.int(4), 8)

    @ti.kernel
    def update(n: int):
        for i in v:
            v[i][1] += 0.5
        for i, j in ti.ndrange(4, (3, n)):
            digits[i, j] += j

    assert "update" not in ti.inspect(update, 61).lowered_ir.partition("\n")[2]
    update(61)
    j = np.arange(64)
    assert_array_equal(digits.to_numpy()[2], wrapped(j * (j >= 3) * (j < 61), 4, True))


def life_of(cells):
    around = sum(np.roll(cells, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1)) - cells
    return (around == 3) | (around == 2) & (cells == 1)


@ti.kernel
def on_a_torus(x: ti.template(), y: ti.template()):
    ti.loop_config(bit_vectorize=True)
    for i, j in x:
        around = -x[i, j]
        for di, dj in ti.ndrange((-1, 2), (-1, 2)):
            around += x[(i + di) % x.shape[0], (j + dj) % x.shape[1]]
        y[i, j] = around == 3 or (around == 2 and x[i, j] == 1)


@ti.kernel
def within_borders(x: ti.template(), y: ti.template()):
    for i, j in x:
        around = 0
        for di, dj in ti.static(ti.ndrange((-1, 2), (-1, 2))):
            if (di or dj) and 0 <= i + di < x.shape[0] and 0 <= j + dj < x.shape[1]:
                around += x[i + di, j + dj]
        if around == 3:
            y[i, j] = 1
        elif around == 2:
            y[i, j] = x[i, j]


@pytest.mark.parametrize("step", [on_a_torus, within_borders])
@pytest.mark.parametrize("kind", ["dense", "pointer"])
@pytest.mark.parametrize("debug", [False, True])
def test_life_runs_a_word_at_a_time_unless_its_indices_are_checked(step, kind, debug, init):
    init(debug=debug)
    x, y = ti.field(BIT), ti.field(BIT)
    blocks = getattr(ti.root, kind)(ti.ij, (2, 3))
    for field in (x, y):
        blocks.dense(ti.ij, (4, 2)).quant_array(ti.j, 32, 32).place(field)
    cells = np.random.default_rng(0).integers(0, 2, x.shape)
    x.from_numpy(cells)
    step(x, y)
    expected = life_of(cells) if step is on_a_torus else life_of(np.pad(cells, 1))[1:-1, 1:-1]
    assert_array_equal(y.to_numpy(), expected)
    assert ("is bit-vectorised" in str(ti.inspect(step, x, y))) != debug


def test_bits_are_counted_a_word_at_a_time():
    x = bit_grid(5, 128, count=64, bits=64)
    cells = np.random.default_rng(0).integers(0, 2, x.shape)
    x.from_numpy(cells)

    @ti.kernel
    def count() -> int:
        total = 0
        for i, j in x:
            total += x[i, j]
        return total

    assert count() == cells.sum()
    assert "is bit-vectorised" in str(ti.inspect(count))


def test_inspection_says_why_a_loop_is_not_bit_vectorised():
    x = bit_grid(2, 64)

    @ti.kernel
    def waves():
        ti.loop_config(bit_vectorize=True)
        for i, j in x:
            x[i, j] = ti.sin(j) > 0

    waves()
    assert_array_equal(x.to_numpy()[1], np.sin(np.arange(64)) > 0)
    assert "not bit-vectorised, since this operation has no bitwise" in str(ti.inspect(waves))


@pytest.mark.parametrize(("bits", "count"), [(1, 32), (1, 20), (3, 10)])
@pytest.mark.parametrize("offset", [0, -7])
def test_a_loop_may_end_at_the_largest_index(bits, count, offset):
    cells = ti.field(quant.int(bits, False))
    ti.root.dense(ti.i, 4).quant_array(ti.i, count, 32).place(cells, offset=offset)
    start, end = 2**31 - 30, 2**31 - 1

    @ti.kernel
    def mark(end: int):
        for i in range(start, end):
            cells[i - start] = i != end - 3

    mark(end)
    assert (np.flatnonzero(cells.to_numpy()) + offset).tolist() == [*range(26), 27, 28]


@pytest.mark.parametrize(("bits", "count"), [(1, 32), (1, 20), (4, 8)])
def test_an_index_may_wrap_around_into_range(bits, count):
    cells = ti.field(quant.int(bits, False))
    ti.root.dense(ti.i, 16).quant_array(ti.i, count, 32).place(cells)
    lowest = -(2**31) + 1

    @ti.kernel
    def mark(hashed: int):
        cells[hashed * 160 + 3] = 1
        for i in range(lowest, lowest + 40):
            cells[i - lowest + 5] = i < lowest + 30

    mark(2**27)
    assert np.flatnonzero(cells.to_numpy()).tolist() == [3, *range(5, 35)]


@pytest.mark.parametrize("start", [-(2**31), -(2**31) + 3, -40])
@pytest.mark.parametrize("compare", [operator.lt, operator.le, operator.gt, operator.eq])
def test_an_index_is_compared_rightly_where_its_word_wraps(start, compare):
    cells = ti.field(quant.int(1, False))
    ti.root.dense(ti.i, 4).quant_array(ti.i, 32, 32).place(cells, offset=start)

    @ti.kernel
    def mark(shift: ti.template(), border: int):
        for i in range(start, start + 60):
            cells[i] = compare(i + shift, border)

    for shift, border in itertools.product([0, -5, 7], [start + 2, -(2**31), 2**31 - 1, 0]):
        mark(shift, border)
        indices = (np.arange(start, start + 60) + shift).astype(np.int32)
        assert_array_equal(cells.to_numpy()[:60], compare(indices, border))
    assert "is bit-vectorised" in str(ti.inspect(mark, -5, 0))
