"""The arguments that are arrays to the launcher, and something else to a kernel.

One such kind takes three classes:

- an `OpaqueArray`, which users make and pass;
- an `OpaqueType`, which annotates the parameter and says what it accepts;
- an `ArrayValue`, which gives the kernel its methods. `_tracing/arguments.py` lists those.

Launches, tapes, graphs and saved modules then treat it as an array that has no derivative.
"""

from __future__ import annotations

import functools

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._storage.ndarray import Ndarray
from taichi_lite._values.annotations import OpaqueType


class OpaqueArray:
    _noun: str  # for messages

    def __init__(self, array: Ndarray, annotation: OpaqueType, kind: int) -> None:
        """`annotation` is the most exact one that accepts it.

        `kind` is a positive number. It tells apart the annotations that an array's type does not,
        and is part of a specialisation's key.
        """
        self._array, self._annotation = array, annotation
        self._kind = kind  # the launcher reads this and `_view` by name

    @functools.cached_property
    def _view(self) -> _core.FieldView | None:
        """Not taken before it is needed, so that a loaded array stays unused until then."""
        if (view := self._array._view) is not None:
            _runtime.current().storage.add(self)
        return view

    def _host_view(self) -> _core.FieldView:
        """The whole array. Raises if its memory has been freed."""
        if self._view is None:
            raise _runtime.stale(self._noun)
        return self._array._host_view()

    def _release(self) -> None:
        self._view = None
