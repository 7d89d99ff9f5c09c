"""A dict of a kernel's own making whose keys are known only at run time."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping

from taichi_lite._base.errors import TaichiCompilationError, TaichiTypeError
from taichi_lite._language.expr import current
from taichi_lite._language.variables import snapshot
from taichi_lite._tracing.comparisons import Searchable, Truth, any_equal, looked_up

Pair = tuple[object, object]


def dict_of(pairs: list[Pair]) -> dict[object, object] | RunTimeDict:
    try:
        return dict(pairs)
    except TaichiCompilationError:  # a key's hash needs its value
        return RunTimeDict(pairs)


@Mapping.register  # so that `match` does not pass it over
class RunTimeDict(Searchable):
    """Compares keys with ==, where Python's hashing would find none. It cannot be changed."""

    def __init__(self, pairs: Iterable[Pair]) -> None:
        self._pairs = [(snapshot(key), snapshot(value)) for key, value in pairs]

    def get(self, key: object, default: object = None) -> object:
        return looked_up(self._pairs, key, default)

    def __contains__(self, key: object) -> Truth:
        return any_equal((key, own) for own, _ in self._pairs)

    def items(self) -> list[Pair]:
        """Python would merge equal keys, but their number is fixed when the kernel compiles."""
        repeats = any_equal(itertools.combinations((key for key, _ in self._pairs), 2))
        session = current().session
        session.begin_if(current().operand(repeats))
        session.fail([("two run-time keys of a dict are equal, and cannot be merged", None)])
        session.begin_else([])
        session.end_if([])
        return list(self._pairs)

    def keys(self) -> list[object]:
        return [key for key, _ in self.items()]

    def values(self) -> list[object]:
        return [value for _, value in self.items()]

    def __iter__(self) -> Iterator[object]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self.items())

    def __getitem__(self, key: object) -> object:
        raise TaichiTypeError("a dict with run-time keys is read with .get(key, default)")

    def __eq__(self, other: object) -> bool:
        raise TaichiTypeError("a dict with run-time keys cannot be compared")

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return "a dict with run-time keys"
