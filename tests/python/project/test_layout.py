import re
import subprocess
import sys
from pathlib import Path

import pytest

import check_includes
import taichi_lite as ti

ROOT = Path(__file__).resolve().parents[3]
PASSES = ROOT / "taichi_lite/passes"


# In the root, the C++ folder taichi_lite/ would import as an empty namespace package.
@pytest.mark.parametrize("from_root", [True, False])
def test_the_real_package_imports_from_any_folder(from_root, tmp_path):
    command = [sys.executable, "-c", "import taichi_lite as ti; ti.kernel; print(ti.__file__)"]
    printed = subprocess.check_output(command, cwd=ROOT if from_root else tmp_path, text=True)
    assert printed.strip() == ti.__file__


@pytest.mark.parametrize(
    ("folder", "header", "allowed"),
    [
        ("runtime", "<vector>", True),
        ("runtime", '"taichi_lite/runtime/dtype.h"', True),
        ("runtime", '"taichi_lite/ir/node.h"', False),
        ("runtime", '"../codegen/jit.h"', False),
        ("taichi_lite", '"taichi_lite/codegen/jit.h"', False),
        ("taichi_lite", '"codegen/jit.h"', False),
        ("taichi_lite", "<llvm/IR/Module.h>", False),
        ("codegen", "<llvm/IR/Module.h>", True),
        ("codegen", "<pybind11/pybind11.h>", False),
        ("python", '"taichi_lite/codegen/jit.h"', True),
    ],
)
def test_includes_must_follow_the_dependency_order(folder, header, allowed, tmp_path):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "file.cpp").write_text(f"#include {header}\n")
    assert len(list(check_includes.violations(tmp_path))) == (0 if allowed else 1)


def test_the_header_of_each_pass_shows_a_kernel_before_and_after():
    names = re.findall(r"\(NAMED\((\w+)\)", (PASSES / "pipeline.cpp").read_text())
    assert "demote_atomics" in names
    example = re.compile(r"^//   Before +After\n//   .*\w", re.M)
    headers = {path.stem: path.read_text() for path in PASSES.glob("*/*.h")}
    assert [name for name in names if not example.search(headers[name])] == []
