"""Operators on groups of elements, and the linear ones among them: gather, sum and mean.

The *members* are the elements along one axis of a tensor, and each lies in at most one *group*. A
tensor has an element either for each member or for each group, and the same other extents.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._ops.torch_ops.operators import (
    BatchAxes,
    Differentiable,
    FusedGradient,
    Operator,
    Saved,
    batch_first,
    wide,
    wide_type,
)
from taichi_lite._ops.torch_ops.registration import inner_extent, unknown_extent
from taichi_lite._runtime import standalone

# As `torch.are_deterministic_algorithms_enabled`, without a call of Python code.
is_deterministic = torch._C._get_deterministic_algorithms


class Groups(NamedTuple):
    """The last arguments of each operator here, as in `SUM(src, *groups)`."""

    # With one axis, it lies along `axis`. Otherwise its axes are the first ones of the data, and
    # an extent of 1 is broadcast, except along `axis`.
    positions: Tensor
    # "index": each member's group. "sorted": the same, ascending. "bounds": an indptr.
    layout: str
    axis: int
    # The extent that `positions` lacks: of the members for "bounds", or else of the groups.
    # None stands for the least that `positions` allows.
    size: Any
    # Whether it runs on the device of `ti.init`, and not on that of its tensors.
    follows_init: bool

    def spread_shape(self, rank: int) -> list[Any]:
        """The extents of `positions` among the axes of the data."""
        before = [1] * self.axis if self.positions.ndim == 1 else []
        return [*before, *self.positions.shape, *[1] * (rank - len(before) - self.positions.ndim)]

    def extents(self, rank: int, size: Any) -> tuple[Any, Any]:
        """Of the members and of the groups."""
        given = self.spread_shape(rank)[self.axis]
        return (size, given - 1) if self.layout == "bounds" else (given, size)

    def member_numbers(self, rank: int) -> Tensor:
        """0, 1, 2 and so on along the axis."""
        numbers = torch.arange(self.extents(rank, self.size)[0], device=self.positions.device)
        return numbers[(slice(None), *[None] * (rank - self.axis - 1))][(None,) * self.axis]

    def filled(self, rank: int, value: Tensor) -> Tensor:
        """A view that gives each member this value, and is as narrow as `positions`."""
        shape = self.spread_shape(rank)
        shape[self.axis] = self.extents(rank, self.size)[0]
        return value.expand(shape)

    def hand_out(self, values: Tensor) -> Tensor:
        """For each member of an index, the value that was just computed for its group."""
        return GATHER(values, *self._replace(size=inner_extent(values.shape[self.axis])))

    def counts(self, rank: int) -> Tensor:
        """How many members each group has, as narrow as `positions`."""
        one = torch.ones((), dtype=torch.int64, device=self.positions.device)
        return SUM(self.filled(rank, one), *self)


def library_of(tensor: Tensor) -> _core.Ops:
    """The ops on the tensor's own device."""
    if tensor.is_cuda:
        return standalone.gpu_ops(tensor.get_device())
    return standalone.cpu_ops(torch.get_num_threads())


def least_size(library: _core.Ops, positions: Tensor, layout: str) -> int:
    count = library.group_count(positions)
    return max(count - 1, 0) if layout == "bounds" else count


class Result(enum.Enum):
    MEMBERS = enum.auto()
    GROUPS = enum.auto()
    WIDE_GROUPS = enum.auto()  # in f32 where the data has a half's precision
    WINNERS = enum.auto()  # a member's position for each group
    COUNTS = enum.auto()  # as `Groups.counts`


class GroupOperator(Operator):
    """One of the native ops on groups."""

    def __init__(self, kernel: str, arrays: Sequence[str], *results: Result) -> None:
        self.kernel, self.results = kernel, results
        options = "str layout, int axis, SymInt? size, bool follows_init"
        super().__init__(f"group_{kernel}", [*arrays, "positions"], options, len(results))

    def run(self, *arguments: Any) -> Any:
        positions, layout, axis, size, follows_init = arguments[-5:]
        arrays = arguments[: -6 if arguments[-6] is None else -5]
        library = _runtime.current().ops if follows_init else library_of(arrays[0])
        if size is None:
            size = least_size(library, positions, layout)
        if layout == "index" and is_deterministic():
            layout = "index_in_order"
        results = library.on_groups(self.kernel, layout, positions, axis, size, *arrays)
        if type(results[0]) is not Tensor:
            results = tuple(map(torch.from_dlpack, results))
        return results[0] if self.result_count == 1 else results

    def run_for_graph(self, *arguments: Any) -> Any:
        """Counts, and winners that serve only a gradient, are int32 where that is enough.

        A graph needs their type before it knows the extents, so there they are int64.
        """
        results = self.run(*arguments)
        if self.results[-1] in (Result.WINNERS, Result.COUNTS):
            return *results[:-1], results[-1].long()
        return results

    def infer(self, *arguments: Any) -> Any:
        first, groups = arguments[0], Groups(*arguments[-5:])
        size = groups.size
        if size is None and (groups.layout == "bounds") == (self.results[0] is Result.MEMBERS):
            size = unknown_extent()
        member_count, group_count = groups.extents(first.ndim, size)

        def empty(result: Result) -> Tensor:
            shape = groups.spread_shape(first.ndim) if result is Result.COUNTS else [*first.shape]
            shape[groups.axis] = member_count if result is Result.MEMBERS else group_count
            if result is Result.WIDE_GROUPS:
                return first.new_empty(shape, dtype=wide_type(first.dtype))
            is_integer = result in (Result.WINNERS, Result.COUNTS)
            return first.new_empty(shape, dtype=torch.int64 if is_integer else first.dtype)

        return self.from_tuple([empty(result) for result in self.results])

    def batch(self, size: int, axes: BatchAxes, *arguments: Any) -> tuple[Any, Any]:
        arrays = [
            None if array is None else batch_first(array, axis, size)
            for array, axis in zip(arguments[:-5], axes, strict=False)
        ]
        groups, positions_axis = Groups(*arguments[-5:]), axes[-5]
        positions = groups.positions
        if positions_axis is not None:
            positions = positions.movedim(positions_axis, 0)
            if positions.ndim == 2:
                positions = positions[(slice(None), *[None] * groups.axis)]
        elif positions.ndim > 1:
            positions = positions[None]
        groups = groups._replace(positions=positions, axis=groups.axis + 1)
        results = list(self.as_tuple(self(*arrays, *groups)))
        result_axes: list[int | None] = [0] * len(results)
        if self.results[-1] is Result.COUNTS and positions_axis is None:
            results[-1], result_axes[-1] = results[-1][0], None
        return self.from_tuple(results), self.from_tuple(result_axes)


class OnGroups(GroupOperator, Differentiable):
    """A function of one tensor. The default tangent is that of a reduction."""

    def kept(self, src: Tensor, results: Any) -> Sequence[Tensor]:
        """What `gradient` needs."""
        return ()

    def gradient(self, groups: Groups, gradient: Tensor, *kept: Tensor) -> Tensor:
        raise NotImplementedError

    def save(self, results: Any, *arguments: Any) -> tuple[Sequence[Tensor], Any]:
        src, positions, layout, axis, size, follows_init = arguments
        if size is None and (layout == "bounds") == (self.results[0] is Result.MEMBERS):
            size = self.as_tuple(results)[0].shape[axis]
        return (positions, *self.kept(src, results)), (layout, axis, size, follows_init)

    def gradients(self, saved: Saved, gradient: Tensor) -> Sequence[Tensor]:
        positions, *kept = saved.tensors
        return (self.gradient(Groups(positions, *saved.details), gradient, *kept),)

    def tangent(self, saved: Saved, ones: Tensor, *tangents: Tensor) -> Tensor:
        return SUM(*self.weighted(saved, ones, *tangents), saved.tensors[0], *saved.details)


class GroupGradient(GroupOperator, FusedGradient):
    """The gradient of an `OnGroups`, for its members."""

    def on_members(self, groups: Groups, *arrays: Any) -> Any:
        """The `formula`."""
        raise NotImplementedError

    def formula(self, *arguments: Any) -> Any:
        return self.on_members(Groups(*arguments[-5:]), *arguments[:-5])


class _Linear(OnGroups):
    def tangent(self, saved: Saved, ones: Tensor, *tangents: Tensor) -> Tensor:
        return self.as_tuple(self(*tangents, saved.tensors[0], *saved.details))[0]


class _Gather(_Linear):
    def gradient(self, groups: Groups, gradient: Tensor, *kept: Tensor) -> Tensor:
        return SUM(gradient, *groups)


class _Sum(_Linear):
    def gradient(self, groups: Groups, gradient: Tensor, *kept: Tensor) -> Tensor:
        return GATHER(gradient, *groups)


class _Mean(_Linear):
    def kept(self, src: Tensor, results: Any) -> Sequence[Tensor]:
        return (results[1],)

    def gradient(self, groups: Groups, gradient: Tensor, *kept: Tensor) -> Tensor:
        return MEAN_GRADIENT(gradient, *kept, *groups)


class _MeanGradient(GroupGradient):
    def on_members(self, groups: Groups, *arrays: Any) -> Tensor:
        gradient, counts = arrays
        return GATHER((wide(gradient) / counts.clamp(min=1)).to(gradient.dtype), *groups)


GATHER = _Gather("gather", ["values"], Result.MEMBERS)
SUM = _Sum("sum", ["src"], Result.GROUPS)
MEAN = _Mean("mean", ["src"], Result.GROUPS, Result.COUNTS)
MEAN_GRADIENT = _MeanGradient("mean_gradient", ["gradient", "counts"], Result.MEMBERS)
