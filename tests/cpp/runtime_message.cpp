#include <array>
#include <limits>

#include "taichi_lite/runtime/message.h"
#include "testing.h"

namespace taichi_lite {
namespace {

std::string shown(const std::string& conversion, DType type, Bits bits) {
  return format({.parts = {{conversion, type}}}, std::array{bits});
}

}  // namespace

TEST_CASE("a message interleaves its text and values, and leaves '%' in text alone") {
  const Message message{.parts = {{"100%s of "}, {"", DType::i8}, {" and "}, {".1f", DType::f16}}};
  const std::array values = {encode_integer(DType::i8, -3), encode_float(DType::f16, 2.5)};
  CHECK(format(message, values) == "100%s of -3 and 2.5");
}

TEST_CASE("values print by their type") {
  CHECK(shown("", DType::u64, ~Bits{0}) == "18446744073709551615");
  CHECK(shown("", DType::i64, Bits{1} << 63) == "-9223372036854775808");
  CHECK(shown("x", DType::i16, encode_integer(DType::i16, -1)) == "ffff");
  CHECK(shown("+05d", DType::u8, 200) == "+0200");
  CHECK(shown("", DType::f32, encode_float(DType::f32, 0.5)) == "0.500000");
  CHECK(shown("", DType::f64, encode_float(DType::f64, 0.5)) == "0.500000000000");
  CHECK(shown("", DType::f64, ~Bits{0}) == "nan");
  CHECK(shown(".0f", DType::f64, encode_float(DType::f64, 1e300)).size() == 301);
}

TEST_CASE("a conversion that printf could misread is refused") {
  for (const char* conversion : {"s", "n", "*d", "ld", "d%d", "1$d", "99999d", "5", "f"}) {
    INFO(conversion);
    CHECK_THROWS_AS(check_conversion(conversion, DType::i32), Error);
  }
  CHECK_THROWS_WITH(check_conversion("d", DType::f32), contains("f32"));
}

}  // namespace taichi_lite
