import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite.ui import _pipelines

from .pictures import (
    BLUE,
    CENTRES,
    EYE,
    FOCAL,
    GREEN,
    HEIGHT,
    RED,
    SIZE,
    WALL,
    WHITE,
    WIDTH,
    assert_matches,
    depth_at,
    mean_normals,
    rectangle,
    rgb,
    trace_mesh,
    unit,
)

pytestmark = pytest.mark.backend("cpu")
MIDDLE = np.divide(SIZE, 2)


@pytest.fixture(autouse=True, params=["baked lights", "read lights"])
def both_kinds_of_shader(request, monkeypatch):
    monkeypatch.setattr(_pipelines, "_baked", set())
    monkeypatch.setattr(_pipelines, "_MOST_BAKED", 1 if request.param == "baked lights" else 0)


def on_screen(point):
    return MIDDLE + FOCAL * np.array(point[:2]) / (EYE[2] - point[2])


def add_lights(scene, random, count):
    lights = [(random.normal(0, 3, 3), random.random(3) / max(count, 1)) for _ in range(count)]
    scene.ambient_light((0.1, 0.2, 0.3))
    for light in lights:
        scene.point_light(*light)
    return lights


def sheet(side, roughness, random):
    x, y = 2 * np.indices((side, side)).reshape(2, -1) / (side - 1) - 1
    z = 0.3 * np.sin(3 * x) * np.cos(2 * y) + roughness * random.random(side**2)
    numbers = np.arange(side**2).reshape(side, side)
    a, b, c, d = numbers[:-1, :-1], numbers[1:, :-1], numbers[1:, 1:], numbers[:-1, 1:]
    return np.column_stack([x, y, z]), np.dstack([a, b, c, a, c, d]).reshape(-1, 3)


@pytest.mark.parametrize("seed", range(12))
def test_a_random_mesh_looks_as_rays_find_it(window, scene, render, seed):
    random = np.random.default_rng(seed)
    if seed < 8:
        vertices = random.normal(0, 1.2, (20, 3))
        triangles = np.array([random.choice(20, 3, replace=False) for _ in range(12)])
    else:
        vertices, triangles = sheet(30, 0.1 * (seed % 2), random)
    colours, two_sided = random.random(vertices.shape), seed % 3 == 0
    normals = random.normal(size=vertices.shape) if seed % 4 == 1 else None
    lights = add_lights(scene, random, seed % 8)
    scene.mesh(vertices, triangles, normals, per_vertex_color=colours, two_sided=two_sided)
    if normals is None:
        normals = mean_normals(vertices, triangles)
    expected, distances = trace_mesh(
        vertices, triangles, normals, colours, (0.1, 0.2, 0.3), lights, two_sided
    )
    assert np.isfinite(distances).mean() > 0.2
    assert_matches(render(), expected, 12, levels=3)
    depths = np.where(np.isfinite(distances), depth_at(distances.clip(0, 1000)), 0)
    assert_matches(window.get_depth_buffer_as_numpy(), depths, 12, levels=0.1)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_normals_are_found_at_any_scale(camera, scene, render, scale):
    camera.position(0, 0, 3 * scale)
    camera.z_near(0.1 * scale)
    camera.z_far(10 * scale)
    scene.set_camera(camera)
    scene.ambient_light((0, 0, 0))
    scene.point_light((0, 0, 1000 * scale), (0.5, 0.5, 0.5))
    scene.mesh(WALL * scale, color=WHITE)
    assert_matches(render(), 0.5)


def test_a_broken_triangle_leaves_its_neighbours_lit(scene, render):
    scene.ambient_light((0, 0, 0))
    scene.point_light((0, 0, 1000), WHITE)
    scene.mesh([*WALL, (np.nan, 0, 0)], [0, 1, 2, 0, 1, 3, 0, 1, 1], color=GREEN)
    assert_matches(render(), GREEN)


@pytest.mark.parametrize("centre", [(0, 0, 0), (1.1, -0.5, -1)])
def test_a_sphere_has_taichi_s_size_and_a_sphere_s_light_and_depth(window, scene, render, centre):
    ((position, colour),) = add_lights(scene, np.random.default_rng(3), 1)
    scene.particles([centre], 0.4, (1, 0.5, 1))
    radius = 0.4 * FOCAL / np.linalg.norm(centre - EYE) * WIDTH / HEIGHT
    across = (CENTRES - on_screen(centre)) / radius
    inside = (across**2).sum(axis=2) <= 1
    normals = np.dstack([across, np.sqrt((1 - (across**2).sum(axis=2)).clip(0))])
    points = centre + 0.4 * normals
    facing = (unit(position - points) * normals).sum(axis=2, keepdims=True).clip(0)
    expected = ((0.1, 0.2, 0.3) + facing * colour) * (1, 0.5, 1)
    assert_matches(render(), expected.clip(0, 1) * inside[:, :, None], 4)
    depths = depth_at(3 - points[:, :, 2]) * inside
    assert_matches(window.get_depth_buffer_as_numpy(), depths, 4, levels=0.02)


def test_a_sphere_bulges_through_a_wall_in_front_of_its_centre(scene, render):
    scene.mesh(WALL, color=BLUE)
    scene.particles([(0, 0, -0.4), (0, 0, 4)], 0.5, RED)
    # The cap that shows has 0.6 of the radius.
    cap = 0.6 * 0.5 * FOCAL / 3.4 * WIDTH / HEIGHT
    assert_matches(render()[:, :, 0], np.linalg.norm(CENTRES - MIDDLE, axis=2) < cap, 4)


def test_an_orthogonal_camera_gives_true_sizes_at_any_distance(camera, scene, render):
    camera.projection_mode(ti.ui.ProjectionMode.Orthogonal)
    camera.left(-1.5)
    camera.right(1.5)
    scene.set_camera(camera)
    scene.particles([(-1, 0.5, 0), (1, -0.5, -50)], 0.3, RED)
    distances = [np.linalg.norm(CENTRES - at, axis=2) for at in [(25, 75), (125, 25)]]
    assert_matches(render()[:, :, 0], np.minimum(*distances) < 15, 2)


def test_part_of_the_particles_keeps_each_one_s_colour_and_radius(scene, render):
    random = np.random.default_rng(0)
    centres, colours, radii = random.normal(0, 0.5, (9, 3)), random.random((9, 3)), random.random(9)
    scene.particles(
        centres[2:6], 0, per_vertex_color=colours[2:6], per_vertex_radius=radii[2:6] / 4
    )
    expected = render()
    scene.particles(centres, 0, WHITE, colours, radii / 4, index_offset=2, index_count=4)
    assert expected.any()
    np.testing.assert_array_equal(render(), expected)


@pytest.mark.parametrize("shape", ["mesh", "particles"])
def test_alpha_blends_a_shape_over_an_opaque_picture(window, canvas, scene, shape):
    canvas.set_background_color(BLUE)
    if shape == "mesh":
        scene.mesh(WALL, per_vertex_color=[(1, 0, 0, 0.25)] * 3)
    else:
        scene.particles([(0, 0, 0)], 2, per_vertex_color=[(1, 0, 0, 0.25)])
    canvas.scene(scene)
    assert_matches(window.get_image_buffer_as_numpy(), (0.25, 0, 0.75, 1))


@pytest.mark.parametrize("width", [1, 5])
def test_lines_have_a_width_in_pixels_and_take_no_light(scene, render, width):
    begin, end = (-1, -0.6, 0.5), (3, 2, -6)
    scene.ambient_light((0, 0, 0))
    scene.lines([begin, end], width, color=RED)
    assert_matches(render()[:, :, 0], rectangle(on_screen(begin), on_screen(end), width), 2)


def test_a_line_is_hidden_where_it_passes_behind_a_wall(scene, render):
    scene.lines([(-1, 0, 1), (1, 0, -1)], 4, color=RED)
    scene.mesh(WALL, color=BLUE)
    assert_matches(render()[:, :, 0], rectangle(on_screen((-1, 0, 1)), MIDDLE, 4))


@pytest.mark.parametrize("indices", [[0, 1], [1, 0], [0, 1, 1, 2]])
def test_a_line_that_passes_the_camera_is_cut(scene, render, indices):
    scene.lines([(0.3, 0, 0), (0.3, 0, 9), (-1, 1, 5)], 4, indices, RED)
    assert_matches(render()[:, :, 0], rectangle(on_screen((0.3, 0, 0)), (999, 50), 4))


@pytest.mark.parametrize(
    ("selection", "drawn"),
    [
        ({"vertex_offset": 6}, range(6, 12)),
        ({"vertex_offset": 3, "vertex_count": 7}, range(3, 9)),
        ({"vertex_offset": 6, "vertex_count": 100}, range(6, 12)),
        ({"vertex_count": 12 / 2}, range(6)),
        ({"indices": [5, 4, 3, 2, 1, 0], "vertex_offset": 6}, range(11, 5, -1)),
        ({"indices": range(-3, 99), "index_offset": 6, "index_count": 6}, range(3, 9)),
        ({"indices": range(-6, 0), "vertex_offset": 6}, range(6)),
    ],
)
@pytest.mark.parametrize("shape", ["mesh", "lines"])
def test_offsets_and_counts_choose_vertices(scene, render, shape, selection, drawn):
    random = np.random.default_rng(1)
    vertices, colours = random.normal(0, 0.7, (12, 3)), random.random((12, 3))
    add, options = getattr(scene, shape), {"width": 3} if shape == "lines" else {}
    scene.ambient_light((0.5, 0.5, 0.5))
    scene.point_light((1, 2, 3), (0.5, 0.5, 0.5))
    add(vertices[drawn], per_vertex_color=colours[drawn], **options)
    expected = render()
    scene.point_light((1, 2, 3), (0.5, 0.5, 0.5))
    add(vertices, per_vertex_color=colours, **options, **selection)
    assert expected.any()
    assert_matches(render(), expected)


def test_part_of_a_mesh_is_shaded_as_within_the_whole(scene, render):
    vertices, triangles = sheet(5, 0.3, np.random.default_rng(0))
    pictures = []
    for count in (None, 30):
        add_lights(scene, np.random.default_rng(1), 2)
        scene.mesh(vertices, triangles, color=WHITE, two_sided=True, index_count=count)
        pictures.append(render())
    whole, part = pictures
    assert 0 < part.any(axis=2).sum() < whole.any(axis=2).sum()
    assert_matches(part, whole * part.any(axis=2, keepdims=True), 2)


def test_a_wireframe_is_the_edges(scene, render):
    corners = [(-1, -0.8, 0), (1.2, -0.3, 0), (0.1, 0.9, 0)]
    scene.mesh(corners, color=RED, show_wireframe=True)
    drawn = render()[:, :, 0] > 0
    edges = [(on_screen(corners[k - 1]), on_screen(corners[k])) for k in range(3)]
    assert not (drawn & ~np.any([rectangle(*edge, 2.5) for edge in edges], axis=0)).sum() > 3
    assert all((drawn & rectangle(*edge, 2.5)).sum() > 40 for edge in edges)


def placements():
    """A turn with a shift, a stretch, and a mirror image."""
    matrices = np.tile(np.eye(4), (3, 1, 1))
    matrices[0, :3] = [[0.6, 0, 0.8, -1], [0, 1, 0, 0.2], [-0.8, 0, 0.6, 0]]
    matrices[1, :3] = [[1, 0, 0, 0], [0, 0.5, 0, -0.6], [0, 0, 3, 0]]
    matrices[2, :3] = [[-1, 0, 0, 1], [0, 1, 0, 0.4], [0, 0, 1, -1]]
    return matrices


def test_relit_instances_look_like_transformed_meshes(scene, render):
    triangle = np.array([(-0.4, -0.4, 0.1), (0.4, -0.3, -0.1), (0, 0.4, 0.05)])
    add_lights(scene, np.random.default_rng(5), 3)
    for matrix in placements():
        winding = [0, 1, 2] if np.linalg.det(matrix) > 0 else [0, 2, 1]
        scene.mesh(triangle @ matrix[:3, :3].T + matrix[:3, 3], winding, color=WHITE)
    expected = render()
    add_lights(scene, np.random.default_rng(5), 3)
    scene.mesh_instance(triangle, color=WHITE, transforms=placements(), relight=True)
    assert_matches(render(), expected, 2)


def test_other_instances_are_shaded_like_the_original(scene, render):
    triangle = WALL / 20
    scene.mesh_instance(triangle, color=WHITE, transforms=placements()[:2])
    outline = render()
    scene.ambient_light((0, 0, 0))
    scene.point_light((0, 600, 800), WHITE)
    transforms = ti.Matrix.field(4, 4, ti.f32, 3)
    transforms.from_numpy(np.roll(placements(), 1, axis=0))
    scene.mesh_instance(triangle, color=WHITE, transforms=transforms, instance_offset=1)
    assert outline.any()
    assert_matches(render(), 0.8 * outline)


def test_point_lights_last_one_frame_and_the_ambient_light_stays(scene, render):
    scene.ambient_light((0.2, 0.2, 0.2))
    for _ in range(100):
        scene.point_light((0, 0, 1000), (0.004, 0, 0))
    scene.mesh(WALL, color=WHITE)
    assert_matches(render(), (0.6, 0.2, 0.2))
    scene.mesh(WALL, color=WHITE)
    assert_matches(render(), 0.2)


def test_lights_that_keep_changing_stop_compiling_shaders(scene, render):
    compiled = []
    for level in np.linspace(0.01, 1, 8):
        scene.ambient_light((0, 0, 0))
        scene.point_light((0, 0, 1000), (level, 0, 0))
        scene.mesh(WALL, color=WHITE)
        assert_matches(render(), (level, 0, 0))
        compiled.append(_pipelines._compile.cache_info().currsize)
    assert compiled[1] == compiled[-1]


def test_an_image_over_a_scene_leaves_its_depths(window, canvas, scene, render):
    scene.mesh(WALL)
    canvas.set_image(np.ones(SIZE))
    assert render().all()
    assert_matches(window.get_depth_buffer_as_numpy(), depth_at(3), levels=0.01)
    canvas.set_image(np.ones(SIZE))
    assert not window.get_depth_buffer_as_numpy().any()


def test_the_camera_counts_as_it_was_when_it_was_set(camera, scene, render):
    camera.curr_position[2] = -3
    camera.fov(170)
    scene.particles([(1, 0, 0)], 0.1, RED)
    assert tuple(render()[tuple(on_screen((1, 0, 0)).astype(int))]) == RED


def test_a_window_s_scene_is_drawn_in_the_order_of_calls(window, canvas, scene):
    canvas.set_image(np.ones((2, 2)))
    scene.particles([(0, 0, 0)], 0.5, BLUE)
    canvas.circles([(0.5, 0.5)], 0.1, RED)
    canvas.scene(scene)
    scene.particles([(-1.5, 0, 0)], 0.1, GREEN)
    np.testing.assert_array_equal(rgb(window)[[0, 15, 55, 75], 50], [WHITE, GREEN, BLUE, RED])


def test_a_scene_that_is_not_put_on_the_canvas_is_dropped(window, scene, render):
    scene.mesh(WALL)
    scene.point_light((0, 0, 1), WHITE)
    assert not rgb(window).any()
    window.show()
    scene.ambient_light((0, 0, 0))
    scene.particles([(0, 0, 0)], 1, WHITE)
    assert not render().any()


def test_a_free_scene_is_drawn_where_the_canvas_takes_it(window, canvas, camera):
    scene = ti.ui.Scene()
    scene.set_camera(camera)
    scene.mesh(WALL, color=WHITE)
    canvas.circles([(0.5, 0.5)], 0.1, RED)
    canvas.scene(scene)
    assert_matches(rgb(window), 0.1)
    canvas.scene(scene)
    assert not rgb(window).any()
