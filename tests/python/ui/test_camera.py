import numpy as np
import pytest

import taichi_lite as ti

from .pictures import BLUE, RED, WALL

pytestmark = pytest.mark.backend("cpu")


def projected(point, matrix):
    clip = (*point, 1) @ matrix
    return clip[:3] / clip[3]


def test_the_view_puts_the_target_ahead_and_the_sky_above():
    camera = ti.ui.Camera()
    camera.position(1, 2, 3)
    camera.lookat(4, 2, 7)
    view = camera.get_view_matrix()
    np.testing.assert_allclose(projected((4, 2, 7), view), (0, 0, -5), atol=1e-6)
    np.testing.assert_allclose(projected((1, 3, 3), view), (0, 1, 0), atol=1e-6)
    assert np.linalg.det(view) == pytest.approx(1)


@pytest.mark.parametrize("up", np.eye(3))
def test_a_camera_may_look_along_its_up(up):
    camera = ti.ui.Camera()
    camera.up(*up)
    camera.lookat(*(-2 * up))
    view = camera.get_view_matrix()
    np.testing.assert_allclose(projected(-2 * up, view), (0, 0, -2), atol=1e-6)
    assert np.linalg.det(view) == pytest.approx(1)


def test_a_perspective_runs_from_a_depth_of_1_to_0(camera):
    camera.fov(90)
    camera.z_near(2)
    camera.z_far(10)
    matrix = camera.get_projection_matrix(3)
    np.testing.assert_allclose(projected((6, -2, -2), matrix), (1, -1, 1), atol=1e-6)
    np.testing.assert_allclose(projected((0, 5, -10), matrix), (0, 0.5, 0), atol=1e-6)


def test_an_orthogonal_camera_has_its_top_below_its_bottom(camera):
    camera.projection_mode(ti.ui.ProjectionMode.Orthogonal)
    for name, value in {"left": -2, "right": 3, "top": 1, "bottom": 5, "z_far": 11}.items():
        getattr(camera, name)(value)
    matrix = camera.get_projection_matrix(1)
    np.testing.assert_allclose(projected((-2, 1, -0.1), matrix), (-1, -1, 1), atol=1e-6)
    np.testing.assert_allclose(projected((3, 5, -11), matrix), (1, 1, 0), atol=1e-6)


def test_a_near_plane_at_zero_still_hides_what_is_behind(camera, scene, render):
    camera.z_near(0)
    scene.set_camera(camera)
    scene.mesh(WALL, color=RED)
    scene.mesh(WALL - (0, 0, 0.01), color=BLUE)
    assert (render() == RED).all()


def test_its_vectors_can_be_read_and_changed(camera):
    camera.curr_position[2] = 2.5
    camera.lookat(*(camera.curr_lookat + ti.Vector([0, 0, 1])))
    assert camera.curr_lookat.to_list() == [0, 0, 1]
    assert camera.get_view_matrix()[3, 2] == -2.5


def test_with_no_user_it_stays_where_it_is(window, camera):
    before = camera.get_view_matrix()
    for _ in range(3):
        camera.track_user_inputs(window)
    np.testing.assert_array_equal(camera.get_view_matrix(), before)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("position", (0, 0, 0), "at the point that it looks at"),
        ("position", (0, np.nan, 0), "finite number"),
        ("up", (0, 0, 0), "must be a direction"),
        ("fov", (180,), "between 0 and 180"),
        ("z_near", (-1,), "positive z_near"),
        ("z_near", (1000,), "must differ"),
        ("projection_mode", (2,), "ProjectionMode"),
    ],
)
def test_a_camera_that_cannot_see_says_why(camera, scene, render, method, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(camera, method)(*arguments)
        scene.set_camera(camera)
        render()
