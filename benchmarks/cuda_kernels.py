"""Everyday GPU kernels. Each has a twin of the same name in cuda_twins.cu."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import taichi_lite as ti
from machine_code import ATOMICS, LOADED_BYTES, ROOTS, STORED_BYTES, Marker

Array: Any = ti.types.ndarray()
Field: Any = ti.template()


@ti.kernel
def saxpy(y: Array, x: Array) -> None:
    for i in y:
        y[i] = 2.5 * x[i] + y[i]


@ti.kernel
def elementwise_3d(out: Array, a: Array, b: Array) -> None:
    for i, j, k in out:
        out[i, j, k] = a[i, j, k] * b[i, j, k] + 1.0


@ti.kernel
def broadcast_3d(out: Array, a: Array, scale: Array, shift: Array) -> None:
    for i, j, k in out:
        out[i, j, k] = a[i, j, k] * scale[k] + shift[i]


@ti.kernel
def sigmoid(out: Array, x: Array) -> None:
    for i in out:
        out[i] = 1.0 / (1.0 + ti.exp(-x[i]))


@ti.kernel
def move_particles(x: Field, v: Field) -> None:
    for i in x:
        x[i] += 0.01 * v[i]


@ti.kernel
def transpose(out: Array, a: Array) -> None:
    for i, j in out:
        out[i, j] = a[j, i]


@ti.kernel
def stencil_2d(out: Array, u: Array) -> None:
    for i, j in ti.ndrange((1, u.shape[0] - 1), (1, u.shape[1] - 1)):
        out[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@ti.kernel
def stencil_3d(out: Field, u: Field) -> None:
    inner = ti.static((1, u.shape[0] - 1))
    for i, j, k in ti.ndrange(inner, inner, inner):
        around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
        out[i, j, k] = around + u[i, j, k - 1] + u[i, j, k + 1] - 6.0 * u[i, j, k]


@ti.kernel
def clamped_blur(out: Array, u: Array) -> None:
    n, m = u.shape
    for i, j in out:
        total = 0.0
        for di, dj in ti.static(ti.ndrange((-1, 2), (-1, 2))):
            total += u[ti.min(ti.max(i + di, 0), n - 1), ti.min(ti.max(j + dj, 0), m - 1)]
        out[i, j] = total * 0.125


@ti.kernel
def guarded_stencil_3d(out: Array, u: Array) -> None:
    n, m, p = u.shape
    for i, j, k in out:
        if 0 < i < n - 1 and 0 < j < m - 1 and 0 < k < p - 1:
            around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
            out[i, j, k] = around + u[i, j, k - 1] + u[i, j, k + 1]


@ti.kernel
def matrix_product(c: Array, a: Array, b: Array) -> None:
    for i, j in c:
        total = 0.0
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        c[i, j] = total


@ti.kernel
def dot(total: Array, x: Array, y: Array) -> None:
    for i in x:
        total[0] += x[i] * y[i]


@ti.kernel
def largest_magnitude(largest: Array, x: Array) -> None:
    for i in x:
        ti.atomic_max(largest[0], ti.abs(x[i]))


@ti.kernel
def row_sums(sums: Array, a: Array) -> None:
    for i, j in a:
        sums[i] += a[i, j]


@ti.kernel
def gather(out: Array, table: Array, index: Array) -> None:
    for i in out:
        out[i] = table[index[i]]


@ti.kernel
def scatter_add(out: Array, values: Array, index: Array) -> None:
    for i in values:
        out[index[i]] += values[i]


@ti.kernel
def histogram(counts: Field, bins: Field) -> None:
    for i in bins:
        counts[bins[i]] += 1


@ti.kernel
def nbody(force: Array, bodies: Array) -> None:
    for i in force:
        total = ti.Vector([0.0, 0.0, 0.0])
        for j in range(bodies.shape[0]):
            d = bodies[j].xyz - bodies[i].xyz
            inverse = ti.rsqrt(d.dot(d) + 0.01)
            total += d * (bodies[j].w * inverse * inverse * inverse)
        force[i] = total


@ti.kernel
def particle_to_grid(grid: Field, x: Field, v: Field, affine: Field) -> None:
    for p in x:
        place = x[p] * grid.shape[0]
        base = ti.cast(place - 0.5, ti.i32)
        f = place - base
        weights = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1.0) ** 2, 0.5 * (f - 0.5) ** 2]
        for a, b, c in ti.static(ti.ndrange(3, 3, 3)):
            node = ti.Vector([a, b, c])
            weight = weights[a][0] * weights[b][1] * weights[c][2]
            momentum = weight * (v[p] + affine[p] @ (node - f))
            grid[base + node] += ti.Vector([*momentum, weight])


@dataclass(frozen=True)
class Case:
    kernel: Any
    # The kernel's arguments, of which the first is the result. Each has its element's shape.
    arrays: list[tuple[np.ndarray, tuple[int, ...]]]
    extents: tuple[int, ...]  # of the loop
    marker: Marker | None  # None for the code of another case on other data, which is only timed
    marks: int  # that the marker counts for one element
    in_fields: bool = False
    twin_sizes: tuple[int, ...] | None = None  # the twin's last arguments, if not the extents
    twin: str | None = None  # its name, if not the kernel's
    twin_is_flat: bool = False
    tolerance: float = 1e-4  # of the largest result


@dataclass(frozen=True)
class Sizes:
    """A cube of the side and a square of the edge have about as many elements as the line."""

    line: int
    edge: int
    side: int
    bodies: int
    particles: int
    grid_side: int


LARGE = Sizes(line=1 << 26, edge=8192, side=384, bodies=1 << 16, particles=1 << 20, grid_side=128)
SMALL = Sizes(line=1 << 12, edge=64, side=16, bodies=64, particles=256, grid_side=16)


def cases(sizes: Sizes) -> dict[str, Callable[[], Case]]:
    generator = np.random.default_rng(1)
    line, square, cube = (sizes.line,), (sizes.edge,) * 2, (sizes.side,) * 3
    short = (sizes.line // 4,)
    bins = sizes.line // 64

    def real(shape: tuple[int, ...], *element: int, dtype: Any = np.float32) -> Any:
        return generator.random(shape + element, np.float32).astype(dtype, copy=False), element

    def zeros(shape: tuple[int, ...], *element: int, dtype: Any = np.float32) -> Any:
        return np.zeros(shape + element, dtype), element

    def index(shape: tuple[int, ...], end: int) -> Any:
        return generator.integers(end, size=shape, dtype=np.int32), ()

    def scatter(dtype: Any, tolerance: float, twin: str) -> Case:
        arrays = [zeros((bins,), dtype=dtype), real(short, dtype=dtype), index(short, bins)]
        return Case(scatter_add, arrays, short, ATOMICS, 1, tolerance=tolerance, twin=twin)

    def sorted_scatter() -> Case:
        runs = np.arange(short[0], dtype=np.int32) // 256
        arrays = [zeros((bins,)), real(short), (runs, ())]
        return Case(scatter_add, arrays, short, None, 1)

    def deposit(is_sorted: bool) -> Case:
        """About four particles lie in each cell of a cube in the middle of the grid."""
        many = (sizes.particles,)
        places = 0.25 + 0.5 * real(many, 3)[0]
        if is_sorted:
            places = places[np.lexsort((places * sizes.grid_side - 0.5).astype(int).T[::-1])]
        arrays = [zeros((sizes.grid_side,) * 3, 4), (places, (3,)), real(many, 3), real(many, 3, 3)]
        return Case(
            particle_to_grid, arrays, many, None if is_sorted else ATOMICS, 108, in_fields=True
        )

    def storing(kernel: Any, shape: tuple[int, ...], *inputs: Any, **options: Any) -> Case:
        return Case(kernel, [real(shape), *inputs], shape, STORED_BYTES, 4, **options)

    bodies, side, matrix = (sizes.bodies,), (sizes.side,), (sizes.edge // 4,) * 2
    return {
        "saxpy": lambda: storing(saxpy, line, real(line)),
        "elementwise_3d": lambda: storing(
            elementwise_3d, cube, real(cube), real(cube), twin_is_flat=True
        ),
        "broadcast_3d": lambda: storing(broadcast_3d, cube, real(cube), real(side), real(side)),
        "sigmoid": lambda: storing(sigmoid, line, real(line)),
        "move_particles": lambda: Case(
            move_particles, [real(short, 3), real(short, 3)], short, STORED_BYTES, 12, True
        ),
        "transpose": lambda: storing(transpose, square, real(square)),
        "stencil_2d": lambda: storing(stencil_2d, square, real(square)),
        "stencil_3d": lambda: storing(stencil_3d, cube, real(cube), in_fields=True, twin_sizes=()),
        "clamped_blur": lambda: storing(clamped_blur, square, real(square)),
        "guarded_stencil_3d": lambda: storing(guarded_stencil_3d, cube, real(cube)),
        "matrix_product": lambda: Case(
            matrix_product, [zeros(matrix), real(matrix), real(matrix)], matrix, LOADED_BYTES, 8
        ),
        "dot": lambda: Case(
            dot, [zeros((1,)), real(line), real(line)], line, LOADED_BYTES, 8, tolerance=1e-3
        ),
        "largest_magnitude": lambda: Case(
            largest_magnitude, [zeros((1,)), real(line)], line, LOADED_BYTES, 4
        ),
        "row_sums": lambda: Case(
            row_sums, [zeros(square[:1]), real(square)], square, LOADED_BYTES, 4
        ),
        "gather": lambda: storing(gather, line, real((bins,)), index(line, bins)),
        "scatter_add": lambda: scatter(np.float32, 1e-4, "scatter_add"),
        "scatter_add_f16": lambda: scatter(np.float16, 2e-2, "scatter_add_f16"),
        "sorted_scatter": sorted_scatter,
        "histogram": lambda: Case(
            histogram, [zeros((256,), dtype=np.int32), index(line, 256)], line, ATOMICS, 1, True
        ),
        "nbody": lambda: Case(nbody, [zeros(bodies, 3), real(bodies, 4)], bodies, ROOTS, 1),
        "particle_to_grid": lambda: deposit(is_sorted=False),
        "sorted_particles": lambda: deposit(is_sorted=True),
    }
