// The structure and the signature of the kernels that the frontend builds.
#include <array>

#include "taichi_lite/frontend/arithmetic.h"
#include "taichi_lite/frontend/control_flow.h"
#include "taichi_lite/ir/verifier.h"
#include "testing.h"

using namespace taichi_lite;
using namespace taichi_lite::frontend;

namespace {

struct Fixture {
  Tracer tracer{"kernel", {}};
  ControlFlow control{tracer};
  Tensor n = tracer.add_value_parameter("n", DType::i32, {});
  int input = tracer.add_array_parameter("input", DType::f32, {}, 1);
  int output = tracer.add_array_parameter("output", DType::f32, {}, 1);

  void begin_loop(const LoopOptions& options = {}) {
    const std::array ranges = {Range{signed_literal(tracer, DType::i32, 0), n}};
    const std::vector<Tensor> index = control.begin_for(ranges, options);
    store(tracer, element(tracer, output, index), load(tracer, element(tracer, input, index)));
  }
  void copy_loop(const LoopOptions& options = {}) {
    begin_loop(options);
    control.end_loop();
  }
  ir::Kernel finish(std::span<const Tensor> results = {}) {
    ir::Kernel kernel = tracer.finish(results);
    ir::verify(kernel);
    return kernel;
  }
};

int count(const ir::Kernel& kernel, ir::Op op) {
  int found = 0;
  ir::walk(kernel.tasks[0].graph->root, [&](const ir::Node& node) { found += node.op == op; });
  return found;
}

}  // namespace

TEST_CASE_METHOD(Fixture, "a loop is parallel only where it is sure to be reached once") {
  begin_loop();
  copy_loop();
  control.end_loop();
  copy_loop({.serial = true});

  control.begin_function();
  copy_loop();
  control.begin_if(n);
  copy_loop();
  control.return_from_function({});
  control.end_if();
  copy_loop();
  control.end_function();
  copy_loop();

  const ir::Kernel kernel = finish();
  CHECK(count(kernel, ir::Op::parallel) == 3);
  CHECK(count(kernel, ir::Op::loop) == 4);
}

TEST_CASE_METHOD(Fixture, "nothing leaves a parallel loop but continue") {
  control.begin_function();
  begin_loop({.breaks = true, .continues = true});
  CHECK_THROWS_WITH(control.break_loop(), contains("parallel loop"));
  CHECK_THROWS_WITH(control.return_from_function({}), contains("parallel loop"));
  control.continue_loop();
  control.end_loop();
  control.end_function();
  CHECK(count(finish(), ir::Op::leave) == 1);
}

TEST_CASE_METHOD(Fixture, "the values that paths give are promoted and broadcast") {
  const Tensor pair = tracer.add_value_parameter("pair", DType::f64, Shape::vector(2));
  control.begin_function();
  control.begin_if(n);
  control.return_from_function({n});
  control.end_if();
  control.return_from_function({pair});
  const std::vector<Tensor> returned = control.end_function();

  control.begin_if(n);
  control.begin_else({control.random(DType::u8)});
  const std::array results = {returned.at(0), control.end_if({n}).at(0)};
  CHECK(results[0].describe() == "vector(2, f64)");
  CHECK(results[1].describe() == "i32");

  const Signature signature = finish(results).signature;
  CHECK(signature.result_slots == 3);
  CHECK(signature.uses_random);
}

TEST_CASE_METHOD(Fixture, "the signature records slots and writes") {
  copy_loop();
  const Signature signature = finish().signature;
  CHECK(signature.argument_slots == 1 + 3 + 3);
  CHECK(signature.parameters[2].slot == 4);
  CHECK_FALSE(signature.parameters[1].written);
  CHECK(signature.parameters[2].written);
  CHECK_FALSE(signature.uses_random);
}

TEST_CASE_METHOD(Fixture, "nesting is limited") {
  for (int depth = 0; depth < max_nesting; ++depth) control.begin_if(n);
  CHECK_THROWS_WITH(control.begin_if(n), contains("nested more than"));
}
