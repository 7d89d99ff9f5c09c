"""Checks a wheel's size, contents and dependencies, and uses it as a user would."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from wheels.building import BUNDLED, only
from wheels.environments import GLIBC, Toolchain, run

SIZE_LIMIT = 40_000_000
SYSTEM_LIBRARIES = re.compile(r"(lib(c|m|dl|rt|pthread|gcc_s)|ld-linux.*)\.so\..*")
FILES = (
    "py.typed",
    "_base/_core.pyi",
    "_base/_core.*.so",
    "linalg/_eigen.*.so",
    "native/include/taichi_lite/runtime/module/module.h",
    "native/lib/cmake/taichi_lite/taichi_liteConfig.cmake",
    "native/lib/libtaichi_lite_c.so",
    "native/lib/libtaichi_lite_runtime.a",
)
# Its argument, if any, is the version of glibc that it must find itself on.
PROGRAM = """
import os
import sys

import numpy as np
import taichi_lite as ti

for version in sys.argv[1:]:
    assert os.confstr("CS_GNU_LIBC_VERSION") == f"glibc {version}"
ti.init(arch=ti.cpu, offline_cache=False)

@ti.kernel
def total(x: ti.types.ndarray(ti.f32, 1)) -> ti.f32:
    result = 0.0
    for i in x:
        result += ti.sin(x[i])
    return result

x = np.linspace(0, 3, 100_000, dtype=np.float32)
np.testing.assert_allclose(total(x), np.sin(x).sum(), rtol=1e-4)

module = ti.aot.Module()
module.add_kernel(total)
module.save("saved")
np.testing.assert_allclose(ti.aot.load("saved").total(x), np.sin(x).sum(), rtol=1e-4)

matrix, solver = ti.linalg.SparseMatrix(1, 1), ti.linalg.SparseSolver()
matrix[0, 0] = 4
solver.compute(matrix)
assert ti.distributed.all_reduce(solver.solve([2])) == 0.5
"""
APPLICATION = """
#include <cmath>
#include <vector>

#include "saved/module.h"

int main() {
  auto module = taichi_lite::aot::Module::load("saved");
  std::vector<float> x = {1, 2};
  const float total = taichi_lite::modules::saved::Kernels(module).total(x);
  return std::abs(total - std::sin(1.0) - std::sin(2.0)) < 1e-5 ? 0 : 1;
}
"""


def problems_of_contents(contents: Path) -> Iterator[str]:
    package, information = contents / "taichi_lite", only(contents, "*.dist-info")
    requirements = metadata.PathDistribution(information).requires or []
    required = [re.split(r"[^\w.-]", line)[0] for line in requirements if "extra ==" not in line]
    if required != ["numpy"]:
        yield f"requires {required}, and should need only NumPy"
    for name in ("THIRD_PARTY_NOTICES.md", "libstdc++", "pybind11", *BUNDLED):
        if not (information / "licenses" / name).exists():
            yield f"lacks licenses/{name}"
    for name in FILES:
        if (count := len(list(package.glob(name)))) != 1:
            yield f"holds {count} of {name} instead of one"
    if not list(package.glob("ui/_shaders/*.wgsl")):
        yield "lacks the shaders of ti.ui"
    for library in package.glob("native/lib/lib*"):
        if b"Eigen" in library.read_bytes():
            yield f"has Eigen in {library.name}"
    for library in contents.rglob("*.so"):
        listing = subprocess.check_output(["readelf", "-dSW", library], text=True)
        if ".symtab" in listing:
            yield f"has {library.name} unstripped"
        if re.search(r"\((RPATH|RUNPATH)\)", listing):
            yield f"has a search path in {library.name}"
        for needed in re.findall(r"\(NEEDED\).*\[(.*)\]", listing):
            if not SYSTEM_LIBRARIES.fullmatch(needed):
                yield f"needs {needed} for {library.name}"


def problems_in_use(wheel: Path, toolchain: Toolchain, python: Path, folder: Path) -> Iterator[str]:
    def fails(*command: str | Path, variables: dict[str, str] | None = None) -> bool:
        return subprocess.run(command, cwd=folder, env=variables, check=False).returncode != 0

    programs = folder / "venv/bin"
    run(python, "-m", "venv", programs.parent)
    run(programs / "python", "-I", "-m", "pip", "install", "--quiet", wheel)
    site = only(programs.parent, "lib/python3.*/site-packages")
    (folder / "program.py").write_text(PROGRAM, encoding="utf-8")
    (folder / "main.cpp").write_text(APPLICATION, encoding="utf-8")

    if fails(programs / "taichi-lite", "run", "program.py"):
        yield "does not run a kernel, a saved module and a solver through `taichi-lite run`"
        return
    with_wheel = os.environ | {"PYTHONPATH": str(site)}
    if fails(*toolchain.with_old_glibc(python), "program.py", GLIBC, variables=with_wheel):
        yield f"does not run on glibc {GLIBC}"
    native = site / "taichi_lite/native"
    link = [f"{native}/lib/libtaichi_lite_runtime.a", "-pthread", "-ldl"]
    if fails("c++", "-std=c++20", f"-I{native}/include", "main.cpp", *link) or fails("./a.out"):
        yield "has a C++ runtime that does not work with this machine's compiler"


def problems(wheel: Path, toolchain: Toolchain, python: Path) -> Iterator[str]:
    """What is wrong with a wheel, each as the rest of a sentence that starts with its name."""
    if wheel.stat().st_size >= SIZE_LIMIT:
        yield f"is larger than {SIZE_LIMIT:,} bytes"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.unpack_archive(wheel, folder / "contents", "zip")
        yield from problems_of_contents(folder / "contents")
        yield from problems_in_use(wheel, toolchain, python, folder)
