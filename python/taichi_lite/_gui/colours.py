"""Colours as 0xRRGGBB, and as red, green and blue from 0 to 1."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite._gui.pictures import as_array

# Evenly spaced stops from dark blue through purple and orange to yellow.
_RAMP = np.array([0x0D0887, 0x6A00A8, 0xB12A90, 0xE16462, 0xFCA636, 0xF0F921])


def rgb_to_hex(c: Any) -> Any:
    """0xRRGGBB from three numbers in [0, 1], or an array of such colours from three arrays."""
    red, green, blue = (np.clip(as_array(c[k]) * 255, 0, 255).astype(np.int32) for k in range(3))
    packed = red << 16 | green << 8 | blue
    return packed if packed.ndim else int(packed)


def hex_to_rgb(color: Any) -> tuple[Any, Any, Any]:
    """Red, green and blue in [0, 1] from 0xRRGGBB."""
    return (color >> 16 & 255) / 255, (color >> 8 & 255) / 255, (color & 255) / 255


def heat_map(values: NDArray[Any]) -> NDArray[Any]:
    """A colour for each value in [0, 1], on a new last axis."""
    stops = np.linspace(0, 1, len(_RAMP))
    return np.stack([np.interp(values, stops, channel) for channel in hex_to_rgb(_RAMP)], axis=-1)
