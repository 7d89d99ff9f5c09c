#include "taichi_lite/runtime/reduction.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <type_traits>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite {
namespace {

// A float format names its storage word, its infinity, and its conversions to an arithmetic type.
// The half formats compute in f32, which is wide enough that rounding twice changes nothing.
template <typename WordType, typename Real>
struct NativeFormat {
  using Word = WordType;
  static constexpr Word infinity = std::bit_cast<Word>(std::numeric_limits<Real>::infinity());
  static Real widen(Word word) { return std::bit_cast<Real>(word); }
  static Word narrow(Real value) { return std::bit_cast<Word>(value); }
};

struct BrainFormat {
  using Word = std::uint16_t;
  static constexpr Word infinity = 0x7f80;
  static float widen(Word word) { return std::bit_cast<float>(std::uint32_t{word} << 16); }
  // A NaN that comes of arithmetic on widened values has no low bits, so no carry leaves it.
  static Word narrow(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    return static_cast<Word>((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
  }
};

struct HalfFormat {
  using Word = std::uint16_t;
  static constexpr Word infinity = 0x7c00;
  static constexpr std::uint32_t rebias = std::uint32_t{127 - 15} << 23;

  static float widen(Word word) {
    const std::uint32_t magnitude = word & 0x7fffU;
    std::uint32_t bits = (magnitude << 13) + (magnitude >= infinity ? 2 * rebias : rebias);
    if (magnitude < 0x400) {
      bits = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    }
    return std::bit_cast<float>(bits | ((word & 0x8000U) << 16));
  }

  static Word narrow(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = bits & 0x7fffffffU;
    std::uint32_t word = std::min<std::uint32_t>(
        (magnitude - rebias + 0xfff + ((magnitude >> 13) & 1)) >> 13, infinity);
    if (magnitude > 0x7f800000U) word = 0x7e00;
    // The last place of 0.5 is 2^-24, so this sum rounds to a whole number of subnormal units.
    if (magnitude < std::bit_cast<std::uint32_t>(0x1p-14F)) {
      word = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7ffU;
    }
    return static_cast<Word>(word | ((bits >> 16) & 0x8000U));
  }
};

// Works on the bits alone, which orders the zeros and never raises a floating-point exception.
template <typename Format, bool Largest, typename Word = typename Format::Word>
Word extreme(Word left, Word right) {
  using Signed = std::make_signed_t<Word>;
  constexpr Signed magnitude = std::numeric_limits<Signed>::max();
  constexpr auto infinity = static_cast<Signed>(Format::infinity);
  const auto key = [](Word word) {
    const auto value = static_cast<Signed>(word);
    return static_cast<Signed>(value ^
                               ((value >> std::numeric_limits<Signed>::digits) & magnitude));
  };
  const int left_is_nan = static_cast<Signed>(left & magnitude) > infinity;
  const int right_is_number = static_cast<Signed>(right & magnitude) <= infinity;
  const int right_is_beyond = Largest ? key(right) > key(left) : key(right) < key(left);
  return (right_is_number & (left_is_nan | right_is_beyond)) != 0 ? right : left;
}

// Each `with_*` function calls `use` with a zero of the storage type and the operation on it.
template <typename Format, typename Use>
void with_float_operation(Reduction reduction, const Use& use) {
  using Word = typename Format::Word;
  switch (reduction) {
    case Reduction::add:
      return use(Word{}, [](Word a, Word b) {
        return Format::narrow(Format::widen(a) + Format::widen(b));
      });
    case Reduction::mul:
      return use(Word{}, [](Word a, Word b) {
        return Format::narrow(Format::widen(a) * Format::widen(b));
      });
    case Reduction::min:
      return use(Word{}, [](Word a, Word b) { return extreme<Format, false>(a, b); });
    case Reduction::max:
      return use(Word{}, [](Word a, Word b) { return extreme<Format, true>(a, b); });
    default: throw InternalError("a bitwise reduction of floats");
  }
}

template <typename Integer, typename Use>
void with_integer_operation(Reduction reduction, const Use& use) {
  using Word = std::make_unsigned_t<Integer>;
  using Wide = std::common_type_t<Word, unsigned>;  // keeps products from overflowing an int
  switch (reduction) {
    case Reduction::add: return use(Word{}, [](Word a, Word b) -> Word { return a + b; });
    case Reduction::mul: return use(Word{}, [](Word a, Word b) -> Word { return Wide{a} * b; });
    case Reduction::min:
      return use(Word{}, [](Word a, Word b) -> Word {
        return static_cast<Integer>(b) < static_cast<Integer>(a) ? b : a;
      });
    case Reduction::max:
      return use(Word{}, [](Word a, Word b) -> Word {
        return static_cast<Integer>(b) > static_cast<Integer>(a) ? b : a;
      });
    case Reduction::bit_and: return use(Word{}, [](Word a, Word b) -> Word { return a & b; });
    case Reduction::bit_or: return use(Word{}, [](Word a, Word b) -> Word { return a | b; });
    case Reduction::bit_xor: return use(Word{}, [](Word a, Word b) -> Word { return a ^ b; });
  }
}

template <typename Use>
void with_operation(Reduction reduction, DType type, const Use& use) {
  switch (type) {
    case DType::u1:
      return with_integer_operation<std::uint8_t>(
          reduction == Reduction::add ? Reduction::bit_xor : reduction, use);
    case DType::i8: return with_integer_operation<std::int8_t>(reduction, use);
    case DType::i16: return with_integer_operation<std::int16_t>(reduction, use);
    case DType::i32: return with_integer_operation<std::int32_t>(reduction, use);
    case DType::i64: return with_integer_operation<std::int64_t>(reduction, use);
    case DType::u8: return with_integer_operation<std::uint8_t>(reduction, use);
    case DType::u16: return with_integer_operation<std::uint16_t>(reduction, use);
    case DType::u32: return with_integer_operation<std::uint32_t>(reduction, use);
    case DType::u64: return with_integer_operation<std::uint64_t>(reduction, use);
    case DType::f16: return with_float_operation<HalfFormat>(reduction, use);
    case DType::bf16: return with_float_operation<BrainFormat>(reduction, use);
    case DType::f32:
      return with_float_operation<NativeFormat<std::uint32_t, float>>(reduction, use);
    case DType::f64:
      return with_float_operation<NativeFormat<std::uint64_t, double>>(reduction, use);
  }
}

template <typename Word>
Word load(const std::byte* base, std::int64_t index) {
  Word word;
  std::memcpy(&word, base + (index * std::int64_t{sizeof word}), sizeof word);
  return word;
}

template <typename Word>
void store(std::byte* base, std::int64_t index, Word word) {
  std::memcpy(base + (index * std::int64_t{sizeof word}), &word, sizeof word);
}

// A fixed trip count and no branch let every compiler vectorise the loop at -O2.
template <typename Word, int Count, typename Operation>
void combine_block(std::byte* __restrict target, const std::byte* __restrict source, Word neutral,
                   const Operation& operation) {
  for (int index = 0; index < Count; ++index) {
    const auto old = load<Word>(target, index);
    const auto update = load<Word>(source, index);
    // Selecting with a mask keeps the arithmetic unconditional and a signalling NaN intact.
    const auto kept = static_cast<Word>(-static_cast<Word>(update == neutral));
    store<Word>(target, index, (old & kept) | (operation(old, update) & ~kept));
  }
}

}  // namespace

std::string_view name(Reduction reduction) {
  constexpr std::array<std::string_view, 7> names = {"add", "mul", "min", "max",
                                                     "and", "or",  "xor"};
  return names[static_cast<std::size_t>(reduction)];
}

Bits identity(Reduction reduction, DType type) {
  if (is_float(type)) {
    expect(reduction <= Reduction::max, "a bitwise reduction has an integer type");
    if (reduction == Reduction::add) return sign_bit(type);
    if (reduction == Reduction::mul) return encode_float(type, 1);
    return encode_float(type, std::numeric_limits<double>::quiet_NaN());
  }
  const Bits lowest = is_signed_integer(type) ? sign_bit(type) : 0;
  switch (reduction) {
    case Reduction::mul: return 1;
    case Reduction::min: return bit_mask(type) ^ lowest;
    case Reduction::max: return lowest;
    case Reduction::bit_and: return bit_mask(type);
    default: return 0;
  }
}

Bits combine(Reduction reduction, DType type, Bits left, Bits right) {
  Bits result = 0;
  with_operation(reduction, type, [&]<typename Word>(Word, const auto& operation) {
    result = operation(static_cast<Word>(left), static_cast<Word>(right));
  });
  return result;
}

void combine_into(Reduction reduction, DType type, void* target, const void* source,
                  std::int64_t count, bool dense) {
  auto* const to = static_cast<std::byte*>(target);
  const auto* const from = static_cast<const std::byte*>(source);
  with_operation(reduction, type, [&]<typename Word>(Word, const auto& operation) {
    constexpr std::int64_t size = sizeof(Word);
    constexpr int block = 128 / size;
    const auto neutral = static_cast<Word>(identity(reduction, type));
    std::int64_t index = 0;
    for (; dense && index + block <= count; index += block) {
      combine_block<Word, block>(to + (index * size), from + (index * size), neutral, operation);
    }
    // Other data in the span is not even rewritten, since another thread may own it.
    for (; index < count; ++index) {
      const auto update = load<Word>(from, index);
      if (update != neutral) store<Word>(to, index, operation(load<Word>(to, index), update));
    }
  });
}

}  // namespace taichi_lite
