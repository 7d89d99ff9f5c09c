// The text by which a generated header and a module agree on what a kernel takes and gives.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "taichi_lite/runtime/signature.h"

namespace taichi_lite::aot {

// As in `(a: f32, x: const array<f32[3], 1>) -> (i32)`. It has the names, so that two arguments of
// one type cannot change places unnoticed. Compiled programs hold it, so its form never changes.
std::string prototype_of(const Signature& signature, std::span<const std::string> result_names);

// Throws the ModuleError for a module that has another prototype under that name, or none.
[[noreturn]] void refuse_header(std::string_view name, std::string_view declared,
                                const std::optional<std::string>& actual);

}  // namespace taichi_lite::aot
