# Compiles the mistakes in dsl_mistakes.cpp, and requires each message that its comments name.
set(source ${CMAKE_CURRENT_LIST_DIR}/dsl_mistakes.cpp)
execute_process(
  COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C
    ${COMPILER} -std=c++20 -fsyntax-only -DTAICHI_LITE_MISTAKES -I${ROOT} -I${HEADERS} ${source}
  ERROR_VARIABLE output)

file(STRINGS ${source} expectations REGEX "^ *// error: ")
if(NOT expectations)
  message(FATAL_ERROR "${source} names no message")
endif()
foreach(expectation IN LISTS expectations)
  string(REGEX REPLACE "^ *// error: " "" text "${expectation}")
  string(REPLACE "+" "\\+" pattern "${text}")
  if(NOT output MATCHES "error: static.assert[^\n]*${pattern}")
    message(FATAL_ERROR "The compiler did not say \"${text}\". It said:\n${output}")
  endif()
endforeach()
