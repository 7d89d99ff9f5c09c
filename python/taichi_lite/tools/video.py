"""Collects frames on disk, and joins them into an MP4 or a GIF."""

from __future__ import annotations

import os
import subprocess
import tempfile
import weakref
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from taichi_lite._base import extras
from taichi_lite._gui.pictures import save, to_rows

_FIRST_AUTOMATIC_BUILD = 4  # frames
_PALETTE_SAMPLES = 12  # frames
_SHORTEST_GIF_FRAME = 20  # milliseconds; browsers slow down any that is shorter
_GIF_TICK = 10  # milliseconds


def _write_gif(frames: Sequence[Path], framerate: float, path: Path) -> None:
    pillow = extras.require("PIL.Image", "making a GIF")

    def load(frame: Path) -> Any:
        with pillow.open(frame) as picture:
            return picture.convert("RGB")

    # One palette for all the frames keeps their colours steady and the file small. A few frames
    # say which colours are common, and every colour of any frame is counted at least once.
    samples, is_used = [], np.zeros(2**24, bool)
    for index, frame in enumerate(frames):
        pixels = np.asarray(load(frame).convert("RGBX")).view("<u4").ravel() & 0xFFFFFF
        is_used[pixels] = True
        if index % max(1, len(frames) // _PALETTE_SAMPLES) == 0:
            samples.append(pixels)
    colours = np.concatenate([*samples, np.flatnonzero(is_used)]).astype("<u4")
    palette = pillow.fromarray(colours.view(np.uint8).reshape(1, -1, 4)[:, :, :3]).quantize(255)
    pictures = (load(f).quantize(palette=palette, dither=pillow.Dither.NONE) for f in frames)
    # Rounding each frame's end, and not its length, keeps the rate over the whole video.
    ends = np.rint(np.arange(len(frames) + 1) * 1000 / framerate / _GIF_TICK) * _GIF_TICK
    durations = np.diff(ends).clip(_SHORTEST_GIF_FRAME).tolist()
    next(pictures).save(path, save_all=True, append_images=pictures, duration=durations, loop=0)


def _write_mp4(frames: Sequence[Path], framerate: float, path: Path) -> None:
    ffmpeg = extras.find_ffmpeg()
    pattern = str(frames[0].parent.resolve()).replace("%", "%%") + "/%06d.png"
    command = [ffmpeg, "-nostdin", "-loglevel", "error", "-framerate", str(framerate)]
    command += ["-i", pattern, "-frames:v", str(len(frames))]
    # Players expect chroma at half resolution, which needs even sizes.
    command += ["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p", "-crf", "18"]
    done = subprocess.run([*command, path.resolve()], capture_output=True, check=False)
    if done.returncode:
        raise RuntimeError(f"ffmpeg failed: {os.fsdecode(done.stderr).strip()}")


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
        return len(self._frames)

    def get_frame_directory(self) -> str:
        return self.frame_directory

    def get_output_filename(self, suffix: str) -> str:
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
        for image in images:
            self.write_frame(image)

    def clean_frames(self) -> None:
        """Deletes the frames that this manager wrote."""
        while self._frames:
            self._frames.pop().unlink(missing_ok=True)

    def make_video(self, mp4: bool = True, gif: bool = True) -> None:
        if not self._frames:
            raise ValueError("there are no frames to make a video of")
        for frame in self._frames:
            frame.stat()  # ffmpeg would end the video at a missing frame, and say nothing
        for wanted, suffix, write in ((gif, ".gif", _write_gif), (mp4, ".mp4", _write_mp4)):
            if wanted:
                # A failure leaves the last video as it was.
                with tempfile.TemporaryDirectory(dir=self.directory) as scratch:
                    draft = Path(scratch, "draft" + suffix)
                    write(self._frames, self.framerate, draft)
                    draft.replace(self.get_output_filename(suffix))
