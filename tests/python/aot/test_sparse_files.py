"""The files of a module with sparse trees: those of each version, and damage to them."""

import functools
import operator
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

import taichi_lite as ti

from .test_files import ARCH, VERSIONS, edit_manifest, xxh64


@pytest.fixture(scope="module")
def new_sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    script = Path(__file__).with_name("saved_modules") / "save.py"
    subprocess.run([sys.executable, script, folder], check=True)
    return folder


@pytest.fixture
def directory(new_sample, tmp_path):
    return shutil.copytree(new_sample / ARCH, tmp_path / "copy")


@pytest.mark.parametrize("version", [*VERSIONS[2:], None], ids=lambda path: path and path.name)
def test_a_module_from_each_version_with_trees_still_has_them(version, new_sample):
    loaded = ti.aot.load((version or new_sample) / ARCH)
    assert [loaded.remove_peaks(above) for above in (6, 0, 0)] == [[3, 1], [2, 2], [1, 2]]
    assert loaded.peaks.to_numpy().tolist() == [15, -16, 0, 0, 0, 0]


# The first tree is pointer(8).bitmasked(4), and the second is a list.
@pytest.mark.parametrize(
    ("place", "value", "problem"),
    [
        ("trees/0/nodes", [], "layout is impossible"),
        ("trees/0/nodes/0/kind", "hash", "not supported"),
        ("trees/0/nodes/1/parent", 2, "layout is impossible"),
        ("trees/0/nodes/1/kind", "dense", "columns do not match"),
        ("trees/0/nodes/1/axes/0/extent", 5, "columns do not match"),
        ("trees/0/nodes/1/axes/0/extent", 2**62, "too large"),
        ("trees/0/columns/1/item_bytes", 8, "columns do not match"),
        ("trees/1/nodes/1/max_length", 2**20, "layout is impossible"),
        ("trees/1/nodes/1/head", 1, "layout is impossible"),
        ("trees/0/contents/0/node", 0, "not those of a sparse node"),
        ("trees/0/contents/0/file", "other", "not listed"),
        ("trees/0/contents/1/node", 1, "belong to another node"),
        ("trees/0/contents/1/scalars/0/column", 1, "not in a column of data"),
        ("trees/0/contents/1/scalars/0/offset", 2, "outside its cell"),
        ("trees/0/contents/1/scalars/0/dtype", "u8", "does not hold cells"),
        ("fields/1/extents/0", 8, "does not match its extents"),
        ("fields/1/sparse/0/tree", 2, "not listed"),
        ("fields/1/sparse/0/column", 0, "not in a column of data"),
        ("kernels/-1/trees/0/parameter", 0, "do not match its sparse trees"),
        ("kernels/-1/trees/0/columns", 99, "do not match its sparse trees"),
        ("kernels/-1/trees/0/columns", 1, "memory that is not listed"),
        ("kernels/-1/code/0/trees/0/parameter", 2, "do not match its sparse trees"),
    ],
)
def test_a_manifest_with_an_impossible_tree_says_why(directory, place, value, problem):
    def edit(manifest):
        *path, last = (int(key) if key[-1].isdigit() else key for key in place.split("/"))
        functools.reduce(operator.getitem, path, manifest["module"])[last] = value

    edit_manifest(directory, edit, seal=True)
    with pytest.raises(ti.TaichiRuntimeError, match=problem):
        ti.aot.load(directory)


def run_of(first, count, *heights):
    return struct.pack(f"<qq{len(heights)}h", first, count, *heights)


def replace_heights(directory, data):
    def edit(manifest):
        module = manifest["module"]
        module["trees"][0]["contents"][1]["file"] = "cells"
        module["files"]["cells"] = {"bytes": len(data), "checksum": xxh64(data)}

    (directory / "cells").write_bytes(data)
    edit_manifest(directory, edit, seal=True)


def test_active_cells_are_stored_as_the_docs_say(directory):
    replace_heights(directory, run_of(5, 3, 1, 9, 1) + run_of(31, 1, 0))
    loaded = ti.aot.load(directory)
    assert (loaded.remove_peaks(8), loaded.peaks[0]) == ([4, 1], 6 - 16)


@pytest.mark.parametrize(
    "data",
    [run_of(-1, 1, 7), run_of(32, 1, 7), run_of(0, 0), run_of(3, 2, 7, 7), run_of(0, 2, 7), b"\0"],
    ids=["before", "after", "empty", "past its block", "too few scalars", "truncated"],
)
def test_cells_that_the_node_does_not_have_are_refused(directory, data):
    replace_heights(directory, data)
    with pytest.raises(ti.TaichiRuntimeError, match="cells.* does not hold cells"):
        ti.aot.load(directory)
