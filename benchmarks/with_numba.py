"""The workloads as a practised Numba user writes them: threads, fast math, private bins."""

import numpy as np
from numba import float32 as f32
from numba import get_num_threads, njit, prange

from workloads import Job, into

jit = njit(parallel=True, fastmath=True, error_model="numpy")
inline = njit(fastmath=True, error_model="numpy", inline="always")
THREADS = get_num_threads()


def triad(b, c):
    @jit
    def run(a, b, c):
        for i in prange(len(a)):
            a[i] = b[i] + f32(3) * c[i]

    return into(np.empty_like(b), run, b, c)


def negative_max(x):
    @jit
    def run(out, x):
        best = f32(-1000)
        for i in prange(len(x)):
            best = max(best, x[i])
        out[()] = best

    return into(np.empty((), np.float32), run, x)


def histogram_i64(index, value, bins):
    @jit
    def run(out, index, value):
        own = np.zeros((THREADS, len(out)), np.int64)
        for t in prange(THREADS):
            mine = own[t]
            for i in range(len(index) * t // THREADS, len(index) * (t + 1) // THREADS):
                mine[index[i]] += value[i]
        out[:] = own.sum(0)

    return into(np.empty(bins, np.int64), run, index, value)


def binned_max(index, value, bins):
    @jit
    def run(out, index, value):
        own = np.full((THREADS, len(out)), f32(-1e30))
        for t in prange(THREADS):
            mine = own[t]
            for i in range(len(index) * t // THREADS, len(index) * (t + 1) // THREADS):
                mine[index[i]] = max(mine[index[i]], value[i])
        for b in prange(len(out)):
            out[b] = own[:, b].max()

    return into(np.empty(bins, np.float32), run, index, value)


def stencil(u):
    @jit
    def run(out, u):
        n, m = u.shape
        for i in prange(n):
            if i == 0 or i == n - 1:
                for j in range(m):
                    out[i, j] = u[i, j]
            else:
                out[i, 0], out[i, m - 1] = u[i, 0], u[i, m - 1]
                for j in range(m - 2):
                    out[i, j + 1] = f32(0.25) * (
                        u[i - 1, j + 1] + u[i + 1, j + 1] + u[i, j] + u[i, j + 2]
                    )

    return into(np.empty_like(u), run, u)


def mandelbrot(side, limit):
    n = side

    @jit
    def run(count):
        for t in prange(THREADS):
            for i in range(t, n, THREADS):
                for j in range(n):
                    cx, cy = f32(i * (2.5 / n) - 2.0), f32(j * (2.5 / n) - 1.25)
                    x, y, k = f32(0), f32(0), 0
                    while k < limit and x * x + y * y < f32(4):
                        x, y = x * x - y * y + cx, f32(2) * x * y + cy
                        k += 1
                    count[i, j] = k

    return into(np.empty((n, n), np.int32), run)


def nbody(position):
    @jit
    def run(force, x, y, z):
        for i in prange(len(x)):
            fx, fy, fz = f32(0), f32(0), f32(0)
            for j in range(len(x)):
                dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
                r2 = dx * dx + dy * dy + dz * dz + f32(0.01)
                scale = f32(1) / (r2 * np.sqrt(r2))
                fx += dx * scale
                fy += dy * scale
                fz += dz * scale
            force[i, 0], force[i, 1], force[i, 2] = fx, fy, fz

    return into(np.empty_like(position), run, *position.T.copy())


def option_price(spot, strike, years):
    @inline
    def cdf(d):
        return f32(1) / (f32(1) + np.exp(f32(-1.702) * d))

    @jit
    def run(price, spot, strike, years):
        for i in prange(len(price)):
            spread = f32(0.3) * np.sqrt(years[i])
            d = (np.log(spot[i] / strike[i]) + f32(0.065) * years[i]) / spread
            price[i] = spot[i] * cdf(d) - strike[i] * np.exp(f32(-0.02) * years[i]) * cdf(
                d - spread
            )

    return into(np.empty_like(spot), run, spot, strike, years)


def raymarch(side):
    n = side

    @inline
    def distance(x, y, z):
        a, b, c = x - np.floor(x) - f32(0.5), y - np.floor(y) - f32(0.5), z - np.floor(z) - f32(0.5)
        return min(np.sqrt(a * a + b * b + c * c) - f32(0.2), y + f32(1))

    @jit
    def run(image):
        for i in prange(n):
            for j in range(n):
                x, y = f32(i / n - 0.5), f32(j / n - 0.5)
                z = f32(1) / np.sqrt(x * x + y * y + f32(1))
                depth = f32(0)
                for _ in range(64):
                    gap = distance(x * z * depth, y * z * depth, z * depth)
                    if gap < f32(1e-3) or depth > f32(10):
                        break
                    depth += gap
                image[i, j] = depth

    return into(np.empty((n, n), np.float32), run)


def particle_grid(position, velocity, side):
    n = side

    @njit(fastmath=True)
    def spline(coordinate):
        base = np.int32(coordinate * f32(n) - f32(0.5))
        f = coordinate * f32(n) - f32(base)
        a, b, c = f32(1.5) - f, f - f32(1), f - f32(0.5)
        return base, (f32(0.5) * a * a, f32(0.75) - b * b, f32(0.5) * c * c)

    @jit
    def run(out, position, velocity):
        own = np.zeros((THREADS, n, n, 3), np.float32)
        for t in prange(THREADS):
            for p in range(len(out) * t // THREADS, len(out) * (t + 1) // THREADS):
                i, wx = spline(position[p, 0])
                j, wy = spline(position[p, 1])
                vx, vy = velocity[p, 0], velocity[p, 1]
                for a in range(3):
                    for b in range(3):
                        w = wx[a] * wy[b]
                        own[t, i + a, j + b, 0] += w * vx
                        own[t, i + a, j + b, 1] += w * vy
                        own[t, i + a, j + b, 2] += w
        speed = np.zeros((n, n, 2), np.float32)
        for row in prange(n):
            for column in range(n):
                px, py, mass = f32(0), f32(0), f32(0)
                for k in range(THREADS):
                    px += own[k, row, column, 0]
                    py += own[k, row, column, 1]
                    mass += own[k, row, column, 2]
                if mass > 0:
                    speed[row, column, 0], speed[row, column, 1] = px / mass, py / mass
        for q in prange(len(out)):
            r, wr = spline(position[q, 0])
            s, ws = spline(position[q, 1])
            ux, uy = f32(0), f32(0)
            for a in range(3):
                for b in range(3):
                    ux += wr[a] * ws[b] * speed[r + a, s + b, 0]
                    uy += wr[a] * ws[b] * speed[r + a, s + b, 1]
            out[q, 0], out[q, 1] = ux, uy

    return into(np.empty_like(velocity), run, position, velocity)


def stencil_3d(u):
    @jit
    def run(out, u):
        n = len(u)
        for i in prange(n):
            for j in range(n):
                if i == 0 or i == n - 1 or j == 0 or j == n - 1:
                    out[i, j] = u[i, j]
                    continue
                row, target = u[i, j], out[i, j]
                a, b, c, d = u[i - 1, j], u[i + 1, j], u[i, j - 1], u[i, j + 1]
                target[0], target[n - 1] = row[0], row[n - 1]
                for k in range(n - 2):
                    around = row[k] + row[k + 2] + a[k + 1] + b[k + 1] + c[k + 1] + d[k + 1]
                    target[k + 1] = f32(0.4) * row[k + 1] + f32(0.1) * around

    return into(np.empty_like(u), run, u)


def sparse_product(starts, columns, entries, x):
    @jit
    def run(y, starts, columns, entries, x):
        for row in prange(len(y)):
            total = f32(0)
            for k in range(starts[row], starts[row + 1]):
                total += entries[k] * x[columns[k]]
            y[row] = total

    # Unsigned indices spare Numba its test for negative ones.
    return into(np.empty_like(x), run, starts.view("u4"), columns.view("u4"), entries, x)


def life(cells):
    @inline
    def survives(above, row, below, left, j, right):
        block = above[left] + above[j] + above[right] + row[left] + row[j] + row[right]
        block = np.int32(block + below[left] + below[j] + below[right])
        return (block == 3) | ((block == 4) & (row[j] == 1))

    @jit
    def run(out, cells):
        n = len(cells)
        for i in prange(n):
            above, row, below = cells[(i + n - 1) % n], cells[i], cells[(i + 1) % n]
            target = out[i]
            target[0] = survives(above, row, below, n - 1, 0, 1)
            target[n - 1] = survives(above, row, below, n - 2, n - 1, 0)
            for j in range(n - 2):
                target[j + 1] = survives(above, row, below, j, j + 1, j + 2)

    return into(np.empty_like(cells), run, cells)


def great_circle(latitude, longitude):
    @jit
    def run(angle, latitude, longitude):
        for i in prange(len(angle)):
            across = np.cos(0.9) * np.cos(latitude[i]) * np.sin(longitude[i] / 2) ** 2
            angle[i] = 2 * np.arcsin(np.sqrt(np.sin((latitude[i] - 0.9) / 2) ** 2 + across))

    return into(np.empty_like(latitude), run, latitude, longitude)


def launch(x):
    @njit
    def run(source, target, factor):
        for i in range(len(source)):
            target[i] = source[i] * factor

    out = np.empty_like(x)
    return Job(lambda: run(x, out, 2.0), lambda: out)
