#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <optional>
#include <random>
#include <vector>

#include "dsl_testing.h"

namespace {

using taichi_lite::Bits;
using ti::DType;
using Any = ti::Value<ti::Dynamic>;

TEST_CASE("the atomic maximum of negative floats is the one nearest zero", "[dsl]") {
  const auto run = compiled([](ti::Builder& k, ti::Buffer<const float> x, ti::Buffer<float> bins) {
    auto largest = k.variable(-std::numeric_limits<float>::infinity());
    k.parallel_for(x, [&](ti::Value<int> i) {
      atomic_max(largest, x[i]);
      ti::scatter(bins, i % 3, x[i], ti::Reduction::max);
    });
    return largest;
  });
  std::vector<float> x(3000);
  for (int i = 0; i < 3000; ++i) x[i] = -2.5F - static_cast<float>(std::abs(i - 1500));
  x[7] = std::numeric_limits<float>::quiet_NaN();
  std::vector bins = {-1e30F, -1e30F, -1.0F};
  CHECK(run(x, bins) == -2.5F);
  CHECK(bins == std::vector{-2.5F, -3.5F, -1.0F});

  std::ranges::fill(x, -std::numeric_limits<float>::infinity());
  CHECK(run(x, bins) == x[0]);
}

TEST_CASE("an int64 scatter-add keeps all 64 bits", "[dsl]") {
  using Wide = std::int64_t;
  const auto run = compiled([](ti::Builder& k, ti::Buffer<Wide, 2> target,
                               ti::Buffer<const Wide> index, ti::Buffer<const Wide> source) {
    k.parallel_for(source, [&](ti::Value<int> i) {
      ti::scatter(target, {index[i], 0}, source[i], ti::Reduction::add);
      ti::scatter(target, {index[i], 1}, -source[i], ti::Reduction::add);
    });
  });
  // The low halves carry, and a double cannot hold the sums.
  constexpr Wide base = (Wide{1} << 50) + 0xffff'ffff;
  constexpr Wide each = 1001;
  std::vector<Wide> index;
  std::vector<Wide> source;
  for (Wide i = 0; i < 2 * each; ++i) {
    index.push_back(i % 2);
    source.push_back(base + i);
  }
  std::vector<Wide> target(4);
  run(ti::ArrayView{target.data(), DType::i64, {2, 2}}, index, source);
  constexpr Wide even = (each * base) + (each * (each - 1));
  CHECK(target == std::vector{even, -even, even + each, -even - each});
}

enum class Op { add, sub, mul, min, max, exchange, cas, bit_and, bit_or, bit_xor };
constexpr int slots = 7;
constexpr int expected_by_cas = 1;

int op_count(DType type) { return is_float(type) ? 7 : 10; }

Bits encode(DType type, int value) {
  return is_float(type) ? encode_float(type, value) : encode_integer(type, value);
}

Any update(Op op, ti::Element<ti::Dynamic>&& target, const Any& operand) {
  switch (op) {
    case Op::add: return atomic_add(std::move(target), operand);
    case Op::sub: return atomic_sub(std::move(target), operand);
    case Op::mul: return atomic_mul(std::move(target), operand);
    case Op::min: return atomic_min(std::move(target), operand);
    case Op::max: return atomic_max(std::move(target), operand);
    case Op::exchange: return atomic_exchange(std::move(target), operand);
    case Op::cas: return atomic_cas(std::move(target), expected_by_cas, operand);
    case Op::bit_and: return atomic_and(std::move(target), operand);
    case Op::bit_or: return atomic_or(std::move(target), operand);
    case Op::bit_xor: break;
  }
  return atomic_xor(std::move(target), operand);
}

std::optional<ti::Reduction> reduction_for(Op op) {
  switch (op) {
    case Op::add: return ti::Reduction::add;
    case Op::mul: return ti::Reduction::mul;
    case Op::min: return ti::Reduction::min;
    case Op::max: return ti::Reduction::max;
    case Op::bit_and: return ti::Reduction::bit_and;
    case Op::bit_or: return ti::Reduction::bit_or;
    case Op::bit_xor: return ti::Reduction::bit_xor;
    default: return std::nullopt;
  }
}

// What the update leaves behind, in C++'s own arithmetic.
Bits reference(Op op, DType type, Bits old, Bits operand) {
  const auto less = [&](Bits left, Bits right) {
    if (is_float(type)) return decode_float(type, left) < decode_float(type, right);
    if (is_signed_integer(type)) return decode_integer(type, left) < decode_integer(type, right);
    return left < right;
  };
  const auto compute = [&](auto function) {
    if (is_integer(type)) return function(old, operand) & bit_mask(type);
    return encode_float(type, function(decode_float(type, old), decode_float(type, operand)));
  };
  switch (op) {
    case Op::add: return compute(std::plus());
    case Op::sub: return compute(std::minus());
    case Op::mul: return compute(std::multiplies());
    case Op::min: return std::min(old, operand, less);
    case Op::max: return std::max(old, operand, less);
    case Op::exchange: return operand;
    case Op::cas: return old == encode(type, expected_by_cas) ? operand : old;
    case Op::bit_and: return old & operand;
    case Op::bit_or: return old | operand;
    case Op::bit_xor: break;
  }
  return old ^ operand;
}

// Every float result is exact in any order, and no integer result saturates at all zeros or ones.
Bits operand_for(Op op, DType type, int i, std::mt19937_64& random) {
  const Bits word = random();
  if (is_float(type)) {
    if (op == Op::mul) return encode(type, (i < 9 ? 2 : 1) * (word % 2 == 0 ? 1 : -1));
    if (op == Op::add || op == Op::sub) return encode(type, word % 3 == 0 ? -1 : 2);
    return encode(type, static_cast<int>(word % 200) - (i % slots < 3 ? 201 : 100));
  }
  const Bits rare_bit = i % 100 == 9 ? Bits{1} << (word % bit_width(type)) : 0;
  if (op == Op::bit_and) return ~rare_bit & bit_mask(type);
  if (op == Op::bit_or) return rare_bit;
  return (op == Op::mul ? word | 1 : word) & bit_mask(type);
}

Bits initial_for(Op op, DType type) {
  if (op == Op::bit_and) return bit_mask(type);
  return encode(type, op == Op::max && is_float(type) ? -256 : 1);
}

// One row of scalars for each op.
class Table {
 public:
  Table(DType type, int columns)
      : type_(type), columns_(columns), words_(op_count(type) * columns) {}

  [[nodiscard]] ti::ArrayView view() { return {words_.data(), type_, {op_count(type_), columns_}}; }
  void set(int row, int column, Bits bits) {
    std::memcpy(address(row, column), &bits, byte_size(type_));
  }
  Bits get(int row, int column) {
    Bits bits = 0;
    std::memcpy(&bits, address(row, column), byte_size(type_));
    return bits;
  }

 private:
  std::byte* address(int row, int column) {
    return reinterpret_cast<std::byte*>(words_.data()) +
           (((row * columns_) + column) * byte_size(type_));
  }

  DType type_;
  int columns_;
  std::vector<Bits> words_;
};

ti::DynamicKernel every_atomic(DType type) {
  return {"every_atomic", [&](ti::Builder& k) {
            const auto table = [&](const char* name) { return k.buffer(name, {type, 2}); };
            const auto operands = table("operands");
            const auto reduced = table("reduced");
            const auto scattered = table("scattered");
            const auto fetched = table("fetched");
            const auto old = table("old");
            for (int row = 0; row < op_count(type); ++row) {
              const auto op = static_cast<Op>(row);
              k.parallel_for(operands.extent(1), [&](const Any& i) {
                update(op, reduced(row, 0), operands(row, i));
                if (const auto reduction = reduction_for(op)) {
                  ti::scatter(scattered, {row, i % slots}, operands(row, i), *reduction);
                } else {
                  update(op, scattered(row, i % slots), operands(row, i));
                }
              });
              k.parallel_for(operands.extent(1), [&](const Any& i) {
                old(row, i) = update(op, fetched(row, i % slots), operands(row, i));
              });
            }
          }};
}

// Whether some order of the updates leaves this result.
bool is_outcome(Op op, DType type, const std::vector<Bits>& operands, Bits result) {
  if (op == Op::exchange || op == Op::cas) return std::ranges::count(operands, result) > 0;
  Bits expected = initial_for(op, type);
  for (const Bits operand : operands) expected = reference(op, type, expected, operand);
  return result == expected;
}

TEST_CASE("every atomic works on every type, reduced, scattered and fetched", "[dsl]") {
  const DType type =
      GENERATE(from_range(taichi_lite::all_dtypes.begin() + 1, taichi_lite::all_dtypes.end()));
  // A half's sums stay below 256. The CPU needs a long loop before it uses several threads.
  const int count = is_half(type) ? 123 : tested_arch() == ti::Arch::cuda ? 601 : 20011;
  Table operands(type, count);
  Table reduced(type, slots);
  std::mt19937_64 random(static_cast<int>(type));
  for (int row = 0; row < op_count(type); ++row) {
    const auto op = static_cast<Op>(row);
    for (int i = 0; i < count; ++i) operands.set(row, i, operand_for(op, type, i, random));
    for (int slot = 0; slot < slots; ++slot) reduced.set(row, slot, initial_for(op, type));
  }
  Table scattered = reduced;
  Table fetched = reduced;
  Table old(type, count);
  ti::Jit(tested_arch())
      .compile(every_atomic(type))(
          {operands.view(), reduced.view(), scattered.view(), fetched.view(), old.view()});

  for (int row = 0; row < op_count(type); ++row) {
    const auto op = static_cast<Op>(row);
    const Bits initial = initial_for(op, type);
    std::vector<Bits> all;
    for (int slot = 0; slot < slots; ++slot) {
      CAPTURE(name(type), row, slot);
      // Each value that a slot held was either seen by exactly one update or is the last.
      std::vector<Bits> held = {initial};
      std::vector<Bits> seen = {fetched.get(row, slot)};
      std::vector<Bits> own;
      for (int i = slot; i < count; i += slots) {
        own.push_back(operands.get(row, i));
        seen.push_back(old.get(row, i));
        held.push_back(reference(op, type, seen.back(), own.back()));
      }
      std::ranges::sort(held);
      std::ranges::sort(seen);
      CHECK((held == seen));
      CHECK(is_outcome(op, type, own, fetched.get(row, slot)));
      CHECK(is_outcome(op, type, own, scattered.get(row, slot)));
      if (slot > 0) CHECK(reduced.get(row, slot) == initial);
      all.insert(all.end(), own.begin(), own.end());
    }
    CAPTURE(name(type), row);
    CHECK(is_outcome(op, type, all, reduced.get(row, 0)));
  }
}

}  // namespace
