// The traits of ops, and the names of their operands.
#include "taichi_lite/ir/element.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/runtime/error.h"
#include "testing.h"

using namespace taichi_lite;
using namespace taichi_lite::ir;

namespace {

Values listed(std::span<const Value> values) { return {values.begin(), values.end()}; }

int count(const Graph& graph, Op op) {
  int found = 0;
  walk(graph.root, [&](const Node& node) { found += node.op == op; });
  return found;
}

}  // namespace

TEST_CASE("a logical access gives back the parts that it was built from") {
  GraphBuilder b;
  const Values indices = {b.argument(DType::i32, 0), b.argument(DType::i64, 1)};
  const Value old = b.argument(DType::f32, 2);
  const Value next = b.argument(DType::f32, 3);
  const Element element{b, 7, DType::f32, b.integer(DType::i32, 2), indices};
  const LogicalAccess load(*element.load());
  const LogicalAccess sum(*element.update(AtomicOp::add, next));
  const LogicalAccess swap(
      *element.update({.atomic = AtomicOp::compare_exchange}, Values{old, next}));
  for (const LogicalAccess& access : {load, sum, swap}) {
    CHECK(access.buffer() == 7);
    CHECK(access.dtype() == DType::f32);
    CHECK(access.component()->integer() == 2);
    CHECK(listed(access.indices()) == indices);
  }
  CHECK(load.data().empty());
  CHECK(listed(sum.data()) == Values{next});
  CHECK(swap.expected() == old);
  CHECK(swap.value() == next);
}

TEST_CASE("a physical access knows the length of its run") {
  GraphBuilder b;
  const Address address{b.leaf(Op::scratch_base, Type::pointer()), b.argument(DType::i32, 0)};
  const Values two = {b.argument(DType::f32, 1), b.argument(DType::f32, 2)};
  const Value mask = b.argument(DType::u1, 3);
  Attributes attributes{.subject = Subject::buffer(0)};
  b.write(address, mask, attributes, b.read(address, mask, attributes, Type::of(DType::f32), 3));
  b.update(address, attributes, two);
  attributes.atomic = AtomicOp::compare_exchange;
  b.update(address, attributes, two);
  std::vector<std::size_t> lengths;
  const auto graph = b.finish();
  for (const Node* node : graph->root.body) {
    const PhysicalAccess access(*node);
    CHECK(access.address() == address);
    if (node->op != Op::update) CHECK(access.mask() == mask);
    lengths.push_back(access.run_length());
  }
  CHECK(lengths == std::vector<std::size_t>{3, 3, 2, 1});
}

TEST_CASE("a node is not taken for another kind") {
  GraphBuilder b;
  const Value get = b.get(3, DType::f32, b.integer(DType::i32, 0));
  CHECK(get->variable() == 3);
  CHECK_THROWS_AS(get->buffer(), InternalError);
  CHECK_THROWS_AS(LogicalAccess(*get), InternalError);
  CHECK_THROWS_AS(b.append(Op::declare, {}, {}, {.subject = Subject::buffer(3)}), InternalError);
}

TEST_CASE("convergent ops are not dropped, merged or moved out of a branch") {
  const auto build = [](GraphBuilder& b, Op op) {
    const Value everyone = b.constant(DType::u32, 0xffffffff);
    const Value value = b.argument(DType::i32, 0);
    switch (op) {
      case Op::active_threads: b.active_threads(); break;
      case Op::matching_threads: b.matching_threads(everyone, value); break;
      case Op::ballot: b.ballot(everyone, b.argument(DType::u1, 1)); break;
      case Op::shuffle: b.shuffle(everyone, value, value); break;
      case Op::barrier: b.barrier(); break;
      case Op::warp_barrier: b.append(op, {}, {everyone}); break;
      case Op::scan_threads: b.append(op, value->type, {value}); break;
      case Op::count_threads: b.append(op, value->type, {b.argument(DType::u1, 1)}); break;
      case Op::thread_number: b.append(op, value->type, {}); break;
      case Op::reduce_lanes: b.reduce_lanes(value, AtomicOp::add); break;
      default: FAIL("this test does not build " << info(op).name);
    }
  };
  for (const OpInfo& row : op_table) {
    if (!row.traits.convergent) continue;
    GraphBuilder b;
    b.when(b.argument(DType::u1, 2), [&] {
      build(b, row.op);
      build(b, row.op);
    });
    const auto built = b.finish();
    const auto copied = Rewriter(*built).run();
    REQUIRE(copied->root.body.size() == 1);
    CHECK(copied->root.body[0]->op == Op::branch);
    CHECK(count(*copied, row.op) == 2);
  }
}
