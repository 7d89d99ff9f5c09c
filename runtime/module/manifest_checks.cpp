#include "taichi_lite/runtime/module/manifest_checks.h"

#include <algorithm>
#include <array>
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

using Layouts = std::vector<sparse::SparseLayout>;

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
  require(task.array_bytes >= 0 && std::in_range<int>(task.array_bytes) &&
              (task.array_bytes == 0 || task.shared_targets.empty()),
          "the size of the shared arrays is impossible");
  require(task.extra_waves >= 0 && task.extra_waves <= cuda::most_extra_waves,
          "a grid is too large");
  const auto is_slot = [&](int slot) { return slot >= 0 && slot < signature.argument_slots; };
  require(task.count_scale >= 0 && task.count_divisor > 0 &&
              std::in_range<int>(task.count_divisor) &&
              std::ranges::all_of(task.count_slots, is_slot),
          "the estimate of a loop's length is impossible");
  for (const cuda::SharedTarget& target : task.shared_targets) {
    require(target.bytes >= 0 && (target.array < 0 || is_index(target.array, signature.parameters)),
            "a shared target is impossible");
  }
}

const sparse::SparseLayout& layout_at(int tree, const Layouts& layouts) {
  require(is_index(tree, layouts), "a sparse tree is not listed");
  return layouts[static_cast<std::size_t>(tree)];
}

// Gives whether each parameter belongs to a tree.
std::vector<bool> complete_trees(KernelRecord& kernel, const Layouts& layouts) {
  constexpr std::string_view mismatch = "a kernel's parameters do not match its sparse trees";
  std::vector<Parameter>& parameters = kernel.signature.parameters;
  std::vector<bool> is_taken(parameters.size());
  const auto take = [&](std::int64_t number) -> Parameter& {
    const auto index = static_cast<std::size_t>(number);
    require(is_index(number, parameters) && !is_taken[index] &&
                parameters[index].kind == Parameter::Kind::memory,
            mismatch);
    is_taken[index] = true;
    return parameters[index];
  };
  for (const auto [tree, handle, columns] : kernel.trees) {
    const sparse::SparseLayout& layout = layout_at(tree, layouts);
    require(columns > 0 && columns <= std::ssize(layout.columns()), mismatch);
    take(handle);
    for (int number = 0; number < columns; ++number) {
      const sparse::Column& column = layout.column(number);
      Parameter& parameter = take(std::int64_t{handle} + 1 + number);
      parameter.bytes = layout.most_items(column) * column.item_bytes;
      parameter.grows = column.pool != sparse::none;
    }
  }
  // The runtime takes the slot of each of these parameters for a tree's address.
  for (const CodeRecord& code : kernel.code) {
    require(std::ranges::equal(code.trees, kernel.trees, {}, &TreeUse::parameter,
                               &KernelRecord::Tree::parameter),
            mismatch);
  }
  return is_taken;
}

void complete(KernelRecord& kernel, const Manifest& manifest, const Layouts& layouts) {
  Signature& signature = kernel.signature;
  const std::vector<bool> is_in_tree = complete_trees(kernel, layouts);
  auto memory = kernel.memories.begin();
  for (std::size_t number = 0; number < signature.parameters.size(); ++number) {
    Parameter& parameter = signature.parameters[number];
    require(parameter.rank >= 0 && parameter.rank <= most_slots, "an array has no such rank");
    parameter.slot = signature.argument_slots;
    add_slots(signature.argument_slots, parameter.slot_count());
    if (parameter.kind != Parameter::Kind::memory || is_in_tree[number]) continue;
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

void complete(GraphRecord& graph, const Manifest& manifest, const Layouts& layouts) {
  const auto is_namesake = [&](const std::string& name) { return name == graph.outline.name; };
  require(
      std::ranges::none_of(manifest.fields, is_namesake, &FieldRecord::name) &&
          std::ranges::none_of(manifest.kernels, is_namesake,
                               [](const auto& each) -> auto& { return each.signature.name; }) &&
          std::ranges::count_if(manifest.graphs, is_namesake,
                                [](const auto& each) -> auto& { return each.outline.name; }) == 1,
      "a graph has the name of another graph, a kernel or a field");
  std::vector<const Signature*> signatures;
  for (KernelRecord& kernel : graph.kernels) {
    complete(kernel, manifest, layouts);
    signatures.push_back(&kernel.signature);
  }
  try {
    graph.signature = signature_of(graph.outline, signatures);
  } catch (const Error& error) {
    throw std::invalid_argument(error.what());
  }
}

// Gives the node that holds the scalar.
int check(const sparse::ColumnScalar& scalar, const sparse::SparseLayout& layout) {
  require(is_index(scalar.column, layout.columns()) &&
              layout.column(scalar.column).role == sparse::Role::data,
          "a sparse field is not in a column of data");
  const sparse::Column& column = layout.column(scalar.column);
  const int size = byte_size(scalar.dtype);
  require(scalar.offset >= 0 && scalar.offset <= column.item_bytes - size,
          "a sparse field lies outside its cell");
  require(scalar.offset % size == 0 && column.item_bytes % size == 0, "a field is not aligned");
  return column.node;
}

void check(const TreeRecord::Contents& contents, const sparse::SparseLayout& layout,
           const Manifest& manifest) {
  require(manifest.files.contains(contents.file),
          "a field's contents are in a file that is not listed");
  require(is_index(contents.node, layout.nodes()) &&
              layout.nearest_sparse(contents.node) != sparse::none,
          "the contents of a sparse tree are not those of a sparse node");
  for (const sparse::ColumnScalar& scalar : contents.scalars) {
    require(check(scalar, layout) == contents.node, "a node's contents belong to another node");
  }
}

// `words` has been checked as a field.
void check_packing(const FieldRecord& field, const FieldRecord& words,
                   const quant::Packing& packing) {
  const quant::Word& word = packing.word;
  require(word.is_valid() && is_index(packing.member, word.members) &&
              packing.format().compute == field.dtype,
          "a quantised field's format is impossible");
  const std::size_t rank = field.extents.size();
  bool fits = words.words.empty() && words.element.rank == 0 && words.dtype == word.dtype &&
              words.sparse.size() == field.words.front().sparse.size() &&
              words.extents.size() == rank && (!word.is_array() || word.per_word.size() == rank);
  for (std::size_t axis = 0; fits && axis < rank; ++axis) {
    const std::int64_t count = word.is_array() ? word.per_word[axis] : 1;
    fits = field.extents[axis] > 0 && field.extents[axis] % count == 0 &&
           field.extents[axis] / count == words.extents[axis] &&
           words.origin[axis] == (word.is_array() ? 0 : field.origin[axis]);
  }
  require(fits, "a quantised field does not match its words");
}

void check(const FieldRecord& field, const Manifest& manifest, const Layouts& layouts) {
  const std::array counts = {field.components.size(), field.sparse.size(), field.words.size()};
  require(field.origin.size() == field.extents.size() && std::ranges::count(counts, 0) == 2 &&
              std::cmp_equal(std::ranges::max(counts), field.element.count()) &&
              field.packings.size() == field.words.size(),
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
  for (const auto [tree, column, offset] : field.sparse) {
    const sparse::SparseLayout& layout = layout_at(tree, layouts);
    const int node = check(sparse::ColumnScalar{column, offset, field.dtype}, layout);
    require(sparse::index_extents(layout, node) == field.extents,
            "a field's layout does not match its extents");
  }
  for (std::size_t k = 0; k < field.words.size(); ++k) {
    check(field.words[k], manifest, layouts);
    check_packing(field, field.words[k], field.packings[k]);
  }
}

void check(const ContentsRecord& contents, const Manifest& manifest) {
  require(contents.field.sparse.empty(), "a sparse field's contents belong with its tree");
  require(contents.field.words.empty(), "a quantised field's contents are those of its words");
  check(contents.field, manifest, {});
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
  Layouts layouts;
  for (const TreeRecord& tree : manifest.trees) {
    const sparse::SparseLayout& layout = layouts.emplace_back(layout_of(tree));
    for (const TreeRecord::Contents& contents : tree.contents) check(contents, layout, manifest);
  }
  for (const FieldRecord& field : manifest.fields) check(field, manifest, layouts);
  for (const ContentsRecord& contents : manifest.contents) check(contents, manifest);
  for (KernelRecord& kernel : manifest.kernels) complete(kernel, manifest, layouts);
  for (GraphRecord& graph : manifest.graphs) complete(graph, manifest, layouts);
}

}  // namespace taichi_lite::aot
