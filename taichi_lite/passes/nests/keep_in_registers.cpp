#include "taichi_lite/passes/nests/keep_in_registers.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/unique_addresses.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/memory/index_checks.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// More than this many around one loop would only move to the stack.
constexpr std::size_t most_held = 32;

bool is_dense(const Buffer& buffer) {
  return buffer.kind == Buffer::Kind::array ||
         (buffer.kind == Buffer::Kind::field && !buffer.is_sparse());
}

class RegisterKeeper : public Rewriter {
 public:
  RegisterKeeper(const Kernel& kernel, const Graph& graph, Variant variant)
      : Rewriter(graph),
        kernel_(kernel),
        variant_(variant),
        parallel_(analysis::parallel_loop(graph)),
        accesses_(kernel, graph.root, variant),
        invariant_(analysis::invariant_values(graph)),
        register_of_(graph, none) {
    walk(graph.root, [&](const Node& node) {
      may_hold_lock_ = may_hold_lock_ || (node.op == Op::atomic && node.used);
    });
  }

 private:
  static constexpr int none = -1;

  // One scalar that a loop holds.
  struct Register {
    const Node* access;  // the first that it stands for
    bool is_changed = false;
    Value value = nullptr;
  };
  using Registers = std::vector<int>;

  Register& held(int number) { return registers_[static_cast<std::size_t>(number)]; }

  void rewrite(const Node& node) override {
    if (const int number = register_of_[&node]; number != none) {
      if (node.op == Op::load) return replace(&node, held(number).value);
      held(number).value = mapped(LogicalAccess(node).value());
    } else if (node.op == Op::load) {
      rewrite_load(node);
    } else if (node.op == Op::loop) {
      const Registers own = choose_registers(node);
      for_each_element(own, [&](const Registers& element) { load(element); });
      rewrite_loop(node);
      for_each_element(own, [&](const Registers& element) { store(element); });
    } else if (node.op == Op::branch) {
      rewrite_branch(node);
    } else if (node.op == Op::exit_if) {
      builder().exit_if(mapped(Exit(node).condition()),
                        with_registers(mapped(Exit(node).results()), carried_));
    } else {
      copy(node);
    }
  }

  void rewrite_load(const Node& node) {
    if (const Value known = find_loaded(node)) return replace(&node, known);
    copy(node);
    if (is_dense(kernel_.buffer(node.buffer())) && is_constant(node.buffer()))
      loaded_[{node.buffer(), mapped(LogicalAccess(node).address())}] = mapped(&node);
  }

  Value find_loaded(const Node& load) {
    const auto found = loaded_.find({load.buffer(), mapped(LogicalAccess(load).address())});
    return found != loaded_.end() && builder().is_visible(found->second) ? found->second : nullptr;
  }

  bool is_constant(int buffer) {
    const auto [entry, is_new] = is_constant_.try_emplace(buffer);
    if (is_new) entry->second = accesses_.is_read_only(buffer);
    return entry->second;
  }

  // Which elements a loop holds.

  [[nodiscard]] bool has_fixed_address(const Node& access, const Node& loop) const {
    const LogicalAccess view(access);
    const auto component = view.component()->integer();
    return component && *component >= 0 &&
           *component < kernel_.buffer(view.buffer()).element.count() &&
           std::ranges::all_of(
               view.indices(), [&](Value index) { return analysis::is_fixed_in(loop, index); });
  }

  // Whether the accesses name elements of the iteration's own, and it is plain which are the same.
  [[nodiscard]] bool can_hold_changes(int buffer, const Values& accesses, const Node& loop) const {
    const auto is_fixed = [&](Value access) { return has_fixed_address(*access, loop); };
    return accesses.size() <= 4 * most_held && !accesses_.is_aliased(buffer) &&
           std::ranges::count(accesses, Op::load, &Node::op) > 0 &&
           std::ranges::all_of(accesses, is_fixed) && analysis::are_equal_or_apart(accesses) &&
           !analysis::sends_messages(loop.regions[0]) &&
           analysis::changes_are_disjoint(parallel_, accesses_.to(buffer), invariant_);
  }

  Values accesses_to_hold(int buffer, const analysis::Accesses& in_loop, const Node& loop) {
    Values accesses = in_loop.to(buffer);
    std::erase_if(accesses, [&](Value access) { return register_of_[access] != none; });
    if (accesses.empty() || !is_dense(kernel_.buffer(buffer))) return {};
    // Another iteration may be meant to see a change, or to make one.
    if (!is_constant(buffer) &&
        (may_hold_lock_ || std::ranges::count(accesses_.to(buffer), Op::atomic, &Node::op) > 0)) {
      return {};
    }
    if (!in_loop.is_read_only(buffer))
      return can_hold_changes(buffer, accesses, loop) ? accesses : Values{};
    // What all iterations share is one scalar load, which the back end moves if that pays.
    std::erase_if(accesses, [&](Value access) {
      return !has_fixed_address(*access, loop) ||
             std::ranges::all_of(access->operands, [&](Value each) { return invariant_[each]; });
    });
    return accesses;
  }

  Registers choose_registers(const Node& loop) {
    const analysis::Accesses in_loop(kernel_, loop.regions[0], variant_);
    Registers own;
    for (int buffer = 0; buffer < std::ssize(kernel_.buffers); ++buffer) {
      std::map<Values, Values> by_address;
      const Values accesses = accesses_to_hold(buffer, in_loop, loop);
      const auto address_of = [](Value access) {
        const auto address = LogicalAccess(*access).address();
        return Values(address.begin(), address.end());
      };
      for (const Value access : accesses) by_address[address_of(access)].push_back(access);
      if (own.size() + by_address.size() > most_held) continue;
      for (const Value access : accesses) {
        if (register_of_[access] != none) continue;
        const Values& same = by_address[address_of(access)];
        own.push_back(static_cast<int>(registers_.size()));
        registers_.push_back({access, std::ranges::count(same, Op::store, &Node::op) > 0});
        for (const Value each : same) register_of_[each] = own.back();
      }
    }
    return own;
  }

  // Loading and storing them. The loop may never come to an access, so its indices may be invalid.

  // The components of an element share a test, which leaves them side by side.
  void for_each_element(Registers left, const auto& visit) {
    while (!left.empty()) {
      const LogicalAccess first(*held(left.front()).access);
      const auto others = std::ranges::stable_partition(left, [&](int number) {
        const LogicalAccess access(*held(number).access);
        return access.buffer() == first.buffer() &&
               std::ranges::equal(access.indices(), first.indices());
      });
      visit(Registers(left.begin(), others.begin()));
      left.erase(left.begin(), others.begin());
    }
  }

  Element element_of(int number) {
    const Node& access = *held(number).access;
    builder().set_location(access.location);
    for (const Value index : LogicalAccess(access).indices()) recompute(index);
    return mapped_element(access);
  }

  Value is_valid(const Registers& element) {
    const Element first = element_of(element.front());
    return are_valid_indices(builder(), kernel_, kernel_.buffer(first.buffer), first.indices);
  }

  void load(const Registers& element) {
    const Value valid = is_valid(element);
    Values known;
    for (const int number : element) known.push_back(find_loaded(*held(number).access));
    if (std::ranges::count(known, nullptr) == 0) return set_registers(element, known);
    const auto each = [&](const auto& value_of) {
      return [&, value_of] {
        Values values;
        for (const int number : element) values.push_back(value_of(element_of(number)));
        return values;
      };
    };
    const Values values = builder().branch(
        valid, each([](const Element& scalar) { return scalar.load(); }),
        each([&](const Element& scalar) { return builder().constant(scalar.dtype, 0); }));
    set_registers(element, values);
  }

  void store(Registers element) {
    std::erase_if(element, [&](int number) { return !held(number).is_changed; });
    if (element.empty()) return;
    builder().when(is_valid(element), [&] {
      for (const int number : element) element_of(number).store(held(number).value);
    });
  }

  // Passing them through control flow.

  [[nodiscard]] Registers changed_in(const Node& node) const {
    Registers changed;
    for (const Region& region : node.regions) {
      walk(region, [&](const Node& nested) {
        const int number = register_of_[&nested];
        if (number != none && nested.op == Op::store && std::ranges::count(changed, number) == 0)
          changed.push_back(number);
      });
    }
    return changed;
  }

  Values with_registers(Values values, const Registers& registers) {
    for (const int number : registers) values.push_back(held(number).value);
    return values;
  }

  // From the last of the values.
  void set_registers(const Registers& registers, std::span<const Value> values) {
    for (std::size_t k = 0; k < registers.size(); ++k)
      held(registers[k]).value = values.last(registers.size())[k];
  }

  void rewrite_branch(const Node& node) {
    const Registers changed = changed_in(node);
    const Values before = with_registers({}, changed);
    const auto side = [&](const Region& region) {
      return [&] {
        set_registers(changed, before);
        rewrite_body(region);
        return with_registers(mapped(region.yields), changed);
      };
    };
    const Branch branch(node);
    const Values results = builder().branch(mapped(branch.condition()), side(branch.if_true()),
                                            side(branch.if_false()));
    replace(node.results, results);
    set_registers(changed, results);
  }

  void rewrite_loop(const Node& node) {
    const Loop loop(node);
    const Registers outer = std::exchange(carried_, changed_in(node));
    const auto body = [&](const Values& carried) {
      replace(loop.carried(), carried);
      set_registers(carried_, carried);
      rewrite_body(loop.body());
      return with_registers(mapped(loop.next()), carried_);
    };
    builder().set_location(node.location);
    const Values results =
        builder().loop(with_registers(mapped(loop.initial()), carried_), body, node);
    replace(node.results, results);
    set_registers(carried_, results);
    carried_ = outer;
  }

  const Kernel& kernel_;
  Variant variant_;
  const Node& parallel_;
  analysis::Accesses accesses_;
  NodeMap<bool> invariant_;
  bool may_hold_lock_ = false;
  std::map<int, bool> is_constant_;                 // whether the task leaves a buffer as it is
  std::map<std::pair<int, Values>, Value> loaded_;  // from such buffers, by address
  std::vector<Register> registers_;
  NodeMap<int> register_of_;  // an access
  Registers carried_;         // by the innermost loop
};

}  // namespace

void keep_in_registers(Kernel& kernel, Variant variant) {
  for (Task& task : kernel.tasks) {
    if (!task.parallel || kernel.sparse_domain(analysis::parallel_loop(*task.graph))) continue;
    if (analysis::has_loops(task.graph->root))
      task.graph = RegisterKeeper(kernel, *task.graph, variant).run();
  }
}

}  // namespace taichi_lite::passes
