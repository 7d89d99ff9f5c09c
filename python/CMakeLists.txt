find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT pybind11_DIR)
  execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
    OUTPUT_VARIABLE pybind11_hint OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
find_package(pybind11 3.0 CONFIG REQUIRED HINTS ${pybind11_hint})

# Adds an extension from every source file in the current folder.
function(taichi_lite_extension name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  # The extras are link-time optimisation and stripping, which make every relink slow.
  pybind11_add_module(${name} MODULE NO_EXTRAS ${sources} ../daemon_threads.cpp)
  target_link_options(${name} PRIVATE LINKER:--wrap=__gxx_personality_v0)
endfunction()

add_subdirectory(bindings)
add_subdirectory(eigen)
