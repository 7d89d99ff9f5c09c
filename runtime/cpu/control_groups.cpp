#include "taichi_lite/runtime/cpu/control_groups.h"

#include <fstream>
#include <string>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::cpu {

namespace fs = std::filesystem;

std::vector<fs::path> control_groups(const fs::path& root, std::string_view controller) {
  std::vector<fs::path> directories;
  // A container may see its own group at the mount point under the host's name for it, so every
  // level counts, whether or not the deeper ones exist.
  const auto add_levels = [&](const fs::path& mount, const fs::path& group) {
    directories.push_back(mount);
    for (const fs::path& level : group.relative_path()) {
      if (level == "..") break;
      directories.push_back(directories.back() / level);
    }
  };
  const fs::path mounts = root / "sys/fs/cgroup";
  std::ifstream groups(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string group;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    if (controllers.empty()) {
      add_levels(mounts, group);
    } else if ((',' + controllers + ',').find(concatenate(',', controller, ',')) !=
               std::string::npos) {
      add_levels(mounts / controllers, group);
      add_levels(mounts / controller, group);
    }
  }
  return directories;
}

}  // namespace taichi_lite::cpu
