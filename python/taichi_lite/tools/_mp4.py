"""Writes an MP4, by piping frames to ffmpeg as they come."""

from __future__ import annotations

import os
import subprocess
import tempfile
import weakref
from pathlib import Path
from typing import IO

from taichi_lite._base import extras

# Players expect chroma at half resolution, which needs even sizes. They guess the colour matrix
# from the size unless the file names it.
_FILTERS = "pad=ceil(iw/2)*2:ceil(ih/2)*2,scale=out_color_matrix=bt709"
_OUTPUT_OPTIONS = ["-vf", _FILTERS, "-colorspace", "bt709", "-pix_fmt", "yuv420p", "-crf", "18"]

_pipes: weakref.WeakSet[IO[bytes]] = weakref.WeakSet()


def _close_pipes() -> None:
    """ffmpeg would wait for more frames for as long as a forked worker held its pipe open."""
    for pipe in _pipes:
        pipe.close()


os.register_at_fork(after_in_child=_close_pipes)


class Mp4Encoder:
    def __init__(self, path: Path, framerate: float) -> None:
        self._ffmpeg = extras.find_ffmpeg()
        self._path, self._framerate = path, framerate

    def start(self, width: int, height: int) -> None:
        command = [self._ffmpeg, "-loglevel", "error", "-f", "rawvideo", "-pix_fmt", "rgb24"]
        command += ["-video_size", f"{width}x{height}", "-framerate", str(self._framerate)]
        # An absolute path cannot be taken for an option or a protocol.
        command += ["-i", "-", *_OUTPUT_OPTIONS, "-y", str(self._path.absolute())]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # In a session of its own ffmpeg misses Ctrl-C, and completes the file however we end.
        self._process = subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, stderr=self._log, start_new_session=True
        )
        assert self._process.stdin is not None
        self._pipe = self._process.stdin
        _pipes.add(self._pipe)

    def add(self, pixels: bytes) -> None:
        rest = memoryview(pixels)
        try:
            while rest:  # a signal cuts a write short
                rest = rest[self._pipe.write(rest) :]
        except BrokenPipeError:
            raise self._failure() from None

    def finish(self) -> None:
        with self._log:
            self._pipe.close()
            if self._process.wait():
                raise self._failure()

    def _failure(self) -> RuntimeError:
        status = self._process.wait()
        self._log.seek(0)
        reason = os.fsdecode(self._log.read()).strip() or f"its exit status is {status}"
        return RuntimeError(f"ffmpeg failed: {reason}")
