#include "taichi_lite/runtime/module/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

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

std::string read_file(const std::filesystem::path& path) {
  // Opening a pipe would otherwise wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (file.number() < 0 && errno == ENOENT) throw ModuleError(concatenate(path, " is missing"));
  struct stat status = {};
  if (file.number() < 0 || fstat(file.number(), &status) != 0) throw_system_error("read", path);
  if (!S_ISREG(status.st_mode)) throw ModuleError(concatenate(path, " is not a file"));
  std::string contents(static_cast<std::size_t>(status.st_size), '\0');
  std::size_t filled = 0;
  while (filled < contents.size()) {
    const ssize_t got = read(file.number(), &contents[filled], contents.size() - filled);
    if (got < 0 && errno != EINTR) throw_system_error("read", path);
    if (got == 0) contents.resize(filled);
    if (got > 0) filled += static_cast<std::size_t>(got);
  }
  return contents;
}

std::string read_verified(const std::filesystem::path& path, std::int64_t bytes,
                          const std::string& expected_checksum) {
  std::string contents = read_file(path);
  if (std::ssize(contents) < bytes) {
    throw ModuleError(
        concatenate(path, " is truncated: it has ", contents.size(), " of ", bytes, " bytes"));
  }
  if (checksum(contents) != expected_checksum) {
    throw ModuleError(concatenate(path, " has been altered: its checksum does not match"));
  }
  return contents;
}

}  // namespace taichi_lite::aot
