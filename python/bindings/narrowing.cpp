#include "narrowing.h"

#include <algorithm>
#include <cstdint>

#include "gil.h"
#include "numbers.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::python {
namespace {

// Calls `use` with an unsigned integer of this type's size.
template <typename Use>
bool with_word(DType type, const Use& use) {
  switch (byte_size(type)) {
    case 1: return use(std::uint8_t{});
    case 2: return use(std::uint16_t{});
    case 4: return use(std::uint32_t{});
    default: return use(std::uint64_t{});
  }
}

// The values that fit are `lowest` plus a number with no bits beyond `span`.
template <typename From, typename To>
bool copy_words(const From* source, To* target, std::int64_t count, From lowest, From span) {
  From seen = 0;
  for (std::int64_t index = 0; index < count; ++index) {
    const From word = source[index];
    seen |= static_cast<From>(word - lowest);
    target[index] = static_cast<To>(word);
  }
  return seen <= span;
}

}  // namespace

bool narrow_integers(const py::array& source, py::array target) {
  const DType from = scalar_type_of(source.dtype()).value();
  const DType to = scalar_type_of(target.dtype()).value();
  const std::int64_t count = source.size();
  expect(target.size() == count && (source.flags() & target.flags() & py::array::c_style) != 0,
         "narrowing is between contiguous arrays of one size");
  const auto lowest = static_cast<Bits>(std::max(lowest_of(from), lowest_of(to)));
  const Bits span = std::min(highest_of(from), highest_of(to)) - lowest;
  const void* const input = source.data();
  void* const output = target.mutable_data();
  const GilReleased released;
  return with_word(from, [&]<typename From>(From) {
    return with_word(to, [&]<typename To>(To) {
      return copy_words(static_cast<const From*>(input), static_cast<To*>(output), count,
                        static_cast<From>(lowest), static_cast<From>(span));
    });
  });
}

}  // namespace taichi_lite::python
