#include <limits>
#include <vector>

#include "dsl_testing.h"

namespace {

TEST_CASE("a texture interpolates, repeats and fills in its missing channels", "[dsl]") {
  const ti::Jit jit(tested_arch());
  const ti::Kernel sample("sample", [](ti::Builder& k, ti::Buffer<const float, 2> texels,
                                       ti::Buffer<const float> at, ti::Buffer<float, 2> out) {
    const ti::Texture line(texels);
    k.parallel_for(at, [&](ti::Value<int> i) {
      const auto texel = line.sample(at[i]);
      out(i, 0) = texel[0];
      out(i, 1) = texel[1] + texel[2] + texel[3];
    });
  });
  ti::Array<float, 2> texels(jit.device(), {4, 1});
  texels.copy_from(std::vector{1.0F, 2.0F, 4.0F, 8.0F});
  const std::vector at = {0.125F, 0.25F, 0.0F, -0.125F, 1.5F};
  ti::Array<float, 2> out(jit.device(), {5, 2});
  const auto run = jit.compile(sample);
  run(texels, at, out);
  CHECK(out.to_vector() == std::vector<float>{1, 1, 1.5, 1, 4.5, 1, 8, 1, 3, 1});

  const ti::Array<float, 2> empty(jit.device(), {0, 1});
  run(empty, at, out);
  CHECK(out.to_vector() == std::vector<float>{0, 1, 0, 1, 0, 1, 0, 1, 0, 1});
}

TEST_CASE("a texture rounds what is stored, and drops what lies outside it", "[dsl]") {
  const ti::Jit jit(tested_arch());
  const ti::Kernel paint("paint", [](ti::Builder& k, ti::Buffer<float, 3> texels) {
    const ti::Texture image(texels, ti::ChannelFormat::u8);
    k.parallel_for(ti::grid(ti::range(-2, 4), ti::range(-2, 4)),
                   [&](ti::Value<int> x, ti::Value<int> y) {
                     const auto level = ti::cast<float>((200 * x) + (100 * y)) + 0.5F;
                     image.store(make_vector(x, y), make_vector(level, -level, level, level));
                   });
    return image.fetch(ti::Vector<int, 2>{0, 1})[0] +
           image.fetch(ti::Vector<int, 2>{std::numeric_limits<int>::max(), 1})[0];
  });
  ti::Array<float, 3> texels(jit.device(), {2, 2, 2});
  CHECK(jit.compile(paint)(texels) == 100);
  CHECK(texels.to_vector() == std::vector<float>{0, 0, 100, 0, 200, 0, 255, 0});
}

}  // namespace
