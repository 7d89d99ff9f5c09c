#include "taichi_lite/codegen/disk_cache.h"

#include <fcntl.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

#include "taichi_lite/runtime/module/files.h"

namespace taichi_lite::codegen {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t digest_length = 64;
// One folder for each first digit of a key. A store looks through its own folder alone.
constexpr std::int64_t shards = 16;
constexpr std::int64_t block_bytes = 4096;

std::string digest_of(std::string_view first, std::string_view second = {}) {
  llvm::BLAKE3 hash;
  hash.update(first);
  hash.update(second);
  return llvm::toHex(hash.final(), /*LowerCase=*/true);
}

fs::path default_directory() {
  // NOLINTBEGIN(concurrency-mt-unsafe)
  const char* cache_home = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  // NOLINTEND(concurrency-mt-unsafe)
  if (cache_home != nullptr && *cache_home == '/') return fs::path(cache_home) / "taichi_lite";
  if (home != nullptr && *home == '/') return fs::path(home) / ".cache" / "taichi_lite";
  return {};
}

std::int64_t space_for(std::int64_t bytes) {
  return std::max<std::int64_t>((bytes + block_bytes - 1) / block_bytes, 1) * block_bytes;
}

// Entries and the drafts that dead writers left. The user's own files have other names.
bool is_ours(const std::string& name) {
  return std::min(name.find_first_not_of("0123456789abcdef"), name.size()) == digest_length;
}

// Removes the least recently used files until the rest fit.
void shrink(const fs::path& shard, std::int64_t allowed_bytes) {
  struct File {
    std::pair<std::int64_t, std::int64_t> used_at;
    std::int64_t bytes;
    fs::path path;
  };
  std::vector<File> files;
  std::int64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator at(shard, error), end; !error && at != end; at.increment(error)) {
    struct stat status = {};
    if (!is_ours(at->path().filename()) || lstat(at->path().c_str(), &status) != 0) continue;
    files.push_back(
        {{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, space_for(status.st_size), at->path()});
    total += files.back().bytes;
  }
  if (total <= allowed_bytes) return;
  std::ranges::sort(files, {}, &File::used_at);
  for (const File& file : files) {
    unlink(file.path.c_str());
    total -= file.bytes;
    if (total <= allowed_bytes) return;
  }
}

}  // namespace

DiskCache::Key::Key(std::string_view description) : digest_(digest_of(description)) {}

DiskCache::DiskCache(fs::path directory, std::int64_t shard_bytes)
    : directory_(std::move(directory)), shard_bytes_(shard_bytes) {}

std::optional<DiskCache> DiskCache::open(const CacheOptions& options) {
  if (!options.enabled) return std::nullopt;
  std::error_code error;
  const fs::path directory =
      options.directory.empty() ? default_directory() : fs::absolute(options.directory, error);
  if (directory.empty()) return std::nullopt;
  return DiskCache(directory / "kernels", options.max_bytes / shards);
}

fs::path DiskCache::path_of(const Key& key) const {
  return directory_ / key.digest_.substr(0, 1) / key.digest_;
}

// An entry is the digest of its key and contents, then the contents.
std::optional<std::string> DiskCache::find(const Key& key) const {
  const aot::Descriptor file(::open(path_of(key).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat status = {};
  // An entry is code that this process will run, so another user's is not taken.
  if (file.number() < 0 || fstat(file.number(), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_uid != geteuid() || std::cmp_less(status.st_size, digest_length) ||
      status.st_size > shard_bytes_) {
    return std::nullopt;
  }
  std::string entry(static_cast<std::size_t>(status.st_size), '\0');
  if (read(file.number(), entry.data(), entry.size()) != status.st_size) return std::nullopt;
  std::string contents = entry.substr(digest_length);
  if (!entry.starts_with(digest_of(key.digest_, contents))) return std::nullopt;
  futimens(file.number(), nullptr);
  return contents;
}

// Readers see a whole entry or none. There is no fsync: what a power cut spoils fails its digest.
void DiskCache::store(const Key& key, std::string_view contents) const {
  const std::int64_t bytes = space_for(static_cast<std::int64_t>(digest_length + contents.size()));
  if (bytes > shard_bytes_) return;
  const fs::path path = path_of(key);
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  std::string draft = path.string() + ".XXXXXX";
  const aot::Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  if (file.number() < 0) return;
  if (file.write(digest_of(key.digest_, contents)) && file.write(contents) &&
      rename(draft.c_str(), path.c_str()) == 0) {
    shrink(path.parent_path(), shard_bytes_);
  } else {
    unlink(draft.c_str());
  }
}

}  // namespace taichi_lite::codegen
