"""Separate CMake projects, built against an installed copy of this checkout's build."""

import re
from pathlib import Path

import numpy as np
import pytest

import mpm
import mpm_export
import taichi_lite as ti

from .programs import ON_CUDA, ROOT, run

BACKENDS = ["cpu", "cuda"]
CELLS, STEPS = 32, 20
ODD_NAMES = ["new", "a b", "a_b", "std", "Kernels", "SHOUT", '");\n#include <nothing>\\', "é", "1"]


def build_project(source, prefix, folder):
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DMODULES={folder / 'cpu'}"]
    run("cmake", "-G", "Ninja", "-S", source, "-B", folder / "build", *options)
    run("cmake", "--build", folder / "build")


@pytest.fixture(scope="module")
def application(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("application")
    ti.init(arch=ti.cpu)
    simulation = mpm.Simulation(CELLS)
    for backend in BACKENDS:
        mpm_export.export(simulation, folder / backend / "mpm", getattr(ti, backend))
    build_project(ROOT / "examples/mpm_application", prefix, folder)
    return folder


def cell_list():
    """The graph that clients/export_cell_list.cpp makes too."""
    floats, integers = ti.types.ndarray(ti.f32, 1), ti.types.ndarray(ti.i32, 1)

    @ti.kernel
    def count(x: floats, cell: integers, ids: integers, starts: integers):
        for c in starts:
            starts[c] = 0
        for i in x:
            cell[i], ids[i] = int(x[i]), i
            starts[cell[i]] += 1

    x, cell, ids, starts = (
        ti.graph.Arg(ti.graph.ArgKind.NDARRAY, name, ti.f32 if name == "x" else ti.i32, 1)
        for name in ("x", "cell", "ids", "starts")
    )
    builder = ti.graph.GraphBuilder()
    builder.dispatch(count, x, cell, ids, starts)
    builder.dispatch(ti.algorithms.prefix_sum, starts, exclusive=True, out=starts)
    builder.dispatch(ti.algorithms.parallel_sort, cell, ids)
    return builder.compile()


@pytest.fixture(scope="module")
def clients(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clients")
    ti.init(arch=ti.cpu)
    grid, factor = ti.field(ti.i32, (2, 3)), ti.field(ti.i32, ())
    factor[None] = 2
    marks = ti.field(ti.i32)
    ti.root.pointer(ti.i, 3).bitmasked(ti.i, 2).place(marks)
    marks[5] = 9
    vast = ti.field(ti.i32)
    node = ti.root
    for _ in range(5):
        node = node.pointer(ti.ijk, 16)
    node.dense(ti.ijk, 4).place(vast)  # its number of cells is 0, modulo 2^64
    point, matrix = ti.types.vector(2, ti.f64), ti.types.matrix(2, 2, ti.f64)

    @ti.kernel
    def saxpy(a: ti.f32, x: ti.types.ndarray(ti.f32, 1), y: ti.types.ndarray(ti.f32, 1)):
        for i in x:
            y[i] += a * x[i]

    @ti.kernel
    def transformed_sum(points: ti.types.ndarray(point, 1), m: matrix) -> tuple[point, ti.i32]:
        total = point(0)
        for i in points:
            total += m @ points[i]
        return total, points.shape[0]

    @ti.kernel
    def double_grid():
        for i, j in grid:
            grid[i, j] *= factor[None]

    @ti.kernel
    def add(double: ti.i8, kernels_: ti.i64) -> ti.i64:
        return double + kernels_

    @ti.kernel
    def count_marks() -> ti.i32:
        count = 0
        for _ in marks:
            count += 1
        return count

    a = ti.graph.Arg(ti.graph.ArgKind.SCALAR, "a", ti.f32)
    x, y = (ti.graph.Arg(ti.graph.ArgKind.NDARRAY, name, ti.f32, 1) for name in "xy")
    builder = ti.graph.GraphBuilder()
    for launch in [(saxpy, a, x, y), (double_grid,), (saxpy, a, y, y)]:
        builder.dispatch(*launch)

    for backend in BACKENDS:
        module = ti.aot.Module(getattr(ti, backend))
        module.add_graph("three steps", builder.compile())
        for kernel in (saxpy, transformed_sum, double_grid, count_marks):
            module.add_kernel(kernel)
        for name in ODD_NAMES:
            module.add_kernel(add, name=name)
        for name, field in {"grid": grid, "marks": marks, "vast": vast}.items():
            module.add_field(name, field)
        module.save(folder / backend / "class")
        module = ti.aot.Module(getattr(ti, backend))
        module.add_graph("build", cell_list())
        module.save(folder / backend / "cells")
    build_project(Path(__file__).with_name("clients"), prefix, folder)
    return folder


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_application_matches_the_python_run(application, backend, tmp_path):
    simulation = mpm.Simulation(CELLS)
    start = simulation.position.to_numpy()
    for _ in range(STEPS):
        simulation.step()
    expected = simulation.position.to_numpy()

    program, module = application / "build/mpm_application", application / backend / "mpm"
    output = run(program, module, str(STEPS), tmp_path / "positions")
    positions = np.fromfile(tmp_path / "positions", np.float32).reshape(-1, 2)
    assert np.abs(expected - start).max() > 1e-4
    np.testing.assert_allclose(positions, expected, atol=1e-6, rtol=0)
    mean = re.search(r"mean position: (\S+) (\S+)", output).groups()
    np.testing.assert_allclose(np.float64(mean), expected.mean(axis=0), rtol=1e-4)
    assert f"steps on {'x86-64' if backend == 'cpu' else 'sm_'}" in output


def test_every_header_that_an_installed_one_includes_is_installed(prefix):
    headers = prefix.glob("include/**/*.h")
    included = {
        name for path in headers for name in re.findall('#include "(.*)"', path.read_text())
    }
    assert len(included) > 20
    assert [name for name in included if not (prefix / "include" / name).exists()] == []


def test_the_application_reports_a_missing_module(application, tmp_path):
    assert "is missing" in run(application / "build/mpm_application", tmp_path, "1", status=1)


def test_the_runtime_is_small_and_needs_no_llvm_or_python(application, prefix, tmp_path):
    program, library = application / "build/mpm_application", prefix / "lib/libtaichi_lite_c.so"
    for binary in (program, library, *application.glob("cpu/mpm/*.so")):
        assert not re.search("llvm|python", run("ldd", binary).replace(str(prefix), ""), re.I)
        assert not re.search(r"llvm::|\bPy[A-Z_]", run("nm", "--demangle", binary))
    for binary in (library, program, prefix / "lib/libtaichi_lite_runtime.a"):
        run("strip", binary, "-o", tmp_path / "stripped")
        assert (tmp_path / "stripped").stat().st_size < 1_000_000


@pytest.mark.parametrize("backend", BACKENDS)
def test_from_cpp(clients, backend):
    target = run(clients / "build/from_cpp", clients / backend / "class")
    assert target.startswith("x86-64" if backend == "cpu" else "sm_")


@pytest.mark.parametrize("backend", BACKENDS)
def test_from_c(clients, backend):
    assert run(clients / "build/from_c", clients / backend / "class").splitlines() == [
        '2: "absent/manifest.json" is missing',
        "1: the module cannot be null",
        "saxpy grid 1",
        "1: there is no dtype 77",
        "12 26",
        "42",
        "2x3 ends with 12",
        "1 active, ending with 9",
        "0 active, ending with 0",
        "2 active, ending with 4",
        "1: the field 'grid' is dense, so its cells are always active",
        "0 active, ending with 0",
    ]


@pytest.mark.skipif(ON_CUDA, reason="the program saves a CPU module")
def test_python_loads_what_the_installed_compiler_saves(clients, tmp_path):
    run(clients / "build/exporting", tmp_path)
    histogram, bins = ti.aot.load(tmp_path).histogram, np.zeros(4, np.int32)
    assert histogram(np.float32([0.1, 0.15, 0.7]), bins) == 3
    assert bins.tolist() == [2, 0, 1, 0]
    with pytest.raises(ti.TaichiRuntimeTypeError, match="without code for.*2\\^31 or more"):
        histogram(np.broadcast_to(np.float32(0), 2**31), bins)
    loaded = ti.aot.load(tmp_path)
    assert loaded.deposit(np.int32([[-512, 511], [-505, 504], [-512, 511]])) == 64
    assert (loaded.mass[-512, 511], loaded.mass[-300, 7]) == (2, 0)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_op_library_from_cpp(clients, backend):
    assert run(clients / "build/with_ops", backend).split() == ["-2", "0", "-7"]


@pytest.mark.parametrize("language", ["Python", "C++"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_saved_cell_list_runs_with_no_python_and_no_llvm(clients, backend, language, tmp_path):
    program, module = clients / "build/cell_list", clients / backend / "cells"
    if language == "C++":
        run(clients / "build/export_cell_list", module := tmp_path, backend)
    assert not re.search(r"llvm::|\bPy[A-Z_]", run("nm", "--demangle", program))
    *verdicts, refusal = run(program, module, "700000" if backend == "cpu" else "9000").splitlines()
    assert verdicts == ["right"] * 4
    assert "'cell' of build has length 3, but 'ids' that goes with it has length 4" in refusal
