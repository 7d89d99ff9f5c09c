file(GLOB sources CONFIGURE_DEPENDS *.cpp)
# The extras are link-time optimisation and stripping, which make every relink slow.
pybind11_add_module(_core MODULE NO_EXTRAS ${sources})
target_link_libraries(_core PRIVATE taichi_lite_ops)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION taichi_lite)
else()
  set_target_properties(_core PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/taichi_lite)
endif()
