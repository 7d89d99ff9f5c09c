#include "taichi_lite/runtime/quant/packed_view.h"

#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include "taichi_lite/runtime/quant/host_codec.h"
#include "taichi_lite/runtime/sparse/field_access.h"

namespace taichi_lite::quant {
namespace {

using Indices = std::vector<std::int64_t>;

// A write reads a word and puts it back. Without this, threads that set different elements of one
// word could undo each other's writes.
std::mutex& write_lock() {
  static std::mutex lock;
  return lock;
}

// The components of a field that lie in the same words.
struct Group {
  const FieldView* words;
  const Word* layout;
  Bits chosen = 0;                            // a bit for each position that holds one of them
  std::array<int, most_members> component{};  // at each such position

  // Those of an element that every word takes, with a Bits for each component.
  [[nodiscard]] NumberOffsets in_one_element() const {
    NumberOffsets offsets;
    for (int k = 0, size = layout->size(); k < size; ++k)
      offsets.first[k] = component[k] * std::int64_t{sizeof(Bits)};
    return offsets;
  }

  // The word with these positions set from an element's components.
  [[nodiscard]] Bits assigned(Bits word, Bits positions, std::span<const Bits> element) const {
    Batch batch{{word}};
    assign(*layout, positions, batch, std::as_bytes(element).data(), in_one_element());
    return batch.words[0];
  }
};

// Its components count from `first`.
std::vector<Group> groups_of(const FieldView& view, int first, int count) {
  std::vector<Group> groups;
  for (int k = 0; k < count; ++k) {
    const auto& [words, packing] = view.packed->components[first + k];
    auto group = std::ranges::find_if(groups, [&own = words.components[0]](const Group& each) {
      const FieldView::Component& other = each.words->components[0];
      return other.memory.get() == own.memory.get() && other.placement == own.placement;
    });
    if (group == groups.end()) group = groups.insert(group, {&words, &packing.word});
    const int positions = packing.word.is_array() ? packing.word.size() : 1;
    group->chosen |= low_bits(positions) << packing.member;
    std::fill_n(&group->component[packing.member], positions, k);
  }
  return groups;
}

// Turns an element's indices into its word's, and gives its position in a quant array's word.
int to_word(const FieldView& view, const Word& word, Indices& indices) {
  std::int64_t position = 0;
  for (std::size_t axis = 0; axis < word.per_word.size(); ++axis) {
    const std::int64_t counted = indices[axis] - view.origin[axis];
    indices[axis] = counted / word.per_word[axis];
    position = (position * word.per_word[axis]) + (counted % word.per_word[axis]);
  }
  return static_cast<int>(position);
}

// Takes some consecutive words, and where the first element of the first is in the host's array.
// Gives whether it has changed them.
using BatchVisitor = std::function<bool(Batch& batch, std::int64_t offset)>;

// All the words of a group in row-major order, beside a C-contiguous array of the field's elements.
// They are a copy, unless the host can reach them at even steps.
class HostWords {
 public:
  HostWords(const FieldView& view, const Group& group)
      : view_(view),
        group_(group),
        element_bytes_(std::int64_t{view.element.count()} * byte_size(view.dtype)),
        stride_(byte_size(group.words->dtype)) {
    const FieldView& words = *group.words;
    const auto& [memory, placement] = words.components.front();
    const std::int64_t spacing =
        placement.innermost_stride(static_cast<int>(words.extents.size()) - 1).value_or(stride_);
    if (view.device->arch() == Arch::x64 && !words.is_sparse() &&
        placement.is_contiguous(spacing)) {
      first_ = memory->address() + placement.offset;
      stride_ = spacing;
    } else {
      copy_ = std::make_unique_for_overwrite<std::byte[]>(
          static_cast<std::size_t>(words.element_count() * stride_));
      first_ = copy_.get();
      words.copy_to_host(first_);
    }
    for (int position = 0; position < group.layout->size(); ++position) {
      offsets_.first[position] =
          (element_at(position, group.layout->per_word, false) * element_bytes_) +
          (std::int64_t{group.component[position]} * byte_size(view.dtype));
    }
    const Indices& box = group.layout->per_word;
    offsets_.step = element_bytes_ * (box.empty() ? 1 : box.back());
  }

  // Of a batch's numbers in the host's array, from its first element.
  [[nodiscard]] const NumberOffsets& offsets() const { return offsets_; }

  // Several threads may run `visit` at once.
  void for_each_batch(const BatchVisitor& visit) const {
    const std::int64_t per_word = view_.element_count() / group_.words->element_count();
    // The scheduler takes each item for one element's work.
    HostPass pass{.items = view_.element_count()};
    pass.body = [&](std::byte* /*span*/, std::int64_t begin, std::int64_t end) {
      visit_range(begin / per_word, end / per_word, per_word, visit);
    };
    if (view_.device->arch() == Arch::x64) return view_.device->run_on_host(pass);
    pass.body(nullptr, 0, pass.items);
  }

  void put_back(bool activates_all) const {
    if (!copy_) return;
    const FieldView& words = *group_.words;
    if (!activates_all || !words.is_sparse()) return words.copy_from_host(first_);
    const FieldView staged = FieldView::allocate(words.device, words.dtype, {}, words.extents);
    staged.copy_from_host(first_);
    words.copy_from(staged);
  }

 private:
  // The row-major number of the element at a row-major number in a box: of words, or within one.
  [[nodiscard]] std::int64_t element_at(std::int64_t number, const Indices& box,
                                        bool of_words) const {
    std::int64_t element = 0;
    std::int64_t stride = 1;
    for (std::size_t axis = box.size(); axis-- > 0; number /= box[axis]) {
      element += number % box[axis] * stride * (of_words ? group_.layout->per_word[axis] : 1);
      stride *= view_.extents[axis];
    }
    return element;
  }

  void visit_range(std::int64_t begin, std::int64_t end, std::int64_t per_word,
                   const BatchVisitor& visit) const {
    const FieldView& words = *group_.words;
    // A word that spans several rows leaves the host's steps even only within a row of words.
    const bool are_runs = per_word == 1 || group_.layout->per_word.back() == per_word;
    const std::int64_t row = are_runs ? end : words.extents.back();
    Batch batch;
    for (std::int64_t first = begin; first < end; first += batch.count) {
      batch.count =
          static_cast<int>(std::min({std::int64_t{batch_size}, end - first, row - (first % row)}));
      const std::int64_t element =
          are_runs ? first * per_word : element_at(first, words.extents, true);
      std::byte* const address = first_ + (first * stride_);
      batch.load(address, stride_, words.dtype);
      if (visit(batch, element * element_bytes_)) batch.store(address, stride_, words.dtype);
    }
  }

  const FieldView& view_;
  const Group& group_;
  std::int64_t element_bytes_;
  std::int64_t stride_;
  std::byte* first_ = nullptr;
  std::unique_ptr<std::byte[]> copy_;  // NOLINT(modernize-avoid-c-arrays): it is not zeroed
  NumberOffsets offsets_;
};

}  // namespace

FieldView packed_view(Shape element, Indices origin,
                      std::vector<PackedView::Component> components) {
  const auto& [words, packing] = components.front();
  FieldView view{words.device, packing.format().compute, element,
                 packing.word.field_extents(words.extents), std::move(origin)};
  for (const PackedView::Component& each : components) {
    view.components.push_back(each.words.components.front());
    if (each.words.is_sparse()) view.sparse.push_back(each.words.sparse.front());
  }
  view.packed = std::make_shared<PackedView>(PackedView{std::move(components)});
  return view;
}

Bits WordPlace::decoded(Bits word) const {
  Bits number = 0;
  decode(*layout, Bits{1} << position, {{word}},
         std::as_writable_bytes(std::span(&number, 1)).data(), {});
  return number;
}

WordPlace word_place(const FieldView& view, std::span<const std::int64_t> indices, int component) {
  view.check_indices(indices, component);
  const auto& [words, packing] = view.packed->components[static_cast<std::size_t>(component)];
  WordPlace place{&words, &packing.word, Indices(indices.begin(), indices.end())};
  place.position = packing.member + to_word(view, packing.word, place.indices);
  return place;
}

Bits read(const FieldView& view, std::span<const std::int64_t> indices, int component) {
  const WordPlace place = word_place(view, indices, component);
  return place.decoded(place.words->read(place.indices, 0));
}

void write(const FieldView& view, std::span<const std::int64_t> indices, int first_component,
           std::span<const Bits> numbers) {
  view.check_indices(indices, first_component);
  const std::scoped_lock lock(write_lock());
  for (const Group& group : groups_of(view, first_component, static_cast<int>(numbers.size()))) {
    Indices at(indices.begin(), indices.end());
    const int position = to_word(view, *group.layout, at);
    const Bits chosen = group.layout->is_array() ? Bits{1} << position : group.chosen;
    group.words->write(at, 0, group.assigned(group.words->read(at, 0), chosen, numbers));
  }
}

void copy_to_host(const FieldView& view, void* host) {
  for (const Group& group : groups_of(view, 0, view.element.count())) {
    const HostWords words(view, group);
    words.for_each_batch([&](const Batch& batch, std::int64_t offset) {
      decode(*group.layout, group.chosen, batch, static_cast<std::byte*>(host) + offset,
             words.offsets());
      return false;
    });
  }
}

void copy_from_host(const FieldView& view, const void* host, bool activates_all) {
  const std::scoped_lock lock(write_lock());
  for (const Group& group : groups_of(view, 0, view.element.count())) {
    const HostWords words(view, group);
    words.for_each_batch([&](Batch& batch, std::int64_t offset) {
      assign(*group.layout, group.chosen, batch, static_cast<const std::byte*>(host) + offset,
             words.offsets());
      return true;
    });
    words.put_back(activates_all);
  }
}

void fill(const FieldView& view, std::span<const Bits> value) {
  const std::scoped_lock lock(write_lock());
  for (const Group& group : groups_of(view, 0, view.element.count())) {
    const FieldView& words = *group.words;
    const auto filled = [&](Bits old) { return group.assigned(old, group.chosen, value); };
    if (group.chosen == low_bits(group.layout->size())) {
      words.fill(std::array{filled(0)});
    } else if (words.is_sparse()) {
      const auto& [tree, column] = words.sparse.front();
      sparse::ComponentAccess(*tree, column, words.components.front().placement.offset,
                              byte_size(words.dtype), words.extents)
          .transform(filled);
    } else {
      const HostWords copy(view, group);
      const NumberOffsets offsets = group.in_one_element();
      copy.for_each_batch([&](Batch& batch, std::int64_t /*offset*/) {
        assign(*group.layout, group.chosen, batch, std::as_bytes(value).data(), offsets);
        return true;
      });
      copy.put_back(false);
    }
  }
}

}  // namespace taichi_lite::quant
