// What the kernels of sorts and scans are written with: 64-bit indices, and elements as bits.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "taichi_lite/dsl/kernel.h"
#include "taichi_lite/ops/line.h"

namespace taichi_lite::ops::sorting {

using Index = dsl::Value<std::int64_t>;
using Array1D = dsl::DynamicBuffer;

// Sums keep the order that they are written in.
inline const dsl::KernelOptions kernel_options{
    .fast_math = false, .independent = true, .check_bodies = false};

// Declares the kernel's next parameter.
Array1D array_parameter(dsl::Builder& builder, const std::string& name, DType dtype);
// An array that each iteration has to itself, on its stack. Its contents start unspecified.
dsl::Buffer<std::int64_t> local_array(dsl::Builder& builder, std::int64_t length);
Index length_of(const Array1D& array);
Index index(dsl::Builder& builder, std::int64_t value);
Index divided_up(const Index& count, const Index& divisor);

// A word is a u32 or a u64 that holds the bits of an element, so that a NaN keeps its payload.
DType word_for(DType dtype);
Number read_word(const Array1D& array, const Index& position);
void write_word(const Array1D& array, const Index& position, const Number& word);
// Asks a CPU's cache for what lies so many bytes after an element, which need not
// exist.
void prefetch(const Array1D& array, const Index& position, int bytes);
// How many bits it takes to write an unsigned number, as an i32.
dsl::Value<std::int32_t> bit_length(const Number& number);

// The rank of a key is a word that compares as the key does. Both zeros have the same rank, and so
// have all NaNs, which is above that of infinity.
Number rank_of(dsl::Builder& builder, const Number& word, DType dtype);

struct PairTypes {
  DType key = DType::i32;
  std::optional<DType> value;
};

// Keys, and the values that move with them, if there are any.
class Pairs {
 public:
  struct Pair {
    Number key;  // as words
    std::optional<Number> value;
  };

  // Declares one or two parameters.
  Pairs(dsl::Builder& builder, const std::string& prefix, const PairTypes& types);

  [[nodiscard]] const Array1D& keys() const { return keys_; }
  [[nodiscard]] Index length() const { return length_of(keys_); }
  [[nodiscard]] Pair read(const Index& position) const;
  void write(const Index& position, const Pair& pair) const;
  void prefetch(const Index& position, int bytes) const;
  [[nodiscard]] Number rank(const Pair& pair) const;
  [[nodiscard]] Number rank_at(const Index& position) const;

 private:
  dsl::Builder& builder_;
  Array1D keys_;
  std::optional<Array1D> values_;
};

}  // namespace taichi_lite::ops::sorting
