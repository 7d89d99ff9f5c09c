"""Where the code that is being traced comes from, and the calls that have led there."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from taichi_lite._base.errors import SourceSpan, native_file
from taichi_lite._language.native import Session

# Enough to show where a recursion starts and where it ends.
_CALLS_AT_EACH_END = 6


class FunctionText(Protocol):
    @property
    def tree(self) -> ast.AST: ...
    def span(self, node: ast.expr | ast.stmt) -> SourceSpan: ...


class Site(NamedTuple):
    node: ast.expr | ast.stmt
    source: FunctionText
    span: SourceSpan


class SerialLoopSite(NamedTuple):
    """A loop that is not parallel. Its `reason` is empty if the code around it is the cause."""

    site: Site
    callers: tuple[Site, ...]  # from the kernel inwards
    reason: str


class Locations:
    """Numbers the places in the source, as the frontend's nodes and messages refer to them.

    With `by_call`, a function's line has a number for each chain of calls that reaches it, so that
    a failed check can show that chain. Otherwise all its calls share one.
    """

    def __init__(self, session: Session, by_call: bool) -> None:
        self._session = session
        self._by_call = by_call
        self.sites: dict[int, Site] = {}
        self._current = 0
        self._callers: tuple[int, ...] = ()
        self._numbers: dict[ast.AST, int] = {}  # of the nodes, under the present callers
        self._numbers_by_callers: dict[tuple[int, ...], dict[ast.AST, int]] = {(): self._numbers}
        self._serial_loops: dict[tuple[int, tuple[int, ...]], str] = {}

    def mark(self, node: ast.expr | ast.stmt, source: FunctionText) -> None:
        """The code that follows comes from this node."""
        number = self._numbers.get(node)
        if number is None:
            callers = self._shown_callers() if self._by_call else ()
            number = self._numbers[node] = self._add(node, source, callers)
        self._current = number
        self._session.set_location(number)

    def show_calls(self) -> None:
        """The marked node is checked even without `by_call`, so its failure shows the calls too."""
        if self._callers and not self._by_call:
            node, source, _ = self.sites[self._current]
            self._current = self._add(node, source, self._shown_callers())
            self._session.set_location(self._current)

    def _add(
        self, node: ast.expr | ast.stmt, source: FunctionText, callers: Sequence[SourceSpan]
    ) -> int:
        span = source.span(node)
        number = self._session.add_location(native_file(span, callers), *span[1:4])
        self.sites[number] = Site(node, source, span)
        return number

    def _shown_callers(self) -> list[SourceSpan]:
        spans = [self.sites[each].span for each in self._callers]
        del spans[_CALLS_AT_EACH_END:-_CALLS_AT_EACH_END]
        return spans

    def enter_call(self, *, is_shared: bool = False) -> tuple[int, tuple[int, ...]]:
        """Begins a function that the marked node calls, and gives what `leave_call` takes.

        The code of a shared one serves all its calls, so it belongs to none of them.
        """
        outer = self._current, self._callers
        self._set_callers(() if is_shared or not self._current else (*self._callers, self._current))
        return outer

    def leave_call(self, outer: tuple[int, tuple[int, ...]]) -> None:
        self._current, callers = outer
        self._set_callers(callers)
        self._session.set_location(self._current)

    def _set_callers(self, callers: tuple[int, ...]) -> None:
        self._callers = callers
        if self._by_call:
            self._numbers = self._numbers_by_callers.setdefault(callers, {})

    def note_serial_loop(self, reason: str) -> None:
        """The marked node is one."""
        self._serial_loops.setdefault((self._current, self._callers), reason)

    def serial_loops(self) -> tuple[SerialLoopSite, ...]:
        return tuple(
            SerialLoopSite(self.sites[loop], tuple(self.sites[each] for each in callers), reason)
            for (loop, callers), reason in self._serial_loops.items()
        )
