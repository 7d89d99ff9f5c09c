"""Runs a script in which `import taichi` gives taichi_lite."""

from __future__ import annotations

import os
import runpy
import sys
from collections.abc import Sequence

from taichi_lite._compat.alias import TaichiAlias


def run_script(path: str, arguments: Sequence[str]) -> None:
    sys.meta_path.insert(0, TaichiAlias(path))
    sys.argv = [path, *arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    # Kernels are read from the file, which has to be found after a change of directory too.
    runpy.run_path(os.path.abspath(path), run_name="__main__")
