import os
import re
import subprocess
import sys

import numpy as np
import pytest

import compare
import drawing
import everyday.with_taichi_lite
import limits
import local_vectors
import measure
import recursion
import recursive_kernels
import serial_batches
import sorts
import taichi_lite as ti
import textures
import with_ops
import with_taichi_lite
from everyday.workloads import EVERYDAY, PAIR_FORCES
from tables import Table, run_script
from workloads import CALLS, OPS, WORKLOADS, Job

from ..support.virtual_display import virtual_display

QUICK = ["--shrink", "1024", "--samples", "1", "--steps", "1"]


@pytest.fixture
def run_benchmarks(arch):
    return lambda name: measure.main(
        ["--arch", "cpu" if arch == ti.cpu else "cuda", "--only", name, *QUICK]
    )


@pytest.mark.parametrize("name", WORKLOADS)
def test_each_workload_gives_the_right_answer(run_benchmarks, name, capsys):
    assert run_benchmarks(name) == 0
    row = capsys.readouterr().out.splitlines()[-1]
    assert row.startswith(name)
    assert ("GB/s" in row) == (WORKLOADS[name].flops is None)


@pytest.mark.parametrize(
    "name", [*EVERYDAY, *(pytest.param(name, marks=pytest.mark.large) for name in PAIR_FORCES)]
)
def test_each_everyday_workload_gives_the_right_answer_at_every_step(name):
    workload = (EVERYDAY | PAIR_FORCES)[name]
    inputs = workload.inputs(workload.size // 1024)
    job = getattr(everyday.with_taichi_lite, name)(**inputs)
    for _ in range(2):
        job.step()
        assert workload.accepts(job.result(), workload.answer(**inputs))


@pytest.mark.backend("cpu")
def test_the_benchmark_of_sorts_notices_a_wrong_answer(monkeypatch, capsys):
    quick = ["--shrink", "4096", "--samples", "1", "--dtypes", "int32", "float64"]
    assert sorts.main(quick) == 0
    monkeypatch.setattr(ti.algorithms, "parallel_sort", lambda keys, values: keys.sort())
    assert sorts.main(quick) == 1
    assert capsys.readouterr().out.count("WRONG") == 12


def test_the_reference_for_pair_forces_finds_every_pair():
    workload = PAIR_FORCES["lennard_jones_cells"]
    inputs = workload.inputs(1)
    position, box = inputs["position"].astype(np.float64), inputs["box"]
    offset = (position[:, None] - position + box / 2) % box - box / 2
    r = np.linalg.norm(offset, axis=-1, keepdims=True)
    r[(r == 0) | (r >= 2.5)] = np.inf
    expected = (4 * (12 / r**13 - 6 / r**7) * offset / r).sum(axis=1)
    np.testing.assert_allclose(workload.answer(**inputs), expected, atol=1e-8)


def test_a_share_is_of_the_nearest_limit_at_its_best():
    rates = iter([20e9, 40e9, 10e9])
    memory = limits.Limit(1e9, "GB/s", lambda: next(rates))
    arithmetic = limits.Limit(2e9, "GFLOP/s", lambda: 100e9)
    for limit in (memory, memory, memory, arithmetic):
        limit.sample()
    assert limits.describe_share([arithmetic, memory], seconds=0.05) == "50% of 40 GB/s"
    assert limits.describe_share([arithmetic, memory], seconds=0.02).startswith("no limit found")


def test_a_summary_gives_the_mean_the_median_and_the_worst(capsys):
    table = Table("title", ["taichi_lite", "numba"], rounds=1)
    for theirs in (0.5, 1, 16):
        ours = {"right": True, "seconds": 1, "compile": 1}
        table.add(str(theirs), {"taichi_lite": ours, "numba": ours | {"seconds": theirs}}.get)
    table.summarise()
    assert "geometric mean 2.00x, median 1.00x, worst 0.50x" in capsys.readouterr().out


@pytest.mark.parametrize("name", [name for name in OPS | CALLS if hasattr(with_ops, name)])
@pytest.mark.large
def test_each_op_workload_gives_the_right_answer(name):
    workload = (OPS | CALLS)[name]
    inputs = workload.inputs(100)
    assert workload.accepts(getattr(with_ops, name)(**inputs).result(), workload.answer(**inputs))


@pytest.mark.backend("cpu")
@pytest.mark.backend("cpu")
def test_the_drawing_benchmark_draws_each_scene_and_watches_memory():
    pytest.importorskip("wgpu")
    command = [sys.executable, drawing.__file__, "--count=300", "--turns=1", "--frames=5"]
    with virtual_display(1024, 768):
        printed = subprocess.check_output(command, text=True)
    assert all(f"\n{row} " in printed for row in (*drawing.NAMES, "resident MiB"))


@pytest.mark.backend("cpu")
def test_the_texture_benchmark_times_each_action():
    command = [sys.executable, textures.__file__, "--size=32", "--turns=1"]
    printed = subprocess.check_output(command, text=True)
    assert all(f"\n{action} rgba8 " in printed for action in textures.ACTIONS)


@pytest.mark.backend("cpu")
def test_the_benchmark_of_serial_batches_runs():
    assert serial_batches.main(["--only", "chain_poses", "--rounds", "1", "--shrink", "16"]) == 0


def test_the_benchmark_of_local_vectors_runs():
    assert local_vectors.main(["--only", "bubble_sort", "--rounds", "1", "--shrink", "1024"]) == 0


@pytest.mark.backend("cpu")
def test_the_recursion_benchmark_runs_each_function():
    for name in recursion.NAMES:
        job = getattr(recursive_kernels, name)(1024)
        job.step()
        assert job.result().any()
    assert recursion.main(["--only", "fibonacci", "--rounds", "1", "--shrink", "1024"]) == 0


@pytest.mark.backend("cpu")
def test_the_graph_benchmark_gives_the_right_answer():
    figures = run_script("graph_launches.py", "trial", '["taichi_lite", 11]')
    assert figures["right"]
    assert {"graph", "calls"} <= figures.keys()


def test_pictures_that_differ_or_are_blank_do_not_agree():
    picture = np.ones((30, 30, 4))
    spotted = picture.copy()
    spotted[0, :3] = 0.9
    assert drawing.pictures_agree([picture, picture - 0.01])
    assert not drawing.pictures_agree([picture, spotted])
    assert not drawing.pictures_agree([0 * picture] * 2)


def test_the_comparison_runs_each_kind_of_trial_with_no_peers(capsys):
    sections = ["--sections", "everyday", "calls", "gallery", "startup"]
    only = ["--only", "row_sums", "launch", "cloth"]
    assert compare.main([*sections, *only, "--rounds", "1", "--peers"]) == 0
    report = capsys.readouterr().out
    for row in ("row_sums", "launch", "cloth", "warm cache"):
        assert re.search(rf"^{row} +\d+\.\d\d", report, re.MULTILINE)


@pytest.mark.backend("cpu")
def test_a_simulation_that_no_peer_ran_is_not_called_checked(tmp_path, monkeypatch, capsys):
    (tmp_path / "taichi.py").write_text("raise ImportError('broken')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    compare.main(["--sections", "gallery", "--only", "cloth", "--rounds", "1", "--peers", "taichi"])
    assert re.search(r"^cloth +FAILED .*no peer checks it$", capsys.readouterr().out, re.MULTILINE)


@pytest.mark.backend("cpu")
def test_the_gallery_imports_under_a_peer_that_has_only_public_names(tmp_path):
    (tmp_path / "peer.py").write_text("from taichi_lite import *\nfrom taichi_lite import math")
    program = f"""
import importlib, packages
packages.adopt("peer")
for name in {list(compare.GALLERY)}:
    print(importlib.import_module(f"taichi_lite.examples.{{name}}").ti.__name__)
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.split().count("peer") == len(compare.GALLERY)


@pytest.mark.backend("cpu")
def test_the_peak_memory_of_a_start_leaves_out_the_parent(tmp_path):
    held = np.ones(2**29, np.uint8)
    assert 0 < run_script("first_step.py", "taichi_lite", str(tmp_path))["memory"] < held.nbytes


def test_a_wrong_answer_gets_no_time_and_fails_the_run(run_benchmarks, monkeypatch, capsys):
    wrong = Job(lambda: None, lambda: np.float32(0))
    monkeypatch.setattr(with_taichi_lite, "negative_max", lambda x: wrong)
    assert run_benchmarks("negative_max") == 1
    assert re.search(r"negative_max +WRONG", capsys.readouterr().out)


@pytest.mark.parametrize("size", [1, 15, 100])
@pytest.mark.parametrize("wrong", [2.0, np.nan, np.inf])
def test_one_wrong_element_anywhere_fails_the_check(size, wrong):
    expected = np.ones(size, np.float32)
    assert WORKLOADS["triad"].accepts(expected.copy(), expected)
    for position in range(size):
        result = expected.copy()
        result[position] = wrong
        assert not WORKLOADS["triad"].accepts(result, expected)


@pytest.mark.backend("cuda")
@pytest.mark.parametrize("name", WORKLOADS)
def test_the_workloads_need_no_local_memory(name, cuda_toolkit, tmp_path):
    workload = WORKLOADS[name]
    kernel = getattr(with_taichi_lite, name)(**workload.inputs(workload.size)).step
    ptx = ti.inspect(kernel).assembly
    (tmp_path / "kernel.ptx").write_text(ptx)
    target = re.search(r"\.target (sm_\d+)", ptx)[1]
    for gpu in {target, "sm_90"}:
        command = [cuda_toolkit / "bin/ptxas", "--verbose", f"--gpu-name={gpu}", "kernel.ptx"]
        report = subprocess.check_output(command, cwd=tmp_path, stderr=subprocess.STDOUT, text=True)
        sizes = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", report)
        assert sizes == ["0"] * 3 * ptx.count(".entry"), report
