// Calls the op library from C++, on the backend that its argument names.

#include <taichi_lite/codegen/dsl.h>
#include <taichi_lite/codegen/jit.h>
#include <taichi_lite/ops/ops.h>

#include <array>
#include <iostream>
#include <string_view>

using taichi_lite::Arch;
using taichi_lite::DType;
namespace ops = taichi_lite::ops;

template <typename Values>
static ops::Array on_host(Values& values, DType dtype) {
  return ops::Array::contiguous(reinterpret_cast<std::byte*>(values.data()), dtype,
                                {std::ssize(values)});
}

int main(int /*count*/, char** arguments) {
  const Arch arch = std::string_view(arguments[1]) == "cuda" ? Arch::cuda : Arch::x64;
  const auto device = taichi_lite::dsl::Jit(arch).device();
  ops::Context context(device, taichi_lite::codegen::Compiler::create(device, {}));

  std::array values = {-4.0F, -2.0F, -7.0F, -9.0F};
  std::array offsets = {0, 2, 2, 4};
  std::array<float, 3> largest{};
  const ops::Reduced reduced =
      ops::segment_csr(context, context.upload(on_host(values, DType::f32)),
                       context.upload(on_host(offsets, DType::i32)), ops::Reduce::max);
  context.download(reduced.values, on_host(largest, DType::f32));
  for (const float value : largest) std::cout << value << '\n';
}
