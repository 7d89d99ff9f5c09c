"""A square of cloth falling over a ball, as a lattice of masses and damped springs."""

import numpy as np

import taichi_lite as ti
from taichi_lite.examples._player import play
from taichi_lite.math import ivec2, vec3

GRAVITY = 9.8
BALL_RADIUS = 0.3  # it is at the origin, and the cloth is 1 wide
WAVE_SPEED = 9.0
FRAME_TIME = 0.01
# Against stretching, shearing and bending.
SPRINGS = [(i, j) for i in range(-2, 3) for j in range(-2, 3) if 0 < abs(i) + abs(j) <= 2]
# The rows point right, up and at the viewer.
CAMERA = np.array([[0.866, 0, -0.5], [-0.211, 0.906, -0.366], [0.453, 0.423, 0.785]])
LIGHT = np.array([-0.48, 0.6, 0.64])


@ti.data_oriented
class Simulation:
    resolution, frames = (512, 512), 90

    def __init__(self, nodes: int = 64) -> None:
        self.nodes, self.spacing = nodes, 1 / (nodes - 1)
        self.dt = 0.3 * self.spacing / WAVE_SPEED
        self.position, self.velocity = (ti.field(vec3, (nodes, nodes)) for _ in range(2))
        self.acceleration = ti.field(vec3, (nodes, nodes))
        x, z = np.indices((nodes, nodes)) * self.spacing - 0.5
        self.position.from_numpy(np.dstack([x + 0.01, np.full_like(x, 0.42), z - 0.02]))

    @ti.kernel
    def step(self):
        for node in ti.grouped(self.position):
            pull = vec3(0)
            for offset in ti.static(SPRINGS):
                other = node + ivec2(offset)
                if other.min() >= 0 and other.max() < self.nodes:
                    span = self.position[other] - self.position[node]
                    along = span.normalized()
                    stretch = span.norm() / (self.spacing * np.hypot(*offset)) - 1
                    parting = (self.velocity[other] - self.velocity[node]).dot(along)
                    pull += along * (WAVE_SPEED * stretch + 0.1 * parting)
            self.acceleration[node] = pull * WAVE_SPEED / self.spacing - vec3(0, GRAVITY, 0)
        for node in ti.grouped(self.position):
            velocity = self.velocity[node] + self.dt * self.acceleration[node]
            if self.position[node].norm() < BALL_RADIUS:
                outward = self.position[node].normalized()
                impact = ti.max(-velocity.dot(outward), 0.0)
                velocity += impact * outward
                # Coulomb friction.
                velocity *= ti.max(1 - 0.6 * impact / (velocity.norm() + 1e-9), 0.0)
            self.velocity[node] = velocity
            self.position[node] += self.dt * velocity

    def advance(self) -> None:
        for _ in range(round(FRAME_TIME / self.dt)):
            self.step()

    def draw(self, gui: ti.GUI) -> None:
        # Four corners of every square, of the cloth and then of the ball, as the camera sees them.
        up, around = np.meshgrid(np.linspace(0, np.pi, 48), np.linspace(0, 2 * np.pi, 96))
        ball = np.dstack([np.sin(up) * np.cos(around), np.cos(up), np.sin(up) * np.sin(around)])
        sheets = [self.position.to_numpy() @ CAMERA.T, 0.96 * BALL_RADIUS * ball @ CAMERA.T]
        corners = [[s[:-1, :-1], s[1:, :-1], s[1:, 1:], s[:-1, 1:]] for s in sheets]
        a, b, c, d = np.concatenate([np.reshape(each, (4, -1, 3)) for each in corners], axis=1)
        stripes = (np.indices((self.nodes - 1,) * 2) * 9 // (self.nodes - 1) % 2).sum(axis=0)
        dyes = np.array([(0.98, 0.95, 0.9), (0.95, 0.55, 0.5), (0.85, 0.2, 0.22), (0.3, 0.6, 0.8)])
        dye = dyes[np.pad(stripes.ravel(), (0, len(a) - stripes.size), constant_values=3)]
        normal = np.cross(c - a, d - b)
        light = normal @ LIGHT * np.sign(normal[:, 2]) / np.linalg.norm(normal, axis=1)
        colour = ti.rgb_to_hex(dye.T * (0.3 + 0.7 * np.maximum(light, 0)))
        far_to_near = np.argsort((a + c)[:, 2])
        halves = np.stack([[a, b, c], [a, c, d]], axis=2)[:, far_to_near, :, :2]
        gui.clear(0x0F1528)
        first, second, third = 0.8 * halves + 0.5
        gui.triangles(first, second, third, colour[far_to_near].repeat(2))


if __name__ == "__main__":
    play(Simulation)
