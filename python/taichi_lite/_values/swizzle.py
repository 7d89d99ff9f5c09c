"""Reads attribute names such as `xy` and `bgra` as positions in a vector."""

from __future__ import annotations

from functools import cache

from taichi_lite._base.errors import TaichiSyntaxError

_ALPHABETS = ("xyzw", "rgba", "stpq")


@cache
def _decode(name: str) -> tuple[int, ...] | None:
    for alphabet in _ALPHABETS:
        if 0 < len(name) <= 4 and all(letter in alphabet for letter in name):
            return tuple(map(alphabet.index, name))
    return None


def swizzle_positions(name: str, shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """The positions that `name` picks, or None if it is no swizzle of this shape."""
    positions = _decode(name)
    if positions is None or not shape or shape[1:] not in ((), (1,)):
        return None
    if max(positions) >= shape[0]:
        raise TaichiSyntaxError(f"a vector of {shape[0]} entries has no attribute '{name}'")
    return positions
