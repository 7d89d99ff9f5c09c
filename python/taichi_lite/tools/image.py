"""Image files. An image is indexed [x, y] from the bottom left, with any channels last."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite._gui import GUI, pictures
from taichi_lite.tools._image_files import decode

# These formats hold amounts of light, and the others what a screen is sent.
_LINEAR_FORMATS = ("hdr", "openexr")
_GAMMA = 2.2
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def imwrite(img: Any, filename: str | os.PathLike[str]) -> None:
    """Saves a field or an array, of floats in [0, 1] or of unsigned integers, by its suffix."""
    array, _ = pictures.channels_of(img)
    if array.shape[2] == 2:
        raise ValueError(
            "two channels could be red and green, or grey and alpha; give 1, 3 or 4, "
            "as imread(filename, channels=4) does"
        )
    pictures.save(pictures.to_rows(array), filename)


def _as_bytes(samples: NDArray[Any], kind: str, filename: object) -> NDArray[Any]:
    """Raises where the file leaves open which values are black and white."""
    if samples.dtype == np.uint8:
        return samples
    low, high = samples.min(), samples.max()
    if samples.dtype.kind == "f":
        # The margin is less than half a step of the result.
        if kind in _LINEAR_FORMATS or -1e-3 <= low <= high <= 1 + 1e-3:
            return pictures.to_bytes(samples, 1)
    elif samples.dtype.kind == "u":
        top_bytes: NDArray[Any] = (samples >> 8 * (samples.itemsize - 1)).astype(np.uint8)
        # A TIFF whose numbers are all small holds labels or counts, and would come out black.
        if kind != "tiff" or top_bytes.any() or high == 0:
            return top_bytes
    elif 0 <= low <= high <= 255:
        return samples.astype(np.uint8)
    raise ValueError(
        f"{filename} holds {samples.dtype.name} values from {low} to {high}, and does not say "
        "which are black and white; read its numbers with tifffile or the like, and scale them"
    )


def imread(filename: str | os.PathLike[str], channels: int = 0) -> NDArray[np.uint8]:
    """Bytes of shape (width, height, channels). With 0 channels, the file decides.

    The channels are grey, grey and alpha, RGB or RGBA.
    """
    if channels not in range(5):
        raise ValueError(f"channels must be from 0 to 4, not {channels!r}")
    samples, kind = decode(filename)
    channels = channels or samples.shape[2]
    count = 1 if samples.shape[2] < 3 else 3
    if kind in _LINEAR_FORMATS:
        samples = samples.astype(np.float32)
        samples[:, :, :count] = samples[:, :, :count].clip(0) ** (1 / _GAMMA)
    colours, alpha = np.dsplit(_as_bytes(samples, kind, filename), [count])
    if channels < 3 and count == 3:
        colours = np.rint(colours @ _LUMA)[:, :, None]
    image = np.full((samples.shape[1], samples.shape[0], channels), 255, np.uint8)
    rows = image.swapaxes(0, 1)[::-1]
    rows[:, :, : 1 if channels < 3 else 3] = colours
    if channels in (2, 4) and alpha.size:
        rows[:, :, -1:] = alpha
    return image


def imresize(img: Any, w: int, h: int | None = None) -> NDArray[Any]:
    """The image at another size, by default square, from the nearest pixels."""
    array = pictures.as_array(img)
    h = w if h is None else h
    if array.ndim < 2 or min(w, h, *array.shape[:2]) < 1:
        raise ValueError(f"cannot resize an image of shape {array.shape} to {w} x {h}")
    nearest = np.ix_(np.arange(w) * array.shape[0] // w, np.arange(h) * array.shape[1] // h)
    resized: NDArray[Any] = array[nearest]
    return resized


def imshow(img: Any, title: str = "imshow") -> None:
    """Shows an image in a notebook, or in a window until it is closed or Escape is pressed."""
    array, _ = pictures.channels_of(img)
    with GUI(title, array.shape[:2]) as gui:
        while gui.running and not gui.get_event(GUI.ESCAPE):
            gui.set_image(array)
            gui.show()
            if not gui._screen.has_events:
                break
