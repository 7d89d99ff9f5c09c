include(${PROJECT_SOURCE_DIR}/cmake/llvm.cmake)

taichi_lite_library(codegen)
taichi_lite_precompile(taichi_lite_codegen <llvm/IR/IRBuilder.h>)
target_link_libraries(taichi_lite_codegen PUBLIC taichi_lite_language PRIVATE taichi_lite_llvm)

# These files decide what becomes of an LLVM module, so the disk cache's keys depend on them.
set(translators llvm/back_end.cpp llvm/function_parts.cpp llvm/long_functions.cpp
  llvm/machine.cpp llvm/ptx_reductions.cpp llvm/signed_zeros.cpp llvm/stop_polls.cpp
  llvm/x86_fences.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${translators})
foreach(translator ${translators})
  file(SHA1 ${CMAKE_CURRENT_SOURCE_DIR}/${translator} digest)
  string(APPEND translator_id ${digest})
endforeach()
set_source_files_properties(llvm/machine.cpp PROPERTIES
  COMPILE_DEFINITIONS TAICHI_LITE_TRANSLATOR_ID="${translator_id}")
