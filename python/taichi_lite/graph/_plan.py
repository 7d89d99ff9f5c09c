"""A graph's launches as the runtime takes them: kernels and arguments by their numbers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiRuntimeTypeError
from taichi_lite._kernels.kernel import Kernel
from taichi_lite.graph._arguments import Arg, Temporary

NativeGraph = tuple[_core.GraphOutline, list[tuple[_core.TracedIR, bool]]]


class NativeKernel(NamedTuple):
    """A kernel that was traced in C++."""

    traced: _core.TracedIR
    is_wide: bool  # it takes arrays with an extent of 2^31 or more


class Step(Protocol):
    """What one `dispatch` adds to a graph."""

    @property
    def arguments(self) -> list[Arg]: ...

    def add_to(self, plan: Plan) -> None: ...

    def check_direct_call(self, named: Mapping[str, object]) -> None:
        """Raises if `call` would refuse these values."""

    def call(self, named: Mapping[str, object]) -> None:
        """Does its work by ordinary calls, which a tape or the profiler follows."""


class Plan:
    """`named` has a value for each of the graph's arguments, in their order."""

    def __init__(self, steps: Sequence[Step], named: Mapping[str, object], cuda: bool) -> None:
        self.named: dict[str, Any] = dict(named)
        self.is_for_cuda = cuda
        self._names = list(named)
        self._positions = {name: position for position, name in enumerate(named)}
        self._numbers: dict[_core.Specialisation, int] = {}
        self.kernels: dict[_core.Specialisation, Kernel | NativeKernel] = {}
        # A kernel that uses an array's `.grad` takes that too, so the graph has it as one more
        # argument. Each has its number and a function that finds it, by the array's and its role.
        self.shadows: dict[tuple[int, str], tuple[int, Callable[[object], object]]] = {}
        self._temporaries: list[tuple[int, int, int, int]] = []
        self._matched: list[list[int]] = []
        self._launches: list[tuple[int, list[int]]] = []
        # A step that repeats has its kernels and its temporaries only once.
        spans: dict[int, slice] = {}
        for step in steps:
            if id(step) in spans:
                self._launches += self._launches[spans[id(step)]]
                continue
            first = len(self._launches)
            step.add_to(self)
            spans[id(step)] = slice(first, len(self._launches))

    def _add_temporary(self, like: int, divisor: int, most: int, extra: int) -> int:
        self._temporaries.append((like, divisor, most, extra))
        return ~(len(self._temporaries) - 1)

    def number_of(self, array: Arg) -> int:
        """A temporary that is new gets one, and an example in `named`."""
        if isinstance(array, Temporary) and array.name not in self._positions:
            like = 0 if array.like is None else self.number_of(array.like)
            self._positions[array.name] = self._add_temporary(like, *array.length)
            self.named[array.name] = array._example()
        return self._positions[array.name]

    def shadow_of(self, array: Arg, role: str, find: Callable[[object], object]) -> int:
        key = self.number_of(array), role
        if key not in self.shadows:
            self.shadows[key] = len(self._names), find
            self._names.append(f"{array.name}.{role}")
        return self.shadows[key][0]

    def launch(
        self, code: _core.Specialisation, source: Kernel | NativeKernel, arguments: list[int]
    ) -> None:
        self.kernels[code] = source
        self._launches.append((self._numbers.setdefault(code, len(self._numbers)), arguments))

    def require_matching(self, arrays: Sequence[Arg]) -> None:
        self._matched.append([self.number_of(each) for each in arrays])

    def add_native(self, graph: NativeGraph, arrays: Sequence[Arg]) -> None:
        """Adds the launches of a graph from C++, whose arguments have the names of these arrays."""
        outline, kernels = graph[0], [NativeKernel(*each) for each in graph[1]]
        by_name = {each.name: self.number_of(each) for each in arrays}
        too_long = [name for name in by_name if self.named[name].shape[0] >= 2**31]
        if too_long and not all(each.is_wide for each in kernels):
            raise TaichiRuntimeTypeError(f"{too_long[0]!r} is too long for positions of i32")
        numbers = {k: by_name[name] for k, name in enumerate(outline.arguments)}
        for k, (like, *length) in enumerate(outline.temporaries):
            numbers[~k] = self._add_temporary(numbers[like], *length)
        self._matched += [[numbers[k] for k in each] for each in outline.matched]
        core = _runtime.current().core
        codes = [_core.Specialisation(core, each.traced, [], [], None) for each in kernels]
        for kernel, passed in outline.dispatches:
            self.launch(codes[kernel], kernels[kernel], [numbers[k] for k in passed])

    def outline(self, name: str) -> _core.GraphOutline:
        return _core.GraphOutline(
            name, self._names, self._launches, self._temporaries, self._matched
        )
