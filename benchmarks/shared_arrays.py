"""Times kernels that are written for a GPU's blocks beside plain ones that give the same answer.

If an answer differs from the plain kernel's, the exit status is 1.
"""

import argparse
import sys
import time
from collections.abc import Callable

import numpy as np

import taichi_lite as ti

TILE = 16
BLOCK = 256
Array = ti.types.ndarray(ti.f32)
block, subgroup = ti.simt.block, ti.simt.subgroup
# A plain version, a cooperative one, and a function that reads the result.
Pair = tuple[Callable[[], None], Callable[[], None], Callable[[], np.ndarray]]


def random_array(*shape: int) -> ti.Ndarray:
    array = ti.ndarray(ti.f32, shape)
    array.from_numpy(np.random.default_rng(len(shape)).random(shape, np.float32))
    return array


def product_of_fields(n: int = 512) -> Pair:
    a, b, c = (ti.field(ti.f32, (n, n)) for _ in range(3))
    a.from_numpy(random_array(n, n).to_numpy())
    b.from_numpy(a.to_numpy().T)

    @ti.kernel
    def plain():
        for i, j in c:
            total = 0.0
            for k in range(n):
                total += a[i, k] * b[k, j]
            c[i, j] = total

    @ti.kernel
    def tiled():
        ti.loop_config(block_dim=TILE * TILE)
        for index in range(n * n):
            tile, thread = index // (TILE * TILE), index % (TILE * TILE)
            y, x = thread // TILE, thread % TILE
            i, j = tile // (n // TILE) * TILE + y, tile % (n // TILE) * TILE + x
            left = block.SharedArray((TILE, TILE), ti.f32)
            right = block.SharedArray((TILE, TILE), ti.f32)
            total = 0.0
            for step in range(n // TILE):
                left[y, x] = a[i, step * TILE + x]
                right[y, x] = b[step * TILE + y, j]
                block.sync()
                for k in range(TILE):
                    total += left[y, k] * right[k, x]
                block.sync()
            c[i, j] = total

    return plain, tiled, c.to_numpy


def product_of_arrays(n: int = 500, tile: int = 32) -> Pair:
    """The size is no multiple of the tile, and is known only at run time."""

    @ti.kernel
    def plain(a: Array, b: Array, c: Array):
        for i, j in c:
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total

    @ti.kernel
    def tiled(a: Array, b: Array, c: Array):
        size = c.shape[0]
        tiles = (size + tile - 1) // tile
        ti.loop_config(block_dim=tile * tile)
        for row, column, y, x in ti.ndrange(tiles, tiles, tile, tile):
            i, j = row * tile + y, column * tile + x
            left = block.SharedArray((tile, tile), ti.f32)
            right = block.SharedArray((tile, tile), ti.f32)
            total = 0.0
            for step in range(tiles):
                left[y, x] = a[i, step * tile + x] if i < size and step * tile + x < size else 0.0
                right[y, x] = b[step * tile + y, j] if step * tile + y < size and j < size else 0.0
                block.sync()
                for k in range(tile):
                    total += left[y, k] * right[k, x]
                block.sync()
            if i < size and j < size:
                c[i, j] = total

    arrays = [random_array(n, n) for _ in range(3)]
    return lambda: plain(*arrays), lambda: tiled(*arrays), arrays[2].to_numpy


def product_in_small_tiles() -> Pair:
    return product_of_arrays(tile=8)


def gravity(n: int = 4096) -> Pair:
    position, force = (ti.Vector.field(3, ti.f32, n) for _ in range(2))
    position.from_numpy(random_array(n, 3).to_numpy())

    @ti.func
    def pull(offset):
        return offset / (offset.norm_sqr() + 0.01) ** 1.5

    @ti.kernel
    def plain():
        for i in position:
            total = ti.Vector.zero(ti.f32, 3)
            for j in range(n):
                total += pull(position[j] - position[i])
            force[i] = total

    @ti.kernel
    def tiled():
        ti.loop_config(block_dim=BLOCK)
        for i in position:
            others = block.SharedArray(BLOCK, ti.math.vec3)
            own, total = position[i], ti.Vector.zero(ti.f32, 3)
            for step in range(n // BLOCK):
                others[i % BLOCK] = position[step * BLOCK + i % BLOCK]
                block.sync()
                for j in range(BLOCK):
                    total += pull(others[j] - own)
                block.sync()
            force[i] = total

    return plain, tiled, force.to_numpy


def block_sums(n: int = 1 << 20) -> Pair:
    values, sums = random_array(n), random_array(n // BLOCK)

    @ti.kernel
    def plain(values: Array, sums: Array):
        for i in sums:
            total = 0.0
            for k in range(BLOCK):
                total += values[i * BLOCK + k]
            sums[i] = total

    @ti.kernel
    def by_warps(values: Array, sums: Array):
        ti.loop_config(block_dim=BLOCK)
        for i in values:
            total = block.SharedArray(1, ti.f32)
            of_warp = subgroup.reduce_add(values[i])
            if subgroup.elect():
                total[0] += of_warp
            block.sync()
            if i % BLOCK == 0:
                sums[i // BLOCK] = total[0]

    return lambda: plain(values, sums), lambda: by_warps(values, sums), sums.to_numpy


def seconds(run: Callable[[], None]) -> float:
    start = time.perf_counter()
    run()
    ti.sync()
    return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--samples", type=int, default=50)
    options = parser.parse_args()
    ti.init(arch=getattr(ti, options.arch), enable_fallback=False, offline_cache=False)
    print(f"{'':24}{'plain':>10}{'ti.simt':>13}")
    all_agree = True
    for build in (
        product_of_fields,
        product_of_arrays,
        product_in_small_tiles,
        gravity,
        block_sums,
    ):
        *versions, result = build()
        answers = []
        # The cooperative one goes first, so that it cannot leave the other's answer in place.
        for run in reversed(versions):
            run()
            answers.append(result())
        agree = np.abs(answers[0] - answers[1]).max() <= 1e-4 * np.abs(answers[1]).max()
        all_agree &= agree
        samples = [[seconds(run) for run in versions] for _ in range(options.samples)]
        plain, cooperative = 1e3 * np.median(samples, axis=0)
        print(
            f"{build.__name__:24}{plain:7.2f} ms{cooperative:10.2f} ms"
            f"{cooperative / plain:7.2f}x as long{'' if agree else '  WRONG'}"
        )
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
