"""Small sparse fields, and what is active in them."""

import numpy as np

import taichi_lite as ti

# Each has the shape (24,), and its top node has 6 cells of 4 elements.
LAYOUTS = {
    "pointer-dense": ("pointer", "dense"),
    "bitmasked-dense": ("bitmasked", "dense"),
    "pointer-bitmasked": ("pointer", "bitmasked"),
    "pointer-pointer": ("pointer", "pointer"),
    "bitmasked-pointer": ("bitmasked", "pointer"),
}


def blocked(layout="pointer-dense", dtype=ti.i32, offset=None):
    """A field with one of the layouts, and its top node."""
    upper, lower = LAYOUTS[layout]
    x, top = ti.field(dtype), getattr(ti.root, upper)(ti.i, 6)
    getattr(top, lower)(ti.i, 4).place(x, offset=offset)
    return x, top


def lists(count=3, length=10, chunk_size=4, above="dense"):
    """A field of so many lists of integers, and its dynamic node."""
    x = ti.field(ti.i32)
    node = getattr(ti.root, above)(ti.i, count).dynamic(ti.j, length, chunk_size)
    node.place(x)
    return x, node


def active(space, room=4096):
    """The sorted indices that a struct-for meets: integers on one axis, and otherwise tuples."""

    @ti.kernel
    def collect(rows: ti.types.ndarray()) -> ti.i32:
        count = 0
        for cell in ti.grouped(space):
            row = ti.atomic_add(count, 1)
            for k in ti.static(range(cell.n)):
                rows[ti.min(row, room - 1), k] = cell[k]
        return count

    rows = np.zeros((room, len(space.shape)), np.int64)
    count = collect(rows)
    assert count <= room
    return sorted(row[0] if len(row) == 1 else tuple(row) for row in rows[:count].tolist())


def nonzero(x):
    """The elements of a scalar field that are not zero, by their place in `to_numpy()`."""
    array = x.to_numpy()
    cells = map(tuple, np.argwhere(array).tolist())
    return {cell[0] if array.ndim == 1 else cell: array[cell].item() for cell in cells}
