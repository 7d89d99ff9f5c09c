"""Runs a script or a module in which `import taichi` gives taichi_lite."""

from __future__ import annotations

import importlib.util
import os
import runpy
import sys
from collections.abc import Sequence

from taichi_lite._compat.alias import install_as_taichi


def run_script(path: str, arguments: Sequence[str], name: str = "__main__") -> None:
    sys.argv = [path, *arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    install_as_taichi()
    # Kernels are read from the file, which has to be found after a change of directory too.
    runpy.run_path(os.path.abspath(path), run_name=name)


def has_module(name: str) -> bool:
    """It looks only for the outermost package, since finding the rest would run that."""
    package = name.partition(".")[0]
    return bool(package) and importlib.util.find_spec(package) is not None


def run_module(name: str, arguments: Sequence[str]) -> None:
    sys.argv = ["-m", *arguments]  # as Python has it until the module is found
    install_as_taichi()
    runpy.run_module(name, run_name="__main__", alter_sys=True)
