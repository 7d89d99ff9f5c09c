"""The types of values, and the annotations of kernel arguments."""

from typing import Any as _Any

from taichi_lite import _annotations, _dtypes, _matrix_type, _struct, _unsupported
from taichi_lite._tracing import triplets as _triplets
from taichi_lite.types import primitive_types as primitive_types
from taichi_lite.types.primitive_types import *  # noqa: F403

vector = _matrix_type.vector
matrix = _matrix_type.matrix
struct = _struct.struct
argpack = _struct.argpack
template = _annotations.Template
ndarray = NDArray = _annotations.NdarrayType
ref = _annotations.Reference
sparse_matrix_builder = _triplets.BuilderType


def is_real(dtype: _Any) -> bool:
    return _dtypes.scalar_type(dtype).is_float


def is_integral(dtype: _Any) -> bool:
    return not is_real(dtype)


def is_signed(dtype: _Any) -> bool:
    return _dtypes.scalar_type(dtype).is_signed


def is_tensor(dtype: _Any) -> bool:
    return isinstance(dtype, _matrix_type.MatrixType)


def __getattr__(name: str) -> object:
    raise _unsupported.missing_attribute(__name__, name)
