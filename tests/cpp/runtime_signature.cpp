#include <vector>

#include "taichi_lite/runtime/signature.h"
#include "testing.h"

namespace taichi_lite {
namespace {

constexpr bool written = true;
constexpr bool read_only = false;

// Builds a signature of f32 arrays together with its arguments.
class Arrays {
 public:
  Arrays& array(bool is_written, Slot address, const std::vector<std::int64_t>& extents,
                const std::vector<std::int64_t>& strides, Shape element = {}) {
    add({.kind = Parameter::Kind::array,
         .dtype = DType::f32,
         .shape = element,
         .rank = static_cast<int>(extents.size()),
         .written = is_written},
        address);
    slots_.insert(slots_.end(), extents.begin(), extents.end());
    slots_.insert(slots_.end(), strides.begin(), strides.end());
    return *this;
  }

  Arrays& memory(bool is_written, Slot address, std::int64_t bytes) {
    add({.kind = Parameter::Kind::memory, .bytes = bytes, .written = is_written}, address);
    return *this;
  }

  [[nodiscard]] Variant variant() const { return variant_for(signature_, slots_); }

 private:
  void add(Parameter parameter, Slot address) {
    parameter.slot = static_cast<int>(slots_.size());
    signature_.parameters.push_back(parameter);
    slots_.push_back(address);
  }

  Signature signature_;
  std::vector<Slot> slots_;
};

Variant of_one(const std::vector<std::int64_t>& extents, const std::vector<std::int64_t>& strides,
               Shape element = {}) {
  return Arrays().array(written, Slot{1} << 40, extents, strides, element).variant();
}

}  // namespace

TEST_CASE("only a stride that is stepped along makes an array strided") {
  CHECK(of_one({2, 3}, {3, 1}) == Variant{});
  CHECK(of_one({}, {}) == Variant{});
  CHECK(of_one({1, 3, 1}, {77, 1, 0}) == Variant{});
  CHECK(of_one({5, 0}, {9, 9}) == Variant{});
  CHECK(of_one({4}, {6, 3, 1}, Shape::matrix(2, 3)) == Variant{});
  CHECK(of_one({4}, {6, 1, 2}, Shape::matrix(2, 3)) == Variant{.strided = true});
  CHECK(of_one({2, 3}, {1, 2}) == Variant{.strided = true});
  CHECK(of_one({3}, {-1}) == Variant{.strided = true});
}

TEST_CASE("an array is wide when it reaches far in either direction") {
  CHECK_FALSE(of_one({narrow_offset_limit - 1}, {1}).wide);
  CHECK(of_one({narrow_offset_limit}, {1}).wide);
  CHECK(of_one({2}, {-narrow_offset_limit}).wide);
  CHECK(of_one({narrow_offset_limit / 2}, {2, 1}, Shape::vector(2)).wide);
}

TEST_CASE("a written array that names a scalar twice is aliased") {
  CHECK(of_one({4}, {0}).aliased);
  CHECK(of_one({4, 3}, {1, 1}).aliased);
  CHECK(of_one({4, 3}, {2, 1}).aliased);
  CHECK_FALSE(of_one({4, 3}, {-8, 3}).aliased);
  CHECK_FALSE(Arrays().array(read_only, 4096, {4}, {0}).variant().aliased);
}

TEST_CASE("two names alias when their bytes overlap and one is written") {
  const auto beside = [](bool is_written, Slot address, std::int64_t extent, std::int64_t stride) {
    return Arrays()
        .array(read_only, 4000, {10}, {1})
        .array(is_written, address, {extent}, {stride})
        .variant()
        .aliased;
  };
  CHECK(beside(written, 4036, 5, 1));
  CHECK_FALSE(beside(written, 4040, 5, 1));
  CHECK_FALSE(beside(written, 3980, 5, 1));
  CHECK(beside(written, 4040, 2, -1));
  CHECK_FALSE(beside(written, 4020, 0, 1));
  CHECK_FALSE(beside(read_only, 4000, 10, 1));
  CHECK(Arrays().array(read_only, 4000, {10}, {1}).memory(written, 4039, 8).variant().aliased);
  CHECK_FALSE(Arrays().memory(written, 3992, 8).array(written, 4000, {10}, {1}).variant().aliased);
}

}  // namespace taichi_lite
