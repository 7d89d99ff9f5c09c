"""Hot smoke rising in a closed box, by the stable fluids method on a staggered grid.

Each step carries the fields along the flow, adds buoyancy, and removes the divergence.
"""

import taichi_lite as ti
from taichi_lite.examples._player import play
from taichi_lite.math import clamp, ivec2, mix, vec2, vec3

BUOYANCY = 2.5e-4  # box heights per step squared
OVER_RELAXATION = 1.85
AXES = ivec2(1, 0), ivec2(0, 1)
SOURCES = [(0.36, (1.0, 0.4, 0.1)), (0.62, (0.1, 0.5, 1.0))]  # x and colour


@ti.data_oriented
class Simulation:
    resolution, frames = (512, 512), 170

    def __init__(self, cells: int = 256) -> None:
        self.cells = cells
        # In cells a step: x on the left face of a cell, and y on its bottom face.
        self.velocity, self.next_velocity = (ti.field(vec2, (cells, cells)) for _ in range(2))
        self.smoke, self.next_smoke = (ti.field(vec3, (cells, cells)) for _ in range(2))
        self.pressure, self.divergence = (ti.field(float, (cells, cells)) for _ in range(2))
        self.image = ti.field(vec3, self.resolution)

    @ti.func
    def sample(self, field, point):
        inside = clamp(point, 0.0, self.cells - 1.001)
        i, j = ti.cast(inside, int)
        x, y = inside - vec2(i, j)
        return mix(
            mix(field[i, j], field[i + 1, j], x), mix(field[i, j + 1], field[i + 1, j + 1], x), y
        )

    @ti.func
    def flow(self, point):
        return vec2([self.sample(self.velocity, point + 0.5 * AXES[k])[k] for k in range(2)])

    @ti.func
    def upstream(self, point):
        return point - self.flow(point - 0.5 * self.flow(point))

    @ti.kernel
    def transport(self):
        for cell in ti.grouped(self.smoke):
            smoke = 0.998 * self.sample(self.smoke, self.upstream(cell))
            for x, colour in ti.static(SOURCES):
                if (cell / self.cells - vec2(x, 0.07)).norm() < 0.035:
                    smoke = vec3(colour)
            self.next_smoke[cell] = smoke
            for k in ti.static(range(2)):
                origin = self.upstream(cell - 0.5 * AXES[k]) + 0.5 * AXES[k]
                lift = k * BUOYANCY * self.cells * smoke.max()
                speed = self.sample(self.velocity, origin)[k] + lift
                self.next_velocity[cell][k] = speed if cell[k] > 0 else 0.0
        for cell in ti.grouped(self.smoke):
            self.smoke[cell] = self.next_smoke[cell]
            self.velocity[cell] = self.next_velocity[cell]
            outflow = -self.next_velocity[cell].sum()
            for k in ti.static(range(2)):
                if cell[k] + 1 < self.cells:
                    outflow += self.next_velocity[cell + AXES[k]][k]
            self.divergence[cell] = outflow

    @ti.func
    def pressure_at(self, cell):
        return self.pressure[clamp(cell, 0, self.cells - 1)]

    @ti.kernel
    def relax(self):
        # Cells of one colour of a chessboard do not touch, so they can be updated together.
        for parity in ti.static(range(2)):
            for cell in ti.grouped(self.pressure):
                if cell.sum() % 2 == parity:
                    around = -self.divergence[cell]
                    for axis in ti.static(AXES):
                        around += self.pressure_at(cell + axis) + self.pressure_at(cell - axis)
                    self.pressure[cell] = mix(self.pressure[cell], around / 4, OVER_RELAXATION)

    @ti.kernel
    def project(self):
        for cell in ti.grouped(self.velocity):
            behind = vec2([self.pressure_at(cell - axis) for axis in AXES])
            self.velocity[cell] -= self.pressure[cell] - behind

    def advance(self, sweeps: int = 30) -> None:
        self.transport()
        for _ in range(sweeps):
            self.relax()
        self.project()

    @ti.kernel
    def shade(self):
        for pixel in ti.grouped(self.image):
            smoke = self.sample(self.smoke, (pixel + 0.5) * self.cells / self.resolution[0] - 0.5)
            self.image[pixel] = 1.04 - ti.exp(-3 * smoke)

    def draw(self, gui: ti.GUI) -> None:
        self.shade()
        gui.set_image(self.image)


if __name__ == "__main__":
    play(Simulation)
