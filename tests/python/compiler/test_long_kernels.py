"""Long unrolled kernels call their math functions and are cut into parts, with the same results."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import compile_time
import taichi_lite as ti

from ..support.math_errors import any_bits

Array = ti.types.ndarray()
on_cpu = pytest.mark.backend("cpu")

FUNCTIONS = [
    *(
        lambda a, b, function=function: function(a)
        for function in (ti.exp, ti.log, ti.math.log2, ti.sin, ti.cos, ti.tan, ti.asin, ti.acos)
    ),
    lambda a, b: ti.tanh(a),
    lambda a, b: ti.cast(ti.atan2(a, b), a.dtype),
    lambda a, b: a**b,
    lambda a, b: a % b,
    lambda a, b: a // b,
    ti.raw_mod,
]
# More sines than a loop holds inline.
MANY_SINES = 40
# Steps of a few instructions each that make a function too long to stay whole.
MANY_STEPS = 6000


def routines(inspection):
    return re.findall(r"^routine (\w+) on (\w+)", inspection.lowered_ir, re.MULTILINE)


def is_in_parts(kernel, *arguments):
    return "_part" in ti.inspect(kernel, *arguments).llvm_ir


@ti.kernel
def every_function(a: Array, b: Array, out: Array, sines: ti.template()):
    for i in a:
        if i % 5 != 3:
            for k in ti.static(range(len(FUNCTIONS))):
                out[k, i] = FUNCTIONS[k](a[i], b[i])
        chained = a[i]
        for _ in ti.static(range(sines)):
            chained = ti.sin(chained)
        out[len(FUNCTIONS), i] = chained


@ti.kernel
def one_function(a: Array, b: Array, out: Array, k: ti.template()):
    for i in a:
        if i % 5 != 3:
            out[i] = FUNCTIONS[k](a[i], b[i])


@pytest.mark.parametrize(
    "dtype, options",
    [
        (np.float32, {}),
        (np.float64, {}),
        (np.float16, {}),
        pytest.param(np.float32, {"cpu_lanes": 1}, marks=on_cpu),
        pytest.param(np.float64, {"cpu_lanes": 32, "cpu_target": "x86-64"}, marks=on_cpu),
        pytest.param(np.float32, {"cpu_lanes": 2, "cpu_target": "x86-64-v2"}, marks=on_cpu),
    ],
)
def test_a_called_function_gives_the_bits_of_an_inline_one(init, dtype, options):
    init(**options)
    random = np.random.default_rng(0)
    special = [0, -0.0, 1, np.inf, -np.inf, np.nan]
    a, b = (
        np.concatenate([any_bits(random, dtype, 90), random.normal(size=95), row], dtype=dtype)
        for row in (np.repeat(special, 6), np.tile(special, 6))
    )
    called = np.zeros((len(FUNCTIONS) + 1, len(a)), dtype)
    every_function(a, b, called, MANY_SINES)
    assert len(routines(ti.inspect(every_function, a, b, called, MANY_SINES))) == len(FUNCTIONS)
    for k, row in enumerate(called[:-1]):
        inline = np.zeros_like(a)
        one_function(a, b, inline, k)
        assert_array_equal(row, inline)
        assert_array_equal(np.signbit(row[row == 0]), np.signbit(inline[inline == 0]))
    assert not routines(ti.inspect(one_function, a, b, inline, 3))


@ti.kernel
def sines(x: ti.types.ndarray(ti.f32, 1), shift: float, trips: int):
    for i in x:
        value, same = x[i], shift
        for _ in ti.static(range(MANY_SINES)):
            same = ti.cos(same)
            value = ti.sin(value + same)
        for _ in range(trips):
            value = ti.tanh(value)
        x[i] = value


def expected_sines(x, shift, trips):
    for _ in range(MANY_SINES):
        shift = np.cos(shift)
        x = np.sin(x + shift)
    for _ in range(trips):
        x = np.tanh(x)
    return x


def test_the_innermost_loop_keeps_its_functions_inline(schedule):
    x = np.linspace(-1, 1, 37, dtype=np.float32)
    inspection = ti.inspect(sines, x, 0.5, 3)
    assert {name for name, _ in routines(inspection)} == {"sin", "cos"}
    assert "too long to hold all its math functions" in str(inspection)
    expected = expected_sines(x.astype(float), 0.5, 3)
    sines(x, 0.5, 3)
    assert_allclose(x, expected, rtol=1e-5)


def test_functions_of_constants_are_never_called():
    @ti.kernel
    def run(x: ti.types.ndarray(ti.f32, 1)):
        for i in x:
            friction = 0.5
            for _ in ti.static(range(MANY_SINES)):
                x[i] = ti.sin(x[i] + ti.tan(ti.cos(friction) / 2))

    x, expected = np.zeros(9, np.float32), 0
    assert {name for name, _ in routines(ti.inspect(run, x))} == {"sin"}
    run(x)
    for _ in range(MANY_SINES):
        expected = np.sin(expected + np.tan(np.cos(0.5) / 2))
    assert_allclose(x, expected, rtol=1e-5)


def test_a_saved_module_holds_the_functions_that_it_calls(tmp_path):
    module = ti.aot.Module()
    module.add_kernel(sines)
    module.save(tmp_path)
    x = ti.ndarray(ti.f32, 37)
    x.fill(0.25)
    ti.aot.load(tmp_path).sines(x, 0.5, 2)
    assert_allclose(x.to_numpy(), expected_sines(0.25, 0.5, 2), rtol=1e-5)


def test_the_gradient_of_many_sines():
    x, loss = ti.field(ti.f64, 21, needs_grad=True), ti.field(ti.f64, (), needs_grad=True)

    @ti.kernel
    def run():
        for i in x:
            for k in ti.static(range(200)):
                loss[None] += ti.sin(x[i] * k)

    values, k = np.linspace(-2, 2, 21), np.arange(200)
    x.from_numpy(values)
    with ti.ad.Tape(loss):
        run()
    assert_allclose(x.grad.to_numpy(), np.cos(np.outer(values, k)) @ k, atol=1e-9)


@on_cpu
@pytest.mark.parametrize(
    "options", [{}, {"cpu_lanes": 1}, {"cpu_lanes": 8, "cpu_target": "x86-64"}], ids=str
)
def test_values_and_control_flow_cross_the_parts_of_a_long_function(init, options):
    @ti.kernel
    def run(x: Array, bins: Array, trips: int):
        for i in x:
            first, value = x[i], x[i]
            is_odd = first % 2 == 1
            recent = ti.Vector.zero(ti.i32, 20)
            for trip in range(trips):
                for k in ti.static(range(240)):
                    value = (value * 5 + k) ^ (value >> 3)
                    if value & 3 == 0:
                        recent[value & 15] += 1
                        bins[value & 7] += 1
                    if ti.static(k % 30 == 0):
                        for _ in range(value & 3):
                            value += first
                if is_odd and trip == first % 3:
                    break
            x[i] = value + recent[first % 20]

    init(**options)
    x, bins = np.arange(45, dtype=np.int32), np.zeros(8, np.int32)
    first, value, recent = x.copy(), x.copy(), np.zeros((45, 20), np.int32)
    counts, running = np.zeros_like(bins), np.ones(45, bool)
    for trip in range(3):
        for k in range(240):
            value = np.where(running, (value * 5 + k) ^ (value >> 3), value)
            hit = running & (value & 3 == 0)
            recent[hit, value[hit] & 15] += 1
            np.add.at(counts, value[hit] & 7, 1)
            value += running * (k % 30 == 0) * (value & 3) * first
        running &= (first % 2 == 0) | (trip != first % 3)

    assert is_in_parts(run, x, bins, 3)
    run(x, bins, 3)
    assert_array_equal(x, value + recent[np.arange(45), first % 20])
    assert_array_equal(bins, counts)


@on_cpu
@pytest.mark.init(debug=True)
def test_a_check_that_fails_in_a_part_ends_the_kernel():
    @ti.kernel
    def run(x: Array, bad: int) -> int:
        value = 1
        for k in ti.static(range(MANY_STEPS)):
            value = value * 3 + bad
            if ti.static(k % 100 == 0):
                assert k != bad, f"step {k}"
                x[0] = k
        return value

    x, expected = np.zeros(1, np.int32), 1
    for _ in range(MANY_STEPS):
        expected = (expected * 3 + 7) % 2**32
    assert run(x, 7) % 2**32 == expected
    with pytest.raises(ti.TaichiAssertionError, match="step 2500"):
        run(x, 2500)
    assert x[0] == 2400
    assert is_in_parts(run, x, 7)


@on_cpu
@pytest.mark.parametrize("name", compile_time.SHAPES)
def test_each_shape_of_the_benchmark_compiles(name):
    build, _ = compile_time.SHAPES[name]
    build(ti, 3)()
