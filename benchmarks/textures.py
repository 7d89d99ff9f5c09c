"""Times sampling, fetching and storing beside Taichi, whose textures need its Vulkan backend."""

import argparse
import importlib.util
import multiprocessing
import os
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import packages
from trial import seconds_for

FORMATS = ("r32f", "rgba8", "rgba32f")
ACTIONS = ("store", "fetch", "sample")


def steps_for(ti, fmt, size):
    """Each action on a texture of half the picture's size, and the picture that they draw."""
    side = size // 2
    texture = ti.Texture(fmt, (side, side))
    pixels = ti.Vector.field(4, ti.f32, (size, size))

    @ti.kernel
    def store(target: ti.types.rw_texture(2, fmt=fmt)):
        for i, j in ti.ndrange(side, side):
            u, v = i / side, j / side
            wave = 16 * u * (1 - u) * v * (1 - v)
            target.store(ti.Vector([i, j]), ti.Vector([wave, wave * u, wave * v, 1.0]))

    @ti.kernel
    def fetch(source: ti.types.texture(2)):
        for i, j in pixels:
            pixels[i, j] = source.fetch(ti.Vector([i // 2, j // 2]), 0)

    @ti.kernel
    def sample(source: ti.types.texture(2), turn: ti.f32):
        for i, j in pixels:
            uv = ti.Vector([i - turn * j, j + turn * i]) * (1 / size)
            pixels[i, j] = source.sample_lod(uv, 0.0)

    return (lambda: store(texture), lambda: fetch(texture), lambda: sample(texture, 0.3)), pixels


def measure(package, size, turns):
    """For each format, the median seconds of each action, and the sampled picture."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for Taichi's banner
    ti = importlib.import_module(package)
    arch = ti.cpu if package == packages.OURS else ti.vulkan
    ti.init(arch=arch, enable_fallback=False, offline_cache=False)
    results = {}
    for name in FORMATS:
        steps, pixels = steps_for(ti, getattr(ti.Format, name), size)
        times = [
            [seconds_for(lambda step=step: (step(), ti.sync())) for _ in range(turns + 1)]
            for step in steps
        ]
        results[name] = [statistics.median(each[1:]) for each in times], pixels.to_numpy()
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1024, help="of the picture's side")
    parser.add_argument("--turns", type=int, default=15, help="timed launches of each kernel")
    options = parser.parse_args()
    columns = [each for each in (packages.OURS, "taichi") if importlib.util.find_spec(each)]
    results = []
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # Taichi leaves an imgui.ini where it runs
        for package in columns:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                results.append(pool.submit(measure, package, options.size, options.turns).result())
    print(f"\n{'ms':24}{''.join(f'{column:>13}' for column in columns)}")
    all_agree = True
    for name in FORMATS:
        times, pictures = zip(*(each[name] for each in results), strict=True)
        agree = all(np.allclose(each, pictures[0], atol=3 / 255) for each in pictures)
        all_agree &= agree
        for action, row in zip(ACTIONS, zip(*times, strict=True), strict=True):
            cells = "".join(f"{1e3 * seconds:13.3f}" for seconds in row)
            ratios = "".join(f"{theirs / row[0]:8.2f}x" for theirs in row[1:])
            print(f"{f'{action} {name}':24}{cells}{ratios}{'' if agree else '  WRONG'}")
    sys.exit(0 if all_agree else 1)


if __name__ == "__main__":
    main()
