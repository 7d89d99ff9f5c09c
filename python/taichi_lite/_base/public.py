"""Gives a class or a function the address by which users know it."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import TypeVar

_Named = TypeVar("_Named", bound=Callable[..., object])


def public(address: str) -> Callable[[_Named], _Named]:
    """Pickles then name it by that address, such as "taichi_lite.Vector", so its file may move.

    Whatever users may store needs this, or a `__reduce__` that names only what has it.
    """

    def rename(named: _Named) -> _Named:
        named.__module__, _, named.__qualname__ = address.rpartition(".")
        return named

    return rename


def publish(*modules: ModuleType) -> None:
    """Does as `public` for the functions and classes that these export from private modules.

    An object may hold any of them, as in `self.activation = ti.tanh`. The first address is kept.
    """
    for module in modules:
        for name in module.__all__:
            value = getattr(module, name)
            if hasattr(value, "__qualname__") and "._" in value.__module__:
                public(f"{module.__name__}.{name}")(value)
