// A kernel under construction: its interface, its memory, and the builder of its code.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "taichi_lite/frontend/literals.h"
#include "taichi_lite/frontend/tensor.h"
#include "taichi_lite/ir/graph_builder.h"
#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::frontend {

struct LanguageOptions {
  DType default_float = DType::f32;
  DType default_integer = DType::i32;
  bool debug = false;  // emit asserts, and checks of divisors and of vector indices
  bool fast_math = true;
  ir::Iterations iterations = ir::Iterations::unordered;
};

// How an array parameter is indexed.
struct ArrayTraits {
  bool wide = false;   // some extent is 2^31 or more, so its extents and loops are i64
  bool clamp = false;  // an index out of range moves to the nearest element
};

struct Warning {
  int location = 0;
  std::string text;
};

// Passes recurse over nested regions, so their depth is bounded.
inline constexpr int max_nesting = 1000;

class Tracer {
 public:
  Tracer(std::string name, LanguageOptions options);

  [[nodiscard]] const LanguageOptions& options() const { return options_; }
  [[nodiscard]] const ir::Kernel& kernel() const { return kernel_; }
  ir::GraphBuilder& builder() { return builder_; }
  Literals& literals() { return literals_; }

  // Gives a number for `GraphBuilder::set_location`.
  int add_location(SourceLocation location);
  // Reports something doubtful at the current location, once.
  void warn(std::string text);
  [[nodiscard]] const std::vector<Warning>& warnings() const { return warnings_; }

  Tensor add_value_parameter(std::string name, DType dtype, Shape shape);
  // Gives the array's buffer.
  int add_array_parameter(std::string name, DType dtype, Shape element, int rank,
                          ArrayTraits traits = {});
  // Gives the parameter's number, which the components of fields refer to.
  int add_memory_parameter(std::int64_t bytes);
  // Adds the memory parameters that `sparse::Tree::allocations` fills, and gives the tree's number.
  int add_tree(std::shared_ptr<const sparse::SparseLayout> layout);
  // Keeps the kernel's writes from activating the node's cells.
  void keep_inactive(ir::TreeNode node);
  // An op on a sparse tree, with no check of its operands.
  const ir::Node* add_tree_op(ir::Op op, ir::TreeNode node, ir::Values indices);
  // Gives the field's buffer. It shares no scalar with another field, unless it is `stored_with`
  // that.
  int add_field(ir::Buffer field);
  [[nodiscard]] const ArrayTraits& traits(int buffer) const { return traits_.at(buffer); }
  ir::Value array_extent(int buffer, int axis);
  // Records a write to the buffer. A `component` that is not constant may be any of them.
  void mark_written(int buffer, ir::Value component);

  // The buffer that `is_call_stack`, which is added when it is first needed.
  int call_stack();
  int add_variable(std::string name, DType dtype, int size);
  int add_hints(ir::LoopHints hints);
  // Gives a number for `LoopOptions::domain`. An array's domain needs only its buffer.
  int add_domain(ir::Domain domain);
  // A field has no buffer before its first access, which may come after the loops over it.
  void set_domain_buffer(int domain, int buffer) { kernel_.domains.at(domain).buffer = buffer; }
  int add_message(std::vector<MessagePart> parts);
  void mark_random() { kernel_.signature.uses_random = true; }

  // As the builder's, within `max_nesting`.
  void open_region();
  ir::Region close_region(ir::Values yields = {});
  // How many of those regions are open.
  [[nodiscard]] int depth() const { return depth_; }

  // Hands the kernel over. The tracer is then spent.
  ir::Kernel finish(std::span<const Tensor> results);

 private:
  Parameter& add_parameter(Parameter parameter);

  LanguageOptions options_;
  ir::Kernel kernel_;
  ir::GraphBuilder builder_;
  Literals literals_{builder_};
  std::vector<ArrayTraits> traits_;  // for each buffer
  std::vector<Warning> warnings_;
  int depth_ = 0;
};

}  // namespace taichi_lite::frontend
