# Instruments everything with the sanitizers in TAICHI_LITE_SANITIZE. CMakePresets.json sets it.

set(TAICHI_LITE_SANITIZE "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")

if(TAICHI_LITE_SANITIZE)
  add_compile_options(-fsanitize=${TAICHI_LITE_SANITIZE} -fno-sanitize-recover=all
    -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TAICHI_LITE_SANITIZE})
  # This check reads the bytes before a function's entry, where a JIT kernel has no memory.
  add_compile_options($<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
endif()

# Parses the standard library and these headers once for a sanitized target. Other builds do
# without: they rely on ccache, and must notice a missing include.
function(taichi_lite_precompile target)
  if(TAICHI_LITE_SANITIZE)
    target_precompile_headers(${target} PRIVATE <algorithm> <filesystem> <functional> <map> <memory>
      <mutex> <optional> <ranges> <span> <sstream> <unordered_map> <vector> ${ARGN})
  endif()
endfunction()
