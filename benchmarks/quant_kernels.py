"""Work on quantised fields, for any package with Taichi's interface."""

import numpy as np

import taichi_lite as ti
from workloads import Job


def _waited(kernel, *args):
    def step():
        kernel(*args)
        ti.sync()

    return step


def _world(copies, block=1024):
    """4096 x 4096 cells in the middle of a sparse world, whose rim stays inactive."""
    bit = ti.types.quant.int(1, False)
    now, then = ti.field(bit), ti.field(bit)
    blocks = ti.root.pointer(ti.ij, 4096 // block + 2)
    for field in (now, then):
        blocks.dense(ti.ij, (block, block // 32)).quant_array(ti.j, 32, 32).place(field)

    @ti.kernel
    def start(cells: ti.types.ndarray()):
        for i, j in cells:
            now[i + block, j + block] = cells[i, j]

    @ti.kernel
    def copy():
        ti.loop_config(bit_vectorize=True)
        for i, j in now:
            then[i, j] = now[i, j]

    @ti.kernel
    def evolve():
        for i, j in now:
            around = ti.u32(0)
            for di, dj in ti.static(ti.ndrange((-1, 2), (-1, 2))):
                if ti.static(di != 0 or dj != 0):
                    around += ti.cast(now[i + di, j + dj], ti.u32)
            then[i, j] = (around == 3) | ((around == 2) & (now[i, j] == 1))

    @ti.kernel
    def read(cells: ti.types.ndarray()):
        for i, j in cells:
            cells[i, j] = ti.u8(then[i + block, j + block])

    def result():
        cells = np.zeros((4096, 4096), np.uint8)
        read(cells)
        return cells

    start(np.random.default_rng(0).integers(0, 2, (4096, 4096), np.uint8))
    return Job(_waited(copy if copies else evolve), result)


def bit_vectorized_copy():
    """The use of `bit_vectorize` that Taichi's manual shows."""
    return _world(copies=True)


def life():
    """It has no `bit_vectorize`, under which Taichi 1.7.4 leaves every cell dead."""
    return _world(copies=False)


def four_bit_blur():
    """The mean of five neighbours, in a dense array of eight numbers to a word."""
    digit = ti.types.quant.int(4, False, ti.i32)
    sharp, soft = ti.field(digit), ti.field(digit)
    for field in (sharp, soft):
        ti.root.dense(ti.ij, (2048, 256)).quant_array(ti.j, 8, 32).place(field)
    sharp.from_numpy(np.random.default_rng(0).integers(0, 16, (2048, 2048), np.int32))

    @ti.kernel
    def blur():
        for i, j in ti.ndrange((1, 2047), (1, 2047)):
            around = sharp[i - 1, j] + sharp[i + 1, j] + sharp[i, j - 1] + sharp[i, j + 1]
            soft[i, j] = (sharp[i, j] + around) // 5

    return Job(_waited(blur), lambda: soft.to_numpy(dtype=np.int32))


def packed_particles():
    """A million particles of 16 bytes: fixed-point positions, and velocities with one exponent."""
    count = 1 << 20
    position = ti.Vector.field(3, ti.types.quant.fixed(21, max_value=2.0))
    velocity = ti.Vector.field(3, ti.types.quant.float(exp=7, frac=19))
    particles = ti.root.dense(ti.i, count)
    for field in (position, velocity):
        pack = ti.BitpackedFields(max_num_bits=64)
        pack.place(field, shared_exponent=field is velocity)
        particles.place(pack)
    points = np.random.default_rng(0).uniform(-1, 1, (count, 3)).astype(np.float32)

    @ti.kernel
    def advance():
        for p in position:
            moved = velocity[p] - 0.01 * position[p]
            velocity[p] = moved
            position[p] = position[p] + 0.01 * moved

    def result():
        position.from_numpy(points)
        velocity.from_numpy(0 * points)
        for _ in range(20):
            advance()
        return position.to_numpy(dtype=np.float32)

    position.from_numpy(points)
    return Job(_waited(advance), result)
