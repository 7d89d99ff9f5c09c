// Sorts and prefix sums as steps of a graph, which can then be run or saved in a module. Every
// other way to call them runs these same launches. docs/sorting.md defines what each computes.
//
// `arch` is that of the Jit or the Exporter that the graph is for. A run refuses the arrays of one
// step unless they have one length and lie apart. A call that throws changes nothing.
#pragma once

#include <string>
#include <vector>

#include "taichi_lite/dsl/graph.h"
#include "taichi_lite/runtime/device.h"

namespace taichi_lite::dsl {

// An argument or a temporary of a graph. Only the values of a sort may have a shape or more axes.
struct GraphArray {
  std::string name;
  DType dtype = DType::i32;
  Shape element = {};
  int rank = 1;
};

// An exclusive sum leaves out each element's own value, and so starts with 0.
enum class Sum : std::uint8_t { inclusive, exclusive };

void dispatch_sort(Graph& graph, Arch arch, const GraphArray& keys,
                   const std::vector<GraphArray>& values = {});
// `order` holds i32 or i64.
void dispatch_argsort(Graph& graph, Arch arch, const GraphArray& keys, const GraphArray& order);
// `output` may be `input`.
void dispatch_prefix_sum(Graph& graph, Arch arch, const GraphArray& input, const GraphArray& output,
                         Sum sum = Sum::inclusive);

}  // namespace taichi_lite::dsl
