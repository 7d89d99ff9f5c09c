"""A graph's launches as the runtime takes them: kernels and arguments by their numbers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from taichi_lite._base import _core
from taichi_lite._kernels.kernel import Kernel
from taichi_lite.graph._dispatch import Dispatch


class Plan:
    """`named` has a value for each of the graph's arguments, in their order."""

    def __init__(self, dispatches: Sequence[Dispatch], named: Mapping[str, object]) -> None:
        self._names = list(named)
        self._positions = {name: position for position, name in enumerate(named)}
        self._numbers: dict[_core.Specialisation, int] = {}
        self.kernels: dict[_core.Specialisation, Kernel] = {}
        # A kernel that uses an array's `.grad` takes that too, so the graph has it as one more
        # argument. Each has its number and a function that finds it, by the array's and its role.
        self.shadows: dict[tuple[int, str], tuple[int, Callable[[object], object]]] = {}
        numbered = {id(each): each for each in dispatches}
        launches = {key: self._add(each, named) for key, each in numbered.items()}
        self._launches = [launches[id(each)] for each in dispatches]

    def _add(self, dispatch: Dispatch, named: Mapping[str, object]) -> tuple[int, list[int]]:
        specialisation, kernel = dispatch.specialise(named), dispatch.kernel
        self.kernels[specialisation] = kernel
        arguments = [self._positions[each.name] for each in dispatch.arguments]
        traced = kernel._traces.get(specialisation)  # a saved kernel has none
        for shadow in traced.shadows if traced else ():
            name = dispatch.given[shadow.argument].name
            key = self._positions[name], shadow.role
            if key not in self.shadows:
                self.shadows[key] = len(self._names), kernel._shadow_finder(shadow)
                self._names.append(f"{name}.{shadow.role}")
            arguments.append(self.shadows[key][0])
        return self._numbers.setdefault(specialisation, len(self._numbers)), arguments

    def outline(self, name: str) -> _core.GraphOutline:
        return _core.GraphOutline(name, self._names, self._launches)
