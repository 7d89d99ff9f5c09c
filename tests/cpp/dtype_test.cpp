#include "taichi_lite/runtime/dtype.h"

#include "testing.h"

namespace taichi_lite {

TEST_CASE("integers wrap to their width and extend by their sign") {
  CHECK(decode_integer(DType::i8, encode_integer(DType::i8, 200)) == -56);
  CHECK(decode_integer(DType::u8, encode_integer(DType::u8, -1)) == 255);
}

}  // namespace taichi_lite
