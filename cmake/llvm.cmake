# Finds LLVM and defines taichi_lite_llvm, which links the parts that we use statically.

find_package(LLVM 22.1 CONFIG QUIET HINTS /usr/lib/llvm-22)
if(NOT LLVM_FOUND)
  message(FATAL_ERROR
    "Building taichi_lite from source needs LLVM 22, which was not found. On Debian or Ubuntu:\n"
    "  sudo apt-get install llvm-22-dev libzstd-dev zlib1g-dev\n"
    "If the distribution has no llvm-22-dev, first add the repository at https://apt.llvm.org. "
    "For an LLVM installed elsewhere, set LLVM_DIR to the folder that holds LLVMConfig.cmake.")
endif()

# LLVM's package names these targets even where it could not find them.
if((LLVM_ENABLE_ZLIB AND NOT TARGET ZLIB::ZLIB) OR (LLVM_ENABLE_ZSTD AND NOT zstd_FOUND))
  message(FATAL_ERROR
    "LLVM needs the development files of zlib and zstd. On Debian or Ubuntu:\n"
    "  sudo apt-get install libzstd-dev zlib1g-dev")
endif()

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
