// Mistakes in the user's program or input, and faults of our own, as separate exception types.
#pragma once

#include <cstdint>
#include <source_location>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace taichi_lite {

// Joins anything that can be written to a stream.
template <typename... Parts>
std::string concatenate(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return std::move(stream).str();
}

// A span on one line of the user's source. Line 0 means that the place is unknown.
struct SourceLocation {
  std::string file;
  int line = 0;        // from 1
  int column = 0;      // from 0, in bytes of UTF-8
  int end_column = 0;  // one past the last
  bool operator==(const SourceLocation&) const = default;
};

enum class ErrorKind : std::uint8_t {
  syntax,         // while compiling: a construct that is not allowed where it stands
  type,           // while compiling: operands of the wrong type or shape
  index,          // while compiling: the wrong number of indices, or a constant one out of range
  limit,          // while compiling: the kernel exceeds a documented limit
  argument,       // a value passed to the runtime is unusable
  assertion,      // while running: an assert or a debug check failed
  out_of_memory,  // an allocation was refused
  device,         // the backend is unavailable or has failed
};

// Something that the user can put right.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message, SourceLocation location = {})
      : std::runtime_error(message), kind_(kind), location_(std::move(location)) {}

  [[nodiscard]] ErrorKind kind() const { return kind_; }
  [[nodiscard]] const SourceLocation& location() const { return location_; }

 private:
  ErrorKind kind_;
  SourceLocation location_;
};

// A bug in taichi_lite.
class InternalError : public std::logic_error {
 public:
  explicit InternalError(std::string_view message,
                         std::source_location where = std::source_location::current())
      : std::logic_error(concatenate("internal error in taichi_lite: ", message, " (",
                                     where.file_name(), ":", where.line(), ")")) {}
};

// States an invariant. Unlike `assert`, a broken one throws and leaves the process running.
inline void expect(bool holds, std::string_view invariant,
                   std::source_location where = std::source_location::current()) {
  if (!holds) throw InternalError(invariant, where);
}

}  // namespace taichi_lite
