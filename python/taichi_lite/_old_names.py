"""Names that Taichi has moved, and that older programs still use."""

from __future__ import annotations

import importlib
import operator
import warnings

NEW_PLACES = {
    "PLYWriter": "tools.PLYWriter",
    "Tape": "ad.Tape",
    "VideoManager": "tools.VideoManager",
    "any_arr": "types.ndarray",
    "clear_all_gradients": "ad.clear_all_gradients",
    "clear_kernel_profile_info": "profiler.clear_kernel_profiler_info",
    "ext_arr": "types.ndarray",
    "imread": "tools.imread",
    "imresize": "tools.imresize",
    "imshow": "tools.imshow",
    "imwrite": "tools.imwrite",
    "kernel_profiler_total_time": "profiler.get_kernel_profiler_total_time",
    "print_kernel_profile_info": "profiler.print_kernel_profiler_info",
    "query_kernel_profile_info": "profiler.query_kernel_profiler_info",
}


def look_up(name: str) -> object:
    place = NEW_PLACES[name]
    warnings.warn(f"ti.{name} is now ti.{place}", DeprecationWarning, stacklevel=3)
    return operator.attrgetter(place)(importlib.import_module("taichi_lite"))
