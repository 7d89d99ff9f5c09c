"""`python -m taichi_lite run --record`. Frame k of each program is a grey of 20 k."""

import os
import pty
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from PIL import Image, ImageSequence

from taichi_lite._command_line import main

imageio_ffmpeg = pytest.importorskip("imageio_ffmpeg")

pytestmark = pytest.mark.backend("cpu")

PRELUDE = """
import itertools, os, sys, threading
import taichi as ti

greys = itertools.cycle(range(0, 256, 20))
gui = ti.GUI("filmed", (32, 16), show_gui=False)

def show(count=1, window=gui):
    for _ in range(count):
        window.clear(0x010101 * next(greys))
        window.show()
"""
FOREVER = "while True: show()"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(program, *options, arguments=()):
    with open("program.py", "w") as file:
        file.write(PRELUDE + textwrap.dedent(program))
    return [sys.executable, "-m", "taichi_lite", "run", *options, "program.py", *arguments]


def record(program, *options, film="out.mp4", arguments=()):
    line = command(program, f"--record={film}", *options, arguments=arguments)
    return subprocess.run(line, capture_output=True, text=True, check=False, timeout=300)


def decode(film="out.mp4"):
    """The frames, with shape (count, height, width, 3), and the seconds that they last."""
    if film.endswith(".gif"):
        with Image.open(film) as gif:
            frames = [(f.convert("RGB"), f.info["duration"]) for f in ImageSequence.Iterator(gif)]
        return np.array([f for f, _ in frames]), sum(duration for _, duration in frames) / 1000
    facts, *frames = imageio_ffmpeg.read_frames(os.path.abspath(film))
    pixels = np.frombuffer(b"".join(frames), np.uint8)
    return pixels.reshape(-1, *facts["size"][::-1], 3), len(frames) / facts["fps"]


def steps_in(film="out.mp4"):
    return np.rint(decode(film)[0][:, 8, 16].mean(axis=1) / 20).astype(int).tolist()


@pytest.mark.parametrize("film", ["out.mp4", "out.gif"])
def test_a_film_holds_the_picture_the_right_way_up_at_its_rate(film):
    program = """
        import numpy as np
        gui = ti.GUI("odd", (65, 33))
        image = np.zeros((65, 33, 3), np.uint8)
        image[:32, 16:], image[32:, 16:], image[:32, :16] = (250, 0, 0), (0, 200, 0), (0, 0, 250)
        while gui.running:
            image[32:, :16] = 60 * (gui.frame // 2)
            gui.set_image(image)
            gui.show()
    """
    done = record(program, "--frames", "5", "--fps", "10", film=film)
    assert (done.returncode, done.stdout) == (0, "")
    assert "] 2/5" in done.stderr
    assert f"Saved 5 frames to {os.path.abspath(film)}\n" in done.stderr
    frames, seconds = decode(film)
    assert frames.shape == ((5, 33, 65, 3) if film == "out.gif" else (5, 34, 66, 3))
    assert seconds == pytest.approx(0.5)
    expected = [[[(250, 0, 0), (0, 200, 0)], [(0, 0, 250), (60 * (k // 2),) * 3]] for k in range(5)]
    np.testing.assert_allclose(frames[:, 8::16, 16::32][:, :2, :2], expected, atol=6)
    assert sorted(os.listdir()) == [film, "program.py"]


def test_a_scene_is_filmed_the_right_way_up():
    program = """
        ti.init()
        window, centre = ti.ui.Window("scene", (64, 48)), ti.Vector.field(3, ti.f32, 1)
        camera, scene = ti.ui.Camera(), window.get_scene()
        centre[0] = (0, 1, 5)
        while window.running:
            window.get_canvas().set_background_color((next(greys) / 255, 0, 0))
            scene.set_camera(camera)
            scene.ambient_light((1, 1, 1))
            scene.particles(centre, 0.5, color=(0, 0.4, 1))
            window.get_canvas().scene(scene)
            window.show()
    """
    assert record(program, "--frames=3").returncode == 0
    frames, _ = decode()
    np.testing.assert_allclose(frames[:, 12, 32], [(0, 102, 255)] * 3, atol=8)
    np.testing.assert_allclose(frames[:, 36, 32], [(0, 0, 0), (20, 0, 0), (40, 0, 0)], atol=5)


@pytest.mark.parametrize(
    "program",
    [
        "while True:\n try: show()\n except Exception: pass",
        "while True:\n try: show()\n except: pass",
        f"def loop():\n {FOREVER}\nthreading.Thread(target=loop).start(); threading.Event().wait()",
        f"threading.Thread(target=threading.Event().wait).start()\n{FOREVER}",
        f"import multiprocessing as m\nshow(); pool = m.get_context('fork').Pool(1)\n{FOREVER}",
    ],
    ids=["except Exception", "bare except", "in a thread", "a waiting thread", "a forked worker"],
)
def test_any_loop_ends_after_the_last_frame(program):
    done = record("print('begun')\n" + program, "--frames", "3")
    assert (done.returncode, done.stdout, steps_in()) == (0, "begun\n", [0, 1, 2])
    assert "Traceback" not in done.stderr


def test_the_program_cleans_up_after_the_last_frame():
    program = f"import atexit\natexit.register(print, 'b')\ntry:\n {FOREVER}\nfinally: print('a')"
    assert record(program, "--frames", "1").stdout == "a\nb\n"
    assert steps_in() == [0]


@pytest.mark.parametrize(
    ("ending", "status", "message"),
    [
        ("os.mkdir('other'); os.chdir('other')", 0, "the program ended before frame 9"),
        ("sys.exit()", 0, "Saved 3 frames"),
        ("sys.exit(7)", 7, "Saved 3 frames"),
        ("sys.exit('no more')", 1, "no more"),
        ("1 / 0", 1, "ZeroDivisionError"),
    ],
)
def test_a_program_that_ends_early_keeps_its_frames_and_its_status(ending, status, message):
    done = record(f"show(3); {ending}", "--frames", "9")
    assert (done.returncode, steps_in()) == (status, [0, 1, 2])
    assert message in done.stderr


def test_a_change_of_directory_before_the_first_frame_does_not_move_the_film():
    record("os.mkdir('other'); os.chdir('other'); show(2)", film="new/out.gif")
    assert steps_in("new/out.gif") == [0, 1]


@pytest.mark.parametrize(("number", "film"), [(signal.SIGINT, "a.mp4"), (signal.SIGTERM, "a.gif")])
def test_a_signal_leaves_a_whole_film(number, film):
    line = command(f"show(3); print(flush=True)\n{FOREVER}", "--record", film)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, start_new_session=True, **pipes) as process:
        process.stdout.readline()
        os.killpg(process.pid, number)  # to the whole group, as a terminal sends Ctrl-C
        log = process.communicate(timeout=300)[1]
    steps = steps_in(film)
    assert process.returncode == 128 + number
    assert steps == [k % 13 for k in range(max(3, len(steps)))]
    assert f"Saved {len(steps)} frames" in log
    assert "Traceback" not in log


@pytest.mark.parametrize(("program", "status"), [("", 1), ("sys.exit(0)", 1), ("sys.exit(5)", 5)])
def test_a_program_with_no_frame_leaves_the_file_as_it_was(program, status, tmp_path):
    (tmp_path / "out.mp4").write_text("earlier")
    done = record(program)
    assert (done.returncode, (tmp_path / "out.mp4").read_text()) == (status, "earlier")
    assert "the program showed no frame" in done.stderr


def test_the_first_window_is_filmed_until_it_closes_and_the_next_is_fitted_to_it():
    program = """
        square = ti.GUI("square", 50, show_gui=False)
        for _ in range(2):
            show(); show(window=square)
        gui.close()
        show(window=square)
    """
    done = record(program, film="out.gif")
    assert steps_in("out.gif") == [0, 2, 4]
    assert decode("out.gif")[0][2, :, :, 0].tolist() == [[0] * 8 + [80] * 16 + [0] * 8] * 16
    assert done.stderr.count("only the first is filmed") == 1


def test_a_window_made_anew_for_each_frame_is_filmed():
    record("while True: show(window=ti.GUI('new', (32, 16), show_gui=False))", "--frames", "3")
    assert steps_in() == [0, 1, 2]


@pytest.mark.parametrize("film", ["-y.mp4", "é %d 'a:b'.MP4"])
def test_the_film_may_have_any_name_and_the_program_keeps_its_arguments(film):
    arguments = ["--frames", "1", "--f", "--record=x.gif", "-h"]
    done = record(f"print(sys.argv[1:])\n{FOREVER}", "--frames=2", film=film, arguments=arguments)
    assert (done.stdout, steps_in(film)) == (f"{arguments}\n", [0, 1])


def test_a_terminal_shows_one_bar_that_grows():
    screen, terminal = pty.openpty()
    subprocess.run(command("show(2)", "--record=a.gif", "--frames=4"), stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as output:
        while b"frame 4" not in shown:
            shown += output.read(4096)
    bars = [f"\r[{'#' * 10 * done}{'.' * 10 * (4 - done)}] {done}/4" for done in (1, 2)]
    assert shown.decode().startswith("".join(bars) + "\r\nSaved 2 frames")


def test_an_ffmpeg_that_fails_ends_the_program_with_its_reason(tmp_path, monkeypatch):
    (tmp_path / "ffmpeg").write_text("#!/bin/sh\necho no space left >&2\nexit 1")
    (tmp_path / "ffmpeg").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    done = record("while True:\n try: show()\n except Exception: pass")
    assert done.returncode == 1
    assert done.stderr.endswith("ffmpeg failed: no space left\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--record out.avi", "a film is a .mp4 or .gif file"),
        ("--record out.mp4", "needs imageio-ffmpeg"),
        ("--record /proc/out.gif", "/proc/out.gif"),
        ("--record program.py/out.gif", "program.py"),
        ("--record folder.gif", "Is a directory"),
        ("--record out.gif --frames 0", "at least one frame"),
        ("--record out.gif --fps 0", "--fps is from"),
        ("--record out.gif --fps nan", "--fps is from"),
        ("--frames 3", "need --record"),
    ],
)
def test_a_film_that_cannot_be_made_is_refused_before_the_program_starts(
    options, message, tmp_path, monkeypatch, capsys
):
    (tmp_path / "program.py").write_text("raise AssertionError")
    (tmp_path / "folder.gif").mkdir()
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises(SystemExit, match="2"):
        main(["run", *options.split(), "program.py"])
    assert message in capsys.readouterr().err
    assert sorted(os.listdir()) == ["folder.gif", "program.py"]


def test_an_example_saves_all_its_frames():
    main(["example", "nbody", "--size=32", "--frames=3", "--no-window", "--output=a/b.mp4"])
    frames, _ = decode("a/b.mp4")
    assert len(frames) == 3
    assert np.ptp(frames[0]) > 100
    assert os.listdir("a") == ["b.mp4"]


@pytest.mark.parametrize("ending", ["", "window.show()"])
def test_each_frame_that_a_hidden_window_saves_is_filmed_once(ending):
    pytest.importorskip("wgpu")
    program = f"""
        window = ti.ui.Window("hidden", (32, 16), show_window=False)
        for k in itertools.count():
            window.get_canvas().set_background_color([20 * k / 255] * 3)
            window.save_image(f"{{k}}.png")
            window.get_image_buffer_as_numpy()
            {ending}
    """
    assert record(program, "--frames=4").returncode == 0
    assert steps_in() == [0, 1, 2, 3]
    assert os.path.exists("3.png")
