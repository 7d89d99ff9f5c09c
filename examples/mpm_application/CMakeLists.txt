# A project of its own, built against an installed taichi_lite. docs/aot.md has the commands.
cmake_minimum_required(VERSION 3.22)
project(mpm_application LANGUAGES CXX)

find_package(taichi_lite REQUIRED COMPONENTS runtime)
find_path(MODULES mpm/module.h PATHS ${PROJECT_SOURCE_DIR}/../../output REQUIRED
  DOC "The folder that mpm_export.py saved to")

add_executable(mpm_application main.cpp)
target_include_directories(mpm_application PRIVATE ${MODULES})
target_link_libraries(mpm_application PRIVATE taichi_lite::runtime)
