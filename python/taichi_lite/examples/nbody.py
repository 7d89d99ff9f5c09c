"""Two disc galaxies in a close pass. Every body pulls on every other, and leapfrog moves them."""

import numpy as np

import taichi_lite as ti
from taichi_lite.examples._player import play
from taichi_lite.math import mix, vec2, vec3

SOFTENING = 0.04  # the gravitational constant is 1, and each galaxy's mass is about 1
DT = 0.004
VIEW = 3.2


@ti.data_oriented
class Simulation:
    resolution, frames = (512, 512), 150

    def __init__(self, bodies: int = 4096) -> None:
        self.position, self.velocity = (ti.field(vec2, bodies) for _ in range(2))
        self.mass = ti.field(float, bodies)
        self.image = ti.field(vec3, self.resolution)
        # Bodies alternate between the galaxies, and the first two are their cores.
        random = np.random.default_rng(0)
        is_star, side = np.arange(bodies) > 1, (-1) ** np.arange(bodies)
        radius = random.uniform(0.05, 0.42, bodies)
        outward = is_star * np.exp(2j * np.pi * random.random(bodies))
        speed = radius * (radius**2 + SOFTENING**2) ** -0.75
        position = side * (1.0 + 0.2j) + radius * outward
        velocity = side * (-0.4 + 0.34j) + 1j * speed * outward
        self.position.from_numpy(np.column_stack([position.real, position.imag]))
        self.velocity.from_numpy(np.column_stack([velocity.real, velocity.imag]))
        self.mass.from_numpy(np.where(is_star, 0.06 / bodies, 1))

    @ti.kernel
    def step(self):
        for i in self.position:
            self.position[i] += 0.5 * DT * self.velocity[i]
        for i in self.position:
            here, pull = self.position[i], vec2(0)
            for j in range(self.mass.shape[0]):
                span = self.position[j] - here
                pull += self.mass[j] * ti.rsqrt(span.norm_sqr() + SOFTENING**2) ** 3 * span
            self.velocity[i] += DT * pull
        for i in self.position:
            self.position[i] += 0.5 * DT * self.velocity[i]

    def advance(self) -> None:
        for _ in range(4):
            self.step()

    @ti.kernel
    def shine(self):
        for pixel in ti.grouped(self.image):
            self.image[pixel] = vec3(0.02, 0.03, 0.07)
        for i in self.position:
            centre = (self.position[i] / VIEW + 0.5) * self.resolution[0]
            colour = mix(vec3(1, 0.55, 0.25), vec3(0.3, 0.55, 1), i % 2)
            for offset in ti.grouped(ti.ndrange((-4, 6), (-4, 6))):
                pixel = ti.floor(centre, int) + offset
                if pixel.min() >= 0 and pixel.max() < self.resolution[0]:
                    glow = 0.5 / (1 + (pixel - centre).norm_sqr()) ** 1.5
                    self.image[pixel] += glow * colour

    def draw(self, gui: ti.GUI) -> None:
        self.shine()
        gui.set_image(self.image)


if __name__ == "__main__":
    play(Simulation)
