"""Image files. An image is indexed [x, y] from the bottom left, with any channels last."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite import _extras, _pictures
from taichi_lite._gui import GUI

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def imwrite(img: Any, filename: str | os.PathLike[str]) -> None:
    """Saves a field or an array, of floats in [0, 1] or of unsigned integers, by its suffix."""
    _pictures.save(_pictures.to_rows(img), filename)


def imread(filename: str | os.PathLike[str], channels: int = 0) -> NDArray[np.uint8]:
    """Bytes of shape (width, height, channels). With 0 channels, the file decides."""
    if channels != 0 and channels not in _MODES:
        raise ValueError(f"channels must be from 0 to 4, not {channels!r}")
    pillow = _extras.require("PIL.Image", "reading an image")
    with pillow.open(filename) as picture:
        if picture.mode.startswith("I"):
            # Pillow clips 16-bit greys, where they need scaling.
            picture = pillow.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        is_grey = picture.mode in ("1", "L", "LA")
        own = (1 if is_grey else 3) + picture.has_transparency_data
        rows = np.atleast_3d(picture.convert(_MODES[channels or own]))
    return rows[::-1].swapaxes(0, 1).copy()


def imresize(img: Any, w: int, h: int | None = None) -> NDArray[Any]:
    """The image at another size, by default square, from the nearest pixels."""
    array = _pictures.as_array(img)
    h = w if h is None else h
    if array.ndim < 2 or min(w, h, *array.shape[:2]) < 1:
        raise ValueError(f"cannot resize an image of shape {array.shape} to {w} x {h}")
    nearest = np.ix_(np.arange(w) * array.shape[0] // w, np.arange(h) * array.shape[1] // h)
    resized: NDArray[Any] = array[nearest]
    return resized


def imshow(img: Any, title: str = "imshow") -> None:
    """Shows an image in a notebook, or in a window until it is closed or Escape is pressed."""
    array, _ = _pictures.channels_of(img)
    with GUI(title, array.shape[:2]) as gui:
        while gui.running and not gui.get_event(GUI.ESCAPE):
            gui.set_image(array)
            gui.show()
            if not gui._screen.has_events:
                break
