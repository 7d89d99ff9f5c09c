"""What quantised numbers hold, whether a kernel or the host writes and reads them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.quantized import as_fixed, as_float, as_shared, bitpacked, quant, wrapped

COUNT = 203


@ti.kernel
def store(field: ti.template(), values: ti.types.ndarray()):
    for i in field:
        for k in ti.static(range(field.n)):
            field[i][k] = values[i, k]


@ti.kernel
def load(field: ti.template(), values: ti.types.ndarray()):
    for i in field:
        for k in ti.static(range(field.n)):
            values[i, k] = field[i][k]


def check_every_way(dtype, values, expected, bits=64, shared_exponent=False):
    field = ti.Vector.field(values.shape[1], dtype)
    bitpacked(ti.root.dense(ti.i, len(values)), field, bits=bits, shared_exponent=shared_exponent)

    def by_elements():
        for i, row in enumerate(values):
            field[i] = row.tolist()

    for write in (lambda: store(field, values), lambda: field.from_numpy(values), by_elements):
        field.fill(1)
        write()
        loaded = np.zeros_like(values)
        load(field, loaded)
        assert_array_equal(loaded, expected)
        assert_array_equal(field.to_numpy(), expected)
        assert field[5].to_list() == expected[5].tolist()


def floats(columns, exponents):
    rng = np.random.default_rng(0)
    size = 2 ** (rng.uniform(*exponents, (COUNT, 1)) + rng.uniform(-12, 0, (COUNT, columns)))
    values = size * rng.choice([-1, 0, 1], size.shape, p=[0.45, 0.1, 0.45])
    values[:3] = [[1 - 2**-24], [1], [0]]
    return values.astype(np.float32)


@pytest.mark.parametrize(
    ("bits", "signed", "word"),
    [(1, True, 8), (3, False, 8), (7, True, 16), (13, True, 32), (32, False, 64), (21, True, 64)],
)
def test_an_integer_wraps(bits, signed, word):
    values = np.random.default_rng(0).integers(0, 2**32, (COUNT, word // bits))
    values = values.astype(np.int32 if signed else np.uint32)
    expected = wrapped(values, bits, signed).astype(values.dtype)
    check_every_way(quant.int(bits, signed), values, expected, word)


@pytest.mark.parametrize("bits", [33, 64])
def test_a_wide_integer_computes_in_64_bits(bits):
    values = np.random.default_rng(0).integers(-(2**63), 2**63, (COUNT, 1))
    check_every_way(quant.int(bits), values, wrapped(values, bits, True).astype(np.int64))


@pytest.mark.parametrize(
    ("bits", "signed", "real"),
    [(10, False, np.float32), (21, True, np.float32), (32, False, np.float32), (50, True, float)],
)
def test_a_fixed_point_number_takes_the_nearest_step(bits, signed, real):
    values = np.random.default_rng(0).uniform(-3.3 * signed, 3.3, (COUNT, 64 // bits)).astype(real)
    dtype = quant.fixed(bits, signed, max_value=3.3, compute=ti.f64 if real is float else None)
    check_every_way(dtype, values, as_fixed(values, bits, signed, 3.3 / 2 ** (bits - signed)))


def test_a_scale_wins_over_a_largest_value_and_ties_round_away_from_zero():
    values = np.tile(np.float32([0.25, -0.25, 0.75, 8.0]), (6, 1))
    expected = np.tile([0.5, -0.5, 1.0, -8.0], (6, 1))
    check_every_way(quant.fixed(5, max_value=100, scale=0.5), values, expected)


@pytest.mark.parametrize(
    ("exp", "frac", "signed"), [(5, 11, True), (6, 9, False), (8, 24, True), (2, 2, True)]
)
def test_a_float_rounds_and_stays_in_its_range(exp, frac, signed):
    reach = min(2 ** (exp - 1) + 8, 110)
    values = floats(2, (-reach, reach))
    check_every_way(quant.float(exp, frac, signed), values, as_float(values, exp, frac, signed))


def test_a_float_with_a_full_exponent_keeps_infinities_and_nans():
    values = np.tile(np.float32([np.inf, -np.inf, np.nan, np.nan]), (4, 1))
    values.view(np.uint32)[:, 3] = 0x7FFFFFFF
    field = bitpacked(ti.root.dense(ti.i, 4), ti.Vector.field(4, quant.float(8, 8)), bits=64)
    store(field, values)
    assert_array_equal(field.to_numpy(), values)
    field.from_numpy(values)
    assert_array_equal(field.to_numpy(), values)


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize(("exp", "frac", "signed"), [(5, 9, True), (7, 19, False), (8, 18, True)])
def test_a_shared_exponent_is_the_largest(exp, frac, signed, debug, init):
    init(debug=debug)
    values = floats(3, (-min(2 ** (exp - 1) + 4, 100), min(2 ** (exp - 1), 100)))
    expected = as_shared(values, exp, frac, signed)
    check_every_way(quant.float(exp, frac, signed), values, expected, shared_exponent=True)


@pytest.mark.parametrize(
    ("dtype", "shared_exponent"),
    [
        (quant.float(8, 24), False),
        (quant.float(1, 2), False),
        (quant.float(5, 23, False), False),
        (quant.float(8, 24), True),
        (quant.float(8, 1, False), True),
        (quant.float(3, 7), True),
    ],
    ids=str,
)
def test_the_host_and_kernels_store_any_float_alike(dtype, shared_exponent):
    """Among these are subnormals, infinities, NaNs and ties."""
    rng = np.random.default_rng(0)
    exponents = (rng.integers(0, 256, (5000, 1)) + rng.integers(-3, 3, (5000, 2))).clip(0, 255)
    fractions = rng.integers(0, 2**23, exponents.shape) & -(1 << rng.integers(0, 24, (5000, 2)))
    bits = rng.integers(0, 2, exponents.shape) << 31 | exponents << 23 | fractions
    values = bits.astype(np.uint32).view(np.float32)
    field = ti.Vector.field(2, dtype)
    bitpacked(ti.root.dense(ti.i, len(values)), field, bits=64, shared_exponent=shared_exponent)
    store(field, values)
    loaded = np.zeros_like(values)
    load(field, loaded)
    field.from_numpy(values)
    assert_array_equal(field.to_numpy(), loaded)


@pytest.mark.parametrize("box", [(4, 2), (8, 1), (1, 8)])
def test_the_host_copies_long_rows_of_words_of_any_shape(box):
    field = ti.field(quant.int(4))
    ti.root.dense(ti.ij, (37, 131)).quant_array(ti.ij, box, 32).place(field)
    values = np.random.default_rng(0).integers(-8, 8, field.shape, np.int32)

    @ti.kernel
    def differences(values: ti.types.ndarray()) -> int:
        count = 0
        for i, j in values:
            count += field[i, j] != values[i, j]
        return count

    field.from_numpy(values)
    assert differences(values) == 0
    assert_array_equal(field.to_numpy(), values)


def test_a_store_rounds_the_numbers_that_share_its_exponent_and_no_others():
    a, b = ti.field(quant.float(5, 6)), ti.field(quant.float(5, 8))
    other = ti.field(quant.float(5, 6))
    pack = ti.BitpackedFields(32)
    pack.place(other)
    pack.place(a, b, shared_exponent=True)
    ti.root.place(pack)

    @ti.kernel
    def set_a(value: float) -> float:
        a[None] = value
        return b[None]

    for write in (set_a, lambda value: a.__setitem__(None, value) or b[None]):
        a[None], b[None], other[None] = 0, -1.25, 1.25
        assert write(16) == -1.25
        assert write(64) == -1
        assert write(1e9) == 0
        assert (a[None], other[None]) == (2**16 * 31 / 16, 1.25)


def test_an_update_of_a_vector_chooses_its_exponent_once():
    v = ti.Vector.field(3, quant.float(5, 9))
    bitpacked(ti.root.dense(ti.i, 2), v, shared_exponent=True)
    v.fill(1000)

    @ti.kernel
    def reduce():
        for i in v:
            v[i] -= ti.Vector([999.75, 999.5, 999.25])

    reduce()
    assert_array_equal(v.to_numpy(), [[0.25, 0.5, 0.75]] * 2)


def test_a_loaded_value_has_the_compute_type():
    small = ti.field(quant.int(7, False, ti.u8))
    real = ti.field(quant.float(5, 9, compute=ti.f64))
    bitpacked(ti.root, small, real)
    small[None], real[None] = -1, 1

    @ti.kernel
    def compute() -> ti.types.vector(3, ti.f64):
        return [small[None] * small[None], real[None] / 3, ti.bit_cast(small[None], ti.i8)]

    assert compute().to_list() == [127 * 127 % 256, 1 / 3, 127]
    assert (small.to_numpy().dtype, real.to_numpy().dtype) == (np.uint8, np.float64)


def test_equal_types_are_one_object():
    dtype = quant.fixed(5, max_value=2)
    assert dtype is quant.fixed(5, scale=0.125) is pickle.loads(pickle.dumps(dtype))
    assert ti.field(dtype).dtype is dtype
    assert [str(quant.int(5, False)), str(dtype)] == ["qu5", "qfx(d=qi5 c=f32 s=0.125)"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: quant.int(0), "from 1 to 64 bits"),
        (lambda: quant.int(2**70), "from 1 to 64 bits"),
        (lambda: quant.int(4, compute=ti.f32), "computes in an integer type"),
        (lambda: quant.fixed(4, compute=ti.i32), "computes in f32 or f64"),
        (lambda: quant.fixed(4, max_value=0), "must be positive"),
        (lambda: quant.fixed(4, scale=float("nan")), "must be positive"),
        (lambda: quant.float(9, 4), "1 to 8 bits of exponent"),
        (lambda: quant.float(8, 25), "1 to 23 bits of fraction"),
        (lambda: quant.float(8, 1), "1 to 23 bits of fraction"),
    ],
)
def test_an_impossible_type_is_refused(make, message):
    with pytest.raises(ti.TaichiRuntimeError, match=message):
        make()
