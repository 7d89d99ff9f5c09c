"""A differentiable elastic MLS-MPM in 2-D, written once for taichi_lite and for Taichi."""

# A kernel's source is typed by the tracer, not by Python.
# mypy: ignore-errors

import numpy as np


def build(ti, side, cells, steps, in_place=False):
    """Gives `run()`, which does the steps and their backward pass, and `result()`.

    The state has an axis for time unless `in_place`, for which Taichi's gradient is wrong.
    """

    def at(t, *index):
        return index if in_place else (t, *index)

    count, dt, stiffness = side * side, 0.016 / cells, 100.0
    position, velocity = (
        ti.Vector.field(2, ti.f32, at(steps + 1, count), needs_grad=True) for _ in range(2)
    )
    affine, strain = (
        ti.Matrix.field(2, 2, ti.f32, at(steps + 1, count), needs_grad=True) for _ in range(2)
    )
    momentum, flow = (
        ti.Vector.field(2, ti.f32, at(steps, cells, cells), needs_grad=True) for _ in range(2)
    )
    mass = ti.field(ti.f32, at(steps, cells, cells), needs_grad=True)
    loss = ti.field(ti.f32, (), needs_grad=True)
    slopes = ti.Vector.field(2, ti.f32, count)

    @ti.kernel
    def start():
        for p in range(count):
            spot = (ti.Vector([p // side, p % side]) + 0.5) / side
            position[at(0, p)] = 0.15 + 0.7 * spot
            velocity[at(0, p)] = ti.Vector([ti.sin(6 * spot.y), ti.cos(5 * spot.x)])
            strain[at(0, p)] = ti.Matrix([[1.0, 0.0], [0.0, 1.0]])

    @ti.func
    def stencil(point):
        corner = ti.cast(point * cells - 0.5, ti.i32)
        offset = point * cells - corner
        low, high = 0.5 * (1.5 - offset) ** 2, 0.5 * (offset - 0.5) ** 2
        return corner, offset, ti.Matrix.rows([low, 0.75 - (offset - 1) ** 2, high])

    @ti.kernel
    def to_grid(t: ti.i32):
        for p in range(count):
            corner, offset, weights = stencil(position[at(t, p)])
            identity = ti.Matrix.identity(ti.f32, 2)
            deformed = (identity + dt * affine[at(t, p)]) @ strain[at(t, p)]
            strain[at(t + 1, p)] = deformed
            volume = deformed.determinant()
            rotation, _ = ti.polar_decompose(deformed)
            stress = (
                2 * (deformed - rotation) @ deformed.transpose() + (volume - 1) * volume * identity
            )
            spread = affine[at(t, p)] / cells - 4 * cells * dt * stiffness * stress
            for i, j in ti.static(ti.ndrange(3, 3)):
                weight = weights[i, 0] * weights[j, 1]
                share = velocity[at(t, p)] + spread @ (ti.Vector([i, j]) - offset)
                momentum[at(t, corner.x + i, corner.y + j)] += weight * share
                mass[at(t, corner.x + i, corner.y + j)] += weight

    @ti.kernel
    def on_grid(t: ti.i32):
        for i, j in ti.ndrange(cells, cells):
            v = momentum[at(t, i, j)] / (mass[at(t, i, j)] + 1e-6) - ti.Vector([0, 9.8 * dt])
            if (i < 3 and v.x < 0) or (i > cells - 3 and v.x > 0):
                v.x = 0
            if (j < 3 and v.y < 0) or (j > cells - 3 and v.y > 0):
                v.y = 0
            flow[at(t, i, j)] = v

    @ti.kernel
    def to_particles(t: ti.i32):
        for p in range(count):
            corner, offset, weights = stencil(position[at(t, p)])
            v, gradient = ti.Vector.zero(ti.f32, 2), ti.Matrix.zero(ti.f32, 2, 2)
            for i, j in ti.static(ti.ndrange(3, 3)):
                share = weights[i, 0] * weights[j, 1] * flow[at(t, corner.x + i, corner.y + j)]
                v += share
                gradient += share.outer_product(ti.Vector([i, j]) - offset)
            velocity[at(t + 1, p)] = v
            affine[at(t + 1, p)] = 4 * cells * gradient
            position[at(t + 1, p)] = position[at(t, p)] + dt * v

    @ti.kernel
    def measure():
        for p in range(count):
            loss[None] += (velocity[at(steps, p)].norm_sqr() + position[at(steps, p)].x) / count

    @ti.kernel
    def copy_slopes():
        for p in range(count):
            slopes[p] = velocity.grad[at(0, p)]

    def clear_grid():
        momentum.fill(0)
        mass.fill(0)

    def run():
        if in_place:
            affine.fill(0)
            start()
        else:
            clear_grid()
        with ti.ad.Tape(loss):
            for t in range(steps):
                if in_place:
                    clear_grid()
                to_grid(t)
                on_grid(t)
                to_particles(t)
            measure()
        ti.sync()

    def result():
        """The gradient of the loss with respect to the first velocities."""
        copy_slopes()
        return slopes.to_numpy().astype(np.float64)

    start()
    return run, result
