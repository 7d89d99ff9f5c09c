"""Decodes image files. Pillow reads the everyday ones, and OpenImageIO those that Pillow cannot."""

from __future__ import annotations

import os
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from taichi_lite._base import extras

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
# Tags of TIFF, which EXIF shares.
_BITS_PER_SAMPLE, _ORIENTATION, _SAMPLE_FORMAT = 258, 274, 339


class UnreadableImageError(OSError, ValueError):
    """The file is damaged, or holds what no decoder supports."""


class Decoded(NamedTuple):
    """`samples` has the file's own type, and rows from the top of 1 to 4 channels, alpha last."""

    samples: NDArray[Any]
    kind: str  # the format, in lower case, such as "png"


def _upright(samples: NDArray[Any], orientation: Any) -> NDArray[Any]:
    """Undoes one of EXIF's eight orientations. Any other value leaves the rows as they are."""
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    return samples[::-1] if orientation in (3, 4, 7, 8) else samples


def _pillow_misreads(picture: Any, layout: str) -> bool:
    """`layout` is Pillow's name for how the file packs a pixel."""
    if picture.format == "PNG":
        # It compares a transparent colour with samples that it has already scaled to 8 bits.
        has_key = "transparency" in picture.info and layout in ("L;2", "L;4", "I;16B", "RGB;16B")
        return has_key or layout == "LA;16B"
    if picture.format == "TIFF":
        is_unsigned = set(picture.tag_v2.get(_SAMPLE_FORMAT, [1])) == {1}
        return not is_unsigned or max(picture.tag_v2.get(_BITS_PER_SAMPLE, [1])) > 8
    return picture.format == "BMP" and layout == "BGRX"  # the fourth byte may be alpha


def _mode(picture: Any, layout: str) -> str:
    """With as many channels as Taichi gives."""
    if picture.format in ("GIF", "PSD"):
        return "RGBA"
    if picture.format == "TGA" and layout.startswith("BGRA;15"):
        return "RGB"  # writers disagree on what the sixteenth bit means
    is_grey = picture.mode in ("1", "L", "LA") and picture.format != "BMP"
    return _MODES[(1 if is_grey else 3) + picture.has_transparency_data]


def _without_white_matte(samples: NDArray[Any]) -> NDArray[Any]:
    """Photoshop blends the colours of translucent pixels with white."""
    colours, alpha = samples[:, :, :3], samples[:, :, 3:]
    pure = 255 - (255 - colours) * (255 / np.where(alpha, alpha, 255))
    return np.dstack([pure.clip(0, 255).astype(np.uint8), alpha])


def _with_pillow(file: BinaryIO) -> Decoded | None:
    """None for a file that is beyond it."""
    pillow = extras.require("PIL.Image", "reading an image")
    # OpenImageIO prints to stderr about a damaged PNG, so it is given none.
    is_png = file.read(4) == b"\x89PNG"
    try:
        picture = pillow.open(file)
    except (ValueError, pillow.DecompressionBombError):  # its limits on metadata and pixels
        return None
    except OSError:
        if is_png:
            raise OSError("the PNG's header is damaged") from None
        return None
    arguments = picture.tile[0][3] if picture.tile else ""
    layout = str(arguments[0] if isinstance(arguments, tuple) else arguments)
    if _pillow_misreads(picture, layout):
        picture.verify()
        return None
    if picture.mode.startswith(("I", "F")):
        samples = np.asarray(picture)
        if picture.mode == "I" and picture.format in ("PNG", "PPM"):
            samples = samples.astype(np.uint16)  # as they are in the file
    else:
        samples = np.asarray(picture.convert(_mode(picture, layout)))
    if picture.format == "PSD":
        samples = _without_white_matte(samples)
    return Decoded(_upright(np.atleast_3d(samples), _orientation(picture)), picture.format.lower())


def _orientation(picture: Any) -> Any:
    """Of a picture that is loaded, since Pillow turns a TIFF itself and then drops the tag."""
    try:
        return picture.getexif().get(_ORIENTATION)
    except SyntaxError:  # damaged metadata takes nothing from the pixels
        return None


def _with_openimageio(file: BinaryIO) -> Decoded:
    library = extras.require("OpenImageIO", f"reading {file.name}")
    options = library.ImageSpec()
    options.attribute("oiio:UnassociatedAlpha", 1)
    # It opens only names that are valid UTF-8, which this one is.
    reader = library.ImageInput.open(f"/dev/fd/{file.fileno()}", options)
    if reader is None:
        library.geterror()  # or it prints the message at exit
        raise OSError("it is damaged, or has an unknown format or samples such as 64-bit integers")
    try:
        kind, facts, samples = reader.format_name(), reader.spec(), reader.read_image("unknown")
        problem = reader.geterror()
        if samples is None:
            raise OSError(problem)
        orientation = facts.getattribute("Orientation")
        white_is_zero = facts.getattribute("tiff:PhotometricInterpretation") == 0
    finally:
        reader.close()
    if samples.ndim != 3 or samples.shape[2] not in _MODES:
        raise OSError(f"it has the shape {samples.shape}, but an image has 1 to 4 channels")
    if kind == "tiff" and samples.dtype == np.float64:
        # OpenImageIO 3.2 gives uninitialised memory for those that are tiled or one row high.
        raise OSError("a TIFF of float64 is not supported; save it as float32")
    if white_is_zero and samples.itemsize > 1:  # it inverts only bytes
        greys = samples[:, :, 0]
        greys[...] = 1 - greys if samples.dtype.kind == "f" else ~greys
    if kind == "psd" and samples.shape[2] < 4:
        shape = (*samples.shape[:2], 3)
        opaque = np.full(shape[:2], np.iinfo(samples.dtype).max, samples.dtype)
        samples = np.dstack([np.broadcast_to(samples, shape), opaque])
    if kind == "bmp" and samples.shape[2] == 4 and not samples[:, :, 3].any():
        samples[:, :, 3] = 255  # the fourth byte is only padding
    return Decoded(_upright(samples, orientation), kind)


def decode(filename: str | os.PathLike[str]) -> Decoded:
    """The first picture in a file, whatever its suffix, and the right way up."""
    with open(filename, "rb") as file:
        try:
            return _with_pillow(file) or _with_openimageio(file)
        except (OSError, SyntaxError, ValueError) as error:
            raise UnreadableImageError(f"cannot read {file.name} as an image: {error}") from error
