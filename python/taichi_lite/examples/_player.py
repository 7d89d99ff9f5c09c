"""The command line and the main loop that all the examples share."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import taichi_lite as ti
from taichi_lite._base import extras
from taichi_lite._gui import recording
from taichi_lite.examples._stages import FlatExample, FlatStage, SceneExample, SceneStage
from taichi_lite.tools._film import ENCODERS, Film, prepare_to_write
from taichi_lite.tools._progress import Progress

_SMALLEST = 32
_FRAME_RATE = 33

Example = FlatExample | SceneExample
Stage = FlatStage | SceneStage


def _read_options(
    description: str, command_line: Sequence[str] | None, program: str | None
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(program, description=description)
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


def _on_any_rank(condition: bool) -> bool:
    is_alone = ti.distributed.size() == 1
    return condition if is_alone else bool(ti.distributed.all_reduce(condition, "max"))


def _frames(example: Example, stage: Stage, total: int | None) -> Iterator[bool]:
    """Advances the example, and says each time whether that was the last frame."""
    seconds, progress = 0.0, Progress(total)
    for done in itertools.count(1):
        start = time.perf_counter()
        example.advance()
        ti.sync()
        if done > 1:  # the first frame compiles
            seconds += time.perf_counter() - start
        if total:
            progress.show(done)
        is_last = _on_any_rank(stage.is_dismissed() or done == total)
        yield is_last
        if is_last:
            break
    if seconds:
        print(f"{done} frames, simulated at {(done - 1) / seconds:.1f} a second")


def _open_stage(example: Example, name: str, is_shown: bool) -> Stage:
    if not isinstance(example, SceneExample):
        return FlatStage(example, name, is_shown)
    try:
        return SceneStage(example, name, is_shown)
    except (ImportError, RuntimeError) as error:  # which says what to install
        sys.exit(f"error: {error}")


def _open_film(output: Path) -> Film | None:
    """None for a picture. Ends the program now if the output could not be saved afterwards."""
    try:
        if output.suffix in ENCODERS:
            return Film(output, _FRAME_RATE)
        extras.require("PIL.Image", f"saving {output}")
        prepare_to_write(output)
    except (ImportError, OSError) as error:
        sys.exit(f"error: {error}")
    return None


def play(
    kind: type[Example], command_line: Sequence[str] | None = None, program: str | None = None
) -> None:
    """Runs an example. With no window and no `--output`, it saves its last frame as NAME.png."""
    module = sys.modules[kind.__module__]
    name = Path(str(module.__file__)).stem
    options = _read_options(module.__doc__ or name, command_line, program)
    ti.distributed.init(arch=getattr(ti, options.arch))
    example = kind() if options.size is None else kind(options.size)
    if ti.distributed.rank() > 0:  # rank 0 draws, and says when to stop
        example.advance()
        while not _on_any_rank(False):
            example.advance()
        return
    stage = _open_stage(example, name, not options.no_window)
    is_watched = stage.window._screen.is_visible
    total = options.frames or (None if stage.window._screen.has_events else example.frames)
    output = options.output or (None if is_watched else Path(f"{name}.png"))
    film = _open_film(output) if output else None

    with stage.window, contextlib.ExitStack() as stack:
        if film:
            stack.enter_context(film)
            stack.enter_context(recording.sent_to(lambda _, rows: film.add(rows())))
        for is_last in _frames(example, stage, total):
            if is_watched or film or is_last:
                stage.show(output if is_last and not film else None)
    if output:
        print(f"Saved {output.resolve()}")
