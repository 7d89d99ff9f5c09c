"""Modules saved as one file."""

import zipfile

import numpy as np
import pytest

import taichi_lite as ti


@pytest.fixture
def module():
    table = ti.field(ti.i32, 4)
    table.from_numpy(np.int32([2, 3, 5, 7]))

    @ti.kernel
    def scale(x: ti.types.ndarray(ti.i32, 1)):
        for i in x:
            x[i] *= table[i]

    builder = ti.graph.GraphBuilder()
    builder.dispatch(scale, ti.graph.Arg(ti.graph.ArgKind.NDARRAY, "x", ti.i32, ndim=1))
    made = ti.aot.Module()
    made.add_kernel(scale)
    made.add_graph("step", builder.compile())
    return made


def test_an_archive_loads_as_it_is_or_unpacked(module, tmp_path):
    path = tmp_path / "new" / "primes.tcm"
    module.archive(path)
    module.archive(str(path))
    assert list(path.parent.iterdir()) == [path]
    with zipfile.ZipFile(path) as archive:
        archive.extractall(tmp_path / "unpacked.tcm")
    for loaded in map(ti.aot.load, (path, tmp_path / "unpacked.tcm")):
        x = np.ones(8, np.int32)
        loaded.scale(x[:4])
        loaded.step.run({"x": x[::2]})
        assert x.tolist() == [4, 3, 15, 7, 5, 1, 7, 1]


def test_what_is_no_archive_is_refused(module, tmp_path):
    with pytest.raises(ValueError, match=r"must end in \.tcm"):
        module.archive(tmp_path / "module.zip")
    path = tmp_path / "module.tcm"
    module.archive(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(RuntimeError, match="is damaged"):
        ti.aot.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("metadata.json", "{}")
    with pytest.raises(RuntimeError, match="taichi_lite did not save"):
        ti.aot.load(path)
