"""The names of keys, of mouse buttons and of what happens to them."""

PRESS, RELEASE, MOTION = "Press", "Release", "Motion"
SHIFT, CTRL, ALT, CAPSLOCK = "Shift", "Control", "Alt", "CapsLock"
ESCAPE, RETURN, TAB, BACKSPACE, SPACE = "Escape", "Return", "Tab", "BackSpace", " "
UP, DOWN, LEFT, RIGHT = "Up", "Down", "Left", "Right"
LMB, MMB, RMB = "LMB", "MMB", "RMB"
