"""Runs source that imports taichi_lite or taichi on any package with that interface."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from types import ModuleType
from typing import Any

OURS = "taichi_lite"
COMPATIBLE = (OURS, "taichi", "quadrants")


def adopt(package: str, **options: Any) -> Any:
    """Imports and starts the package. Every later `init` is on the CPU with these options too."""
    ours = importlib.util.find_spec(OURS)
    assert ours and ours.submodule_search_locations
    ti: Any = importlib.import_module(package)
    if package != OURS:
        gallery = sys.modules[f"{OURS}.examples"] = ModuleType("examples")
        gallery.__path__ = [f"{folder}/examples" for folder in ours.submodule_search_locations]
        sys.modules[f"{OURS}.math"] = ti.math
        # The gallery's main loop uses names that only we have, and no trial runs it.
        player: Any = ModuleType("player")
        player.play = None
        sys.modules[f"{OURS}.examples._player"] = player
    if package == "quadrants":
        ti.GUI = None  # the gallery names it in annotations
    sys.modules[OURS] = ti
    sys.modules.setdefault("taichi", ti)
    init, forced = ti.init, {"arch": ti.cpu, "offline_cache": False} | options
    ti.init = lambda **given: init(**(given | forced))
    ti.init()
    return ti
