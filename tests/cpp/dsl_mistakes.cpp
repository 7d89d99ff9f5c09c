// Mistakes that must not compile, each beside its correction. The usual build takes the
// corrections; dsl_mistakes.cmake takes the mistakes and looks for the messages in the comments.
#include <tuple>
#include <utility>
#include <vector>

#include "taichi_lite/codegen/dsl.h"

#ifdef TAICHI_LITE_MISTAKES
#define EITHER(right, wrong) wrong
#else
#define EITHER(right, wrong) right
#endif

namespace {

namespace ti = taichi_lite::dsl;

[[maybe_unused]] void in_a_kernel(ti::Builder& k, const ti::Buffer<int>& counts,
                                  const ti::Buffer<const float, 2>& image,
                                  const ti::Value<ti::Vector<float, 3>>& point,
                                  const ti::Value<int>& i) {
  // error: this conversion may lose precision
  counts[i] = EITHER(ti::cast<int>(point[0]), point[0]);
  // error: an index must be an integer
  counts[EITHER(i, point[0])] = 0;
  // error: a buffer takes one index for each axis
  EITHER(image(i, i), image(i));
  // error: operands must have one shape
  dot(point, point + EITHER(make_vector(i, i, i), make_vector(i, i)));
  // error: C++ cannot test a kernel's value
  k.if_(EITHER((i > 0) & (i < 9), i > 0 && i < 9), [] {});
  // error: a loop's body takes one index for each axis
  k.parallel_for(EITHER(counts, image), [](const ti::Value<int>&) {});
  // error: of a buffer that is not const, can change
  EITHER(counts[i], image(i, i)) += 1;
  // error: this body cannot return a value
  k.if_(i < 0, [&] { return EITHER(k.continue_(), counts[i]); });
  // error: both sides of if_ return a value, or neither does
  EITHER(std::ignore =, ) k.if_(i < 0, [] { return 1; }, [] { EITHER(return 2, ); });
  auto total = EITHER(k.variable(0.0F), k.constant(0.0F));
  // error: a Value cannot change
  total = point[1];
  // error: bitwise atomics take integers
  atomic_xor(EITHER(counts[i], k.variable(point)[0]), 1);
}

[[maybe_unused]] void at_a_launch(const ti::Function<void(ti::Buffer<float>, int)>& function,
                                  std::vector<float>& floats,
                                  [[maybe_unused]] std::vector<double>& doubles) {
  // error: the array's element type is not the buffer's
  function(EITHER(floats, doubles), 1);
  // error: a const array can only be passed for a Buffer<const T>
  function(EITHER(floats, std::as_const(floats)), 1);
  // error: a float cannot be passed for an integer
  function(floats, EITHER(1, 1.5));
}

}  // namespace
