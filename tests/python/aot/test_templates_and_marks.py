import subprocess
import sys

import numpy as np
import pytest

import taichi_lite as ti

SCRIPT = """
import taichi as ti

@ti.aot.export
@ti.kernel
def count(a: ti.types.ndarray(ti.i32, 1)):
    for i in a:
        a[i] = i

@ti.aot.export_as("halve_f64", template_types={"a": ti.types.ndarray(ti.f64, 1), "by": 2})
@ti.aot.export_as("third_f32", template_types={"a": ti.types.ndarray(ti.f32, 2), "by": 3})
@ti.kernel
def divide(a: ti.types.ndarray(), by: ti.template()):
    for i in ti.grouped(a):
        a[i] /= by

if __name__ == "__main__":
    raise SystemExit("only when it is the program")
"""


def export(folder, script, output):
    (folder / "kernels.py").write_text(script)
    command = [sys.executable, "-m", "taichi_lite", "export", "kernels.py", output]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stderr


@pytest.mark.parametrize("output", ["saved", "saved.tcm"])
def test_the_command_saves_the_marked_kernels(output, tmp_path):
    assert export(tmp_path, SCRIPT, output) == ""
    module = ti.aot.load(tmp_path / output)
    whole, long, short = np.zeros(3, np.int32), np.ones(2), np.full((1, 1), 6, np.float32)
    module.count(whole), module.halve_f64(long), module.third_f32(short)
    assert (whole.tolist(), long.tolist(), short.tolist()) == ([0, 1, 2], [0.5, 0.5], [[2]])


@pytest.mark.backend("cpu")
def test_marking_mistakes_are_explained(tmp_path):
    assert "marks no kernel" in export(tmp_path, "", "saved")
    assert "needs a dtype and an ndim" in export(tmp_path, SCRIPT.replace("f64, 1", "f64"), "saved")
    assert not (tmp_path / "saved").exists()
    with pytest.raises(TypeError, match="goes above @ti.kernel"):
        ti.aot.export(lambda: 0)


def test_each_instance_of_a_template_is_named_for_its_values(tmp_path):
    total, unnamed = ti.field(ti.i32, ()), ti.field(ti.i32, ())

    @ti.kernel
    def add(x: ti.template(), n: ti.template()):
        x[None] += n

    module = ti.aot.Module()
    module.add_field("total", total)
    with module.add_kernel_template(add) as template:
        names = [template.instantiate(x=total, n=n) for n in (6, 80)]
        with pytest.raises(TypeError, match="name a field with add_field"):
            template.instantiate(x=unnamed, n=1)
    assert names == ["add(n=6, x=total)", "add(n=80, x=total)"]
    module.save(tmp_path)
    loaded = ti.aot.load(tmp_path)
    for name in names:
        getattr(loaded, name)()
    assert loaded.total[None] == 86
