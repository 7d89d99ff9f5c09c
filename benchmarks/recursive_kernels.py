"""Work for recursive functions, for any package with Taichi's interface.

Each takes a divisor for the amount of work.
"""

import numpy as np

import taichi_lite as ti
from workloads import Job


def _field_of(array):
    dtype = ti.f32 if array.dtype == np.float32 else ti.i32
    if array.ndim == 1:
        made = ti.field(dtype, len(array))
    else:
        made = ti.Vector.field(array.shape[1], dtype, len(array))
    made.from_numpy(array)
    return made


def _job(kernel, out, *arguments):
    def step():
        kernel(*arguments)
        ti.sync()

    return Job(step, out.to_numpy)


def _halvings(shrink):
    return shrink.bit_length() - 1


def fibonacci(shrink):
    """Serial code that does little but call."""
    out = ti.field(ti.i32, ())

    @ti.real_func
    def fib(n: ti.i32) -> ti.i32:
        if n < 2:
            return n
        return fib(n - 1) + fib(n - 2)

    @ti.kernel
    def run(n: ti.i32):
        out[None] = fib(n)

    return _job(run, out, 32 - 2 * _halvings(shrink))


def ackermann(shrink):
    """Thousands of calls deep."""
    out = ti.field(ti.i32, ())

    @ti.real_func
    def ack(m: ti.i32, n: ti.i32) -> ti.i32:
        if m == 0:
            return n + 1
        if n == 0:
            return ack(m - 1, 1)
        return ack(m - 1, ack(m, n - 1))

    @ti.kernel
    def run(m: ti.i32, n: ti.i32):
        out[None] = ack(m, n)

    return _job(run, out, 3, max(9 - _halvings(shrink), 1))


def collatz(shrink):
    """A recursion in each iteration of a parallel loop."""
    out = ti.field(ti.i32, 100_000 // shrink)

    @ti.real_func
    def steps(n: ti.i64) -> ti.i32:
        if n == 1:
            return 0
        return 1 + steps(n // 2 if n % 2 == 0 else 3 * n + 1)

    @ti.kernel
    def run():
        for i in out:
            out[i] = steps(i + 1)

    return _job(run, out)


def hofstadter(shrink):
    """Two functions that call each other, in a parallel loop."""
    out = ti.field(ti.i32, 90 // (1 + _halvings(shrink)))

    @ti.real_func
    def female(n: ti.i32) -> ti.i32:
        if n == 0:
            return 1
        return n - male(female(n - 1))

    @ti.real_func
    def male(n: ti.i32) -> ti.i32:
        if n == 0:
            return 0
        return n - female(male(n - 1))

    @ti.kernel
    def run():
        ti.loop_config(block_dim=1)
        for i in out:
            out[i] = female(i)

    return _job(run, out)


def queens(shrink):
    """Backtracking, with the call in a loop."""
    size = max(11 - _halvings(shrink), 5)
    out = ti.field(ti.i32, size)

    @ti.real_func
    def place(row: ti.i32, columns: ti.i32, rising: ti.i32, falling: ti.i32) -> ti.i32:
        if row == size:
            return 1
        count = 0
        for column in range(size):
            bit = 1 << column
            if (columns | rising | falling) & bit == 0:
                count += place(row + 1, columns | bit, (rising | bit) << 1, (falling | bit) >> 1)
        return count

    @ti.kernel
    def run():
        ti.loop_config(block_dim=1)
        for first in out:
            out[first] = place(1, 1 << first, 2 << first, (1 << first) >> 1)

    return _job(run, out)


def quicksort(shrink):
    """Serial, on a field."""
    source = _field_of(np.random.default_rng(1).random(300_000 // shrink, np.float32))
    keys = ti.field(ti.f32, source.shape)

    @ti.real_func
    def sort(low: ti.i32, high: ti.i32):
        if low < high:
            pivot, split = keys[high], low
            for j in range(low, high):
                if keys[j] < pivot:
                    keys[split], keys[j] = keys[j], keys[split]
                    split += 1
            keys[split], keys[high] = keys[high], keys[split]
            sort(low, split - 1)
            sort(split + 1, high)

    @ti.kernel
    def run():
        for i in keys:
            keys[i] = source[i]
        sort(0, keys.shape[0] - 1)

    return _job(run, keys)


def flood_fill(shrink):
    """Four calls for each cell of grids with walls."""
    size = 128
    shape = (max(32 // shrink, 1), size, size)
    walls, colour = ti.field(ti.i32, shape), ti.field(ti.i32, shape)
    pattern = (np.random.default_rng(2).random(shape) < 0.2).astype(np.int32)
    pattern[:, 0] = 0
    walls.from_numpy(pattern)

    @ti.real_func
    def fill(grid: ti.i32, i: ti.i32, j: ti.i32):
        # Taichi crashes if a plain `return` ends this recursion.
        if 0 <= i < size and 0 <= j < size and colour[grid, i, j] == 0:
            colour[grid, i, j] = 2
            fill(grid, i + 1, j)
            fill(grid, i - 1, j)
            fill(grid, i, j + 1)
            fill(grid, i, j - 1)

    @ti.kernel
    def run():
        for cell in ti.grouped(colour):
            colour[cell] = walls[cell]
        ti.loop_config(serialize=True)
        for grid in range(shape[0]):
            fill(grid, 0, 0)

    return _job(run, colour)


def _boxes_of_tree(points):
    """The bounds of a k-d tree over 2^n points, in heap order from 1. Sorts the points."""
    count = len(points)
    low, high = np.zeros((2, 2 * count, 3), np.float32)
    for level in range(count.bit_length()):
        groups = points.reshape(1 << level, -1, 3)
        order = np.argsort(groups[:, :, level % 3], axis=1)
        groups[...] = np.take_along_axis(groups, order[:, :, None], axis=1)
        low[1 << level : 2 << level], high[1 << level : 2 << level] = groups.min(1), groups.max(1)
    return low, high


def tree_walk(shrink):
    """Counts the points near each query, in a tree of boxes."""
    rng, count = np.random.default_rng(3), (1 << 16) // shrink
    low, high = map(_field_of, _boxes_of_tree(rng.random((count, 3), np.float32)))
    queries = _field_of(rng.random((20_000 // shrink, 3), np.float32))
    out = ti.field(ti.i32, queries.shape)

    @ti.real_func
    def near(node: ti.i32, centre: ti.math.vec3, radius: ti.f32) -> ti.i32:
        gap = ti.max(low[node] - centre, centre - high[node])
        if gap.max() > radius:
            return 0
        if node >= count:
            return 1
        return near(2 * node, centre, radius) + near(2 * node + 1, centre, radius)

    @ti.kernel
    def run(radius: ti.f32):
        for i in out:
            out[i] = near(1, queries[i], radius)

    return _job(run, out, 0.03 * shrink ** (1 / 3))


def ray_tracer(shrink):
    """Glass spheres, each of which reflects a ray and lets one through."""
    vec3, size = ti.math.vec3, 256 >> (_halvings(shrink) // 2)
    spheres = [[x, y, 4 + (x + y) % 2] for x in (-1, 0, 1) for y in (-1, 0, 1)]
    centres = _field_of(np.array(spheres, np.float32))
    image, out = ti.Vector.field(3, ti.f32, (size, size)), ti.Vector.field(3, ti.f32, ())

    @ti.real_func
    def trace(origin: vec3, direction: vec3, depth: ti.i32) -> vec3:
        nearest, hit = 1e9, -1
        for k in range(centres.shape[0]):
            offset = origin - centres[k]
            along = offset.dot(direction)
            square = along * along - offset.norm_sqr() + 0.3
            if square > 0:
                distance = -along - ti.sqrt(square)
                if 1e-2 < distance < nearest:
                    nearest, hit = distance, k
        if hit < 0 or depth == 0:
            return 0.5 + 0.5 * direction
        point = origin + nearest * direction
        normal = (point - centres[hit]).normalized()
        mirrored = trace(point, direction - 2 * direction.dot(normal) * normal, depth - 1)
        through = trace(point, (direction - 0.2 * normal).normalized(), depth - 1)
        return 0.1 * abs(normal) + 0.4 * mirrored + 0.5 * through

    @ti.kernel
    def run():
        out[None] = 0
        for i, j in image:
            image[i, j] = trace(vec3(0), vec3(i / size - 0.5, j / size - 0.5, 1.2).normalized(), 5)
        for i, j in image:
            out[None] += image[i, j]

    return _job(run, out)
