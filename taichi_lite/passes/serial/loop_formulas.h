// One iteration of a serial loop as formulas, with no control flow and no order of accesses. For
//
//   for j in range(1, n):
//       if a[j] > 0: t[j] = t[j - 1] + 1
//
// the streams are `a[j]`, `t[j - 1]` and `t[j]`, and the last becomes
// `select(a[j] > 0, t[j - 1] + 1, t[j])`.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/ir/graph_builder.h"
#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// The formulas are arithmetic on inputs, in a graph of their own. Each input is an `argument`
// there.
struct LoopFormulas {
  // An element that moves on by one in each iteration, or stays put in a buffer that changes.
  struct Stream {
    const ir::Node* access;       // one that touches it
    std::int64_t displacement;    // in place of that of the access
    analysis::LinearForm offset;  // of formulas, and with the displacement
    int step;                     // 1, -1 or 0
    bool is_certain;              // every iteration touches it
    ir::Value before;             // the input for what it holds when the iteration starts
    ir::Value after;              // what it holds when the iteration ends

    [[nodiscard]] bool is_written() const { return after != before; }
  };

  // A read of an element that neither moves nor changes.
  struct FixedRead {
    const ir::Node* access;
    bool is_certain;
  };

  // Any other read of a buffer that does not change. Every iteration makes it.
  struct Gather {
    const ir::Node* access;
    ir::Value offset;
    ir::Values inputs;  // for its results
  };

  // An input that stands for a value of the loop's own graph: a carried one, or an invariant.
  struct Input {
    ir::Value formula;
    ir::Value value;
  };

  ir::GraphBuilder builder;
  std::vector<Stream> streams;
  std::vector<FixedRead> fixed_reads;  // in order
  std::vector<Gather> gathers;         // likewise
  std::vector<Input> carried;
  std::vector<std::optional<std::int64_t>> steps;  // of those that are induction variables
  ir::Values next;                                 // for each of those
  std::vector<Input> invariants;
  ir::Value ends = nullptr;  // whether the loop ends in place of this iteration; it reads nothing
};

// Null unless the loop tests for its end first and only there, and all its accesses are plain reads
// and writes of streams, fixed reads or gathers.
std::unique_ptr<LoopFormulas> find_formulas(const ir::Kernel& kernel, const ir::Node& loop,
                                            Variant variant);

}  // namespace taichi_lite::passes
