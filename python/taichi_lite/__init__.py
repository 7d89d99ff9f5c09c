"""A Taichi-compatible kernel language: `import taichi_lite as ti`."""

import importlib as _importlib
import sys as _sys
import typing as _typing

from taichi_lite import (
    _runtime,
    ad,
    algorithms,
    aot,
    experimental,
    graph,
    math,
    profiler,
    simt,
    sparse,
    tools,
    types,
    ui,
)
from taichi_lite import argpack as argpack
from taichi_lite import distributed as distributed
from taichi_lite import linalg as linalg
from taichi_lite._base import unsupported as _unsupported
from taichi_lite._base.errors import (
    TaichiAssertionError,
    TaichiCompilationError,
    TaichiIndexError,
    TaichiNameError,
    TaichiRuntimeError,
    TaichiRuntimeTypeError,
    TaichiSyntaxError,
    TaichiTypeError,
)
from taichi_lite._base.pickling import rebuild_pickled as rebuild_pickled
from taichi_lite._base.public import publish as _publish
from taichi_lite._compat import pickles as _pickles
from taichi_lite._compat import private_modules as _private_modules
from taichi_lite._compat.alias import install_as_taichi
from taichi_lite._compat.torch_scatter_alias import install_as_torch_scatter
from taichi_lite._gui import GUI, hex_to_rgb, rgb_to_hex
from taichi_lite._kernels import field_transfers as _field_transfers
from taichi_lite._kernels.decorators import data_oriented, kernel
from taichi_lite._kernels.functions import func, pyfunc, real_func
from taichi_lite._kernels.inspection import inspect
from taichi_lite._language.buffers import stop_grad
from taichi_lite._language.decompositions import eig, polar_decompose, solve, svd, sym_eig
from taichi_lite._language.directives import Grouped as grouped
from taichi_lite._language.directives import NdRange as ndrange
from taichi_lite._language.directives import (
    assume_in_range,
    block_local,
    cache_read_only,
    loop_config,
    loop_unique,
    rescale_index,
    static,
    static_assert,
    static_print,
)
from taichi_lite._language.ops import (
    abs,
    acos,
    asin,
    atan2,
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_exchange,
    atomic_max,
    atomic_min,
    atomic_mul,
    atomic_or,
    atomic_sub,
    atomic_xor,
    bit_cast,
    bit_shr,
    cast,
    ceil,
    cos,
    exp,
    floor,
    frexp,
    get_addr,
    log,
    max,
    min,
    one,
    pow,
    randn,
    random,
    raw_div,
    raw_mod,
    round,
    rsqrt,
    select,
    sin,
    sqrt,
    tan,
    tanh,
    zero,
)
from taichi_lite._language.sparse import (
    activate,
    append,
    deactivate,
    is_active,
    length,
    no_activate,
)
from taichi_lite._ops import (
    gather,
    gather_csr,
    gather_nd,
    scatter,
    scatter_,
    scatter_nd,
    segment_coo,
    segment_csr,
)
from taichi_lite._runtime import get_rng_state, init, reset, set_rng_state, sync
from taichi_lite._runtime.archs import (
    DeviceCapability,
    amdgpu,
    arm64,
    cpu,
    cuda,
    dx11,
    dx12,
    gles,
    gpu,
    metal,
    opengl,
    vulkan,
    x64,
    x86_64,
)
from taichi_lite._runtime.archs import Extension as extension
from taichi_lite._runtime.log_levels import (
    CRITICAL,
    DEBUG,
    ERROR,
    INFO,
    TRACE,
    WARN,
    is_logging_effective,
    set_logging_level,
)
from taichi_lite._storage import pickled_fields as _pickled_fields
from taichi_lite._storage.bitpacked import BitpackedFields
from taichi_lite._storage.declaration import Layout, field
from taichi_lite._storage.field import Field, MatrixField, ScalarField
from taichi_lite._storage.fields_builder import FieldsBuilder
from taichi_lite._storage.ndarray import (
    MatrixNdarray,
    Ndarray,
    ScalarNdarray,
    VectorNdarray,
    ndarray,
)
from taichi_lite._storage.snode import Axis, SNode, axes, deactivate_all_snodes, root
from taichi_lite._storage.struct_field import StructField
from taichi_lite._texture import Texture
from taichi_lite._values.argument_pack import ArgPack
from taichi_lite._values.dataclass import dataclass
from taichi_lite._values.matrix import Matrix, Vector
from taichi_lite._values.struct import Struct
from taichi_lite._values.texture_types import Format
from taichi_lite.simt.block import global_thread_idx
from taichi_lite.types import Template, ref, sparse_matrix_builder, template
from taichi_lite.types.primitive_types import (
    bf16,
    f16,
    f32,
    f64,
    float16,
    float32,
    float64,
    i8,
    i16,
    i32,
    i64,
    int8,
    int16,
    int32,
    int64,
    u1,
    u8,
    u16,
    u32,
    u64,
    uint1,
    uint8,
    uint16,
    uint32,
    uint64,
)

# The version of Taichi whose interface this is, since programs test it to choose what to call.
__version__ = (1, 7, 4)

i = axes(0)
"""The first axis of a layout, as in `ti.root.dense(ti.i, 8)`."""
j = axes(1)
"""The second axis of a layout, as in `ti.root.dense(ti.j, 8)`."""
k = axes(2)
"""The third axis of a layout, as in `ti.root.dense(ti.k, 8)`."""
l = axes(3)  # noqa: E741
"""The fourth axis of a layout, as in `ti.root.dense(ti.l, 8)`."""
ij = i + j
"""The axes i and j of a layout, together."""
ik = i + k
"""The axes i and k of a layout, together."""
il = i + l
"""The axes i and l of a layout, together."""
jk = j + k
"""The axes j and k of a layout, together."""
jl = j + l
"""The axes j and l of a layout, together."""
kl = k + l
"""The axes k and l of a layout, together."""
ijk = i + j + k
"""The axes i, j and k of a layout, together."""
ijl = i + j + l
"""The axes i, j and l of a layout, together."""
ikl = i + k + l
"""The axes i, k and l of a layout, together."""
jkl = j + k + l
"""The axes j, k and l of a layout, together."""
ijkl = i + j + k + l
"""The axes i, j, k and l of a layout, together."""


_pickles.register_stored_addresses()
_pickled_fields.register()
_field_transfers.register()


cfg: _runtime.options.Options
"""The options in effect, such as `ti.cfg.arch`. It is None until a runtime has started."""
lang: _typing.Any
"""Those of Taichi's private modules that libraries use."""
_lib: _typing.Any

# A checker that saw `__getattr__` would accept any name.
if _typing.TYPE_CHECKING:
    from taichi_lite import torch_scatter as torch_scatter
else:

    def __getattr__(name: str) -> object:
        if name == "cfg":
            return _runtime.options_in_effect()
        if name == "torch_scatter":  # it imports PyTorch
            return _importlib.import_module("taichi_lite.torch_scatter")
        raise _unsupported.missing_attribute(__name__, name)


__all__ = [
    "CRITICAL",
    "DEBUG",
    "ERROR",
    "GUI",
    "INFO",
    "TRACE",
    "WARN",
    "ArgPack",
    "Axis",
    "BitpackedFields",
    "DeviceCapability",
    "Field",
    "FieldsBuilder",
    "Format",
    "Layout",
    "Matrix",
    "MatrixField",
    "MatrixNdarray",
    "Ndarray",
    "SNode",
    "ScalarField",
    "ScalarNdarray",
    "Struct",
    "StructField",
    "TaichiAssertionError",
    "TaichiCompilationError",
    "TaichiIndexError",
    "TaichiNameError",
    "TaichiRuntimeError",
    "TaichiRuntimeTypeError",
    "TaichiSyntaxError",
    "TaichiTypeError",
    "Template",
    "Texture",
    "Vector",
    "VectorNdarray",
    "abs",
    "acos",
    "activate",
    "ad",
    "algorithms",
    "amdgpu",
    "aot",
    "append",
    "arm64",
    "asin",
    "assume_in_range",
    "atan2",
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_exchange",
    "atomic_max",
    "atomic_min",
    "atomic_mul",
    "atomic_or",
    "atomic_sub",
    "atomic_xor",
    "axes",
    "bf16",
    "bit_cast",
    "bit_shr",
    "block_local",
    "cache_read_only",
    "cast",
    "ceil",
    "cos",
    "cpu",
    "cuda",
    "data_oriented",
    "dataclass",
    "deactivate",
    "deactivate_all_snodes",
    "distributed",
    "dx11",
    "dx12",
    "eig",
    "exp",
    "experimental",
    "extension",
    "f16",
    "f32",
    "f64",
    "field",
    "float16",
    "float32",
    "float64",
    "floor",
    "frexp",
    "func",
    "gather",
    "gather_csr",
    "gather_nd",
    "get_addr",
    "get_rng_state",
    "gles",
    "global_thread_idx",
    "gpu",
    "graph",
    "grouped",
    "hex_to_rgb",
    "i",
    "i8",
    "i16",
    "i32",
    "i64",
    "ij",
    "ijk",
    "ijkl",
    "ijl",
    "ik",
    "ikl",
    "il",
    "init",
    "inspect",
    "install_as_taichi",
    "install_as_torch_scatter",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_active",
    "is_logging_effective",
    "j",
    "jk",
    "jkl",
    "jl",
    "k",
    "kernel",
    "kl",
    "l",
    "length",
    "linalg",
    "log",
    "loop_config",
    "loop_unique",
    "math",
    "max",
    "metal",
    "min",
    "ndarray",
    "ndrange",
    "no_activate",
    "one",
    "opengl",
    "polar_decompose",
    "pow",
    "profiler",
    "pyfunc",
    "randn",
    "random",
    "raw_div",
    "raw_mod",
    "real_func",
    "ref",
    "rescale_index",
    "reset",
    "rgb_to_hex",
    "root",
    "round",
    "rsqrt",
    "scatter",
    "scatter_",
    "scatter_nd",
    "segment_coo",
    "segment_csr",
    "select",
    "set_logging_level",
    "set_rng_state",
    "simt",
    "sin",
    "solve",
    "sparse",
    "sparse_matrix_builder",
    "sqrt",
    "static",
    "static_assert",
    "static_print",
    "stop_grad",
    "svd",
    "sym_eig",
    "sync",
    "tan",
    "tanh",
    "template",
    "tools",
    "types",
    "u1",
    "u8",
    "u16",
    "u32",
    "u64",
    "ui",
    "uint1",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "vulkan",
    "x64",
    "x86_64",
    "zero",
]

_private_modules.register()

_publish(_sys.modules[__name__], ad, aot, argpack, distributed, graph, linalg, math, ui)
