"""A private X server, and a user at its keyboard and mouse."""

import contextlib
import shutil
import subprocess

import pytest


@contextlib.contextmanager
def virtual_display(width, height):
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    pygame = pytest.importorskip("pygame")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset"]
    command += ["-screen", "0", f"{width}x{height}x24"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        name = ":" + server.stdout.readline().strip()
        patch.setenv("DISPLAY", name)
        patch.setenv("SDL_VIDEODRIVER", "x11")
        yield name
        pygame.display.quit()
        server.terminate()


def send(commands):
    return subprocess.check_output(["xdotool", *commands.split()], text=True, timeout=60)


def focus_window_at(x, y):
    """Does what a window manager would, and gives the window's number."""
    window = int(send(f"mousemove {x} {y} getmouselocation").rpartition(":")[2])
    send(f"windowfocus {window}")
    return window


def click_close_button(window):
    """Sends the message that a window manager sends for it."""
    xlib = pytest.importorskip("Xlib.display")
    from Xlib.protocol.event import ClientMessage

    with contextlib.closing(xlib.Display()) as server:
        target = server.create_resource_object("window", window)
        kind, request = map(server.intern_atom, ("WM_PROTOCOLS", "WM_DELETE_WINDOW"))
        target.send_event(
            ClientMessage(window=target, client_type=kind, data=(32, [request, 0, 0, 0, 0]))
        )
        server.sync()
