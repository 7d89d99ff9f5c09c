#include "taichi_lite/passes/normalize/promote_variables.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/memory/internal_buffers.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Up to this size, a chain of selects serves a run-time index better than memory does.
constexpr int worthwhile_select_chain = 16;
// The same for an index that only counts. All lanes share it, so they need no gather.
constexpr int worthwhile_counted_chain = 5;

// The largest variables with run-time indices that become values.
struct Limits {
  int any_index;
  int counted_index;
  bool keeps_indexed = false;  // none does, and the rest stay variables
};

// Finds the values that follow from constants and the trips of serial loops alone.
NodeMap<bool> find_counted(const Graph& graph) {
  NodeMap<bool> counted(graph, false);
  const auto is_counted = [&](Value value) { return value->is_constant() || counted[value]; };
  const auto mark = [&](const auto& self, const Region& region) -> void {
    for (const Node* node : region.body) {
      counted[node] = node->is_movable() && !node->operands.empty() &&
                      std::ranges::all_of(node->operands, is_counted);
      for (std::size_t k = 0; node->op == Op::loop && k < node->operands.size(); ++k) {
        const Loop loop(*node);
        const Value next = loop.next()[k];
        counted[loop.carried()[k]] = is_counted(loop.initial()[k]) && next->op == Op::add &&
                                     next->left() == loop.carried()[k] &&
                                     next->right()->is_constant();
      }
      for (const Region& nested : node->regions) self(self, nested);
    }
  };
  mark(mark, graph.root);
  return counted;
}

using analysis::is_variable_access;

class Promoter : public Rewriter {
 public:
  Promoter(Kernel& kernel, const Graph& graph, Limits limits)
      : Rewriter(graph), kernel_(kernel), homes_(kernel.variables.size()) {
    choose_homes(limits);
  }

 private:
  struct Home {
    int buffer = -1;  // or else it lives in `values_`
    std::size_t first = 0;
    bool indexed = false;
    bool counted = true;  // in all its indices
    bool kept = false;
    bool outermost = false;
    bool shared = false;
  };
  // Positions in `values_`, with what they hold.
  using Changes = std::map<std::size_t, Value>;

  Home& home(const Node& node) { return homes_[static_cast<std::size_t>(node.variable())]; }
  const Variable& variable(const Node& node) {
    return kernel_.variables[static_cast<std::size_t>(node.variable())];
  }

  void choose_homes(Limits limits) {
    std::optional<NodeMap<bool>> counted;
    walk(source().root, [&](const Node& node) {
      if (!is_variable_access(node) || VariableAccess(node).index()->is_constant()) return;
      if (!counted) counted = find_counted(source());
      home(node).indexed = true;
      if (!(*counted)[VariableAccess(node).index()]) home(node).counted = false;
    });
    bool has_tasks = false;
    for (const Node* top : source().root.body) {
      if (top->op == Op::declare) home(*top).outermost = true;
      if (top->op != Op::parallel) continue;
      has_tasks = true;
      walk(top->regions[0], [&](const Node& node) {
        if (analysis::changes_variable(node) && home(node).outermost) home(node).shared = true;
      });
    }
    for (std::size_t k = 0; k < homes_.size(); ++k) {
      const auto& [name, type, size] = kernel_.variables[k];
      Home& chosen = homes_[k];
      chosen.kept = chosen.indexed && limits.keeps_indexed;
      if (chosen.kept) continue;
      const bool in_memory =
          chosen.indexed && size > (chosen.counted ? limits.counted_index : limits.any_index);
      if (chosen.shared || (in_memory && chosen.outermost && has_tasks)) {
        chosen.buffer = add_scratch_buffer(kernel_, name, type, size);
      } else if (in_memory) {
        chosen.buffer = add_local_buffer(kernel_, name, type, size);
      } else {
        chosen.first = values_.size();
        values_.resize(values_.size() + static_cast<std::size_t>(size), nullptr);
      }
    }
  }

  void rewrite(const Node& node) override {
    if (node.op == Op::declare || is_variable_access(node)) {
      if (home(node).kept) return copy(node);
      home(node).buffer >= 0 ? rewrite_in_memory(node) : rewrite_in_values(node);
    } else if (node.op == Op::branch) {
      rewrite_branch(node);
    } else if (node.op == Op::loop) {
      rewrite_loop(node);
    } else if (node.op == Op::exit_if) {
      Values results = mapped(Exit(node).results());
      for (const std::size_t position : carried_) results.push_back(values_[position]);
      builder().exit_if(mapped(Exit(node).condition()), std::move(results));
    } else if (node.op == Op::parallel) {
      const std::size_t mark = journal_.size();
      copy(node);
      undo(mark);
    } else {
      copy(node);
    }
  }

  void clear(int buffer, const Variable& cleared) {
    GraphBuilder& b = builder();
    b.loop({b.integer(DType::i32, 0)}, [&](const Values& index) -> Values {
      Element{b, buffer, cleared.dtype, index[0]}.store(b.constant(cleared.dtype, 0));
      const Value next = b.binary(Op::add, index[0], b.integer(DType::i32, 1));
      b.exit_if(b.binary(Op::equal, next, b.integer(DType::i32, cleared.size)), {});
      return {next};
    });
  }

  void rewrite_in_memory(const Node& node) {
    GraphBuilder& b = builder();
    const int buffer = home(node).buffer;
    const bool is_local = kernel_.buffer(buffer).kind == Buffer::Kind::local;
    if (node.op == Op::declare) {
      // Scratch starts every launch at zero.
      if (is_local) clear(buffer, variable(node));
      return;
    }
    const Value index = mapped(VariableAccess(node).index());
    const Values data = mapped(VariableAccess(node).data());
    // A stray index must not reach the stack or another variable.
    const Value last = b.integer(DType::u32, variable(node).size - 1);
    const Value clamped = b.cast(b.binary(Op::min, b.cast(index, DType::u32), last), DType::i32);
    const Element element{b, buffer, variable(node).dtype, clamped};
    if (node.op == Op::get) {
      replace(&node, element.load());
    } else if (node.op == Op::set) {
      element.store(data.back());
    } else if (is_local) {
      replace(&node, element.load());
      element.store(apply_atomic(b, node.atomic, mapped(&node), data));
    } else {
      replace(&node, element.update(node, data));
    }
  }

  void assign(std::size_t position, Value value) {
    journal_.emplace_back(position, std::exchange(values_[position], value));
  }

  // Calls `visit(position, condition)` for each element that the index may pick.
  template <typename Visitor>
  void for_each_candidate(const Node& node, Value index, const Visitor& visit) {
    const int size = variable(node).size;
    if (const auto known = index->integer()) {
      const auto element = static_cast<std::size_t>(std::clamp<std::int64_t>(*known, 0, size - 1));
      visit(home(node).first + element, builder().boolean(true));
      return;
    }
    for (int k = 0; k < size; ++k) {
      visit(home(node).first + static_cast<std::size_t>(k),
            builder().binary(Op::equal, index, builder().integer(DType::i32, k)));
    }
  }

  void rewrite_in_values(const Node& node) {
    GraphBuilder& b = builder();
    if (node.op == Op::declare) {
      for (int k = 0; k < variable(node).size; ++k) {
        assign(home(node).first + static_cast<std::size_t>(k), b.constant(variable(node).dtype, 0));
      }
      return;
    }
    const Value index = mapped(VariableAccess(node).index());
    const Values data = mapped(VariableAccess(node).data());
    Value old = nullptr;
    if (node.op != Op::set) {
      for_each_candidate(node, index, [&](std::size_t position, Value picked) {
        old = old == nullptr ? values_[position] : b.select(picked, values_[position], old);
      });
      replace(&node, old);
    }
    if (node.op == Op::get) return;
    const Value next = node.op == Op::set ? data.back() : apply_atomic(b, node.atomic, old, data);
    for_each_candidate(node, index, [&](std::size_t position, Value picked) {
      assign(position, b.select(picked, next, values_[position]));
    });
  }

  // Takes back the assignments since the mark, and returns those to variables that still exist.
  Changes undo(std::size_t mark) {
    Changes changes;
    for (; journal_.size() > mark; journal_.pop_back()) {
      const auto [position, earlier] = journal_.back();
      changes.emplace(position, std::exchange(values_[position], earlier));
    }
    std::erase_if(changes, [&](const auto& change) { return values_[change.first] == nullptr; });
    return changes;
  }

  template <typename Positions>
  void take_results(const Node& node, const Values& results, const Positions& positions) {
    replace(node.results, results);
    std::size_t next = node.results.size();
    for (const std::size_t position : positions) assign(position, results[next++]);
  }

  void rewrite_branch(const Node& node) {
    const std::size_t mark = journal_.size();
    std::array<Region, 2> sides;
    std::array<Changes, 2> changes;
    std::set<std::size_t> changed;
    for (std::size_t side = 0; side < 2; ++side) {
      sides[side] = copy_region(node.regions[side]);
      changes[side] = undo(mark);
      for (const auto& [position, value] : changes[side]) changed.insert(position);
    }
    for (std::size_t side = 0; side < 2; ++side) {
      for (const std::size_t position : changed) {
        sides[side].yields.push_back(
            changes[side].emplace(position, values_[position]).first->second);
      }
    }
    take_results(node,
                 builder().branch(mapped(Branch(node).condition()), std::move(sides[0]),
                                  std::move(sides[1])),
                 changed);
  }

  // The elements of variables from outside a loop that it may assign.
  std::set<std::size_t> assigned_in(const Region& body) {
    std::set<std::size_t> positions;
    walk(body, [&](const Node& node) {
      if (!analysis::changes_variable(node) || home(node).kept) return;
      if (home(node).buffer >= 0 || values_[home(node).first] == nullptr) return;
      const int size = variable(node).size;
      const auto known = VariableAccess(node).index()->integer();
      for (int k = known ? static_cast<int>(std::clamp<std::int64_t>(*known, 0, size - 1)) : 0;
           k < size; ++k) {
        positions.insert(home(node).first + static_cast<std::size_t>(k));
        if (known) break;
      }
    });
    return positions;
  }

  void rewrite_loop(const Node& node) {
    const Region& body = node.regions[0];
    const std::size_t mark = journal_.size();
    auto outer = std::exchange(carried_, assigned_in(body));
    Values initial = mapped(Loop(node).initial());
    for (const std::size_t position : carried_) initial.push_back(values_[position]);
    Values results = builder().loop(std::move(initial), [&](const Values& arguments) {
      replace(body.arguments, arguments);
      std::size_t next = body.arguments.size();
      for (const std::size_t position : carried_) assign(position, arguments[next++]);
      rewrite_body(body);
      Values yields = mapped(body.yields);
      for (const std::size_t position : carried_) yields.push_back(values_[position]);
      return yields;
    });
    undo(mark);
    // A loop with no exit has no results, and nothing after it runs.
    if (!results.empty()) take_results(node, results, carried_);
    carried_ = std::move(outer);
  }

  Kernel& kernel_;
  std::vector<Home> homes_;
  Values values_;  // the current value of each element; null outside its variable's life
  std::vector<std::pair<std::size_t, Value>> journal_;  // what each assignment overwrote
  std::set<std::size_t> carried_;                       // by the innermost loop
};

void promote(Kernel& kernel, Limits limits) {
  for (Task& task : kernel.tasks) task.graph = Promoter(kernel, *task.graph, limits).run();
  if (!limits.keeps_indexed) kernel.variables.clear();
}

}  // namespace

void promote_variables(Kernel& kernel) {
  promote(kernel, {worthwhile_select_chain, worthwhile_counted_chain});
}

void promote_variables_up_to(Kernel& kernel, int select_chain_limit) {
  promote(kernel, {select_chain_limit, select_chain_limit});
}

void promote_unindexed_variables(Kernel& kernel) { promote(kernel, {0, 0, true}); }

}  // namespace taichi_lite::passes
