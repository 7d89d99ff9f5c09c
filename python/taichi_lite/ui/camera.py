"""Where a scene is seen from, and through what lens."""

from __future__ import annotations

import enum
import math
import time
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from taichi_lite._values.matrix import Vector
from taichi_lite.ui._arguments import Floats, number, triple
from taichi_lite.ui._input import Input

_NOMINAL_RATE = 60  # frames a second, at which a key moves the camera by its speed each frame
_LONGEST_STEP = 1  # second; a pause, as for compiling, does not fling the camera away
_NEAREST = 1e-7  # of z_far; a z_near of 0 would give everything the same depth
_STEEPEST = 0.999 * math.pi / 2  # looking straight up leaves no way to tell left from right


class ProjectionMode(enum.IntEnum):
    """Whether a camera shows distant things smaller, or all at one scale."""

    Perspective = 0
    Orthogonal = 1


class _HasInput(Protocol):
    _input: Input


def _vector(name: str, *coordinates: Any) -> Any:
    return Vector([number(value, f"each coordinate of {name}") for value in coordinates])


def _unit(vector: NDArray[np.float64]) -> NDArray[np.float64]:
    return vector / math.hypot(*vector)


class Camera:
    """The point of view of a 3-D scene, for `Scene.set_camera`.

    It starts at the origin, and looks along +z with a field of view of 45 degrees.
    """

    def __init__(self) -> None:
        self.position(0, 0, 0)
        self.lookat(0, 0, 1)
        self.up(0, 1, 0)
        self._mode = ProjectionMode.Perspective
        self._fov = 45.0
        self._left, self._right, self._top, self._bottom = -1.0, 1.0, -1.0, 1.0
        self._near, self._far = 0.1, 1000.0
        self._last_time: float | None = None
        self._last_cursor: tuple[float, float] | None = None

    def position(self, x: float, y: float, z: float) -> None:
        """Moves the camera. `curr_position` says where it is."""
        self.curr_position = _vector("position", x, y, z)

    def lookat(self, x: float, y: float, z: float) -> None:
        """Aims the camera at a point, which `curr_lookat` holds."""
        self.curr_lookat = _vector("lookat", x, y, z)

    def up(self, x: float, y: float, z: float) -> None:
        """Sets the direction that appears as up, which `curr_up` holds."""
        self.curr_up = _vector("up", x, y, z)

    def projection_mode(self, mode: ProjectionMode | int) -> None:
        """Chooses `ProjectionMode.Perspective` or `ProjectionMode.Orthogonal`."""
        self._mode = ProjectionMode(mode)

    def fov(self, fov: float) -> None:
        """Sets the vertical field of view of a perspective camera, in degrees."""
        if not 0 < number(fov, "fov") < 180:
            raise ValueError(f"fov must be between 0 and 180 degrees, not {fov}")
        self._fov = number(fov, "fov")

    def left(self, left: float) -> None:
        """Sets the x at the left edge of an orthogonal camera's picture, at first -1."""
        self._left = number(left, "left")

    def right(self, right: float) -> None:
        """Sets the x at the right edge of an orthogonal camera's picture, at first 1."""
        self._right = number(right, "right")

    def top(self, top: float) -> None:
        """Sets the y at the *lower* edge, at first -1. As in Taichi, `top` is below `bottom`."""
        self._top = number(top, "top")

    def bottom(self, bottom: float) -> None:
        """Sets the y at the *upper* edge of an orthogonal camera's picture, at first 1."""
        self._bottom = number(bottom, "bottom")

    def z_near(self, z_near: float) -> None:
        """Hides what is nearer than this, at first 0.1."""
        self._near = number(z_near, "z_near")

    def z_far(self, z_far: float) -> None:
        """Hides what is farther than this, at first 1000."""
        self._far = number(z_far, "z_far")

    def _axes(self) -> tuple[NDArray[np.float64], ...]:
        """The unit vectors that point forwards, to the right, and to the sky."""
        sight = triple(self.curr_lookat, "lookat") - triple(self.curr_position, "position")
        sky = triple(self.curr_up, "up")
        if not sight.any():
            raise ValueError(
                f"the camera is at the point that it looks at, {self.curr_position}; "
                "change its position() or its lookat()"
            )
        if not sky.any():
            raise ValueError("the camera's up() must be a direction, not (0, 0, 0)")
        front, sky = _unit(sight), _unit(sky)
        right = np.cross(front, sky)
        if math.hypot(*right) < 1e-9:  # it looks straight up or down, so any turn will do
            right = np.cross(front, np.roll(np.identity(3)[np.abs(sky).argmax()], 1))
        return front, _unit(right), sky

    def get_view_matrix(self) -> Floats:
        """The 4 x 4 matrix for which `[x, y, z, 1] @ matrix` is the point as the camera sees it."""
        front, right, _ = self._axes()
        matrix = np.identity(4)
        matrix[:3, :3] = np.column_stack([right, np.cross(right, front), -front])
        matrix[3, :3] = -triple(self.curr_position, "position") @ matrix[:3, :3]
        return matrix.astype(np.float32)

    def get_projection_matrix(self, aspect: float) -> Floats:
        """The matrix that goes on to clip space, where depth is 1 at `z_near` and 0 at `z_far`."""
        near, far = self._near, self._far
        if near == far:
            raise ValueError(f"z_near and z_far must differ, but both are {near}")
        matrix = np.zeros((4, 4))
        if self._mode is ProjectionMode.Perspective:
            near = near or far * _NEAREST
            if min(near, far, number(aspect, "aspect")) <= 0:
                raise ValueError(
                    "a perspective camera needs a positive z_near, z_far and aspect, "
                    f"not {near}, {far} and {aspect}"
                )
            matrix[1, 1] = 1 / math.tan(math.radians(self._fov) / 2)
            matrix[0, 0] = matrix[1, 1] / aspect
            matrix[2, 2:] = near / (far - near), -1
            matrix[3, 2] = near * far / (far - near)
        else:
            for axis, (low, high) in enumerate(
                [(self._left, self._right), (self._top, self._bottom)]
            ):
                if low == high:
                    edges = ("left and right", "top and bottom")[axis]
                    raise ValueError(f"the camera's {edges} must differ, but both are {low}")
                matrix[axis, axis], matrix[3, axis] = 2 / (high - low), (high + low) / (low - high)
            matrix[2, 2] = 1 / (far - near)
            matrix[3, 2:] = far / (far - near), 1
        return matrix.astype(np.float32)

    def track_user_inputs(
        self,
        window: _HasInput,
        movement_speed: float = 1.0,
        yaw_speed: float = 2.0,
        pitch_speed: float = 2.0,
        hold_key: str | None = None,
    ) -> None:
        """Flies with W, A, S, D, E and Q, and turns with the mouse while `hold_key` is down.

        A key moves it by `movement_speed` each 60th of a second. Crossing the window turns it by
        `yaw_speed` or `pitch_speed` radians. It ignores the input that a panel is using.
        """
        user, now = window._input, time.perf_counter()
        seconds = 0 if self._last_time is None else min(now - self._last_time, _LONGEST_STEP)
        self._last_time = now
        front, right, sky = self._axes()
        position = triple(self.curr_position, "position")
        if not user.panel_has_keys:
            for ahead, back, direction in (("w", "s", front), ("d", "a", right), ("e", "q", sky)):
                sign = (ahead in user.held) - (back in user.held)
                position += sign * movement_speed * _NOMINAL_RATE * seconds * direction

        is_held = (hold_key is None or hold_key in user.held) and not user.panel_has_mouse
        cursor = user.cursor if is_held and user.has_cursor else None
        if cursor and self._last_cursor and cursor != self._last_cursor:
            yaw = yaw_speed * (cursor[0] - self._last_cursor[0])
            pitch = math.asin(np.clip(front @ sky, -1, 1))
            pitch += pitch_speed * (cursor[1] - self._last_cursor[1])
            pitch = min(max(pitch, -_STEEPEST), _STEEPEST)
            level = math.cos(yaw) * np.cross(sky, right) + math.sin(yaw) * right
            front = math.cos(pitch) * level + math.sin(pitch) * sky
        self._last_cursor = cursor
        self.position(*position)
        self.lookat(*(position + front))


def make_camera() -> Camera:
    """Taichi's older name for `Camera()`."""
    return Camera()
