"""The few names in Taichi's private modules that its users' programs are known to use."""

from __future__ import annotations

import functools
from types import ModuleType

from taichi_lite import _runtime, simt

CONTENTS: dict[str, dict[str, object]] = {
    "_lib": {},
    # `with_vulkan` asks whether kernels can run on Vulkan, which `ti.ui` does not need.
    "_lib.core": {"with_vulkan": lambda: False, "GGUI_AVAILABLE": True},
    "lang": {},
    "lang.impl": {"current_cfg": lambda: _runtime.current().options},
    "lang.simt": {name: getattr(simt, name) for name in simt.__all__},
}


@functools.cache
def module(address: str) -> ModuleType:
    """The module `taichi.{address}`."""
    made = ModuleType(f"taichi.{address}")
    vars(made).update(CONTENTS[address], __path__=[])
    for other in CONTENTS:
        parent, _, child = other.rpartition(".")
        if parent == address:
            setattr(made, child, module(other))
    return made
