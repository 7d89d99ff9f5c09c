"""`ti.init`, `ti.reset` and `ti.sync`, and the runtime that they act on."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, SupportsIndex

from taichi_lite._base import dtypes
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._base.scope import require_python_scope
from taichi_lite._runtime.archs import ArchChoice
from taichi_lite._runtime.log_levels import INFO, set_logging_level
from taichi_lite._runtime.options import Options, read_options
from taichi_lite._runtime.runtime import Runtime

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from taichi_lite._runtime.checker_types import InitOptions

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
    dtypes.defaults.fp, dtypes.defaults.ip = options.default_fp, options.default_ip


def stale(what: str) -> TaichiRuntimeError:
    return TaichiRuntimeError(
        f"this {what} was made before the last ti.init() or ti.reset(), which freed its memory"
    )


def init(
    arch: ArchChoice | None = None,
    default_fp: dtypes.ScalarTypeLike | None = None,
    default_ip: dtypes.ScalarTypeLike | None = None,
    **options: Unpack[InitOptions],
) -> None:
    """Chooses the backend and the options. Call it before making fields.

    Calling it again starts afresh: it frees every field and ndarray that was made before.

    - `arch` is the backend: `ti.cpu`, which is the default, `ti.cuda`, or a list in order of
      preference such as `ti.gpu`. If none is available, it warns and uses the CPU.
    - `default_fp` and `default_ip` are the types of `float`, `int` and literals in kernels.
      They are `ti.f32` and `ti.i32` unless given.
    - `debug=True` checks indices and runs `assert` statements.
    - `random_seed` seeds `ti.random`.
    - `cpu_max_num_threads` limits the threads of a parallel loop.
    - `kernel_profiler=True` times each launch, for `ti.profiler`.

    The manual's page on the runtime lists every option. An environment variable such as `TI_ARCH`
    overrides its option. A bad option raises an error, and leaves the running runtime as it was.

    ```python
    ti.init(arch=ti.cpu, default_fp=ti.f64, debug=True)
    ```
    """
    require_python_scope("ti.init()")
    set_logging_level(str(options.get("log_level") or INFO).lower())
    runtime = Runtime(
        read_options({**options, "arch": arch, "default_fp": default_fp, "default_ip": default_ip})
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


def get_rng_state() -> int:
    """The state of `ti.random` and `ti.randn`, as an integer of 64 bits for `ti.set_rng_state`.

    It is the `random_seed` that gives the numbers which are still to come, on any backend.
    """
    require_python_scope("ti.get_rng_state()")
    return current().core.random_state


def set_rng_state(state: SupportsIndex) -> None:
    """Makes kernels draw the numbers that followed `ti.get_rng_state()`.

    Any other integer serves as a seed, as `random_seed` does in `ti.init`.
    """
    require_python_scope("ti.set_rng_state()")
    try:
        seed = operator.index(state)
    except TypeError:
        raise TypeError(
            f"ti.set_rng_state() takes an integer, as ti.get_rng_state() gives, not {state!r}"
        ) from None
    current().core.random_state = seed % 2**64
