"""Makes `import taichi` give taichi_lite."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from taichi_lite._base import unsupported
from taichi_lite._compat import private_modules


def _examples_spec(script: str) -> ModuleSpec:
    """`taichi.examples` as a namespace of the user's own copies of Taichi's examples."""
    around = [each for each in Path(script).parents if each.name == "examples"]
    package = PathFinder.find_spec("taichi")
    roots = (package and package.submodule_search_locations) or []
    folders = [*around, *(Path(root, "examples") for root in roots)]
    spec = ModuleSpec("taichi.examples", None)
    spec.submodule_search_locations = [
        str(folder) for folder in folders if (folder / "patterns.py").is_file()
    ]
    if not spec.submodule_search_locations:
        raise ModuleNotFoundError(
            "taichi_lite does not include taichi.examples; install the taichi package, whose "
            "examples are then used, or put the script in a copy of its examples folder",
            name=spec.name,
        )
    return spec


class TaichiAlias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Each `taichi.x` is the very module `taichi_lite.x`, so that no module loads twice."""

    def __init__(self, script: str) -> None:
        self._script = os.path.realpath(script)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name == "taichi.examples":
            return _examples_spec(self._script)
        is_own = name.partition(".")[0] == "taichi" and not name.startswith("taichi.examples.")
        return ModuleSpec(name, self) if is_own else None

    def exec_module(self, module: ModuleType) -> None:
        if (address := module.__name__.removeprefix("taichi.")) in private_modules.CONTENTS:
            sys.modules[module.__name__] = private_modules.module(address)
            return
        own_name = "taichi_lite" + module.__name__.removeprefix("taichi")
        is_private = address.partition(".")[0] in private_modules.CONTENTS
        if is_private or importlib.util.find_spec(own_name) is None:
            parent, _, child = own_name.rpartition(".")
            reason = unsupported.missing_attribute(parent, child)
            raise ModuleNotFoundError(str(reason), name=module.__name__)
        sys.modules[module.__name__] = importlib.import_module(own_name)
