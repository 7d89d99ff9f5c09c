"""Reads the options of `ti.init`, and the `TI_*` variables that override them."""

from __future__ import annotations

import dataclasses
import math
import numbers
import operator
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from taichi_lite._base import _core
from taichi_lite._base.dtypes import DataType, f16, f32, f64, i32, i64
from taichi_lite._runtime import archs, tuning
from taichi_lite._runtime.archs import Arch
from taichi_lite._runtime.log_levels import WARN, is_logging_effective

_DEFAULT_TYPES = {"default_fp": (f16, f32, f64), "default_ip": (i32, i64)}

_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PALS_RANKID", "SLURM_PROCID")


@dataclasses.dataclass(frozen=True)
class Options:
    arch: Arch = archs.cpu
    enable_fallback: bool = True
    default_fp: DataType = f32
    default_ip: DataType = i32
    debug: bool = False
    check_out_of_bound: bool = False
    fast_math: bool = True
    random_seed: int = 0
    visible_device: int = 0
    device_memory_GB: float = 0.0
    device_memory_fraction: float = 0.0
    cuda_stack_limit: int = 0
    default_gpu_block_dim: int = 128
    cpu_max_num_threads: int = 0
    cpu_lanes: int = 0
    cpu_target: str = "native"
    offline_cache: bool = True
    offline_cache_file_path: str = ""
    offline_cache_max_size_of_files: int = 128 << 20
    kernel_profiler: bool = False
    print_ir: bool = False
    print_kernel_llvm_ir: bool = False
    print_kernel_llvm_ir_optimized: bool = False
    print_kernel_asm: bool = False
    # Whether parallel loops on the CPU give the results of running in order. It follows from
    # `cpu_max_num_threads=1` without `cpu_lanes`, and is no argument of `ti.init`.
    in_order: bool = False
    # The options without effect that were given. They too read as attributes.
    tuned: tuple[tuple[str, object], ...] = ()

    if not TYPE_CHECKING:  # a checker would then accept any name

        def __getattr__(self, name: str) -> object:
            if name not in tuning.DEFAULTS:
                raise AttributeError(f"ti.init has no option {name}")
            return dict(self.tuned).get(name, tuning.DEFAULTS[name])


def _choices(name: str) -> Mapping[str, object]:
    if name == "arch":
        return archs.BY_NAME
    if name in _DEFAULT_TYPES:
        return {key: t for t in _DEFAULT_TYPES[name] for key in (str(t.bits), t.name)}
    return {"0": False, "1": True, "false": False, "true": True, "off": False, "on": True}


def _parse_variable(name: str, text: str) -> object:
    kind = type(getattr(Options, name))
    try:
        return kind(text) if kind in (int, float, str) else _choices(name)[text.lower()]
    except (KeyError, ValueError):
        number = {int: "an integer", float: "a number"}.get(kind)
        expected = number or f"one of {', '.join(_choices(name))}"
        raise ValueError(f"TI_{name.upper()} must be {expected}, not {text!r}") from None


def _checked(name: str, value: Any) -> Any:
    if name in _DEFAULT_TYPES:
        if not any(value is allowed for allowed in _DEFAULT_TYPES[name]):
            choices = ", ".join(f"ti.{allowed}" for allowed in _DEFAULT_TYPES[name])
            raise ValueError(f"{name} must be one of {choices}, not {value!r}")
        return value
    kind = type(getattr(Options, name))
    if kind is bool and value in (False, True):
        return bool(value)
    if kind is str and isinstance(value, (str, os.PathLike)):
        return os.fsdecode(value)
    if kind is int and hasattr(value, "__index__"):
        limit = 2**63 if name == "offline_cache_max_size_of_files" else 2**31
        if name != "random_seed" and not 0 <= value < limit:
            raise ValueError(f"{name} cannot be {value}")
        return operator.index(value)
    if kind is float and isinstance(value, numbers.Real):
        if not 0 <= float(value) <= (1 if name == "device_memory_fraction" else math.inf):
            raise ValueError(f"{name} cannot be {value}")
        return float(value)
    raise TypeError(f"{name} must be of type {kind.__name__}, not {value!r}")


def _choose_arch(wanted: object, options: Options) -> Arch:
    candidates: list[Any] = list(wanted) if isinstance(wanted, (list, tuple)) else [wanted]
    if not candidates or not all(isinstance(arch, Arch) for arch in candidates):
        raise TypeError(f"arch must be a backend such as ti.cpu, or a list of them, not {wanted!r}")
    because = ""
    for arch in candidates:
        if arch is archs.cpu:
            return Arch.x64
        if arch is archs.cuda:
            problem = _core.Runtime.cuda_unusable_because(options.visible_device)
            if problem is None:
                return Arch.cuda
            because = f". CUDA: {problem}"
    names = "gpu" if candidates == archs.gpu else ", ".join(arch.name for arch in candidates)
    if not options.enable_fallback:
        raise RuntimeError(f"arch={names} is not available, and enable_fallback is False{because}")
    message = f"arch={names} is not available; falling back to the CPU{because}"
    if is_logging_effective(WARN):
        warnings.warn(message, stacklevel=4)  # the line that called ti.init
    return Arch.x64


def _launcher_rank() -> int | None:
    """This process's number in an MPI job, going by the variables that launchers set."""
    ranks = (os.environ.get(name, "") for name in _RANK_VARIABLES)
    return next((int(rank) for rank in ranks if rank.isdecimal()), None)


def _read_variables(names: Iterable[str]) -> dict[str, object]:
    texts = {name: os.environ.get(f"TI_{name.upper()}", "").strip() for name in names}
    return {name: _parse_variable(name, text) for name, text in texts.items() if text}


def read_cache_options() -> Options:
    """The default options, but for what the variables say of the disk cache."""
    names = [field.name for field in dataclasses.fields(Options)]
    given = _read_variables(name for name in names if name.startswith("offline_cache"))
    return Options(**{name: _checked(name, value) for name, value in given.items()})


def read_options(arguments: Mapping[str, object]) -> Options:
    """The options for these keyword arguments of `ti.init`. None stands for the default."""
    given = dict(arguments)
    tuned = tuple((name, given.pop(name)) for name in tuning.DEFAULTS if name in given)
    derived = "in_order", "tuned"
    names = [field.name for field in dataclasses.fields(Options) if field.name not in derived]
    if unknown := sorted(given.keys() - set(names)):
        raise KeyError(f"ti.init has no option {', '.join(unknown)}")
    given |= _read_variables(names)
    if given.get("random_seed") is None:
        given["random_seed"] = _launcher_rank()
    wanted = given.pop("arch", None)
    chosen = {k: _checked(k, v) for k, v in given.items() if v is not None}
    in_order = chosen.get("cpu_max_num_threads") == 1 and "cpu_lanes" not in chosen
    options = Options(**chosen, in_order=in_order, tuned=tuned)
    if wanted is None:
        return options
    return dataclasses.replace(options, arch=_choose_arch(wanted, options))
