"""The workloads as a user writes them. The same text runs on every backend."""

import numpy as np

import taichi_lite as ti
from answers import Array
from workloads import Job


def field_of(array: Array, dtype=ti.f32):
    field = ti.field(dtype, shape=array.shape)
    field.from_numpy(array)
    return field


def vectors_of(array: Array, dtype=ti.f32):
    field = ti.Vector.field(array.shape[-1], dtype, shape=array.shape[:-1])
    field.from_numpy(array)
    return field


def triad(b: Array, c: Array) -> Job:
    a, b, c = ti.field(ti.f32, shape=b.shape), field_of(b), field_of(c)

    @ti.kernel
    def run():
        for i in a:
            a[i] = b[i] + 3.0 * c[i]

    return Job(run, a.to_numpy)


def negative_max(x: Array) -> Job:
    x = field_of(x)
    best = ti.field(ti.f32, shape=())

    @ti.kernel
    def run():
        best[None] = -1000.0
        for i in x:
            ti.atomic_max(best[None], x[i])

    return Job(run, lambda: best[None])


def histogram_i64(index: Array, value: Array, bins: int) -> Job:
    index, value = field_of(index, ti.i32), field_of(value, ti.i64)
    total = ti.field(ti.i64, shape=bins)

    @ti.kernel
    def run():
        for b in total:
            total[b] = 0
        for i in index:
            total[index[i]] += value[i]

    return Job(run, total.to_numpy)


def binned_max(index: Array, value: Array, bins: int) -> Job:
    index, value, best = field_of(index, ti.i32), field_of(value), ti.field(ti.f32, shape=bins)

    @ti.kernel
    def run():
        for b in best:
            best[b] = -1e30
        for i in index:
            ti.atomic_max(best[index[i]], value[i])

    return Job(run, best.to_numpy)


def stencil(u: Array) -> Job:
    n, m = u.shape
    u, out = field_of(u), ti.field(ti.f32, shape=(n, m))

    @ti.kernel
    def run():
        for i, j in u:
            if 0 < i < n - 1 and 0 < j < m - 1:
                out[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
            else:
                out[i, j] = u[i, j]

    return Job(run, out.to_numpy)


def mandelbrot(side: int, limit: int) -> Job:
    count = ti.field(ti.i32, shape=(side, side))

    @ti.kernel
    def run():
        for i, j in count:
            c = ti.Vector([i * (2.5 / side) - 2.0, j * (2.5 / side) - 1.25])
            z = ti.Vector([0.0, 0.0])
            k = 0
            while k < limit and z.norm_sqr() < 4.0:
                z = ti.Vector([z.x * z.x - z.y * z.y, 2.0 * z.x * z.y]) + c
                k += 1
            count[i, j] = k

    return Job(run, count.to_numpy)


def nbody(position: Array) -> Job:
    n = len(position)
    position, force = vectors_of(position), ti.Vector.field(3, ti.f32, shape=n)

    @ti.kernel
    def run():
        for i in position:
            total = ti.Vector([0.0, 0.0, 0.0])
            for j in range(n):
                d = position[j] - position[i]
                r2 = d.norm_sqr() + 0.01
                total += d * (1.0 / (r2 * ti.sqrt(r2)))
            force[i] = total

    return Job(run, force.to_numpy)


def option_price(spot: Array, strike: Array, years: Array) -> Job:
    price = ti.field(ti.f32, shape=spot.shape)
    spot, strike, years = field_of(spot), field_of(strike), field_of(years)

    @ti.func
    def cdf(d):
        return 1.0 / (1.0 + ti.exp(-1.702 * d))

    @ti.kernel
    def run():
        for i in price:
            spread = 0.3 * ti.sqrt(years[i])
            d = (ti.log(spot[i] / strike[i]) + 0.065 * years[i]) / spread
            price[i] = spot[i] * cdf(d) - strike[i] * ti.exp(-0.02 * years[i]) * cdf(d - spread)

    return Job(run, price.to_numpy)


def raymarch(side: int) -> Job:
    image = ti.field(ti.f32, shape=(side, side))

    @ti.func
    def distance(p):
        return ti.min((p - ti.floor(p) - 0.5).norm() - 0.2, p.y + 1.0)

    @ti.kernel
    def run():
        for i, j in image:
            ray = ti.Vector([i / side - 0.5, j / side - 0.5, 1.0]).normalized()
            depth = 0.0
            for _ in range(64):
                gap = distance(ray * depth)
                if gap < 1e-3 or depth > 10.0:
                    break
                depth += gap
            image[i, j] = depth

    return Job(run, image.to_numpy)


def particle_grid(position: Array, velocity: Array, side: int) -> Job:
    out = ti.Vector.field(2, ti.f32, shape=len(position))
    position, velocity = vectors_of(position), vectors_of(velocity)
    mass, speed = (
        ti.field(ti.f32, shape=(side, side)),
        ti.Vector.field(2, ti.f32, shape=(side, side)),
    )

    @ti.func
    def spline(f):
        return ti.Matrix.rows([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1.0) ** 2, 0.5 * (f - 0.5) ** 2])

    @ti.kernel
    def run():
        for node in ti.grouped(mass):
            mass[node] = 0.0
            speed[node] = ti.Vector.zero(ti.f32, 2)
        for p in position:
            base = ti.cast(position[p] * side - 0.5, ti.i32)
            w = spline(position[p] * side - base)
            for a, b in ti.static(ti.ndrange(3, 3)):
                mass[base.x + a, base.y + b] += w[a, 0] * w[b, 1]
                speed[base.x + a, base.y + b] += w[a, 0] * w[b, 1] * velocity[p]
        for node in ti.grouped(mass):
            if mass[node] > 0.0:
                speed[node] = speed[node] / mass[node]
        for p in position:
            base = ti.cast(position[p] * side - 0.5, ti.i32)
            w = spline(position[p] * side - base)
            total = ti.Vector.zero(ti.f32, 2)
            for a, b in ti.static(ti.ndrange(3, 3)):
                total += w[a, 0] * w[b, 1] * speed[base.x + a, base.y + b]
            out[p] = total

    return Job(run, out.to_numpy)


def stencil_3d(u: Array) -> Job:
    n = len(u)
    u, out = field_of(u), ti.field(ti.f32, shape=u.shape)

    @ti.kernel
    def run():
        for cell in ti.grouped(u):
            value = u[cell]
            if cell.min() > 0 and cell.max() < n - 1:
                value *= 0.4
                for axis in ti.static(range(3)):
                    step = ti.Vector.unit(3, axis, ti.i32)
                    value += 0.1 * (u[cell - step] + u[cell + step])
            out[cell] = value

    return Job(run, out.to_numpy)


def sparse_product(starts: Array, columns: Array, entries: Array, x: Array) -> Job:
    starts, columns = field_of(starts, ti.i32), field_of(columns, ti.i32)
    entries, x, y = field_of(entries), field_of(x), ti.field(ti.f32, shape=x.shape)

    @ti.kernel
    def run():
        for row in y:
            total = 0.0
            for k in range(starts[row], starts[row + 1]):
                total += entries[k] * x[columns[k]]
            y[row] = total

    return Job(run, y.to_numpy)


def life(cells: Array) -> Job:
    n = len(cells)
    cells, out = field_of(cells, ti.i32), ti.field(ti.i32, shape=(n, n))

    @ti.kernel
    def run():
        for i, j in cells:
            block = 0
            for a, b in ti.static(ti.ndrange((-1, 2), (-1, 2))):
                block += cells[(i + a) % n, (j + b) % n]
            out[i, j] = 1 if block == 3 or (block == 4 and cells[i, j] == 1) else 0

    return Job(run, out.to_numpy)


def great_circle(latitude: Array, longitude: Array) -> Job:
    angle = ti.field(ti.f64, shape=latitude.shape)
    latitude, longitude = field_of(latitude, ti.f64), field_of(longitude, ti.f64)

    @ti.kernel
    def run():
        for i in angle:
            start = ti.f64(0.9)
            across = ti.cos(start) * ti.cos(latitude[i]) * ti.sin(longitude[i] / 2) ** 2
            angle[i] = 2 * ti.asin(ti.sqrt(ti.sin((latitude[i] - start) / 2) ** 2 + across))

    return Job(run, angle.to_numpy)


def mpm_3d(position: Array, velocity: Array, strain: Array, side: int) -> Job:
    count = len(position)
    position, velocity = vectors_of(position), vectors_of(velocity)
    deformation, out = ti.Matrix.field(3, 3, ti.f32, count), ti.Vector.field(3, ti.f32, count)
    deformation.from_numpy(strain)
    mass, speed = ti.field(ti.f32, (side,) * 3), ti.Vector.field(3, ti.f32, (side,) * 3)

    @ti.kernel
    def run():
        for node in ti.grouped(mass):
            mass[node] = 0.0
            speed[node] = ti.Vector.zero(ti.f32, 3)
        for p in position:
            left, stretch, right = ti.svd(deformation[p])
            volume = stretch.determinant()
            stress = (deformation[p] - left @ right.transpose()) @ deformation[p].transpose()
            stress += volume * (volume - 1) * ti.Matrix.identity(ti.f32, 3)
            base = ti.cast(position[p] * side - 0.5, ti.i32)
            f = position[p] * side - base
            w = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1.0) ** 2, 0.5 * (f - 0.5) ** 2]
            for at in ti.static(ti.grouped(ti.ndrange(3, 3, 3))):
                weight = w[at[0]].x * w[at[1]].y * w[at[2]].z
                mass[base + at] += weight
                speed[base + at] += weight * (velocity[p] - stress @ (at - f))
        for node in ti.grouped(mass):
            if mass[node] > 0.0:
                speed[node] = speed[node] / mass[node]
        for p in position:
            base = ti.cast(position[p] * side - 0.5, ti.i32)
            f = position[p] * side - base
            w = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1.0) ** 2, 0.5 * (f - 0.5) ** 2]
            total = ti.Vector.zero(ti.f32, 3)
            for at in ti.static(ti.grouped(ti.ndrange(3, 3, 3))):
                total += w[at[0]].x * w[at[1]].y * w[at[2]].z * speed[base + at]
            out[p] = total

    return Job(run, out.to_numpy)


def unrolled(x: Array, taps: int) -> Job:
    x, out = field_of(x), ti.field(ti.f32, len(x) - taps)

    @ti.kernel
    def run():
        for i in out:
            total = 0.0
            for k in ti.static(range(taps)):
                if x[i + k] > 0.5:
                    total += x[i + k] / (1 + k)
            out[i] = total

    return Job(run, out.to_numpy)


def launch(x: Array) -> Job:
    out = np.empty_like(x)

    @ti.kernel
    def run(source: ti.types.ndarray(), target: ti.types.ndarray(), factor: ti.f32):
        for i in range(source.shape[0]):
            target[i] = source[i] * factor

    return Job(lambda: run(x, out, 2.0), lambda: out)
