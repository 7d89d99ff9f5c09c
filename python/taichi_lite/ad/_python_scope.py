"""Differentiates Python's own reads and writes of fields and ndarrays.

No recorder is active while these methods run, so their own accesses are plain ones.
"""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from taichi_lite._base import _core
from taichi_lite._base.number import Number, constant, factors_in
from taichi_lite._storage.field import GridField
from taichi_lite._storage.grid import Grid
from taichi_lite.ad import _values
from taichi_lite.ad._dependence import Level
from taichi_lite.ad._lost_derivatives import Loss

if TYPE_CHECKING:
    from taichi_lite.ad._recorder import Differentiator

Indices = tuple[int, ...]


def _components(grid: Grid) -> Sequence[object]:
    """Names each component's memory. A field from `get_scalar_field` shares its parent's."""
    if isinstance(grid, GridField):
        return grid._components
    return [(grid, k) for k in range(math.prod(grid._element_shape))]


def _add_array(gradient: Grid, values: NDArray[Any], active: NDArray[Any] | None) -> None:
    _values.write(gradient, _values.read(gradient) + _values.only_at(active, values))


def _fill_duals(dual: Grid, element: list[Any], active: NDArray[Any] | None) -> None:
    view = dual._host_view()
    if active is not None:
        _core.write_scalars(view, active, np.array(element, float)[active % len(element)])
    elif view.is_sparse and any(element):
        _values.write(dual, np.resize(element, _values.shape_of(dual)))
    else:
        view.fill(element)


def _component_sums(gradient: Grid, active: NDArray[Any] | None) -> NDArray[Any]:
    count = math.prod(gradient._element_shape)
    if active is None:
        return np.asarray(_values.read(gradient).reshape(-1, count).sum(0, dtype=float))
    return np.bincount(active % count, _core.read_scalars(gradient._host_view(), active), count)


def _take(gradient: Grid) -> NDArray[Any]:
    """The gradient of what a write stored. That of the values which it replaced is zero."""
    adjoints = _values.read(gradient)
    gradient.fill(0)
    return adjoints


def _nothing() -> None:
    pass


class _Parameters:
    """Finds the grids that Python sets to constants, element by element, before any other use.

    Such a grid is an input: its derivative is the one with respect to the assigned values.
    """

    def __init__(self) -> None:
        self._used: set[object] = set()
        # The dual that each assigned scalar had before, by component and then by element.
        self._assigned: dict[object, dict[Indices, float]] = {}

    def note_use(self, grid: Grid) -> None:
        self._used.update(_components(grid))

    def is_unused(self, grid: Grid) -> bool:
        return self._used.isdisjoint(_components(grid))

    def assigned(self, grid: Grid) -> list[dict[Indices, float]]:
        return [self._assigned.setdefault(each, {}) for each in _components(grid)]


def _owner(array: NDArray[Any]) -> Any:
    """A view with other axes shares this with the array that it was made from."""
    return array if array.base is None else array.base


def _fingerprint(array: NDArray[Any]) -> object:
    if not array.flags.c_contiguous:
        return None
    return array.ctypes.data, array.dtype, hashlib.sha256(array.data).digest()


@dataclasses.dataclass
class _SavedArray:
    """What `to_numpy` gave. Loading it again, unchanged, is a copy from the grid as it was."""

    owner: weakref.ref[Any]
    fingerprint: object
    derivative: NDArray[Any] | None = None  # the adjoint so far, or the tangent
    replayed: Any = None
    is_loaded: bool = False
    factors: int = 0


class PythonScope:
    """What a grid tells the recorder's derivatives."""

    def __init__(self, recorder: Differentiator) -> None:
        # A cycle would keep the tape's memory until the next garbage collection.
        self._recorder = cast("Differentiator", weakref.proxy(recorder))
        self._numbers = recorder.numbers
        self._factors = recorder.factors
        self._is_reverse = recorder.role == "grad"
        self._parameters = _Parameters()
        self._saved: dict[int, _SavedArray] = {}

    def _tracked(self, written: dict[int, Any]) -> dict[int, Number]:
        return {k: each for k, each in written.items() if self._numbers.is_tracked(each)}

    def _derivative_for(self, grid: Grid, receives_one: bool) -> Grid | None:
        if not grid.dtype.is_float:
            return None
        if receives_one:
            return self._recorder.lend_derivative(grid)
        return self._recorder.derivative_of(grid)

    def _find_loss(self, grid: Grid) -> Loss | None:
        if not grid.dtype.is_float:
            return None
        self._recorder.note_store(grid)
        return self._numbers.lost.find()

    def _refuse(
        self, loss: Loss, derivative: Grid, indices: Indices | None, components: Iterable[int]
    ) -> None:
        """Reverse mode waits to see whether anything depends on the stored value.

        Its step has to follow that of the store, so that it runs before the gradient is zeroed.
        """
        name = self._recorder.name

        def backward() -> None:
            if indices is None:
                matters = _values.is_nonzero(derivative)
            else:
                matters = any(derivative._host_view().read(indices, k) for k in components)
            if matters:
                raise loss.error(name, "the value that is stored here")

        if not self._is_reverse:
            raise loss.error(name, "the value that is stored here")
        self._recorder.add_step(_nothing, backward)

    def note_link(self, grid: Grid, indices: Indices) -> None:
        """Python has a vector or matrix that will read this element when it is used."""
        if (derivative := self._derivative_for(grid, False)) is None:
            return
        if self._is_reverse or any(derivative._read_numbers(indices)):
            self._numbers.lost.mark(Level.TRACKED)

    def read_element(self, grid: Grid, indices: Indices, values: list[Any]) -> list[Any]:
        """The components of an element, as numbers with derivatives if the grid has them."""
        self._parameters.note_use(grid)
        if (derivative := self._derivative_for(grid, False)) is None:
            return values
        view = derivative._host_view()
        tangents = None if self._is_reverse else derivative._read_numbers(indices)
        numbers = self._numbers.read(values, tangents, self._factors.contents_of(grid))
        if not self._is_reverse:
            return numbers

        def forward() -> None:
            for k, number in enumerate(numbers):
                number.deviation = grid._host_view().read(indices, k) - number

        is_active = [_core.is_active(grid._host_view(), indices, k) for k in range(len(values))]

        def backward() -> None:
            for k, number in enumerate(numbers):
                if number.derivative and is_active[k]:
                    view.write(indices, k, view.read(indices, k) + number.derivative)

        self._recorder.add_step(forward, backward)
        return numbers

    def write_element(self, grid: Grid, indices: Indices, written: dict[int, Any]) -> None:
        """Comes before the write. `written` has a number for each component that changes."""
        tracked, loss = self._tracked(written), self._find_loss(grid)
        self._factors.note_element_write(grid, indices, written, factors_in(tracked.values()))
        is_constant = not tracked and loss is None
        derivative = self._derivative_for(grid, not is_constant)
        if derivative is not None and is_constant and self._is_unused(grid):
            self._initialise(grid, derivative, indices, written)
            return
        self._parameters.note_use(grid)
        self._assign(grid, derivative, indices, written)
        if loss is not None and derivative is not None:
            self._refuse(loss, derivative, indices, written)

    def _assign(
        self, grid: Grid, derivative: Grid | None, indices: Indices, written: dict[int, Any]
    ) -> None:
        tracked = self._tracked(written)
        view = None if derivative is None else derivative._host_view()
        if not self._is_reverse:
            if view is not None:
                for k in written:
                    view.write(indices, k, tracked[k].derivative if k in tracked else 0)
            return

        def forward() -> None:
            for k, value in values.items():
                moved = value + tracked[k].deviation if k in tracked else value
                grid._host_view().write(indices, k, moved)

        def backward() -> None:
            if view is None:
                return
            for k in values:
                if adjoint := view.read(indices, k):
                    view.write(indices, k, 0)
                    if k in tracked:
                        tracked[k].derivative += adjoint

        values = {k: _plain(value) for k, value in written.items()}
        if view is not None or self._recorder.is_replayed:
            self._recorder.add_step(forward, backward)

    def cut(self, grid: Grid, indices: Indices | None, component: int | None = None) -> None:
        """Constants have replaced a component of an element, the element, or all of them."""
        if (derivative := self._derivative_for(grid, False)) is None:
            return
        view, count = derivative._host_view(), math.prod(grid._element_shape)

        def zero() -> None:
            if indices is None:
                view.fill([0] * count)
                return
            for k in range(count) if component is None else (component,):
                view.write(indices, k, 0)

        self._recorder.add_step(_nothing, zero) if self._is_reverse else zero()

    def _is_unused(self, grid: Grid) -> bool:
        return self._parameters.is_unused(grid) and not self._recorder.has_used(grid)

    def _initialise(
        self, grid: Grid, derivative: Grid, indices: Indices, written: dict[int, Any]
    ) -> None:
        """Cuts the derivative as any assignment does, unless every element comes to be assigned."""
        view, assigned = derivative._host_view(), self._parameters.assigned(grid)
        count = math.prod(grid.shape)

        def is_complete() -> bool:
            return all(len(elements) == count for elements in assigned)

        if not self._is_reverse:
            if is_complete():
                return
            for k in written:
                assigned[k].setdefault(indices, view.read(indices, k))
                view.write(indices, k, 0)
            for k, duals in enumerate(assigned if is_complete() else ()):
                for element, dual in duals.items():
                    view.write(element, k, dual)
            return
        for k in written:
            assigned[k][indices] = 0
        own = grid._host_view()
        replayed = written if self._recorder.is_replayed else {}
        changes = {k: (own.read(indices, k), _plain(value)) for k, value in replayed.items()}

        def forward() -> None:
            # `grad_check` moves an input before the replay, so the assigned value moves as far.
            for k, (old, new) in changes.items():
                own.write(indices, k, new + (own.read(indices, k) - old if is_complete() else 0))

        def backward() -> None:
            for k in () if is_complete() else written:
                view.write(indices, k, 0)

        self._recorder.add_step(forward, backward)

    def fill(self, grid: Grid, element: list[Any]) -> None:
        """Comes after the write, as do `load` and `copy`."""
        self._parameters.note_use(grid)
        tracked, loss = self._tracked(dict(enumerate(element))), self._find_loss(grid)
        derivative = self._derivative_for(grid, bool(tracked) or loss is not None)
        self._factors.note_write(grid, None, factors_in(tracked.values()))
        self._fill(grid, derivative, element, tracked)
        if loss is not None and derivative is not None:
            self._refuse(loss, derivative, None, ())

    def _fill(
        self, grid: Grid, derivative: Grid | None, element: list[Any], tracked: dict[int, Number]
    ) -> None:
        active = _values.active_scalars(grid) if tracked else None
        if not self._is_reverse:
            if derivative is not None:
                duals = [tracked[k].derivative if k in tracked else 0 for k in range(len(element))]
                _fill_duals(derivative, duals, active)
            return
        values = [_plain(value) for value in element]

        def forward() -> None:
            moved = [v + tracked[k].deviation if k in tracked else v for k, v in enumerate(values)]
            grid._host_view().fill(moved)

        def backward() -> None:
            if derivative is None:
                return
            if tracked:
                sums = _component_sums(derivative, active)
                for k, number in tracked.items():
                    number.derivative += float(sums[k])
            derivative.fill(0)

        self._recorder.add_step(forward, backward)

    def copy(self, grid: Grid, source: Grid) -> None:
        self._parameters.note_use(grid)
        self._parameters.note_use(source)
        self._factors.note_copy(grid, source)
        earlier = self._derivative_for(source, False)
        derivative = self._derivative_for(grid, earlier is not None)
        if not self._is_reverse:
            if derivative is not None:
                derivative.fill(0) if earlier is None else derivative.copy_from(earlier)
            return
        active = None if earlier is None else _values.active_scalars(source)

        def backward() -> None:
            if derivative is not None and earlier is not None:
                _add_array(earlier, _take(derivative), active)
            elif derivative is not None:
                derivative.fill(0)

        self._recorder.add_step(functools.partial(grid.copy_from, source), backward)

    def read_array(self, grid: Grid, values: NDArray[Any] | None) -> None:
        """Python has all the elements, in this copy if there is one."""
        self._parameters.note_use(grid)
        derivative = self._derivative_for(grid, False)
        if derivative is None or (values is not None and values.dtype.kind != "f"):
            return
        tangents = None if self._is_reverse else _values.read(derivative)
        if tangents is not None and not tangents.any():
            return
        self._numbers.lost.mark(Level.LOST if values is None else Level.COPIED)
        if values is None:
            return
        known, key = self._saved, id(_owner(values))
        owner = weakref.ref(_owner(values), lambda _: known.pop(key, None))
        saved = known[key] = _SavedArray(owner, _fingerprint(values), tangents)
        saved.factors = self._factors.contents_of(grid)
        active = _values.active_scalars(grid)

        def forward() -> None:
            saved.replayed = _values.read(grid) if saved.is_loaded else None

        def backward() -> None:
            if saved.derivative is not None:
                _add_array(derivative, saved.derivative.reshape(_values.shape_of(grid)), active)
                saved.derivative = None

        if self._is_reverse:
            self._recorder.add_step(forward, backward)

    def is_copy(self, value: Any) -> bool:
        """Whether `to_numpy` has given it, for a grid with derivatives."""
        return isinstance(value, np.ndarray) and id(_owner(value)) in self._saved

    def load(self, grid: Grid, given: Any) -> None:
        self._parameters.note_use(grid)
        loss = self._find_loss(grid)
        saved = self._saved.get(id(_owner(given))) if isinstance(given, np.ndarray) else None
        if saved is not None and (loss is None or loss.flow.level == Level.COPIED):
            if saved.fingerprint == _fingerprint(given):
                self._reload(grid, saved)
                return
            loss = loss or self._numbers.lost.here()
        derivative = self._derivative_for(grid, loss is not None)
        self._load_constant(grid, derivative)
        if loss is not None and derivative is not None:
            self._refuse(loss, derivative, None, ())

    def _reload(self, grid: Grid, saved: _SavedArray) -> None:
        derivative, shape = self._derivative_for(grid, True), _values.shape_of(grid)
        self._factors.note_write(grid, None, saved.factors)
        saved.is_loaded = True
        active = _values.active_scalars(grid)
        if not self._is_reverse:
            if derivative is not None and saved.derivative is not None:
                derivative.from_numpy(_values.only_at(active, saved.derivative.reshape(shape)))
            return

        def backward() -> None:
            if derivative is not None:
                adjoints = _values.only_at(active, _take(derivative)).ravel()
                saved.derivative = (
                    adjoints if saved.derivative is None else saved.derivative + adjoints
                )

        self._recorder.add_step(
            lambda: grid.from_numpy(np.reshape(saved.replayed, shape)), backward
        )

    def _load_constant(self, grid: Grid, derivative: Grid | None) -> None:
        self._factors.note_write(grid, None)
        cut = _nothing if derivative is None else functools.partial(derivative.fill, 0)
        if not self._is_reverse:
            cut()
            return
        forward: Callable[[], None] = _nothing
        if self._recorder.is_replayed:
            forward = functools.partial(grid.from_numpy, _values.read(grid))
        self._recorder.add_step(forward, cut)


def _plain(value: Any) -> Any:
    """A Python number, which nothing can change before a replay."""
    return value.item() if hasattr(value, "item") else constant(value)
