"""Runs a script or a module in which `import taichi` gives taichi_lite."""

from __future__ import annotations

import builtins
import importlib.util
import os
import runpy
import sys
import zipfile
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from types import ModuleType

from taichi_lite._compat.alias import install_as_taichi
from taichi_lite._compat.torch_scatter_alias import install_as_torch_scatter


def _new_module(name: str) -> ModuleType:
    """It stays registered after the program's last line, where `runpy.run_path` would remove it.

    Threads and `atexit` handlers still run then, and `pickle` finds the program's classes there.
    """
    module = sys.modules[name] = ModuleType(name)
    vars(module)["__builtins__"] = builtins
    return module


def _stand_in() -> None:
    install_as_taichi()
    # A program that has the real one may use its native operators, which ours does not define.
    if not has_module("torch_scatter"):
        install_as_torch_scatter()


def run_script(path: str, arguments: Sequence[str], name: str = "__main__") -> None:
    sys.argv = [path, *arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    _stand_in()
    # Kernels are read from the file, which has to be found after a change of directory too.
    path = os.path.abspath(path)
    if zipfile.is_zipfile(path):
        runpy.run_path(path, run_name=name)
        return
    module = _new_module(name)
    module.__file__ = path
    module.__loader__ = loader = SourceFileLoader(name, path)
    exec(loader.source_to_code(loader.get_data(path), path), vars(module))


def has_module(name: str) -> bool:
    """It looks only for the outermost package, since finding the rest would run that."""
    package = name.partition(".")[0]
    return bool(package) and importlib.util.find_spec(package) is not None


def run_module(name: str, arguments: Sequence[str]) -> None:
    sys.argv = ["-m", *arguments]  # as Python has it until the module is found
    _stand_in()
    _new_module("__main__")
    runpy._run_module_as_main(name)  # type: ignore[attr-defined]  # what `python -m` calls
