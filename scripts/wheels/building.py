"""Builds the source archive, and manylinux wheels from that archive."""

import shutil
import sys
from pathlib import Path

from build import ProjectBuilder

from wheels.environments import PLATFORM, ROOT, Toolchain, run

# Each library in the wheel, with the conda-forge package that it comes from.
BUNDLED = {
    "LLVM": "llvmdev",
    "Eigen": "eigen",
    "nlohmann-json": "nlohmann_json",
    "xxHash": "xxhash",
    "zlib": "zlib",
    "zstd": "zstd-static",
}


def only(folder: Path, pattern: str) -> Path:
    (path,) = folder.glob(pattern)
    return path


def source_archive(folder: Path) -> Path:
    """Packs the checkout into `folder`."""
    run(sys.executable, "-m", "build", "-qq", "--sdist", "--outdir", folder, ROOT)
    return only(folder, "*.tar.gz")


def unpack(archive: Path, source: Path) -> None:
    source.mkdir()
    run("tar", "--extract", "--strip-components=1", "--file", archive, "--directory", source)


def linking_statically(source: Path) -> str:
    return f"-DCMAKE_PROJECT_INCLUDE={source}/cmake/static_libraries.cmake"


def runtime(source: Path, toolchain: Toolchain, folder: Path) -> Path:
    """Builds the C++ runtime in `folder`, and returns the prefix that it is installed in."""
    build, prefix, variables = folder / "build", folder / "prefix", toolchain.variables(source)
    options = ["-DTAICHI_LITE_COMPILER=OFF", linking_statically(source)]
    options += ["--log-level=WARNING", "-DCMAKE_INSTALL_MESSAGE=NEVER"]
    run("cmake", "-S", source, "-B", build, *options, env=variables)
    run("cmake", "--build", build, "--", "--quiet", env=variables)
    run("cmake", "--install", build, "--strip", "--prefix", prefix, env=variables)
    return prefix


def build_environment(source: Path, python: Path, folder: Path) -> Path:
    """Makes `folder` a virtual environment that can build `source`, and returns its Python.

    pip's own build environment has a new path each time, which would defeat the compiler cache.
    """
    requirements = ProjectBuilder(source).build_system_requires
    run(python, "-m", "venv", folder)
    run(folder / "bin/python", "-m", "pip", "install", "--quiet", *requirements)
    return folder / "bin/python"


def copy_licences(toolchain: Toolchain, environment: Path, folder: Path) -> None:
    for library, package in BUNDLED.items():
        shutil.copytree(toolchain.licences_of(package), folder / library)
    shutil.copytree(toolchain.prefix / "share/licenses/libstdc++", folder / "libstdc++")
    pybind11 = only(environment, "lib/python*/site-packages/pybind11-*.dist-info/licenses")
    shutil.copytree(pybind11, folder / "pybind11")


def wheel(source: Path, toolchain: Toolchain, python: Path, native: Path, folder: Path) -> Path:
    """Builds a manylinux wheel in `folder`, with the C++ runtime that is installed in `native`."""
    variables = toolchain.variables(source)
    python = build_environment(source, python, folder / "venv")
    settings = [f"cmake.args={linking_statically(source)}", f"build-dir={folder}/build"]
    run(
        *(python, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation", source),
        *(f"--config-settings={setting}" for setting in settings),
        *("--wheel-dir", folder / "plain"),
        env=variables,
    )

    shutil.unpack_archive(only(folder, "plain/*.whl"), folder / "contents", "zip")
    package = folder / "contents/taichi_lite"
    shutil.rmtree(package / "native")
    shutil.copytree(native, package / "native")
    copy_licences(toolchain, folder / "venv", only(folder, "contents/*.dist-info/licenses"))
    # conda-forge's compilers point each library at their own environment.
    run("patchelf", "--remove-rpath", *package.rglob("*.so"), env=variables)
    (folder / "packed").mkdir()
    run(sys.executable, "-m", "wheel", "pack", folder / "contents", "-d", folder / "packed")

    repair = ["repair", "--plat", PLATFORM, "--only-plat", "--wheel-dir", str(folder)]
    run(sys.executable, "-m", "auditwheel", *repair, only(folder, "packed/*.whl"), env=variables)
    return only(folder, "*.whl")
