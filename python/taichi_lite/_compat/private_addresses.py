"""The names in Taichi's private modules that public projects use, and what each is here.

A name is added only for a use that has been seen, and a comment says where. "Scripts" are public
programs that belong to no library. Many of their imports were written by an editor, which picks the
module that defines a name.
"""

from __future__ import annotations

import operator
from typing import NamedTuple

from taichi_lite._base.dtypes import DataType
from taichi_lite._compat import copy_kernels, stand_ins
from taichi_lite._language.buffers import ArrayValue
from taichi_lite._runtime import archs, log_levels
from taichi_lite._storage.fields_builder import SNodeTree
from taichi_lite._values.annotations import NdarrayType, Template
from taichi_lite._values.struct import StructType
from taichi_lite._values.texture_types import RWTextureType, TextureType


class Contents(NamedTuple):
    """What one module holds."""

    public: str = ""  # names that `source` has too, or "*" for all of its public ones
    own: dict[str, object] | None = None
    source: str = ""  # the address of a public module; the root's is empty


def _stand_ins(names: str) -> dict[str, object]:
    return {name: getattr(stand_ins, name) for name in names.split()}


_NATIVE = {
    "Arch": archs.Arch,  # taichi_3d_gaussian_splatting, scripts
    **archs.Arch.__members__,  # taichi_3d_gaussian_splatting
    "DataType": DataType,  # stannum, tolvera
    "GGUI_AVAILABLE": True,  # Taichi's examples
    "arch_name": operator.attrgetter("name"),  # scripts
    "with_cuda": lambda: stand_ins.is_arch_supported(archs.cuda),  # scripts
    # It asks whether kernels can run on Vulkan, which `ti.ui` does not need.
    "with_vulkan": lambda: False,  # Taichi's examples
}

# A module follows its parent.
ADDRESSES: dict[str, Contents] = {
    "_kernels": Contents(  # Genesis 0.3
        own={
            "matrix_to_ext_arr": copy_kernels.matrix_to_ext_arr,
            "tensor_to_ext_arr": copy_kernels.tensor_to_ext_arr,
        }
    ),
    "_lib": Contents(),
    "_lib.core": Contents(own=_NATIVE),
    "_lib.core.taichi_python": Contents(own=_NATIVE),
    "_logging": Contents(  # taichi_image, scripts
        "CRITICAL DEBUG ERROR INFO TRACE WARN is_logging_effective set_logging_level",
        {"supported_log_levels": list(log_levels.LEVELS)},
    ),
    "_snode": Contents(),
    "_snode.snode_tree": Contents(own={"SNodeTree": SNodeTree}),  # stannum, fpie
    "lang": Contents("*"),  # Genesis, quantaichi
    "lang._ndarray": Contents("Ndarray ScalarNdarray"),  # tolvera
    "lang.any_array": Contents(own={"AnyArray": ArrayValue}),  # AdaptiveGridDiscretizations
    "lang.exception": Contents(
        "TaichiAssertionError TaichiCompilationError TaichiIndexError TaichiNameError "
        "TaichiRuntimeError TaichiRuntimeTypeError TaichiSyntaxError TaichiTypeError",  # scripts
        # What C++ throws here is one of those already.
        {"handle_exception_from_cpp": lambda exc: exc},  # Genesis 0.3
    ),
    "lang.expr": Contents(own=_stand_ins("Expr")),  # scripts
    "lang.field": Contents("Field ScalarField"),  # stannum, tolvera
    "lang.impl": Contents(
        "axes grouped static",  # stannum, taichi-aot-demo, Taichi's examples
        _stand_ins("current_cfg default_cfg get_runtime inside_kernel"),  # Genesis, tibvh, scripts
    ),
    "lang.kernel_impl": Contents(  # stannum, metalpy, scripts
        "func kernel pyfunc", _stand_ins("Kernel _kernel_impl")
    ),
    "lang.matrix": Contents(
        "Matrix MatrixField MatrixNdarray Vector VectorNdarray",  # GeoTaichi, stannum, tolvera
        _stand_ins("MatrixType VectorType"),  # taichi-splatting, AdaptiveGridDiscretizations
    ),
    "lang.misc": Contents(own=_stand_ins("is_arch_supported is_extension_supported")),  # scripts
    "lang.ops": Contents(  # tiPBD, scripts
        "abs acos asin atan2 atomic_add atomic_and atomic_max atomic_min atomic_mul atomic_or "
        "atomic_sub atomic_xor bit_cast bit_shr cast ceil cos exp floor frexp log max min pow "
        "random raw_div raw_mod round rsqrt select sin sqrt tan tanh",
        {"mod": operator.mod},
    ),
    "lang.runtime_ops": Contents("sync"),  # scripts
    "lang.simt": Contents(),  # GeoTaichi, taichi-splatting
    "lang.simt.block": Contents("*", source="simt.block"),
    "lang.simt.grid": Contents("*", source="simt.grid"),
    "lang.simt.subgroup": Contents("*", source="simt.subgroup"),
    "lang.simt.warp": Contents("*", source="simt.warp"),
    "lang.struct": Contents("StructField", {"StructType": StructType}),  # tolvera, taichi-splatting
    "lang.util": Contents(  # Genesis, metalpy
        own=_stand_ins("has_pytorch to_numpy_type to_pytorch_type to_taichi_type")
    ),
    # The files of Taichi's public packages, whose names those packages repeat.
    "aot.module": Contents("Module", source="aot"),
    "linalg.matrixfree_cg": Contents(
        "LinearOperator MatrixFreeBICGSTAB MatrixFreeCG", source="linalg"
    ),
    "linalg.sparse_cg": Contents("SparseCG", source="linalg"),
    "linalg.sparse_matrix": Contents("SparseMatrix SparseMatrixBuilder", source="linalg"),
    "linalg.sparse_solver": Contents("SparseSolver", source="linalg"),
    "math.mathimpl": Contents("*", source="math"),
    "profiler.kernel_profiler": Contents("*", source="profiler"),
    "profiler.memory_profiler": Contents("*", source="profiler"),
    "profiler.scoped_profiler": Contents("*", source="profiler"),
    "types.annotations": Contents(
        "sparse_matrix_builder template", {"Template": Template}, source="types"
    ),
    "types.compound_types": Contents("argpack matrix struct vector", source="types"),
    "types.ndarray_type": Contents("ndarray", {"NdarrayType": NdarrayType}, source="types"),
    "types.texture_type": Contents(
        "rw_texture texture",
        {"RWTextureType": RWTextureType, "TextureType": TextureType},
        source="types",
    ),
    "types.utils": Contents("is_integral is_real is_signed is_tensor", source="types"),
    "ui.gui": Contents("GUI hex_to_rgb rgb_to_hex"),
    "ui.utils": Contents("Vector", _stand_ins("euler_to_vec vec_to_euler")),  # scripts
}
