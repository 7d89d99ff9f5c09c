#include "taichi_lite/codegen/aot/field_contents.h"

#include <algorithm>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/packed_field.h"

namespace taichi_lite::aot {

// Numbers that share an exponent count as one, since a write to any of them may round the others.
Bits bits_of(const quant::Packing& packing) {
  if (packing.word.is_array()) return packing.word.mask();
  const quant::Member own = packing.word.at(packing.member);
  Bits bits = own.mask();
  for (const quant::Member& other : packing.word.members) {
    if (other.shares_exponent_with(own)) bits |= other.mask();
  }
  return bits;
}

std::map<std::pair<int, std::size_t>, BitUse> find_bit_uses(const ir::Kernel& traced) {
  std::map<std::pair<int, std::size_t>, BitUse> uses;
  const auto note = [&](int number, std::size_t component, bool is_written) {
    const auto& packed = traced.buffer(number).packed;
    if (!packed) return uses[{number, component}].add({~Bits{0}, is_written ? ~Bits{0} : 0});
    const auto& [words, packing] = packed->components[component];
    uses[{words, 0}].add({bits_of(packing), is_written ? bits_of(packing) : 0});
  };
  // The words of a quantised field come before it, and count only through it.
  for (int number = static_cast<int>(traced.buffers.size()); number-- > 0;) {
    if (uses.contains({number, 0})) continue;
    for (std::size_t k = 0; k < traced.buffer(number).components.size(); ++k)
      note(number, k, false);
  }
  for (const ir::Task& task : traced.tasks) {
    walk(task.graph->root, [&](const ir::Node& node) {
      if (!analysis::changes_memory(node)) return;
      const auto known = ir::LogicalAccess(node).component()->integer();
      for (std::size_t k = 0; k < traced.buffer(node.buffer()).components.size(); ++k) {
        if (!known || std::cmp_equal(*known, k)) note(node.buffer(), k, true);
      }
    });
  }
  return uses;
}

void FieldContents::add_kernel(const ir::Kernel& traced, const std::map<int, Memory>& memories,
                               const std::shared_ptr<Device>& device) {
  const auto uses = find_bit_uses(traced);
  for (int number = 0; number < std::ssize(traced.buffers); ++number) {
    const ir::Buffer& buffer = traced.buffer(number);
    // An empty field may start where another one does.
    if (buffer.kind != ir::Buffer::Kind::field || buffer.is_sparse() || buffer.packed ||
        std::ranges::count(buffer.extents, 0) > 0) {
      continue;
    }
    Field field{{"", buffer.dtype, buffer.element, buffer.extents, buffer.origin},
                {device, buffer.dtype, buffer.element, buffer.extents, buffer.origin}};
    std::vector<Place> places;
    for (const auto& [parameter, placement] : buffer.components) {
      const Memory& memory = memories.at(parameter);
      const Place place{memory.number, placement.offset};
      uses_[place].add(uses.at({number, places.size()}));
      places.push_back(place);
      field.record.components.push_back({memory.number, placement});
      field.view.components.push_back({memory.allocation, placement});
    }
    fields_.try_emplace(std::move(places), std::move(field));
  }
  std::erase_if(fields_, [&](const auto& entry) {
    return std::ranges::all_of(entry.first, [&](Place place) { return uses_[place].kept() == 0; });
  });
}

std::vector<FieldContents::Snapshot> FieldContents::read() const {
  std::vector<Snapshot> snapshots;
  for (const auto& [places, field] : fields_) {
    auto [record, view] = field;
    for (auto component = std::ssize(places); component-- > 0;) {
      if (uses_.at(places[static_cast<std::size_t>(component)]).kept() != 0) continue;
      record.components.erase(record.components.begin() + component);
      view.components.erase(view.components.begin() + component);
      record.element = view.element = Shape::vector(static_cast<int>(view.components.size()));
    }
    const std::int64_t size = view.element_count() * view.element.count() * byte_size(view.dtype);
    std::string bytes(static_cast<std::size_t>(size), '\0');
    view.copy_to_host(bytes.data());
    if (const Bits kept = uses_.at(places.front()).kept(); places.size() == 1 && kept != ~Bits{0}) {
      const auto word_bytes = static_cast<std::size_t>(byte_size(view.dtype));
      for (std::size_t k = 0; k < bytes.size(); ++k)
        bytes[k] =
            static_cast<char>(static_cast<Bits>(bytes[k]) & (kept >> (8 * (k % word_bytes))));
    }
    if (bytes.find_first_not_of('\0') == std::string::npos) continue;
    snapshots.push_back({std::move(record), std::move(bytes)});
  }
  return snapshots;
}

}  // namespace taichi_lite::aot
