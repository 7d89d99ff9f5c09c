#include "taichi_lite/runtime/module/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <system_error>

#include "taichi_lite/runtime/module/module_error.h"

namespace taichi_lite::aot {

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

bool Descriptor::write(std::string_view contents) const {
  while (!contents.empty()) {
    const ssize_t written = ::write(number_, contents.data(), contents.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) contents.remove_prefix(static_cast<std::size_t>(written));
  }
  return true;
}

void throw_system_error(std::string_view action, const std::filesystem::path& path) {
  const std::string reason = std::generic_category().message(errno);
  throw ModuleError(concatenate("cannot ", action, " ", path, ": ", reason));
}

std::string checksum(std::string_view contents) {
  // A stream would group the digits as the program's locale does.
  std::array<char, 17> digits = {};
  std::snprintf(digits.data(), digits.size(), "%016" PRIx64,
                XXH64(contents.data(), contents.size(), 0));
  return digits.data();
}

// Without O_NONBLOCK, opening a pipe would wait for a writer.
OpenFile::OpenFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  const int number = descriptor_.number();
  if (number < 0 && errno == ENOENT) throw ModuleError(concatenate(path_, " is missing"));
  struct stat status = {};
  if (number < 0 || fstat(number, &status) != 0) throw_system_error("read", path_);
  if (!S_ISREG(status.st_mode)) throw ModuleError(concatenate(path_, " is not a file"));
  bytes_ = status.st_size;
}

std::string OpenFile::read_start(std::int64_t most_bytes) const {
  std::string contents(static_cast<std::size_t>(std::min(most_bytes, bytes_)), '\0');
  std::size_t filled = 0;
  while (filled < contents.size()) {
    const ssize_t got = pread(descriptor_.number(), &contents[filled], contents.size() - filled,
                              static_cast<off_t>(filled));
    if (got < 0 && errno != EINTR) throw_system_error("read", path_);
    if (got == 0) contents.resize(filled);
    if (got > 0) filled += static_cast<std::size_t>(got);
  }
  return contents;
}

std::string read_verified(const std::filesystem::path& path, std::int64_t bytes,
                          const std::string& expected_checksum) {
  const OpenFile file(path);
  if (file.bytes() != bytes) {
    throw ModuleError(concatenate(path,
                                  file.bytes() < bytes ? " is truncated" : " has been altered",
                                  ": it has ", file.bytes(), " bytes, not ", bytes));
  }
  std::string contents = file.read();
  if (checksum(contents) != expected_checksum) {
    throw ModuleError(concatenate(path, " has been altered: its checksum does not match"));
  }
  return contents;
}

}  // namespace taichi_lite::aot
