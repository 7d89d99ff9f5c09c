"""A compiled graph, which runs in C++ with one check of its arguments."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from taichi_lite import _runtime
from taichi_lite._base import _core, dtypes
from taichi_lite._base.errors import TaichiRuntimeTypeError
from taichi_lite._base.pickling import Unpicklable
from taichi_lite._base.public import public
from taichi_lite._interop.torch_modes import eager
from taichi_lite._kernels.kernel import Kernel
from taichi_lite._kernels.parameters import ArrayType, Parameter, UnusableArrayError
from taichi_lite._storage.grid import split_element_type, unrecorded
from taichi_lite._storage.opaque_array import OpaqueArray
from taichi_lite._values.matrix import Matrix, matrix_of
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite.graph._arguments import Arg, ArgKind, Temporary, declare
from taichi_lite.graph._plan import Plan, Step


def _check_array(argument: Arg, array: ArrayType) -> None:
    code, shape, rank, _ = array
    dtype = dtypes.BY_CODE[code]
    declared = argument._annotation
    got: object
    if (dtype, shape) != split_element_type(declared.dtype):
        what, got = "dtype", MatrixType(shape, dtype) if shape else dtype
    elif rank != declared.ndim:
        what, got = "ndim", rank
    else:
        return
    # Programs for Taichi look for these words.
    raise UnusableArrayError(
        f"Dispatch node is compiled for argument {argument.name} with "
        f"{what}={getattr(declared, what)} but got an ndarray with {what}={got}"
    )


class _WholeGraph(Kernel):
    """The graph as a kernel, so that the launcher reads, checks and stages its arguments once."""

    def __init__(self, dispatches: Sequence[Step], arguments: Mapping[str, Arg]) -> None:
        self._runtime = _runtime.current
        self.name = "Graph.run"
        self.launcher = _core.Launcher()
        self._dispatches, self._arguments = dispatches, arguments
        self._parameters = [
            Parameter(self.name, name, each._annotation, ()) for name, each in arguments.items()
        ]
        self._specialisations, self._traces, self.derived = {}, {}, {}

    def specialise(
        self, values: list[Any], arrays: list[ArrayType | None], identities: list[Any]
    ) -> _core.Specialisation:
        runtime = self._runtime()
        runtime.kernels.add(self)
        named = {}
        for parameter, value, array in zip(self._parameters, values, arrays, strict=True):
            argument = self._arguments[parameter.name]
            if array and argument.tag is ArgKind.NDARRAY and not isinstance(value, OpaqueArray):
                _check_array(argument, array)
            parameter.argument(value, array)
            is_wide = array is not None and array[3]
            named[argument.name] = value if is_wide else argument._example()
        plan = Plan(self._dispatches, named, cuda=runtime.ops.gpu is not None)
        whole = plan.outline(self.name).specialise(runtime.core, list(plan.kernels), len(values))
        for (position, _), (number, find) in plan.shadows.items():
            whole.add_shadow(position, number, find)
        self._specialisations[whole] = []
        return whole


def _picker(names: list[str]) -> Callable[[Any], tuple[Any, ...]]:
    """Gives a dict's values for these names. An `itemgetter` of one name would give no tuple."""
    if len(names) > 1:
        return operator.itemgetter(*names)
    return lambda args: tuple(args[name] for name in names)


def _refusal(names: Collection[str], args: object) -> Exception:
    if not isinstance(args, Mapping):
        return TaichiRuntimeTypeError(
            f"Graph.run() takes a dict from the arguments' names to their values, not {args!r}"
        )
    missing = ", ".join(repr(name) for name in names if name not in args)
    unknown = ", ".join(repr(name) for name in args if name not in names)
    hint = f"; it has no argument {unknown}" if unknown else ""
    return TaichiRuntimeTypeError(f"Graph.run() is missing the argument {missing}{hint}")


def _as_matrix(value: object, wanted: MatrixType | None) -> object:
    """As in Taichi, a matrix may come as a vector of its entries, row by row."""
    if wanted and isinstance(value, Matrix) and (value.n, value.m) == (wanted.n * wanted.m, 1):
        return matrix_of(value._values().reshape(wanted.get_shape()))
    return value


@eager
def _run(graph: Graph, args: Mapping[str, Any]) -> None:
    try:
        values = graph._pick(args)
    except (LookupError, TypeError):
        raise _refusal(graph._arguments, args) from None
    if graph._matrices:
        values = tuple(map(_as_matrix, values, graph._matrices))
    whole = graph._whole
    is_profiled = _runtime.current().profile is not None
    if is_profiled or not _core.launch_unless_watched(whole.launcher, whole, values):
        graph._call_each_kernel(values)


@public("taichi_lite.graph.Graph")
class Graph(Unpicklable):
    """What `GraphBuilder.compile` gives. It never changes, and any thread may run it."""

    _instead_of_pickling = "build it again from its kernels"

    def __init__(self, dispatches: Sequence[Step]) -> None:
        self._dispatches = dispatches
        used = [each for dispatch in dispatches for each in dispatch.arguments]
        self._arguments: dict[str, Arg] = {}
        declare(self._arguments, [each for each in used if not isinstance(each, Temporary)])
        self._temporaries = [each for each in dict.fromkeys(used) if isinstance(each, Temporary)]
        self._whole = _WholeGraph(dispatches, self._arguments)
        self._pick = _picker(list(self._arguments))
        matrices = [
            each._annotation if each.tag is ArgKind.MATRIX and each._annotation.ndim == 2 else None
            for each in self._arguments.values()
        ]
        self._matrices = matrices if any(matrices) else []

    def run(self, args: Mapping[str, Any]) -> None:
        """Launches the kernels in order, with the value in `args` for the name of each `Arg`.

        If one is missing or does not fit, nothing is launched. Other keys are ignored, so several
        graphs can share a dict. What the kernels return is dropped.
        """
        _run(self, args)

    def _call_each_kernel(self, values: tuple[object, ...]) -> None:
        """For a tape, forward mode or the profiler, which follow ordinary calls."""
        unrecorded(self._whole.launcher.bind, self._whole, values, ())  # checks all the arguments
        named = dict(zip(self._arguments, values, strict=True))
        for temporary in self._temporaries:
            named[temporary.name] = temporary.allocate(named)
        for dispatch in self._dispatches:
            dispatch.check_direct_call(named)
        for dispatch in self._dispatches:
            dispatch.call(named)

    def _plan(self, cuda: bool) -> Plan:
        examples = {name: each._example() for name, each in self._arguments.items()}
        return Plan(self._dispatches, examples, cuda)

    def __repr__(self) -> str:
        names = ", ".join(self._arguments) or "no arguments"
        return f"<ti.graph.Graph of {len(self._dispatches)} launch(es), with {names}>"
