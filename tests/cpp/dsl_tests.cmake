# The C++ kernel language's example, and those of its tests that need more than Catch2.
find_package(Eigen3 CONFIG REQUIRED)
target_link_libraries(taichi_lite_tests PRIVATE Eigen3::Eigen)

add_executable(nbody ${PROJECT_SOURCE_DIR}/examples/nbody.cpp)
target_link_libraries(nbody PRIVATE taichi_lite_codegen Eigen3::Eigen)
target_compile_options(nbody PRIVATE -O0)
add_test(NAME nbody COMMAND nbody cpu)

add_test(NAME nbody_on_simulator COMMAND nbody cuda)
add_test(NAME dsl_on_simulator COMMAND taichi_lite_tests [dsl])
set_tests_properties(nbody_on_simulator dsl_on_simulator PROPERTIES ENVIRONMENT_MODIFICATION
  "TI_ARCH=set:cuda;LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:cuda_simulator>")

add_test(NAME dsl_mistakes COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER}
  -DROOT=${PROJECT_SOURCE_DIR} -DHEADERS=${TAICHI_LITE_INCLUDE_DIR}
  -P ${CMAKE_CURRENT_LIST_DIR}/dsl_mistakes.cmake)

# The check of a body's effects must hold when the optimiser lays out the user's stack frames.
set_source_files_properties(dsl_bodies.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
