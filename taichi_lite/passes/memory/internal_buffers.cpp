#include "taichi_lite/passes/memory/internal_buffers.h"

#include <utility>

namespace taichi_lite::passes {
namespace {

constexpr std::int64_t slot_bytes = sizeof(Slot);

int add_buffer(ir::Kernel& kernel, ir::Buffer buffer, std::int64_t offset, std::int64_t spacing) {
  for (int k = 0; k < buffer.element.count(); ++k) {
    buffer.components.push_back({.placement = {.offset = offset + (k * spacing)}});
  }
  kernel.buffers.push_back(std::move(buffer));
  return static_cast<int>(kernel.buffers.size()) - 1;
}

Shape shape_of(int size) { return size == 1 ? Shape{} : Shape::vector(size); }

}  // namespace

int add_scratch_buffer(ir::Kernel& kernel, std::string name, DType type, int size) {
  const std::int64_t offset = kernel.signature.scratch_slots * slot_bytes;
  const std::int64_t spacing = byte_size(type);
  kernel.signature.scratch_slots +=
      static_cast<int>(((size * spacing) + slot_bytes - 1) / slot_bytes);
  return add_buffer(kernel, {ir::Buffer::Kind::scratch, std::move(name), type, shape_of(size)},
                    offset, spacing);
}

int add_local_buffer(ir::Kernel& kernel, std::string name, DType type, int size) {
  return add_buffer(kernel, {ir::Buffer::Kind::local, std::move(name), type, shape_of(size)}, 0,
                    byte_size(type));
}

int add_shared_buffer(ir::Kernel& kernel, std::string name, DType type, int size) {
  return add_buffer(kernel, {ir::Buffer::Kind::shared, std::move(name), type, shape_of(size)}, 0,
                    byte_size(type));
}

int add_result_buffer(ir::Kernel& kernel, const Result& result, int slot) {
  return add_buffer(
      kernel, {ir::Buffer::Kind::scratch, concatenate("result", slot), result.dtype, result.shape},
      slot * slot_bytes, slot_bytes);
}

}  // namespace taichi_lite::passes
