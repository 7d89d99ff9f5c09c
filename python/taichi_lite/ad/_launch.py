"""One call of a kernel under a tape or forward mode, and how derivatives flow through it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiRuntimeError, TaichiSyntaxError
from taichi_lite._interop import pytorch
from taichi_lite._kernels.kernel import Kernel
from taichi_lite._values.matrix import Matrix, matrix_of
from taichi_lite._values.struct import Struct, members_of, struct_of, type_of
from taichi_lite.ad._analysis import Analysis, Roles, analysis_of
from taichi_lite.ad._buffers import Buffer, Buffers
from taichi_lite.ad._trees import TreeRecord

_Derived = TypeVar("_Derived")


def _frozen(value: Any) -> Any:
    """A copy of what the caller could change before the backward pass."""
    if type(value) in (list, tuple):
        return type(value)(map(_frozen, value))
    if type(value) is dict:
        return {key: _frozen(each) for key, each in value.items()}
    if isinstance(value, Matrix):
        return matrix_of(np.array(value.entries))
    if isinstance(value, Struct):
        return struct_of(_frozen(dict(members_of(value))), type_of(value))
    if pytorch.is_tensor(value):
        return pytorch.detached(value).clone()
    return copy.copy(value) if isinstance(value, np.ndarray) else value


def given_values(analysis: Analysis, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    if len(args) == len(analysis.parameters):
        return list(args)
    return [each.given(k, args, kwargs) for k, each in enumerate(analysis.parameters)]


def lasting_values(analysis: Analysis, given: Sequence[Any]) -> list[Any]:
    """The arguments of the analysis's kernels. Only the arrays among them can change."""
    values = list(given)
    for position in analysis.templates:
        values[position] = None
    for position in analysis.by_value:
        if type(values[position]) not in (int, float):
            values[position] = _frozen(values[position])
    return values


class _Site:
    """What the launches of one specialisation share, under one tape or forward mode."""

    def __init__(self, kernel: Kernel, analysis: Analysis, known: Buffers) -> None:
        self.kernel, self.analysis = kernel, analysis
        self.buffers: list[Any] = [None] * analysis.traced.kernel.buffer_count
        for use in analysis.traced.fields:
            self.buffers[use.buffer] = known.of_field(use.storage, use.scalars)
        self.needed = [buffer and buffer.needed for buffer in self.buffers]
        self.constants = {
            buffer
            for position, buffer in analysis.traced.arrays.items()
            if getattr(analysis.parameters[position].annotation, "needs_grad", None) is False
        }
        # What `Launch.derive` has given since the buffers last changed, by the state of the arrays.
        self.changes = -1
        self.derived: dict[object, Any] = {}


class Launches:
    def __init__(self, known: Buffers, *, lends: bool = False) -> None:
        self._known, self._lends = known, lends
        self.validates = False
        self._sites: dict[object, _Site] = {}

    def _place_shadows(self, analysis: Analysis) -> bool:
        """A kernel is traced for the columns that a tree has, so these come before its launch."""
        fields = (use for use in analysis.traced.fields if use.buffer in analysis.written)
        written = {holder.tree for use in fields for holder in use.storage.holders()}
        has_placed = False
        for sparse, survey in analysis.trees.items():
            tree = self._known.trees.of(sparse)
            if self._lends and (survey.deactivates or sparse in written):
                has_placed |= tree.place_borrowed()
            if self.validates:
                has_placed |= tree.place_marks()
        return has_placed

    def read(self, kernel: Kernel, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Launch:
        """Raises if the arguments are wrong, and runs nothing."""
        call = kernel.launcher.bind(kernel, (*args, *kwargs.values()), tuple(kwargs))
        key = call.specialisation, call.aliased
        if (site := self._sites.get(key)) is None:
            if self._place_shadows(analysis := analysis_of(kernel, call)):
                return self.read(kernel, args, kwargs)
            site = self._sites[key] = _Site(kernel, analysis, self._known)
        return Launch(site, self._known, call, given_values(site.analysis, args, kwargs))


class Launch:
    """`buffers` and `needed` go by the numbers of the kernel's buffers, and have gaps."""

    __slots__ = ("_known", "_site", "analysis", "buffers", "call", "given", "needed", "reset")

    def __init__(
        self, site: _Site, known: Buffers, call: _core.BoundCall, given: list[Any]
    ) -> None:
        self._site, self._known, self.call, self.given = site, known, call, given
        self.analysis, self.buffers, self.needed = site.analysis, site.buffers, site.needed
        # In a `no_grad` function, the only buffers that are differentiated.
        self.reset: set[int] | None = None
        if arrays := site.analysis.traced.arrays:
            self.buffers, self.needed = self.buffers.copy(), self.needed.copy()
            for position, number in arrays.items():
                buffer = self.buffers[number] = known.of(given[position])
                buffer.name = site.analysis.parameters[position].name
                self.needed[number] = buffer.needed

    @property
    def kernel(self) -> Kernel:
        return self._site.kernel

    def read(self, number: int, address: Sequence[int]) -> float | None:
        buffer: Buffer | None = self.buffers[number]
        return None if buffer is None else buffer.read(address)

    def note_use(self) -> None:
        for buffer in filter(None, self.buffers):
            buffer.is_used = True
        for tree in self.trees():
            tree.is_used = True

    def trees(self) -> Iterator[TreeRecord]:
        return map(self._known.trees.of, self.analysis.trees)

    def tree_changes(self) -> Iterator[tuple[TreeRecord, bool]]:
        """Each tree in which it may change what is active, and whether that is by deactivating."""
        for sparse, survey in self.analysis.trees.items():
            if survey.activates or survey.deactivates:
                yield self._known.trees.of(sparse), survey.deactivates

    def refilled_trees(self) -> list[TreeRecord]:
        """Those in which it deactivates cells, and also activates or accesses some."""
        return [tree for tree in self.trees() if self.analysis.trees[tree.sparse].refills]

    def is_varied(self, number: int) -> bool:
        buffer = self.buffers[number]
        return buffer is not None and buffer.is_varied and number not in self._site.constants

    def returns_derivative(self) -> bool:
        """Whether a result may depend on a buffer that has a derivative."""
        reached = {number for number in self.analysis.flows if self.is_varied(number)}
        while more := set().union(*(self.analysis.flows.get(k, ()) for k in reached)) - reached:
            reached |= more
        return any(k in reached or self.is_varied(k) for k in self.analysis.returned)

    def flows(self) -> Iterator[tuple[Buffer, Buffer]]:
        """Each buffer with one that receives its derivative, until no more gain one."""
        changes = None
        while changes != self._known.changes:
            changes = self._known.changes
            for source, targets in self.analysis.flows.items():
                for number in targets if self.is_varied(source) else ():
                    target = self.buffers[number]
                    if target and not target.is_constant and number not in self._site.constants:
                        yield self.buffers[source], target

    def refusal(self, source: Buffer, target: Buffer) -> Exception:
        return TaichiRuntimeError(
            f"{self.analysis.name}() computes '{target.name}' from '{source.name}', whose "
            f"derivative is lost: {source.lost}"
        )

    def spread(self) -> None:
        """Lends a derivative to each buffer that one flows into."""
        for source, target in self.flows():
            target.is_computed = True
            if target.is_declared and source.lost:
                raise self.refusal(source, target)
            if target.is_declared or target.lost:
                continue
            if source.lost:
                self._known.lose(target, source.lost)
            elif target.can_borrow:
                self._known.lend(target)
            elif target.is_quantised:
                self._known.lose_to_quantising(target, f"{self.analysis.name}()")
            else:
                self._known.lose(
                    target,
                    f"it passed through {target.noun}'{target.name}' of {self.analysis.name}(), "
                    "which cannot hold one. Use a field or a ti.ndarray of floats, or a tensor "
                    "with requires_grad=True, or call that kernel from a function that is "
                    "decorated with ti.ad.no_grad",
                )

    def _roles(self) -> Roles:
        return tuple(
            (number, buffer.role)
            for number, buffer in enumerate(self.buffers)
            if self.is_varied(number) and not buffer.lost
        )

    def _derive(self, build: Callable[[Launch, Roles], _Derived]) -> _Derived:
        self.spread()
        try:
            return build(self, self._roles())
        except TaichiSyntaxError as error:
            outputs = [self.buffers[k] for k, _ in self._roles() if k in self.analysis.written]
            borrowers = [buffer for buffer in outputs if not buffer.is_declared]
            if not borrowers:
                raise
            # Those may be mere pictures or statistics, so it is an error only if they matter.
            for buffer in borrowers:
                self._known.lose(buffer, str(error))
        derived = build(self, self._roles())
        self.spread()
        return derived

    def _state_of_arrays(self) -> object:
        buffers = map(self.buffers.__getitem__, self.analysis.traced.arrays.values())
        return tuple((each.role, each.lost, each.is_constant, each.is_unstable) for each in buffers)

    def derive(self, build: Callable[[Launch, Roles], _Derived]) -> _Derived:
        """Lends a derivative to each buffer that one flows into, and builds a kernel with those."""
        if self.reset is not None:
            return build(self, tuple(each for each in self._roles() if each[0] in self.reset))
        site, known = self._site, self._known
        state = self._state_of_arrays() if self.analysis.traced.arrays else ()
        if site.changes == known.changes and state in site.derived:
            for _, target in self.flows() if state else ():
                target.is_computed = True
            return site.derived[state]  # type: ignore[no-any-return]
        for position in self.analysis.traced.arrays:
            parameter = self.analysis.parameters[position]
            if getattr(parameter.annotation, "needs_grad", None) and known.role == "grad":
                parameter.require_shadow("grad", self.given[position])
        derived = self._derive(build)
        if site.changes != known.changes:
            site.changes, site.derived = known.changes, {}
        site.derived[self._state_of_arrays()] = derived
        return derived
