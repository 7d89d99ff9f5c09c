#include "taichi_lite/dsl/location.h"

#include <algorithm>
#include <string_view>

namespace taichi_lite::dsl::detail {
namespace {

std::string prefix(const SourceLocation& location) {
  return location.line == 0 ? "" : concatenate(location.file, ":", location.line, ": ");
}

}  // namespace

SourceLocation location_of(Where where) {
  const int column = std::max(static_cast<int>(where.column()) - 1, 0);
  return {where.file_name(), static_cast<int>(where.line()), column, column + 1};
}

Error error_at(ErrorKind kind, const std::string& message, const SourceLocation& location) {
  return {kind, prefix(location) + message, location};
}

Error error_at(ErrorKind kind, const std::string& message, Where where) {
  return error_at(kind, message, location_of(where));
}

Error placed(const Error& error, const SourceLocation& fallback) {
  const SourceLocation& location = error.location().line == 0 ? fallback : error.location();
  if (std::string_view(error.what()).starts_with(prefix(location))) return error;
  return error_at(error.kind(), error.what(), location);
}

}  // namespace taichi_lite::dsl::detail
