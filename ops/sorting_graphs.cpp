#include "taichi_lite/ops/sorting_graphs.h"

#include <algorithm>

#include "taichi_lite/ops/sorting/checks.h"
#include "taichi_lite/ops/sorting/cpu_sort.h"
#include "taichi_lite/ops/sorting/gpu_sort.h"
#include "taichi_lite/ops/sorting/scan.h"

namespace taichi_lite::dsl {
namespace {

using ops::Number;
using ops::sorting::array_parameter;
using ops::sorting::Index;
using ops::sorting::kernel_options;
using Names = std::vector<std::string>;

int axes_of(const GraphArray& array) { return array.rank + array.element.rank; }

std::string add_spare(Graph& graph, const std::string& array) {
  std::string name = "the spare copy of " + array;
  graph.add_temporary(name, array);
  return name;
}

// The radix sort itself moves at most one scalar with each key.
void sort_pairs(Graph& graph, Arch arch, const GraphArray& keys, const GraphArray* values) {
  ops::sorting::PairTypes types{keys.dtype};
  Names pairs = {keys.name};
  if (values != nullptr) {
    types.value = values->dtype;
    pairs.push_back(values->name);
  }
  Names spare;
  for (const std::string& name : pairs) spare.push_back(add_spare(graph, name));
  const auto dispatch =
      arch == Arch::cuda ? ops::sorting::dispatch_gpu_sort : ops::sorting::dispatch_cpu_sort;
  dispatch(graph, types, pairs, spare);
}

// An array that is indexed by i32 makes a launch refuse a length that i32 cannot count.
void number_positions(Graph& graph, const GraphArray& order) {
  const auto trace = [&](Builder& builder) {
    const DynamicBuffer positions =
        builder.buffer("order", {.dtype = order.dtype, .index = order.dtype});
    builder.parallel_for(positions, [&](const std::vector<Number>& at) { positions[at] = at[0]; });
  };
  graph.dispatch({"number_positions", trace, kernel_options}, {order.name});
}

void copy_keys(Graph& graph, const GraphArray& target, const GraphArray& source) {
  const auto trace = [&](Builder& builder) {
    const DynamicBuffer from = array_parameter(builder, "keys", source.dtype);
    const DynamicBuffer to = array_parameter(builder, "copy", source.dtype);
    builder.parallel_for(from, [&](const std::vector<Number>& at) { to[at] = from[at]; });
  };
  graph.dispatch({"copy_keys", trace, kernel_options}, {source.name, target.name});
}

void reorder(Graph& graph, const GraphArray& values, const GraphArray& order) {
  const auto trace = [&](Builder& builder) {
    const BufferType type{values.dtype, values.rank, values.element, DType::i64};
    const DynamicBuffer rows = builder.buffer("values", type);
    const DynamicBuffer spare = builder.buffer("spare", type);
    const DynamicBuffer positions = array_parameter(builder, "order", order.dtype);
    builder.parallel_for(rows, [&](const std::vector<Number>& at) {
      std::vector<Number> source = {positions[at[0]]};
      for (std::size_t axis = 1; axis < at.size(); ++axis) source.push_back(at[axis]);
      spare[at] = rows[source];
    });
    builder.parallel_for(rows, [&](const std::vector<Number>& at) { rows[at] = spare[at]; });
  };
  graph.dispatch({"reorder_values", trace, kernel_options},
                 {values.name, add_spare(graph, values.name), order.name});
}

}  // namespace

void dispatch_sort(Graph& graph, Arch arch, const GraphArray& keys,
                   const std::vector<GraphArray>& values) {
  ops::sorting::require_one_axis(axes_of(keys), "keys");
  Names names = {keys.name};
  std::vector<GraphArray> moved;
  for (const GraphArray& each : values) {
    if (each.rank < 1) throw Error(ErrorKind::argument, "values must have at least one axis");
    if (std::ranges::count(names, each.name) != 0) continue;
    names.push_back(each.name);
    moved.push_back(each);
  }
  Graph steps("sort");
  steps.require_matching(names);
  if (moved.empty() || (moved.size() == 1 && axes_of(moved.front()) == 1)) {
    sort_pairs(steps, arch, keys, moved.empty() ? nullptr : moved.data());
  } else {
    const GraphArray order{"the order of " + keys.name, DType::i64};
    steps.add_temporary(order.name, keys.name);
    number_positions(steps, order);
    sort_pairs(steps, arch, keys, &order);
    for (const GraphArray& each : moved) reorder(steps, each, order);
  }
  graph.append(steps);
}

void dispatch_argsort(Graph& graph, Arch arch, const GraphArray& keys, const GraphArray& order) {
  ops::sorting::require_one_axis(axes_of(keys), "keys");
  ops::sorting::require_one_axis(axes_of(order), "the order");
  ops::sorting::require_order_type(order.dtype);
  Graph steps("argsort");
  steps.require_matching({keys.name, order.name});
  const GraphArray sorted{"the sorted copy of " + keys.name, keys.dtype};
  steps.add_temporary(sorted.name, keys.name);
  copy_keys(steps, sorted, keys);
  number_positions(steps, order);
  sort_pairs(steps, arch, sorted, &order);
  graph.append(steps);
}

void dispatch_prefix_sum(Graph& graph, Arch arch, const GraphArray& input, const GraphArray& output,
                         Sum sum) {
  ops::sorting::require_one_axis(axes_of(input), "the input");
  ops::sorting::require_one_axis(axes_of(output), "the output");
  ops::sorting::require_sum_type(input.dtype, output.dtype);
  if (input.name == output.name && input.dtype != output.dtype) {
    throw Error(ErrorKind::argument, concatenate("'", input.name, "' is given two dtypes"));
  }
  Graph steps("prefix_sum");
  steps.require_matching({input.name, output.name});
  ops::sorting::dispatch_scan(steps, arch, {input.dtype, output.dtype, sum == Sum::exclusive},
                              input.name, output.name);
  graph.append(steps);
}

}  // namespace taichi_lite::dsl
