"""`ti.GUI`, and the screens and events that it shares with `ti.ui`."""

from taichi_lite._gui.colours import hex_to_rgb, rgb_to_hex
from taichi_lite._gui.gui import GUI

__all__ = ["GUI", "hex_to_rgb", "rgb_to_hex"]
