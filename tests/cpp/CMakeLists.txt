find_package(Catch2 CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(taichi_lite_tests ${sources})
target_include_directories(taichi_lite_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(taichi_lite_tests SYSTEM PRIVATE ${TAICHI_LITE_JSON_INCLUDE_DIR})
set_source_files_properties(module_damage.cpp PROPERTIES COMPILE_DEFINITIONS
  TAICHI_LITE_SAVED_MODULES="${PROJECT_SOURCE_DIR}/tests/python/aot/saved_modules")
target_compile_definitions(taichi_lite_tests PRIVATE
  TAICHI_LITE_CATCH2_VERSION=${Catch2_VERSION_MAJOR})
# The tests spend their time in the libraries, and Catch2's macros are slow to optimise.
target_compile_options(taichi_lite_tests PRIVATE -O0)
target_link_libraries(taichi_lite_tests PRIVATE taichi_lite_ops taichi_lite_llvm)
taichi_lite_precompile(taichi_lite_tests testing.h)

if(TARGET Catch2::Catch2WithMain)
  target_link_libraries(taichi_lite_tests PRIVATE Catch2::Catch2WithMain)
else()
  file(CONFIGURE OUTPUT main.cpp CONTENT "#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>\n")
  target_sources(taichi_lite_tests PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/main.cpp)
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/main.cpp PROPERTIES
    SKIP_PRECOMPILE_HEADERS ON)
  target_link_libraries(taichi_lite_tests PRIVATE Catch2::Catch2)
endif()

add_test(NAME cpp COMMAND taichi_lite_tests)
include(dsl_tests.cmake)
