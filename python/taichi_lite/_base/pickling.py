"""The one function that the pickles of fields, arrays and bound kernels name.

Each object is stored as a call of it, with the format's version, a kind and that kind's parts.
Later releases must load what earlier ones stored. So a kind's parts never change: add another kind,
or raise the version and convert. docs/saving.md lists the kinds.
"""

from __future__ import annotations

import contextlib
import operator
import pickle
import sys
from collections.abc import Callable, Collection
from typing import Any, ClassVar, NoReturn, TypeVar

from taichi_lite._base.public import public

FORMAT_VERSION = 1

Reduced = tuple[Any, ...]  # what `__reduce__` gives
_Rebuilder = TypeVar("_Rebuilder", bound=Callable[..., object])

_rebuilders: dict[str, Callable[..., object]] = {}


@public("taichi_lite.rebuild_pickled")
def rebuild_pickled(version: int, kind: str, *parts: object) -> object:
    """What `pickle.load` calls to make a field, an ndarray or a part of one. Programs need not."""
    if version > FORMAT_VERSION or kind not in _rebuilders:
        raise pickle.UnpicklingError(
            f"this pickle comes from a later release of taichi_lite, so upgrade it: this release "
            f"cannot read a {kind!r} in version {version} of the format"
        )
    return _rebuilders[kind](*parts)


def rebuilds(kind: str) -> Callable[[_Rebuilder], _Rebuilder]:
    """Marks the function that makes an object of this kind from its parts."""

    def register(rebuilder: _Rebuilder) -> _Rebuilder:
        _rebuilders[kind] = rebuilder
        return rebuilder

    return register


def reduced(kind: str, *parts: object, attributes: dict[str, Any] | None = None) -> Reduced:
    """The attributes are set afterwards, so they may refer back to the object."""
    return rebuild_pickled, (FORMAT_VERSION, kind, *parts), attributes or None


def added_attributes(owner: object, own: Collection[str]) -> dict[str, Any]:
    """The public ones that are not its `own`: its `.grad`, its `.dual` and any of the user's."""
    return {k: v for k, v in vars(owner).items() if not k.startswith("_") and k not in own}


def found_at(module: str, name: str) -> object:
    """What a pickle would find by this name. None unless the module is imported, and has it."""
    with contextlib.suppress(AttributeError):
        return operator.attrgetter(name)(sys.modules.get(module))
    return None


class Unpicklable:
    """The base of what is tied to its process. Each class says what to store instead."""

    __slots__ = ()
    _instead_of_pickling: ClassVar[str]

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"a {type(self).__name__} cannot be pickled or copied; {self._instead_of_pickling}. "
            "A class that holds one can leave it out in its __getstate__()"
        )
