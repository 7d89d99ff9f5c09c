# Installs the libraries, their headers and the files for find_package(taichi_lite).

include(CMakePackageConfigHelpers)

# A wheel holds the runtime alone, inside the Python package.
if(SKBUILD)
  set(prefix taichi_lite/native/)
endif()
set(package_folder ${prefix}lib/cmake/taichi_lite)
set(header_folder ${prefix}include/taichi_lite)

function(taichi_lite_install_libraries component)
  install(TARGETS ${ARGN} EXPORT ${component}
    ARCHIVE DESTINATION ${prefix}lib COMPONENT ${component}
    LIBRARY DESTINATION ${prefix}lib COMPONENT ${component}
    INCLUDES DESTINATION ${prefix}include)
  install(EXPORT ${component} NAMESPACE taichi_lite:: FILE ${component}_targets.cmake
    DESTINATION ${package_folder} COMPONENT ${component})
endfunction()

set_target_properties(taichi_lite_runtime PROPERTIES EXPORT_NAME runtime)
set_target_properties(taichi_lite_c PROPERTIES EXPORT_NAME c_api)
target_compile_features(taichi_lite_runtime INTERFACE cxx_std_20)
taichi_lite_install_libraries(runtime taichi_lite_runtime taichi_lite_c)

# The headers that a program includes, and those that they include in turn.
foreach(header
    module/c_api.h module/module.h module/module_error.h module/view.h
    cpu/cpu_device.h cpu/kernel_abi.h cuda/cuda_device.h cuda/kernel_abi.h
    box.h device.h dtype.h error.h field_view.h half.h launch_seeds.h layout.h message.h placement.h
    reduction.h signature.h strided_copy.h sparse/sparse_layout.h sparse/tree.h)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES runtime/${header} DESTINATION ${header_folder}/runtime/${folder} COMPONENT runtime)
endforeach()

write_basic_package_version_file(taichi_liteConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/taichi_liteConfig.cmake ${PROJECT_BINARY_DIR}/taichi_liteConfigVersion.cmake
  DESTINATION ${package_folder} COMPONENT runtime)

if(TAICHI_LITE_COMPILER AND NOT SKBUILD)
  add_library(taichi_lite_compiler INTERFACE)
  target_link_libraries(taichi_lite_compiler INTERFACE taichi_lite_ops)
  set(libraries language codegen ops llvm compiler)
  foreach(library ${libraries})
    set_target_properties(taichi_lite_${library} PROPERTIES EXPORT_NAME ${library})
  endforeach()
  list(TRANSFORM libraries PREPEND taichi_lite_)
  taichi_lite_install_libraries(compiler ${libraries})

  # The kernel language is templates over the frontend, so it needs the frontend's headers.
  install(DIRECTORY taichi_lite/ DESTINATION ${header_folder} COMPONENT compiler
    FILES_MATCHING PATTERN *.h PATTERN analysis EXCLUDE PATTERN passes EXCLUDE)
  install(FILES runtime/graph_outline.h runtime/staging.h
    DESTINATION ${header_folder}/runtime COMPONENT compiler)
  install(DIRECTORY codegen/ DESTINATION ${header_folder}/codegen COMPONENT compiler
    FILES_MATCHING PATTERN *.h
    PATTERN disk_cache.h EXCLUDE
    PATTERN recent_code.h EXCLUDE
    PATTERN aot EXCLUDE PATTERN llvm EXCLUDE PATTERN nvptx EXCLUDE PATTERN x64 EXCLUDE)
  install(FILES codegen/aot/exporter.h DESTINATION ${header_folder}/codegen/aot COMPONENT compiler)
  install(FILES ops/algorithms.h ops/array.h ops/context.h ops/ops.h ops/sorting.h
    ops/sorting_graphs.h
    DESTINATION ${header_folder}/ops COMPONENT compiler)
  install(FILES runtime/quant/format.h DESTINATION ${header_folder}/runtime/quant COMPONENT compiler)
  install(FILES runtime/cpu/waiting.h DESTINATION ${header_folder}/runtime/cpu COMPONENT compiler)
endif()
