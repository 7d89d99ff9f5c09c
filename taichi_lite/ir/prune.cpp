#include "taichi_lite/ir/prune.h"

#include "taichi_lite/ir/operands.h"

#include <cstddef>
#include <vector>

namespace taichi_lite::ir {
namespace {

class Pruner {
 public:
  explicit Pruner(Graph& graph) : graph_(graph), facts_(graph) {}

  void run() {
    for (Node& node : graph_.nodes) node.used = false;
    survey(graph_.root, nullptr);
    for (const Value value : graph_.root.yields) use(value);
    while (!pending_.empty()) {
      const Value node = pending_.back();
      pending_.pop_back();
      follow(*node);
    }
    sweep(graph_.root);
  }

 private:
  struct Facts {
    Value owner = nullptr;     // the node that defines it, or whose region holds it
    std::size_t position = 0;  // among its owner's results or region arguments
    bool live = false;
    Values exits;  // of a loop
  };

  Node& edit(Value node) { return graph_.nodes[static_cast<std::size_t>(node->id)]; }

  void adopt(const Values& values, Value owner) {
    for (std::size_t k = 0; k < values.size(); ++k) {
      facts_[values[k]].owner = owner;
      facts_[values[k]].position = k;
    }
  }

  void survey(const Region& region, Value owner) {
    adopt(region.arguments, owner);
    for (const Node* node : region.body) {
      facts_[node].owner = owner;
      adopt(node->results, node);
      if (node->op == Op::exit_if && owner != nullptr) facts_[owner].exits.push_back(node);
      if (info(node->op).must_run()) keep(node);
      for (const Region& nested : node->regions) survey(nested, node);
    }
  }

  void keep(Value node) {
    if (node == nullptr || facts_[node].live) return;
    facts_[node].live = true;
    pending_.push_back(node);
  }

  void use(Value value) {
    edit(value).used = true;
    keep(value);
  }

  void follow_projection(const Node& node, const Node& owner, std::size_t position) {
    if (node.op == Op::region_argument) {
      if (owner.op == Op::per_lane) use(PerLane(owner).vectors()[position]);
      if (owner.op != Op::loop) return;
      use(Loop(owner).initial()[position]);
      use(Loop(owner).next()[position]);
    } else if (owner.op == Op::loop) {
      for (const Value exit : facts_[&owner].exits) use(Exit(*exit).results()[position]);
    } else {
      for (const Region& region : owner.regions) use(region.yields[position]);
    }
  }

  void follow(const Node& node) {
    const Facts& facts = facts_[&node];
    keep(facts.owner);
    if (node.category() == Category::projection) {
      if (facts.owner != nullptr) follow_projection(node, *facts.owner, facts.position);
    } else if (node.op == Op::loop) {
      for (const Value exit : facts.exits) keep(exit);
    } else if (node.op == Op::exit_if) {
      use(Exit(node).condition());
    } else if (node.op == Op::per_lane) {
      use(PerLane(node).mask());
    } else {
      for (const Value operand : node.operands) use(operand);
    }
  }

  // The last of the values pair up with `deciding`. Drops each of those whose partner is not live.
  void filter(Values& values, const Values& deciding) {
    const std::size_t first = values.size() - deciding.size();
    std::size_t kept = first;
    for (std::size_t k = 0; k < deciding.size(); ++k) {
      if (facts_[deciding[k]].live) values[kept++] = values[first + k];
    }
    values.resize(kept);
  }

  void sweep_control(Node& node) {
    const Values results = node.results;
    const Values arguments = node.regions[0].arguments;
    filter(node.results, results);
    if (node.op == Op::loop) {
      for (const Value exit : facts_[&node].exits) filter(edit(exit).operands, results);
      filter(node.operands, arguments);
      filter(node.regions[0].yields, arguments);
    } else {
      for (Region& region : node.regions) filter(region.yields, results);
      if (node.op == Op::per_lane) filter(node.operands, arguments);
    }
    if (node.op != Op::parallel && node.op != Op::lane_loop)
      filter(node.regions[0].arguments, arguments);
    for (Region& region : node.regions) sweep(region);
  }

  void sweep(Region& region) {
    std::erase_if(region.body, [&](Value node) { return !facts_[node].live; });
    for (const Node* node : region.body) {
      if (!node->regions.empty()) sweep_control(edit(node));
    }
  }

  Graph& graph_;
  NodeMap<Facts> facts_;
  Values pending_;
};

}  // namespace

void prune(Graph& graph) { Pruner(graph).run(); }

}  // namespace taichi_lite::ir
