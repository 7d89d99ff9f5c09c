#include "taichi_lite/frontend/message.h"

#include <string_view>
#include <utility>
#include <vector>

namespace taichi_lite::frontend {
namespace {

// Adds a message to the kernel, and its values to `values`.
int compose(Tracer& tracer, std::span<const Phrase> phrases, ir::Values& values) {
  std::vector<MessagePart> parts;
  const auto write = [&](std::string_view text) {
    if (parts.empty() || parts.back().value) parts.emplace_back();
    parts.back().text += text;
  };
  for (const Phrase& phrase : phrases) {
    if (!phrase.value) {
      write(phrase.text);
      continue;
    }
    const Tensor& value = *phrase.value;
    check_conversion(phrase.text, value.dtype);
    write(std::string(value.shape.rank, '['));
    for (int index = 0; index < value.shape.count(); ++index) {
      const bool new_row = value.shape.rank == 2 && index % value.shape.columns == 0;
      if (index > 0) write(new_row ? "], [" : ", ");
      parts.push_back({phrase.text, value.dtype});
      values.push_back(value[index]);
    }
    write(std::string(value.shape.rank, ']'));
  }
  return tracer.add_message(std::move(parts));
}

}  // namespace

void print(Tracer& tracer, std::span<const Phrase> phrases) {
  ir::Values values;
  const int message = compose(tracer, phrases, values);
  tracer.builder().print(message, std::move(values));
}

void check(Tracer& tracer, ir::Value condition, std::span<const Phrase> phrases) {
  if (tracer.options().debug) require(tracer, condition, phrases);
}

void require(Tracer& tracer, ir::Value condition, std::span<const Phrase> phrases) {
  if (condition->integer() == 1) return;
  ir::Values values;
  const int message = compose(tracer, phrases, values);
  tracer.builder().check(condition, message, values);
}

}  // namespace taichi_lite::frontend
