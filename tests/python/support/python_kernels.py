"""Runs one function of arrays both as a kernel and as plain Python."""

import inspect
import itertools

import numpy as np
from numpy.testing import assert_array_equal

import taichi_lite as ti

from .fuzzing.memory import guarded_copy


def kernel_of(function):
    """The function as a kernel whose arguments are all arrays."""
    names = inspect.signature(function).parameters
    function.__annotations__ = {name: ti.types.ndarray() for name in names}
    return ti.kernel(function)


def check_against_python(kernel, function, *arrays):
    """The kernel's arrays end at a page that cannot be read."""
    got = [guarded_copy(array, at_end=True) for array in arrays]
    want = [array.copy() for array in arrays]
    kernel(*got)
    function(*want)
    for one, other in zip(got, want, strict=True):
        assert_array_equal(one, other)


def agrees_with_python(function):
    """Calls a function of integers with a few of them, as a kernel and as it is."""
    kernel = ti.kernel(function)
    for arguments in itertools.product([-3, 0, 2, 7], repeat=function.__code__.co_argcount):
        got, want = kernel(*arguments), function(*arguments)
        assert np.array_equal(got, want), (arguments, got, want)


def remarks_on(kernel, *arguments):
    loops = ti.inspect(kernel, *arguments).loops
    return "\n".join(remark for loop in loops for remark in loop.remarks)
