# find_package(taichi_lite [COMPONENTS runtime compiler]) defines:
#
#   taichi_lite::runtime   loads and runs saved modules; a static library
#   taichi_lite::c_api     the same behind the C API; a shared library
#   taichi_lite::compiler  compiles and exports kernels; defined only where LLVM 22 is found

include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/runtime_targets.cmake)
set(taichi_lite_runtime_FOUND TRUE)

set(taichi_lite_compiler_FOUND FALSE)
if((NOT taichi_lite_FIND_COMPONENTS OR "compiler" IN_LIST taichi_lite_FIND_COMPONENTS)
    AND EXISTS ${CMAKE_CURRENT_LIST_DIR}/compiler_targets.cmake)
  # LLVM's package tests its own dependencies with the C compiler.
  enable_language(C)
  find_package(LLVM 22.1 CONFIG QUIET HINTS /usr/lib/llvm-22)
  if(LLVM_FOUND)
    include(${CMAKE_CURRENT_LIST_DIR}/compiler_targets.cmake)
    set(taichi_lite_compiler_FOUND TRUE)
  endif()
endif()

foreach(taichi_lite_component IN LISTS taichi_lite_FIND_COMPONENTS)
  if(taichi_lite_FIND_REQUIRED_${taichi_lite_component}
      AND NOT taichi_lite_${taichi_lite_component}_FOUND)
    set(taichi_lite_FOUND FALSE)
    string(CONCAT taichi_lite_NOT_FOUND_MESSAGE
      "The component '${taichi_lite_component}' is not available. 'runtime' always is. 'compiler' "
      "needs LLVM 22, and comes from `cmake --install`, not from the wheel.")
  endif()
endforeach()
