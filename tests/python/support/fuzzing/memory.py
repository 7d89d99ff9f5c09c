"""Arrays with an unmapped page right beside them, so that a stray access ends the process."""

import ctypes
import mmap

import numpy as np


def guarded_copy(array, at_end):
    """The copy ends where a guard page starts or, unless `at_end`, starts where one ends."""
    page = mmap.PAGESIZE
    inner = -(-array.nbytes // page) * page
    whole = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for offset in (0, page + inner):
        address = ctypes.c_void_p(whole.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page + (inner - array.nbytes if at_end else 0)
    copy = whole[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
