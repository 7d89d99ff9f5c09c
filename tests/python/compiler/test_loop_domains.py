"""A struct-for tells the IR whose cells it runs over."""

import re

import numpy as np
import pytest

import taichi_lite as ti


def domains(listing):
    """What each parallel loop runs over, or None for a plain box."""
    headers = re.findall(
        r"^ *parallel(?:\.down\d+)* (?!task)(?:over (@\w+|[a-z ]+?) (?=[-\d%$]))?",
        listing,
        re.MULTILINE,
    )
    return [header or None for header in headers]


def test_a_struct_for_names_its_field_or_array_and_a_range_does_not():
    x = ti.field(ti.i32, (4, 6), offset=(-1, 2), name="x")

    @ti.kernel
    def run(a: ti.types.ndarray()):
        for i, j in x:
            x[i, j] = 1
        for i in a:
            a[i] = 2
        for i in range(4):
            a[i] = 3
        for i, j in ti.ndrange((-1, 3), (2, 8)):
            x[i, j] = 4
        for index in ti.grouped(x):
            x[index] = 5
        x.fill(6)

    report = ti.inspect(run, np.zeros(4, np.int32))
    for listing in (report.ir, report.ir_after("split_tasks")):
        assert domains(listing) == ["@x", "@a", None, None, "@x", "@x"]


def test_a_field_that_is_only_looped_over_is_no_argument():
    cells = ti.field(ti.f32, 8, name="cells")
    y = ti.field(ti.i32, 8, name="y")

    @ti.kernel
    def run(space: ti.template()):
        for i in space:
            y[i] = i

    report = ti.inspect(run, cells)
    assert domains(report.ir) == ["cells"]
    assert re.findall(r"buffer @(\w+)", report.ir) == ["y"]
    assert report.assembly == ti.inspect(run, y).assembly


def test_a_domain_gets_the_buffer_of_a_later_access():
    x = ti.field(ti.i32, 8, name="x")
    y = ti.field(ti.i32, 8, name="y")

    @ti.kernel
    def run():
        for i in x:
            y[i] = i
        x[0] = 1

    report = ti.inspect(run)
    assert domains(report.ir) == ["@x"]
    assert re.findall(r"buffer @(\w+)", report.ir) == ["y", "x"]


def test_struct_fields_and_layout_nodes_are_domains():
    pairs = ti.Struct.field({"a": ti.i32, "b": ti.f32}, shape=4)
    x = ti.field(ti.i32)
    node = ti.root.dense(ti.i, 4)
    node.dense(ti.i, 2).place(x)

    @ti.kernel
    def run():
        for i in pairs:
            pairs[i].a = 1
        for i in node:
            x[i] = 2

    assert domains(ti.inspect(run).ir) == ["a struct field", "a layout node"]


@pytest.mark.parametrize(("order", "kept"), [("ij", "@x"), ("ji", None)])
def test_a_loop_loses_its_domain_when_its_axes_change_places(order, kept):
    x = ti.field(ti.i32, (32, 32), order=order, name="x")

    @ti.kernel
    def run():
        for i, j in x:
            x[i, j] = i

    report = ti.inspect(run)
    assert domains(report.ir_after("privatize_atomics")) == ["@x"]
    assert domains(report.ir_after("lower_layout")) == [kept]


def test_a_backward_pass_keeps_the_domain():
    x = ti.field(ti.f32, 8, needs_grad=True, name="x")
    y = ti.field(ti.f32, 8, needs_grad=True, name="y")

    @ti.kernel
    def run():
        for i in x:
            y[i] = x[i] ** 2

    assert domains(ti.inspect(run.grad).ir) == ["@x"]
