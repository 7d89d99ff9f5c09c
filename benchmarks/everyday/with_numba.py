"""The everyday workloads as a Numba user writes them: with threads unless iterations meet."""

import numpy as np
from numba import float32 as f32
from numba import njit, prange

from with_numba import inline, jit
from workloads import Job, into

serial = njit(fastmath=True, error_model="numpy")


def matmul(a, b):
    @jit
    def run(c, a, b):
        for i in prange(c.shape[0]):
            c[i, :] = 0
            for k in range(a.shape[1]):
                for j in range(c.shape[1]):
                    c[i, j] += a[i, k] * b[k, j]

    return into(np.zeros_like(a), run, a, b)


def matvec(a, x):
    @jit
    def run(y, a, x):
        for i in prange(len(y)):
            total = f32(0)
            for j in range(a.shape[1]):
                total += a[i, j] * x[j]
            y[i] = total

    return into(np.zeros_like(x), run, a, x)


def softmax(a):
    @jit
    def run(out, a):
        for i in prange(a.shape[0]):
            top = f32(-1e30)
            for j in range(a.shape[1]):
                top = max(top, a[i, j])
            total = f32(0)
            for j in range(a.shape[1]):
                power = np.exp(a[i, j] - top)
                out[i, j] = power
                total += power
            for j in range(a.shape[1]):
                out[i, j] /= total

    return into(np.zeros_like(a), run, a)


def column_sums(a):
    @serial
    def run(out, a):
        out[:] = 0
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                out[j] += a[i, j]

    return into(np.zeros(a.shape[1], np.float32), run, a)


def row_sums(a):
    @jit
    def run(out, a):
        for i in prange(a.shape[0]):
            total = f32(0)
            for j in range(a.shape[1]):
                total += a[i, j]
            out[i] = total

    return into(np.zeros(len(a), np.float32), run, a)


def transpose(a):
    @jit
    def run(out, a):
        for i in prange(out.shape[0]):
            for j in range(out.shape[1]):
                out[i, j] = a[j, i]

    return into(np.zeros_like(a), run, a)


def blur_u8(image):
    @jit
    def run(out, image):
        for i in prange(1, image.shape[0] - 1):
            for j in range(1, image.shape[1] - 1):
                for channel in range(3):
                    total = 0
                    for p in range(-1, 2):
                        for q in range(-1, 2):
                            total += image[i + p, j + q, channel]
                    out[i, j, channel] = total // 9

    return into(np.zeros_like(image), run, image)


def neighbours(position, starts, side):
    n = side

    @jit
    def run(density, position, starts):
        for i in prange(len(position)):
            x, y, z = position[i, 0], position[i, 1], position[i, 2]
            cx, cy, cz = int(x * f32(n)), int(y * f32(n)), int(z * f32(n))
            total = f32(0)
            for a in range(max(cx - 1, 0), min(cx + 2, n)):
                for b in range(max(cy - 1, 0), min(cy + 2, n)):
                    for c in range(max(cz - 1, 0), min(cz + 2, n)):
                        cell = (a * n + b) * n + c
                        for j in range(starts[cell], starts[cell + 1]):
                            dx, dy, dz = x - position[j, 0], y - position[j, 1], z - position[j, 2]
                            q = np.sqrt(dx * dx + dy * dy + dz * dz) * f32(n)
                            if q < 1:
                                total += (f32(1) - q) ** 3
            density[i] = total

    return into(np.zeros(len(position), np.float32), run, position, starts)


def fill_cells(cell, cells, capacity):
    count, slots = np.zeros(cells, np.int32), np.zeros((cells, capacity), np.int32)

    @serial
    def run(slots, count, cell):
        count[:] = 0
        for i in range(len(cell)):
            slots[cell[i], count[cell[i]]] = i
            count[cell[i]] += 1

    return Job(lambda: run(slots, count, cell), lambda: np.sort(slots))


def compact(a):
    out = np.zeros_like(a)

    @serial
    def run(out, a):
        kept = 0
        for i in range(len(a)):
            if a[i] > 0.5:
                out[kept] = a[i]
                kept += 1
        return kept

    return Job(lambda: run(out, a), lambda: np.sort(out[: run(out, a)]))


def primes(limit):
    @jit
    def run(limit):
        count = 0
        for n in prange(2, limit):
            is_prime = 1
            for divisor in range(2, int(n**0.5) + 1):
                if np.uint32(n) % np.uint32(divisor) == 0:
                    is_prime = 0
                    break
            count += is_prime
        return count

    return Job(lambda: run(limit), lambda: run(limit))


def subsequence(a, b):
    @serial
    def run(table, a, b):
        for i in range(1, len(a) + 1):
            for j in range(1, len(b) + 1):
                matched = table[i - 1, j - 1] + np.int32(a[i - 1] == b[j - 1])
                skipped = max(table[i - 1, j], table[i, j - 1])
                table[i, j] = max(matched, skipped)

    return into(np.zeros((len(a) + 1, len(b) + 1), np.int32), run, a, b)


def springs(position, ends):
    @serial
    def run(force, x, ends):
        force[:] = 0
        for s in range(len(ends)):
            a, b = np.uint32(ends[s, 0]), np.uint32(ends[s, 1])
            dx, dy, dz = x[a, 0] - x[b, 0], x[a, 1] - x[b, 1], x[a, 2] - x[b, 2]
            length = np.sqrt(dx * dx + dy * dy + dz * dz)
            scale = (length - f32(0.5)) / length
            force[a, 0] -= scale * dx
            force[a, 1] -= scale * dy
            force[a, 2] -= scale * dz
            force[b, 0] += scale * dx
            force[b, 1] += scale * dy
            force[b, 2] += scale * dz

    return into(np.zeros_like(position), run, position, ends)


@inline
def pair_force(position, i, j, box, cutoff):
    dx = position[i, 0] - position[j, 0]
    dy = position[i, 1] - position[j, 1]
    dz = position[i, 2] - position[j, 2]
    dx -= box * np.rint(dx / box)
    dy -= box * np.rint(dy / box)
    dz -= box * np.rint(dz / box)
    r2 = dx * dx + dy * dy + dz * dz
    scale = f32(0)
    if r2 < cutoff * cutoff:
        inverse2 = f32(1) / r2
        inverse6 = inverse2 * inverse2 * inverse2
        scale = f32(48) * inverse2 * inverse6 * (inverse6 - f32(0.5))
    return scale * dx, scale * dy, scale * dz


def lennard_jones_cells(position, box, cutoff):
    n, box, cutoff = int(box / cutoff), np.float32(box), np.float32(cutoff)

    @inline
    def cell_of(position, i):
        scale = f32(n) / box
        return int(position[i, 0] * scale), int(position[i, 1] * scale), int(position[i, 2] * scale)

    @jit
    def run(force, position, count, members):
        count[:] = 0
        for atom in range(len(position)):
            p, q, r = cell_of(position, atom)
            members[p, q, r, count[p, q, r]] = atom
            count[p, q, r] += 1
        for i in prange(len(position)):
            cx, cy, cz = cell_of(position, i)
            fx, fy, fz = f32(0), f32(0), f32(0)
            for step in range(27):
                a = (cx + step // 9 - 1) % n
                b = (cy + step // 3 % 3 - 1) % n
                c = (cz + step % 3 - 1) % n
                for k in range(count[a, b, c]):
                    j = members[a, b, c, k]
                    if j != i:
                        x, y, z = pair_force(position, i, j, box, cutoff)
                        fx, fy, fz = fx + x, fy + y, fz + z
            force[i, 0], force[i, 1], force[i, 2] = fx, fy, fz

    count, members = np.zeros((n, n, n), np.int32), np.zeros((n, n, n, 64), np.uint32)
    return into(np.zeros_like(position), run, position, count, members)


def lennard_jones_verlet(position, box, cutoff, lists, lengths):
    box, cutoff = np.float32(box), np.float32(cutoff)

    @jit
    def run(force, position, lists, lengths):
        for i in prange(len(position)):
            fx, fy, fz = f32(0), f32(0), f32(0)
            for k in range(lengths[i]):
                x, y, z = pair_force(position, i, lists[i, k], box, cutoff)
                fx, fy, fz = fx + x, fy + y, fz + z
            force[i, 0], force[i, 1], force[i, 2] = fx, fy, fz

    # Unsigned indices spare Numba its test for negative ones.
    return into(np.zeros_like(position), run, position, lists.view("u4"), lengths)
