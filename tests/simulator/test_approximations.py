"""The .approx instructions keep the bounds of the PTX manual, and reach them."""

import numpy as np
import pytest
from single_instruction import apply

SPECIAL = np.float32([0.0, -0.0, np.inf, -np.inf, np.nan])


def last_place(exact):
    return 2.0 ** (np.frexp(exact)[1] - 24)


def rounded_exp2(x):
    return np.exp2(x).astype(np.float32).astype(float)


# The centre of the allowed results, their distance from it, and the operands to try.
BOUNDS = {
    "rcp": (np.reciprocal, last_place, (0.01, 100)),
    "sqrt": (np.sqrt, lambda y: y * 2**-23, (0.01, 100)),
    "rsqrt": (lambda x: 1 / np.sqrt(x), lambda y: y * 2**-22.9, (0.01, 100)),
    "ex2": (rounded_exp2, lambda y: 2 * last_place(y), (-30, 30)),
    "lg2": (np.log2, lambda y: np.maximum(abs(y), 1) * 2**-22, (0.01, 8)),
    "sin": (np.sin, lambda y: 2**-20.5, (-6, 6)),
    "cos": (np.cos, lambda y: 2**-20.5, (-6, 6)),
    "tanh": (np.tanh, lambda y: abs(y) * 2**-11, (-3, 3)),
}


def operands(low, high, dtype=np.float32):
    return np.random.default_rng(0).uniform(low, high, 1000).astype(dtype)


def assert_spans(shares):
    assert -1 <= shares.min() < -0.9 and 0.9 < shares.max() <= 1


@pytest.mark.parametrize("name", BOUNDS)
def test_errors_fill_the_allowed_range(device, name):
    function, bound, interval = BOUNDS[name]
    actual, (a,) = apply(device, f"{name}.approx.f32 d, a", np.float32, operands(*interval))
    centre = function(a.astype(float))
    assert_spans((actual - centre) / bound(centre))


@pytest.mark.parametrize("name", BOUNDS)
@np.errstate(all="ignore")
def test_special_values_are_exact(device, name):
    actual, _ = apply(device, f"{name}.approx.f32 d, a", np.float32, SPECIAL)
    expected = BOUNDS[name][0](SPECIAL)
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


@pytest.mark.parametrize("form", ["approx", "full"])
def test_a_quotient_is_off_by_two_places(device, form):
    some = operands(-9, 9)
    actual, (a, b) = apply(device, f"div.{form}.f32 d, a, b", np.float32, some[:30], some[30:60])
    exact = a.astype(float) / b
    assert_spans((actual - exact) / (2 * last_place(exact)))


def test_only_a_full_division_takes_a_huge_divisor(device):
    huge = np.float32([2.0**127])
    assert apply(device, "div.approx.f32 d, a, b", np.float32, huge, huge)[0] == 0
    assert apply(device, "div.full.f32 d, a, b", np.float32, huge, huge)[0] == pytest.approx(1)


@pytest.mark.parametrize("name", ["rcp", "rsqrt"])
def test_double_precision_fills_only_the_upper_word(device, name):
    given = np.append(operands(0.01, 100, np.float64), 5e-324)
    actual, (a,) = apply(device, f"{name}.approx.ftz.f64 d, a", np.float64, given)
    assert not (actual.view(np.uint64) & 0xFFFFFFFF).any()
    assert actual[-1] == np.inf
    assert 2**-20 < abs(actual[:-1] / BOUNDS[name][0](a[:-1]) - 1).max() < 2**-19


def test_the_seed_decides_the_errors(device, monkeypatch):
    def results(seed):
        monkeypatch.setenv("PTX_SIMULATOR_SEED", str(seed))
        return apply(device, "ex2.approx.f32 d, a", np.float32, operands(0, 1))[0].tobytes()

    assert results(1) == results(1) != results(2)
