"""The everyday workloads as a Taichi user writes them, on NumPy arrays or on fields."""

import numpy as np

import taichi_lite as ti
from answers import Array
from with_taichi_lite import field_of, vectors_of
from workloads import Job, into


def matmul(a: Array, b: Array) -> Job:
    @ti.kernel
    def run(c: ti.types.ndarray(), a: ti.types.ndarray(), b: ti.types.ndarray()):
        for i, j in c:
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total

    return into(np.zeros_like(a), run, a, b)


def matvec(a: Array, x: Array) -> Job:
    @ti.kernel
    def run(y: ti.types.ndarray(), a: ti.types.ndarray(), x: ti.types.ndarray()):
        for i in y:
            total = 0.0
            for j in range(a.shape[1]):
                total += a[i, j] * x[j]
            y[i] = total

    return into(np.zeros_like(x), run, a, x)


def softmax(a: Array) -> Job:
    @ti.kernel
    def run(out: ti.types.ndarray(), a: ti.types.ndarray()):
        for i in range(a.shape[0]):
            top = -1e30
            for j in range(a.shape[1]):
                top = ti.max(top, a[i, j])
            total = 0.0
            for j in range(a.shape[1]):
                power = ti.exp(a[i, j] - top)
                out[i, j] = power
                total += power
            for j in range(a.shape[1]):
                out[i, j] /= total

    return into(np.zeros_like(a), run, a)


def column_sums(a: Array) -> Job:
    @ti.kernel
    def run(out: ti.types.ndarray(), a: ti.types.ndarray()):
        for j in out:
            out[j] = 0
        for i, j in a:
            out[j] += a[i, j]

    return into(np.zeros(a.shape[1], np.float32), run, a)


def row_sums(a: Array) -> Job:
    @ti.kernel
    def run(out: ti.types.ndarray(), a: ti.types.ndarray()):
        for i in out:
            out[i] = 0
        for i, j in a:
            out[i] += a[i, j]

    return into(np.zeros(len(a), np.float32), run, a)


def transpose(a: Array) -> Job:
    @ti.kernel
    def run(out: ti.types.ndarray(), a: ti.types.ndarray()):
        for i, j in out:
            out[i, j] = a[j, i]

    return into(np.zeros_like(a), run, a)


def blur_u8(image: Array) -> Job:
    picture = ti.types.ndarray(dtype=ti.types.vector(3, ti.u8), ndim=2)

    @ti.kernel
    def run(out: picture, image: picture):
        for i, j in ti.ndrange((1, image.shape[0] - 1), (1, image.shape[1] - 1)):
            total = ti.Vector([0, 0, 0])
            for p, q in ti.static(ti.ndrange((-1, 2), (-1, 2))):
                total += image[i + p, j + q].cast(ti.i32)
            out[i, j] = (total // 9).cast(ti.u8)

    return into(np.zeros_like(image), run, image)


def neighbours(position: Array, starts: Array, side: int) -> Job:
    density = ti.field(ti.f32, shape=len(position))
    position, starts = vectors_of(position), field_of(starts, ti.i32)

    @ti.kernel
    def run():
        for i in position:
            home = (position[i] * side).cast(ti.i32)
            total = 0.0
            for step in ti.grouped(ti.ndrange((-1, 2), (-1, 2), (-1, 2))):
                near = home + step
                if near.min() >= 0 and near.max() < side:
                    cell = (near.x * side + near.y) * side + near.z
                    for j in range(starts[cell], starts[cell + 1]):
                        q = (position[i] - position[j]).norm() * side
                        if q < 1:
                            total += (1 - q) ** 3
            density[i] = total

    return Job(run, density.to_numpy)


def fill_cells(cell: Array, cells: int, capacity: int) -> Job:
    count, slots = np.zeros(cells, np.int32), np.zeros((cells, capacity), np.int32)

    @ti.kernel
    def run(slots: ti.types.ndarray(), count: ti.types.ndarray(), cell: ti.types.ndarray()):
        for c in count:
            count[c] = 0
        for i in cell:
            slots[cell[i], ti.atomic_add(count[cell[i]], 1)] = i

    return Job(lambda: run(slots, count, cell), lambda: np.sort(slots))


def compact(a: Array) -> Job:
    out = np.zeros_like(a)

    @ti.kernel
    def run(out: ti.types.ndarray(), a: ti.types.ndarray()) -> int:
        kept = 0
        for i in a:
            if a[i] > 0.5:
                out[ti.atomic_add(kept, 1)] = a[i]
        return kept

    return Job(lambda: run(out, a), lambda: np.sort(out[: run(out, a)]))


def primes(limit: int) -> Job:
    @ti.func
    def is_prime(n):
        result = True
        for divisor in range(2, int(n**0.5) + 1):
            if n % divisor == 0:
                result = False
                break
        return result

    @ti.kernel
    def run(limit: int) -> int:
        count = 0
        for n in range(2, limit):
            if is_prime(n):
                count += 1
        return count

    return Job(lambda: run(limit), lambda: run(limit))


def subsequence(a: Array, b: Array) -> Job:
    @ti.kernel
    def run(table: ti.types.ndarray(), a: ti.types.ndarray(), b: ti.types.ndarray()):
        ti.loop_config(serialize=True)
        for i in range(1, a.shape[0] + 1):
            for j in range(1, b.shape[0] + 1):
                matched = table[i - 1, j - 1] + (a[i - 1] == b[j - 1])
                table[i, j] = ti.max(matched, ti.max(table[i - 1, j], table[i, j - 1]))

    return into(np.zeros((len(a) + 1, len(b) + 1), np.int32), run, a, b)


def springs(position: Array, ends: Array) -> Job:
    force = ti.Vector.field(3, ti.f32, shape=len(position))
    position, ends = vectors_of(position), vectors_of(ends, ti.i32)

    @ti.kernel
    def run():
        for i in force:
            force[i] = 0
        for s in ends:
            a, b = ends[s][0], ends[s][1]
            d = position[a] - position[b]
            pull = (d.norm() - 0.5) * d.normalized()
            force[a] -= pull
            force[b] += pull

    return Job(run, force.to_numpy)


def blocked_stencil(u: Array) -> Job:
    n, values = len(u), u
    u, out = ti.field(ti.f32), ti.field(ti.f32)
    for field in (u, out):
        ti.root.dense(ti.ijk, n // 8).dense(ti.ijk, 8).place(field)
    u.from_numpy(values)

    @ti.kernel
    def run():
        for i, j, k in u:
            if 0 < i < n - 1 and 0 < j < n - 1 and 0 < k < n - 1:
                across = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
                out[i, j, k] = across + u[i, j, k - 1] + u[i, j, k + 1]

    return Job(run, out.to_numpy)


@ti.func
def pair_force(d, box, cutoff):
    """On an atom from the nearest image of another, which is `d` behind it."""
    d -= box * ti.round(d / box)
    r2 = d.norm_sqr()
    force = ti.Vector([0.0, 0.0, 0.0])
    if r2 < cutoff * cutoff:
        inverse2 = 1.0 / r2
        inverse6 = inverse2**3
        force = 48.0 * inverse2 * inverse6 * (inverse6 - 0.5) * d
    return force


def lennard_jones_cells(position: Array, box: float, cutoff: float) -> Job:
    """Each step sorts the atoms into cells, and then searches 27 cells for each atom."""
    side = int(box / cutoff)
    force, position = ti.Vector.field(3, ti.f32, shape=len(position)), vectors_of(position)
    count, members = ti.field(ti.i32, (side,) * 3), ti.field(ti.i32, (side,) * 3 + (64,))

    @ti.kernel
    def run():
        for cell in ti.grouped(count):
            count[cell] = 0
        for i in position:
            cell = (position[i] * (side / box)).cast(ti.i32)
            members[cell, ti.atomic_add(count[cell], 1)] = i
        for i in position:
            home = (position[i] * (side / box)).cast(ti.i32)
            total = ti.Vector([0.0, 0.0, 0.0])
            for step in ti.grouped(ti.ndrange((-1, 2), (-1, 2), (-1, 2))):
                cell = (home + step) % side
                for k in range(count[cell]):
                    j = members[cell, k]
                    if j != i:
                        total += pair_force(position[i] - position[j], box, cutoff)
            force[i] = total

    return Job(run, force.to_numpy)


def lennard_jones_verlet(
    position: Array, box: float, cutoff: float, lists: Array, lengths: Array
) -> Job:
    """A program rebuilds its lists only every ten or twenty steps, so a step leaves that out."""
    force, position = ti.Vector.field(3, ti.f32, shape=len(position)), vectors_of(position)
    lists, lengths = field_of(lists, ti.i32), field_of(lengths, ti.i32)

    @ti.kernel
    def run():
        for i in position:
            total = ti.Vector([0.0, 0.0, 0.0])
            for k in range(lengths[i]):
                total += pair_force(position[i] - position[lists[i, k]], box, cutoff)
            force[i] = total

    return Job(run, force.to_numpy)
