"""The docs agree with the product: their programs run, and the files that they name exist."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import taichi_lite as ti

ROOT = Path(__file__).resolve().parents[3]
DOCS = ROOT / "docs"
OPTIONAL_PACKAGES = {"torch-scatter": ["torch"], "paraview": ["pyevtk"], "ui": ["wgpu", "slimgui"]}


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / f"{page}.md").read_text(), re.M | re.S)


def write_program(page, folder):
    """The Python blocks of a page, joined in order."""
    blocks = blocks_of(page, "python")
    assert blocks
    (folder / "page.py").write_text("\n".join(["import taichi_lite as ti", *blocks]))
    return folder / "page.py"


@pytest.mark.large
@pytest.mark.parametrize(
    "page",
    [
        "autodiff",
        "distributed",
        "from-taichi",
        "graphs",
        "language",
        "linalg",
        "ordinary-python",
        "paraview",
        "quantised",
        "recursion",
        "runtime",
        "saving",
        "simt",
        "sorting",
        "sparse",
        "textures",
        "torch-scatter",
        "tutorial",
        "ui",
        "visualization",
    ],
)
def test_the_examples_of_a_page_run(page, tmp_path):
    for package in OPTIONAL_PACKAGES.get(page, []):
        pytest.importorskip(package)
    done = subprocess.run(
        [sys.executable, "-W", "error", write_program(page, tmp_path)],
        cwd=tmp_path,
        env=os.environ | {"TI_GUI_SHOW": "0"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr


def test_the_files_that_the_architecture_names_exist():
    paths = re.findall(r"`(\w+/[\w/]*(?:\.\w+)?)`", (DOCS / "architecture.md").read_text())
    assert "codegen/jit.cpp" in paths
    starts = ["", "python/taichi_lite", "taichi_lite", "taichi_lite/passes", "codegen"]
    assert [path for path in paths if not any((ROOT / s / path).exists() for s in starts)] == []


@pytest.mark.backend("cpu")
@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="needs x86-64-v3")
def test_the_architecture_shows_the_real_ir_of_its_kernel(tmp_path):
    def words(listing):
        return " ".join(re.sub("#.*", "", listing).split())

    program = runpy.run_path(write_program("architecture", tmp_path))
    inspection = ti.inspect(program["axpy"], 2.0)
    passes = ["promote_variables", "lower_layout", "mask_lanes"]
    for name, shown in zip(passes, blocks_of("architecture", "text"), strict=True):
        assert words(shown) in words(inspection.ir_after(name))
