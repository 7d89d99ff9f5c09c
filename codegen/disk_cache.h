// Keeps compiled code on disk, for later processes and for those that run at the same time.
#pragma once

#include <compare>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "taichi_lite/options.h"

namespace taichi_lite::codegen {

// A map from a description of some work to its outcome. It may forget, and never reports an error:
// whatever goes wrong on disk is a miss. Any thread may use it.
class DiskCache {
 public:
  // Nothing if the options turn the cache off, or if the user has no home for it.
  static std::optional<DiskCache> open(const CacheOptions& options);

  class Key {
   public:
    explicit Key(std::string_view description);

    auto operator<=>(const Key&) const = default;

   private:
    friend class DiskCache;
    std::string digest_;  // hexadecimal
  };

  [[nodiscard]] std::optional<std::string> find(const Key& key) const;
  void store(const Key& key, std::string_view contents) const;

 private:
  DiskCache(std::filesystem::path directory, std::int64_t shard_bytes);
  [[nodiscard]] std::filesystem::path path_of(const Key& key) const;

  std::filesystem::path directory_;
  std::int64_t shard_bytes_;
};

}  // namespace taichi_lite::codegen
