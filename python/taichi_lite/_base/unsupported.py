"""The names of Taichi that taichi_lite lacks, so that using one says what is missing."""

from __future__ import annotations

_FEATURES = {
    "meshes": "Mesh MeshInstance mesh_local mesh_patch_idx",
    "hardware counters in the profiler": "CuptiMetric collect_kernel_profiler_metrics "
    "get_predefined_cupti_metrics set_kernel_profiler_metrics set_kernel_profiler_toolkit",
}
_FEATURE_OF = {name: feature for feature, names in _FEATURES.items() for name in names.split()}


class UnsupportedFeatureError(NotImplementedError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` reports the feature as absent."""


def missing_attribute(module: str, name: str) -> AttributeError:
    if name in _FEATURE_OF:
        return UnsupportedFeatureError(
            f"{module}.{name} is not available: taichi_lite does not support {_FEATURE_OF[name]}"
        )
    return AttributeError(f"module '{module}' has no attribute '{name}'")
