"""What shapes a kernel at compile time: `ti.static`, the ranges of loops, and hints."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from taichi_lite._base import scope
from taichi_lite._base.dtypes import i32
from taichi_lite._base.errors import TaichiCompilationError, TaichiSyntaxError, TaichiTypeError
from taichi_lite._language.expr import Expr, Numeric
from taichi_lite._language.trace import LoopConfig
from taichi_lite._storage.field import Field
from taichi_lite._storage.snode import SNode
from taichi_lite._values.matrix import Matrix, Vector

if TYPE_CHECKING:
    from taichi_lite._values.checker_types import VectorOrMatrix

_Value = TypeVar("_Value")


class _StaticAssertionError(TaichiCompilationError, AssertionError):
    pass


def static(x: Any, *xs: Any) -> Any:
    """Evaluates its argument while the kernel compiles.

    `for i in ti.static(range(3))` unrolls the loop, and `if ti.static(flag)` compiles only one
    branch. `a = ti.static(x)` makes `a` another name for `x`, where plain assignment would copy.
    Several arguments give a tuple.
    """
    return (x, *xs) if xs else x


def static_assert(cond: object, msg: object = None) -> None:
    """Fails the compilation with the message `msg`, unless `cond` holds at compile time."""
    if not cond:
        raise _StaticAssertionError("static assertion failed" + (f": {msg}" if msg else ""))


def static_print(*args: object, **kwargs: Any) -> None:
    """Prints once, while the kernel compiles."""
    print(*args, **kwargs)


class RunTimeRange:
    """`range` with a bound that is not a Python integer."""

    def __init__(self, *bounds: Expr | int) -> None:
        start, stop, step = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        self.start, self.stop, self.step = +start, +stop, +step

    def __iter__(self) -> Iterator[int]:
        return iter(range(self.start, self.stop, self.step))


def _bound(value: object) -> Expr | int:
    if isinstance(value, (int, np.integer)):
        return int(value)
    if isinstance(value, Expr) and not value.ndim and not value.dtype.is_float:
        return +value
    raise TaichiTypeError(f"the bounds of ti.ndrange must be integers, not {value!r}")


class NdRange:
    """A range of several dimensions, whose loop is parallel over all of them together.

    Each argument is one axis: an end, or a pair `(begin, end)`. As in `range`, `end` is excluded.

    ```python
    image = ti.field(float, shape=(8, 8))

    @ti.kernel
    def fill_interior():
        for i, j in ti.ndrange((1, 7), (1, 7)):
            image[i, j] = 1

    fill_interior()
    ```
    """

    def __init__(self, *args: Any) -> None:
        self.bounds: list[tuple[Expr | int, ...]] = []
        for axis in args:
            is_pair = isinstance(axis, (tuple, list, Matrix)) or getattr(axis, "ndim", 0) == 1
            if is_pair and len(axis) != 2:
                raise TaichiSyntaxError("an axis of ti.ndrange is an end, or a pair (begin, end)")
            self.bounds.append(tuple(map(_bound, axis if is_pair else (0, axis))))

    def __iter__(self) -> Iterator[Any]:
        return _product([range(*bounds) for bounds in self.bounds])

    @property
    def dimensions(self) -> list[Any]:
        """The length of each axis."""
        return [end - begin for begin, end in self.bounds]

    def grouped(self) -> Grouped:
        """The same range with its indices as one vector, as `ti.grouped` gives it."""
        return Grouped(self)


def may_fail(space: object) -> bool:
    """Whether a loop over it may meet a zero step, or an unsigned bound too large for its index."""
    if isinstance(space, RunTimeRange):
        if isinstance(space.step, Expr):
            return True
        bounds = [space.start, space.stop]
    else:
        bounds = list(itertools.chain(*space.bounds)) if isinstance(space, NdRange) else []
    return any(isinstance(bound, Expr) and not bound.dtype.is_signed for bound in bounds)


def _product(axes: list[range]) -> Iterator[tuple[int, ...]]:
    """As `itertools.product`, which would first copy each axis, however long."""
    if not axes:
        return iter([()])
    rows = (((index, *rest) for rest in _product(axes[1:])) for index in axes[0])
    return itertools.chain.from_iterable(rows)


class Grouped:
    """Gives a loop its indices as one vector, so that it serves any number of dimensions.

    `x` is a field, an array or a `ti.ndrange`.

    ```python
    @ti.kernel
    def negate(values: ti.template()):
        for index in ti.grouped(values):
            values[index] = -values[index]

    negate(ti.field(float, shape=(2, 3, 4)))
    ```
    """

    def __init__(self, x: object) -> None:
        if isinstance(x, Grouped):
            raise TaichiSyntaxError("ti.grouped cannot be nested")
        self.space = x

    def __iter__(self) -> Iterator[VectorOrMatrix]:
        if not isinstance(self.space, NdRange):
            raise TaichiSyntaxError("only ti.grouped(ti.ndrange(...)) can be a static loop")
        return (Vector(indices, i32) for indices in self.space)


def loop_config(
    *,
    block_dim: int | None = None,
    serialize: bool = False,
    parallelize: int | None = None,
    block_dim_adaptive: bool = True,
    bit_vectorize: bool = False,
) -> None:
    """Sets how the next `for` loop of a kernel runs.

    - `serialize=True` runs its iterations in order, and allows `break`.
    - `parallelize` is the most CPU threads that it may use.
    - `block_dim` is the number of threads in a block, on a GPU or for `ti.simt`.
    - `block_dim_adaptive` and `bit_vectorize` are accepted and have no effect. A loop over one-bit
      quantised arrays takes a word at a time wherever its body allows that.
    """
    trace = scope.require_trace("ti.loop_config")
    threads, block = (0 if n is None else operator.index(n) for n in (parallelize, block_dim))
    if not (0 <= threads < 2**31 and 0 <= block < 2**31):
        raise TaichiTypeError("parallelize and block_dim must be positive 32-bit integers")
    before = trace.loop_config
    trace.loop_config = LoopConfig(
        before.serial or bool(serialize) or threads == 1,
        threads or before.max_threads,
        block or before.block_size,
    )


def block_local(*fields: object) -> None:
    """A hint to cache fields per GPU block. It changes no result, and is ignored."""


def cache_read_only(*fields: object) -> None:
    """A hint that fields are only read. It changes no result, and is ignored."""


def assume_in_range(val: _Value, base: Numeric, low: Numeric, high: Numeric) -> _Value:
    """Gives `val`, with the hint that it lies in `[base + low, base + high)`."""
    return val


def loop_unique(val: _Value, covers: object = None) -> _Value:
    """Gives `val`, with the hint that no two iterations have the same. It changes no result."""
    return val


def rescale_index(a: Field | SNode, b: Field | SNode, I: Iterable[Expr | int]) -> VectorOrMatrix:  # noqa: E741
    """Scales an index into the field or node `a` to the matching one of `b`."""
    scaled = list(I)
    for axis, (old, new) in enumerate(zip(a.shape[: len(scaled)], b.shape, strict=False)):
        scaled[axis] = scaled[axis] // (old // new) if old > new else scaled[axis] * (new // old)
    return Vector(scaled)
