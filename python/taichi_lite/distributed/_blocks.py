"""The arithmetic of cutting a grid into one block for each rank."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

Sizes = tuple[int, ...]


@dataclass(frozen=True)
class Blocks:
    """Ranks are numbered in row-major order. Along an axis, the longer blocks come first."""

    shape: Sizes
    halo: Sizes
    periodic: tuple[bool, ...]
    ranks: Sizes

    def fits(self) -> bool:
        """Whether every block has a cell, and can fill its neighbours' halos on its own."""
        axes = zip(self.shape, self.halo, self.periodic, self.ranks, strict=True)
        return all(
            extent // count >= max(halo if count > 1 or wraps else 0, 1)
            for extent, halo, wraps, count in axes
        )

    def _place(self, rank: int) -> list[int]:
        return [int(index) for index in np.unravel_index(rank, self.ranks)]

    def bounds(self, rank: int) -> tuple[Sizes, Sizes]:
        """The first index of the rank's block on each axis, and the one after its last."""

        def corner(step: int) -> Sizes:
            axes = zip(self.shape, self.ranks, self._place(rank), strict=True)
            return tuple(
                (index + step) * (extent // count) + min(index + step, extent % count)
                for extent, count, index in axes
            )

        return corner(0), corner(1)

    def neighbour(self, rank: int, axis: int, step: int) -> int | None:
        place = self._place(rank)
        place[axis] += step
        if not (self.periodic[axis] or 0 <= place[axis] < self.ranks[axis]):
            return None
        return int(np.ravel_multi_index(place, self.ranks, mode="wrap"))


def _factorings(count: int, axes: int) -> Iterator[Sizes]:
    """The first axis gets the most first, since its faces are contiguous."""
    if axes == 1:
        yield (count,)
        return
    for first in range(count, 0, -1):
        if count % first == 0:
            yield from ((first, *rest) for rest in _factorings(count // first, axes - 1))


def cut(
    shape: Sizes, halo: Sizes, periodic: tuple[bool, ...], count: int, ranks: Sizes | None
) -> Blocks:
    """Without `ranks`, takes the arrangement whose cuts have the least area."""
    if ranks is not None and math.prod(ranks) != count:
        raise ValueError(f"ranks={ranks} makes {math.prod(ranks)} blocks for {count} ranks")
    choices = _factorings(count, len(shape)) if ranks is None else [ranks]
    fitting = [b for choice in choices if (b := Blocks(shape, halo, periodic, choice)).fits()]
    if not fitting:
        raise ValueError(
            f"a grid of shape {shape} is too small for {' x '.join(map(str, ranks or [count]))} "
            f"blocks, each at least as wide as the halo {halo}"
        )

    def area(blocks: Blocks) -> int:
        axes = zip(shape, periodic, blocks.ranks, strict=True)
        return sum(
            math.prod(shape) // extent * (pieces - 1 + wraps)
            for extent, wraps, pieces in axes
            if pieces > 1
        )

    return min(fitting, key=area)
