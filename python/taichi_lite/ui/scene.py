"""The shapes and lights of a 3-D picture."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite.ui import _arguments, _shapes
from taichi_lite.ui._draws import MOST_LIGHTS, Draw, Frame, View
from taichi_lite.ui._shapes import Selection
from taichi_lite.ui.camera import Camera

_GREY = (0.5, 0.5, 0.5)


class Scene:
    """A 3-D scene of shapes, lights and a camera, which `Canvas.scene` draws.

    Add the shapes and point lights anew for each frame. The camera and the ambient light stay.
    """

    def __init__(self) -> None:
        self._camera = Camera()
        self._ambient: tuple[float, ...] = (0.1, 0.1, 0.1)
        self._lights: list[NDArray[np.float64]] = []
        self._draws: list[Draw] = []

    def _add(self, draw: Draw) -> None:
        self._draws.append(draw)

    def _take_view(self, size: tuple[int, int]) -> View:
        projection = self._camera.get_projection_matrix(size[0] / size[1])
        view = View(self._camera.get_view_matrix(), projection, self._ambient, tuple(self._lights))
        self._lights = []
        return view

    def _draw_on(self, frame: Frame) -> None:
        view = self._take_view(frame.size)
        frame.prepare_change()
        draws, self._draws = self._draws, []
        for draw in draws:
            frame.add(draw, view)

    def set_camera(self, camera: Camera) -> None:
        """Looks through the camera as it is now. Call this again after moving it."""
        if not isinstance(camera, Camera):
            raise TypeError(f"set_camera() needs a ti.ui.Camera, not {type(camera).__name__}")
        self._camera = copy.deepcopy(camera)

    def ambient_light(self, color: Any) -> None:
        """Sets the light that reaches every surface alike, at first (0.1, 0.1, 0.1)."""
        self._ambient = tuple(_arguments.colour(color))

    def point_light(self, pos: Any, color: Any) -> None:
        """Adds a light for this frame. It casts no shadow, and does not fade with distance."""
        if len(self._lights) == MOST_LIGHTS:
            raise ValueError(
                f"a scene has at most {MOST_LIGHTS} point lights; canvas.scene(scene) removes them"
            )
        self._lights.append(np.array([_arguments.triple(pos, "pos"), _arguments.colour(color)]))

    def particles(
        self,
        centers: Any,
        radius: float,
        color: Any = _GREY,
        per_vertex_color: Any = None,
        per_vertex_radius: Any = None,
        index_offset: int = 0,
        index_count: int | None = None,
    ) -> None:
        """Adds a sphere at each centre, or at `index_count` of them from `index_offset` on."""
        centres = _arguments.points(centers, "centers", 3)
        radii = _arguments.radii(radius, per_vertex_radius, len(centres))
        colours = _arguments.colours(color, per_vertex_color, len(centres))
        part = _arguments.part(len(centres), "index", index_offset, index_count)
        self._add(_shapes.spheres(centres, radii, colours, part))

    def lines(
        self,
        vertices: Any,
        width: float,
        indices: Any = None,
        color: Any = _GREY,
        per_vertex_color: Any = None,
        vertex_offset: int = 0,
        vertex_count: int | None = None,
        index_offset: int = 0,
        index_count: int | None = None,
    ) -> None:
        """Adds a line, `width` pixels wide, for each two vertices or indices. See `mesh`."""
        points = _arguments.points(vertices, "vertices", 3)
        colours = _arguments.colours(color, per_vertex_color, len(points))
        selection = Selection(indices, vertex_offset, vertex_count, index_offset, index_count)
        self._add(_shapes.lines(points, colours, width, selection))

    def mesh(
        self,
        vertices: Any,
        indices: Any = None,
        normals: Any = None,
        color: Any = _GREY,
        per_vertex_color: Any = None,
        two_sided: bool = False,
        vertex_offset: int = 0,
        vertex_count: int | None = None,
        index_offset: int = 0,
        index_count: int | None = None,
        show_wireframe: bool = False,
    ) -> None:
        """Adds a triangle for each three vertices or indices, anticlockwise as seen from its front.

        Without indices, it draws `vertex_count` vertices from `vertex_offset` on. With them, it
        draws `index_count` indices from `index_offset` on, and adds `vertex_offset` to each.
        A back takes no light from its own side unless the mesh is `two_sided`.
        """
        self.mesh_instance(
            vertices,
            indices,
            normals,
            color,
            per_vertex_color,
            two_sided,
            vertex_offset=vertex_offset,
            vertex_count=vertex_count,
            index_offset=index_offset,
            index_count=index_count,
            show_wireframe=show_wireframe,
        )

    def mesh_instance(
        self,
        vertices: Any,
        indices: Any = None,
        normals: Any = None,
        color: Any = _GREY,
        per_vertex_color: Any = None,
        two_sided: bool = False,
        transforms: Any = None,
        instance_offset: int = 0,
        instance_count: int | None = None,
        vertex_offset: int = 0,
        vertex_count: int | None = None,
        index_offset: int = 0,
        index_count: int | None = None,
        show_wireframe: bool = False,
        *,
        relight: bool = False,
    ) -> None:
        """Adds a copy of a mesh for each 4 x 4 matrix, which takes a vertex to `matrix @ vertex`.

        As in Taichi, every copy is shaded like the original. With `relight`, each is lit where
        it stands and as it is turned.
        """
        points = _arguments.points(vertices, "vertices", 3)
        if transforms is not None:
            transforms = _arguments.transforms(transforms)
            part = _arguments.part(len(transforms), "instance", instance_offset, instance_count)
            transforms = transforms[part]
        draw = _shapes.mesh(
            points,
            None if normals is None else _arguments.normals(normals, len(points)),
            _arguments.colours(color, per_vertex_color, len(points)),
            Selection(indices, vertex_offset, vertex_count, index_offset, index_count),
            transforms,
            two_sided=bool(two_sided),
            wireframe=bool(show_wireframe),
            relight=bool(relight),
        )
        self._add(draw)


class WindowScene(Scene):
    """The scene of `Window.get_scene`. Its shapes and the canvas's are drawn in call order."""

    def __init__(self, frame: Frame) -> None:
        super().__init__()
        self._frame = frame

    def _add(self, draw: Draw) -> None:
        self._frame.add(draw, None)

    def _draw_on(self, frame: Frame) -> None:
        if frame is not self._frame:
            raise ValueError("this scene belongs to another window; use this one's get_scene()")
        frame.set_scene_view(self._take_view(frame.size))

    def _drop_lights(self) -> None:
        self._lights = []
