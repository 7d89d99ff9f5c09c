// What a parallel loop says about the cells that it runs over.
#include <algorithm>
#include <array>

#include "dsl_testing.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/frontend/arithmetic.h"
#include "taichi_lite/frontend/control_flow.h"
#include "taichi_lite/ir/printer.h"
#include "taichi_lite/ir/verifier.h"
#include "taichi_lite/passes/cpu/join_rows.h"
#include "taichi_lite/passes/loops/collapse_nests.h"
#include "taichi_lite/passes/normalize/promote_variables.h"
#include "taichi_lite/passes/normalize/split_tasks.h"
#include "taichi_lite/passes/normalize/structure_exits.h"

using namespace taichi_lite;

namespace {

ir::Kernel in_tasks(ir::Kernel kernel) {
  passes::structure_exits(kernel);
  passes::promote_variables(kernel);
  passes::split_tasks(kernel);
  ir::verify(kernel);
  return kernel;
}

// The name of the buffer that the first task's loop runs over, or nothing for a plain box.
std::string domain_of(const ir::Kernel& kernel) {
  ir::verify(kernel);
  const int domain = analysis::parallel_loop(*kernel.tasks.at(0).graph).domain;
  if (domain == ir::plain_box) return "";
  return kernel.buffer(kernel.domains.at(domain).buffer.value()).name;
}

}  // namespace

TEST_CASE("a loop over a buffer has it as its domain, and one over a range has none") {
  const bool over_buffer = GENERATE(false, true);
  const ti::Kernel kernel("fill",
                          [&](ti::Builder& k, ti::Buffer<float> x) {
                            const auto body = [&](auto i) { x[i] = 1.0F; };
                            over_buffer ? k.parallel_for(x, body) : k.parallel_for(10, body);
                          },
                          {.parameter_names = {"x"}});
  CHECK(domain_of(in_tasks(kernel.traced())) == (over_buffer ? "x" : ""));
  CHECK((ir::to_text(kernel.traced()).find("parallel over @x") != std::string::npos) ==
        over_buffer);
}

TEST_CASE("a loop whose rows are joined has lost its domain") {
  const ti::Kernel traced("fill",
                          [](ti::Builder& k, ti::Buffer<float, 2> x) {
                            k.parallel_for(x, [&](auto i, auto j) { x[{i, j}] = 1.0F; });
                          },
                          {.parameter_names = {"x"}});
  ir::Kernel kernel = in_tasks(traced.traced());
  CHECK(domain_of(kernel) == "x");
  passes::join_rows(kernel, {});
  CHECK(domain_of(kernel).empty());
}

TEST_CASE("a loop that takes in an inner one has lost its domain") {
  const ti::Kernel traced(
      "spread",
      [](ti::Builder& k, ti::Buffer<const float> x, ti::Buffer<float, 2> y) {
        k.parallel_for(x, [&](auto i) { k.serial_for(64, [&](auto j) { y[{i, j}] = x[i]; }); });
      },
      {.parameter_names = {"x", "y"}});
  ir::Kernel kernel = in_tasks(traced.traced());
  CHECK(domain_of(kernel) == "x");
  passes::collapse_nests(kernel, {});
  CHECK(domain_of(kernel).empty());
}

TEST_CASE("the verifier holds a loop to the cells of its domain") {
  frontend::Tracer tracer("kernel", {});
  frontend::ControlFlow control(tracer);
  const int array = tracer.add_array_parameter("array", DType::i32, {}, 1);
  ir::Domain domain{.name = "cells", .extents = {8}, .origin = {-2}};
  bool is_right = false;
  SECTION("the same cells") { is_right = true; }
  SECTION("another first index") { domain = {.extents = {6}, .origin = {0}}; }
  SECTION("another extent") { domain.extents = {9}; }
  SECTION("more axes") { domain = {.extents = {8, 1}, .origin = {-2, 0}}; }
  SECTION("an array, whose extent is no constant") { domain = {.buffer = array}; }
  SECTION("a buffer that does not exist") { domain.buffer = 5; }

  const auto number = [&](int value) {
    return frontend::signed_literal(tracer, DType::i32, value);
  };
  const auto index = control.begin_for(std::array{frontend::Range{number(-2), number(6)}},
                                       {.domain = tracer.add_domain(domain)});
  store(tracer, element(tracer, array, index), index[0]);
  control.end_loop();
  const ir::Kernel kernel = tracer.finish({});
  if (is_right) {
    CHECK_NOTHROW(ir::verify(kernel));
  } else {
    CHECK_THROWS_AS(ir::verify(kernel), InternalError);
  }
}
