"""`ti.aot.load`, and the kernels, graphs and fields that it gives."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

from taichi_lite import _runtime
from taichi_lite._base import _core, dtypes
from taichi_lite._base.errors import TaichiRuntimeTypeError
from taichi_lite._base.pickling import Unpicklable
from taichi_lite._base.scope import require_python_scope
from taichi_lite._kernels.kernel import Kernel
from taichi_lite._kernels.packs import Packs, function_of
from taichi_lite._kernels.parameters import ArrayType
from taichi_lite._kernels.results import rebuilder_for
from taichi_lite._runtime.runtime import Runtime
from taichi_lite._storage.description import (
    Component,
    FieldStorage,
    KernelField,
    Packing,
    Place,
    SparseColumn,
)
from taichi_lite._storage.grid import Grid, unrecorded, watchers
from taichi_lite._values.texture_types import RWTextureType
from taichi_lite.aot import _metadata
from taichi_lite.aot._archive import as_directory
from taichi_lite.graph import Graph
from taichi_lite.graph._arguments import Arg, Temporary, argument_for
from taichi_lite.graph._dispatch import Dispatch
from taichi_lite.graph._plan import Plan, Step


def encode_path(path: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError(f"the path {path!r} holds a NUL")
    return encoded


def _places(storage: FieldStorage) -> list[Place]:
    return list(map(storage.place, range(len(storage.components))))


def _deactivate_all(tree: _core.SparseTree, node: int) -> None:
    """A tape whose kernels have read the tree hears of it."""
    for watcher in watchers():
        watcher.before_tree_change(tree)
    perform = functools.partial(tree.deactivate_all, node)
    if (recorder := _core.interceptor()) is None:
        perform()
    else:
        unrecorded(recorder.deactivate, tree, perform)


class SavedKernel(Kernel):
    """It takes its arguments as any kernel does, but its code comes from a module."""

    def __init__(self, saved: _core.SavedKernel, runtime: Runtime) -> None:
        self._runtime = _runtime.current
        self.name = saved.name()
        self.launcher = _core.Launcher()
        interface = _metadata.read(saved)
        self._parameters = interface.parameters
        self.packs = Packs(self._parameters, None) if interface.has_packs else None
        self._specialisations, self._traces, self.derived = {}, {}, {}
        rebuild = rebuilder_for(interface.result_types, interface.returns_tuple)
        self._loaded: _core.Specialisation | None = saved.specialise(
            runtime.core, interface.first_parameters, rebuild
        )
        runtime.kernels.add(self)

    def _require_loaded(self) -> _core.Specialisation:
        if self._loaded is None:
            raise _runtime.stale("loaded module")
        return self._loaded

    def gradient(self) -> NoReturn:
        raise AttributeError(f"the saved {self.name}() has no .grad; save that as a kernel too")

    def configure(self) -> None:
        self._require_loaded()
        super().configure()

    def specialise(
        self, values: list[Any], arrays: list[ArrayType | None], identities: list[Any]
    ) -> _core.Specialisation:
        for parameter, value, array in zip(self._parameters, values, arrays, strict=True):
            parameter.argument(value, array)
        return self._require_loaded()

    def _release(self) -> None:
        super()._release()
        self._loaded = None


class _Declarations(NamedTuple):
    """The step of a saved graph that launches nothing, and has all its arrays in their order."""

    arguments: list[Arg]
    matched: list[list[Arg]]

    def add_to(self, plan: Plan) -> None:
        for arrays in self.matched:
            plan.require_matching(arrays)

    def check_direct_call(self, named: Mapping[str, object]) -> None:
        """The graph's own check of its arguments covers those that have to match."""

    def call(self, named: Mapping[str, object]) -> None:
        """There is nothing to launch."""


def _graph(saved: _core.SavedGraph, runtime: Runtime) -> Graph:
    functions = [_core.KernelFunction(SavedKernel(each, runtime)) for each in saved.kernels]
    launches = [(functions[kernel], numbers) for kernel, numbers in saved.outline.dispatches]
    annotations: dict[int, Any] = {}
    for function, numbers in launches:
        for number, parameter in zip(numbers, function._kernel._parameters, strict=True):
            # A texture that one kernel reads and another writes needs the writer's format.
            if number not in annotations or isinstance(parameter.annotation, RWTextureType):
                annotations[number] = parameter.annotation
    outline = saved.outline
    arrays = {k: argument_for(name, annotations[k]) for k, name in enumerate(outline.arguments)}
    for k, (like, divisor, most, extra) in enumerate(outline.temporaries):
        wanted = annotations[~k]
        # No argument's name holds a NUL.
        arrays[~k] = Temporary(
            f"\0{k}", wanted.dtype, wanted.ndim, arrays.get(like), (divisor, most, extra)
        )
    steps: list[Step] = [
        Dispatch(function, tuple(arrays[k] for k in numbers)) for function, numbers in launches
    ]
    if outline.temporaries or outline.matched:
        matched = [[arrays[k] for k in numbers] for numbers in outline.matched]
        steps.insert(0, _Declarations(list(arrays.values()), matched))
    return Graph(steps)


class LoadedField(Grid, KernelField, Unpicklable):
    """A field of a loaded module. Kernels compiled in this process can use it too."""

    _instead_of_pickling = "store its to_numpy(), and load the module again"

    def __init__(self, storage: FieldStorage, whole: FieldStorage, runtime: Runtime) -> None:
        """`whole` is the vector or matrix field that this is a component of, or else `storage`."""
        self.dtype = storage.dtype
        self._element_shape = storage.element_shape
        self._shape = storage.extents
        if storage.element_shape:
            self.ndim = len(storage.element_shape)
            self.n, self.m = (*storage.element_shape, 1)[:2]
        component = None if whole is storage else _places(whole).index(storage.place())
        self._parts: tuple[_core.FieldView, FieldStorage, int | None] | None
        self._parts = storage.view(runtime.core), whole, component
        runtime.storage.add(self)

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis, without the axes of the elements."""
        return self._shape

    def _host_view(self) -> _core.FieldView:
        require_python_scope("a field's Python-scope access")
        if self._parts is None:
            raise _runtime.stale("loaded module")
        return self._parts[0]

    def _storage(self) -> tuple[FieldStorage, int | None]:
        if self._parts is None:
            raise _runtime.stale("loaded module")
        return self._parts[1:]

    def deactivate_all(self) -> None:
        """Deactivates every cell of the highest sparse node above the field, and all below that."""
        view = self._host_view()
        if not view.is_sparse:
            raise TaichiRuntimeTypeError("this field is dense, so its cells are always active")
        for tree, node in _core.SavedModule.highest_sparse_nodes(view):
            _deactivate_all(tree, node)

    def _release(self) -> None:
        self._parts = None

    def __repr__(self) -> str:
        return f"<field of a loaded module, shape={self._shape}>"


class _LoadedTrees:
    """All the sparse trees of a module, whether or not a field in them has a name."""

    def __init__(self, saved: _core.SavedModule, runtime: Runtime) -> None:
        self._trees: list[_core.SparseTree] | None = saved.trees
        runtime.storage.add(self)

    def deactivate_all(self) -> None:
        require_python_scope("deactivate_all() of a module")
        if self._trees is None:
            raise _runtime.stale("loaded module")
        for tree in self._trees:
            _deactivate_all(tree, 0)

    def _release(self) -> None:
        self._trees = None


def _storage_of(described: tuple[Any, ...]) -> FieldStorage:
    name, code, element, extents, origin, components, packings = described
    return FieldStorage(
        name,
        dtypes.BY_CODE[code],
        element,
        tuple(extents),
        tuple(origin),
        tuple(
            Component(memory, size, offset, levels, SparseColumn(*column) if column else None)
            for memory, size, offset, levels, column in components
        ),
        tuple(Packing(_storage_of(words), layout, member) for words, layout, member in packings),
    )


def _fields(saved: _core.SavedModule, runtime: Runtime) -> Iterator[tuple[str, Any]]:
    storages = list(map(_storage_of, saved.fields()))
    # A kernel assumes that two fields share no scalar, unless it knows one as part of the other.
    owners = {part: each for each in storages if each.element_shape for part in _places(each)}
    for storage in storages:
        whole = storage if storage.element_shape else owners.get(storage.place(), storage)
        yield storage.name, LoadedField(storage, whole, runtime)


class LoadedModule(Unpicklable):
    """Its attributes are a module's kernels, graphs and fields.

    `module[name]` reaches any name, and iterating gives the names.
    """

    _instead_of_pickling = "load it again"

    def __init__(
        self, members: dict[str, Any], description: str, trees: _LoadedTrees | None = None
    ) -> None:
        """A struct field is a module of its members, with no `trees`."""
        self.__members = members
        self.__trees = trees
        self.__description = description
        # As real attributes, they cost a call nothing to look up.
        vars(self).update({k: v for k, v in members.items() if not k.startswith("_")})

    def deactivate_all(self) -> None:
        """Deactivates every cell of the module's sparse nodes, or of those above a struct field."""
        if self.__trees is not None:
            self.__trees.deactivate_all()
            return
        for member in self.__members.values():
            if isinstance(member, LoadedField):
                member.deactivate_all()

    def __getitem__(self, name: str) -> Any:
        if name in self.__members:
            return self.__members[name]
        prefix = f"{name}."
        inner = {
            k.removeprefix(prefix): v for k, v in self.__members.items() if k.startswith(prefix)
        }
        if not inner:
            names = ", ".join(self.__members) or "none"
            raise KeyError(f"the module has no kernel or field named {name!r}; it has {names}")
        return LoadedModule(inner, f"{name} in {self.__description}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("__", "_LoadedModule")):
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self.__members)

    def __repr__(self) -> str:
        return f"<{self.__description}>"


def load(directory: str | os.PathLike[str]) -> LoadedModule:
    """Loads a module or a `.tcm` archive on the current backend, with fields of its own.

    Those that its kernels only read hold what they held at the save, and the rest start at zero.

    A module is native code. Load only one that you would trust as a library.
    """
    require_python_scope("ti.aot.load()")
    runtime = _runtime.current()
    with as_directory(directory) as files:
        saved = _core.SavedModule(runtime.core, encode_path(files), runtime.options.cpu_target)
    members: dict[str, Any] = {
        kernel.name(): function_of(SavedKernel(kernel, runtime)) for kernel in saved.kernels()
    }
    members.update((graph.outline.name, _graph(graph, runtime)) for graph in saved.graphs())
    members.update(_fields(saved, runtime))
    description = f"module {os.fsdecode(directory)!r} on {saved.target}"
    return LoadedModule(members, description, _LoadedTrees(saved, runtime))
