// Puts a module into a directory in such a way that a failure at any point leaves the last one
// whole.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace taichi_lite::aot {

struct ModuleFiles {
  std::map<std::string, std::string> listed;  // a name always stands for the same contents
  std::string header;
  std::string manifest;
};

// Replaces and removes only files that an earlier save wrote. Throws a ModuleError.
void write_module(const std::filesystem::path& directory, const ModuleFiles& files);

// What stands around the checksum in a name. A save takes every file with such a name for its own.
struct FileKind {
  std::string_view prefix;
  std::string_view extension;
};
inline constexpr FileKind library_file = {"code-", ".so"};
inline constexpr FileKind ptx_file = {"code-", ".ptx"};
inline constexpr FileKind contents_file = {"field-", ".contents"};

std::string name_of_file(const std::string& checksum, FileKind kind);

// The last part of the path, once it is absolute and has no trailing slash.
std::string name_of_directory(const std::filesystem::path& directory);

}  // namespace taichi_lite::aot
