# Finds the libraries that the build needs, and names all that are missing in one message.

set(missing_libraries)
set(missing_packages)
macro(taichi_lite_lacks library package)
  list(APPEND missing_libraries ${library})
  list(APPEND missing_packages ${package})
endmacro()

if(TAICHI_LITE_COMPILER)
  find_package(LLVM 22.1 CONFIG QUIET HINTS /usr/lib/llvm-22)
  if(NOT LLVM_FOUND)
    taichi_lite_lacks("LLVM 22" llvm-22-dev)
  endif()
  # LLVM's package names the targets of these two even where it could not find them.
  if(NOT LLVM_FOUND OR (LLVM_ENABLE_ZLIB AND NOT TARGET ZLIB::ZLIB))
    list(APPEND missing_packages zlib1g-dev)
  endif()
  if(NOT LLVM_FOUND OR (LLVM_ENABLE_ZSTD AND NOT zstd_FOUND))
    list(APPEND missing_packages libzstd-dev)
  endif()
  if(LLVM_FOUND AND missing_packages)
    list(APPEND missing_libraries "LLVM's compression libraries")
  endif()
endif()

find_path(TAICHI_LITE_JSON_INCLUDE_DIR nlohmann/json.hpp)
if(NOT TAICHI_LITE_JSON_INCLUDE_DIR)
  taichi_lite_lacks(nlohmann/json nlohmann-json3-dev)
endif()
find_path(TAICHI_LITE_XXHASH_INCLUDE_DIR xxhash.h)
if(NOT TAICHI_LITE_XXHASH_INCLUDE_DIR)
  taichi_lite_lacks(xxHash libxxhash-dev)
endif()

if(TAICHI_LITE_PYTHON)
  find_package(Eigen3 CONFIG QUIET)
  if(NOT Eigen3_FOUND OR Eigen3_VERSION VERSION_LESS 3.4)
    taichi_lite_lacks("Eigen 3.4 or later" libeigen3-dev)
  endif()
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
  if(NOT Python_FOUND)
    taichi_lite_lacks("the headers of Python 3.10 or later" python3-dev)
  endif()
endif()

if(missing_packages)
  list(JOIN missing_libraries ", " missing_libraries)
  list(JOIN missing_packages " " missing_packages)
  if(TAICHI_LITE_COMPILER AND NOT LLVM_FOUND)
    string(CONCAT about_llvm
      "If the distribution has no llvm-22-dev, first add the repository at https://apt.llvm.org. "
      "For an LLVM installed elsewhere, set LLVM_DIR to the folder that holds LLVMConfig.cmake. ")
  endif()
  message(FATAL_ERROR
    "Building taichi_lite from source needs these, which were not found: ${missing_libraries}. "
    "On Debian or Ubuntu:\n  sudo apt-get install ${missing_packages}\n"
    "${about_llvm}A wheel of taichi_lite needs none of them.")
endif()
