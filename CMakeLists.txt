cmake_minimum_required(VERSION 3.22)
project(taichi_lite VERSION 0.1.0 LANGUAGES C CXX)

option(TAICHI_LITE_PYTHON "Build the Python extension" OFF)
option(TAICHI_LITE_TESTS "Build the C++ tests" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections)

# GNU ld takes several times as long as lld to link LLVM in.
find_program(TAICHI_LITE_LLD ld.lld HINTS /usr/lib/llvm-22/bin)
if(TAICHI_LITE_LLD)
  cmake_path(GET TAICHI_LITE_LLD PARENT_PATH lld_folder)
  add_link_options(-B${lld_folder} -fuse-ld=lld)
endif()

# Every header is included as "taichi_lite/...", as it is once installed.
set(TAICHI_LITE_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${TAICHI_LITE_INCLUDE_DIR}/taichi_lite)
foreach(folder runtime codegen)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${TAICHI_LITE_INCLUDE_DIR}/taichi_lite/${folder} SYMBOLIC)
endforeach()

# Adds the static library taichi_lite_<name> from every source file under the current folder.
function(taichi_lite_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(taichi_lite_${name} STATIC ${sources})
  target_include_directories(taichi_lite_${name} PUBLIC
    $<BUILD_INTERFACE:${TAICHI_LITE_INCLUDE_DIR}> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
endfunction()

add_subdirectory(runtime)
add_subdirectory(taichi_lite)
add_subdirectory(codegen)
if(TAICHI_LITE_PYTHON)
  add_subdirectory(python/bindings)
endif()
if(SKBUILD)
  include(cmake/wheel_licenses.cmake)
endif()
if(TAICHI_LITE_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
