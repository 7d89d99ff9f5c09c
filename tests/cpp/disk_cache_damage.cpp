#include <filesystem>
#include <string>

#include "damage.h"
#include "taichi_lite/codegen/disk_cache.h"

namespace {

namespace fs = std::filesystem;
using taichi_lite::codegen::DiskCache;

// A cache in a folder of its own.
struct Cache {
  // The file of a new entry.
  [[nodiscard]] fs::path store(const DiskCache::Key& key, const std::string& contents) const {
    fs::remove_all(folder.path() / "kernels");
    cache.store(key, contents);
    for (const auto& entry : fs::recursive_directory_iterator(folder.path())) {
      if (entry.is_regular_file()) return entry.path();
    }
    return {};
  }

  TemporaryFolder folder;
  DiskCache cache = DiskCache::open({.directory = folder.path()}).value();
};

}  // namespace

TEST_CASE_METHOD(Cache, "a damaged cache entry is a miss until it is stored again", "[damage]") {
  for (unsigned seed = 0; seed < seed_count(100); ++seed) {
    CAPTURE(seed);
    Chance chance(seed);
    std::string contents(chance.below(std::size_t{1} << chance.below(14)), '\0');
    for (char& byte : contents) byte = static_cast<char>(chance.below(256));
    const DiskCache::Key key(std::to_string(seed));
    const fs::path path = store(key, contents);
    const std::string whole = contents_of(path);
    for (int round = 0; round < 10; ++round) {
      replace_file(path, with_damaged_bytes(whole, chance));
      REQUIRE_FALSE(cache.find(key).has_value());
    }
    cache.store(key, contents);
    REQUIRE((cache.find(key) == contents));
  }
}

TEST_CASE_METHOD(Cache, "a cache entry cut at any length is a miss", "[damage]") {
  const DiskCache::Key key("kernel");
  const fs::path path = store(key, "some object code");
  for (std::uintmax_t length = fs::file_size(path); length-- > 0;) {
    fs::resize_file(path, length);
    REQUIRE_FALSE(cache.find(key).has_value());
  }
}

TEST_CASE_METHOD(Cache, "a cache entry larger than memory is a miss", "[damage]") {
  const DiskCache::Key key("kernel");
  fs::resize_file(store(key, "some object code"), vast_file_bytes);
  CHECK_FALSE(cache.find(key).has_value());
}
