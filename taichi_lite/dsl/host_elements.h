// Reads and writes several scalars at one index, of one field or of several. Each copy between the
// host and a GPU waits for the GPU, so all the dense ones share a single copy.
#pragma once

#include <cstdint>
#include <span>

#include "taichi_lite/runtime/field_view.h"

namespace taichi_lite::dsl::detail {

struct ElementScalar {
  const FieldView* view = nullptr;
  int component = 0;
  Bits value = 0;
};

// The views have one device. Both check every index first, as `FieldView::check_indices` does.
void read_scalars_at(std::span<const std::int64_t> indices, std::span<ElementScalar> scalars);
void write_scalars_at(std::span<const std::int64_t> indices, std::span<ElementScalar> scalars);

}  // namespace taichi_lite::dsl::detail
