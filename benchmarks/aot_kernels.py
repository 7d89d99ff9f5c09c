"""The kernels that aot_versus_jit.py times."""

# A kernel's source is typed by the tracer, not by Python.
# mypy: ignore-errors

import taichi_lite as ti

Floats = ti.types.ndarray(ti.f32, 1)


@ti.kernel
def saxpy(x: Floats, out: Floats):
    for i in x:
        out[i] = 2.5 * x[i] + 1


@ti.kernel
def damped_wave(x: Floats, out: Floats):
    for i in x:
        out[i] = ti.exp(-x[i]) * ti.sin(20 * x[i])


@ti.kernel
def binned_max(x: Floats, out: Floats):
    for i in x:
        ti.atomic_max(out[i * 7 % out.shape[0]], x[i])
