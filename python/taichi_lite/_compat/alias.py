"""Makes `import taichi` give taichi_lite."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from taichi_lite._base import unsupported
from taichi_lite._compat import private_modules


class TaichiAlias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Each `taichi.x` is the very module `taichi_lite.x`, so that no module loads twice."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name.partition(".")[0] == "taichi" else None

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
