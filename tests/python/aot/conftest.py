"""Installed copies of the C++ libraries."""

import pytest

import taichi_lite as ti

from .programs import BUILD, run


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """Everything that this checkout's build installs."""
    if not (BUILD / "build.ninja").exists():
        pytest.skip("needs ./run build")
    path = tmp_path_factory.mktemp("prefix")
    run("cmake", "--build", BUILD, "--target", "taichi_lite_c", "cuda_simulator")
    run("cmake", "--install", BUILD, "--prefix", path)
    return path


@pytest.fixture(scope="session")
def runtime_prefix(request):
    """The wheel's runtime, if the package under test is from a wheel."""
    try:
        return ti.aot.cmake_prefix()
    except FileNotFoundError:
        return request.getfixturevalue("prefix")
