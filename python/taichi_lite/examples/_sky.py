"""A sky for the 3-D examples."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from taichi_lite.examples._surfaces import Surface, revolve

RADIUS = 100.0


class Sky:
    """`bands` gives the colour at some elevations, in degrees. It glows in the direction `sun`."""

    def __init__(self, bands: Mapping[float, ArrayLike], sun: ArrayLike, glow: ArrayLike) -> None:
        self.bands, self.sun, self.glow = bands, np.array(sun), np.array(glow)

    def colour(self, points: np.ndarray) -> np.ndarray:
        """What is seen from the origin in the direction of each point."""
        directions = points / np.linalg.norm(points, axis=-1, keepdims=True)
        elevation = np.degrees(np.arcsin(directions[..., 1]))
        channels = np.transpose(list(self.bands.values()))
        bands = np.stack([np.interp(elevation, list(self.bands), c) for c in channels], axis=-1)
        from_sun = np.linalg.norm(directions - self.sun, axis=-1, keepdims=True)
        return np.asarray(bands + self.glow / (1 + (from_sun / 0.2) ** 2))

    def dome(self) -> Surface:
        """It faces outward, so only the ambient light reaches it."""
        steps = np.linspace(-1, 1, 81)
        elevation = np.pi / 4 * (steps + steps**5)  # finest at the horizon
        points = RADIUS * revolve(np.transpose([np.cos(elevation), np.sin(elevation)]), 96)
        return Surface(points, self.colour(points))
