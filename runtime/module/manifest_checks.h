// What the runtime relies on in a manifest, beyond its form. A matching checksum does not show it,
// since any program may have written the file.
#pragma once

#include <string_view>

#include "taichi_lite/runtime/module/manifest.h"

namespace taichi_lite::aot {

// Throws a std::invalid_argument with that text.
void require(bool holds, std::string_view otherwise);

// Derives the slots and sizes that the file leaves out. Throws as `require` does.
void check_and_complete(Manifest& manifest);

}  // namespace taichi_lite::aot
