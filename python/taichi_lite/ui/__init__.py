"""Windows with 2-D shapes, 3-D scenes and panels of widgets, drawn through Vulkan."""

from taichi_lite.ui._input import Event
from taichi_lite.ui.camera import Camera, ProjectionMode, make_camera
from taichi_lite.ui.canvas import Canvas
from taichi_lite.ui.constants import (
    ALT,
    BACKSPACE,
    CAPSLOCK,
    CTRL,
    DOWN,
    ESCAPE,
    LEFT,
    LMB,
    MMB,
    MOTION,
    PRESS,
    RELEASE,
    RETURN,
    RIGHT,
    RMB,
    SHIFT,
    SPACE,
    TAB,
    UP,
)
from taichi_lite.ui.imgui import Gui
from taichi_lite.ui.scene import Scene
from taichi_lite.ui.window import Window, check_ggui_availability

__all__ = [
    "ALT",
    "BACKSPACE",
    "CAPSLOCK",
    "CTRL",
    "DOWN",
    "ESCAPE",
    "LEFT",
    "LMB",
    "MMB",
    "MOTION",
    "PRESS",
    "RELEASE",
    "RETURN",
    "RIGHT",
    "RMB",
    "SHIFT",
    "SPACE",
    "TAB",
    "UP",
    "Camera",
    "Canvas",
    "Event",
    "Gui",
    "ProjectionMode",
    "Scene",
    "Window",
    "check_ggui_availability",
    "make_camera",
]
