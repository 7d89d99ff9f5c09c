"""When a frame ends, where it goes, and what it holds on to."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite.ui._device import device

from ..support.notebook import pretend_notebook
from .pictures import BLUE, GREEN, RED, SIZE, WALL, rgb

pytestmark = pytest.mark.backend("cpu")


def dots(window):
    return rgb(window)[[30, 120], 50, 0].tolist()


def run_alone(program, **variables):
    environment = {k: v for k, v in os.environ.items() if "DISPLAY" not in k} | variables
    command = [sys.executable, "-c", f"import taichi_lite as ti\n{program}"]
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=False, timeout=120
    )


def test_without_show_a_read_ends_the_frame(window, canvas):
    canvas.circles([(0.2, 0.5)], 0.1, RED)
    assert dots(window) == [1, 0]
    canvas.circles([(0.8, 0.5)], 0.1, RED)
    window.get_depth_buffer_as_numpy()
    assert dots(window) == [0, 1]
    assert dots(window) == [0, 0]


def test_once_a_program_shows_frames_only_that_ends_them(window, canvas):
    window.show()
    canvas.circles([(0.2, 0.5)], 0.1, RED)
    assert dots(window) == [1, 0]
    canvas.circles([(0.8, 0.5)], 0.1, RED)
    assert dots(window) == [1, 1]
    window.show()
    assert dots(window) == [0, 0]


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".jpg"])
def test_a_saved_image_is_the_frame(window, canvas, tmp_path, suffix):
    canvas.set_background_color(BLUE)
    canvas.triangles([(0, 0), (1, 0), (0, 0.7)], RED)
    window.save_image(tmp_path / f"frame{suffix}")
    saved = ti.tools.imread(tmp_path / f"frame{suffix}", 3) / 255
    assert np.abs(saved - rgb(window)).mean() < (0.01 if suffix == ".jpg" else 1e-6)
    assert (saved[5, 5].argmax(), saved[5, 95].argmax()) == (0, 2)


def test_a_picture_that_was_read_is_the_program_s_own(window, canvas, scene, render):
    scene.mesh(WALL, color=RED)
    colours, depths = render(), window.get_depth_buffer_as_numpy()
    assert not render().any()
    assert not window.get_depth_buffer_as_numpy().any()
    assert (colours == RED).all()
    assert depths.all()


def test_windows_keep_their_own_frames(window, canvas, scene):
    with ti.ui.Window("other", (7, 9), show_window=False) as other:
        canvas.set_background_color(RED)
        other.get_canvas().set_background_color(GREEN)
        assert (rgb(other) == GREEN).all()
        assert (rgb(window) == RED).all()
        assert (other.get_window_shape(), window.get_window_shape()) == ((7, 9), SIZE)
        with pytest.raises(ValueError, match="another window"):
            other.get_canvas().scene(scene)
    assert not other.running
    with pytest.raises(RuntimeError, match="destroyed"):
        other.show()


def test_a_window_outlives_ti_init(window, canvas, init):
    canvas.circles(ti.Vector.field(2, ti.f32, 1), 3, RED)
    init()
    assert (rgb(window) == RED).all()


def test_frames_reuse_their_buffers_and_textures(window, canvas, scene, render, monkeypatch):
    def frame(count):
        canvas.set_image(np.zeros((20, 30)))
        scene.particles(np.ones((count, 3)), 0.01)
        scene.mesh(WALL, color=RED)
        window.get_gui().text(f"{count} spheres")
        assert tuple(render()[0, 0]) == RED
        window.show()

    for _ in range(3):
        frame(1000)
    for name in ("create_buffer", "create_texture", "create_render_pipeline"):
        monkeypatch.setattr(device(), name, lambda name=name, **_: pytest.fail(name))
    for count in range(1, 2000, 300):
        frame(count)


def test_the_buffers_of_a_large_frame_are_freed_later(window, canvas):
    def held():
        return sum(block.buffer.size for block in window._renderer._uploads._blocks)

    canvas.circles(np.full((400_000, 2), -5, np.float32), 0.01)
    assert not rgb(window).any()
    before = held()
    for _ in range(70):
        canvas.circles([(0.2, 0.5)], 0.1, RED)
        assert dots(window) == [1, 0]
    assert held() <= before / 4


@pytest.mark.parametrize("step", ["GPUBuffer.map_async", "GPUBuffer.unmap", "new_frame", "render"])
def test_an_interrupt_at_any_step_leaves_the_window_usable(window, canvas, monkeypatch, step):
    from slimgui import imgui
    from wgpu.backends.wgpu_native import GPUBuffer

    owner, name = GPUBuffer if "." in step else imgui, step.rpartition(".")[2]
    original = getattr(owner, name)

    def interrupted(*arguments, **keywords):
        result = original(*arguments, **keywords)
        signal.raise_signal(signal.SIGINT)
        return result

    def frame():
        canvas.circles([(0.2, 0.5)], 0.1, RED)
        with window.get_gui().sub_window("", 0.5, 0, 0.5, 1):
            pass
        return dots(window)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, name, interrupted)
        frame()
    ball, panel = frame()
    assert ball == 1
    assert 0 < panel < 0.1


def test_threads_draw_in_windows_of_their_own():
    done = run_alone("""
from concurrent.futures import ThreadPoolExecutor
def paint(level):
    window = ti.ui.Window("", (64, 64), show_window=False)
    for _ in range(30):
        window.get_canvas().circles([(0, 0)], 1, (level / 255, 0, 0))
        with window.get_gui().sub_window("", 0.5, 0, 0.5, 0.5) as gui:
            gui.text("a")
        picture = window.get_image_buffer_as_numpy()
    return round(255 * picture[0, 0, 0])
print(list(ThreadPoolExecutor(4).map(paint, range(4))))
""")
    assert done.stdout == "[0, 1, 2, 3]\n", done.stderr


def test_a_notebook_gets_one_picture_that_each_frame_replaces(monkeypatch, tmp_path):
    shell, shown, updates = pretend_notebook(monkeypatch)
    window = ti.ui.Window("inline", (8, 8))
    for colour in (BLUE, GREEN, RED):
        window.get_canvas().set_background_color(colour)
        window.show()
    assert (len(shown), len(updates)) == (1, 2)
    (tmp_path / "last.png").write_bytes(updates[-1])
    assert (ti.tools.imread(tmp_path / "last.png") == (255, 0, 0)).all()
    shell.execution_count += 1
    window.show()
    assert (len(shown), len(updates)) == (2, 2)


def test_with_no_display_a_script_runs_offscreen_after_one_notice():
    done = run_alone("""
window = ti.ui.Window("", (8, 8), vsync=True)
for _ in range(3):
    window.get_canvas().set_background_color((0, 1, 0))
    window.get_gui().text("unseen")
    window.show()
print(window.get_image_buffer_as_numpy()[0, 0], window.get_events(), window.is_pressed("a"))
""")
    assert (done.returncode, done.stdout) == (0, "[0. 1. 0. 1.] [] False\n")
    assert done.stderr.splitlines() == [
        "ti.ui is drawing offscreen: there is no display. window.save_image(path) saves a frame."
    ]


def test_with_no_vulkan_driver_the_error_says_what_to_install(tmp_path):
    none = str(tmp_path / "none.json")
    done = run_alone("ti.ui.Window('', (8, 8))", VK_ICD_FILENAMES=none, VK_DRIVER_FILES=none)
    assert done.returncode == 1
    assert "mesa-vulkan-drivers" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("package", ["wgpu", "slimgui", "matplotlib"])
def test_a_missing_package_is_named_when_it_is_needed(package):
    done = run_alone(f"""
import sys
assert "{package}" not in sys.modules
sys.modules["{package}"] = None
window = ti.ui.Window("", (8, 8), show_window=False)
window.get_gui().text("")
window.get_canvas().contour([[1]])
""")
    assert done.returncode == 1
    assert f"pip install {package}, or 'taichi_lite[ui]'" in done.stderr.splitlines()[-1].lower()


def test_a_forked_child_gets_an_error_and_no_hang():
    done = run_alone("""
import os
window = ti.ui.Window("", (8, 8), show_window=False)
if os.fork():
    os.wait()
else:
    try:
        window.get_image_buffer_as_numpy()
    except RuntimeError as error:
        print(error)
""")
    assert (done.returncode, "'spawn'" in done.stdout) == (0, True)
