"""Collects frames on disk, and joins them into an MP4 or a GIF."""

from __future__ import annotations

import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from taichi_lite._base import extras
from taichi_lite._gui.pictures import save, to_rows
from taichi_lite.tools._film import Film

_FIRST_AUTOMATIC_BUILD = 4  # frames


def _join(frames: Sequence[Path], framerate: float, path: Path) -> None:
    pillow = extras.require("PIL.Image", "making a video")
    with Film(path, framerate) as film:
        for frame in frames:
            with pillow.open(frame) as picture:
                film.add(np.asarray(picture.convert("RGB")))


_managers: weakref.WeakSet[VideoManager] = weakref.WeakSet()


class VideoManager:
    """Writes frames to `output_dir`/frames, and videos beside that folder.

    With `automatic_build`, the videos are remade each time the number of frames doubles.
    """

    def __init__(
        self,
        output_dir: str | os.PathLike[str],
        video_filename: str | None = None,
        width: int | None = None,
        height: int | None = None,
        post_processor: Callable[[Any], Any] | None = None,
        framerate: float = 24,
        automatic_build: bool = True,
    ) -> None:
        if (width is None) != (height is None):
            raise ValueError("give both width and height, or neither")
        if not framerate > 0:
            raise ValueError(f"framerate must be positive, not {framerate!r}")
        self.directory = os.fspath(output_dir)
        self.video_filename = video_filename
        self.frame_directory = self._free_frame_directory()
        self.width, self.height = width, height
        self.post_processor = post_processor
        self.framerate = framerate
        self.automatic_build = automatic_build
        self._frames: list[Path] = []
        os.makedirs(self.frame_directory, exist_ok=True)
        _managers.add(self)

    def _free_frame_directory(self) -> str:
        """Two videos that are being made in one folder must not overwrite each other's frames."""
        video = Path(self.get_output_filename(".gif")).resolve()
        taken = {
            Path(other.frame_directory).resolve()
            for other in _managers
            if Path(other.get_output_filename(".gif")).resolve() != video
        }
        names = ("frames", *(f"frames_{number + 2}" for number in range(len(taken))))
        folders = (os.path.join(self.directory, name) for name in names)
        return next(folder for folder in folders if Path(folder).resolve() not in taken)

    @property
    def frame_counter(self) -> int:
        """How many frames have been written."""
        return len(self._frames)

    def get_frame_directory(self) -> str:
        """The folder that holds the frames' image files."""
        return self.frame_directory

    def get_output_filename(self, suffix: str) -> str:
        """The path of the video with this suffix, such as ".mp4"."""
        name = self.video_filename or "video"
        stem = name[:-4] if name.lower().endswith((".mp4", ".gif")) else name
        return os.path.join(self.directory, stem + suffix)

    def write_frame(self, img: Any) -> None:
        """Adds an image, as `imwrite` takes it. Every frame has the same size."""
        rows = to_rows(img if self.post_processor is None else self.post_processor(img))
        size = rows.shape[1], rows.shape[0]
        if self.width is not None and size != (self.width, self.height):
            raise ValueError(f"the frame has size {size}, not {(self.width, self.height)}")
        path = Path(self.frame_directory, f"{len(self._frames):06d}.png")
        save(rows, path)
        self.width, self.height = size
        self._frames.append(path)
        count = len(self._frames)
        if self.automatic_build and count >= _FIRST_AUTOMATIC_BUILD and count.bit_count() == 1:
            self.make_video()

    def write_frames(self, images: Iterable[Any]) -> None:
        """Adds each of these images as a frame, in order."""
        for image in images:
            self.write_frame(image)

    def clean_frames(self) -> None:
        """Deletes the frames that this manager wrote."""
        while self._frames:
            self._frames.pop().unlink(missing_ok=True)

    def make_video(self, mp4: bool = True, gif: bool = True) -> None:
        """Joins the frames so far into an MP4 file, a GIF file, or both."""
        if not self._frames:
            raise ValueError("there are no frames to make a video of")
        for wanted, suffix in ((gif, ".gif"), (mp4, ".mp4")):
            if wanted:
                # A failure leaves the last video as it was.
                with tempfile.TemporaryDirectory(dir=self.directory) as scratch:
                    draft = Path(scratch, "draft" + suffix)
                    _join(self._frames, self.framerate, draft)
                    draft.replace(self.get_output_filename(suffix))
