"""Arithmetic on f16 and bf16 gives the bits of computing in f32 and rounding, on every target."""

import operator
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..cuda.simulation import simulated, start

Array = ti.types.ndarray()
OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv]
OPERATORS += [operator.lt, operator.le, operator.eq, operator.ne]


def widened(bits, dtype):
    if dtype == ti.f16:
        return bits.view(np.float16).astype(np.float32)
    return (bits.astype(np.uint32) << 16).view(np.float32)


def rounded(single, dtype):
    if dtype == ti.f16:
        return single.astype(np.float16).astype(np.float32)
    bits = single.view(np.uint32)
    nearest = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000
    return np.where(np.isnan(single), single, nearest.view(np.float32))


def assert_same(result, expected):
    assert_array_equal(result, expected)
    assert_array_equal(np.signbit(result[expected == 0]), np.signbit(expected[expected == 0]))


@np.errstate(all="ignore")
def check_arithmetic(dtype):
    """Gives the kernel's assembly."""
    other = ti.bf16 if dtype == ti.f16 else ti.f16

    @ti.kernel
    def run(a: Array, b: Array, out: Array):
        for i in a:
            x, y = ti.bit_cast(a[i], dtype), ti.bit_cast(b[i], dtype)
            for k, function in ti.static(enumerate(OPERATORS)):
                out[k, i] = function(x, y)
            out[len(OPERATORS), i] = ti.cast(ti.cast(x, ti.f32) * 1.7, dtype)
            out[len(OPERATORS) + 1, i] = ti.cast(x, other)

    every = np.arange(2**16, dtype=np.uint16)
    a = np.tile(every, 3)
    b = np.concatenate([np.random.default_rng(0).permutation(every), every ^ 0x8000, every ^ 0x85])
    out = np.zeros((len(OPERATORS) + 2, len(a)), np.float32)
    run(a, b, out)
    x, y = widened(a, dtype), widened(b, dtype)
    for row, single in zip(out[:-1], [*(f(x, y) for f in OPERATORS), x * 1.7], strict=True):
        assert_same(row, rounded(single.astype(np.float32), dtype))
    assert_same(out[-1], rounded(x, other))
    return ti.inspect(run, a, b, out).assembly


@pytest.mark.parametrize("dtype", [ti.f16, ti.bf16], ids=str)
def test_every_half_as_an_operand(dtype):
    check_arithmetic(dtype)


def check_generation(has_bf16):
    start()
    assert "add.rn.f16" in check_arithmetic(ti.f16)
    assembly = check_arithmetic(ti.bf16)
    for native in (r"(add|fma)\.rn\.bf16", r"cvt\.rn\.bf16\.f32"):
        assert bool(re.search(native, assembly)) == has_bf16


@pytest.mark.backend("cuda")
@simulated(capability=75)
def test_sm_75_has_instructions_for_f16_alone():
    check_generation(has_bf16=False)


@pytest.mark.backend("cuda")
@simulated(capability=80)
def test_sm_80_has_instructions_for_both():
    check_generation(has_bf16=True)


@pytest.mark.backend("cuda")
@simulated(capability=90)
def test_sm_90_has_instructions_for_both():
    check_generation(has_bf16=True)


@pytest.mark.parametrize("source", [np.int32, np.uint32, np.int64, np.uint64, np.float64])
@np.errstate(all="ignore")
def test_a_wide_type_rounds_to_f16_once(source):
    @ti.kernel
    def convert(a: Array, out: Array):
        for i in a:
            out[i] = ti.cast(a[i], ti.f16)

    if source is np.float64:
        halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(source)
        ties = (halves[:-1] + halves[1:]) / 2
        a = np.concatenate([ties, -np.nextafter(ties, 0), np.nextafter(ties, np.inf), [np.nan]])
    else:
        limits = np.iinfo(source)
        a = np.append(np.arange(-5000, 66000).astype(source), source([limits.min, limits.max]))
    out = np.zeros(len(a), np.float16)
    convert(a, out)
    assert_same(out, a.astype(np.float64).astype(np.float16))
