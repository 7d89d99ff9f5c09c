"""The type of each literal and operation, and the value that it then has."""

import numpy as np
import pytest

import taichi_lite as ti

TYPES = [
    ti.u1,
    ti.i8,
    ti.u8,
    ti.i16,
    ti.u16,
    ti.i32,
    ti.u32,
    ti.i64,
    ti.u64,
    ti.f16,
    ti.f32,
    ti.f64,
]


def type_of(function, *types):
    """The type that a Python function gives to run-time operands of these types."""
    found = []

    @ti.kernel
    def probe(n: ti.i32):
        found.append(function(*[ti.cast(n, t) for t in types]).dtype)

    probe(1)
    return found[0]


def test_a_float_wins_then_the_wider_type_then_the_unsigned_one():
    found = {}

    @ti.kernel
    def probe(n: ti.i32):
        for a in ti.static(TYPES):
            for b in ti.static(TYPES):
                found.update({(a, b): (ti.cast(n, a) + ti.cast(n, b)).dtype})

    probe(1)
    assert found == {(a, b): max(a, b, key=TYPES.index) for a in TYPES for b in TYPES}


@pytest.mark.parametrize(
    ("function", "operands", "result"),
    [
        (lambda a, b: a + b, (ti.f16, ti.bf16), ti.f32),
        (lambda a, b: a / b, (ti.i64, ti.i64), ti.f32),
        (lambda a, b: a / b, (ti.f16, ti.i8), ti.f32),
        (lambda a, b: a // b, (ti.i32, ti.f64), ti.f64),
        (lambda a, b: a**b, (ti.i8, ti.i64), ti.i8),
        (lambda a, b: a**b, (ti.i32, ti.f32), ti.f32),
        (lambda a, b: a << b, (ti.u8, ti.i64), ti.u8),
        (ti.bit_shr, (ti.i16, ti.u64), ti.i16),
        (lambda a, b: a >= b, (ti.f64, ti.i8), ti.u1),
        (lambda a: a + 1, (ti.u8,), ti.i32),
        (lambda a: a * np.float64(2), (ti.f16,), ti.f32),
        (ti.sqrt, (ti.i64,), ti.f32),
        (lambda a: ti.Vector([a]).norm(), (ti.f16,), ti.f32),
        (lambda a: ti.Vector([a]).normalized(), (ti.f64,), ti.f64),
        (lambda a: ti.Matrix([[a]]).inverse(), (ti.f16,), ti.f32),
        (ti.floor, (ti.f64,), ti.f64),
        (lambda a: ti.floor(a, ti.i16), (ti.f64,), ti.i16),
        (lambda a, b: ti.Vector([a, b]), (ti.u8, ti.f16), ti.f16),
    ],
)
def test_result_type(function, operands, result):
    assert type_of(function, *operands) is result


@pytest.mark.init(default_fp=ti.f64, default_ip=ti.i64)
def test_literals_and_python_types_follow_the_defaults():
    assert type_of(lambda a: a + 1, ti.i8) is ti.i64
    assert type_of(lambda a: a / a, ti.i8) is ti.f64
    assert type_of(ti.math.vec2, ti.i8) is ti.f64
    assert type_of(ti.math.uvec2, ti.i8) is ti.u64

    @ti.kernel
    def tenth() -> float:
        x = 2**40
        return x * 0.1

    assert tenth() == 2**40 * 0.1


def test_python_values_are_combined_before_they_are_rounded():
    @ti.kernel
    def difference() -> ti.f32:
        return (1e10 + 1.0) - 1e10

    assert difference() == 1


def test_an_integer_outside_the_default_type_needs_a_type():
    @ti.kernel
    def bare():
        x = 2**31

    @ti.kernel
    def typed() -> ti.u64:
        return ti.u64(2**64 - 1) - ti.u32(2**31)

    with pytest.raises(ti.TaichiTypeError, match="2147483648 is outside the range of i32"):
        bare()
    assert typed() == 2**64 - 1 - 2**31


def test_the_first_assignment_fixes_the_type_and_a_lossy_one_warns():
    @ti.kernel
    def truncate(value: ti.f32) -> ti.f32:
        x = 1
        x = value
        y: ti.u8 = 200
        y += 100
        return x + y

    with pytest.warns(UserWarning, match="f32 to i32 may lose precision") as caught:
        assert truncate(2.75) == 2 + 44
    assert len(caught) == 1
    assert caught[0].filename == __file__


def test_the_sides_of_a_conditional_are_promoted():
    @ti.kernel
    def choose(n: ti.i32, flag: ti.template()) -> ti.math.vec3:
        x = 1 if n > 0 else 2.5
        y = 1 if flag else n * 0.5
        z = n if flag else 2.5
        y += 0.25
        z += 0.25
        return [x, y, z]

    assert choose(1, True).to_list() == [1, 1.25, 1.25]
    assert choose(0, False).to_list() == [2.5, 0.25, 2.75]
