#include "taichi_lite/runtime/module/shared_library.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <utility>

#include "taichi_lite/runtime/module/module_error.h"

namespace taichi_lite::aot {
namespace {

constexpr std::size_t longest_folder = 1000;

}  // namespace

SharedLibrary::SharedLibrary(std::string_view contents, std::filesystem::path path)
    : path_(std::move(path)), file_(memfd_create("taichi_lite module", MFD_CLOEXEC)) {
  if (file_.number() < 0 || !file_.write(contents)) throw_system_error("load", path_);
  // Given a name that it has seen, dlopen returns the earlier library without opening the file.
  // Other code in the process may have loaded one under this number and then closed it.
  std::string folder = "/proc/self/fd/";
  const std::string number = std::to_string(file_.number());
  while (void* earlier = dlopen((folder + number).c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
    dlclose(earlier);
    if (folder.size() > longest_folder) {
      throw ModuleError(
          concatenate("cannot load ", path_, ": dlopen takes it for another library"));
    }
    folder += "./";
  }
  handle_ = dlopen((folder + number).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) throw ModuleError(concatenate("cannot load ", path_, ": ", dlerror()));
}

SharedLibrary::~SharedLibrary() { dlclose(handle_); }

void* SharedLibrary::find(const std::string& symbol) const {
  void* const address = dlsym(handle_, symbol.c_str());
  if (address == nullptr) throw ModuleError(concatenate(path_, " has no symbol ", symbol));
  return address;
}

}  // namespace taichi_lite::aot
