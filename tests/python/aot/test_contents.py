"""A module keeps what is in the fields that its kernels only read."""

import json
import shutil
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from .test_files import ARCH, VERSIONS, edit_manifest
from .test_modules import saved  # noqa: F401


@ti.kernel
def look_up(table: ti.template(), i: int) -> float:
    return table[i]


def module_reading(table):
    module = ti.aot.Module()
    module.add_kernel(look_up, {"table": table})
    return module


def format_version(directory):
    return json.loads((directory / "manifest.json").read_bytes())["format_version"]


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(VERSIONS[1] / ARCH, tmp_path / "copy")


def test_a_table_is_saved_as_it_is_at_the_save(tmp_path):
    table = ti.field(ti.f32, 4, offset=-1)
    module = module_reading(table)
    for number in (3, -0.0):
        table[2] = number
        module.save(tmp_path)
        table[2] = 9
        assert repr(ti.aot.load(tmp_path).look_up(2)) == repr(float(number))
        assert len(list(tmp_path.glob("field-*"))) == 1


def test_a_table_may_be_gone_by_the_save(tmp_path, init):
    table = ti.field(ti.f32, 4)
    table.fill(3)
    module = module_reading(table)
    del table
    init()
    module.save(tmp_path)
    assert ti.aot.load(tmp_path).look_up(1) == 3


def test_a_field_that_any_kernel_writes_starts_at_zero_and_is_not_kept_alive(tmp_path):
    @ti.kernel
    def count(table: ti.template()):
        table[0] += 1

    table = ti.field(ti.f32, 4)
    table.fill(3)
    module = module_reading(table)
    module.add_kernel(count, {"table": table})
    memory = weakref.ref(table._storage()[0].components[0].allocation)
    del table
    assert memory() is None
    module.save(tmp_path)
    assert ti.aot.load(tmp_path).look_up(1) == 0


def test_a_module_without_contents_has_the_first_format(tmp_path):
    table = ti.field(ti.f32, 4)
    module_reading(table).save(tmp_path)
    assert (format_version(tmp_path), list(tmp_path.glob("field-*"))) == (1, [])
    table[0] = 1
    module_reading(table).save(tmp_path)
    assert format_version(tmp_path) == 2


@pytest.mark.parametrize("layout", [ti.Layout.AOS, ti.Layout.SOA])
def test_what_is_read_is_told_from_what_is_written_beside_it(saved, layout):  # noqa: F811
    weight, total = ti.field(ti.i8), ti.field(ti.f64)
    ti.root.dense(ti.ij, 2).dense(ti.ij, (1, 2)).place(weight, total)
    frames = ti.Matrix.field(2, 2, ti.f32, 3, layout=layout)
    points = ti.Vector.field(3, ti.i32, 3, layout=layout)
    anywhere = ti.Vector.field(2, ti.i32, 3, layout=layout)
    bodies = ti.Struct.field({"mass": ti.f32, "tag": ti.u64, "age": ti.i32}, shape=3, layout=layout)

    @ti.kernel
    def run():
        for i, j in total:
            total[i, j] += weight[i, j]
        for i in points:
            points[i].y += points[i].x + int(frames[i][1, 0] * bodies[i].mass)
            anywhere[i][i % 2] += 1
            bodies[i].age += 1

    kept = {"weight": weight, "frames": frames, "mass": bodies.mass, "tag": bodies.tag}
    cleared = {"total": total, "anywhere": anywhere, "age": bodies.age}
    for field in (*kept.values(), *cleared.values(), points):
        shape = field.to_numpy().shape
        field.from_numpy(1 + np.arange(np.prod(shape)).reshape(shape))
    loaded = saved(run, points=points, **kept, **cleared)
    for name, field in kept.items():
        assert_array_equal(loaded[name].to_numpy(), field.to_numpy())
    assert not any(loaded[name].to_numpy().any() for name in cleared)
    loaded.run()
    assert_array_equal(loaded.total.to_numpy(), weight.to_numpy())
    assert loaded.points.to_numpy().tolist() == [[1, 4, 3], [4, 18, 6], [7, 40, 9]]


def test_a_saved_gradient_reads_the_table_and_starts_its_sums_at_zero(saved):  # noqa: F811
    x, y = (ti.field(ti.f32, (), needs_grad=True) for _ in range(2))
    slope = ti.field(ti.f32, ())

    @ti.kernel
    def scale():
        y[None] = slope[None] * x[None]

    slope[None], x.grad[None] = 5, 100
    loaded = saved(scale.grad, dx=x.grad, dy=y.grad)
    loaded.dy[None] = 2
    loaded.scale_grad()
    assert loaded.dx[None] == 10


@pytest.mark.parametrize("version", VERSIONS[1:], ids=lambda path: path.name)
def test_a_module_from_each_version_with_contents_still_has_them(version):
    loaded = ti.aot.load(version / ARCH)
    assert [loaded.square(i) for i in range(4)] == [0, 1, 4, 9]


@pytest.mark.parametrize("damage", ["missing", "truncated", "altered"])
def test_damaged_contents_are_named(directory, damage):
    path = next(directory.glob("field-*"))
    data = path.read_bytes()
    path.unlink()
    if damage != "missing":
        path.write_bytes(data[1:] if damage == "truncated" else data[::-1])
    with pytest.raises(ti.TaichiRuntimeError, match=f"{path.name}.*{damage}"):
        ti.aot.load(directory)


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (lambda contents: contents.update(file="other"), "file that is not listed"),
        (lambda contents: contents["field"].update(dtype="u8"), "not of its size"),
        (lambda contents: contents["field"]["components"][0].update(offset=64), "ends after"),
    ],
)
def test_contents_that_do_not_fit_their_field_are_refused(directory, edit, problem):
    edit_manifest(directory, lambda manifest: edit(manifest["module"]["contents"][0]), seal=True)
    with pytest.raises(ti.TaichiRuntimeError, match=problem):
        ti.aot.load(directory)
