"""Times `ti.ui` beside Taichi's GGUI in real windows, and watches its memory over many frames."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import multiprocessing
import os
import statistics
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

import packages
import resident
from trial import seconds_for

NAMES = ("spheres", "large_spheres", "mesh", "closed_mesh", "lines", "circles", "image")
_WARM_UP = 200  # frames, after which memory must not grow
_MOST_GROWTH = 8 * 2**20  # bytes, above the highest of those frames


class Painter:
    """One package's window, in a process of its own."""

    def __init__(self, package: str, names: Sequence[str], count: int) -> None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for Taichi's banner
        ti = packages.adopt(package, log_level="warn")
        scenes = importlib.import_module("drawing_scenes")
        left = 0 if package == packages.OURS else scenes.SIZE[0]
        self.window = ti.ui.Window(package, scenes.SIZE, pos=(left, 0))
        if package == packages.OURS and not self.window._screen.is_visible:
            raise RuntimeError("this needs a display, such as the one that xvfb-run gives")
        self.parts = [getattr(scenes, name)(self.window, count) for name in names]

    def draw(self) -> None:
        for part in self.parts:
            part()

    def picture(self) -> Any:
        self.draw()
        picture = self.window.get_image_buffer_as_numpy()
        self.window.show()
        return picture

    def frame(self) -> None:
        self.draw()
        self.window.show()

    def time_frame(self) -> float:
        """The second of two frames, since the first finds the other package's data in the cache."""
        self.frame()
        return seconds_for(self.frame)

    def watch_memory(self, frames: int) -> list[int]:
        """The resident bytes after each frame, with a changing panel and a read of the depths."""
        gui, sizes = self.window.get_gui(), []
        for frame in range(frames):
            self.draw()
            with gui.sub_window("Panel", 0, 0, 0.3, 0.2):
                gui.text(f"Frame {frame}")
                gui.slider_int("frame", frame, 0, frames)
            self.window.get_depth_buffer_as_numpy()
            self.window.show()
            sizes.append(resident.now())
        return sizes


_painter: Painter | None = None


def _become_painter(*arguments: Any) -> None:
    global _painter
    _painter = Painter(*arguments)


def _call_painter(method: str, *arguments: object) -> Any:
    return getattr(_painter, method)(*arguments)


def _start(package: str, names: Sequence[str], count: int) -> Executor:
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, context, _become_painter, (package, names, count))


def _ask(painter: Executor, method: str, *arguments: object) -> Any:
    return painter.submit(_call_painter, method, *arguments).result()


def pictures_agree(pictures: Sequence[NDArray[Any]]) -> bool:
    """None is blank, and at most one value in 1,000 is off by more than 8 of 255."""
    return all(
        each[:, :, :3].any() and (abs(each - pictures[0]) > 8 / 255).mean() <= 1e-3
        for each in pictures
    )


def compare(name: str, columns: Sequence[str], count: int, turns: int) -> bool:
    """The packages take turns frame by frame, so a busy spell of the machine slows both."""
    with contextlib.ExitStack() as stack:
        painters = [stack.enter_context(_start(package, [name], count)) for package in columns]
        agree = pictures_agree([_ask(painter, "picture") for painter in painters])
        times = [[_ask(painter, "time_frame") for painter in painters] for _ in range(turns)]
    medians = [statistics.median(column) for column in zip(*times, strict=True)]
    ratios = "".join(f"{theirs / medians[0]:8.2f}x" for theirs in medians[1:])
    cells = "".join(f"{1e3 * seconds:13.1f}" for seconds in medians)
    print(f"{name:24}{cells}{ratios}{'' if agree else '  WRONG'}", flush=True)
    return agree


def memory_is_flat(count: int, frames: int) -> bool:
    with _start(packages.OURS, ["image", "spheres", "mesh"], count) as painter:
        sizes = _ask(painter, "watch_memory", frames)
    marks = np.linspace(min(_WARM_UP, frames), frames, 5).astype(int)
    print(f"\n{'frame':24}{''.join(f'{mark:13}' for mark in marks)}")
    print(f"{'resident MiB':24}{''.join(f'{sizes[mark - 1] / 2**20:13.1f}' for mark in marks)}")
    return bool(sizes[-1] - max(sizes[:_WARM_UP]) < _MOST_GROWTH)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", default=NAMES, choices=NAMES)
    parser.add_argument("--turns", type=int, default=25, help="timed frames of each package")
    parser.add_argument("--count", type=int, default=100_000, help="of shapes in a scene")
    parser.add_argument("--frames", type=int, default=2000, help="to watch memory for, or 0")
    options = parser.parse_args()
    columns = [each for each in (packages.OURS, "taichi") if importlib.util.find_spec(each)]
    print(f"\n{'a frame, ms':24}{''.join(f'{column:>13}' for column in columns)}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # Taichi leaves an imgui.ini where it runs
        agree = [compare(name, columns, options.count, options.turns) for name in options.only]
        is_flat = not options.frames or memory_is_flat(options.count, options.frames)
    sys.exit(0 if all(agree) and is_flat else 1)


if __name__ == "__main__":
    main()
