taichi_lite_extension(_core)
target_link_libraries(_core PRIVATE taichi_lite_ops)

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION taichi_lite/_base)
else()
  set_target_properties(_core PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/taichi_lite/_base)
endif()
