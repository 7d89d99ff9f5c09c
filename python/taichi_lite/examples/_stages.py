"""The two kinds of example, and the window that each is shown in."""

from __future__ import annotations

from pathlib import Path
from typing import Protocol, runtime_checkable

import taichi_lite as ti


class FlatExample(Protocol):
    resolution: tuple[int, int]
    frames: int  # enough to show what it is about

    def __init__(self, size: int = ..., /) -> None: ...
    def advance(self) -> None: ...
    def draw(self, gui: ti.GUI) -> None: ...


@runtime_checkable
class SceneExample(Protocol):
    resolution: tuple[int, int]
    frames: int
    camera: ti.ui.Camera

    def __init__(self, size: int = ..., /) -> None: ...
    def advance(self) -> None: ...
    def adjust(self, panel: ti.ui.Gui) -> None: ...
    def draw(self, window: ti.ui.Window) -> None: ...


class FlatStage:
    def __init__(self, example: FlatExample, name: str, is_shown: bool) -> None:
        self._example = example
        self.window = ti.GUI(name, example.resolution, show_gui=is_shown)

    def is_dismissed(self) -> bool:
        return self.window.get_event(ti.GUI.ESCAPE) or not self.window.running

    def show(self, picture: Path | None) -> None:
        self._example.draw(self.window)
        self.window.show(picture)


class SceneStage:
    def __init__(self, example: SceneExample, name: str, is_shown: bool) -> None:
        self._example = example
        self.window = ti.ui.Window(name, example.resolution, show_window=is_shown, fps_limit=60)

    def is_dismissed(self) -> bool:
        keys = [event.key for event in self.window.get_events(ti.ui.PRESS)]
        return ti.ui.ESCAPE in keys or not self.window.running

    def show(self, picture: Path | None) -> None:
        example, window = self._example, self.window
        if window._screen.has_events:  # with nobody to use it, a panel only hides the scene
            example.camera.track_user_inputs(window, movement_speed=0.02, hold_key=ti.ui.RMB)
            with window.get_gui().sub_window("Controls", 0.01, 0.82, 0.37, 0.17) as panel:
                example.adjust(panel)
                panel.text("Fly: WASDEQ. Look: right button.")
        example.draw(window)
        if picture:
            window.save_image(picture)
        window.show()
