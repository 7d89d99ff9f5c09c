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


def summary(values=None):
    values = np.zeros(8, np.int32) if values is None else values
    return ti.inspect(summarise, values, np.zeros(4, np.int32))


def ir_around(inspection, name):
    """The IR before and after a pass."""
    previous = inspection.passes[inspection.passes.index(name) - 1]
    return inspection.ir_after(previous), inspection.ir_after(name)


class TestPasses:
    def test_they_lead_from_the_traced_ir_to_the_lowered_ir(self):
        inspection = summary()
        assert len(set(inspection.passes)) == len(inspection.passes)
        texts = [inspection.ir_after(name) for name in inspection.passes]
        assert texts[0] == inspection.ir  # the kernel has no hints to drop
        assert texts[-1] == inspection.lowered_ir

    def test_an_effect_first_shows_after_its_own_pass(self):
        before, after = ir_around(summary(), "demote_atomics")
        assert "atomic.add @values" in before
        assert "atomic.add @values" not in after
        assert "store @values" in after

    def test_a_pass_that_only_decides_shows_its_decision(self):
        x = ti.field(ti.f32, 4096, name="x")
        bins = ti.field(ti.f32, 4, name="bins")

        @ti.kernel
        def run():
            for i in x:
                x[i] = x[i] * 3 - 1
            for i in x:
                bins[i % 4] += 1

        inspection = ti.inspect(run)
        before, after = ir_around(inspection, "limit_fast_math")
        assert "mul.fast" in before
        assert "mul.fast" not in after
        before, after = ir_around(inspection, "privatize_atomics")
        assert "copying @bins" not in before
        assert "copying @bins" in after

    @pytest.mark.backend("cpu")
    @pytest.mark.init(cpu_max_num_threads=1)
    def test_an_ordered_loop_shows_its_order(self):
        x = ti.field(ti.i32, 64)

        @ti.kernel
        def run():
            for i in range(62, -1, -1):
                x[i] = x[i + 1] + 1

        before, after = ir_around(ti.inspect(run), "keep_order")
        assert "parallel.down0" in before
        assert "in order" not in before
        assert "parallel task, in order" in after

    @pytest.mark.backend("cpu")  # a GPU gets a contiguous copy of a NumPy array
    def test_the_ir_is_that_of_the_variant_which_the_arguments_need(self):
        strided = np.zeros(16, np.int32)[::2]
        assert "$values.stride0" in summary(strided).ir_after("lower_layout")
        assert "$values.stride0" not in summary().ir_after("lower_layout")

    def test_each_backend_has_its_own(self, arch):
        own, other, place = "schedule_ranges", "schedule_grid", "on a GPU"
        if arch == ti.cuda:
            own, other, place = other, own, "on the CPU"
        inspection = summary()
        before, after = ir_around(inspection, own)
        assert " parallel " in before
        assert " parallel " not in after
        assert other not in inspection.passes
        with pytest.raises(ValueError, match=rf"'{other}' does not run for summarise.*{place}"):
            inspection.ir_after(other)

    def test_an_option_adds_one(self, init):
        assert "check_bounds" not in summary().passes
        with pytest.raises(ValueError, match="runs only with debug=True"):
            summary().ir_after("check_bounds")
        init(debug=True)
        before, after = ir_around(summary(), "check_bounds")
        assert after.count(" check ") > before.count(" check ")

    @pytest.mark.backend("cpu")
    @pytest.mark.init(cpu_max_num_threads=1)
    def test_one_thread_needs_no_protection(self):
        with pytest.raises(ValueError, match="cpu_max_num_threads=1"):
            summary().ir_after("protect_updates")

    @pytest.mark.parametrize("name", ["demote", "", 3, None])
    def test_an_unknown_name_gets_the_list(self, name):
        inspection = summary()
        with pytest.raises(ValueError, match=f"no pass named {name!r}") as caught:
            inspection.ir_after(name)
        assert str(caught.value).endswith(", ".join(inspection.passes))

    def test_a_gradient_goes_through_them_too(self):
        x, y = (ti.field(ti.f32, shape=8, needs_grad=True) for _ in range(2))

        @ti.kernel
        def wave():
            for i in x:
                y[i] = ti.sin(x[i])

        before, after = ir_around(ti.inspect(wave.grad), "expand_math")
        assert "= cos " in before
        assert "= cos " not in after

    def test_a_kernel_from_the_disk_cache_shows_the_same(self, init, tmp_path):
        def texts():
            init(offline_cache=True, offline_cache_file_path=tmp_path)
            assert summarise(np.zeros(8, np.int32), np.zeros(4, np.int32)) == 8
            inspection = summary()
            return [inspection.ir_after(name) for name in inspection.passes]

        compiled = texts()
        entries = set(tmp_path.rglob("*"))
        assert entries
        assert texts() == compiled
        assert set(tmp_path.rglob("*")) == entries

    def test_a_kernel_from_a_saved_module_has_none(self, tmp_path):
        @ti.kernel
        def one() -> ti.i32:
            return 1

        module = ti.aot.Module()
        module.add_kernel(one)
        module.save(tmp_path)
        with pytest.raises(TypeError, match="no IR to inspect"):
            ti.inspect(ti.aot.load(tmp_path)["one"]).passes

    def test_the_early_ones_show_a_kernel_that_a_later_one_refuses(self):
        x = ti.field(ti.i32, shape=4)

        @ti.kernel
        def hoard():
            for i in x:
                for _ in ti.static(range(3)):
                    v = ti.Vector.zero(ti.f64, 50_000)
                    v[i] = 1
                    x[i] += int(v[x[i]])

        inspection = ti.inspect(hoard)
        assert "parallel task" in inspection.ir_after("split_tasks")
        with pytest.raises(ti.TaichiCompilationError, match="use a field instead"):
            inspection.ir_after(inspection.passes[-1])


@pytest.mark.backend("cpu")  # a GPU gets a contiguous copy of a host array
def test_the_report_says_when_an_array_is_strided():
    values, bins = np.zeros(8, np.int32), np.zeros(4, np.int32)
    assert "not C-contiguous" in str(ti.inspect(summarise, values[::2], bins))
    assert "not C-contiguous" not in str(ti.inspect(summarise, values, bins))
