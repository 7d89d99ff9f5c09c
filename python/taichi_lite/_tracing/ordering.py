"""`sorted`, and `min` and `max` with a key, where the order is known only at run time."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from taichi_lite._language.expr import current
from taichi_lite._language.variables import is_run_time, snapshot
from taichi_lite._tracing.comparisons import chosen, less

_Key = Callable[[Any], Any] | None
_WHAT = "items that are put in order at run time"


def _keyed(items: Iterable[object], key: _Key) -> tuple[list[tuple[Any, object]], bool]:
    """Each item after its key, and whether Python can compare the keys."""
    pairs = [(item if key is None else key(item), item) for item in items]
    if not is_run_time([each for each, _ in pairs]):
        return pairs, True
    return [(snapshot(each), snapshot(item)) for each, item in pairs], False


def sort(items: Iterable[object], /, *, key: _Key = None, reverse: bool = False) -> list[object]:
    """Exchanges only neighbours, so that equal items keep their order."""
    pairs, is_known = _keyed(items, key)
    if is_known:
        return [item for _, item in sorted(pairs, key=lambda pair: pair[0], reverse=reverse)]
    for sweep in range(len(pairs)):
        for k in range(sweep % 2, len(pairs) - 1, 2):
            current().step()
            first, second = pairs[k : k + 2]
            swaps = less(first[0], second[0]) if reverse else less(second[0], first[0])
            pairs[k : k + 2] = chosen(swaps, (second, first), (first, second), _WHAT)
    return [item for _, item in pairs]


def extreme(
    python: Callable[..., Any], items: Iterable[object], /, *, key: _Key = None, **options: object
) -> object:
    """The first item with the least key if `python` is `min`, and with the greatest for `max`."""
    pairs, is_known = _keyed(items, key)
    if not pairs:
        return python(pairs, **options)
    if is_known:
        return python(pairs, key=lambda pair: pair[0])[1]
    best = pairs[0]
    for pair in pairs[1:]:
        wins = less(pair[0], best[0]) if python is min else less(best[0], pair[0])
        best = chosen(wins, pair, best, _WHAT)
    return best[1]
