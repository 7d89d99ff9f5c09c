"""Taichi runs a lambda from outside the kernel in Python. Compiling it keeps that meaning."""

import py_compile
import runpy

import pytest

import taichi_lite as ti

EXACT = True
ODD_BEYOND_F32 = 2**24 + 1


@ti.kernel
def apply(f: ti.template(), x: int) -> int:
    return f(x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if EXACT else x * 0.5,
        lambda x: (lambda y: y if EXACT else y * 0.5)(x - 2),
        lambda x: x + [5, 6][1 if EXACT else x],
        lambda x: x * min(1, 1.5),
        lambda x: x + 2 if ti.f32 in (ti.f32, ti.f64) else x,
        lambda x: x + next(n for n in (1, 2, 3) if n > 1),
        lambda x: x + len({1, 2} | {2, 3}),
        lambda x: x + len({n % 2 for n in range(5)}),
        lambda x: 3 if x in {1, ODD_BEYOND_F32} else 4,
    ],
)
def test_what_is_known_at_compile_time_follows_python(function):
    assert apply(function, ODD_BEYOND_F32) == function(ODD_BEYOND_F32)


def test_the_untaken_side_has_no_effects():
    log = []
    assert apply(lambda x: x if EXACT else log.append("ran"), 3) == 3
    assert log == []


def test_a_lambda_with_functions_inside_is_found():
    shift = 2
    inner = lambda x: sum([(lambda y: y + k if y > 0 else shift)(x) for k in range(3)])
    assert (apply(inner, 1), apply(inner, -1)) == (6, 6)
    assert apply(inner, 5) == 18


def test_a_lambda_is_found_in_a_module_that_was_compiled_before(tmp_path):
    source = tmp_path / "rules.py"
    source.write_text("rule = lambda x: 1 if x in {64, 256, 32, 0, 1024, 128, -64} else 2\n")
    rule = runpy.run_path(py_compile.compile(str(source)))["rule"]
    assert (apply(rule, 32), apply(rule, 33)) == (1, 2)
