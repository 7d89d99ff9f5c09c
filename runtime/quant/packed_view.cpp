#include "taichi_lite/runtime/quant/packed_view.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <mutex>
#include <utility>

#include "taichi_lite/runtime/quant/host_codec.h"
#include "taichi_lite/runtime/sparse/field_access.h"

namespace taichi_lite::quant {
namespace {

using Indices = std::vector<std::int64_t>;
using Component = PackedView::Component;
using Numbers = std::array<Bits, 64>;  // one for each member of a word

// A write reads a word and puts it back. Without this, threads that set different elements of one
// word could undo each other's writes.
std::mutex& write_lock() {
  static std::mutex lock;
  return lock;
}

// Sizes that are constants make each of these one move.
Bits load(const std::byte* from, int bytes) {
  Bits value = 0;
  switch (bytes) {
    case 1: std::memcpy(&value, from, 1); break;
    case 2: std::memcpy(&value, from, 2); break;
    case 4: std::memcpy(&value, from, 4); break;
    default: std::memcpy(&value, from, 8); break;
  }
  return value;
}

void store(std::byte* to, Bits value, int bytes) {
  switch (bytes) {
    case 1: std::memcpy(to, &value, 1); break;
    case 2: std::memcpy(to, &value, 2); break;
    case 4: std::memcpy(to, &value, 4); break;
    default: std::memcpy(to, &value, 8); break;
  }
}

// The components of a field that lie in the same words.
struct Group {
  const FieldView* words;
  const Word* word;
  Bits chosen = 0;                   // a bit for each member that is one of them
  std::vector<int> components = {};  // for each member that is, which one
};

std::vector<Group> groups_of(const FieldView& view, int first, int count) {
  std::vector<Group> groups;
  for (int k = first; k < first + count; ++k) {
    const auto& [words, packing] = view.packed->components[static_cast<std::size_t>(k)];
    auto group = std::ranges::find_if(groups, [&own = words.components[0]](const Group& each) {
      const FieldView::Component& other = each.words->components[0];
      return other.memory.get() == own.memory.get() && other.placement == own.placement;
    });
    if (group == groups.end()) group = groups.insert(group, {&words, &packing.word});
    group->chosen |= Bits{1} << packing.member;
    group->components.resize(packing.word.members.size());
    group->components[static_cast<std::size_t>(packing.member)] = k - first;
  }
  return groups;
}

// Gives the word with the group's members set from an element's components, `stride` bytes apart.
Bits with_element(const Group& group, Bits word, const std::byte* element, std::int64_t stride,
                  int bytes) {
  Numbers numbers;
  for (std::size_t k = 0; k < group.components.size(); ++k)
    numbers[k] = load(element + (group.components[k] * stride), bytes);
  return assign(group.word->members, word, group.chosen, numbers.data());
}

const std::byte* bytes_of(std::span<const Bits> numbers) { return std::as_bytes(numbers).data(); }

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

// Elements that follow one another both in row-major order and in one word.
struct Run {
  std::int64_t element;
  std::int64_t word;
  int position;
  int length;
};

void for_each_run(const FieldView& view, const Word& word, const auto& visit) {
  const std::size_t last = word.per_word.size() - 1;
  const auto length = static_cast<int>(word.per_word[last]);
  const std::int64_t row_words = view.extents[last] / length;
  const std::int64_t rows = view.element_count() / view.extents[last];
  for (std::int64_t row = 0; row < rows; ++row) {
    Run run{row * view.extents[last], 0, 0, length};
    Run step{0, row_words, length, 0};
    std::int64_t rest = row;
    for (std::size_t axis = last; axis-- > 0; rest /= view.extents[axis]) {
      const std::int64_t index = rest % view.extents[axis];
      const std::int64_t count = word.per_word[axis];
      run.word += index / count * std::exchange(step.word, step.word * view.extents[axis] / count);
      run.position += static_cast<int>(index % count) * step.position;
      step.position *= static_cast<int>(count);
    }
    for (std::int64_t k = 0; k < row_words; ++k, ++run.word, run.element += length) visit(run);
  }
}

// All the words of a view, on the host.
class HostWords {
 public:
  explicit HostWords(const FieldView& words)
      : words_(words),
        size_(byte_size(words.dtype)),
        count_(words.element_count()),
        bytes_(
            std::make_unique_for_overwrite<std::byte[]>(static_cast<std::size_t>(count_ * size_))) {
    words.copy_to_host(bytes_.get());
  }

  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] Bits at(std::int64_t number) const { return load(&bytes_[number * size_], size_); }
  void set(std::int64_t number, Bits word) { store(&bytes_[number * size_], word, size_); }

  void put_back(bool activates_all) const {
    if (!activates_all || !words_.is_sparse()) return words_.copy_from_host(bytes_.get());
    const FieldView staged = FieldView::allocate(words_.device, words_.dtype, {}, words_.extents);
    staged.copy_from_host(bytes_.get());
    words_.copy_from(staged);
  }

 private:
  const FieldView& words_;
  int size_;
  std::int64_t count_;
  std::unique_ptr<std::byte[]> bytes_;  // NOLINT(modernize-avoid-c-arrays): it is not zeroed
};

}  // namespace

FieldView packed_view(Shape element, Indices origin, std::vector<Component> components) {
  const auto& [words, packing] = components.front();
  FieldView view{words.device, packing.format().compute, element,
                 packing.word.field_extents(words.extents), std::move(origin)};
  for (const Component& each : components) {
    view.components.push_back(each.words.components.front());
    if (each.words.is_sparse()) view.sparse.push_back(each.words.sparse.front());
  }
  view.packed = std::make_shared<PackedView>(PackedView{std::move(components)});
  return view;
}

Bits read(const FieldView& view, std::span<const std::int64_t> indices, int component) {
  view.check_indices(indices, component);
  const auto& [words, packing] = view.packed->components[static_cast<std::size_t>(component)];
  Indices at(indices.begin(), indices.end());
  const int position = packing.member + to_word(view, packing.word, at);
  return decode(packing.word.at(position), words.read(at, 0));
}

void write(const FieldView& view, std::span<const std::int64_t> indices, int first_component,
           std::span<const Bits> numbers) {
  view.check_indices(indices, first_component);
  const std::scoped_lock lock(write_lock());
  for (const Group& group : groups_of(view, first_component, static_cast<int>(numbers.size()))) {
    Indices at(indices.begin(), indices.end());
    const Member member = group.word->at(to_word(view, *group.word, at));
    const Bits old = group.words->read(at, 0);
    group.words->write(
        at, 0,
        group.word->is_array()
            ? assign({&member, 1}, old, 1, &numbers[static_cast<std::size_t>(group.components[0])])
            : with_element(group, old, bytes_of(numbers), sizeof(Bits), sizeof(Bits)));
  }
}

void copy_to_host(const FieldView& view, void* host) {
  const int size = byte_size(view.dtype);
  const std::int64_t stride = std::int64_t{view.element.count()} * size;
  for (const Group& group : groups_of(view, 0, view.element.count())) {
    const HostWords words(*group.words);
    for (std::size_t k = 0; k < group.components.size(); ++k) {
      if (((group.chosen >> k) & 1) == 0) continue;
      std::byte* const to =
          static_cast<std::byte*>(host) + (std::int64_t{group.components[k]} * size);
      const Member member = group.word->members[k];
      if (!group.word->is_array()) {
        for (std::int64_t each = 0; each < words.count(); ++each)
          store(to + (each * stride), decode(member, words.at(each)), size);
        continue;
      }
      for_each_run(view, *group.word, [&words, to, stride, member, size](Run run) {
        const Bits word = words.at(run.word);
        for (int each = 0; each < run.length; ++each) {
          const Bits digits = word >> ((run.position + each) * member.format.bits);
          store(to + ((run.element + each) * stride), decode(member, digits), size);
        }
      });
    }
  }
}

void copy_from_host(const FieldView& view, const void* host, bool activates_all) {
  const int size = byte_size(view.dtype);
  const std::int64_t stride = std::int64_t{view.element.count()} * size;
  const auto* const elements = static_cast<const std::byte*>(host);
  const std::scoped_lock lock(write_lock());
  for (const Group& group : groups_of(view, 0, view.element.count())) {
    HostWords words(*group.words);
    if (group.word->is_array()) {
      const Member member = group.word->members.front();
      const std::byte* const from = elements + (std::int64_t{group.components[0]} * size);
      for_each_run(view, *group.word, [&words, from, stride, member, size](Run run) {
        Bits word = run.position == 0 ? 0 : words.at(run.word);
        for (int each = 0; each < run.length; ++each) {
          word |= encode(member, load(from + ((run.element + each) * stride), size))
                  << ((run.position + each) * member.format.bits);
        }
        words.set(run.word, word);
      });
    } else {
      for (std::int64_t each = 0; each < words.count(); ++each)
        words.set(each,
                  with_element(group, words.at(each), elements + (each * stride), size, size));
    }
    words.put_back(activates_all);
  }
}

void fill(const FieldView& view, std::span<const Bits> value) {
  const std::scoped_lock lock(write_lock());
  for (const Group& group : groups_of(view, 0, view.element.count())) {
    const FieldView& words = *group.words;
    const auto filled = [&](Bits old) {
      return with_element(group, old, bytes_of(value), sizeof(Bits), sizeof(Bits));
    };
    if (group.chosen == low_bits(static_cast<int>(group.components.size()))) {
      Bits word = filled(0);
      for (int position = 1; group.word->is_array() && position < group.word->size(); ++position)
        word |= filled(0) << group.word->at(position).shift;
      words.fill({&word, 1});
    } else if (words.is_sparse()) {
      const auto& [tree, column] = words.sparse.front();
      sparse::ComponentAccess(*tree, column, words.components.front().placement.offset,
                              byte_size(words.dtype), words.extents)
          .transform(filled);
    } else {
      HostWords copy(words);
      for (std::int64_t each = 0; each < copy.count(); ++each)
        copy.set(each, filled(copy.at(each)));
      copy.put_back(false);
    }
  }
}

}  // namespace taichi_lite::quant
