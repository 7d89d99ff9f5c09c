"""Makes `import torch_scatter` give `taichi_lite.torch_scatter`."""

from __future__ import annotations

import importlib
import importlib.util
import re
import sys
import warnings
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from taichi_lite._compat import children

# That of the interface.
VERSION = "2.1.2"
_PREFIX = "taichi_lite."


class _Alias:
    """Each `torch_scatter.x` is the very module `taichi_lite.torch_scatter.x`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "torch_scatter":
            return None
        own = importlib.util.find_spec(_PREFIX + name)
        if own is None:
            return None
        spec = ModuleSpec(name, self, origin=own.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = own.submodule_search_locations
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's own empty module serves until `exec_module` replaces it."""

    def exec_module(self, module: ModuleType) -> None:
        importlib.import_module(_PREFIX + module.__name__)
        # A later import of `torch_scatter.scatter` would put that module in the function's place.
        for name, loaded in list(sys.modules.items()):
            if f"{name}.".startswith(f"{_PREFIX}torch_scatter."):
                sys.modules[name.removeprefix(_PREFIX)] = loaded

    def find_distributions(self, context: Any = None) -> Iterator[object]:
        """Answers `importlib.metadata.version("torch-scatter")`. A list of all lacks it."""
        if re.fullmatch("torch[-_.]scatter", getattr(context, "name", None) or "", re.IGNORECASE):
            distribution = importlib.import_module("taichi_lite._compat.distribution")
            yield distribution.Distribution("torch_scatter", VERSION)


_ALIAS = _Alias()


def install() -> None:
    if _ALIAS not in sys.meta_path:
        sys.meta_path.insert(0, _ALIAS)
    children.pass_on(children.TORCH_SCATTER)


def install_as_torch_scatter() -> None:
    """Makes every later `import torch_scatter`, and of its submodules, give our stand-in for it.

    That holds in child processes too, if they run this environment's Python. Call it before
    importing a library that uses torch_scatter, such as PyTorch Geometric. It raises RuntimeError
    if the real one is imported already. Calling it again does no harm.
    """
    present = sys.modules.get("torch_scatter")
    if present is not None and present is not sys.modules.get(f"{_PREFIX}torch_scatter"):
        raise RuntimeError(
            f"{present!r} is imported already; call ti.install_as_torch_scatter() before importing "
            "anything that imports torch_scatter"
        )
    if getattr(sys.modules.get("torch_geometric.typing"), "WITH_TORCH_SCATTER", None) is False:
        warnings.warn(
            "torch_geometric is imported already, and will go on without torch_scatter; "
            "call ti.install_as_torch_scatter() before importing it",
            stacklevel=2,
        )
    install()
