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
  # A wheel's extensions each hold their own libstdc++, which must not meet another in the process.
  # So they export only their entry point, and share neither types nor exception handlers with
  # other pybind11 modules.
  file(CONFIGURE OUTPUT exports.map CONTENT "{ global: PyInit_*; local: *; };\n")
  target_link_options(${name} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
  target_compile_definitions(${name} PRIVATE PYBIND11_STDLIB="_taichi_lite${name}")
endfunction()

add_subdirectory(bindings)
add_subdirectory(eigen)
