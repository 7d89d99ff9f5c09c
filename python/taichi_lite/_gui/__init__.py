"""`ti.GUI`: a canvas, the screen that shows it, and the events that come back."""

from taichi_lite._gui.colours import hex_to_rgb, rgb_to_hex
from taichi_lite._gui.gui import GUI

__all__ = ["GUI", "hex_to_rgb", "rgb_to_hex"]
