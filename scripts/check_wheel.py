"""Checks a wheel's size, contents and dependencies, and runs a kernel from it.

The wheel must already be installed for the Python that runs this script.
"""

import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

SIZE_LIMIT = 40_000_000
SYSTEM_LIBRARIES = re.compile(r"(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z|zstd)|ld-linux.*)\.so\..*")
NOTICES = (
    "THIRD_PARTY_NOTICES.md",
    "LLVM.txt",
    "pybind11.txt",
    "nlohmann-json.txt",
    "xxHash.txt",
    "Eigen.txt",
)
RUNTIME_FILES = (
    "include/taichi_lite/runtime/module/module.h",
    "lib/cmake/taichi_lite/taichi_liteConfig.cmake",
    "lib/libtaichi_lite_c.so",
    "lib/libtaichi_lite_runtime.a",
)
PROGRAM = """
import numpy as np
import taichi_lite as ti

ti.init(arch=ti.cpu)

@ti.kernel
def total(x: ti.types.ndarray()) -> ti.f32:
    result = 0.0
    for i in x:
        result += ti.sin(x[i])
    return result

x = np.linspace(0, 3, 10_000, dtype=np.float32)
np.testing.assert_allclose(total(x), np.sin(x).sum(), rtol=1e-4)

matrix, solver = ti.linalg.SparseMatrix(1, 1), ti.linalg.SparseSolver()
matrix[0, 0] = 4
solver.compute(matrix)
assert ti.distributed.all_reduce(solver.solve([2])) == 0.5
"""


def problems(wheel: Path, folder: Path) -> Iterator[str]:
    if wheel.stat().st_size >= SIZE_LIMIT:
        yield f"it is larger than {SIZE_LIMIT:,} bytes"
    always = [line for line in metadata.requires("taichi_lite") or [] if "extra ==" not in line]
    required = [re.split(r"[^\w.-]", line)[0] for line in always]
    if required != ["numpy"]:
        yield f"it requires {required}, and should need only NumPy"

    unpacked = folder / "unpacked"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(unpacked)
    for name in NOTICES:
        if not (unpacked / "taichi_lite/licenses" / name).is_file():
            yield f"it lacks licenses/{name}"
    if not list((unpacked / "taichi_lite/ui/_shaders").glob("*.wgsl")):
        yield "it lacks the shaders of ti.ui"
    for name in RUNTIME_FILES:
        if not (unpacked / "taichi_lite/native" / name).is_file():
            yield f"it lacks native/{name}"
    for name in ("_base/_core", "linalg/_eigen"):
        if (count := len(list(unpacked.glob(f"taichi_lite/{name}.*.so")))) != 1:
            yield f"it holds {count} builds of {name} instead of one"
    for library in unpacked.glob("taichi_lite/native/lib/lib*"):
        if b"Eigen" in library.read_bytes():
            yield f"{library.name} contains Eigen"
    for extension in unpacked.rglob("*.so"):
        listing = subprocess.check_output(["readelf", "-dSW", extension], text=True)
        if ".symtab" in listing:
            yield f"{extension.name} is not stripped"
        for library in re.findall(r"\(NEEDED\).*\[(.*)\]", listing):
            if not SYSTEM_LIBRARIES.fullmatch(library):
                yield f"{extension.name} needs {library}"

    (folder / "program.py").write_text(PROGRAM, encoding="utf-8")
    if subprocess.run([sys.executable, "-I", "program.py"], cwd=folder, check=False).returncode:
        yield "it does not run a kernel and a solver"


def main() -> str | None:
    wheel = Path(sys.argv[1])
    print(f"{wheel.name}: {wheel.stat().st_size / 1e6:.1f} MB")
    with tempfile.TemporaryDirectory() as folder:
        return "\n".join(f"error: {text}" for text in problems(wheel, Path(folder))) or None


if __name__ == "__main__":
    sys.exit(main())
