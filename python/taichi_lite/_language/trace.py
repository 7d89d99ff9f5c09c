"""The state of tracing one kernel, and how Python values become run-time ones."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from taichi_lite._base import _core
from taichi_lite._base.dtypes import DataType, ScalarTypeLike, i32, i64, scalar_type, u64
from taichi_lite._base.errors import (
    TaichiCompilationError,
    TaichiSyntaxError,
    TaichiTypeError,
)
from taichi_lite._language.contract import ArrayShadow, FieldUse, TraceOptions
from taichi_lite._language.expr import Expr
from taichi_lite._language.locations import Locations
from taichi_lite._language.native import Handle, Operand
from taichi_lite._runtime.log_levels import WARN, is_logging_effective
from taichi_lite._storage.description import FieldStorage, IndexSpace, KernelField, Place
from taichi_lite._values.matrix import Matrix

# Statements, and rounds of compile-time loops, in one kernel.
MAX_STEPS = 200_000
MAX_ENTRIES = 65_536  # as in the frontend

_RUNS_IN_ORDER = (
    "the iterations of this parallel loop share '{}', which they both read and change, so they run "
    "one after another, on one lane of one thread. Use an atomic, or a variable defined inside the "
    "loop; or, if the order is intended, put ti.loop_config(serialize=True) before the loop"
)

_warned: dict[str, dict[str | tuple[str, type[Warning], int], int]] = {}


@dataclass(frozen=True)
class LoopConfig:
    serial: bool = False
    max_threads: int = 0
    block_size: int = 0


class RealCalls:
    """What a kernel has found out about the `@ti.real_func`s that it calls."""

    def __init__(self) -> None:
        # A number for each function with each set of compile-time arguments.
        self.identities: dict[Hashable, int] = {}
        self.being_inlined: set[int] = set()
        self.recursive: set[int] = set()
        self.made = 0  # the calls of those so far
        # While a recursion is traced: how often it has inlined each function that makes such calls.
        self.copies: Counter[int] | None = None


def holds(dtype: DataType, value: int) -> bool:
    return not dtype.is_float and dtype.convert(value) == value


class Trace:
    def __init__(self, name: str, options: TraceOptions) -> None:
        self.options = options
        self.session = _core.Session(
            name,
            options.default_fp.code,
            options.default_ip.code,
            options.debug,
            options.fast_math,
            options.in_order,
        )
        self.loop_config = LoopConfig()  # for the next loop
        # Above zero where loops are serial for a reason that the frontend cannot see.
        self.serial_depth = 0
        self.is_probing = False  # whether the code is traced only for its type, and then dropped
        self.cooperates = False  # whether the code so far uses `ti.simt`
        self.calls: list[object] = []  # the functions being inlined, outermost first
        # Parameters that Python may or may not share with the caller: each name, by its variables.
        self.perhaps_shared: dict[int, str] = {}
        self.real_calls = RealCalls()
        self.memories: dict[int, tuple[int, _core.Allocation]] = {}  # with its parameter, by its id
        self.trees: dict[_core.SparseTree, int] = {}  # with its number
        self.buffers: dict[Place, FieldUse] = {}  # by the first component's place
        self.arrays: dict[int, int] = {}  # the buffer of each array argument, by position
        self.written_textures: list[str] = []
        self.shadows: list[ArrayShadow] = []
        self.fields: dict[int, tuple[KernelField, int, int | None]] = {}  # with buffer, component
        self.looped_fields: dict[int, FieldStorage] = {}  # by the domain of each loop over one
        self._steps = 0
        self.locations = Locations(self.session, options.debug or options.check_out_of_bound)

    def step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise TaichiCompilationError(
                f"the kernel unrolls to more than {MAX_STEPS} statements; "
                "turn a ti.static loop into a plain one"
            )

    def place_to_change(self, target: Expr) -> Handle:
        if self.perhaps_shared and (name := self.perhaps_shared.get(target.place.variable())):
            raise TaichiSyntaxError(
                f"the parameter '{name}' is assigned on some paths only, so this may or may not "
                "change the caller's value; assign to another name instead"
            )
        return target.place

    def is_serial_loop(self, reason: str = "") -> bool:
        """Whether a loop that begins here is, for a reason of its own or for what is around it."""
        if reason or self.serial_depth or not self.session.may_run_in_parallel():
            self.locations.note_serial_loop(reason)
            return True
        return False

    def finish(self, results: Sequence[Operand]) -> _core.TracedIR:
        """Gives the kernel's IR, and warns of what is doubtful in it."""
        self._give_domains_their_buffers()
        doubts = self.session.warnings()
        kernel = self.session.finish(results)
        if self.cooperates:
            self.session.set_default_block_size(kernel, self.options.default_gpu_block_dim)
        doubts += [(at, _RUNS_IN_ORDER.format(shared)) for at, shared in kernel.ordered_loops()]
        if is_logging_effective(WARN):
            self._warn(doubts)
        return kernel

    def _give_domains_their_buffers(self) -> None:
        """Only now is it known which of the fields that loops run over the kernel accesses."""
        for domain, field in self.looped_fields.items():
            use = self.buffers.get(field.place())
            # An empty field may start where another one does.
            if use and (use.storage.extents, use.storage.origin) == (field.extents, field.origin):
                self.session.set_domain_buffer(domain, use.buffer)

    def _warn(self, doubts: list[tuple[int, str]]) -> None:
        spans = ((self.locations.sites[location].span, text) for location, text in doubts)
        for (file, line, *_), text in dict.fromkeys(spans):
            registry = _warned.setdefault(file, {})
            warnings.warn_explicit(text, UserWarning, file, line, registry=registry)

    def operand(self, value: Any, target: Expr | DataType | None = None) -> Operand:
        """What the frontend takes for a value.

        An integer too large for `default_ip` is an error, unless it is about to become a `target`.
        """
        kind = type(value)
        if kind is Expr:
            return value.handle  # type: ignore[no-any-return]
        if kind is float or kind is bool:
            return value  # type: ignore[no-any-return]
        if isinstance(value, (int, np.integer)):
            number = int(value)
            if target is None or holds(self.options.default_ip, number):
                return number
            return self.session.literal(number, (i64 if number < 0 else u64).code)
        if isinstance(value, (float, np.floating)):
            return float(value)
        if isinstance(value, (np.bool_, np.ndarray)) and value.ndim == 0:
            return self.operand(value.item(), target)
        if isinstance(value, (Matrix, list, tuple, np.ndarray)):
            dtype = target.dtype if isinstance(target, Expr) else target
            return self._matrix(value, None, dtype).handle
        hint = "; subscript it to get an element" if isinstance(value, IndexSpace) else ""
        raise TaichiTypeError(
            f"a value of type {kind.__name__} cannot be used in a kernel's arithmetic{hint}"
        )

    def index(self, value: object) -> Operand:
        """An index or a loop bound. A Python integer is as wide as it needs to be."""
        if isinstance(value, (int, np.integer)):
            narrow = -(2**31) <= value < 2**31
            return self.session.literal(int(value), (i32 if narrow else i64).code)
        return self.operand(value)

    def lift(self, value: object) -> Expr:
        return value if type(value) is Expr else Expr(self.session.read(self.operand(value)))

    def cast(self, value: object, dtype: DataType) -> Expr:
        return Expr(self.session.cast(self.operand(value, dtype), dtype.code))

    def literal(self, value: object, dtype: DataType) -> Expr:
        """`ti.f64(0.1)`: a Python number takes the type directly, and anything else is cast."""
        if isinstance(value, (int, np.integer, np.bool_)):
            if dtype.is_float:
                raise TaichiTypeError(
                    f"an integer literal takes an integer type; write ti.{dtype}({int(value)}.0)"
                )
            return Expr(self.session.literal(int(value), dtype.code))
        if isinstance(value, (float, np.floating)):
            return Expr(self.session.literal(float(value), dtype.code))
        result = self.cast(value, dtype)
        if result.ndim:
            raise TaichiSyntaxError(f"ti.{dtype}() takes a scalar; use ti.cast for {result!r}")
        return result

    def assemble(
        self, parts: Sequence[object], shape: Sequence[int], dtype: DataType | None
    ) -> Expr:
        """The entries of all the parts, laid out in one shape."""
        operands = [self.operand(part, dtype) for part in parts]
        return Expr(self.session.assemble(operands, shape, None if dtype is None else dtype.code))

    def matrix(self, arr: object, dt: ScalarTypeLike | None = None) -> Expr:
        """`ti.Matrix(arr, dt)`."""
        dtype = None if dt is None else scalar_type(dt)
        return self._matrix(arr, dtype, dtype)

    def _matrix(self, rows: object, dtype: DataType | None, target: DataType | None) -> Expr:
        parts: list[object] = []
        shape = _gather(rows, parts)
        if len(shape) not in (1, 2):
            raise TaichiTypeError(f"a vector or matrix has 1 or 2 axes, not {len(shape)}")
        if math.prod(shape) == 0:
            raise TaichiTypeError("a vector or matrix in a kernel needs at least one entry")
        operands = [self.operand(int(p) if type(p) is bool else p, target) for p in parts]
        return Expr(self.session.assemble(operands, shape, None if dtype is None else dtype.code))


def _gather(value: object, parts: list[object]) -> tuple[int, ...]:
    """Appends the numbers and run-time values in nested sequences, and gives their shape."""
    if isinstance(value, (Matrix, np.ndarray)):
        if np.size(value) > MAX_ENTRIES:  # listing them could take all the memory there is
            raise TaichiCompilationError(
                f"a vector or matrix has at most {MAX_ENTRIES} entries; use a field or an ndarray"
            )
        value = np.asarray(value).tolist()
    if not isinstance(value, (list, tuple)):
        parts.append(value)
        return value.get_shape() if type(value) is Expr else ()
    shapes = {_gather(entry, parts) for entry in value}
    if len(shapes) > 1:
        raise TaichiTypeError("the rows of a matrix must have the same length")
    return (len(value), *next(iter(shapes), ()))
