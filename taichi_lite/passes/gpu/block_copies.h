// Keeps a task's reduction targets in shared memory, where they are small enough.
#pragma once

#include <functional>
#include <vector>

#include "taichi_lite/ir/graph_builder.h"
#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/passes/atomics/cell.h"
#include "taichi_lite/passes/gpu/collisions.h"

namespace taichi_lite::passes {

// Whether some launch could fit the target in shared memory.
bool may_fit_in_block(const ir::Kernel& kernel, const ir::CopiedTarget& target);

class BlockCopies {
 public:
  BlockCopies(ir::GraphBuilder& builder, const ir::Kernel& kernel, const ir::Task& task)
      : builder_(builder), kernel_(kernel), task_(task) {}

  // Decides which targets this launch copies, and fills the copies with the identity. Every thread
  // of the block has to run this and `merge`.
  void open(ir::Value iterations);
  void merge();
  // Whether every update goes to a copy, in the code that is being built.
  [[nodiscard]] bool takes_all() const;
  // Where only the launch can tell whether there are copies, builds the code once for each case.
  void specialize(const std::function<void()>& build);

  // Puts off an update of a copied target, given its offset and operand in the builder's graph.
  void add(const ir::Node& update, ir::Value offset, ir::Value operand, Collisions collisions);
  // Emits the updates that were put off.
  void flush();

 private:
  struct Group {
    int target;
    ir::Value offset;
    Collisions collisions;
    ir::Values updates;
    ir::Values operands;
  };

  [[nodiscard]] const ir::CopiedTarget& target(int number) const {
    return task_.copied[static_cast<std::size_t>(number)];
  }
  [[nodiscard]] bool has_none() const;
  ir::Value global_base(int number);
  ir::Value copy_base(int number);
  ir::Value empty_value(int number);
  void for_each_element(const std::function<void(int, ir::Value)>& visit);
  ir::Value is_worth_copying(int number, ir::Value iterations);
  void emit(Group& group);

  ir::GraphBuilder& builder_;
  const ir::Kernel& kernel_;
  const ir::Task& task_;
  ir::Values in_use_;
  std::vector<Group> waiting_;
  std::size_t waiting_operands_ = 0;
};

}  // namespace taichi_lite::passes
