"""A set that does not keep its members alive."""

from __future__ import annotations

import weakref
from typing import Generic, TypeVar

_Member = TypeVar("_Member")


class Registry(Generic[_Member]):
    """Objects held weakly and by identity. Unlike a WeakSet, threads may share it."""

    def __init__(self) -> None:
        self._members: weakref.WeakValueDictionary[int, _Member] = weakref.WeakValueDictionary()

    def add(self, member: _Member) -> None:
        self._members[id(member)] = member

    def discard(self, member: _Member) -> None:
        self._members.pop(id(member), None)

    def members(self) -> list[_Member]:
        references = self._members.valuerefs()
        return [member for reference in references if (member := reference()) is not None]
