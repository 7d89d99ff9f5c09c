// Builds the graph of a backward pass. reverser.cpp has straight code and branches, and each kind
// of loop has a file of its own, as have sparse trees.
//
// The adjoint of a value is the gradient of the loss with respect to it. Going backwards, each node
// takes the adjoint that its uses have gathered, and hands a part of it to each of its operands.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/autodiff/loop_shape.h"
#include "taichi_lite/passes/autodiff/obstacles.h"
#include "taichi_lite/passes/autodiff/reverse/backward_pass.h"
#include "taichi_lite/passes/autodiff/reverse/loop_history.h"
#include "taichi_lite/passes/autodiff/shadows.h"
#include "taichi_lite/passes/autodiff/sparse/tree_changes.h"

namespace taichi_lite::passes::autodiff {

// `rewrite` computes the source's values again. The `reverse` functions build the adjoints.
class Reverser : public ir::Rewriter {
 public:
  // With `settles_races`, loops with racing stores take the two rounds of racing_stores.h.
  // `history_base` is the largest that a LoopHistory may take.
  Reverser(ir::Kernel& kernel, const ir::Graph& graph, const Shadows& gradients,
           const ir::NodeMap<bool>& active, Runner runner, bool settles_races,
           unsigned history_base);

  std::shared_ptr<const ir::Graph> build();

  [[nodiscard]] bool met_races() const { return met_races_; }
  [[nodiscard]] const Obstacles& obstacles() const { return obstacles_; }
  // Each access of the source that is read again, with a load that does so.
  [[nodiscard]] const std::vector<std::pair<ir::Value, ir::Value>>& loads() const { return loads_; }

 private:
  struct Adjoint {
    ir::Value value = nullptr;  // null for zero
    // It may be zero because control passed the value by. The value itself may then be infinite or
    // NaN, which must not reach a gradient.
    bool bypassed = false;
  };

  struct InOrder {
    bool operator()(ir::Value left, ir::Value right) const { return left->id < right->id; }
  };

  // What has been gathered so far for values of the source.
  using Adjoints = std::map<ir::Value, Adjoint, InOrder>;

  // A serial loop as the forward sweep left it.
  struct RecordedLoop {
    LoopHistory history;
    ir::Value count;  // of its iterations
  };

  // The state of the two rounds that racing_stores.h describes.
  struct Races {
    std::set<int> buffers;
    ir::Element deferred;  // whether any store has waited for the second round
    bool second_round = false;
  };

  // Computing values again.
  bool find_involved(const ir::Region& region);
  [[nodiscard]] bool is_too_large(const ir::Node& access) const;
  [[nodiscard]] std::string too_large(const ir::Node& access) const;
  ir::Value reload(const ir::Node& access);
  void rewrite(const ir::Node& node) override;

  // Keeping the adjoints.
  void enter(const ir::Node& node);
  ir::Value zero(ir::Value like) { return builder().constant(like->dtype(), 0); }
  void gather(Adjoints& adjoints, ir::Value value, Adjoint part);
  static Adjoint take(Adjoints& adjoints, ir::Value value);

  // Straight code and branches.
  void reverse_body(const ir::Region& region, Adjoints& adjoints);
  Adjoints sweep_and_reverse(const ir::Node& owner, const ir::Region& region,
                             const std::vector<Adjoint>& of_yields);
  void reverse_arithmetic(const ir::Node& node, Adjoints& adjoints);
  ir::Value consume(const ir::Node& write, ir::Element gradient);
  ir::Value consume_if(ir::Value condition, const ir::Node& write, const ir::Element& gradient);
  Adjoint reverse_write(const ir::Node& node, const ir::Element& gradient);
  void reverse_access(const ir::Node& node, Adjoints& adjoints);
  void reverse_branch(const ir::Node& node, Adjoints& adjoints);

  // In reverse_parallel_loops.cpp.
  void reverse_parallel(const ir::Node& loop, Adjoints& adjoints);
  void reverse_round(const ir::Node& loop, const std::vector<ir::Bounds>& bounds,
                     ir::Attributes attributes, Adjoints& adjoints);
  Adjoint reverse_racing_store(const ir::Node& store, const ir::Element& gradient);

  // In reverse_serial_loops.cpp.
  ir::Value count_of(const ir::Node& loop, const LoopShape& shape);
  ir::Values record(const ir::Node& loop);
  void set_carried(const ir::Node& loop, const LoopShape& shape, ir::Value iteration,
                   const ir::Values& state);
  void go_back_to(const ir::Node& loop, const LoopShape& shape, ir::Value iteration);
  void reverse_loop(const ir::Node& node, Adjoints& adjoints);

  // In reverse_tree_ops.cpp.
  [[nodiscard]] std::optional<std::string> why_lost(const ir::Node& node) const;
  void rewrite_tree_op(const ir::Node& node);
  [[nodiscard]] bool is_reversed_deactivation(const ir::Node& node) const;
  void check_struct_for(const ir::Node& loop) const;
  ir::Element gradient_of(const ir::Node& access);
  ir::Value has_gradient(const ir::Node& access);

  ir::Kernel& kernel_;
  Runner runner_;
  TreeChanges changes_;
  const Shadows& gradients_;
  std::set<int> gradient_buffers_;
  const ir::NodeMap<bool>& active_;
  ir::NodeMap<bool> involved_;  // the nodes that have a part in the backward pass
  bool fast_;
  bool settles_races_;
  unsigned history_base_;
  bool met_races_ = false;
  bool writes_scratch_ = false;
  const ir::Node* open_loop_ = nullptr;  // the parallel one that is being computed again
  std::set<int> contended_;              // by the open parallel loop
  std::optional<Races> races_;
  std::map<const ir::Node*, RecordedLoop> recorded_;
  Obstacles obstacles_;
  std::vector<std::pair<ir::Value, ir::Value>> loads_;
};

}  // namespace taichi_lite::passes::autodiff
