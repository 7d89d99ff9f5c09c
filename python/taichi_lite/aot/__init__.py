"""Kernels compiled ahead of time, into modules that run with neither Python nor LLVM."""

from pathlib import Path

from taichi_lite.aot._export import Module
from taichi_lite.aot._load import LoadedModule, load
from taichi_lite.aot._marks import export, export_as

__all__ = ["LoadedModule", "Module", "cmake_prefix", "export", "export_as", "load"]


def cmake_prefix() -> Path:
    """The folder to add to CMAKE_PREFIX_PATH for the C++ runtime that comes with the wheel."""
    prefix = Path(__file__).resolve().parent.parent / "native"
    if not prefix.is_dir():
        raise FileNotFoundError(
            "this taichi_lite was not installed from a wheel, so it holds no C++ runtime; "
            "run `cmake --install build --prefix PREFIX` and use that prefix"
        )
    return prefix
