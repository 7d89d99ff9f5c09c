"""Writes a GIF with Pillow, holding only a few frames in memory."""

from __future__ import annotations

import os
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite._base import extras

_PALETTE_SAMPLES = 12  # frames
_SHORTEST_FRAME = 20  # milliseconds; browsers slow down any that is shorter
_TICK = 10  # milliseconds
_TRANSPARENT = 255  # the one index that the palette leaves free
_KEEP_LAST_FRAME = 1  # a disposal method


class GifEncoder:
    """The palette depends on every frame, so they wait in one nameless file until the end."""

    def __init__(self, path: Path, framerate: float) -> None:
        self._pillow = extras.require("PIL.Image", "making a GIF")
        self._format = extras.require("PIL.GifImagePlugin", "making a GIF")
        self._path, self._framerate = path, framerate
        self._waiting: Any = None
        self._spans: list[tuple[int, int]] = []  # each frame's length and offset there

    def start(self, width: int, height: int) -> None:
        self._size = width, height
        self._waiting = tempfile.TemporaryFile(dir=self._path.parent)  # noqa: SIM115

    def add(self, pixels: bytes) -> None:
        packed, offset = zlib.compress(pixels, 1), self._waiting.tell()
        self._waiting.write(packed)
        self._waiting.flush()
        self._spans.append((len(packed), offset))

    def finish(self) -> None:
        with self._waiting:
            if self._spans:
                self._write(self._palette())

    def _pictures(self) -> Iterator[Any]:
        for span in self._spans:
            pixels = zlib.decompress(os.pread(self._waiting.fileno(), *span))
            yield self._pillow.frombytes("RGB", self._size, pixels)

    def _palette(self) -> Any:
        # One palette for all the frames keeps their colours steady and the file small. A few frames
        # say which colours are common, and every colour of any frame is counted at least once.
        samples, is_used = [], np.zeros(2**24, bool)
        for index, picture in enumerate(self._pictures()):
            pixels = np.asarray(picture.convert("RGBX")).view("<u4").ravel() & 0xFFFFFF
            is_used[pixels] = True
            if index % max(1, len(self._spans) // _PALETTE_SAMPLES) == 0:
                samples.append(pixels)
        colours = np.concatenate([*samples, np.flatnonzero(is_used)]).astype("<u4")
        strip = self._pillow.fromarray(colours.view(np.uint8).reshape(1, -1, 4)[:, :, :3])
        return strip.quantize(_TRANSPARENT).crop((0, 0, 1, 1))

    def _write(self, palette: Any) -> None:
        # Rounding each frame's end, and not its length, keeps the rate over the whole video.
        ends = np.rint(np.arange(len(self._spans) + 1) * 1000 / self._framerate / _TICK) * _TICK
        durations = np.diff(ends).clip(_SHORTEST_FRAME).tolist()
        screen = self._pillow.new("P", self._size)
        screen.putpalette(bytes(palette.getpalette()).ljust(3 * (_TRANSPARENT + 1), b"\0"))
        previous: NDArray[np.uint8] | None = None
        with self._path.open("wb") as file:
            file.writelines(self._format.getheader(screen, info={"loop": 0})[0])
            for picture, duration in zip(self._pictures(), durations, strict=True):
                picture = picture.quantize(palette=palette, dither=self._pillow.Dither.NONE)
                indices = np.asarray(picture)
                options = {"duration": duration, "disposal": _KEEP_LAST_FRAME}
                if previous is not None:
                    # The last frame shows through where nothing changed, which packs well.
                    changes = np.where(indices == previous, np.uint8(_TRANSPARENT), indices)
                    picture = self._pillow.fromarray(changes)
                    options["transparency"] = _TRANSPARENT
                file.writelines(self._format.getdata(picture, **options))
                previous = indices
            file.write(b";")
