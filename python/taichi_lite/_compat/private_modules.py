"""The few names in Taichi's private modules that its users' programs are known to use."""

from __future__ import annotations

import functools
import sys
from types import ModuleType

from taichi_lite import _runtime, simt
from taichi_lite._language.directives import Grouped, static
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite._values.struct import StructType


class _HasOneAxis(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, MatrixType) and value.ndim == 1


class VectorType(metaclass=_HasOneAxis):
    """For `isinstance`: here the type of a vector is a `MatrixType` with one axis."""


def _public_names(source: ModuleType) -> dict[str, object]:
    return {name: value for name, value in vars(source).items() if not name.startswith("_")}


def _from_root(name: str) -> object:
    """Taichi's root takes most of its names from `taichi.lang`, so programs find them there too."""
    root = sys.modules["taichi_lite"]
    if name not in root.__all__:
        raise AttributeError(f"module 'taichi.lang' has no attribute '{name}'")
    return getattr(root, name)


CONTENTS: dict[str, dict[str, object]] = {
    "_lib": {},
    # `with_vulkan` asks whether kernels can run on Vulkan, which `ti.ui` does not need.
    "_lib.core": {"with_vulkan": lambda: False, "GGUI_AVAILABLE": True},
    "lang": {"__getattr__": _from_root},
    "lang.impl": {
        "current_cfg": lambda: _runtime.current().options,
        "grouped": Grouped,
        "static": static,
    },
    "lang.matrix": {"MatrixType": MatrixType, "VectorType": VectorType},
    "lang.simt": {},
    **{f"lang.simt.{name}": _public_names(getattr(simt, name)) for name in simt.__all__},
    "lang.struct": {"StructType": StructType},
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
