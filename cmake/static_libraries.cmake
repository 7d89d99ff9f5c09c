# Links every library but glibc's and libgcc_s statically, as a manylinux wheel needs.
# scripts/wheels/ passes this file as CMAKE_PROJECT_INCLUDE.

# libgcc_s stays shared. glibc unwinds an exiting thread with it, and the frames of that thread must
# not answer from a second copy of the unwinder.
add_link_options(-static-libstdc++)

if(TAICHI_LITE_PYTHON)
  set(ZLIB_USE_STATIC_LIBS ON)
  # LLVM's package asks for zstd under this name, and defines it only if we have not.
  find_library(zstd_archive libzstd.a REQUIRED)
  add_library(zstd::libzstd_shared STATIC IMPORTED)
  set_target_properties(zstd::libzstd_shared PROPERTIES IMPORTED_LOCATION ${zstd_archive})
endif()
