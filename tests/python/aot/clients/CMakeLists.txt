# Programs that test_installed.py builds against an installed taichi_lite.
cmake_minimum_required(VERSION 3.22)
project(aot_clients LANGUAGES C CXX)

find_package(taichi_lite REQUIRED)
add_compile_options(-Wall -Wextra -Wpedantic -Werror -Wno-missing-field-initializers)

add_executable(from_cpp from_cpp.cpp)
target_include_directories(from_cpp PRIVATE ${MODULES})
target_link_libraries(from_cpp PRIVATE taichi_lite::runtime)

add_executable(from_c from_c.c)
target_link_libraries(from_c PRIVATE taichi_lite::c_api)

add_executable(exporting exporting.cpp)
target_link_libraries(exporting PRIVATE taichi_lite::compiler)

add_executable(with_ops with_ops.cpp)
target_link_libraries(with_ops PRIVATE taichi_lite::compiler)

add_executable(cell_list cell_list.cpp)
target_include_directories(cell_list PRIVATE ${MODULES})
target_link_libraries(cell_list PRIVATE taichi_lite::runtime)

add_executable(export_cell_list export_cell_list.cpp)
target_link_libraries(export_cell_list PRIVATE taichi_lite::compiler)
