"""A program that runs, and in which a type checker with its default rules finds nothing."""

from typing import Any, Literal

import numpy as np

import taichi_lite as ti
import taichi_lite.math as tm

ti.init(default_fp=ti.f32, debug=False, random_seed=1)
assert ti.cfg.random_seed == 1

grid = ti.field(ti.f32, shape=(4, 4), needs_grad=True)
loss = ti.field(float, shape=(), needs_grad=True)
points = ti.Vector.field(3, ti.f32, shape=4)
normals = tm.vec3.field(shape=4)
frames = ti.field(tm.mat3, shape=4)
blocks = ti.root.pointer(ti.i, 2)
sparse = ti.field(ti.i32)
blocks.dense(ti.i, 2).place(sparse)


@ti.dataclass
class Ball:
    centre: tm.vec3
    radius: ti.f32

    @ti.func
    def distance(self, point: tm.vec3) -> ti.f32:
        return gap(self, point)


@ti.func
def gap(ball: Ball, point: tm.vec3) -> ti.f32:
    return (point - ball.centre).norm() - ball.radius


@ti.func
def first(values: ti.types.NDArray) -> ti.f32:
    return values[0, 0]


balls = ti.field(Ball, shape=4)


@ti.kernel
def scale(values: ti.types.NDArray[ti.f32, Literal[2]], factor: ti.f32) -> ti.f32:
    peak = 0.0
    for i, j in values:
        values[i, j] *= factor
        ti.atomic_max(peak, values[i, j])
    return peak + first(values) + values.shape[0]


@ti.kernel
def count(values: ti.types.NDArray[Any, Literal[1]], into: ti.Template) -> ti.i32:
    total = 0
    for i in values:
        into[ti.atomic_add(total, 1)] = ti.floor(values[i], ti.i32)
    return total


@ti.kernel
def shade(light: tm.vec3) -> tm.vec3:
    for i, j in ti.ndrange(4, (0, 4)):
        grid[i, j] = ti.sqrt(ti.f32(i + j)) + ti.random()
    for cell in ti.grouped(grid):
        grid[cell] += cell.sum() & 1
    for i in ti.ndrange(4):
        balls[i] = Ball(centre=tm.vec3(i), radius=0.5)
        turn, stretch = ti.polar_decompose(ti.Matrix.identity(ti.f32, 3))
        frames[i] = turn @ stretch
        normals[i] = (2.0 * light.zyx - points[i]).normalized()
        for axis in ti.static(range(3)):
            points[i][axis] = balls[i].distance(light) + gap(balls[i], ti.Vector([0.0, 1.0, 0.0]))
    for i in blocks:
        ti.deactivate(sparse.parent(2), [i])
    return (1.0 - light / 2).normalized().cross(light)


@ti.kernel
def measure():
    for i, j in grid:
        loss[None] += grid[i, j] ** 2


@ti.data_oriented
class Counter:
    def __init__(self) -> None:
        self.total = ti.field(ti.i64, shape=())

    @ti.kernel
    def add(self, amount: ti.i64):
        self.total[None] += amount

    @staticmethod
    @ti.kernel
    def double(amount: ti.i32) -> ti.i32:
        return 2 * amount

    @classmethod
    @ti.kernel
    def triple(cls, amount: ti.i32) -> ti.i32:
        return 3 * amount


assert scale(np.ones((3, 2), np.float32), 2) == 7
assert scale(ti.ndarray(ti.f32, (1, 1)), factor=0.5) == 1
assert count(np.arange(3.0), sparse) == 3
assert (shade(ti.Vector([0.0, 0.0, 1.0])).xy == tm.vec2(2 / 3, -2 / 3)).any()
with ti.ad.Tape(loss):
    measure()
measure.grad()
counter = Counter()
counter.add(counter.double(2) + Counter.triple(1))
assert counter.total[None] == 7
assert balls.radius.to_numpy().sum() == 2
