"""`ti.inspect`: what the compiler makes of a call, and why."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass
from typing import Any

from taichi_lite._base import _core
from taichi_lite._kernels.bound_kernel import BoundKernel
from taichi_lite._kernels.derivatives import Gradient, ReverseKernel
from taichi_lite._kernels.packs import KERNEL_FUNCTIONS
from taichi_lite._language.locations import SerialLoopSite
from taichi_lite._tracing.serial_causes import why_serial

_FREED = "it is serial, but its iterations cannot meet, so one thread may run them in lanes"


@dataclass(frozen=True)
class Atomic:
    """How one atomic operation is carried out.

    `op` is applied to `target` at `line` of the source. `lowering` is "plain",
    "register_reduction", "thread_copy" or "hardware", and `reason` says why it was chosen.
    """

    line: int
    target: str
    op: str
    lowering: str
    reason: str

    def __str__(self) -> str:
        lowering = self.lowering.replace("_", " ")
        return f"line {self.line}: {self.op} on {self.target}: {lowering} ({self.reason})"


@dataclass(frozen=True)
class Loop:
    """One parallel loop, at `line` of `file`.

    - `lanes` is the number of SIMD lanes that it runs on, and `reason` explains that choice.
    - `atomics` describes each atomic operation in it.
    - `sparse` says how a loop over a sparse field finds the active cells.
    - `remarks` lists the compiler's other choices, such as those for the loops inside it.
    - `serial_reason` says why its iterations run one after another after all, if they do.
    """

    file: str
    line: int
    lanes: int
    reason: str
    atomics: tuple[Atomic, ...]
    sparse: str = ""
    remarks: tuple[str, ...] = ()
    serial_reason: str = ""

    def __str__(self) -> str:
        lanes = "1 lane" if self.lanes == 1 else f"{self.lanes} lanes"
        heading = f"loop at {self.file}:{self.line}: {lanes}"
        if self.reason:
            heading += f" ({self.reason})"
        notes = [f"serial: {self.serial_reason}"] if self.serial_reason else []
        notes += [f"sparse: {self.sparse}"] if self.sparse else []
        return "\n  ".join([heading, *notes, *self.remarks, *map(str, self.atomics)])


@dataclass(frozen=True)
class SerialLoop:
    """A loop that is not parallel, at `line` of `file`. `reason` says why."""

    file: str
    line: int
    reason: str

    def __str__(self) -> str:
        return f"serial loop at {self.file}:{self.line}: {self.reason}"


class Inspection:
    """One specialisation of a kernel. Each part is produced when it is first read."""

    def __init__(
        self, name: str, compilation: _core.Compilation, serial_loops: tuple[SerialLoopSite, ...]
    ) -> None:
        self._serial_loops = serial_loops
        self._name = name
        self._compilation = compilation

    @functools.cached_property
    def ir(self) -> str:
        """The IR as it was traced from the source."""
        return self._compilation.ir()

    @property
    def passes(self) -> list[str]:
        """The names of the passes that take this call from `ir` to `lowered_ir`, in order."""
        return [name for name, runs, _ in self._compilation.passes() if runs]

    def ir_after(self, name: str) -> str:
        """The IR after one of `passes`. Each call runs the passes up to that one again."""
        for known, runs, condition in self._compilation.passes():
            if known != name:
                continue
            if not runs:
                raise ValueError(
                    f"the pass {name!r} does not run for {self._name}(): it runs only {condition}"
                )
            return self._compilation.ir_after(name)
        raise ValueError(
            f"there is no pass named {name!r}. The passes for {self._name}() are: "
            + ", ".join(self.passes)
        )

    @functools.cached_property
    def lowered_ir(self) -> str:
        """The IR after the last pass."""
        return self._compilation.lowered_ir()

    @functools.cached_property
    def llvm_ir(self) -> str:
        """The optimised LLVM IR."""
        return self._compilation.llvm_ir()

    @functools.cached_property
    def assembly(self) -> str:
        """The machine code as text, which is PTX on CUDA."""
        return self._compilation.assembly()

    @functools.cached_property
    def loops(self) -> list[Loop]:
        """The parallel loops in order, with those that the compiler has kept to one thread."""
        loops = []
        serial = {(loop.file, loop.line) for loop in self.serial_loops}
        for loop in self._compilation.loops():
            file, line, lanes, why, atomics, sparse, remarks, order, has_one_thread = loop
            path = os.fsdecode(file).partition("\0")[0]  # see `native_file`
            if has_one_thread and (path, line) in serial:
                remarks.insert(0, f"line {line}: {_FREED}")
            updates, notes = tuple(Atomic(*each) for each in atomics), tuple(dict.fromkeys(remarks))
            loops.append(Loop(path, line, lanes, why, updates, sparse, notes, order))
        return loops

    @functools.cached_property
    def serial_loops(self) -> list[SerialLoop]:
        """The loops that are not parallel, nested ones too, each with the reason."""
        found = (SerialLoop(*each.site.span[:2], why_serial(each)) for each in self._serial_loops)
        return list(dict.fromkeys(found))

    @functools.cached_property
    def serial_remarks(self) -> list[str]:
        """The compiler's choices for the code outside the parallel loops."""
        return list(dict.fromkeys(self._compilation.serial_remarks()))

    def __str__(self) -> str:
        count = len(self.loops)
        heading = f"kernel {self._name}: {count} parallel loop{'' if count == 1 else 's'}"
        loops = map(str, (*self.loops, *self.serial_loops))
        return "\n".join([heading, *loops, *self.serial_remarks])

    __repr__ = __str__


def inspect(kernel: Any, /, *args: Any, **kwargs: Any) -> Inspection:
    """Compiles `kernel(*args, **kwargs)` without running it, and returns a report.

    Printing the report shows how each loop is vectorised and each atomic is carried out, and why a
    loop is serial. Its attributes have the IR and the machine code.

    ```python
    @ti.kernel
    def total(values: ti.types.ndarray()) -> float:
        result = 0.0
        for i in values:
            result += values[i]
        return result

    print(ti.inspect(total, ti.ndarray(float, shape=1000)))
    ```
    """
    if isinstance(kernel, BoundKernel):
        kernel, args = kernel.__func__, (kernel.__self__, *args)
    if not isinstance(kernel, (Gradient, *KERNEL_FUNCTIONS)):
        raise TypeError(f"ti.inspect() needs a @ti.kernel, not {kernel!r}")
    if packs := kernel._kernel.packs:
        args, kwargs = packs.flatten(args, kwargs)
    if isinstance(kernel, Gradient):
        kernel = ReverseKernel.of_call(kernel._kernel, args, kwargs)
    call = _core.Compilation.of_call(kernel._kernel, (*args, *kwargs.values()), tuple(kwargs))
    traced = kernel._kernel._traces.get(call.specialisation)  # a saved kernel has none
    return Inspection(kernel._kernel.name, call, traced.serial_loops if traced else ())
