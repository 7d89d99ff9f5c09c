import pytest

import taichi_lite as ti

from .pictures import SIZE


@pytest.fixture(autouse=True)
def libraries():
    pytest.importorskip("wgpu")
    pytest.importorskip("slimgui")


@pytest.fixture
def window():
    with ti.ui.Window("under test", SIZE, show_window=False) as opened:
        yield opened


@pytest.fixture
def canvas(window):
    return window.get_canvas()


@pytest.fixture
def camera():
    """It looks at the origin from 3 along z."""
    camera = ti.ui.Camera()
    camera.position(0, 0, 3)
    camera.lookat(0, 0, 0)
    return camera


@pytest.fixture
def scene(window, camera):
    scene = window.get_scene()
    scene.set_camera(camera)
    scene.ambient_light((1, 1, 1))
    return scene


@pytest.fixture
def render(window, canvas, scene):
    """Draws the scene, and gives its RGB."""

    def rendered():
        canvas.scene(scene)
        return window.get_image_buffer_as_numpy()[:, :, :3]

    return rendered
