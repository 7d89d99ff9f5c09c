"""`ti.init`, `ti.reset` and `ti.sync`, and the runtime that they act on."""

from __future__ import annotations

import os
import weakref
from typing import Any, Generic, Protocol, TypeVar

from taichi_lite import _archs, _core, _dtypes, _scope
from taichi_lite._errors import TaichiRuntimeError, TaichiSyntaxError
from taichi_lite._options import Options, read_options
from taichi_lite._profile import Profile

_Member = TypeVar("_Member")


class Registry(Generic[_Member]):
    """Objects held weakly and by identity. Unlike a WeakSet, threads may share it."""

    def __init__(self) -> None:
        self._members: weakref.WeakValueDictionary[int, _Member] = weakref.WeakValueDictionary()

    def add(self, member: _Member) -> None:
        self._members[id(member)] = member

    def discard(self, member: _Member) -> None:
        self._members.pop(id(member), None)

    def members(self) -> list[_Member]:
        references = self._members.valuerefs()
        return [member for reference in references if (member := reference()) is not None]


class Resource(Protocol):
    def _release(self) -> None:
        """Lets go of all that belongs to the runtime."""


class MemoryUser(Resource, Protocol):
    def _forget(self, allocation: _core.Allocation) -> None:
        """Lets go of all that uses this memory."""


class Placeable(Protocol):
    def _check_placed(self) -> None:
        """Raises unless all of the field has a place."""


def _start_core(options: Options) -> _core.Runtime:
    seed = options.random_seed % 2**64
    check_bounds = options.debug or options.check_out_of_bound
    directory = os.fsencode(os.path.expanduser(options.offline_cache_file_path))
    cache = _core.CacheOptions(
        options.offline_cache, directory, options.offline_cache_max_size_of_files
    )
    if options.arch is _archs.cuda:
        return _core.Runtime.cuda(seed, options.visible_device, check_bounds, cache)
    return _core.Runtime.cpu(
        seed,
        options.cpu_max_num_threads,
        check_bounds,
        options.cpu_lanes,
        options.cpu_target,
        cache,
    )


class Runtime:
    """A device with its compiler, and all that must not outlive them."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.core = _start_core(options)
        self.profile = Profile(self.core) if options.kernel_profiler else None
        on_gpu = options.arch is _archs.cuda
        self.ops = _core.Ops(self.core, options.visible_device if on_gpu else None)
        self.storage: Registry[Resource] = Registry()
        self.kernels: Registry[MemoryUser] = Registry()
        self.unchecked_fields: Registry[Placeable] = Registry()

    def check_fields_are_placed(self) -> None:
        for field in self.unchecked_fields.members():
            # Each is reported once, so that a forgotten field cannot block every later kernel.
            self.unchecked_fields.discard(field)
            field._check_placed()

    def close(self) -> None:
        for resource in (*self.kernels.members(), *self.storage.members()):
            resource._release()


# It holds at most one entry. `setdefault` lets threads race to start it without a lock.
_current: dict[None, Runtime] = {}


def current() -> Runtime:
    """The runtime, which starts with the default options if `ti.init` has not been called."""
    runtime = _current.get(None)
    if runtime is None:
        runtime = _current.setdefault(None, Runtime(read_options({})))
        _adopt_default_types(runtime.options)
    return runtime


def options_in_effect() -> Options | None:
    """What `ti.cfg` gives. It starts no runtime."""
    runtime = _current.get(None)
    return None if runtime is None else runtime.options


def _adopt_default_types(options: Options) -> None:
    _dtypes.defaults.fp, _dtypes.defaults.ip = options.default_fp, options.default_ip


def require_python_scope(what: str) -> None:
    if _scope.state.trace is not None:
        raise TaichiSyntaxError(f"{what} cannot be used inside a @ti.kernel or a @ti.func")


def stale(what: str) -> TaichiRuntimeError:
    return TaichiRuntimeError(
        f"this {what} was made before the last ti.init() or ti.reset(), which freed its memory"
    )


def init(
    arch: Any = None,
    default_fp: _dtypes.DataType | None = None,
    default_ip: _dtypes.DataType | None = None,
    **options: Any,
) -> None:
    """Starts a new runtime, and frees every field and ndarray of the last one.

    A variable such as `TI_ARCH` overrides its option. A bad option leaves the last runtime intact.
    """
    require_python_scope("ti.init()")
    runtime = Runtime(
        read_options(options | {"arch": arch, "default_fp": default_fp, "default_ip": default_ip})
    )
    previous = _current.get(None)
    _current[None] = runtime
    _adopt_default_types(runtime.options)
    if previous is not None:
        previous.close()


def reset() -> None:
    """Frees every field, ndarray and compiled kernel. Kernels compile again when next called."""
    require_python_scope("ti.reset()")
    previous = _current.pop(None, None)
    _adopt_default_types(Options())
    if previous is not None:
        previous.close()


def sync() -> None:
    """Waits until every kernel launched so far has finished."""
    runtime = _current.get(None)
    if runtime is not None:
        runtime.core.synchronize()
