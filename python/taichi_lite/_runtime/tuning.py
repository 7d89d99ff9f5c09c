"""The options that tune parts of Taichi which have no counterpart here, and change no result."""

from __future__ import annotations

from taichi_lite._base.dtypes import u32

_ON = """advanced_optimization allow_nv_shader_extension cache_loop_invariant_global_vars
    cfg_optimization cpu_block_dim_adaptive demote_dense_struct_fors demote_no_access_mesh_fors
    detect_read_only lower_access make_block_local make_cpu_multithreading_loop
    make_mesh_block_local make_thread_local mesh_localize_to_end_mapping
    optimize_mesh_reordered_mapping print_ir_dbg_info quant_opt_atomic_demotion
    quant_opt_store_fusion real_matrix_scalarize short_circuit_operators
    simplify_after_lower_access simplify_before_lower_access use_llvm verbose"""
_OFF = """experimental_auto_mesh_local flatten_if force_scalarize_matrix gdb_trigger
    half2_vectorization mesh_localize_all_attr_mappings mesh_localize_from_end_mapping
    move_loop_invariant_outside_if print_accessor_ir print_full_traceback print_kernel_amdgcn
    print_preprocessed_ir print_struct_llvm_ir timeline verbose_kernel_launches _test_mode"""

# What `ti.cfg` shows of each unless `ti.init` was given it.
DEFAULTS: dict[str, object] = {
    **dict.fromkeys(_ON.split(), True),
    **dict.fromkeys(_OFF.split(), False),
    "ad_stack_size": 0,
    "auto_mesh_local_default_occupacy": 4,
    "default_cpu_block_dim": 32,
    "default_up": u32,
    "gpu_max_reg": 0,
    "log_level": "info",
    "max_block_dim": 1024,
    "num_compile_threads": 4,
    "offline_cache_cleaning_factor": 0.25,
    "offline_cache_cleaning_policy": "lru",
    "opt_level": 1,
    "require_version": None,
    "saturating_grid_dim": 0,
    "unrolling_limit": 32,
    "vk_api_version": "",
}
