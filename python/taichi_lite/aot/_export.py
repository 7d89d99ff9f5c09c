"""`ti.aot.Module`, which collects kernels, graphs and fields and saves them."""

from __future__ import annotations

import os
import threading
import warnings
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from taichi_lite import _runtime
from taichi_lite._base import _core, dtypes
from taichi_lite._base.errors import TaichiCompilationError, TaichiRuntimeTypeError
from taichi_lite._base.pickling import Unpicklable
from taichi_lite._base.scope import require_python_scope
from taichi_lite._interop import pytorch
from taichi_lite._kernels.bound_kernel import BoundKernel
from taichi_lite._kernels.derivatives import Gradient, reverse_mode
from taichi_lite._kernels.kernel import Kernel
from taichi_lite._kernels.packs import KERNEL_FUNCTIONS
from taichi_lite._kernels.parameters import ArrayType, Parameter
from taichi_lite._language.contract import Argument, ArrayArgument, TracedKernel
from taichi_lite._runtime import archs
from taichi_lite._runtime.log_levels import WARN, logging_level
from taichi_lite._storage.field import GridField
from taichi_lite._storage.grid import split_element_type
from taichi_lite._storage.ndarray import Ndarray
from taichi_lite._storage.opaque_array import OpaqueArray
from taichi_lite._storage.struct_field import StructField
from taichi_lite._values.annotations import NdarrayType, SparseBuilderType, is_template
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite.aot import _metadata
from taichi_lite.aot._archive import write_archive
from taichi_lite.aot._load import LoadedField, SavedKernel, encode_path
from taichi_lite.graph import Graph
from taichi_lite.graph._dispatch import STEP_MAKER
from taichi_lite.graph._plan import NativeKernel


def _checked_name(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a name in a module must be a str, not {name!r}")
    name.encode()  # refuses a lone surrogate
    return name


def _type_of_example(parameter: Parameter, example: Any) -> ArrayType:
    example = example._array if isinstance(example, OpaqueArray) else example
    if isinstance(example, Ndarray):
        return example.dtype.code, example.element_shape, len(example.shape), False
    if isinstance(example, np.ndarray):
        dtype = dtypes.BY_NUMPY.get(example.dtype)
    elif pytorch.is_tensor(example):
        dtype = pytorch._SCALAR_TYPES.get(str(example.dtype))
    else:
        raise parameter.refusal(example)
    if dtype is None:
        problem = f"has the dtype {example.dtype}, which kernels do not support"
        raise parameter.refusal(example, problem)
    rank = example.ndim - (parameter.formal().element_rank or 0)
    if rank < 0 or 0 in example.shape[rank:]:
        raise parameter.refusal(example, "does not end in the axes of such an element")
    return dtype.code, tuple(example.shape[rank:]), rank, False


def _missing(parameter: Parameter, what: str) -> Exception:
    return TaichiRuntimeTypeError(
        f"the parameter '{parameter.name}' of {parameter.kernel_name}() needs {what} "
        f"in template_args={{'{parameter.name}': ...}}"
    )


def _array_argument(parameter: Parameter, given: tuple[Any, ...]) -> Argument:
    if isinstance(parameter.annotation, SparseBuilderType):
        raise NotImplementedError("a kernel that takes a sparse matrix builder cannot be exported")
    element, rank = parameter.array_type.dtype, parameter.array_type.ndim
    if given:
        return parameter.argument(given[0], _type_of_example(parameter, given[0]))
    is_open = isinstance(element, MatrixType) and None in (element.dtype, *element.get_shape())
    if element is None or rank is None or is_open:
        raise _missing(parameter, "a dtype and an ndim in its annotation, or an example array")
    dtype, shape = split_element_type(element)
    return parameter.argument(None, (dtype.code, shape, rank, False))


def _arguments(kernel: Kernel, template_args: Mapping[str, Any]) -> Iterator[Argument]:
    unused = kernel.packs.by_name(template_args) if kernel.packs else dict(template_args)
    for parameter in kernel._parameters:
        is_array = isinstance(parameter.annotation, NdarrayType)
        if not is_array and not is_template(parameter.annotation):
            if "." in parameter.name:  # an example of a pack has its values too
                unused.pop(parameter.name, None)
            yield parameter.argument(None, None)
            continue
        given = (unused.pop(parameter.name),) if parameter.name in unused else parameter.defaults
        if is_array:
            yield _array_argument(parameter, tuple(each for each in given if each is not None))
        elif given:
            yield parameter.argument(given[0], None)
        else:
            raise _missing(parameter, "a value")
    if unused:
        names = ", ".join(map(repr, unused))
        raise TaichiRuntimeTypeError(f"{kernel.name}() has no template or array parameter {names}")


def _differentiated(kernel: Kernel, arguments: list[Argument]) -> list[int]:
    """The positions of the arrays whose gradients a saved `.grad` takes."""
    return [
        position
        for position, argument in enumerate(arguments)
        if isinstance(argument, ArrayArgument)
        and argument.dtype.is_float
        and not argument.opaque
        and kernel._parameters[position].array_type.needs_grad is not False
    ]


def _trace(kernel: Kernel, arguments: list[Argument], is_gradient: bool) -> TracedKernel:
    _runtime.current().check_fields_are_placed()
    traced = kernel.trace_with(arguments)
    return reverse_mode(traced, _differentiated(kernel, arguments)) if is_gradient else traced


def _trace_quietly(
    kernel: Kernel, arguments: list[Argument], is_gradient: bool
) -> tuple[TracedKernel, set[tuple[str, int]]]:
    """The trace, and the file and line of each assignment in it that may lose precision."""
    with warnings.catch_warnings(record=True) as caught, logging_level(WARN):
        warnings.simplefilter("always")
        traced = _trace(kernel, arguments, is_gradient)
    return traced, {(w.filename, w.lineno) for w in caught if "lose precision" in str(w.message)}


def _trace_wide(
    kernel: Kernel, arguments: list[Argument], is_gradient: bool, narrow: TracedKernel
) -> Any:
    """The kernel for arrays with an extent of 2^31 or more, if it has arrays and allows that."""
    if not any(isinstance(each, ArrayArgument) for each in arguments):
        return None
    widened = [replace(a, wide=True) if isinstance(a, ArrayArgument) else a for a in arguments]
    try:
        wide, lossy = _trace_quietly(kernel, widened, is_gradient)
        # `n = 0; n = x.shape[0]` would truncate an extent. Few arrays are ever this large, so only
        # the call that passes one is told.
        if lossy and lossy - _trace_quietly(kernel, arguments, is_gradient)[1]:
            return None
        if wide.allocations == narrow.allocations:
            return wide.kernel
        reason = "it then uses other fields"
    except TaichiCompilationError as error:
        reason = str(error)
    message = f"the saved {kernel.name}() will refuse arrays with an extent of 2^31 or more"
    warnings.warn(f"{message}: {reason}", stacklevel=3)
    return None


def _require_source(kernel: Kernel) -> None:
    if isinstance(kernel, SavedKernel):
        raise TypeError(f"{kernel.name}() is from a saved module, and has no source to compile")


def _source(kernel: Kernel, traced: TracedKernel, wide: Any = None) -> _core.KernelSource:
    core = _runtime.current().core
    metadata = _metadata.write(kernel._parameters, traced)
    looped = [storage.view(core) for storage in traced.looped]
    names = _metadata.parameter_names(kernel._parameters, traced), _metadata.result_names(traced)
    return _core.KernelSource(
        core, traced.kernel, wide, traced.allocations, metadata, looped, *names
    )


def _grids(name: str, field: Any) -> Iterator[tuple[str, _core.FieldView]]:
    if isinstance(field, StructField):
        for member, inner in field.field_dict.items():
            yield from _grids(f"{name}.{member}", inner)
    elif isinstance(field, (GridField, LoadedField)):
        yield name, field._host_view()
    else:
        raise TypeError(f"add_field() needs a field, not {type(field).__name__}")


class KernelTemplate:
    """Adds instances of one kernel to a module."""

    def __init__(self, module: Module, kernel: Any) -> None:
        if not isinstance(kernel, (*KERNEL_FUNCTIONS, BoundKernel)):
            raise TypeError(f"add_kernel_template() needs a @ti.kernel, not {kernel!r}")
        self._module = module
        self._kernel: Any = kernel

    def instantiate(self, **template_args: Any) -> str:
        """Adds the kernel for these values, and gives its name, such as `fill(n=6, x=density)`.

        The values are numbers, strings, scalar types, or fields that `add_field` has named.
        """
        parts = (f"{key}={self._label(key, value)}" for key, value in sorted(template_args.items()))
        name = f"{self._kernel.__name__}({', '.join(parts)})"
        self._module.add_kernel(self._kernel, template_args, name)
        return name

    def _label(self, key: str, value: object) -> str:
        if isinstance(value, (int, float, str, np.number, dtypes.DataType)):
            return str(value)
        for name, field in self._module._fields.items():
            if field() is value:
                return name
        raise TaichiRuntimeTypeError(
            f"instantiate() cannot make a name from {key}={value!r}; name a field with add_field() "
            "first, or use add_kernel() with template_args and a name"
        )


class Module(Unpicklable):
    """Kernels, graphs and fields to save for `ti.cpu` or `ti.cuda`; by default, the current one.

    No GPU is needed to save a CUDA module. The other options of `ti.init` apply as usual. Any other
    `arch` falls back to the current one with a warning. `caps` concerns only those, so is ignored.
    """

    _instead_of_pickling = "save() it, and use ti.aot.load()"

    def __init__(self, arch: archs.Arch | None = None, caps: Sequence[str] | None = None) -> None:
        require_python_scope("ti.aot.Module()")
        options = _runtime.current().options
        chosen: Any = options.arch if arch is None else arch
        chosen = archs.cuda if chosen == archs.gpu else chosen
        if not isinstance(chosen, archs.Arch):
            raise TypeError(f"arch must be ti.cpu or ti.cuda, not {arch!r}")
        if chosen not in (archs.cpu, archs.cuda):
            problem = f"modules are for ti.cpu or ti.cuda, not ti.{chosen.name}"
            if not options.enable_fallback:
                raise NotImplementedError(f"{problem}, and enable_fallback is False")
            chosen = options.arch
            warnings.warn(f"{problem}; falling back to ti.{chosen.name}", stacklevel=2)
        self._names: dict[str, str] = {}  # each with what it names
        self._fields: dict[str, weakref.ref[Any]] = {}
        self._lock = threading.Lock()  # a save releases the GIL
        self._is_for_cuda = chosen is archs.cuda
        self._exporter = _core.Exporter(
            self._is_for_cuda,
            options.debug or options.check_out_of_bound,
            options.cpu_lanes,
            options.cuda_stack_limit,
        )

    def add_kernel(
        self,
        kernel_fn: Any,
        template_args: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> None:
        """Compiles a kernel, or a method bound to its object, under `name` or its own.

        `template_args` has a value for each template parameter, and an example for each array
        parameter whose annotation leaves its dtype or ndim open. A kernel's `.grad` takes the
        gradient of each float array as a further argument, unless that says `needs_grad=False`.
        """
        require_python_scope("add_kernel()")
        is_bound = isinstance(kernel_fn, BoundKernel)
        function = kernel_fn.__func__ if is_bound else kernel_fn
        is_gradient = isinstance(function, Gradient)
        if hasattr(function, STEP_MAKER):
            raise TypeError(
                f"{function.__name__}() is no kernel; dispatch it in a graph, and use add_graph()"
            )
        if not is_gradient and not isinstance(function, KERNEL_FUNCTIONS):
            raise TypeError(f"add_kernel() needs a @ti.kernel, not {kernel_fn!r}")
        kernel = function._kernel
        _require_source(kernel)
        if not isinstance(template_args, Mapping | None):
            raise TypeError(f"template_args must be a dict, not {template_args!r}")
        given = dict(template_args or {})
        if is_bound and kernel._parameters:
            given[kernel._parameters[0].name] = kernel_fn.__self__
        name = _checked_name(kernel.name + "_grad" * is_gradient if name is None else name)
        self._refuse_if_taken(name)
        arguments = list(_arguments(kernel, given))
        traced = _core.with_stack_room(lambda: _trace(kernel, arguments, is_gradient))
        wide = _core.with_stack_room(lambda: _trace_wide(kernel, arguments, is_gradient, traced))
        source = _source(kernel, traced, wide)
        with self._lock:
            self._exporter.add_kernel(name, source)
        self._names[name] = "kernel or field"

    def add_kernel_template(self, kernel_fn: Any) -> AbstractContextManager[KernelTemplate]:
        """Adds a kernel several times, each with other values for its template parameters.

        In `with module.add_kernel_template(k) as t:`, each `t.instantiate(n=6)` adds one.
        """
        return nullcontext(KernelTemplate(self, kernel_fn))

    def add_graph(self, name: str, graph: Graph) -> None:
        """Compiles a graph under `name`, with all the kernels that it launches."""
        require_python_scope("add_graph()")
        if not isinstance(graph, Graph):
            raise TypeError(f"add_graph() needs what GraphBuilder.compile() gives, not {graph!r}")
        self._refuse_if_taken(_checked_name(name))
        # These are the traces that the graph runs. New ones could see other values of globals.
        plan = graph._plan(self._is_for_cuda)
        core, sources = _runtime.current().core, []
        for specialisation, kernel in plan.kernels.items():
            if isinstance(kernel, NativeKernel):
                wide = kernel.traced if kernel.is_wide else None
                sources.append(_core.KernelSource(core, kernel.traced, wide, [], "", [], [], []))
                continue
            _require_source(kernel)
            sources.append(_source(kernel, kernel._traces[specialisation]))
        with self._lock:
            self._exporter.add_graph(plan.outline(name), sources)
        self._names[name] = "graph"

    def add_field(self, name: str, field: Any) -> None:
        """Names a field for the host. A struct field's members become `name.member`."""
        grids = dict(_grids(_checked_name(name), field))
        for each in (name, *grids):
            self._refuse_if_taken(each)
        with self._lock:
            for each, view in grids.items():
                self._exporter.add_field(each, view)
        self._names |= dict.fromkeys((name, *grids), "kernel or field")
        self._fields[name] = weakref.ref(field)

    def _refuse_if_taken(self, name: str) -> None:
        if name in self._names:
            raise TaichiRuntimeTypeError(
                f"the module already has a {self._names[name]} named {name!r}"
            )

    def save(self, filepath: str | os.PathLike[str]) -> None:
        """Creates the directory, or replaces the module in it. Other files there are left alone.

        The fields that the kernels use and none of them writes are saved with what they now hold,
        which for a sparse field includes what is active.
        """
        with self._lock:
            self._exporter.save(encode_path(filepath))

    def archive(self, filepath: str | os.PathLike[str]) -> None:
        """Saves the module as one file, whose name ends in `.tcm`. It is a ZIP of the directory."""
        write_archive(filepath, self.save)
