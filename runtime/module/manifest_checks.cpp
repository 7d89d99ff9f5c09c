#include "taichi_lite/runtime/module/manifest_checks.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <string>
#include <vector>

#include "taichi_lite/runtime/layout.h"

namespace taichi_lite::aot {
namespace {

constexpr std::int64_t no_limit = std::numeric_limits<std::int64_t>::max();
// For each of a kernel's arguments, results and scratch, which a launch allocates and clears.
constexpr int most_slots = 1 << 22;
constexpr int largest_block = 1024;

bool is_index(std::int64_t index, const auto& items) {
  return index >= 0 && index < std::ssize(items);
}

void add_slots(int& total, int count) {
  require(count <= most_slots - total, "a kernel has too many slots");
  total += count;
}

void check(const Message& message) {
  try {
    for (const MessagePart& part : message.parts) {
      if (part.value) check_conversion(part.text, *part.value);
    }
  } catch (const Error& error) {
    throw std::invalid_argument(error.what());
  }
}

void check(const cuda::TaskLaunch& task, const Signature& signature) {
  require(task.block_size > 0 && task.block_size <= largest_block, "no GPU has such a block size");
  for (const cuda::SharedTarget& target : task.shared_targets) {
    require(target.bytes >= 0 && (target.array < 0 || is_index(target.array, signature.parameters)),
            "a shared target is impossible");
  }
}

void complete(KernelRecord& kernel, const Manifest& manifest) {
  Signature& signature = kernel.signature;
  auto memory = kernel.memories.begin();
  for (Parameter& parameter : signature.parameters) {
    require(parameter.rank >= 0 && parameter.rank <= most_slots, "an array has no such rank");
    parameter.slot = signature.argument_slots;
    add_slots(signature.argument_slots, parameter.slot_count());
    if (parameter.kind != Parameter::Kind::memory) continue;
    require(memory != kernel.memories.end() && is_index(*memory, manifest.memories),
            "a kernel uses a memory that is not listed");
    parameter.bytes = manifest.memories[static_cast<std::size_t>(*memory++)];
  }
  for (const Result& result : signature.results) {
    add_slots(signature.result_slots, result.shape.count());
  }
  for (const CodeRecord& code : kernel.code) {
    require(manifest.files.contains(code.file), "a kernel is in a file that is not listed");
    require(code.scratch_slots >= 0, "a kernel has a negative number of slots");
    require(code.scratch_slots <= most_slots, "a kernel has too many slots");
    for (const Message& message : code.messages) check(message);
    for (const cuda::TaskLaunch& task : code.tasks) check(task, signature);
  }
}

void check(const FieldRecord& field, const Manifest& manifest) {
  require(field.origin.size() == field.extents.size() &&
              std::ssize(field.components) == field.element.count(),
          "a field's sizes disagree");
  require(field.extents.size() <= Layout::max_axes, "a field has too many axes");
  for (std::size_t axis = 0; axis < field.extents.size(); ++axis) {
    const std::int64_t extent = field.extents[axis];
    require(extent >= 0 && field.origin[axis] <= no_limit - std::max<std::int64_t>(extent - 1, 0),
            "a field's extents are impossible");
  }
  for (const auto& [memory, placement] : field.components) {
    require(is_index(memory, manifest.memories), "a field is in a memory that is not listed");
    const std::string_view defect = placement.defect(
        field.extents, byte_size(field.dtype), manifest.memories[static_cast<std::size_t>(memory)]);
    require(defect.empty(), defect);
  }
}

void check(const ContentsRecord& contents, const Manifest& manifest) {
  check(contents.field, manifest);
  const auto file = manifest.files.find(contents.file);
  require(file != manifest.files.end(), "a field's contents are in a file that is not listed");
  constexpr std::string_view mismatch = "a field's contents are not of its size";
  std::int64_t bytes = std::ssize(contents.field.components) * byte_size(contents.field.dtype);
  for (const std::int64_t extent : contents.field.extents) {
    require(!__builtin_mul_overflow(bytes, extent, &bytes), mismatch);
  }
  require(bytes == file->second.bytes, mismatch);
}

}  // namespace

void require(bool holds, std::string_view otherwise) {
  if (!holds) throw std::invalid_argument(std::string(otherwise));
}

void check_and_complete(Manifest& manifest) {
  for (const auto& [name, file] : manifest.files) {
    require(name.find('/') == std::string::npos && name.find('\0') == std::string::npos,
            "a file lies outside the module");
  }
  for (const std::int64_t bytes : manifest.memories) require(bytes >= 0, "a size is negative");
  for (const FieldRecord& field : manifest.fields) check(field, manifest);
  for (const ContentsRecord& contents : manifest.contents) check(contents, manifest);
  for (KernelRecord& kernel : manifest.kernels) complete(kernel, manifest);
}

}  // namespace taichi_lite::aot
