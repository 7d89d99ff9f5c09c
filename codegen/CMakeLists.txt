find_package(LLVM 22.1 CONFIG REQUIRED HINTS /usr/lib/llvm-22)
llvm_map_components_to_libnames(llvm_libraries OrcJIT Passes X86CodeGen X86Desc X86Info)

taichi_lite_library(codegen)
target_include_directories(taichi_lite_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(taichi_lite_codegen PUBLIC taichi_lite_language PRIVATE ${llvm_libraries})
