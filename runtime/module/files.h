// Reading a module's files, and telling whether they are as they were saved.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace taichi_lite::aot {

// An open file descriptor, or a negative number.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int number() const { return number_; }
  // False, with `errno` set, unless all of it is written.
  [[nodiscard]] bool write(std::string_view contents) const;

 private:
  int number_;
};

// Throws a ModuleError: "cannot <action> <path>", and what `errno` says.
[[noreturn]] void throw_system_error(std::string_view action, const std::filesystem::path& path);

// XXH64 with seed 0, as 16 hexadecimal digits. It detects damage, not forgery.
std::string checksum(std::string_view contents);

// A regular file, whose size is known before any memory is spent on it. Every failure is a
// ModuleError that names the file.
class OpenFile {
 public:
  explicit OpenFile(std::filesystem::path path);

  [[nodiscard]] std::int64_t bytes() const { return bytes_; }
  [[nodiscard]] std::string read() const { return read_start(bytes_); }
  [[nodiscard]] std::string read_start(std::int64_t most_bytes) const;

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
  std::int64_t bytes_ = 0;
};

// Throws a ModuleError that names the file.
std::string read_verified(const std::filesystem::path& path, std::int64_t bytes,
                          const std::string& expected_checksum);

}  // namespace taichi_lite::aot
