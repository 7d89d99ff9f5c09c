// The host's access to a quantised field, through views of the words that hold it. FieldView calls
// these, and describes what they do.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "taichi_lite/runtime/field_view.h"
#include "taichi_lite/runtime/quant/format.h"

namespace taichi_lite::quant {

struct PackedView {
  struct Component {
    // A field of scalars. It has the origin of bitpacked fields, and 0 for a quant array.
    FieldView words;
    Packing packing;
  };

  std::vector<Component> components;
};

// The view of a field with these components, which have one shape and one compute type.
FieldView packed_view(Shape element, std::vector<std::int64_t> origin,
                      std::vector<PackedView::Component> components);

// The word that holds one scalar of a view.
struct WordPlace {
  [[nodiscard]] Bits decoded(Bits word) const;

  const FieldView* words = nullptr;
  const Word* layout = nullptr;
  std::vector<std::int64_t> indices;  // of `words`
  int position = 0;
};
WordPlace word_place(const FieldView& view, std::span<const std::int64_t> indices, int component);

Bits read(const FieldView& view, std::span<const std::int64_t> indices, int component);
// Sets consecutive components together, so that a shared exponent is chosen once.
void write(const FieldView& view, std::span<const std::int64_t> indices, int first_component,
           std::span<const Bits> numbers);

void copy_to_host(const FieldView& view, void* host);
void copy_from_host(const FieldView& view, const void* host, bool activates_all);
void fill(const FieldView& view, std::span<const Bits> value);

}  // namespace taichi_lite::quant
