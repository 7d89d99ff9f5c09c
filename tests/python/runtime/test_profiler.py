import re
import time

import pytest

import taichi_lite as ti


@ti.kernel
def first():
    pass


@ti.kernel
def second(value: ti.template()) -> int:
    return value


@pytest.mark.init(kernel_profiler=True)
def test_launches_are_counted_by_kernel(capsys):
    first()
    assert [second(1), second(2), second(2)] == [1, 2, 2]
    one, three = map(ti.profiler.query_kernel_profiler_info, ("first", "second"))
    assert (one.counter, three.counter) == (1, 3)
    assert three.min <= three.avg <= three.max
    total = ti.profiler.get_kernel_profiler_total_time()
    assert 1e3 * total == pytest.approx(one.avg + 3 * three.avg)

    for mode, lines in (("count", 1), ("trace", 3)):
        ti.profiler.print_kernel_profiler_info(mode)
        assert capsys.readouterr().out.count("  second\n") == lines
    ti.profiler.clear_kernel_profiler_info()
    assert ti.profiler.query_kernel_profiler_info("second").counter == 0


def test_a_profiler_that_is_off_says_so():
    first()
    with pytest.warns(UserWarning, match="kernel_profiler=True"):
        assert ti.profiler.query_kernel_profiler_info("first").counter == 0


def test_hardware_counters_are_refused_by_name():
    with pytest.raises(NotImplementedError, match="hardware counters"):
        ti.profiler.get_predefined_cupti_metrics()


def scoped_report(capsys):
    """The milliseconds and count on each line, by its label."""
    ti.profiler.print_scoped_profiler_info()
    rows = re.findall(r"^ *(\d+\.\d+) +(\d*) +(\w.*)$", capsys.readouterr().out, re.MULTILINE)
    return {label: (float(milliseconds), int(count or 0)) for milliseconds, count, label in rows}


def test_the_scoped_profiler_times_the_stages_of_each_compilation(capsys):
    @ti.kernel
    def slow_to_trace(n: ti.template()) -> int:
        time.sleep(0.02)
        return n

    began = time.perf_counter()
    assert [slow_to_trace(n) for n in (1, 2, 1)] == [1, 2, 1]
    elapsed = 1e3 * (time.perf_counter() - began)
    report = scoped_report(capsys)
    stages = [report[stage] for stage in ("tracing", "passes", "code generation")]
    assert all(milliseconds > 0 and count == 2 for milliseconds, count in stages)
    assert 40 <= report["tracing"][0] < report["slow_to_trace"][0] <= elapsed
    assert report["slow_to_trace"][0] == pytest.approx(sum(ms for ms, _ in stages), abs=0.01)

    ti.profiler.clear_scoped_profiler_info()
    slow_to_trace(1)
    assert scoped_report(capsys) == {}
