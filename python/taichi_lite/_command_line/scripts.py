"""Runs a script in which `import taichi` gives taichi_lite."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.util
import os
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from taichi_lite import _unsupported


class _Alias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Each `taichi.x` is the very module `taichi_lite.x`, so that no module loads twice."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name.partition(".")[0] == "taichi" else None

    def exec_module(self, module: ModuleType) -> None:
        own_name = "taichi_lite" + module.__name__.removeprefix("taichi")
        if importlib.util.find_spec(own_name) is None:
            parent, _, child = own_name.rpartition(".")
            reason = _unsupported.missing_attribute(parent, child)
            raise ModuleNotFoundError(str(reason), name=module.__name__)
        sys.modules[module.__name__] = importlib.import_module(own_name)


def run_script(path: str, arguments: Sequence[str]) -> None:
    sys.meta_path.insert(0, _Alias())
    sys.argv = [path, *arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    # Kernels are read from the file, which has to be found after a change of directory too.
    runpy.run_path(os.path.abspath(path), run_name="__main__")
