include(${PROJECT_SOURCE_DIR}/cmake/llvm.cmake)

taichi_lite_library(codegen)
taichi_lite_precompile(taichi_lite_codegen <llvm/IR/IRBuilder.h>)
target_link_libraries(taichi_lite_codegen PUBLIC taichi_lite_language PRIVATE taichi_lite_llvm)
