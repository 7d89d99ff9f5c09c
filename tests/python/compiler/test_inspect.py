import inspect

import numpy as np
import pytest

import taichi_lite as ti


@ti.kernel
def summarise(values: ti.types.ndarray(), bins: ti.types.ndarray(), scale: ti.i32 = 1) -> ti.i32:
    total = 0
    for i in values:
        values[i] += scale
    for i in values:
        total += values[i]
        ti.atomic_max(bins[values[i]], i)
    return total


def line_of(text):
    lines, first = inspect.getsourcelines(summarise)
    return first + next(number for number, line in enumerate(lines) if text in line)


def test_the_report_follows_the_source_and_nothing_runs():
    values, bins = np.zeros(100, np.int32), np.zeros(4, np.int32)
    report = ti.inspect(summarise, values, scale=2, bins=bins)
    first, second = report.loops
    assert (first.file, first.line) == (__file__, line_of("for i"))
    assert [(a.line, a.target, a.op, a.lowering) for a in (*first.atomics, *second.atomics)] == [
        (line_of("+= scale"), "values", "add", "plain"),
        (line_of("total +="), "total", "add", "register_reduction"),
        (line_of("atomic_max"), "bins", "max", "thread_copy"),
    ]
    for atomic in second.atomics:
        assert atomic.reason
        assert atomic.reason in str(report)
    assert not values.any()


def test_each_listing_is_its_own_form():
    report = ti.inspect(summarise, np.zeros(1, np.int32), np.zeros(1, np.int32))
    assert "summarise" in report.ir
    assert report.lowered_ir != report.ir
    assert "define " in report.llvm_ir
    assert "ret" in report.assembly


@pytest.mark.parametrize("lanes", [1, 4])
def test_cpu_lanes_sets_the_width(arch, init, lanes):
    if arch != ti.cpu:
        pytest.skip("lanes are a choice of the CPU backend")
    init(cpu_lanes=lanes)
    report = ti.inspect(summarise, np.zeros(1, np.int32), np.zeros(1, np.int32))
    assert report.loops[0].lanes == lanes


def test_methods_can_be_inspected_and_other_callables_cannot():
    class Model:
        @ti.kernel
        def step(self):
            pass

    assert str(ti.inspect(Model().step)) == "kernel step: 0 parallel loops"
    with pytest.raises(TypeError, match="@ti.kernel"):
        ti.inspect(print)


def test_a_field_is_called_what_the_kernel_calls_it():
    counts = ti.field(ti.i32, shape=4)
    cells = ti.Struct.field({"mass": ti.f32}, shape=4)

    @ti.kernel
    def run():
        for i in range(100):
            counts[i % 4] += 1
            cells[i % 4].mass += 1

    assert [atomic.target for atomic in ti.inspect(run).loops[0].atomics] == [
        "counts",
        "cells.mass",
    ]
