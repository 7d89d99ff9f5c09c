// Fields of quantised numbers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "taichi_lite/frontend/tracer.h"
#include "taichi_lite/ir/packed_field.h"

namespace taichi_lite::frontend {

// Gives the buffer of a field whose words are fields of the kernel already. Its components have one
// shape and one compute type.
int add_packed_field(Tracer& tracer, std::string name, Shape element,
                     std::vector<std::int64_t> origin, ir::PackedField packed);

}  // namespace taichi_lite::frontend
