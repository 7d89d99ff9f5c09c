#include "taichi_lite/codegen/aot/directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <optional>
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

constexpr std::size_t checksum_digits = 16;
constexpr std::string_view draft_suffix = ".saving";
constexpr std::string_view previous_header_file = ".module.h.previous";

// Whether `name_of_file` gives such names, or it is that of a draft of such a file.
bool is_named_by_checksum(std::string_view name) {
  if (name.starts_with('.') && name.ends_with(draft_suffix)) {
    name = name.substr(1, name.size() - 1 - draft_suffix.size());
  }
  return std::ranges::any_of(std::array{library_file, ptx_file, contents_file}, [&](FileKind kind) {
    const std::size_t end = name.find_first_not_of("0123456789abcdef", kind.prefix.size());
    return name.starts_with(kind.prefix) && end == kind.prefix.size() + checksum_digits &&
           name.substr(end) == kind.extension;
  });
}

// Those of the previous module, and what a save that was killed has left.
void remove_leftovers(const fs::path& directory, const ModuleFiles& files) {
  const std::string header_draft = concatenate(".", header_file, draft_suffix);
  std::error_code error;
  for (fs::directory_iterator at(directory, error), end; !error && at != end; at.increment(error)) {
    const std::string name = at->path().filename();
    if (name == previous_header_file || name == header_draft ||
        (is_named_by_checksum(name) && !files.listed.contains(name))) {
      unlink(at->path().c_str());
    }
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
    for (const auto& [aside, path] : withdrawn_) fs::rename(aside, path, ignored);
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

  // Moves a file out of the way at once, if there is one.
  void withdraw(const fs::path& path, const fs::path& aside) {
    if (!is_present(path)) return;
    if (std::rename(path.c_str(), aside.c_str()) != 0) throw_system_error("write", path);
    withdrawn_.emplace_back(aside, path);
  }

  // Gives the files their names, in the order of staging.
  void publish() {
    for (const auto& [temporary, path] : renames_) {
      if (!is_present(path)) created_.push_back(path);
      if (std::rename(temporary.c_str(), path.c_str()) != 0) throw_system_error("write", path);
    }
  }

  void commit() {
    created_.clear();
    withdrawn_.clear();
  }

 private:
  std::vector<fs::path> created_;
  std::vector<std::pair<fs::path, fs::path>> renames_;
  std::vector<std::pair<fs::path, fs::path>> withdrawn_;
};

bool put_back(const fs::path& path, std::string_view contents) {
  try {
    Transaction transaction;
    transaction.stage(path, contents);
    transaction.publish();
    transaction.commit();
    return true;
  } catch (const ModuleError&) {
    return false;
  }
}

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
  const fs::path header = directory / header_file;
  refuse_foreign(header, header_mark);

  Transaction module;
  for (const auto& [name, contents] : files.listed) module.stage(directory / name, contents);
  // Until this last file has its name, a load finds the previous module.
  module.stage(manifest, files.manifest);
  // Two files cannot change at once, and the header of another save may pass arguments in the wrong
  // order. So there is none while the manifest changes.
  Transaction new_header;
  std::optional<std::string> previous_manifest;
  if (!is_present(header) || OpenFile(header).read() != files.header) {
    if (is_present(manifest)) previous_manifest = OpenFile(manifest).read();
    new_header.stage(header, files.header);
    module.withdraw(header, directory / previous_header_file);
  }
  module.publish();
  try {
    new_header.publish();
  } catch (const ModuleError&) {
    // If the previous module cannot come back, the new one stays whole, with no header.
    if (previous_manifest && !put_back(manifest, *previous_manifest)) module.commit();
    throw;
  }
  module.commit();
  new_header.commit();

  // The old files may go only once the new manifest is sure to outlast a power cut.
  if (fsync(folder.number()) != 0 && errno != EINVAL) return;
  remove_leftovers(directory, files);
}

std::string name_of_file(const std::string& checksum, FileKind kind) {
  return concatenate(kind.prefix, checksum, kind.extension);
}

std::string name_of_directory(const fs::path& directory) {
  std::error_code ignored;
  const fs::path full = fs::absolute(directory, ignored).lexically_normal();
  return (full.has_filename() ? full : full.parent_path()).filename();
}

}  // namespace taichi_lite::aot
