#include "taichi_lite/passes/cpu/delay_placements.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/cpu/local_accesses.h"
#include "taichi_lite/passes/loops/task_setup.h"
#include "taichi_lite/passes/memory/internal_buffers.h"
#include "taichi_lite/passes/remarks.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// More iterations than a core has under way, so the oldest entry's address has long been known.
constexpr int queue_length = 128;
// The stores of fewer counters stay in a few lines, and the queue would only add to their work.
constexpr std::int64_t fewest_counters = 16;
constexpr std::size_t most_queues = 4;
constexpr std::size_t longest_run = 4;

struct Placement {
  const Node* write;
  const Node* counter;  // the read or update that gives its place
};

class PlacementFinder {
 public:
  PlacementFinder(const Kernel& kernel, const Graph& graph, Variant variant)
      : kernel_(kernel), accesses_(kernel, graph.root, variant), access_of_(graph, nullptr) {
    visit(graph.root, nullptr);
  }

  std::vector<Placement> found;

 private:
  using Test = std::function<bool(const Node& access)>;

  // An access that passes the test, and whose result the loop computes the value from.
  const Node* find_source(Value value, const Node& loop, const Test& test, int steps = 8) const {
    if (analysis::precedes(value, loop)) return nullptr;
    if (const Node* access = access_of_[value]) return test(*access) ? access : nullptr;
    if (steps == 0 || !value->is_movable()) return nullptr;
    for (const Value operand : value->operands) {
      if (const Node* source = find_source(operand, loop, test, steps - 1)) return source;
    }
    return nullptr;
  }

  [[nodiscard]] bool is_plain_memory(const Node& access) const {
    const Buffer& buffer = kernel_.buffer(access.buffer());
    return (buffer.kind == Buffer::Kind::array || buffer.kind == Buffer::Kind::field) &&
           !buffer.column_of && PhysicalAccess(access).pointer()->op == Op::argument;
  }

  void consider(const Node& write, const Node& loop) {
    if (!is_plain_memory(write) || accesses_.to(write.buffer()).size() != 1 ||
        accesses_.is_aliased(write.buffer()) || PhysicalAccess(write).run_length() > longest_run ||
        PhysicalAccess(write).mask()->integer() != 1)
      return;
    const auto is_counter = [&](const Node& access) {
      return is_plain_memory(access) && !accesses_.is_read_only(access.buffer()) &&
             find_source(PhysicalAccess(access).offset(), loop, [](const Node&) { return true; });
    };
    if (const Node* counter = find_source(PhysicalAccess(write).offset(), loop, is_counter))
      found.push_back({&write, counter});
  }

  void visit(const Region& region, const Node* loop) {
    for (const Node* node : region.body) {
      if (node->op == Op::read || node->op == Op::update) {
        access_of_[node] = node;
        for (const Value result : node->results) access_of_[result] = node;
      }
      if (node->op == Op::write && loop != nullptr) consider(*node, *loop);
      for (const Region& nested : node->regions) visit(nested, node->op == Op::loop ? node : loop);
    }
  }

  const Kernel& kernel_;
  analysis::Accesses accesses_;
  NodeMap<const Node*> access_of_;  // of a result
};

// The local buffers that hold the last writes of one statement.
struct Queue {
  Placement placement;
  int count;                 // of all the writes so far
  std::vector<int> columns;  // the offsets, and then each scalar of the run
};

class Delayer : public Rewriter {
 public:
  Delayer(Kernel& kernel, const Graph& graph, Variant variant, const std::vector<Placement>& found)
      : Rewriter(graph), kernel_(kernel), variant_(variant) {
    const auto add_local = [&](DType type, int size) {
      return add_local_buffer(kernel, concatenate("queue", kernel.buffers.size()), type, size);
    };
    for (const Placement& placement : found) {
      Queue& queue = queues_.emplace_back(Queue{placement, add_local(DType::i64, 1), {}});
      for (const Value value : entry_of(*placement.write))
        queue.columns.push_back(add_local(value->dtype(), queue_length));
    }
  }

 private:
  static Values entry_of(const Node& write) {
    const PhysicalAccess access(write);
    Values entry = {access.offset()};
    entry.insert(entry.end(), access.data().begin(), access.data().end());
    return entry;
  }

  Value number(std::int64_t value) { return builder().integer(DType::i64, value); }

  Value wrapped(Value index) {
    return builder().binary(Op::bit_and, index, number(queue_length - 1));
  }
  Value load(int local, Value index) {
    return read_local(builder(), kernel_, local, wrapped(index));
  }
  void store(int local, Value index, Value value) {
    write_local(builder(), local, wrapped(index), value);
  }

  void write_entry(const Queue& queue, Value index) {
    const Node& write = *queue.placement.write;
    Values entry;
    for (const int column : queue.columns) entry.push_back(load(column, index));
    builder().write({mapped(PhysicalAccess(write).pointer()), entry[0]}, builder().boolean(true),
                    write, std::span(entry).subspan(1));
  }

  void append(const Queue& queue) {
    GraphBuilder& b = builder();
    const Node& write = *queue.placement.write;
    const Value count = load(queue.count, number(0));
    b.prefetch(mapped_address(write), {.immediate = write.immediate, .subject = write.subject});
    b.when(b.binary(Op::less_equal, number(queue_length), count),
           [&] { write_entry(queue, count); });
    const Values entry = mapped(entry_of(write));
    for (std::size_t k = 0; k < entry.size(); ++k) store(queue.columns[k], count, entry[k]);
    store(queue.count, number(0), b.binary(Op::add, count, number(1)));
  }

  void drain(const Queue& queue) {
    GraphBuilder& b = builder();
    b.set_location(queue.placement.write->location);
    const Value count = load(queue.count, number(0));
    const Value oldest =
        b.binary(Op::max, b.binary(Op::sub, count, number(queue_length)), number(0));
    b.loop({oldest}, [&](const Values& index) {
      b.exit_if(b.binary(Op::less_equal, count, index[0]), {});
      write_entry(queue, index[0]);
      return Values{b.binary(Op::add, index[0], number(1))};
    });
  }

  Value has_few_counters(const Queue& queue) {
    const Value size = readable_count(builder(), kernel_, variant_, *queue.placement.counter);
    return size == nullptr ? builder().boolean(false)
                           : builder().binary(Op::less, size, number(fewest_counters));
  }

  void rewrite_body(const Region& region) override {
    if (&region != &source().root) return Rewriter::rewrite_body(region);
    for (const Queue& queue : queues_) store(queue.count, number(0), number(0));
    Rewriter::rewrite_body(region);
    for (const Queue& queue : queues_) drain(queue);
  }

  void rewrite(const Node& node) override {
    const auto queue =
        std::ranges::find(queues_, &node, [](const Queue& each) { return each.placement.write; });
    if (queue == queues_.end()) return copy(node);
    const auto at_once = [&] {
      copy(node);
      return Values{};
    };
    builder().branch(has_few_counters(*queue), at_once, [&] {
      append(*queue);
      return Values{};
    });
  }

  const Kernel& kernel_;
  Variant variant_;
  std::vector<Queue> queues_;
};

// A failed check ends the task at once, and a fence publishes the writes before it.
bool needs_writes_in_time(const Graph& graph) {
  return analysis::sends_messages(graph.root) ||
         std::ranges::count(graph.nodes, Op::fence, &Node::op) > 0;
}

}  // namespace

void delay_placements(Kernel& kernel, Variant variant) {
  for (Task& task : kernel.tasks) {
    if (task.lanes != 1 || needs_writes_in_time(*task.graph)) continue;
    const std::vector<Placement> found = PlacementFinder(kernel, *task.graph, variant).found;
    if (found.empty() || found.size() > most_queues) continue;
    for (const Placement& placement : found) {
      remark_once(task, placement.write->location,
                  "a counter gives the place, so the store is prefetched and made later");
    }
    task.graph = Delayer(kernel, *task.graph, variant, found).run();
  }
}

}  // namespace taichi_lite::passes
