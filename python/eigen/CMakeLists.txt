# A module of its own, so that Eigen's solvers reach neither _core nor the runtime library.
taichi_lite_extension(_eigen)
target_link_libraries(_eigen PRIVATE Eigen3::Eigen)
# Eigen would put several temporaries of 128 KiB on the stack, which a thread may not have.
target_compile_definitions(_eigen PRIVATE EIGEN_MPL2_ONLY EIGEN_STACK_ALLOCATION_LIMIT=2048)
# The package imports both, so whatever builds _core builds this too.
add_dependencies(_core _eigen)

if(SKBUILD)
  install(TARGETS _eigen LIBRARY DESTINATION taichi_lite/linalg)
else()
  set_target_properties(_eigen PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/taichi_lite/linalg)
endif()
