// Saves a module from C++, for Python to load.

#include <taichi_lite/codegen/aot/exporter.h>
#include <taichi_lite/frontend/tracer.h>

int main(int /*count*/, char** arguments) {
  using namespace taichi_lite;
  frontend::Tracer tracer("swap", {});
  const frontend::Tensor first = tracer.add_value_parameter("first", DType::i32, {});
  const frontend::Tensor second =
      tracer.add_value_parameter("second", DType::f64, Shape::vector(2));
  aot::Exporter exporter(Arch::x64);
  exporter.add_kernel("swap", {tracer.finish(std::array{second, first})});
  exporter.save(arguments[1]);
}
