"""A check that fails in a running kernel shows the calls that led to it."""

import re

import numpy as np
import pytest

import taichi_lite as ti

pytestmark = pytest.mark.init(debug=True)


def marked(call, *args):
    """Each function that the error names, with the code above its carets."""
    with pytest.raises(ti.TaichiAssertionError) as caught:
        call(*args)
    shown = re.findall(r"line \d+(?:, in (\S+))?\n(.*)\n( *)(\^+)", str(caught.value))
    return [(name, code[len(indent) :][: len(carets)]) for name, code, indent, carets in shown]


@ti.func
def at(values: ti.template(), i):
    return values[i]


@ti.func
def difference(values: ti.template(), i):
    return at(values, i + 1) - at(values, i - 1)


@ti.kernel
def slope(values: ti.types.ndarray(ti.f32, 1), i: int) -> float:
    return at(values, 0) * difference(values, i)


def chain_to(call):
    return [("slope", "difference(values, i)"), ("difference", call), ("at", "values[i]")]


@pytest.mark.parametrize("option", ["debug", "check_out_of_bound"])
def test_a_bounds_error_shows_the_call_that_passed_the_index(option, init):
    init(**{"debug": False, option: True})
    values = np.zeros(4, np.float32)
    assert marked(slope, values, 3) == chain_to("at(values, i + 1)")
    assert marked(slope, values, 0) == chain_to("at(values, i - 1)")


def test_asserts_and_divisions_show_their_calls_in_a_parallel_loop():
    @ti.func
    def share(total, parts):
        assert parts >= 0, f"{parts} parts"
        return total // parts

    @ti.kernel
    def split(parts: ti.types.ndarray()):
        for i in parts:
            parts[i] = share(6, 3) + share(12, parts[i])

    caller = ("split", "share(12, parts[i])")
    assert marked(split, np.int32([1, 0, 2])) == [caller, ("share", "total // parts")]
    assertion = 'assert parts >= 0, f"{parts} parts"'
    assert marked(split, np.int32([1, -1])) == [caller, ("share", assertion)]


@pytest.mark.init(debug=False)
def test_the_checks_of_a_range_show_their_calls_without_debug():
    @ti.func
    def count(end, step):
        total = 0
        for _ in range(0, 9, step):
            total += 1
        for _ in ti.ndrange(end):
            total += 1
        return total

    @ti.kernel
    def run(end: ti.u32, step: int) -> int:
        return count(1, 1) + count(end, step) + count(2, 2)

    for arguments, loop in [((1, 0), "range"), ((2**31, 1), "ti.ndrange")]:
        caller, (_, code) = marked(run, *arguments)
        assert caller == ("run", "count(end, step)")
        assert code.startswith(f"for _ in {loop}")


def test_code_after_a_call_belongs_to_the_caller():
    x = ti.field(ti.i32, 2)

    @ti.kernel
    def ratio() -> int:
        return at(x, 0) // at(x, 1)

    assert marked(ratio) == [("", "at(x, 0) // at(x, 1)")]


def test_lambdas_operators_and_properties_are_calls_too():
    x = ti.field(ti.i32, 4)

    @ti.dataclass
    class Cursor:
        index: int

        @property
        @ti.func
        def value(self):
            return x[self.index]

        @ti.func
        def __add__(self, other):
            return other + self.value

    @ti.kernel
    def run(i: int) -> int:
        shifted = lambda cursor: cursor + 1
        return shifted(Cursor(0)) * shifted(Cursor(i))

    shown = [code for _, code in marked(run, 4)]
    assert shown == ["shifted(Cursor(i))", "cursor + 1", "self.value", "x[self.index]"]


def test_a_real_function_shows_its_caller_unless_it_is_recursive():
    x = ti.field(ti.i32, 4)

    @ti.real_func
    def read(i: int) -> int:
        return x[i]

    @ti.real_func
    def total(i: int) -> int:
        return 0 if i < 0 else at(x, i) + total(i - 1)

    @ti.kernel
    def run(i: int, j: int) -> int:
        return total(1) + read(i) + total(j)

    assert marked(run, 4, 0) == [("run", "read(i)"), ("read", "x[i]")]
    assert marked(run, 0, 4) == [("total", "at(x, i)"), ("at", "values[i]")]


def test_a_long_chain_shows_both_its_ends():
    x = ti.field(ti.i32, 4)

    @ti.func
    def descend(depth: ti.template(), i):
        if ti.static(depth):
            return descend(depth - 1, i)
        return x[i]

    @ti.kernel
    def run(i: int) -> int:
        return descend(40, i)

    chain = marked(run, 4)
    assert (chain[0], chain[-1]) == (("run", "descend(40, i)"), ("descend", "x[i]"))
    assert len(chain) < 15


def test_a_saved_module_and_the_disk_cache_keep_the_calls(init, tmp_path):
    values = np.zeros(4, np.float32)
    for _ in range(2):
        init(offline_cache=True, offline_cache_file_path=str(tmp_path / "cache"))
        assert marked(slope, values, 3) == chain_to("at(values, i + 1)")
    module = ti.aot.Module()
    module.add_kernel(slope)
    module.save(tmp_path / "module")
    init()
    assert marked(ti.aot.load(tmp_path / "module").slope, values, 0) == chain_to(
        "at(values, i - 1)"
    )


def test_inspection_names_the_file_of_a_loop_in_a_function():
    x = ti.field(ti.i32, 4)

    @ti.func
    def clear():
        for i in x:
            x[i] = 0

    @ti.kernel
    def run():
        clear()

    assert [loop.file for loop in ti.inspect(run).loops] == [__file__]
