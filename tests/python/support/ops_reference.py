"""The op library in plain NumPy and Python, one element at a time."""

import collections
import math

import numpy as np


def reduce_values(values, reduce, dtype):
    """The result for a list of Python numbers, and the place of the first winner among them."""
    if reduce is None:
        return values[-1], None
    if reduce in ("min", "max"):
        place = int(getattr(np, f"arg{reduce}")(np.array(values, dtype)))
        return values[place], place
    is_float = np.dtype(dtype).kind == "f"
    total = math.prod(values) if reduce == "mul" else sum(values)
    if reduce == "mean":
        total = total / len(values) if is_float else total // len(values)
    if is_float or dtype == np.bool_:
        return total, None
    return np.array(total % 2**64, np.uint64).astype(dtype), None


def full_index(index, dim, shape):
    if index.ndim == len(shape):
        return index
    extents = [*shape[:dim], len(index), *shape[dim + 1 :]]
    return np.broadcast_to(index.reshape(-1, *[1] * (len(shape) - dim - 1)), extents)


def scatter(input, dim, index, src, reduce=None, include_self=True):
    """The result and the arg."""
    index = full_index(index, dim, np.shape(src) or input.shape)
    if np.ndim(src) == 0:
        src = np.full(index.shape, src, input.dtype)
    arrivals = collections.defaultdict(list)
    for at in np.ndindex(index.shape):
        arrivals[(*at[:dim], int(index[at]), *at[dim + 1 :])].append((at[dim], src[at].item()))
    result, arg = input.copy(), np.full(input.shape, -1)
    for slot, entries in arrivals.items():
        if include_self:
            entries.insert(0, (-1, input[slot].item()))
        with np.errstate(over="ignore"):
            result[slot], place = reduce_values([v for _, v in entries], reduce, input.dtype)
        if place is not None:
            arg[slot] = entries[place][0]
    return result, arg


def gather(input, dim, index):
    index = full_index(index, dim, input.shape)
    result = np.empty(index.shape, input.dtype)
    for at in np.ndindex(index.shape):
        result[at] = input[(*at[:dim], index[at], *at[dim + 1 :])]
    return result


def gather_nd(data, indices):
    return data[(*np.moveaxis(indices.astype(np.int64), -1, 0), ...)]


def scatter_nd(data, indices, updates, reduce=None):
    slots = gather_nd(np.arange(data.size).reshape(data.shape), indices)
    return scatter(data.ravel(), 0, slots.ravel(), updates.ravel(), reduce)[0].reshape(data.shape)


def segment_csr(src, indptr, reduce):
    """The result and the arg."""
    indptr = indptr.astype(np.int64)
    count = len(indptr) - 1
    start = np.full((count, *src.shape[1:]), reduce == "mul", src.dtype)
    index = np.repeat(np.arange(count), np.diff(indptr))
    result, arg = scatter(start, 0, index, src[indptr[0] : indptr[-1]], reduce, False)
    return result, np.where(arg < 0, -1, arg + indptr[0])


def gather_csr(src, indptr):
    before = np.zeros((int(indptr[0]), *src.shape[1:]), src.dtype)
    return np.concatenate([before, np.repeat(src, np.diff(indptr.astype(np.int64)), 0)])
