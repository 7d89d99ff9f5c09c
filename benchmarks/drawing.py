"""Times `ti.ui` beside Taichi's GGUI in a real window, and watches its memory over many frames."""

from __future__ import annotations

import argparse
import importlib.util
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import packages
import resident
from tables import Figures, Table, run_script
from trial import seconds_for

NAMES = ("spheres", "large_spheres", "mesh", "closed_mesh", "lines", "circles", "image")
_WARM_UP = 200  # frames, after which memory must not grow
_MOST_GROWTH = 8 * 2**20  # bytes; the allocator's own swings are smaller


def _open(package: str) -> tuple[Any, Any]:
    ti = packages.adopt(package)
    scenes = importlib.import_module("drawing_scenes")
    return scenes, ti.ui.Window("drawing", scenes.SIZE, pos=(0, 0))


def trial(package: str, name: str, count: int, folder: str) -> Figures:
    """The first package to use the folder leaves its picture there for the other."""
    scenes, window = _open(package)
    if package == packages.OURS and not window._screen.is_visible:
        sys.exit("it needs a display, such as the one that xvfb-run gives")
    draw = getattr(scenes, name)(window, count)

    def frame() -> None:
        draw()
        window.show()

    draw()
    picture, answer = window.get_image_buffer_as_numpy(), Path(folder, f"{name}.npy")
    window.show()
    if not answer.exists():
        np.save(answer, picture)
    is_right = picture[:, :, :3].any() and (abs(picture - np.load(answer)) > 8 / 255).mean() < 1e-3
    times: list[float] = []
    while len(times) < 7 or (sum(times) < 2 and len(times) < 100):
        times.append(seconds_for(frame))
    return {"seconds": statistics.median(times), "right": bool(is_right)}


def watch_memory(count: int, frames: int) -> Figures:
    """The resident bytes after each frame of spheres, a mesh, an image and a panel."""
    scenes, window = _open(packages.OURS)
    parts = [part(window, count) for part in (scenes.image, scenes.spheres, scenes.mesh)]
    gui, sizes = window.get_gui(), []
    for frame in range(frames):
        for draw in parts:
            draw()
        with gui.sub_window("Panel", 0, 0, 0.3, 0.2):
            gui.text(f"Frame {frame}")
            gui.slider_int("frame", frame, 0, frames)
        window.get_depth_buffer_as_numpy()
        window.show()
        sizes.append(resident.now())
    return {"sizes": sizes}


def _run(function: str, *arguments: object) -> Figures:
    return run_script(Path(__file__).name, function, json.dumps(arguments))


def _memory_is_flat(count: int, frames: int) -> bool:
    sizes = _run("watch_memory", count, frames).get("sizes")
    if not sizes:
        return False
    marks = np.linspace(min(_WARM_UP, frames), frames, 5).astype(int)
    print(f"\n{'frame':24}{''.join(f'{mark:13}' for mark in marks)}")
    print(f"{'resident MiB':24}{''.join(f'{sizes[mark - 1] / 2**20:13.1f}' for mark in marks)}")
    return bool(sizes[-1] - max(sizes[:_WARM_UP]) < _MOST_GROWTH)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", default=NAMES, choices=NAMES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--count", type=int, default=100_000, help="of shapes in a scene")
    parser.add_argument("--frames", type=int, default=2000, help="to watch memory for, or 0")
    options = parser.parse_args()
    columns = [each for each in (packages.OURS, "taichi") if importlib.util.find_spec(each)]
    table = Table("a frame", columns, options.rounds)
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            table.add(name, lambda package: _run("trial", package, name, options.count, folder))
    agree = all(figures["right"] for row in table.rows.values() for figures in row.values())
    is_flat = not options.frames or _memory_is_flat(options.count, options.frames)
    sys.exit(0 if agree and is_flat else 1)


if __name__ == "__main__":
    if function := {"trial": trial, "watch_memory": watch_memory}.get("".join(sys.argv[1:2])):
        print(json.dumps(function(*json.loads(sys.argv[2]))))  # type: ignore[operator]
    else:
        main()
