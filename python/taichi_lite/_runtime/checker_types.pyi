"""The keywords of `ti.init`, for editors to offer and to check. None of this exists at run time."""

import os
from typing import TypedDict

class _OptionsWithoutEffect(TypedDict, total=False):
    _test_mode: object
    ad_stack_size: object
    advanced_optimization: object
    allow_nv_shader_extension: object
    auto_mesh_local_default_occupacy: object
    cache_loop_invariant_global_vars: object
    cfg_optimization: object
    cpu_block_dim_adaptive: object
    default_cpu_block_dim: object
    default_up: object
    demote_dense_struct_fors: object
    demote_no_access_mesh_fors: object
    detect_read_only: object
    experimental_auto_mesh_local: object
    flatten_if: object
    force_scalarize_matrix: object
    gdb_trigger: object
    gpu_max_reg: object
    half2_vectorization: object
    lower_access: object
    make_block_local: object
    make_cpu_multithreading_loop: object
    make_mesh_block_local: object
    make_thread_local: object
    max_block_dim: object
    mesh_localize_all_attr_mappings: object
    mesh_localize_from_end_mapping: object
    mesh_localize_to_end_mapping: object
    move_loop_invariant_outside_if: object
    num_compile_threads: object
    offline_cache_cleaning_factor: object
    offline_cache_cleaning_policy: object
    opt_level: object
    optimize_mesh_reordered_mapping: object
    print_accessor_ir: object
    print_full_traceback: object
    print_ir_dbg_info: object
    print_kernel_amdgcn: object
    print_preprocessed_ir: object
    print_struct_llvm_ir: object
    quant_opt_atomic_demotion: object
    quant_opt_store_fusion: object
    real_matrix_scalarize: object
    require_version: object
    saturating_grid_dim: object
    short_circuit_operators: object
    simplify_after_lower_access: object
    simplify_before_lower_access: object
    timeline: object
    unrolling_limit: object
    use_llvm: object
    verbose: object
    verbose_kernel_launches: object
    vk_api_version: object

class InitOptions(_OptionsWithoutEffect, total=False):
    enable_fallback: bool | None
    debug: bool | None
    check_out_of_bound: bool | None
    fast_math: bool | None
    random_seed: int | None
    visible_device: int | None
    device_memory_GB: float | None
    device_memory_fraction: float | None
    cuda_stack_limit: int | None
    default_gpu_block_dim: int | None
    cpu_max_num_threads: int | None
    cpu_lanes: int | None
    cpu_target: str | None
    offline_cache: bool | None
    offline_cache_file_path: str | os.PathLike[str] | None
    offline_cache_max_size_of_files: int | None
    kernel_profiler: bool | None
    print_ir: bool | None
    print_kernel_llvm_ir: bool | None
    print_kernel_llvm_ir_optimized: bool | None
    print_kernel_asm: bool | None
    log_level: str | None
