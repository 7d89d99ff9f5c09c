"""Notes on the memory of foreign arrays, which any view of that memory finds again."""

from __future__ import annotations

import bisect
import operator
import weakref
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from taichi_lite.ad._foreign import span_of

_Note = TypeVar("_Note")


class _Span(NamedTuple):
    start: int
    end: int
    owner: Callable[[], Any]  # gives None once the memory is free for another array
    note: Any


def _owner_of(array: Any) -> Callable[[], Any]:
    """Only NumPy tells which object owns the memory. Any other array is kept alive."""
    while isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
        array = array.base
    is_owner = isinstance(array, np.ndarray) and array.flags.owndata
    return weakref.ref(array) if is_owner else lambda: array


class Spans(Generic[_Note]):
    def __init__(self) -> None:
        self._spans: list[_Span] = []  # in order, and apart

    def _meeting(self, start: int, end: int) -> slice:
        first = bisect.bisect_right(self._spans, start, key=operator.attrgetter("end"))
        return slice(first, bisect.bisect_left(self._spans, end, key=operator.attrgetter("start")))

    def add(self, array: Any, note: _Note) -> None:
        """The note also replaces those of the arrays that this one overlaps."""
        start, end = span_of(array)
        met = self._meeting(start, end)
        for span in self._spans[met]:
            if span.owner() is not None:
                start, end = min(start, span.start), max(end, span.end)
        if start < end:
            self._spans[met] = [_Span(start, end, _owner_of(array), note)]

    def find(self, array: Any) -> _Note | None:
        met = self._spans[self._meeting(*span_of(array))] if self._spans else ()
        return next((span.note for span in met if span.owner() is not None), None)
