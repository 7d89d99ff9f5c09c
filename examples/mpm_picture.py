"""Draws the particles of mpm.py as smooth bodies, and saves the pictures as an animation."""

import numpy as np
from PIL import Image

import taichi_lite as ti

SIZE = 512
SKY = (15, 21, 40)
# Water goes through these colours as it speeds up.
WATER_COLOURS = [(18, 84, 178), (30, 144, 226), (112, 212, 246), (240, 252, 255)]
SPEED_PER_COLOUR = 1.5
SOLID_COLOURS = [(255, 107, 107), (255, 205, 86), (104, 222, 160)]


@ti.func
def paint(under, over, amount):
    return under + ti.min(ti.max(amount, 0.0), 1.0) * (over - under)


def painter(simulation, margin):
    """A function that draws the simulation's current state, less a margin on every side."""
    position, velocity, body = simulation.position, simulation.velocity, simulation.body
    scale = SIZE / (1 - 2 * margin)
    spacing = simulation.spacing * scale
    radius = max(2, round(2.5 * spacing))
    # Each body's density, which is 1 at rest, and the water's density times its speed.
    density = ti.field(ti.f32, (1 + len(SOLID_COLOURS), SIZE, SIZE))
    motion = ti.field(ti.f32, (SIZE, SIZE))

    @ti.kernel
    def splat():
        for p in position:
            centre = ti.Vector([1 - margin - position[p].y, position[p].x - margin]) * scale
            for step in ti.grouped(ti.ndrange(2 * radius, 2 * radius)):
                pixel = ti.floor(centre, ti.i32) + step + 1 - radius
                falloff = 1 - (pixel - centre).norm_sqr() / radius**2
                if falloff > 0 and pixel.min() >= 0 and pixel.max() < SIZE:
                    weight = falloff**2 * (3 / np.pi * (spacing / radius) ** 2)
                    density[body[p], pixel.x, pixel.y] += weight
                    if body[p] == 0:
                        motion[pixel] += weight * velocity[p].norm()

    @ti.kernel
    def shade(picture: ti.types.ndarray()):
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
            for channel in ti.static(range(3)):
                picture[i, j, channel] = ti.cast(colour[channel] + 0.5, ti.u8)

    def draw():
        picture = np.empty((SIZE, SIZE, 3), np.uint8)
        density.fill(0)
        motion.fill(0)
        splat()
        shade(picture)
        return Image.fromarray(picture)

    return draw


def save_animation(pictures, path):
    # One palette for all the frames keeps their colours steady and the file small.
    sample = np.concatenate(pictures[:: max(1, len(pictures) // 12)])
    palette = Image.fromarray(sample).quantize(255, Image.Quantize.MEDIANCUT)
    frames = [picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures]
    path.parent.mkdir(parents=True, exist_ok=True)
    frames[0].save(path, save_all=True, append_images=frames[1:], duration=30, loop=0)
