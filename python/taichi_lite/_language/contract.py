"""What the tracer takes from its caller, and what it gives back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import NamedTuple

from taichi_lite._base import _core
from taichi_lite._base.dtypes import DataType
from taichi_lite._language.locations import SerialLoopSite
from taichi_lite._runtime.options import Options
from taichi_lite._storage.description import FieldStorage
from taichi_lite._storage.scalar import Scalar
from taichi_lite._values.annotations import OpaqueType
from taichi_lite._values.struct import ValueType


@dataclass(frozen=True)
class TraceOptions:
    default_fp: DataType
    default_ip: DataType
    debug: bool = False
    fast_math: bool = True
    in_order: bool = False
    default_gpu_block_dim: int = 128
    check_out_of_bound: bool = False

    @classmethod
    def of(cls, given: Options) -> TraceOptions:
        return cls(*(getattr(given, option.name) for option in fields(cls)))


@dataclass(frozen=True)
class ValueArgument:
    """A scalar, vector, matrix or struct, described by its annotation.

    It takes one value parameter for each of `struct.leaf_types(type)`, consecutively.
    """

    type: ValueType


@dataclass(frozen=True)
class ArrayArgument:
    """An ndarray of any kind. It takes one array parameter."""

    dtype: DataType
    element_shape: tuple[int, ...]
    rank: int
    wide: bool = False  # some extent is 2^31 or more
    clamp: bool = False  # the annotation says boundary="clamp"
    opaque: OpaqueType | None = None  # the annotation of a texture or a sparse matrix builder


@dataclass(frozen=True)
class TemplateArgument:
    """Any Python object, `self` included. It takes no parameter."""

    value: object


Argument = ValueArgument | ArrayArgument | TemplateArgument


class FieldUse(NamedTuple):
    buffer: int
    storage: FieldStorage
    scalars: tuple[Scalar, ...]  # see `KernelField._whole_scalars`


class ArrayShadow(NamedTuple):
    """An array parameter that takes the gradient, the dual or the marks of an argument."""

    argument: int
    role: str
    parameter: int
    buffer: int | None = None  # if the kernel's own source uses it


class TracedKernel(NamedTuple):
    """It refers to no template argument, and to the memory of fields but not to their objects."""

    kernel: _core.TracedIR
    parameters: tuple[int | None, ...]  # each argument's first parameter; None for a template
    allocations: tuple[tuple[int, _core.Allocation], ...]  # for each memory parameter
    # One type for each returned value, which takes a `Result` for each of its `leaf_types`.
    result_types: tuple[ValueType, ...]
    returns_tuple: bool
    fields: tuple[FieldUse, ...]
    arrays: Mapping[int, int]  # the buffer of each array argument, by the argument's position
    shadows: tuple[ArrayShadow, ...]
    looped: tuple[FieldStorage, ...] = ()  # the sparse fields whose active cells it loops over
    trees: tuple[_core.SparseTree, ...] = ()  # in the order of their numbers
    written_textures: tuple[str, ...] = ()  # their names
    serial_loops: tuple[SerialLoopSite, ...] = ()
