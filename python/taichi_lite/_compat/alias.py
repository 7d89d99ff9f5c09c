"""Makes `import taichi` give taichi_lite."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from taichi_lite._base import unsupported
from taichi_lite._compat import children, private_modules
from taichi_lite._compat.private_addresses import ADDRESSES


def _examples_spec() -> ModuleSpec:
    """`taichi.examples` as a namespace of the user's own copies of Taichi's examples."""
    script = os.path.realpath(getattr(sys.modules["__main__"], "__file__", "script"))
    around = [each for each in Path(script).parents if each.name == "examples"]
    package = PathFinder.find_spec("taichi", [each for each in sys.path if each != children.TAICHI])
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


def _own_name(name: str) -> str:
    return "taichi_lite" + name.removeprefix("taichi")


def _problem_with(address: str, *, is_own: bool) -> str | None:
    """Why a module cannot be imported, where there is more to say than that it does not exist."""
    parent, _, child = address.rpartition(".")
    if address in ADDRESSES:
        return None
    if address == "__main__" and not is_own:
        return "the `ti` command does not exist here; see `taichi-lite --help`"
    if private_modules.is_made_up(parent) or (child.startswith("_") and not is_own):
        return private_modules.explain_absence(address)
    reason = unsupported.missing_attribute(f"taichi.{parent}".rstrip("."), child)
    return str(reason) if isinstance(reason, unsupported.UnsupportedFeatureError) else None


class _Alias:
    """Each `taichi.x` is the very module `taichi_lite.x`, so that no module loads twice."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, address = name.partition(".")
        if package not in ("taichi", "taichi_lite") or address.startswith("examples."):
            return None
        # `from module import name` ends here too, under our own name, if the module lacks that.
        # It would hide an error that had a `name`.
        if problem := _problem_with(address, is_own=package == "taichi_lite"):
            raise ModuleNotFoundError(problem)
        if package == "taichi_lite":
            return None
        if address == "examples":
            return _examples_spec()
        exists = _own_name(name) in sys.modules or importlib.util.find_spec(_own_name(name))
        return ModuleSpec(name, self) if exists else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's own empty module serves until `exec_module` replaces it."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_own_name(module.__name__))

    def find_distributions(self, context: Any = None) -> Iterator[object]:
        """Answers `importlib.metadata.version("taichi")`. A list of all, as pip makes, lacks it."""
        if (getattr(context, "name", None) or "").lower() == "taichi":
            # It takes tens of milliseconds to import, which only this question should pay.
            distribution = importlib.import_module("taichi_lite._compat.distribution")
            version = ".".join(map(str, sys.modules["taichi_lite"].__version__))
            yield distribution.Distribution("taichi", version)


_ALIAS = _Alias()


def install_as_taichi() -> None:
    """Makes every later `import taichi`, and of its submodules, give taichi_lite.

    That holds in child processes too, if they run this environment's Python. Call it before
    importing a library that uses Taichi. It raises RuntimeError if the real Taichi is imported
    already. Calling it again does no harm.
    """
    root = sys.modules["taichi_lite"]
    if (present := sys.modules.get("taichi")) not in (None, root):
        raise RuntimeError(
            f"{present!r} is imported already; call ti.install_as_taichi() before importing "
            "anything that imports taichi, or start the program with `taichi-lite run`"
        )
    if _ALIAS not in sys.meta_path:
        sys.meta_path.insert(0, _ALIAS)
    sys.modules["taichi"] = root
    children.pass_on(children.TAICHI)
