"""Follows the factors of `ti.svd` and `ti.sym_eig` through the fields and arrays that store them.

At equal values the factors have no derivative, though a smooth function of the matrix has one. So
a buffer that holds factors gets a companion with a version whose values lie apart, and kernels run
in a form that also reads and writes that. See `passes/autodiff/companions.h`.
"""

from __future__ import annotations

import dataclasses
import math
import weakref
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, cast

from taichi_lite._base import _core
from taichi_lite._base.dtypes import f64, i32
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._storage.grid import Grid
from taichi_lite._storage.ndarray import Ndarray, ScalarNdarray
from taichi_lite.ad import _foreign
from taichi_lite.ad._buffers import Buffer, ForeignBuffer
from taichi_lite.ad._launch import Launch, lasting_values

if TYPE_CHECKING:
    from taichi_lite.ad._recorder import Differentiator


@dataclasses.dataclass
class _Holding:
    buffer: Buffer  # keeps a foreign array, so that no other takes its address
    contents: int = 0  # see `passes/autodiff/stored_factors.h`
    companion: Ndarray | None = None


def companion_shape(shape: Sequence[int], rank: int) -> tuple[int, ...]:
    """For an array whose axes past `rank` are those of its elements."""
    return *shape[:rank], _core.COMPANION_WIDTH * math.prod(shape[rank:])


def _key(buffer: Buffer) -> object:
    return _foreign.identity_of(buffer.array) if isinstance(buffer, ForeignBuffer) else buffer


def _is_whole(grid: Grid, buffer: Buffer) -> bool:
    """It is not one component of a field of vectors or matrices."""
    return tuple(_core.view_shapes(buffer.view)[2]) == grid._element_shape


class StoredFactors:
    """No recorder is active while these methods run."""

    def __init__(self, recorder: Differentiator) -> None:
        self._recorder = cast("Differentiator", weakref.proxy(recorder))
        self.holdings: dict[object, _Holding] = {}
        self._ties: Ndarray | None = None

    def _contents(self, buffer: Buffer) -> int:
        holding = self.holdings.get(_key(buffer))
        contents = holding.contents if holding else 0
        if isinstance(buffer, ForeignBuffer):
            for other in self.holdings.values():
                view = other.buffer
                if (
                    other is not holding
                    and isinstance(view, ForeignBuffer)
                    and view.overlaps(buffer)
                ):
                    contents |= other.contents | _core.UNFOLLOWED
        return contents

    def _add(self, buffer: Buffer, contents: int) -> _Holding:
        holding = self.holdings.setdefault(_key(buffer), _Holding(buffer))
        # A companion is dense, and would take the memory of a sparse field's whole domain.
        holding.contents |= contents | (_core.UNFOLLOWED if buffer.trees else 0)
        return holding

    def _follow(self, launch: Launch) -> dict[int, int]:
        """What the launch's buffers hold once it has run. Two of them may be the same array."""
        buffers = {
            k: each
            for k, each in enumerate(launch.buffers)
            if launch.is_varied(k) and not each.lost
        }
        while True:
            before = {k: found for k, each in buffers.items() if (found := self._contents(each))}
            after = launch.analysis.follow_factors(before, frozenset(buffers), bool(self.holdings))
            if after == before:
                return after
            for number, contents in after.items():
                self._add(buffers[number], contents)

    def _companion(self, launch: Launch, number: int) -> Ndarray:
        holding = self.holdings[_key(buffer := launch.buffers[number])]
        if holding.companion is None:
            rank = launch.analysis.traced.kernel.rank_of(number)
            if isinstance(buffer, ForeignBuffer):
                shape = tuple(buffer.array.shape)
            else:
                _, extents, element = _core.view_shapes(buffer.view)
                shape = (*extents, *element)
            holding.companion = ScalarNdarray(f64, companion_shape(shape, rank))
        return holding.companion

    def accompany(self, launch: Launch) -> tuple[Any, tuple[Any, ...]] | None:
        """A kernel and its arguments to run instead, if this one meets stored factors."""
        launch.spread()
        if not (holdings := self._follow(launch)):
            return None
        return self._accompanied(launch, holdings)

    def _accompanied(self, launch: Launch, holdings: dict[int, int]) -> tuple[Any, tuple[Any, ...]]:
        if self._ties is None:
            self._ties = ScalarNdarray(i32, 1)
        followed = [k for k, contents in holdings.items() if not contents & _core.UNFOLLOWED]
        function = launch.analysis.with_companions(holdings, self._recorder.role == "dual")
        values = lasting_values(launch.analysis, launch.given)
        return function, (*values, self._ties, *(self._companion(launch, k) for k in followed))

    def accompany_hand_written(
        self, launch: Launch, own: set[object]
    ) -> tuple[Any, tuple[Any, ...]] | None:
        """The same in a `grad_replaced` function, whose gradient knows nothing of companions.

        `own` collects the factors that the function stores itself. Their use there is its affair.
        """
        analysis = launch.analysis
        if not self.holdings and not analysis.stores_vectors:
            return None
        holdings = self._follow(launch)
        for number in analysis.written & holdings.keys():
            self._add(launch.buffers[number], _core.UNFOLLOWED)
            own.add(_key(launch.buffers[number]))
        given = {
            number: contents | _core.UNFOLLOWED
            for number, contents in holdings.items()
            if _key(launch.buffers[number]) not in own
        }
        if any(contents & _core.HOLDS_VECTORS for contents in given.values()):
            return self._accompanied(launch, given)
        return self._accompanied(launch, {}) if analysis.stores_vectors else None

    def note_unfollowed(self, buffer: Buffer) -> None:
        """Its values change, and keep their derivatives."""
        if self.holdings and _key(buffer) in self.holdings:
            self._add(buffer, _core.UNFOLLOWED)

    def contents_of(self, grid: Grid) -> int:
        return self._contents(self._recorder.buffers.of(grid)) if self.holdings else 0

    def note_write(self, grid: Grid, indices: tuple[int, ...] | None, contents: int = 0) -> None:
        """Python assigns to an element, or to all, what it has computed from such factors."""
        if not self.holdings and not contents:
            return
        has_both = contents & _core.HOLDS_VALUES and contents & _core.HOLDS_VECTORS
        if has_both and self._ties is not None and self._ties[0]:
            raise TaichiRuntimeError(
                "cannot differentiate what Python has computed from the factors of ti.svd or "
                "ti.sym_eig at equal singular values or eigenvalues; multiply them in a kernel"
            )
        buffer = self._recorder.buffers.of(grid)
        if indices is None and _is_whole(grid, buffer):
            self.holdings.pop(buffer, None)
        if contents:
            self._add(buffer, contents | _core.UNFOLLOWED)
        elif buffer in self.holdings and not _is_whole(grid, buffer):
            self._add(buffer, _core.UNFOLLOWED)

    def note_element_write(
        self, grid: Grid, indices: tuple[int, ...], components: Iterable[int], contents: int
    ) -> None:
        self.note_write(grid, indices, contents)
        if not self.holdings:
            return
        buffer = self._recorder.buffers.of(grid)
        if (holding := self.holdings.get(buffer)) is None or holding.companion is None:
            return
        element = [k - first for k, (first, _) in zip(indices, buffer.whole(), strict=True)]
        for component in components:
            separated = *element, _core.COMPANION_WIDTH * component + 1
            self._recorder.before_write(holding.companion, separated)
            holding.companion._host_view().write(separated, 0, 0)

    def note_copy(self, grid: Grid, source: Grid) -> None:
        buffer, origin = map(self._recorder.buffers.of, (grid, source))
        held = self.holdings.get(origin)
        self.note_write(grid, None)
        if held is None:
            return
        is_exact = grid.dtype is source.dtype and _is_whole(grid, buffer)
        if not is_exact or not _is_whole(source, origin):
            self._add(buffer, held.contents | _core.UNFOLLOWED)
            return
        holding = self._add(buffer, held.contents)
        if held.companion is not None:
            holding.companion = ScalarNdarray(f64, held.companion.shape)
            holding.companion.copy_from(held.companion)
            self._recorder.python_scope.copy(holding.companion, held.companion)
