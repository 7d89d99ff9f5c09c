// The base of most passes: copies a graph through a GraphBuilder, replacing the nodes it cares
// about.
#pragma once

#include <memory>
#include <span>

#include "taichi_lite/ir/element.h"
#include "taichi_lite/ir/graph_builder.h"

namespace taichi_lite::ir {

class Rewriter {
 public:
  explicit Rewriter(const Graph& source) : source_(source), mapping_(source, nullptr) {}
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;
  virtual ~Rewriter() = default;

  std::shared_ptr<const Graph> run();

 protected:
  // Called for each node of each region, with the builder set to its location and float rules.
  virtual void rewrite(const Node& node) { copy(node); }
  // Rewrites a region's nodes into the open region.
  virtual void rewrite_body(const Region& region);

  void visit(const Node& node);
  // Rebuilds the node on its operands' replacements, and rewrites its regions.
  void copy(const Node& node);
  Region copy_region(const Region& region);
  // Copies a store or an atomic, with a value of the new graph in place of the one that it writes.
  void copy_with_value(const Node& write, Value value);
  // Copies an access to a variable, as one to another variable.
  void copy_with_variable(const Node& access, int variable);

  // The new graph's value for one of the source's.
  Value mapped(Value value);
  Values mapped(std::span<const Value> values);
  // The same for what a logical access names, where a physical one starts, and a parallel loop's
  // axes.
  Element mapped_element(const Node& access);
  Address mapped_address(const Node& access);
  std::vector<Bounds> mapped_bounds(const Node& loop);

  void replace(Value old_value, Value new_value) { mapping_[old_value] = new_value; }
  void replace(std::span<const Value> old_values, std::span<const Value> new_values);
  // Like `mapped`, but computes arithmetic again where its replacement is out of reach.
  Value recompute(Value value);

  [[nodiscard]] const Graph& source() const { return source_; }
  GraphBuilder& builder() { return builder_; }

 private:
  const Graph& source_;
  GraphBuilder builder_;
  NodeMap<Value> mapping_;
};

}  // namespace taichi_lite::ir
