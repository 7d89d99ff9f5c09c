// Text that a kernel prints or fails with. The kernel passes only the message's number and values.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "taichi_lite/runtime/dtype.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite {

struct MessagePart {
  // Literal text or, for a value, a printf conversion without its '%' and length, such as "8.3f".
  // An empty conversion means "d" for integers, ".12f" for f64 and "f" for the other floats.
  std::string text;
  std::optional<DType> value;
};

struct Message {
  std::vector<MessagePart> parts;
  SourceLocation location;

  [[nodiscard]] std::size_t value_count() const;
};

// Throws an Error of kind `type` unless `conversion` is well formed and suits the type.
void check_conversion(const std::string& conversion, DType type);

// `values` has one word for each part that is a value.
std::string format(const Message& message, std::span<const Bits> values);

// Throws the Error of kind `assertion` that a failed check with this message stands for.
[[noreturn]] void throw_failure(const Message& message, std::span<const Bits> values);

}  // namespace taichi_lite
