# Defines taichi_lite_llvm, which links the parts of LLVM that we use statically.

llvm_map_components_to_libnames(llvm_libraries JITLink Passes BitWriter X86CodeGen X86Desc X86Info
  NVPTXCodeGen NVPTXDesc NVPTXInfo)

add_library(taichi_lite_llvm INTERFACE)
target_include_directories(taichi_lite_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(taichi_lite_llvm INTERFACE ${llvm_libraries})
# Hidden symbols let the process hold another LLVM, such as Numba's. A sanitizer's runtime is a
# static library too, and has to export its malloc.
if(NOT TAICHI_LITE_SANITIZE)
  target_link_options(taichi_lite_llvm INTERFACE LINKER:--exclude-libs,ALL)
endif()
# LLVM lists libraries, such as Z3, that only the parts we leave out need.
target_link_options(taichi_lite_llvm INTERFACE LINKER:--as-needed)
