"""Matte, metal and glass balls under an evening sky. Each frame adds paths to every pixel."""

from collections.abc import Sequence
from typing import Any

import taichi_lite as ti
from taichi_lite.examples._player import play
from taichi_lite.math import mix, pi, reflect, refract, vec2, vec3

MATTE, METAL, GLASS = range(3)
GLASS_INDEX = 1.5
BOUNCES = 10
FAR = 1e9
EYE, SUN = vec3(0, 0.9, 4), vec3(-0.6, 0.64, 0.48)
Ball = ti.types.struct(centre=vec3, radius=float, colour=vec3, material=int)
SCENE = [
    ((0, -100, 0), 100, (0.6, 0.58, 0.55), MATTE),
    ((-0.85, 0.5, -0.5), 0.5, (0.85, 0.2, 0.15), MATTE),
    ((0.55, 0.7, -0.9), 0.7, (0.95, 0.8, 0.5), METAL),
    ((-0.2, 0.36, 0.9), 0.36, (1, 1, 1), GLASS),
    ((0.7, 0.22, 1.0), 0.22, (0.15, 0.45, 0.8), MATTE),
]


@ti.func
def scatter(direction, outward, material):
    is_entering = direction.dot(outward) < 0
    normal = outward if is_entering else -outward
    result = reflect(direction, normal)
    if material == MATTE:
        # The normal plus a uniform point of the unit sphere is distributed as Lambert's cosine.
        height, angle = 2 * ti.random() - 1, 2 * pi * ti.random()
        result = normal + vec3(ti.sqrt(1 - height**2) * vec2(ti.cos(angle), ti.sin(angle)), height)
    elif material == GLASS:
        bent = refract(direction, normal, 1 / GLASS_INDEX if is_entering else GLASS_INDEX)
        cosine = ti.abs(normal.dot(direction if is_entering else bent))
        # Schlick's reflectance. It is 1 in total reflection, where `bent` is zero.
        if ti.random() >= mix(0.04, 1.0, (1 - cosine) ** 5):
            result = bent
    return result.normalized(1e-12)


@ti.data_oriented
class Simulation:
    frames = 64

    def __init__(self, pixels: int = 512, scene: Sequence[Any] = SCENE) -> None:
        self.resolution = pixels, pixels
        self.balls = Ball.field(shape=len(scene))
        for index, ball in enumerate(scene):
            self.balls[index] = Ball(*ball)
        self.light = ti.field(vec3, self.resolution)
        self.paths = 0

    @ti.func
    def sky(self, direction):
        haze = mix(vec3(0.9, 0.7, 0.55), vec3(0.15, 0.3, 0.6), ti.sqrt(ti.abs(direction.y)))
        return haze + vec3(7, 6, 4.5) * (direction.dot(SUN) > 0.95)

    @ti.func
    def first_hit(self, origin, direction):
        nearest, found = FAR, 0
        for index in range(self.balls.shape[0]):
            offset = self.balls[index].centre - origin
            middle = offset.dot(direction)
            spread = self.balls[index].radius ** 2 - (offset - middle * direction).norm_sqr()
            half = ti.sqrt(ti.max(spread, 0.0))
            distance = middle - half if middle - half > 2e-3 else middle + half
            if spread > 0 and 2e-3 < distance < nearest:
                nearest, found = distance, index
        return nearest, self.balls[found]

    @ti.kernel
    def trace(self):
        for pixel in ti.grouped(self.light):
            aim = (pixel + vec2(ti.random(), ti.random())) / self.resolution[0] - vec2(0.5, 0.63)
            origin, direction, carried = EYE, vec3(aim, -1.4).normalized(), vec3(1)
            for _ in range(BOUNCES):
                distance, ball = self.first_hit(origin, direction)
                if distance == FAR:
                    self.light[pixel] += carried * self.sky(direction)
                    break
                origin += distance * direction
                direction = scatter(direction, (origin - ball.centre).normalized(), ball.material)
                carried *= ball.colour

    def advance(self) -> None:
        for _ in range(4):
            self.trace()
            self.paths += 1

    def draw(self, gui: ti.GUI) -> None:
        gui.set_image((self.light.to_numpy() / self.paths) ** (1 / 2.2))


if __name__ == "__main__":
    play(Simulation)
