"""A type checker must report each line that is marked, and no other."""

import taichi_lite as ti


@ti.kernel
def step(values: ti.types.NDArray[ti.f32], dt: ti.f32, count: ti.i32) -> ti.f32:
    return values[count] * dt


@ti.func
def half(x: ti.f32) -> ti.f32:
    return x / 2


@ti.data_oriented
class Solver:
    @ti.kernel
    def advance(self, dt: float):
        half(dt, 2)  # mistake


array = ti.ndarray(ti.f32, 4)
step(array, 0.1, 2)
step(array, 0.1)  # mistake
step(array, "0.1", 2)  # mistake
step(array, 0.1, 2.5)  # mistake
step(array, dt=0.1, count=2, steps=3)  # mistake
step.grad(array)  # mistake
step(array, 0.1, 2).upper()  # mistake
Solver().advance()  # mistake, which mypy misses
ti.feild(ti.f32, 4)  # mistake
ti.Mesh()  # mistake
ti.math.normalise(ti.math.vec2(1))  # mistake
ti.types.vec(3, ti.f32)  # mistake
ti.tools.imsave(array, "a.png")  # mistake
ti.profiler.print_all()  # mistake
ti.ui.Windows("", 1)  # mistake
ti.ad.tape()  # mistake
ti.init(arch="cpu")  # mistake
ti.init(debugg=True)  # mistake
ti.init(random_seed="1")  # mistake
ti.field(ti.f32, shap=4)  # mistake
ti.field("f32", 4)  # mistake
ti.field(ti.f32, 4).tonumpy()  # mistake
ti.Vector.field(3)  # mistake
ti.types.ndarray(boundary="wrap")  # mistake
ti.sqrt()  # mistake
