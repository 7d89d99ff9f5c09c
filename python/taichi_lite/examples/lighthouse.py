"""Waves that break on a lighthouse, by MLS-MPM, drawn as spheres with `ti.ui`.

Every so often a mound of water is let go at one end of a tank, and what spills over the rim is
gone. `ti.ui` casts no shadows, so a kernel looks through the grid from each sphere and each vertex,
and puts the light that it finds into the colour.
"""

import numpy as np

import taichi_lite as ti
from taichi_lite.examples import _coast as coast
from taichi_lite.examples._coast import DEPTH, TANK
from taichi_lite.examples._player import play
from taichi_lite.math import clamp, ivec3, mat3, mix, smoothstep, vec3, vec4

GRAVITY = 9.8
SOUND_SPEED = 6.0  # far below water's, for the sake of the time step
FRAME_TIME = 0.008
FRAMES_PER_WAVE = 130
HIGHEST_WAVE = 0.7
MOUND_LENGTH = 0.9
PER_CELL = 4  # particles
MARGIN = 2  # nodes beyond each wall

SUN = vec3(-0.6, 0.62, 0.5)
SUNLIGHT, SKYLIGHT = vec3(0.66, 0.52, 0.38), vec3(0.42, 0.52, 0.68)
SHALLOW, FOAM, SHEEN = vec3(0.03, 0.74, 0.68), vec3(0.93, 0.88, 0.86), vec3(0.75, 0.36, 0.36)


@ti.data_oriented
class Simulation:
    resolution, frames = (768, 576), 176

    def __init__(self, cells: int = 112) -> None:
        """`cells` is how many lie along the tank."""
        self.dx = TANK[0] / cells
        self.dt = FRAME_TIME / np.ceil(FRAME_TIME * SOUND_SPEED / (0.42 * self.dx))
        self.frame, self.wave_height, self.spray = 0, 0.55, 1.0
        self.shape = tuple(int(n) + 1 + 2 * MARGIN for n in np.rint(TANK / self.dx))
        self.grid = ti.field(vec4, self.shape)  # momentum or velocity, then density
        self.solid = ti.field(vec4, self.shape)  # the outward normal, then the share that is solid
        distance = coast.clearance((np.moveaxis(np.indices(self.shape), 0, -1) - MARGIN) * self.dx)
        slope = np.stack(np.gradient(distance), axis=-1)
        steepness = np.linalg.norm(slope, axis=-1, keepdims=True) + 1e-9
        share = np.clip(0.5 - distance[..., None] / steepness, 0, 1)
        self.solid.from_numpy(np.concatenate([slope / steepness, share], axis=-1))

        sea = self.places_below(HIGHEST_WAVE)
        count = len(sea)
        self.position, self.velocity = ti.field(vec3, count), ti.field(vec3, count)
        self.velocity_gradient = ti.field(mat3, count)
        self.density, self.foam = ti.field(ti.f32, count), ti.field(ti.f32, count)
        self.is_present = ti.field(ti.i32, count)
        # The sea draws back before a wave, which trips it.
        self.pour(sea[sea[:, 1] < DEPTH], speed=-0.7)
        # Each particle can shed one drop of spray at a time, which has no effect on the water.
        self.drop_position, self.drop_velocity = ti.field(vec3, count), ti.field(vec3, count)
        self.drop_size = ti.field(ti.f32, count)  # in cells, or 0 while there is no drop
        # The spheres to draw.
        self.centre, self.colour = ti.field(vec3, 2 * count), ti.field(vec3, 2 * count)
        self.radius = ti.field(ti.f32, 2 * count)
        self.set_scene()

    def set_scene(self) -> None:
        self.backdrop = [coast.SKY.dome(), coast.open_sea()]
        self.shaded = [coast.rocks(), coast.tower()]
        self.railings, self.beams = coast.railings(), coast.beams()
        self.camera = ti.ui.Camera()
        self.camera.position(*coast.EYE)
        self.camera.lookat(1.55, 0.6, 0.8)
        self.camera.fov(32)

    def places_below(self, wave_height: float) -> np.ndarray:
        """Evenly spread points that fill the sea, and a mound at its end."""
        spacing = self.dx / PER_CELL ** (1 / 3)
        axes = (np.arange(spacing / 2, side, spacing) for side in TANK)
        x, y, z = np.meshgrid(*axes, indexing="ij", sparse=True)
        mound = np.exp(-((4 * x / MOUND_LENGTH - 2.2) ** 2) - ((z - 0.75) / 0.55) ** 4)
        points = (np.argwhere(y < DEPTH + wave_height * mound) + 0.5) * spacing
        points += np.random.default_rng(self.frame).uniform(-0.45, 0.45, points.shape) * spacing
        return np.asarray(points[coast.clearance(points) > 0])

    def pour(self, points: np.ndarray, speed: float) -> None:
        """Puts absent particles at these points, as far as they last."""
        absent = np.flatnonzero(self.is_present.to_numpy() == 0)[: len(points)].astype(np.int32)
        self.place(absent, points.astype(np.float32), speed)

    @ti.kernel
    def place(self, particles: ti.types.ndarray(), points: ti.types.ndarray(vec3), speed: float):
        for k in particles:
            p = particles[k]
            # Eddies roughen the crest.
            eddy = ti.sin(vec3(23, 31, 19) * points[k].zxy + 2 * ti.sin(17 * points[k].yzx))
            self.position[p], self.velocity[p] = points[k], speed * (vec3(1, 0, 0) + 0.25 * eddy)
            self.velocity_gradient[p], self.density[p], self.foam[p] = mat3(0), 1, 0
            self.is_present[p] = 1

    def launch_wave(self) -> None:
        """Replaces the water at one end with a mound that is already moving."""
        self.is_present.from_numpy(
            self.is_present.to_numpy() * (self.position.to_numpy()[:, 0] > MOUND_LENGTH)
        )
        points = self.places_below(self.wave_height)
        speed = 0.8 * np.sqrt(GRAVITY * self.wave_height)
        self.pour(points[points[:, 0] <= MOUND_LENGTH], speed)

    @ti.func
    def stencil(self, point):
        """The first of the 27 nearest nodes, the point's offset from it, and their weights."""
        place = point / self.dx + MARGIN
        corner = int(place - 0.5)
        t = place - corner - 1
        weights = ti.Matrix.cols([0.5 * (0.5 - t) ** 2, 0.75 - t**2, 0.5 * (0.5 + t) ** 2])
        return corner, t + 1, weights

    @ti.kernel
    def step(self):
        for node in ti.grouped(self.grid):
            self.grid[node] = 0
        for p in self.position:
            if self.is_present[p]:
                corner, offset, w = self.stencil(self.position[p])
                # The density is a step old. Looking two ahead damps sound, which a lag would feed.
                density = self.density[p] * (1 - 2 * self.dt * self.velocity_gradient[p].trace())
                pressure = SOUND_SPEED**2 * ti.max(density - 1, 0.0)
                affine = self.dx * self.velocity_gradient[p]
                affine += 4 * self.dt / self.dx * pressure * ti.Matrix.identity(ti.f32, 3)
                for i, j, k in ti.static(ti.ndrange(3, 3, 3)):
                    mass = w[0, i] * w[1, j] * w[2, k] / PER_CELL
                    velocity = self.velocity[p] + affine @ (vec3(i, j, k) - offset)
                    self.grid[corner + ivec3(i, j, k)] += mass * vec4(velocity, 1)

        for node in ti.grouped(self.grid):
            mass, solid = self.grid[node].w, self.solid[node]
            flow = self.grid[node].xyz / ti.max(mass, 1e-12) - vec3(0, GRAVITY * self.dt, 0)
            if solid.w > 0.4:
                flow -= ti.min(flow.dot(solid.xyz), 0.0) * solid.xyz
            # In cells from the near walls and from the far ones.
            near, far = node - MARGIN, ivec3(self.shape) - 1 - MARGIN - node
            wall = 0.0
            if near.y * self.dx < DEPTH + self.dx:  # the walls end at the sea's level
                flow = ti.select(((near <= 0) & (flow < 0)) | ((far <= 0) & (flow > 0)), 0.0, flow)
                wall = clamp(0.5 - ti.min(near, far).min(), 0, 1)
            # Solids count as full, or water would crowd against them to make up the density.
            self.grid[node] = vec4(flow, mass + ti.max(solid.w, wall))

        for p in self.position:
            if self.is_present[p]:
                corner, offset, w = self.stencil(self.position[p])
                mean, moment = vec4(0), mat3(0)
                for i, j, k in ti.static(ti.ndrange(3, 3, 3)):
                    part = w[0, i] * w[1, j] * w[2, k] * self.grid[corner + ivec3(i, j, k)]
                    mean += part
                    moment += part.xyz.outer_product(vec3(i, j, k) - offset)
                self.velocity[p], self.density[p] = mean.xyz, mean.w
                self.velocity_gradient[p] = 4 / self.dx * moment
                moved = self.position[p] + self.dt * mean.xyz
                self.position[p] = clamp(moved, 0, vec3(TANK))
                if moved.y > DEPTH and (moved != self.position[p]).any():
                    self.is_present[p] = 0

    @ti.func
    def fullness(self, point):
        """The share of water or solid at a point, interpolated."""
        place = clamp(point, 0, vec3(TANK)) / self.dx + MARGIN
        corner, total = int(place), 0.0
        for step in ti.static(ti.grouped(ti.ndrange(2, 2, 2))):
            w = 1 - ti.abs(place - corner - step)
            total += w.x * w.y * w.z * self.grid[corner + step].w
        return ti.min(total, 1.0)

    @ti.func
    def surroundings(self, point, reach):
        """The way out of the water, and how full it is around the point."""
        outward, total = vec3(0), 0.0
        for axis in ti.static(range(3)):
            step = reach * ti.Vector.unit(3, axis)
            behind, ahead = self.fullness(point - step), self.fullness(point + step)
            outward[axis] = behind - ahead
            total += (behind + ahead) / 6
        return outward.normalized(1e-6), total

    @ti.kernel
    def froth(self, spray: float):
        """Fast water turns white at crests and where it is torn, and then throws spray."""
        for p in self.position:
            speed, crest = self.velocity[p].norm(), 0.0
            if self.is_present[p] and speed > 0.5:
                crest = smoothstep(0.5, 0.2, self.surroundings(self.position[p], 0.045)[1])
                torn = smoothstep(12, 50, self.velocity_gradient[p].norm())
                churn = smoothstep(0.5, 2.0, speed) * (crest + 0.5 * torn)
                self.foam[p] = ti.min(self.foam[p] + 14 * FRAME_TIME * churn, 1.0)
            self.foam[p] *= 1 - 1.5 * FRAME_TIME
            self.fly_drop(p, spray * crest * self.foam[p] * self.velocity[p].y)

    @ti.func
    def fly_drop(self, p, chance):
        """Moves a particle's drop until it lands. If it has none, it sheds one by this chance."""
        if self.drop_size[p] > 0:
            self.drop_velocity[p] -= FRAME_TIME * (vec3(0, GRAVITY, 0) + self.drop_velocity[p] / 2)
            self.drop_position[p] += FRAME_TIME * self.drop_velocity[p]
            if self.drop_position[p].y < DEPTH or self.fullness(self.drop_position[p]) > 0.9:
                self.drop_size[p] = 0
        elif ti.random() < chance:
            scatter = 0.11 * vec3(ti.randn(), ti.randn() + 1, ti.randn())
            self.drop_position[p] = self.position[p]
            self.drop_velocity[p] = self.velocity[p] + self.velocity[p].norm() * scatter
            self.drop_size[p] = 0.05 + 0.08 * ti.random() ** 3

    def advance(self) -> None:
        if self.frame % FRAMES_PER_WAVE == 0:
            self.launch_wave()
        for _ in range(round(FRAME_TIME / self.dt)):
            self.step()
        self.froth(self.spray)
        self.frame += 1

    @ti.func
    def thickness(self, point, direction, samples):
        """How much water or solid lies in a direction, sampled more sparsely with distance."""
        total = 0.0
        for k in range(1, samples + 1):
            distance, stride = (0.012 + 0.004 * k) * k, 0.008 * (k + 1)
            total += stride * self.fullness(point + distance * direction)
        return total

    @ti.func
    def light(self, point):
        """The sunlight and the skylight that reach a point."""
        sky = 0.42
        for k in range(5):
            direction = vec3(ti.cos(1.26 * k), 0.9, ti.sin(1.26 * k))
            sky += ti.exp(-22 * self.thickness(point, direction, 4)) / 5
        return SUNLIGHT * ti.exp(-16 * self.thickness(point, SUN, 12)) + SKYLIGHT * sky

    @ti.func
    def tint(self, p, outward, eye):
        """Water is green where light comes through it, and mirrors the sky at a low angle."""
        point = self.position[p]
        view = (point - eye).normalized()
        through = ti.exp(-5 * self.thickness(point, vec3(view.x, 0.25, view.z), 8))
        water = mix(vec3(coast.DEEP), SHALLOW, through * smoothstep(DEPTH, 0.36, point.y))
        water += 0.6 * SHEEN * (1 - ti.abs(view.dot(outward))) ** 8 * ti.max(outward.y, 0.0)
        # Each particle needs its own amount of foam to turn white, which makes the edges lacy.
        grain = ti.math.fract(0.618034 * ((p % 1021) ** 2 % 1021))
        return mix(water, FOAM, smoothstep(0, 0.6, self.foam[p] - 0.05 - 0.35 * grain))

    @ti.kernel
    def shade_water(self, eye: vec3) -> int:
        """Lists the spheres that are not buried, and counts them."""
        count = 0
        for p in self.position:
            point = self.position[p]
            outward, fullness = self.surroundings(point, 1.5 * self.dx)
            if self.is_present[p] and fullness < 0.91:
                index = ti.atomic_add(count, 1)
                self.centre[index] = point
                self.colour[index] = self.tint(p, outward, eye) * self.light(point)
                packing = smoothstep(0.1, 1, self.density[p])
                self.radius[index] = self.dx * mix(0.1, 0.37, packing)
            if self.drop_size[p] > 0:
                index = ti.atomic_add(count, 1)
                self.centre[index] = self.drop_position[p]
                self.colour[index] = FOAM * self.light(self.drop_position[p])
                self.radius[index] = self.dx * self.drop_size[p]
        return count

    @ti.kernel
    def shade(self, surface: ti.template()):
        for v in surface.position:
            above = surface.position[v] + self.dx * surface.normal[v]
            surface.colour[v] = surface.paint[v] * self.light(above)

    def adjust(self, panel: ti.ui.Gui) -> None:
        self.wave_height = panel.slider_float("Next wave", self.wave_height, 0.1, HIGHEST_WAVE)
        self.spray = panel.slider_float("Spray", self.spray, 0, 2)

    def draw(self, window: ti.ui.Window) -> None:
        scene = window.get_scene()
        scene.set_camera(self.camera)
        scene.ambient_light((0.7, 0.7, 0.7))
        scene.point_light(tuple(8 * SUN + 1), (0.45, 0.4, 0.33))
        scene.point_light((5, 1.2, -3), (0.9, 0.4, 0.2))
        for surface in self.shaded:
            self.shade(surface)
        scene.particles(
            self.centre,
            self.dx,
            per_vertex_color=self.colour,
            per_vertex_radius=self.radius,
            index_count=self.shade_water(self.camera.curr_position),
        )
        scene.lines(self.railings, window.get_window_shape()[0] / 600, color=coast.IRON)
        for surface in (*self.shaded, *self.backdrop, self.beams):  # what is clear comes last
            surface.draw(scene)
        window.get_canvas().scene(scene)


if __name__ == "__main__":
    play(Simulation)
