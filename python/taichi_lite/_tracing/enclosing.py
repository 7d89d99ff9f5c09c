"""The variables of a function, as the functions defined within it see them.

A name means its latest binding at the time of the call, as in Python, where a function has one
variable of each name. Here each block has its own, so those of ended blocks are kept.
"""

from __future__ import annotations

from typing import Protocol

from taichi_lite._base.errors import TaichiNameError

_GONE = object()


class Names(Protocol):
    def __contains__(self, name: str, /) -> bool: ...
    def __getitem__(self, name: str, /) -> object: ...


class ComprehensionBlock(dict[str, object]):
    """One round of a comprehension, whose variables are not the function's."""

    latest: dict[str, object]  # shared by all the rounds


class Enclosing:
    """One call of a function that has defined another."""

    def __init__(self, blocks: list[dict[str, object]], outer: Names) -> None:
        """`blocks` is the list that the call goes on changing."""
        self._blocks = blocks
        self._outer = outer
        self._ended: dict[str, tuple[object, int]] = {}  # with its number of run-time blocks

    def keep(self, block: dict[str, object], run_time_depth: int) -> None:
        self._ended |= {name: (value, run_time_depth) for name, value in block.items()}

    def leave_run_time_block(self, run_time_depth: int) -> None:
        """`run_time_depth` is that of the code after the block."""
        for name, (_, depth) in self._ended.items():
            if depth > run_time_depth:
                self._ended[name] = _GONE, 0

    def comprehensions(self) -> list[dict[str, object]]:
        """The variables of those that are being evaluated, innermost first."""
        return [each.latest for each in self._blocks[::-1] if isinstance(each, ComprehensionBlock)]

    def _live(self, name: str) -> dict[str, object] | None:
        holders = (each for each in reversed(self._blocks) if type(each) is dict and name in each)
        return next(holders, None)

    def __contains__(self, name: str) -> bool:
        return self._live(name) is not None or name in self._ended or name in self._outer

    def __getitem__(self, name: str) -> object:
        if (block := self._live(name)) is not None:
            return block[name]
        if name not in self._ended:
            return self._outer[name]
        value = self._ended[name][0]
        if value is _GONE:
            raise TaichiNameError(
                f"this function has outlived the variable '{name}', which belongs to a run-time "
                "branch or loop that has ended; define the variable before that branch or loop"
            )
        return value


class FreeNames:
    """What one nested function sees around it."""

    def __init__(self, enclosing: Enclosing, own_names: frozenset[str]) -> None:
        self._places: list[Names] = [*enclosing.comprehensions(), enclosing]
        self._own_names = own_names

    def __contains__(self, name: str) -> bool:
        return any(name in place for place in self._places)

    def __getitem__(self, name: str) -> object:
        if name in self._own_names:
            raise TaichiNameError(
                f"'{name}' has no value here: this function assigns it, and so has its own. To "
                f"change the enclosing function's variable, begin with `nonlocal {name}`"
            )
        return next(place[name] for place in self._places if name in place)
