// Places in the user's C++ source, and errors that name them.
#pragma once

#include <source_location>
#include <string>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::dsl::detail {

// One that is made by default is unknown.
using Where = std::source_location;

SourceLocation location_of(Where where);

// The message starts with "file:line: ", since `what()` is all that an uncaught error shows.
Error error_at(ErrorKind kind, const std::string& message, const SourceLocation& location);
Error error_at(ErrorKind kind, const std::string& message, Where where);
// The error with its own place in the message or, if it has none, with `fallback`.
Error placed(const Error& error, const SourceLocation& fallback);

}  // namespace taichi_lite::dsl::detail
