# A stand-in for NVIDIA's driver. It is never installed and links nothing of the product.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(cuda_simulator MODULE ${sources})
set_target_properties(cuda_simulator PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
target_include_directories(cuda_simulator PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
# Registers are untyped bytes, and each PTX instruction rounds on its own.
target_compile_options(cuda_simulator PRIVATE
  -fno-strict-aliasing -ffp-contract=off -fno-math-errno -fno-trapping-math -ftree-vectorize)
target_link_options(cuda_simulator PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--no-undefined)

# The simulator runs where it is built, so it may use that machine's vector instructions.
include(CheckCXXSourceRuns)
check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"x86-64-v3\"); }"
  TAICHI_LITE_HOST_HAS_AVX2)
if(TAICHI_LITE_HOST_HAS_AVX2)
  target_compile_options(cuda_simulator PRIVATE -march=x86-64-v3)
endif()

if(Python_EXECUTABLE)
  add_test(NAME simulator COMMAND ${Python_EXECUTABLE} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(simulator PROPERTIES
    ENVIRONMENT SIMULATOR_UNDER_TEST=$<TARGET_FILE:cuda_simulator>)
endif()
