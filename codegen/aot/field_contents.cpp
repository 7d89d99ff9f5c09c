#include "taichi_lite/codegen/aot/field_contents.h"

#include <algorithm>

#include "taichi_lite/analysis/effects.h"

namespace taichi_lite::aot {

std::set<std::pair<int, std::int64_t>> written_components(const ir::Kernel& traced) {
  std::set<std::pair<int, std::int64_t>> written;
  for (const ir::Task& task : traced.tasks) {
    walk(task.graph->root, [&](const ir::Node& node) {
      if (!analysis::changes_memory(node)) return;
      const ir::Buffer& buffer = traced.buffer(node.buffer());
      const auto known = ir::LogicalAccess(node).component()->integer();
      for (std::int64_t each = 0; each < std::ssize(buffer.components); ++each) {
        if (!known || *known == each) written.emplace(node.buffer(), each);
      }
    });
  }
  return written;
}

void FieldContents::add_kernel(const ir::Kernel& traced, const std::map<int, Memory>& memories,
                               const std::shared_ptr<Device>& device) {
  const auto written = written_components(traced);
  for (int number = 0; number < std::ssize(traced.buffers); ++number) {
    const ir::Buffer& buffer = traced.buffer(number);
    // An empty field may start where another one does.
    if (buffer.kind != ir::Buffer::Kind::field || buffer.is_sparse() ||
        std::ranges::count(buffer.extents, 0) > 0) {
      continue;
    }
    Field field{{"", buffer.dtype, buffer.element, buffer.extents, buffer.origin},
                {device, buffer.dtype, buffer.element, buffer.extents, buffer.origin}};
    std::vector<Place> places;
    for (const auto& [parameter, placement] : buffer.components) {
      const Memory& memory = memories.at(parameter);
      const Place place{memory.number, placement.offset};
      if (written.contains({number, std::ssize(places)})) written_.insert(place);
      places.push_back(place);
      field.record.components.push_back({memory.number, placement});
      field.view.components.push_back({memory.allocation, placement});
    }
    fields_.try_emplace(std::move(places), std::move(field));
  }
  std::erase_if(fields_, [&](const auto& entry) {
    return std::ranges::all_of(entry.first, [&](Place place) { return written_.contains(place); });
  });
}

std::vector<FieldContents::Snapshot> FieldContents::read() const {
  std::vector<Snapshot> snapshots;
  for (const auto& [places, field] : fields_) {
    auto [record, view] = field;
    for (auto component = std::ssize(places); component-- > 0;) {
      if (!written_.contains(places[static_cast<std::size_t>(component)])) continue;
      record.components.erase(record.components.begin() + component);
      view.components.erase(view.components.begin() + component);
      record.element = view.element = Shape::vector(static_cast<int>(view.components.size()));
    }
    const std::int64_t size = view.element_count() * view.element.count() * byte_size(view.dtype);
    std::string bytes(static_cast<std::size_t>(size), '\0');
    view.copy_to_host(bytes.data());
    if (bytes.find_first_not_of('\0') == std::string::npos) continue;
    snapshots.push_back({std::move(record), std::move(bytes)});
  }
  return snapshots;
}

}  // namespace taichi_lite::aot
