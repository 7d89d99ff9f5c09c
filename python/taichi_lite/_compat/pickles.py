"""Opens the pickles that release 0.1 stored, which name private modules of that release.

Later pickles name only public addresses (see `_base/public.py`), so this table never grows.
"""

from __future__ import annotations

import sys
from types import ModuleType

from taichi_lite._base import dtypes, errors
from taichi_lite._kernels.bound_kernel import BoundKernel
from taichi_lite._runtime import archs
from taichi_lite._storage.declaration import Layout
from taichi_lite._storage.ndarray import TensorType
from taichi_lite._storage.snode import Axis
from taichi_lite._values import annotations as kinds
from taichi_lite._values import matrix, matrix_type, struct

_STORED_ADDRESSES: dict[str, dict[str, object]] = {
    "_dtypes": {
        "DefaultUnsigned": dtypes.DefaultUnsigned,
        **{dtype.name: dtype for dtype in dtypes.BY_CODE},
    },
    "_matrix": {"matrix_of": matrix.matrix_of, "Matrix": matrix.Matrix, "Vector": matrix.Vector},
    "_matrix_type": {
        "MatrixType": matrix_type.MatrixType,
        "matrix": matrix_type.matrix,
        "vector": matrix_type.vector,
    },
    "_struct": {
        "struct_of": struct.struct_of,
        "Struct": struct.Struct,
        "StructType": struct.StructType,
    },
    "_annotations": {
        "NdarrayType": kinds.NdarrayType,
        "Reference": kinds.Reference,
        "Template": kinds.Template,
    },
    "_archs": {"Arch": archs.Arch, "Extension": archs.Extension},
    "_bound_kernel": {"BoundKernel": BoundKernel},
    "_declaration": {"Layout": Layout},
    "_errors": {name: kind for name, kind in vars(errors).items() if isinstance(kind, type)},
    "_ndarray": {"_TensorType": TensorType},
    "_snode": {"Axis": Axis},
}


def register_stored_addresses() -> None:
    """Importing `taichi_lite._matrix` imports the package first, and then finds it registered."""
    for name, members in _STORED_ADDRESSES.items():
        module = ModuleType(f"taichi_lite.{name}")
        vars(module).update(members)
        sys.modules[module.__name__] = module
