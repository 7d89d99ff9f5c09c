// Branches, loops and early exits. Each construct is begun, filled with code, and ended.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "taichi_lite/frontend/random.h"
#include "taichi_lite/frontend/tracer.h"

namespace taichi_lite::frontend {

// As Python's range. Floats are cast, and the index is i64 if a bound has 64 bits, else i32.
struct Range {
  Tensor begin;
  Tensor end;
  std::optional<Tensor> step;
};

struct LoopOptions {
  bool serial = false;
  // Whether the body may use `break_loop` and `continue_loop`, each of which costs a scope.
  bool breaks = false;
  bool continues = false;
  ir::LoopHints hints;
  int domain = ir::plain_box;  // from `Tracer::add_domain`, if the ranges are exactly its axes
};

class ControlFlow {
 public:
  // Must be made before any other code of the kernel.
  explicit ControlFlow(Tracer& tracer);

  // Both sides may give values, as many each. They come back promoted and broadcast in pairs.
  void begin_if(const Tensor& condition);
  void begin_else(std::vector<Tensor> values = {});
  std::vector<Tensor> end_if(std::vector<Tensor> values = {});

  // Whether a `for` that began here would be parallel, unless its options said otherwise.
  [[nodiscard]] bool may_run_in_parallel() const;
  // Runs over the product of the ranges, the last of which varies fastest. Gives the indices.
  std::vector<Tensor> begin_for(std::span<const Range> ranges, const LoopOptions& options = {});
  // The condition is computed between these two calls, and the body after them.
  void begin_while(const LoopOptions& options = {});
  void test_while(const Tensor& condition);
  void break_loop();
  void continue_loop();
  void end_loop();

  // The body of an inlined function that may return early. Every return gives as many values, and
  // they come back promoted and broadcast.
  void begin_function();
  void return_from_function(const std::vector<Tensor>& values);
  std::vector<Tensor> end_function();

  // A draft is code that is not yet part of the kernel, and whose loops are serial. Gives its
  // number.
  int begin_draft();
  // Takes the draft out, and abandons any construct that is still open within it.
  ir::Region end_draft(int draft, ir::Values yields = {});
  // Ends the draft by making its code part of the region around it.
  void keep_draft(int draft);

  // A label that no scope of the kernel has yet.
  int add_label() { return labels_++; }

  Tensor random(DType type);

 private:
  struct Branch {
    ir::Value condition = nullptr;
    std::optional<ir::Region> if_true;
    std::vector<Tensor> values;
  };
  // One axis of a serial loop: the values that it starts with, and those of the next iteration.
  struct Level {
    ir::Values initial;
    ir::Values next;
    ir::Value is_active = nullptr;  // if set, the inner levels stand in a branch on this
  };
  struct Loop {
    int location = 0;
    std::optional<int> break_label;
    std::optional<int> continue_label;
    std::vector<Level> levels;
    // Of a parallel loop.
    std::optional<RandomStream> random;
    std::vector<ir::Bounds> bounds;
    std::int64_t counts_down = 0;  // a bit for each axis
    int hints = 0;
    int domain = ir::plain_box;
  };
  struct Function {
    int label = 0;
    bool left = false;  // some return was conditional, so what follows may not run
    // Each list of result types that a return has given has variables of its own.
    std::vector<std::vector<Place>> alternatives;
    std::optional<int> chosen;  // the variable that numbers the alternative taken
  };
  struct Draft {
    int depth = 0;  // of its region
  };
  using Frame = std::variant<Branch, Loop, Function, Draft>;

  template <typename Kind>
  Kind& top();
  template <typename Kind>
  Kind& innermost();
  std::optional<int> open_scope(bool needed);
  void close_scope(std::optional<int> label);
  void leave(std::optional<int> label);
  std::vector<Tensor> begin_parallel(Loop& loop, std::span<const Range> ranges);
  Tensor begin_level(Loop& loop, const Range& range);
  std::vector<Tensor> begin_tree_walk(Loop& loop, ir::TreeNode domain,
                                      std::span<const std::int64_t> per_word,
                                      std::span<const Range> ranges);

  Tracer& tracer_;
  RandomStream serial_random_;
  std::vector<Frame> frames_;
  int labels_ = 0;
};

}  // namespace taichi_lite::frontend
