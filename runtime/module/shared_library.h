// A shared library loaded from bytes in memory, so that what runs is exactly what was checked.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "taichi_lite/runtime/module/files.h"

namespace taichi_lite::aot {

class SharedLibrary {
 public:
  // `path` is for messages. Both of these throw a ModuleError.
  SharedLibrary(std::string_view contents, std::filesystem::path path);
  [[nodiscard]] void* find(const std::string& symbol) const;

  SharedLibrary(const SharedLibrary&) = delete;
  SharedLibrary& operator=(const SharedLibrary&) = delete;
  ~SharedLibrary();

 private:
  std::filesystem::path path_;
  // It stays open because the loader knows the library by its number.
  Descriptor file_;
  void* handle_ = nullptr;
};

}  // namespace taichi_lite::aot
