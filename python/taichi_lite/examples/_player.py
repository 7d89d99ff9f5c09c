"""The command line and the main loop that all the examples share."""

from __future__ import annotations

import argparse
import itertools
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

import taichi_lite as ti
from taichi_lite._base import extras

_SMALLEST = 32
_FRAME_RATE = 33


class Example(Protocol):
    resolution: tuple[int, int]
    frames: int  # enough to show what it is about

    def __init__(self, size: int = ..., /) -> None: ...
    def advance(self) -> None: ...
    def draw(self, gui: ti.GUI) -> None: ...


def _read_options(description: str, command_line: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--arch", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--size", "--cells", type=int, help="cells, pixels or bodies")
    parser.add_argument("--frames", type=int, help="by default, until the window is closed")
    parser.add_argument("--no-window", action="store_true")
    parser.add_argument("--output", type=Path, help="a .gif or .mp4, or a .png of the last frame")
    options = parser.parse_args(command_line)
    if options.size is not None and options.size < _SMALLEST:
        parser.error(f"the size is at least {_SMALLEST}")
    if options.frames is not None and options.frames < 1:
        parser.error("it takes at least one frame")
    if options.output and options.output.suffix not in (".gif", ".mp4", ".png", ".jpg"):
        parser.error("the output is a .gif, .mp4, .png or .jpg file")
    return options


def _show_progress(done: int, total: int) -> None:
    bar = f"[{'#' * (40 * done // total):.<40}] {done}/{total}"
    if sys.stderr.isatty():
        print(f"\r{bar}", end="\n" if done == total else "", file=sys.stderr)
    elif 10 * done // total > 10 * (done - 1) // total:
        print(bar, file=sys.stderr)


def _on_any_rank(condition: bool) -> bool:
    is_alone = ti.distributed.size() == 1
    return condition if is_alone else bool(ti.distributed.all_reduce(condition, "max"))


def _frames(example: Example, gui: ti.GUI, total: int | None) -> Iterator[bool]:
    """Advances the example, and says each time whether that was the last frame."""
    seconds = 0.0
    for done in itertools.count(1):
        start = time.perf_counter()
        example.advance()
        ti.sync()
        if done > 1:  # the first frame compiles
            seconds += time.perf_counter() - start
        if total:
            _show_progress(done, total)
        is_last = gui.get_event(gui.ESCAPE) or not gui.running or done == total
        is_last = _on_any_rank(is_last)
        yield is_last
        if is_last:
            break
    if seconds:
        print(f"{done} frames, simulated at {(done - 1) / seconds:.1f} a second")


def _prepare_output(output: Path) -> None:
    """Ends the program now if the frames could not be saved afterwards."""
    try:
        extras.require("PIL.Image", f"saving {output}")
        if output.suffix == ".mp4":
            extras.find_ffmpeg()
        output.parent.mkdir(parents=True, exist_ok=True)
    except (ImportError, OSError) as error:
        sys.exit(f"error: {error}")


def play(kind: type[Example], command_line: Sequence[str] | None = None) -> None:
    """Runs an example. With no window and no `--output`, it saves its last frame as NAME.png."""
    module = sys.modules[kind.__module__]
    name = Path(str(module.__file__)).stem
    options = _read_options(module.__doc__ or name, command_line)
    ti.distributed.init(arch=getattr(ti, options.arch))
    example = kind() if options.size is None else kind(options.size)
    if ti.distributed.rank() > 0:  # rank 0 draws, and says when to stop
        example.advance()
        while not _on_any_rank(False):
            example.advance()
        return
    gui = ti.GUI(name, example.resolution, show_gui=not options.no_window)
    is_watched = gui._screen.is_visible
    total = options.frames or (None if gui._screen.has_events else example.frames)
    output = options.output or (None if is_watched else Path(f"{name}.png"))
    folder = output.parent if output else None
    if output:
        _prepare_output(output)

    with gui, tempfile.TemporaryDirectory(dir=folder) as scratch:
        is_video = output is not None and output.suffix in (".gif", ".mp4")
        video = ti.tools.VideoManager(scratch, framerate=_FRAME_RATE, automatic_build=False)
        for is_last in _frames(example, gui, total):
            if is_watched or is_video or is_last:
                example.draw(gui)
                if is_video:
                    video.write_frame(gui.get_image()[:, :, :3])
                gui.show(output if is_last and not is_video else None)
        if output is not None:
            if is_video:
                video.make_video(mp4=output.suffix == ".mp4", gif=output.suffix == ".gif")
                Path(video.get_output_filename(output.suffix)).replace(output)
            print(f"Saved {output.resolve()}")
