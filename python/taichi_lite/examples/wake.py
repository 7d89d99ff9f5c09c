"""Vortices shed by a cylinder, by the lattice Boltzmann method with nine velocities.

Lengths are in cells and times in steps. The channel wraps around from top to bottom.
"""

import taichi_lite as ti
from taichi_lite.examples._player import play
from taichi_lite.math import clamp, ivec2, mix, vec2, vec3

INFLOW = 0.1
REYNOLDS = 130
# The opposite of direction k is direction 8 - k.
DIRECTIONS = [ivec2(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)]
WEIGHTS = [1 / 36, 1 / 9, 1 / 36, 1 / 9, 4 / 9, 1 / 9, 1 / 36, 1 / 9, 1 / 36]
Populations = ti.types.vector(9, float)


@ti.func
def equilibrium(density, flow):
    result = Populations(0)
    for k in ti.static(range(9)):
        along = 3 * flow.dot(DIRECTIONS[k])
        result[k] = WEIGHTS[k] * density * (1 + along + along**2 / 2 - 1.5 * flow.norm_sqr())
    return result


@ti.data_oriented
class Simulation:
    resolution, frames = (768, 256), 160

    def __init__(self, height: int = 128) -> None:
        self.width, self.height = shape = 3 * height, height
        self.radius = height / 14
        # The collision is unstable with much less viscosity than this.
        self.viscosity = max(INFLOW * 2 * self.radius / REYNOLDS, 0.012)
        self.populations = [ti.field(Populations, shape, layout=ti.Layout.SOA) for _ in range(2)]
        self.velocity = ti.field(vec2, shape)
        self.image = ti.field(vec3, self.resolution)
        # A sideways gust starts the shedding early.
        self.velocity.fill((INFLOW, 0.3 * INFLOW))
        self.start_from_velocity()

    @ti.kernel
    def start_from_velocity(self):
        for cell in ti.grouped(self.velocity):
            self.populations[0][cell] = equilibrium(1.0, self.velocity[cell])

    @ti.func
    def is_solid(self, point):
        return (point - vec2(0.45, 0.5) * self.height).norm_sqr() < self.radius**2

    @ti.kernel
    def step(self, old: ti.template(), new: ti.template()):
        for i, j in old:
            arrived, momentum = Populations(0), vec2(0)
            for k, direction in ti.static(enumerate(DIRECTIONS)):
                source = ivec2(i, j) - direction
                arrived[k] = old[clamp(source.x, 0, self.width - 1), source.y % self.height][k]
                if self.is_solid(source):
                    arrived[k] = old[i, j][8 - k]
                momentum += arrived[k] * direction
            density = arrived.sum()
            flow = momentum / density
            result = mix(arrived, equilibrium(density, flow), 1 / (3 * self.viscosity + 0.5))
            # Both ends hold the undisturbed stream.
            if i == 0 or i == self.width - 1 or self.is_solid(ivec2(i, j)):
                flow = vec2(INFLOW * (i == 0 or i == self.width - 1), 0)
                result = equilibrium(1.0, flow)
            new[i, j] = result
            self.velocity[i, j] = flow

    def advance(self, steps: int = 40) -> None:
        for _ in range(steps):
            self.step(*self.populations)
            self.populations.reverse()

    @ti.kernel
    def shade(self):
        for pixel in ti.grouped(self.image):
            point = (pixel + 0.5) * self.height / self.resolution[1] - 0.5
            i, j = clamp(ti.round(point, int), 1, ivec2(self.width, self.height) - 2)
            curl = self.velocity[i + 1, j].y - self.velocity[i - 1, j].y
            curl -= self.velocity[i, j + 1].x - self.velocity[i, j - 1].x
            tint = vec3(1, 0.45, 0.12) if curl > 0 else vec3(0.12, 0.55, 1)
            colour = vec3(1.06, 1.08, 1.15) - ti.exp(-ti.abs(curl) * self.radius / INFLOW * tint)
            self.image[pixel] = vec3(0.85) if self.is_solid(point) else colour

    def draw(self, gui: ti.GUI) -> None:
        self.shade()
        gui.set_image(self.image)


if __name__ == "__main__":
    play(Simulation)
