#include "taichi_lite/passes/serial/carry_stored_values.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <map>
#include <utility>

#include "taichi_lite/analysis/inductions.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/loops/linear_sum.h"
#include "taichi_lite/passes/remarks.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// After more iterations than this, a store has reached the cache and holds nothing up.
constexpr std::int64_t farthest = 4;
// The comparison of reads with writes is quadratic.
constexpr std::size_t most_accesses = 64;

// The values that one scalar of a write had in the last few iterations.
struct History {
  const Node* write;
  std::size_t scalar;
  std::int64_t step;  // of its offset
  // For each age from one iteration up, the results of the reads that would find that value.
  std::vector<Values> readers;
};

analysis::LinearForm offset_of(const Node& access) {
  analysis::LinearForm form = analysis::offset_form(access);
  form.add({.constant = access.immediate});
  return form;
}

// The accesses that every iteration makes once it has passed the loop's first test. That test must
// need only arithmetic.
Values certain_accesses(const Region& body) {
  auto node = std::ranges::find_if_not(body.body, &Node::is_movable);
  if (node == body.body.end() || (*node)->op != Op::exit_if) return {};
  Values accesses;
  for (++node; node != body.body.end() && (*node)->op != Op::exit_if; ++node) {
    if ((*node)->op != Op::read && (*node)->op != Op::write) continue;
    if (!(*node)->relaxed && PhysicalAccess(**node).mask()->integer() == 1)
      accesses.push_back(*node);
  }
  return accesses;
}

void add_readers(History& history, const Node& read) {
  const analysis::LinearForm written = offset_of(*history.write);
  const analysis::LinearForm offset = offset_of(read);
  if (read.buffer() != history.write->buffer() || offset.terms != written.terms ||
      PhysicalAccess(read).pointer() != PhysicalAccess(*history.write).pointer()) {
    return;
  }
  for (std::size_t k = 0; k < read.results.size(); ++k) {
    const auto behind =
        static_cast<std::int64_t>(static_cast<Bits>(written.constant) + history.scalar -
                                  static_cast<Bits>(offset.constant) - k);
    if (behind % history.step != 0 || !read.results[k]->used) continue;
    const std::int64_t age = behind / history.step;
    if (age < 1 || age > farthest) continue;
    history.readers.resize(std::max(history.readers.size(), static_cast<std::size_t>(age)));
    history.readers[static_cast<std::size_t>(age - 1)].push_back(read.results[k]);
  }
}

std::vector<History> find_histories(const Kernel& kernel, const Node& loop, Variant variant) {
  const Region& body = Loop(loop).body();
  const Values certain = certain_accesses(body);
  if (certain.size() > most_accesses || std::ranges::count(certain, Op::write, &Node::op) == 0)
    return {};
  bool is_plain = true;
  walk(body, [&](const Node& node) {
    is_plain = is_plain && !node.traits().side_effect && node.lane_stride == 0;
  });
  if (!is_plain) return {};
  const analysis::Accesses accesses(kernel, body, variant);
  const analysis::Inductions inductions(loop);
  std::vector<History> histories;
  for (const Value write : certain) {
    const auto changes = [](Value access) { return analysis::changes_memory(*access); };
    if (write->op != Op::write || accesses.is_aliased(write->buffer()) ||
        std::ranges::count_if(accesses.to(write->buffer()), changes) != 1) {
      continue;
    }
    // With a shorter step, an iteration would overwrite a part of what the one before has stored.
    const std::size_t length = PhysicalAccess(*write).run_length();
    const std::int64_t step = inductions.step_of(offset_of(*write)).value_or(0);
    if (step < -narrow_offset_limit / farthest / 4 || step > narrow_offset_limit / farthest / 4 ||
        std::cmp_less(std::abs(step), length)) {
      continue;
    }
    for (std::size_t scalar = 0; scalar < length; ++scalar) {
      History history{write, scalar, step, {}};
      for (const Value read : certain) add_readers(history, *read);
      if (!history.readers.empty()) histories.push_back(std::move(history));
    }
  }
  return histories;
}

class Carrier : public Rewriter {
 public:
  Carrier(const Graph& graph, std::map<Value, std::vector<History>> histories)
      : Rewriter(graph), histories_(std::move(histories)) {}

 private:
  void rewrite(const Node& node) override {
    if (const auto found = histories_.find(&node); found != histories_.end())
      return rewrite_loop(node, found->second);
    const auto is_carried = [&](Value result) { return carried_.contains(result); };
    if (std::ranges::none_of(node.results, is_carried)) return copy(node);
    for (std::size_t k = 0; k < node.results.size(); ++k) {
      const Value result = node.results[k];
      replace(result, is_carried(result)
                          ? carried_[result]
                          : read_at(node, mapped_address(node), static_cast<std::int64_t>(k)));
    }
  }

  Value read_at(const Node& access, Address address, std::int64_t further) {
    const Type type =
        (access.op == Op::read ? access.results[0] : PhysicalAccess(access).value())->type;
    return builder().read(address, builder().boolean(true),
                          {.immediate = access.immediate + further, .subject = access.subject},
                          type)[0];
  }

  // What memory holds where iterations before the first would have stored. Those elements lie
  // between one that the first iteration reads and one that it writes.
  Values read_histories(Loop loop, const std::vector<History>& histories) {
    GraphBuilder& b = builder();
    replace(loop.carried(), mapped(loop.initial()));
    auto node = loop.body().body.begin();
    for (; (*node)->op != Op::exit_if; ++node) visit(**node);
    const auto values = [&](bool runs) {
      Values found;
      for (const auto& [write, scalar, step, readers] : histories) {
        const PhysicalAccess access(*write);
        const Value offset = linear_sum(b, analysis::offset_form(*write),
                                        [&](Value term) { return recompute(term); });
        for (std::int64_t age = 1; age <= std::ssize(readers); ++age) {
          found.push_back(runs ? read_at(*write, {mapped(access.pointer()), offset},
                                         static_cast<std::int64_t>(scalar) - (age * step))
                               : b.constant(access.value()->dtype(), 0));
        }
      }
      return found;
    };
    return b.branch(
        mapped(Exit(**node).condition()), [&] { return values(false); },
        [&] { return values(true); });
  }

  void rewrite_loop(const Node& node, const std::vector<History>& histories) {
    GraphBuilder& b = builder();
    const Loop loop(node);
    Values initial = mapped(loop.initial());
    std::ranges::copy(read_histories(loop, histories), std::back_inserter(initial));
    b.set_location(node.location);
    const auto iteration = [&](const Values& state) {
      replace(loop.carried(), state);
      auto held = state.begin() + std::ssize(loop.carried());
      for (const History& history : histories) {
        for (const Values& readers : history.readers) {
          for (const Value reader : readers) carried_[reader] = *held;
          ++held;
        }
      }
      rewrite_body(loop.body());
      Values next = mapped(loop.next());
      for (const History& history : histories) {
        const auto newest = state.begin() + std::ssize(next);
        next.push_back(mapped(PhysicalAccess(*history.write).data()[history.scalar]));
        next.insert(next.end(), newest, newest + std::ssize(history.readers) - 1);
      }
      return next;
    };
    replace(node.results, b.loop(std::move(initial), iteration, node));
  }

  std::map<Value, std::vector<History>> histories_;
  std::map<Value, Value> carried_;  // for the results of reads
};

}  // namespace

void carry_in_task(const Kernel& kernel, Task& task, Variant variant) {
  std::map<Value, std::vector<History>> histories;
  walk(task.graph->root, [&](const Node& node) {
    if (node.op != Op::loop) return;
    std::vector<History> found = find_histories(kernel, node, variant);
    if (found.empty()) return;
    remark_once(task, node.location, "this loop keeps what it has just stored in registers");
    histories.emplace(&node, std::move(found));
  });
  if (!histories.empty()) task.graph = Carrier(*task.graph, std::move(histories)).run();
}

void carry_stored_values(Kernel& kernel, Variant variant) {
  for (Task& task : kernel.tasks) carry_in_task(kernel, task, variant);
}

}  // namespace taichi_lite::passes
