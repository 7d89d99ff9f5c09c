find_package(Threads REQUIRED)

taichi_lite_library(runtime)
# Both are compiled in from their headers, so a program that uses the runtime needs neither.
target_include_directories(taichi_lite_runtime SYSTEM PRIVATE
  ${TAICHI_LITE_JSON_INCLUDE_DIR} ${TAICHI_LITE_XXHASH_INCLUDE_DIR})
target_link_libraries(taichi_lite_runtime PUBLIC Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
# The library stays under 1 MB. A section for each function would take a fifth of that in headers,
# and the code that loads modules, describes layouts or waits for a GPU gains nothing from speed.
target_compile_options(taichi_lite_runtime PRIVATE -fno-function-sections -fno-data-sections)
# GCC keeps an inline function apart, in a section of its own, in the hope that the linker finds it
# in other files too. Most of these are used once, and take less room inlined.
set(for_size -Os)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  list(APPEND for_size --param=comdat-sharing-probability=0)
endif()
file(GLOB seldom_run CONFIGURE_DEPENDS cuda/*.cpp module/manifest*.cpp)
set_source_files_properties(${seldom_run}
  module/files.cpp module/loaded_module.cpp module/shared_library.cpp module/targets.cpp
  cpu/control_groups.cpp cpu/core_count.cpp cpu/pages.cpp cpu/reservation.cpp cpu/spare_memory.cpp
  module/prototype.cpp module/view_checks.cpp
  graph_outline.cpp message.cpp staging.cpp module/c_api.cpp sparse/stored_cells.cpp
  layout.cpp quant/format.cpp quant/packed_view.cpp sparse/sparse_layout.cpp sparse/tree.cpp
  PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:${for_size}>")

# The runtime as a shared library for other languages. It exports only the C API.
add_library(taichi_lite_c SHARED module/c_api.cpp)
target_link_libraries(taichi_lite_c PRIVATE taichi_lite_runtime)
file(CONFIGURE OUTPUT c_api.map CONTENT "{ global: taichi_lite_*; local: *; };\n")
target_link_options(taichi_lite_c PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/c_api.map LINKER:-z,defs)
