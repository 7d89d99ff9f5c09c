#include "taichi_lite/ops/sorting/words.h"

#include <limits>

#include "taichi_lite/dsl/trace.h"

namespace taichi_lite::ops::sorting {

Array1D array_parameter(dsl::Builder& builder, const std::string& name, DType dtype) {
  return builder.buffer(name, {.dtype = dtype, .index = DType::i64});
}

dsl::Buffer<std::int64_t> local_array(dsl::Builder& builder, std::int64_t length) {
  const auto trace = dsl::detail::term_of(builder.constant(0)).trace;
  const Level level{.extent = length, .stride = byte_size(DType::i64)};
  const int buffer =
      trace->tracer().add_field({.kind = ir::Buffer::Kind::local,
                                 .name = "local array",
                                 .dtype = DType::i64,
                                 .rank = 1,
                                 .extents = {length},
                                 .origin = {0},
                                 .components = {{.placement = {.levels = {level}}}}});
  return dsl::detail::Access::make<dsl::Buffer<std::int64_t>>(
      dsl::detail::BufferHandle{trace, buffer, {.dtype = DType::i64}});
}

Index length_of(const Array1D& array) { return array.extent(0); }

Index index(dsl::Builder& builder, std::int64_t value) { return builder.constant(value); }

Index divided_up(const Index& count, const Index& divisor) {
  return (count + divisor - 1) / divisor;
}

DType word_for(DType dtype) { return bit_width(dtype) == 64 ? DType::u64 : DType::u32; }

Number read_word(const Array1D& array, const Index& position) {
  const DType dtype = array.type().dtype;
  const Number element = array[position];
  if (dtype == DType::u1) return dsl::cast(element, DType::u32);
  return dsl::cast(dsl::bit_cast(element, unsigned_integer(bit_width(dtype))), word_for(dtype));
}

void write_word(const Array1D& array, const Index& position, const Number& word) {
  const DType dtype = array.type().dtype;
  array[position] = dtype == DType::u1
                        ? word != 0
                        : dsl::bit_cast(dsl::cast(word, unsigned_integer(bit_width(dtype))), dtype);
}

void prefetch(const Array1D& array, const Index& position, int bytes) {
  const Index ahead = position + (bytes / byte_size(array.type().dtype));
  const dsl::detail::BufferHandle& handle = dsl::detail::Access::handle(array);
  handle.trace->tracer().builder().append(ir::Op::look_ahead, {},
                                          handle.trace->read(dsl::detail::term_of(ahead)).elements,
                                          {.subject = ir::Subject::buffer(handle.number)});
}

dsl::Value<std::int32_t> bit_length(const Number& number) {
  return bit_width(number.dtype()) - dsl::cast<std::int32_t>(dsl::count_leading_zeros(number));
}

Number rank_of(dsl::Builder& builder, const Number& word, DType dtype) {
  const auto bits = [&](Bits value) { return constant(builder, word.dtype(), value); };
  const Number sign = bits(sign_bit(dtype));
  if (is_integer(dtype)) return is_signed_integer(dtype) ? word ^ sign : word;
  const Bits infinity = encode_float(dtype, std::numeric_limits<double>::infinity());
  // Minus infinity comes to 0, so a negative NaN wraps around to lie beyond the positive ones.
  const Number rank =
      dsl::select(word >= sign, bits(sign_bit(dtype) + infinity) - word, word + bits(infinity));
  return dsl::min(rank, bits((2 * infinity) + 1));
}

Pairs::Pairs(dsl::Builder& builder, const std::string& prefix, const PairTypes& types)
    : builder_(builder), keys_(array_parameter(builder, prefix + "keys", types.key)) {
  if (types.value) values_.emplace(array_parameter(builder, prefix + "values", *types.value));
}

Pairs::Pair Pairs::read(const Index& position) const {
  return {read_word(keys_, position),
          values_ ? std::optional(read_word(*values_, position)) : std::nullopt};
}

void Pairs::write(const Index& position, const Pair& pair) const {
  write_word(keys_, position, pair.key);
  if (values_ && pair.value) write_word(*values_, position, *pair.value);
}

void Pairs::prefetch(const Index& position, int bytes) const {
  sorting::prefetch(keys_, position, bytes);
  if (values_) sorting::prefetch(*values_, position, bytes);
}

Number Pairs::rank(const Pair& pair) const {
  return rank_of(builder_, pair.key, keys_.type().dtype);
}

Number Pairs::rank_at(const Index& position) const {
  return rank({read_word(keys_, position), std::nullopt});
}

}  // namespace taichi_lite::ops::sorting
