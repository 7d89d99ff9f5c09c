"""An MP4 or a GIF that is written frame by frame."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from taichi_lite.tools._gif import GifEncoder
from taichi_lite.tools._mp4 import Mp4Encoder
from taichi_lite.tools.image import imresize

ENCODERS: dict[str, type[GifEncoder | Mp4Encoder]] = {".gif": GifEncoder, ".mp4": Mp4Encoder}


def prepare_to_write(path: Path) -> None:
    """Makes the file's folder, and raises now if the file could not be written later."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Only trying tells: permissions say nothing of long names, or of folders such as /proc.
    is_new = not path.exists()
    path.open("ab").close()
    if is_new:
        path.resolve().unlink()


def _fitted(rows: NDArray[np.uint8], height: int, width: int) -> NDArray[np.uint8]:
    """The picture as large as fits, in its own proportions, in the middle of a black frame."""
    scale = min(height / rows.shape[0], width / rows.shape[1])
    high, wide = (max(1, round(scale * extent)) for extent in rows.shape[:2])
    top, left = (height - high) // 2, (width - wide) // 2
    frame = np.zeros((height, width, 3), np.uint8)
    frame[top : top + high, left : left + wide] = imresize(rows, high, wide)
    return frame


class Film:
    """Raises at once if it could not be saved, but leaves the file alone until it has a frame."""

    def __init__(self, path: Path, framerate: float) -> None:
        if path.suffix.lower() not in ENCODERS:
            raise ValueError(f"a film is a .mp4 or .gif file, not {path}")
        self.path = path.absolute()  # the program may change its directory
        self.frames = 0
        self._encoder = ENCODERS[path.suffix.lower()](self.path, framerate)
        self._shape: tuple[int, int] | None = None
        prepare_to_write(self.path)

    def __enter__(self) -> Film:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def add(self, rows: NDArray[np.uint8]) -> None:
        """Adds RGB bytes, row by row from the top. The first frame sets the size."""
        if self._shape is None:
            self._encoder.start(rows.shape[1], rows.shape[0])
            self._shape = rows.shape[0], rows.shape[1]
        elif rows.shape[:2] != self._shape:
            rows = _fitted(rows, *self._shape)
        self._encoder.add(rows.tobytes())
        self.frames += 1

    def close(self) -> None:
        if self._shape is not None:
            self._shape = None
            self._encoder.finish()
