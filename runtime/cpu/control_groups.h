// The control groups through which a container limits this process.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace taichi_lite::cpu {

// The directories of the process's groups for a controller such as "cpu", in version 1 or 2, and
// those of their ancestors. Some may not exist. `root` is the directory that holds `proc` and
// `sys`.
std::vector<std::filesystem::path> control_groups(const std::filesystem::path& root,
                                                  std::string_view controller);

}  // namespace taichi_lite::cpu
