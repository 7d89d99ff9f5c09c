"""Tests a value against a pattern of a `match` statement, with no branch."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from taichi_lite._base.dtypes import u1
from taichi_lite._base.errors import TaichiTypeError
from taichi_lite._language.expr import Expr
from taichi_lite._tracing.comparisons import Truth, both, chosen, either, equal, is_singleton
from taichi_lite._values.matrix import Matrix, Vector
from taichi_lite._values.struct import StructType

# In `case int(n)`, the one pattern stands for the subject itself.
_MATCH_THEMSELVES = (bytes, bytearray, dict, float, frozenset, int, list, set, str, tuple)
_MISSING = object()


class Outcome(NamedTuple):
    matches: Truth
    captures: dict[str, object]


_NO_MATCH = Outcome(False, {})


def _entries(subject: Any) -> list[object] | None:
    """None unless the subject is a sequence. A matrix is one of its rows."""
    if isinstance(subject, (Expr, Matrix, np.ndarray)):
        return list(subject) if subject.ndim else None
    is_text = isinstance(subject, (str, bytes, bytearray))
    return list(subject) if isinstance(subject, Sequence) and not is_text else None


def _is_instance(subject: object, kind: Any) -> bool:
    """A run-time value counts as the Python value that it stands for."""
    if type(subject) is not Expr or isinstance(kind, StructType):
        return isinstance(subject, kind)
    if subject.ndim:
        return issubclass(Vector if subject.ndim == 1 else Matrix, kind)
    return issubclass(
        float if subject.dtype.is_float else bool if subject.dtype is u1 else int, kind
    )


def _positional_names(kind: type | StructType) -> tuple[str, ...]:
    if isinstance(kind, StructType):
        return getattr(kind._value_class, "__match_args__", tuple(kind.members))
    return getattr(kind, "__match_args__", ())


class Matcher:
    def __init__(self, evaluate: Callable[[ast.expr], Any]) -> None:
        self._evaluate = evaluate

    def test(self, pattern: ast.pattern, subject: object) -> Outcome:
        return self._PATTERNS[type(pattern)](self, pattern, subject)

    def _all(self, patterns: Iterable[ast.pattern], parts: Iterable[object]) -> Outcome:
        matches: Truth = True
        captures: dict[str, object] = {}
        for pattern, part in zip(patterns, parts, strict=True):
            outcome = _NO_MATCH if part is _MISSING else self.test(pattern, part)
            if outcome.matches is False:
                return _NO_MATCH
            matches = both(matches, outcome.matches)
            captures |= outcome.captures
        return Outcome(matches, captures)

    def _value(self, pattern: ast.MatchValue, subject: object) -> Outcome:
        return Outcome(equal(subject, self._evaluate(pattern.value)), {})

    def _singleton(self, pattern: ast.MatchSingleton, subject: object) -> Outcome:
        return Outcome(is_singleton(subject, pattern.value), {})

    def _capture(self, pattern: ast.MatchAs | ast.MatchStar, subject: object) -> Outcome:
        inner = getattr(pattern, "pattern", None)
        matches, captures = Outcome(True, {}) if inner is None else self.test(inner, subject)
        return Outcome(matches, captures | {pattern.name: subject} if pattern.name else captures)

    def _alternatives(self, pattern: ast.MatchOr, subject: object) -> Outcome:
        first = _NO_MATCH
        for alternative in pattern.patterns:
            later = self.test(alternative, subject)
            if first.matches is False:
                first = later
            elif later.matches is not False:
                what = "the values that the alternatives of a pattern capture"
                captures = {
                    name: chosen(first.matches, value, later.captures[name], what)
                    for name, value in first.captures.items()
                }
                first = Outcome(either(first.matches, later.matches), captures)
            if first.matches is True:
                break
        return first

    def _sequence(self, pattern: ast.MatchSequence, subject: object) -> Outcome:
        entries, patterns = _entries(subject), pattern.patterns
        if entries is None:
            return _NO_MATCH
        for k, each in enumerate(patterns):
            if isinstance(each, ast.MatchStar) and len(entries) >= len(patterns) - 1:
                end = len(entries) - (len(patterns) - k - 1)
                entries[k:end] = [entries[k:end]]
        return self._all(patterns, entries) if len(entries) == len(patterns) else _NO_MATCH

    def _mapping(self, pattern: ast.MatchMapping, subject: object) -> Outcome:
        if not isinstance(subject, Mapping):
            return _NO_MATCH
        keys = [self._evaluate(key) for key in pattern.keys]
        matches, captures = self._all(pattern.patterns, [subject.get(k, _MISSING) for k in keys])
        rest = {key: value for key, value in subject.items() if key not in keys}
        return Outcome(matches, captures | {pattern.rest: rest} if pattern.rest else captures)

    def _instance(self, pattern: ast.MatchClass, subject: object) -> Outcome:
        kind = self._evaluate(pattern.cls)
        if not isinstance(kind, (type, StructType)):
            raise TaichiTypeError(f"a class pattern takes a class or a struct type, not {kind!r}")
        if not _is_instance(subject, kind):
            return _NO_MATCH
        names, count = _positional_names(kind), len(pattern.patterns)
        itself = not names and isinstance(kind, type) and issubclass(kind, _MATCH_THEMSELVES)
        if count > (most := 1 if itself else len(names)):
            raise TaichiTypeError(
                f"{kind.__name__}() takes {most} positional patterns, not {count}"
            )
        parts = [subject] * count if itself else []
        parts += (getattr(subject, name, _MISSING) for name in (*names[:count], *pattern.kwd_attrs))
        return self._all([*pattern.patterns, *pattern.kwd_patterns], parts)

    _PATTERNS: ClassVar[dict[type[ast.pattern], Callable[..., Outcome]]] = {
        ast.MatchValue: _value,
        ast.MatchSingleton: _singleton,
        ast.MatchAs: _capture,
        ast.MatchStar: _capture,
        ast.MatchOr: _alternatives,
        ast.MatchSequence: _sequence,
        ast.MatchMapping: _mapping,
        ast.MatchClass: _instance,
    }
