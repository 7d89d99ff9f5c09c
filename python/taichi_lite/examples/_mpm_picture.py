"""Draws the particles of mpm.py as smooth bodies."""

from collections.abc import Callable
from typing import Any

import numpy as np

import taichi_lite as ti

SIZE = 512
SKY = (15, 21, 40)
# Water goes through these colours as it speeds up.
WATER_COLOURS = [(18, 84, 178), (30, 144, 226), (112, 212, 246), (240, 252, 255)]
SPEED_PER_COLOUR = 1.5
SOLID_COLOURS = [(255, 107, 107), (255, 205, 86), (104, 222, 160), (236, 236, 246)]


@ti.func
def paint(under, over, amount):
    return under + ti.min(ti.max(amount, 0.0), 1.0) * (over - under)


def painter(simulation: Any, margin: float) -> Callable[[], Any]:
    """A function that draws the simulation's current state, less a margin on every side."""
    position, velocity, body = simulation.position, simulation.velocity, simulation.body
    scale = SIZE / (1 - 2 * margin)
    spacing = simulation.spacing * scale
    radius = max(2, round(2.5 * spacing))
    # Each body's density, which is 1 at rest, and the water's density times its speed.
    density = ti.field(ti.f32, (1 + len(SOLID_COLOURS), SIZE, SIZE))
    motion = ti.field(ti.f32, (SIZE, SIZE))
    picture = ti.Vector.field(3, ti.f32, (SIZE, SIZE))

    @ti.kernel
    def splat():
        for p in position:
            centre = (position[p] - margin) * scale
            for step in ti.grouped(ti.ndrange(2 * radius, 2 * radius)):
                pixel = ti.floor(centre, ti.i32) + step + 1 - radius
                falloff = 1 - (pixel - centre).norm_sqr() / radius**2
                if falloff > 0 and pixel.min() >= 0 and pixel.max() < SIZE:
                    weight = falloff**2 * (3 / np.pi * (spacing / radius) ** 2)
                    density[body[p], pixel.x, pixel.y] += weight
                    if body[p] == 0:
                        motion[pixel] += weight * velocity[p].norm()

    @ti.kernel
    def shade():
        for i, j in motion:
            depth = density[0, i, j]
            # Thin water shows as spray, which also outlines the surface.
            speed = motion[i, j] / (depth + 1e-6) + 4 * ti.max(0.55 - depth, 0.0)
            water = ti.Vector(WATER_COLOURS[0], ti.f32)
            for k, next_colour in ti.static(enumerate(WATER_COLOURS[1:])):
                water = paint(water, ti.Vector(next_colour), speed / SPEED_PER_COLOUR - k)
            colour = paint(ti.Vector(SKY), water, 12 * depth - 0.8)
            for k, solid in ti.static(enumerate(SOLID_COLOURS)):
                colour = paint(colour, ti.Vector(solid), 5 * density[k + 1, i, j] - 1)
            picture[i, j] = colour / 255

    def draw() -> Any:
        density.fill(0)
        motion.fill(0)
        splat()
        shade()
        return picture

    return draw
