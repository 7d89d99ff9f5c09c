"""This process's resident memory, in bytes."""

import re
from pathlib import Path


def _status(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)


def now() -> int:
    return _status("VmRSS")


def peak() -> int:
    """Unlike `ru_maxrss`, this does not count the parent's memory from before `exec`."""
    return _status("VmHWM")


def forget_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")
