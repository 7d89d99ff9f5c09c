#include "taichi_lite/passes/normalize/lift_parallel_loops.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

bool holds_parallel_loop(const Node* node) {
  if (node->op != Op::branch) return node->op == Op::parallel;
  return std::ranges::any_of(node->regions, [](const Region& side) {
    return std::ranges::any_of(side.body, holds_parallel_loop);
  });
}

bool is_branch_to_lift(const Node* node) {
  return node->op == Op::branch && holds_parallel_loop(node);
}

// Whether a node may run where its region does not, which lets later loops see through it.
// `own` has the variables that the region declares.
bool is_harmless(const Node& node, const std::set<int>& own) {
  if (node.op == Op::declare) return true;
  if (node.op == Op::get || node.op == Op::set) {
    return VariableAccess(node).index()->is_constant() &&
           (node.op == Op::get || own.contains(node.variable()));
  }
  // The derivative of float arithmetic may be infinite for the very values that are guarded
  // against.
  return node.is_movable() && !is_float(node.dtype());
}

// The constant-index assignments to outer variables that a loop assigns before it reads them.
std::vector<const Node*> private_assignments(const Region& body) {
  std::map<int, bool> is_private;
  std::vector<const Node*> found;
  walk(body, [&](const Node& node) {
    if (node.subject.kind != SubjectKind::variable) return;
    bool& qualifies = is_private.emplace(node.variable(), node.op == Op::set).first->second;
    qualifies = qualifies && node.op != Op::modify;
    if (node.op == Op::set && VariableAccess(node).index()->is_constant()) found.push_back(&node);
  });
  std::erase_if(found, [&](const Node* set) { return !is_private.at(set->variable()); });
  return found;
}

class LoopLifter : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(const Node& node) override {
    if (is_branch_to_lift(&node)) {
      lift_branch(node, builder().boolean(true));
    } else {
      copy(node);
    }
  }

  void lift_branch(const Node& node, Value runs) {
    GraphBuilder& b = builder();
    const Value condition = mapped(Branch(node).condition());
    lift_region(node.regions[0], b.binary(Op::bit_and, runs, condition));
    lift_region(node.regions[1], b.binary(Op::bit_and, runs, b.unary(Op::bit_not, condition)));
    for (std::size_t k = 0; k < node.results.size(); ++k) {
      replace(node.results[k], b.select(condition, mapped(node.regions[0].yields[k]),
                                        mapped(node.regions[1].yields[k])));
    }
  }

  void lift_region(const Region& region, Value runs) {
    std::set<int> own;
    for (const Node* node : region.body) {
      if (node->op == Op::declare) own.insert(node->variable());
    }
    const auto needs_guard = [&](const Node* node) {
      return !holds_parallel_loop(node) && !is_harmless(*node, own);
    };
    for (auto next = region.body.begin(); next != region.body.end();) {
      if (needs_guard(*next)) {
        const auto end = std::find_if_not(next, region.body.end(), needs_guard);
        guard_serial_code({next, end}, runs);
        next = end;
        continue;
      }
      const Node& node = **next++;
      if (node.op == Op::parallel) {
        guard_loop(node, runs);
      } else if (node.op == Op::branch) {
        lift_branch(node, runs);
      } else {
        visit(node);
      }
    }
  }

  // The values of the nodes are zero where they do not run.
  void guard_serial_code(std::span<const Node* const> nodes, Value runs) {
    Values defined;
    for (const Node* node : nodes) {
      if (node->type.kind == Type::Kind::scalar && node->used) defined.push_back(node);
      defined.insert(defined.end(), node->results.begin(), node->results.end());
    }
    const auto run = [&] {
      for (const Node* node : nodes) visit(*node);
      return mapped(defined);
    };
    const auto skip = [&] {
      Values zeros;
      for (const Value value : defined) zeros.push_back(builder().constant(value->dtype(), 0));
      return zeros;
    };
    replace(defined, builder().branch(runs, run, skip));
  }

  void guard_loop(const Node& loop, Value runs) {
    GraphBuilder& b = builder();
    b.set_location(loop.location);
    std::vector<Bounds> axes = mapped_bounds(loop);
    if (loop.domain == plain_box) {
      auto& [begin, end] = axes.front();
      end = b.select(runs, end, begin);
      runs = b.boolean(true);
    }
    const Region& body = loop.regions[0];
    // A variable that every iteration assigns ends with the last one's value. It stays one of those
    // if a skipped iteration assigns it the value that it had.
    const std::vector<const Node*> assignments = private_assignments(body);
    Values before;
    for (const Node* set : assignments) {
      before.push_back(b.get(set->variable(), VariableAccess(*set).data().front()->dtype(),
                             mapped(VariableAccess(*set).index())));
    }
    b.open_region();
    for (const Value index : body.arguments) replace(index, b.add_region_argument(index->type));
    const auto run = [&] {
      rewrite_body(body);
      return Values{};
    };
    const auto skip = [&] {
      for (std::size_t k = 0; const Node* set : assignments)
        b.set(set->variable(), mapped(VariableAccess(*set).index()), before[k++]);
      return Values{};
    };
    b.branch(runs, run, skip);
    b.set_location(loop.location);
    b.parallel(axes, b.close_region(), loop);
  }
};

}  // namespace

void lift_parallel_loops(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    if (std::ranges::any_of(task.graph->root.body, is_branch_to_lift))
      task.graph = LoopLifter(*task.graph).run();
  }
}

}  // namespace taichi_lite::passes
