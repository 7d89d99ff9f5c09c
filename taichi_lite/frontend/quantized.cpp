#include "taichi_lite/frontend/quantized.h"

#include <memory>
#include <utility>

namespace taichi_lite::frontend {

int add_packed_field(Tracer& tracer, std::string name, Shape element,
                     std::vector<std::int64_t> origin, ir::PackedField packed) {
  ir::Buffer field{.name = std::move(name), .element = element, .origin = std::move(origin)};
  for (const auto& [number, packing] : packed.components) {
    const ir::Buffer& words = tracer.kernel().buffers.at(number);
    field.dtype = packing.format().compute;
    field.rank = words.rank;
    field.extents = packing.word.field_extents(words.extents);
    field.components.push_back(words.components.front());
    if (words.is_sparse()) field.holders.push_back(words.holders.front());
  }
  field.packed = std::make_shared<ir::PackedField>(std::move(packed));
  return tracer.add_field(std::move(field));
}

}  // namespace taichi_lite::frontend
