// What the tests that damage files share: seeds, a folder, and changes to raw bytes.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <string>
#include <string_view>

#include "testing.h"

// How many seeds a test tries: `usual`, times the number in FUZZ_SCALE.
inline unsigned seed_count(unsigned usual) {
  const char* const scale = std::getenv("FUZZ_SCALE");
  return scale == nullptr ? usual : usual * static_cast<unsigned>(std::stoul(scale));
}

// It avoids the standard distributions, so a seed means the same with every library.
class Chance {
 public:
  explicit Chance(unsigned seed) : engine_(seed) {}

  std::size_t below(std::size_t limit) { return engine_() % limit; }
  auto& among(auto& items) { return items[below(std::size(items))]; }

 private:
  std::mt19937_64 engine_;
};

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string pattern = std::filesystem::temp_directory_path() / "taichi_lite_test-XXXXXX";
    REQUIRE(mkdtemp(pattern.data()) != nullptr);
    path_ = pattern;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

inline std::string contents_of(const std::filesystem::path& path) {
  std::string contents(std::filesystem::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(contents.data(), std::ssize(contents));
  return contents;
}

// Some file systems flush a file that is truncated and written again, so this makes a new one.
inline void replace_file(const std::filesystem::path& path, std::string_view contents) {
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << contents;
}

// More than any machine's memory. A file that is resized to it takes no space on disk.
inline constexpr std::uintmax_t vast_file_bytes = std::uintmax_t{1} << 40;

// The result differs from `whole`, which is not empty.
inline std::string with_damaged_bytes(const std::string& whole, Chance& chance) {
  std::string bytes = whole;
  while (bytes == whole) {
    for (std::size_t left = 1 + chance.below(3); left > 0 && !bytes.empty(); --left) {
      // Headers lie at the start.
      const std::size_t at = chance.below(
          chance.below(4) == 0 ? std::min<std::size_t>(bytes.size(), 80) : bytes.size());
      const std::size_t length = std::min(1 + chance.below(64), bytes.size() - at);
      switch (chance.below(7)) {
        case 0: bytes[at] = static_cast<char>(bytes[at] ^ (1 << chance.below(8))); break;
        case 1: bytes[at] = static_cast<char>(chance.below(256)); break;
        case 2: bytes.resize(at); break;
        case 3: bytes.erase(at, length); break;
        case 4: bytes.replace(at, length, length, '\0'); break;
        case 5: bytes.insert(chance.below(bytes.size()), bytes.substr(at, length)); break;
        default: bytes += bytes.substr(at, length);
      }
    }
  }
  return bytes;
}
