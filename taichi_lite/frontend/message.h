// Printing and assertions.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "taichi_lite/frontend/tracer.h"

namespace taichi_lite::frontend {

// Literal text or, with a value, its conversion as in `MessagePart`.
struct Phrase {
  std::string text;
  std::optional<Tensor> value;
};

// A vector prints as [1, 2] and a matrix as [[1, 2], [3, 4]].
void print(Tracer& tracer, std::span<const Phrase> phrases);

// Stops the kernel with the message unless the u1 `condition` holds.
void require(Tracer& tracer, ir::Value condition, std::span<const Phrase> phrases);
// The same, in debug mode only.
void check(Tracer& tracer, ir::Value condition, std::span<const Phrase> phrases);

}  // namespace taichi_lite::frontend
