"""Pictures in Taichi's convention: indexed [x, y], with y running up from the bottom left."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from taichi_lite._base import extras


def as_array(values: Any, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """The contents of a field, an ndarray, a vector or anything that NumPy can read."""
    return np.asarray(values.to_numpy() if hasattr(values, "to_numpy") else values, dtype)


def channels_of(image: object) -> tuple[NDArray[Any], float]:
    """The picture with shape (width, height, channels), and the value that stands for white."""
    array = as_array(image)
    if array.ndim == 2:
        array = array[:, :, None]
    if array.ndim != 3 or not 1 <= array.shape[2] <= 4:
        raise ValueError(
            f"an image has shape (width, height) or (width, height, 1 to 4), not {array.shape}"
        )
    if array.dtype.kind not in "fu":
        raise ValueError(f"an image holds floats or unsigned integers, not {array.dtype}")
    return array, 1.0 if array.dtype.kind == "f" else float(np.iinfo(array.dtype).max)


def to_bytes(array: NDArray[Any], white: float) -> NDArray[np.uint8]:
    """Clips to the range from 0 to `white`. A NaN is black."""
    shares = np.divide(array, white, dtype=np.promote_types(array.dtype, np.float32))
    rounded: NDArray[np.uint8] = (np.clip(np.nan_to_num(shares), 0, 1) * 255 + 0.5).astype(np.uint8)
    return rounded


def to_rows(image: object) -> NDArray[np.uint8]:
    """Grey, RGB or RGBA bytes, row by row from the top, as files and screens hold them."""
    array, white = channels_of(image)
    if array.dtype != np.uint8:
        array = to_bytes(array, white)
    if array.shape[2] == 2:
        array = np.pad(array, ((0, 0), (0, 0), (0, 1)))
    rows = np.ascontiguousarray(array.swapaxes(0, 1)[::-1])
    return rows[:, :, 0] if rows.shape[2] == 1 else rows


def encode(rows: NDArray[np.uint8], suffix: str) -> bytes:
    """The contents of a file with this suffix, such as ".png"."""
    pillow = extras.require("PIL.Image", "saving an image")
    kind = pillow.registered_extensions().get(suffix.lower())
    if kind not in pillow.SAVE:
        raise ValueError(f"cannot save an image as {suffix!r}; use .png, .jpg or .bmp")
    picture = pillow.fromarray(rows)
    if kind == "JPEG" and picture.mode == "RGBA":
        picture = picture.convert("RGB")
    encoded = io.BytesIO()
    picture.save(encoded, kind, **({"quality": 95} if kind == "JPEG" else {}))
    return encoded.getvalue()


def save(rows: NDArray[np.uint8], filename: str | os.PathLike[str]) -> None:
    path = Path(filename)
    path.write_bytes(encode(rows, path.suffix))
