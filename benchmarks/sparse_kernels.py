"""Work on sparse fields, for any package with Taichi's interface.

Each takes a factor for the number of active cells, and one for the width of the domain around them.
"""

import numpy as np

import taichi_lite as ti
from workloads import Job


def _field_of(array):
    dtype = ti.f32 if array.dtype == np.float32 else ti.i32
    made = ti.Vector.field(array.shape[1], dtype, len(array))
    made.from_numpy(array)
    return made


def _waited(*steps):
    def step():
        for each in steps:
            each()
        ti.sync()

    return step


def particle_transfer(cells, width):
    """Particles to a 3-D grid that is rebuilt at each step, and back. Positions count cells."""
    points = 200 + np.random.default_rng(1).random((cells << 18, 3)) * 51 * cells ** (1 / 3)
    points = points[np.lexsort((points // 4).T)].astype(np.float32)
    position, smoothed = _field_of(points), ti.Vector.field(3, ti.f32, len(points))
    momentum, mass = ti.Vector.field(3, ti.f32), ti.field(ti.f32)
    blocks = ti.root.pointer(ti.ijk, 16 * width).pointer(ti.ijk, 8)
    blocks.dense(ti.ijk, 4).place(momentum, mass)

    @ti.func
    def spline(point):
        corner = ti.cast(point - 0.5, ti.i32)
        low, high = 0.5 * (1.5 - (point - corner)) ** 2, 0.5 * (point - corner - 0.5) ** 2
        return corner, ti.Matrix.rows([low, 1 - low - high, high])

    @ti.kernel
    def transfer():
        for p in position:
            corner, weights = spline(position[p])
            for step in ti.static(ti.grouped(ti.ndrange(3, 3, 3))):
                weight = weights[step[0], 0] * weights[step[1], 1] * weights[step[2], 2]
                momentum[corner + step] += weight * position[p]
                mass[corner + step] += weight
        for node in ti.grouped(mass):
            if mass[node] > 0:
                momentum[node] /= mass[node]
        for p in position:
            corner, weights = spline(position[p])
            total = ti.Vector([0.0, 0.0, 0.0])
            for step in ti.static(ti.grouped(ti.ndrange(3, 3, 3))):
                weight = weights[step[0], 0] * weights[step[1], 1] * weights[step[2], 2]
                total += weight * momentum[corner + step]
            smoothed[p] = total

    return Job(_waited(blocks.deactivate_all, transfer), smoothed.to_numpy)


def shell_stencil(cells, width):
    """The sum of six neighbours, on a spherical shell six cells thick."""
    radius = round(180 * cells**0.5)
    centre = radius + 20
    level, result = ti.field(ti.f32), ti.field(ti.f32)
    blocks = ti.root.pointer(ti.ijk, (centre // 4 + 1) * width)
    for each in (level, result):
        blocks.dense(ti.ijk, 8).place(each)
    slices = ti.field(ti.f64, 2 * centre + 8)

    @ti.kernel
    def make_shell():
        for at in ti.grouped(ti.ndrange(2 * centre, 2 * centre, 2 * centre)):
            if (radius - 3) ** 2 < (at - centre).norm_sqr() < (radius + 3) ** 2:
                level[at] = at[0] / centre

    @ti.kernel
    def spread():
        for at in ti.grouped(level):
            total = 0.0
            for axis in ti.static(range(3)):
                step = ti.Vector.unit(3, axis, ti.i32)
                total += level[at - step] + level[at + step]
            result[at] = total

    @ti.kernel
    def add_up():
        for i, j, k in result:
            slices[i] += result[i, j, k]

    def sums():
        add_up()
        return slices.to_numpy()

    make_shell()
    return Job(_waited(spread), sums)


def masked_update(cells, width):
    """An update of one cell in five, scattered through bitmasked blocks."""
    side = 32 * round(64 * cells**0.5)
    given, result, rows = ti.field(ti.f32), ti.field(ti.f32), ti.field(ti.f64, side)
    ti.root.pointer(ti.ij, side // 32 * width).bitmasked(ti.ij, 32).place(given, result)

    @ti.kernel
    def sow():
        for i, j in ti.ndrange(side, side):
            mixed = ti.u32(i * side + j) * ti.u32(2654435761)
            mixed = (mixed ^ (mixed >> 15)) * ti.u32(2246822519)
            if (mixed >> 13) % 5 == 0:
                given[i, j] = i + j

    @ti.kernel
    def update():
        for i, j in given:
            result[i, j] = ti.sqrt(given[i, j]) + 1

    @ti.kernel
    def add_up():
        for i, j in result:
            rows[i] += result[i, j]

    def sums():
        add_up()
        return rows.to_numpy()

    sow()
    return Job(_waited(update), sums)


def cell_lists(cells, width):
    """Each particle's number appended to the list of its cell, and each list added up."""
    side = round(128 * cells**0.5)
    cell = _field_of(np.random.default_rng(2).integers(0, side, (cells << 19, 2), np.int32))
    members, totals = ti.field(ti.i32), ti.field(ti.i64, (side, side))
    ti.root.dense(ti.ij, side * width).dynamic(ti.k, 1024, chunk_size=32).place(members)

    @ti.kernel
    def rebuild():
        for i, j in totals:
            members[i, j].deactivate()
        for p in cell:
            members[cell[p][0], cell[p][1]].append(p)
        for i, j in totals:
            total = ti.i64(0)
            for k in range(members[i, j].length()):
                total += members[i, j, k]
            totals[i, j] = total

    return Job(_waited(rebuild), totals.to_numpy)
