"""Learns to throw a jelly at a target, by differentiating through an MPM simulation.

Each frame simulates one throw, runs it backward for the gradient of the miss with respect to the
launch velocity, and takes a step downhill. The particles of every step are kept. The grid is not:
the backward pass builds it again.
"""

import numpy as np

import taichi_lite as ti
from taichi_lite.examples._player import play
from taichi_lite.math import mat2, vec2, vec3

GRAVITY, STIFFNESS = 9.8, 40.0
WALL = 3  # cells
START, TARGET, WIDTH = (0.2, 0.45), (0.78, 0.42), 0.125
LEARNING_RATE = 1.5


@ti.data_oriented
class Simulation:
    resolution, frames = (512, 512), 40

    def __init__(self, cells: int = 48, duration: float = 0.55) -> None:
        self.cells, self.dt = cells, 0.03 / cells
        self.steps = round(duration / self.dt)
        across = (np.arange(2 * WIDTH * cells) + 0.5) / (2 * cells) - WIDTH / 2
        points = np.stack(np.meshgrid(across, across), -1).reshape(-1, 2) + START
        self.count = len(points)
        history = self.steps + 1, self.count
        self.position, self.velocity = (ti.field(vec2, history, needs_grad=True) for _ in range(2))
        self.affine, self.strain = (ti.field(mat2, history, needs_grad=True) for _ in range(2))
        self.deposit = ti.field(vec3, (cells, cells), needs_grad=True)  # momentum, then mass
        self.flow = ti.field(vec2, (cells, cells), needs_grad=True)
        self.launch = ti.field(vec2, (), needs_grad=True)
        self.loss = ti.field(float, (), needs_grad=True)
        self.points = ti.field(vec2, self.count)
        self.points.from_numpy(points)
        self.launch[None] = (0.1, -2.0)
        self.losses: list[float] = []

    @ti.kernel
    def release(self):
        for p in self.points:
            self.position[0, p] = self.points[p]
            self.velocity[0, p] = self.launch[None]
            self.strain[0, p] = ti.Matrix.identity(float, 2)

    @ti.func
    def stencil(self, point):
        """The first of the 3x3 nodes around a point, the offset from it, and the weights."""
        corner = ti.cast(point * self.cells - 0.5, int)
        offset = point * self.cells - corner
        low, high = 0.5 * (1.5 - offset) ** 2, 0.5 * (offset - 0.5) ** 2
        return corner, offset, ti.Matrix.rows([low, 1 - low - high, high])

    @ti.kernel
    def to_grid(self, t: int):
        for node in ti.grouped(self.deposit):
            self.deposit[node] = vec3(0)
        for p in self.points:
            corner, offset, weights = self.stencil(self.position[t, p])
            strain = self.strain[t, p] + self.dt * self.affine[t, p] @ self.strain[t, p]
            self.strain[t + 1, p] = strain
            rotation, volume = ti.polar_decompose(strain)[0], strain.determinant()
            stress = 2 * (strain - rotation) @ strain.transpose()
            stress += (volume - 1) * volume * ti.Matrix.identity(float, 2)
            spread = self.affine[t, p] / self.cells - 4 * self.cells * self.dt * STIFFNESS * stress
            for i, j in ti.static(ti.ndrange(3, 3)):
                share = vec3(self.velocity[t, p] + spread @ (vec2(i, j) - offset), 1)
                self.deposit[corner.x + i, corner.y + j] += weights[i, 0] * weights[j, 1] * share
        for node in ti.grouped(self.flow):
            flow = self.deposit[node].xy / (self.deposit[node].z + 1e-6) - vec2(
                0, GRAVITY * self.dt
            )
            outward = ((node <= WALL) & (flow < 0)) | ((node >= self.cells - WALL) & (flow > 0))
            self.flow[node] = ti.select(outward, 0, flow)

    @ti.kernel
    def to_particles(self, t: int):
        for p in self.points:
            corner, offset, weights = self.stencil(self.position[t, p])
            flow, gradient = vec2(0), mat2(0)
            for i, j in ti.static(ti.ndrange(3, 3)):
                share = weights[i, 0] * weights[j, 1] * self.flow[corner.x + i, corner.y + j]
                flow += share
                gradient += share.outer_product(vec2(i, j) - offset)
            self.velocity[t + 1, p] = flow
            self.affine[t + 1, p] = 4 * self.cells * gradient
            self.position[t + 1, p] = self.position[t, p] + self.dt * flow

    @ti.ad.grad_replaced
    def step(self, t):
        self.to_grid(t)
        self.to_particles(t)

    @ti.ad.grad_for(step)
    def step_back(self, t):
        self.to_grid(t)
        self.to_particles.grad(t)
        self.to_grid.grad(t)

    @ti.kernel
    def measure(self):
        centre = vec2(0)
        for p in self.points:
            centre += self.position[self.steps, p] / self.count
        self.loss[None] = (centre - vec2(TARGET)).norm_sqr()

    def throw(self) -> None:
        self.release()
        for t in range(self.steps):
            self.step(t)
        self.measure()

    def advance(self) -> None:
        with ti.ad.Tape(self.loss):
            self.throw()
        self.losses.append(self.loss[None])
        self.launch[None] -= LEARNING_RATE * self.launch.grad[None]

    def draw(self, gui: ti.GUI) -> None:
        gui.clear(0x101828)
        floor = WALL / self.cells
        gui.line((0, floor), (1, floor), 2, 0x475467)
        gui.circle(TARGET, 0x7A271A, 50)
        moments = self.position.to_numpy()[np.linspace(0, self.steps, 7).astype(int)]
        for number, points in enumerate(moments, 1):
            shade = ti.rgb_to_hex(np.array([0.35, 0.85, 1.0]) * (0.2 + 0.8 * number / len(moments)))
            gui.circles(points, radius=130 / self.cells, color=shade)
        # The loss so far, on a logarithmic scale from 1e-8 to 1.
        heights = 0.72 + 0.2 * np.clip(1 + np.log10(np.maximum(self.losses, 1e-8)) / 8, 0, 1)
        spacing = 0.84 / max(self.frames, len(heights))
        curve = np.column_stack([0.08 + spacing * np.arange(len(heights)), heights])
        gui.rect((0.06, 0.93), (0.94, 0.71), 1, 0x475467)
        gui.lines(curve[:-1], curve[1:], 1.5, 0xFDB022)
        gui.circle(curve[-1], 0xFDB022, 4)
        gui.text(f"throw {len(heights)}, loss {self.losses[-1]:.1e}", (0.06, 0.99), 20, 0xFDB022)


if __name__ == "__main__":
    play(Simulation)
