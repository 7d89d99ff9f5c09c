# Puts the licence texts of the libraries that the extensions bundle into the wheel.

find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "from importlib.metadata import files
print(next(file.locate() for file in files('pybind11') if file.name == 'LICENSE'))"
  OUTPUT_VARIABLE pybind11_license OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
set(TAICHI_LITE_LLVM_LICENSE /usr/share/doc/llvm-22-dev/copyright
  CACHE FILEPATH "The licence of the LLVM that is linked in")
set(TAICHI_LITE_JSON_LICENSE /usr/share/doc/nlohmann-json3-dev/copyright
  CACHE FILEPATH "The licence of the nlohmann/json that is compiled in")
set(TAICHI_LITE_XXHASH_LICENSE /usr/share/doc/libxxhash-dev/copyright
  CACHE FILEPATH "The licence of the xxHash that is compiled in")
set(TAICHI_LITE_EIGEN_LICENSE /usr/share/doc/libeigen3-dev/copyright
  CACHE FILEPATH "The licence of the Eigen that is compiled in")

function(taichi_lite_install_license library path)
  if(EXISTS "${path}")
    install(FILES ${path} DESTINATION taichi_lite/licenses RENAME ${library}.txt)
  else()
    message(WARNING "Found no licence text for ${library}. Do not distribute this wheel.")
  endif()
endfunction()

taichi_lite_install_license(LLVM "${TAICHI_LITE_LLVM_LICENSE}")
# Debian's text for LLVM refers to this one instead of repeating it.
install(FILES /usr/share/common-licenses/Apache-2.0
  DESTINATION taichi_lite/licenses RENAME Apache-2.0.txt OPTIONAL)
taichi_lite_install_license(pybind11 "${pybind11_license}")
taichi_lite_install_license(nlohmann-json "${TAICHI_LITE_JSON_LICENSE}")
taichi_lite_install_license(xxHash "${TAICHI_LITE_XXHASH_LICENSE}")
taichi_lite_install_license(Eigen "${TAICHI_LITE_EIGEN_LICENSE}")
install(FILES /usr/share/common-licenses/MPL-2.0
  DESTINATION taichi_lite/licenses RENAME MPL-2.0.txt OPTIONAL)
install(FILES ${PROJECT_SOURCE_DIR}/THIRD_PARTY_NOTICES.md DESTINATION taichi_lite/licenses)
