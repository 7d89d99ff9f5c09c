#include "taichi_lite/codegen/aot/directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <utility>
#include <vector>

#include "taichi_lite/codegen/aot/header.h"
#include "taichi_lite/runtime/module/files.h"
#include "taichi_lite/runtime/module/manifest.h"
#include "taichi_lite/runtime/module/module_error.h"

namespace taichi_lite::aot {
namespace {

namespace fs = std::filesystem;

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

// The mark lies near the start of each file, so a truncated one is recognised too.
void refuse_foreign(const fs::path& path, const std::string& mark) {
  constexpr std::int64_t searched_bytes = 1 << 20;
  if (!is_present(path) ||
      OpenFile(path).read_start(searched_bytes).find(mark) != std::string::npos)
    return;
  throw ModuleError(concatenate("saving would overwrite ", path, ", which is not part of a ",
                                "taichi_lite module; move it, or choose another directory"));
}

constexpr std::string_view code_prefix = "code-";
constexpr std::size_t checksum_digits = 16;
constexpr std::string_view draft_suffix = ".saving";

// Whether the name is `code-<checksum>.so`, `code-<checksum>.ptx` or that of a draft of either.
bool names_code(std::string_view name) {
  if (name.starts_with('.') && name.ends_with(draft_suffix)) {
    name = name.substr(1, name.size() - 1 - draft_suffix.size());
  }
  if (!name.starts_with(code_prefix)) return false;
  const std::size_t end = name.find_first_not_of("0123456789abcdef", code_prefix.size());
  return end == code_prefix.size() + checksum_digits &&
         (name.substr(end) == ".so" || name.substr(end) == ".ptx");
}

// That of the previous module, and what a save that was killed has left.
void remove_other_code(const fs::path& directory, const ModuleFiles& files) {
  std::error_code error;
  for (fs::directory_iterator at(directory, error), end; !error && at != end; at.increment(error)) {
    const std::string name = at->path().filename();
    if (names_code(name) && !files.code.contains(name)) unlink(at->path().c_str());
  }
}

// Writes files under temporary names, and takes back whatever it has not committed.
class Transaction {
 public:
  Transaction() = default;
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction() {
    std::error_code ignored;
    for (const fs::path& path : created_) fs::remove(path, ignored);
  }

  void stage(const fs::path& path, std::string_view contents) {
    const fs::path temporary =
        path.parent_path() / concatenate(".", path.filename().string(), draft_suffix);
    const Descriptor file(
        open(temporary.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666));
    if (file.number() >= 0) created_.push_back(temporary);
    if (file.number() < 0 || !file.write(contents) || fsync(file.number()) != 0) {
      throw_system_error("write", path);
    }
    renames_.emplace_back(temporary, path);
  }

  // In the order of staging.
  void commit() {
    for (const auto& [temporary, path] : renames_) {
      if (!is_present(path)) created_.push_back(path);
      if (std::rename(temporary.c_str(), path.c_str()) != 0) throw_system_error("write", path);
    }
    created_.clear();
  }

 private:
  std::vector<fs::path> created_;
  std::vector<std::pair<fs::path, fs::path>> renames_;
};

}  // namespace

void write_module(const fs::path& directory, const ModuleFiles& files) {
  std::error_code error;
  fs::create_directories(directory, error);
  if (error) {
    throw ModuleError(
        concatenate("cannot create the directory ", directory, ": ", error.message()));
  }
  const Descriptor folder(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder.number() < 0) throw_system_error("open", directory);
  // Saves to one directory take turns, where its file system has locks.
  while (flock(folder.number(), LOCK_EX) != 0 && errno == EINTR) continue;

  const fs::path manifest = directory / manifest_file;
  refuse_foreign(manifest, concatenate('"', format_name, '"'));
  refuse_foreign(directory / header_file, header_mark);

  Transaction transaction;
  for (const auto& [name, contents] : files.code) transaction.stage(directory / name, contents);
  transaction.stage(directory / header_file, files.header);
  // Until this last file has its name, a load finds the previous module.
  transaction.stage(manifest, files.manifest);
  transaction.commit();

  // The old code may go only once the new manifest is sure to outlast a power cut.
  if (fsync(folder.number()) != 0 && errno != EINVAL) return;
  remove_other_code(directory, files);
}

std::string name_of_code(const std::string& checksum, std::string_view extension) {
  return concatenate(code_prefix, checksum, extension);
}

std::string name_of_directory(const fs::path& directory) {
  std::error_code ignored;
  const fs::path full = fs::absolute(directory, ignored).lexically_normal();
  return (full.has_filename() ? full : full.parent_path()).filename();
}

}  // namespace taichi_lite::aot
