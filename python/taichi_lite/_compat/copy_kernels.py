"""The kernels behind Taichi's `to_numpy`, which libraries call to fill an array of their own."""

from taichi_lite._kernels.decorators import kernel
from taichi_lite._language.directives import Grouped as grouped
from taichi_lite._language.directives import NdRange as ndrange
from taichi_lite._language.directives import static
from taichi_lite._values.annotations import NdarrayType, Template


@kernel
def tensor_to_ext_arr(tensor: Template, arr: NdarrayType) -> None:
    origin = static(tensor.snode._origin)
    for index in grouped(tensor):
        if static(any(origin)):
            arr[index - origin] = tensor[index]
        else:
            arr[index] = tensor[index]


@kernel
def matrix_to_ext_arr(mat: Template, arr: NdarrayType, as_vector: Template) -> None:
    origin = static(mat.snode._origin)
    for index in grouped(mat):
        cell = index
        if static(any(origin)):
            cell -= origin
        for row, column in static(ndrange(mat.n, mat.m)):
            entry = mat.get_scalar_field(row, column)[index]
            if static(as_vector):
                arr[cell, row] = entry
            else:
                arr[cell, row, column] = entry
