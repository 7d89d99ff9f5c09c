// Fields that have scalars in common, as those packed into one word do.
#include <array>
#include <string>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/codegen/x64/instruction_set.h"
#include "taichi_lite/frontend/arithmetic.h"
#include "taichi_lite/frontend/control_flow.h"
#include "taichi_lite/ir/verifier.h"
#include "taichi_lite/passes/pipeline.h"
#include "testing.h"

using namespace taichi_lite;
using namespace taichi_lite::frontend;

namespace {

// Two fields of 64 integers, the second of which may be stored with the first, and two arrays.
struct Fixture {
  explicit Fixture(bool shares) : second(add_field(shares ? std::optional(first) : std::nullopt)) {}

  int add_field(std::optional<int> stored_with) {
    return tracer.add_field(
        {.dtype = DType::i32,
         .rank = 1,
         .extents = {64},
         .origin = {0},
         .components = {{tracer.add_memory_parameter(256), {.levels = {{0, 1, 64, 4}}}}},
         .stored_with = stored_with});
  }
  Tensor number(int value) { return signed_literal(tracer, DType::i32, value); }
  Place at(int buffer, const Tensor& index) { return element(tracer, buffer, std::array{index}); }
  ir::Kernel lowered() { return passes::lower(tracer.finish({}), {}, {}, x64.target(4)); }

  codegen::x64::InstructionSet x64{"x86-64"};
  Tracer tracer{"kernel", {}};
  ControlFlow control{tracer};
  int first = add_field(std::nullopt);
  int second;
  int array = tracer.add_array_parameter("array", DType::i32, {}, 1);
  int other_array = tracer.add_array_parameter("other_array", DType::i32, {}, 1);
};

int occurrences(const std::string& text, const std::string& part) {
  int found = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++found;
  return found;
}

}  // namespace

TEST_CASE("buffers may alias if they share storage, or through an array in the aliased variant") {
  const bool shares = GENERATE(false, true);
  const bool aliased = GENERATE(false, true);
  const Fixture f(shares);
  const ir::Kernel& kernel = f.tracer.kernel();
  const Variant variant{.aliased = aliased};
  CHECK(analysis::may_alias(kernel, variant, f.first, f.second) == shares);
  CHECK(analysis::may_alias(kernel, variant, f.second, f.array) == aliased);
  CHECK(analysis::may_alias(kernel, variant, f.array, f.other_array) == aliased);
  const auto alias_class = [&](int buffer) {
    return analysis::alias_class(kernel, variant, buffer);
  };
  CHECK((alias_class(f.first) == alias_class(f.second)) == (shares || aliased));
  CHECK((alias_class(f.second) == alias_class(f.array)) == aliased);
}

TEST_CASE("no read moves past a write to a field with the same storage") {
  const bool shares = GENERATE(false, true);
  Fixture f(shares);
  const Tensor before = load(f.tracer, f.at(f.first, f.number(0)));
  store(f.tracer, f.at(f.second, f.number(1)), f.number(7));
  const Tensor after = load(f.tracer, f.at(f.first, f.number(1)));
  store(f.tracer, f.at(f.array, f.number(0)), binary(f.tracer, Binary::add, before, after));

  const ir::Kernel kernel = f.lowered();
  std::string order;
  walk(kernel.tasks[0].graph->root, [&](const ir::Node& node) {
    if (analysis::is_access(node)) order += node.op == ir::Op::read ? 'r' : 'w';
  });
  // Otherwise the two neighbouring scalars are read as one run.
  CHECK(order == (shares ? "rwrw" : "rww"));
}

TEST_CASE("LLVM loads a field again after a write to one with the same storage") {
  const bool shares = GENERATE(false, true);
  Fixture f(shares);
  const Tensor n = f.tracer.add_value_parameter("n", DType::i32, {});
  const Tensor before = load(f.tracer, f.at(f.first, n));
  // The branch keeps the passes from joining the two reads, so only LLVM can.
  f.control.begin_if(before);
  store(f.tracer, f.at(f.second, f.number(1)), f.number(7));
  f.control.end_if();
  store(f.tracer, f.at(f.array, f.number(0)), load(f.tracer, f.at(f.first, n)));

  const std::string code = f.x64.compile(f.lowered(), {}, codegen::Output::llvm_ir);
  // One of the loads is that of `n`.
  CHECK(occurrences(code, "load i32") == (shares ? 3 : 2));
  CHECK((occurrences(code, "!invariant.load") == 0) == shares);
}

TEST_CASE("an iteration's own element needs an atomic if another field may reach it") {
  const bool shares = GENERATE(false, true);
  Fixture f(shares);
  const Tensor i = f.control.begin_for(std::array{Range{f.number(0), f.number(64)}})[0];
  atomic(f.tracer, Atomic::add, f.at(f.first, i), f.number(1));
  atomic(f.tracer, Atomic::add, f.at(f.second, i), f.number(1));
  f.control.end_loop();

  const ir::Kernel kernel = f.lowered();
  REQUIRE(kernel.tasks[0].atomics.size() == 2);
  for (const ir::AtomicReport& report : kernel.tasks[0].atomics)
    CHECK(report.lowering == (shares ? ir::AtomicLowering::hardware : ir::AtomicLowering::plain));
}

TEST_CASE("the verifier wants a storage to be that of an earlier field") {
  Fixture f(true);
  const int stored_with = GENERATE(1, 2, 99, -1);  // the second field, an array, and no buffer
  f.add_field(stored_with);
  CHECK_THROWS_AS(ir::verify(f.tracer.finish({})), InternalError);
}
