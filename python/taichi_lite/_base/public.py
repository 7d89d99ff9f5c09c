"""Gives a class or a function the address by which users know it."""

from __future__ import annotations

from collections.abc import Callable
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
