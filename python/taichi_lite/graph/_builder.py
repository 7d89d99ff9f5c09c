"""`GraphBuilder` and `Sequential`, which collect launches."""

from __future__ import annotations

from typing import Any

from taichi_lite._base.pickling import Unpicklable
from taichi_lite._base.public import public
from taichi_lite._base.scope import require_python_scope
from taichi_lite.graph._arguments import Arg, declare
from taichi_lite.graph._dispatch import STEP_MAKER, Dispatch, DispatchError
from taichi_lite.graph._graph import Graph
from taichi_lite.graph._plan import Step


def _declared_dispatch(
    known: dict[str, Arg], kernel_fn: Any, args: tuple[Any, ...], options: dict[str, Any]
) -> Step:
    require_python_scope("a graph's dispatch()")
    step: Step
    if (make_step := getattr(kernel_fn, STEP_MAKER, None)) is not None:
        step = make_step(*args, **options)
    elif options:
        raise DispatchError("dispatch() takes a kernel's arguments by position, not by name")
    else:
        step = Dispatch.of(kernel_fn, args)
    declare(known, step.arguments)
    return step


@public("taichi_lite.graph.Sequential")
class Sequential(Unpicklable):
    """Launches that a graph may repeat. `GraphBuilder.create_sequential` makes one."""

    _instead_of_pickling = "dispatch its kernels again"

    def __init__(self, builder: GraphBuilder) -> None:
        self._known = builder._known
        self._dispatches: list[Step] = []

    def dispatch(self, kernel_fn: Any, *args: Any, **options: Any) -> None:
        """Adds a launch, as `GraphBuilder.dispatch` does."""
        self._dispatches.append(_declared_dispatch(self._known, kernel_fn, args, options))


@public("taichi_lite.graph.GraphBuilder")
class GraphBuilder(Unpicklable):
    """Collects launches, in the order that they will run. A call that raises adds nothing."""

    _instead_of_pickling = "dispatch its kernels again"

    def __init__(self) -> None:
        self._known: dict[str, Arg] = {}
        # A sequence's own list is among them, so it may still grow after it is appended.
        self._parts: list[list[Step]] = []

    def dispatch(self, kernel_fn: Any, *args: Any, **options: Any) -> None:
        """Adds a launch of a kernel, or of a method bound to its object.

        It takes an `Arg` for each parameter, and for a template the field or the value itself.
        It also takes a function of `ti.algorithms`, with an `Arg` or a field for each array.
        """
        self._parts.append([_declared_dispatch(self._known, kernel_fn, args, options)])

    def create_sequential(self) -> Sequential:
        """An empty sequence, which is not part of the graph until it is appended."""
        return Sequential(self)

    def append(self, node: Sequential) -> None:
        """Adds the launches that the sequence has when the graph is compiled."""
        if not isinstance(node, Sequential):
            raise DispatchError(f"append() needs what create_sequential() gives, not {node!r}")
        self._parts.append(node._dispatches)

    def compile(self) -> Graph:
        """The graph of the launches so far. Later changes to the builder do not reach it."""
        return Graph([dispatch for part in self._parts for dispatch in part])
