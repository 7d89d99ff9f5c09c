"""Silk banners in a gusty wind, as lattices of springs, drawn as meshes with `ti.ui`.

The air pushes on each node along the cloth's normal, and drags it a little along the cloth.
`ti.ui` has no shadows or highlights, so kernels put both into the colours of the vertices.
"""

import numpy as np

import taichi_lite as ti
from taichi_lite.examples import _desert as desert
from taichi_lite.examples._desert import POLE_HEIGHT
from taichi_lite.examples._player import play
from taichi_lite.examples._surfaces import Surface
from taichi_lite.math import mix, smoothstep, vec2, vec3

GRAVITY = 9.8
LENGTH, WIDTH = 4.8, 0.85
TAPER = 0.65  # the share of its width that a banner loses towards the tail
WAVE_SPEED = 55.0  # of a stretch along a thread
PRESSURE, FRICTION = 7.0, 0.1  # the acceleration in a wind of 1, across the cloth and along it
FRAME_TIME = 1 / 40
# The offset to a neighbour, and how stiff the spring to it is. Silk shears and bends easily.
SPRINGS = [(1, 0, 1.0), (0, 1, 1.0), (1, 1, 0.03), (1, -1, 0.03), (2, 0, 0.02), (0, 2, 0.02)]
# Where each pole stands, and the colours of its banner at the pole and at the tail.
BANNERS = [
    ((-2.1, -0.1), (0.62, 0.0, 0.1), (0.95, 0.1, 0.12)),
    ((-2.2, -2.9), (0.95, 0.4, 0.0), (1.0, 0.72, 0.08)),
    ((-1.2, -6.0), (0.0, 0.36, 0.42), (0.1, 0.75, 0.62)),
    ((1.2, -9.8), (0.5, 0.02, 0.42), (0.95, 0.2, 0.5)),
    ((4.9, -14.5), (0.85, 0.78, 0.7), (0.95, 0.92, 0.85)),
    ((8.8, -20.0), (0.9, 0.2, 0.02), (1.0, 0.45, 0.1)),
]
GOLD = (1.0, 0.72, 0.25)

SUN = vec3(desert.SUN).normalized()
BRIGHT_SKY = vec3(0.75, 0.35, 0.56)  # the direction that the silk's highlights come from
# The rows lie across the sun's rays, and point at it.
ACROSS = SUN.cross(vec3(0, 1, 0)).normalized()
SUN_VIEW = ti.Matrix.rows([ACROSS, ACROSS.cross(SUN), SUN])
SHADOW_SPAN = 44.0  # the width of the shadow map


@ti.data_oriented
class Simulation:
    resolution, frames = (768, 576), 160

    def __init__(self, cells: int = 160, banners=BANNERS) -> None:
        """`cells` is how many lie along a banner."""
        self.spacing = LENGTH / cells
        self.dt = FRAME_TIME / np.ceil(FRAME_TIME * WAVE_SPEED / (0.45 * self.spacing))
        self.time, self.wind_speed, self.gustiness = 0.0, 7.0, 1.0
        self.shape = (len(banners), cells + 1, round(WIDTH / self.spacing) + 1)
        self.position, self.velocity = ti.field(vec3, self.shape), ti.field(vec3, self.shape)
        self.acceleration, self.wind = ti.field(vec3, self.shape), ti.field(vec3, self.shape)
        self.is_free = ti.field(ti.i32, self.shape)  # the rest are tied to a pole

        places, near_dye, far_dye = (np.array(column) for column in zip(*banners, strict=True))
        feet = np.insert(places, 1, desert.ground(*places.T), axis=1)
        _, along, up = np.indices(self.shape)[..., None]
        width = WIDTH * (1 - TAPER * (along / cells) ** 1.5)
        height = POLE_HEIGHT - WIDTH / 2 + width * (up / up.max() - 0.5)
        points = feet[:, None, None] + self.spacing * along * (1, 0, 0) + height * (0, 1, 0)
        self.position.from_numpy(points)
        self.pattern = ti.field(vec2, self.shape[1:])  # where the nodes lie when it is flat
        self.pattern.from_numpy(points[0, :, :, :2] - feet[0, :2])
        self.is_free.from_numpy((along[..., 0] > 0).astype(np.int32))

        dye = near_dye[:, None, None] + along / cells * (far_dye - near_dye)[:, None, None]
        from_edge = np.minimum(np.minimum(up, up.max() - up), cells - along) * self.spacing
        self.silk = Surface(points, np.where(from_edge < 0.05, GOLD, dye))
        self.set_scene(feet)

    def set_scene(self, feet: np.ndarray) -> None:
        self.sky, self.dunes, self.pole = desert.SKY.dome(), desert.dunes(), desert.pole()
        transforms = np.tile(np.eye(4), (len(feet), 1, 1))
        transforms[:, :3, 3] = feet
        self.poles = ti.Matrix.field(4, 4, ti.f32, len(feet))
        self.poles.from_numpy(transforms)
        # Nodes cast the shadows, which would have holes if texels were any smaller.
        self.texel = 1.1 * max(self.spacing, 0.03)
        # How near the sun the first thing is on each of its rays.
        self.shadow_map = ti.field(ti.f32, (int(SHADOW_SPAN / self.texel) + 4,) * 2)
        self.camera = ti.ui.Camera()
        self.camera.position(*desert.EYE)
        self.camera.lookat(0, 1.65, 0)
        self.camera.fov(44)

    @ti.kernel
    def blow(self, time: float, speed: float, gustiness: float):
        """The gusts are waves of shear, which drift with the wind and have no divergence."""
        for node in ti.grouped(self.wind):
            place = self.position[node] - vec3(0.8 * speed * time, 0, 0)
            gust = vec3(0)
            for k in ti.static(range(7)):
                heading = vec3(1, 0.9 * ti.sin(2.4 * k + 1), 0.7 * ti.cos(3.7 * k)).normalized()
                push = heading.cross(vec3(0, ti.cos(0.9 * k + 2), ti.sin(0.9 * k + 2)))
                gust += 0.27 * 0.88**k * push * ti.sin(1.5 * 1.35**k * heading.dot(place) + k * k)
            self.wind[node] = speed * (vec3(1, 0.12, 0) + gustiness * gust)

    @ti.func
    def normal(self, b, i, j):
        last_i, last_j = self.shape[1] - 1, self.shape[2] - 1
        along = self.position[b, ti.min(i + 1, last_i), j] - self.position[b, ti.max(i - 1, 0), j]
        up = self.position[b, i, ti.min(j + 1, last_j)] - self.position[b, i, ti.max(j - 1, 0)]
        return along.cross(up).normalized(1e-12)

    @ti.kernel
    def step(self):
        for b, i, j in self.position:
            here, velocity = self.position[b, i, j], self.velocity[b, i, j]
            pull = vec3(0)
            for di, dj, stiffness in ti.static(SPRINGS):
                for sign in ti.static((-1, 1)):
                    u, v = i + sign * di, j + sign * dj
                    if 0 <= u < self.shape[1] and 0 <= v < self.shape[2]:
                        span = self.position[b, u, v] - here
                        length = span.norm(1e-12)
                        rest = (self.pattern[u, v] - self.pattern[i, j]).norm()
                        stretch = (length - rest) / self.spacing
                        parting = (self.velocity[b, u, v] - velocity).dot(span) / length
                        pull += stiffness * (WAVE_SPEED * stretch + 0.2 * parting) / length * span
            air, normal = self.wind[b, i, j] - velocity, self.normal(b, i, j)
            push = air.norm() * (PRESSURE * air.dot(normal) * normal + FRICTION * air)
            self.acceleration[b, i, j] = pull * WAVE_SPEED / self.spacing + push
        for node in ti.grouped(self.position):
            if self.is_free[node]:
                self.velocity[node] += self.dt * (self.acceleration[node] - vec3(0, GRAVITY, 0))
                self.position[node] += self.dt * self.velocity[node]

    def advance(self) -> None:
        self.blow(self.time, self.wind_speed, self.gustiness)
        for _ in range(round(FRAME_TIME / self.dt)):
            self.step()
        self.time += FRAME_TIME

    @ti.func
    def seen_from_sun(self, point):
        """Its place in the shadow map, and its nearness to the sun."""
        seen = SUN_VIEW @ point
        return ti.math.clamp(seen.xy + SHADOW_SPAN / 2, 0, SHADOW_SPAN) / self.texel + 1, seen.z

    @ti.func
    def cast_shadow(self, point):
        place, nearness = self.seen_from_sun(point)
        ti.atomic_max(self.shadow_map[int(place + 0.5)], nearness)

    @ti.func
    def sunlight(self, point):
        """The share of the sun that a point sees, blurred over the texels around it."""
        place, nearness = self.seen_from_sun(point)
        share = 0.0
        for step in ti.static(ti.grouped(ti.ndrange((-1, 3), (-1, 3)))):
            texel = int(place) + step
            weight = (2 - ti.abs(texel - place)) / 4
            share += weight.x * weight.y * smoothstep(0.3, 0.1, self.shadow_map[texel] - nearness)
        return share

    @ti.kernel
    def shade(self, eye: vec3):
        for texel in ti.grouped(self.shadow_map):
            self.shadow_map[texel] = -1e9
        for node in ti.grouped(self.position):
            self.cast_shadow(self.position[node])
        for b, k in ti.ndrange(self.shape[0], int(POLE_HEIGHT / self.spacing)):
            self.cast_shadow(self.poles[b][:3, 3] + vec3(0, k * self.spacing, 0))

        for v in self.dunes.position:
            sand = self.dunes.paint[v]
            shaded = ti.min(sand, vec3(desert.SHADED_SAND) * 1.15)
            self.dunes.colour[v] = mix(shaded, sand, self.sunlight(self.dunes.position[v]))

        for b, i, j in self.position:
            v = (b * self.shape[1] + i) * self.shape[2] + j
            point, normal, dye = self.position[b, i, j], self.normal(b, i, j), self.silk.paint[v]
            view = (eye - point).normalized()
            front = normal if normal.dot(view) > 0 else -normal
            sun = self.sunlight(point) * front.dot(SUN)
            # Light that comes through from behind is dyed more deeply.
            lit = 0.6 * (ti.max(sun, 0.0) * dye + ti.max(-sun, 0.0) * dye**1.5)
            gloss = ti.max(front.dot((view + BRIGHT_SKY).normalized()), 0.0)
            sheen = 0.3 * gloss**14 + 0.45 * gloss**90 + 0.25 * (1 - front.dot(view)) ** 3
            self.silk.position[v], self.silk.normal[v] = point, normal
            self.silk.colour[v] = 0.55 * dye + lit + sheen * (dye + vec3(0.4, 0.3, 0.3))

    def adjust(self, panel: ti.ui.Gui) -> None:
        self.wind_speed = panel.slider_float("Wind", self.wind_speed, 3, 11)
        self.gustiness = panel.slider_float("Gusts", self.gustiness, 0, 1.5)

    def draw(self, window: ti.ui.Window) -> None:
        self.shade(self.camera.curr_position)
        scene = window.get_scene()
        scene.set_camera(self.camera)
        scene.ambient_light((0.85, 0.85, 0.85))
        scene.point_light(tuple(40 * SUN), (0.4, 0.34, 0.25))
        scene.point_light((20, 25, 10), (0.05, 0.08, 0.16))
        self.silk.draw(scene, two_sided=True)
        pole = self.pole
        scene.mesh_instance(
            pole.position,
            pole.indices,
            pole.normal,
            per_vertex_color=pole.colour,
            transforms=self.poles,
        )
        self.dunes.draw(scene)
        self.sky.draw(scene)
        window.get_canvas().scene(scene)


if __name__ == "__main__":
    play(Simulation)
