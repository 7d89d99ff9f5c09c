#include "taichi_lite/analysis/footprint.h"

#include "taichi_lite/ir/operands.h"

#include <algorithm>
#include <limits>
#include <set>

#include "taichi_lite/analysis/effects.h"

namespace taichi_lite::analysis {

Span span_of(const ir::Kernel& kernel, const ir::CopiedTarget& target) {
  const ir::Buffer& buffer = kernel.buffer(target.buffer);
  if (buffer.kind == ir::Buffer::Kind::array) return {.count = buffer.element.count()};
  std::int64_t lowest = std::numeric_limits<std::int64_t>::max();
  std::int64_t highest = 0;
  std::int64_t scalars = 0;
  for (const auto& [parameter, placement] : buffer.components) {
    if (buffer.kind == ir::Buffer::Kind::field && kernel.parameter(parameter).slot != target.slot)
      continue;
    lowest = std::min(lowest, placement.offset);
    highest = std::max(highest, placement.last_offset());
    scalars += placement.element_count();
  }
  if (scalars == 0) return {};
  const int size = byte_size(buffer.dtype);
  const std::int64_t count = ((highest - lowest) / size) + 1;
  return {lowest / size, count, count == scalars};
}

int copied_target_of(const ir::Task& task, const ir::Node& update) {
  const ir::Value pointer = ir::PhysicalAccess(update).pointer();
  const std::int64_t slot = pointer->op == ir::Op::argument ? pointer->immediate : -1;
  const auto found = std::ranges::find_if(task.copied, [&](const ir::CopiedTarget& target) {
    return target.buffer == update.buffer() && target.slot == slot;
  });
  expect(found != task.copied.end(), "a copied update has a target");
  return static_cast<int>(found - task.copied.begin());
}

bool has_known_end(const ir::Kernel& kernel, Variant variant, const ir::Node& access) {
  const ir::Buffer& buffer = kernel.buffer(access.buffer());
  return ir::PhysicalAccess(access).pointer()->op == ir::Op::argument && !buffer.column_of &&
         !(variant.strided && buffer.kind == ir::Buffer::Kind::array);
}

std::optional<int> in_place_target(const ir::Task& task) {
  const auto found = std::ranges::find_if(task.copied, &ir::CopiedTarget::only_in_place);
  if (found == task.copied.end()) return std::nullopt;
  return static_cast<int>(found - task.copied.begin());
}

bool uses_call_stack(const ir::Kernel& kernel, const ir::Region& region) {
  bool found = false;
  walk(region, [&](const ir::Node& node) {
    found = found || (is_access(node) && kernel.buffer(node.buffer()).is_call_stack);
  });
  return found;
}

std::int64_t local_bytes(const ir::Kernel& kernel, const ir::Task& task, std::int64_t limit) {
  std::set<int> counted;
  std::int64_t bytes = 0;
  walk(task.graph->root, [&](const ir::Node& node) {
    if (!is_access(node) || kernel.buffer(node.buffer()).is_call_stack) return;
    const ir::Buffer& buffer = kernel.buffer(node.buffer());
    if (buffer.kind != ir::Buffer::Kind::local || !counted.insert(node.buffer()).second) return;
    bytes += std::int64_t{buffer.element.count()} * byte_size(buffer.dtype);
    if (bytes <= limit) return;
    throw Error(ErrorKind::limit,
                concatenate("the local vectors and matrices with run-time indices need more than ",
                            limit, " bytes, counting '", buffer.name, "'; use a field instead"),
                kernel.locations[static_cast<std::size_t>(node.location)]);
  });
  return bytes;
}

}  // namespace taichi_lite::analysis
