#include "taichi_lite/ops/sorting/scan.h"

#include <vector>

namespace taichi_lite::ops::sorting {
namespace {

// In a 16-bit float, a running sum soon stops changing. In a u1, 1 + 1 is 0.
DType sum_type_for(const ScanPlan& plan) {
  if (is_float(plan.output)) {
    return plan.input == DType::f64 || plan.output == DType::f64 ? DType::f64 : DType::f32;
  }
  return plan.output == DType::u1 || bit_width(plan.output) == 64 ? DType::i64 : DType::i32;
}

}  // namespace

Number Scan::read(const Index& position) const {
  return dsl::cast(Number(input[position]), sum_type());
}

void Scan::write(const Index& position, const Number& sum) const {
  const DType dtype = output.type().dtype;
  output[position] = dtype == DType::u1 ? sum != 0 : dsl::cast(sum, dtype);
}

void dispatch_scan(dsl::Graph& graph, Arch arch, const ScanPlan& plan, const std::string& input,
                   const std::string& output) {
  const DType sum = sum_type_for(plan);
  const bool is_in_place = input == output;
  const auto trace = [&](dsl::Builder& builder) {
    const Array1D source = array_parameter(builder, "input", plan.input);
    const Array1D target = is_in_place ? source : array_parameter(builder, "output", plan.output);
    const Scan scan{builder, source, target, array_parameter(builder, "starts", sum),
                    plan.exclusive};
    (arch == Arch::cuda ? trace_gpu_scan : trace_cpu_scan)(scan);
  };
  const std::string starts = concatenate("the ", name(sum), " sums of the spans of ", input);
  graph.add_temporary(starts, input, arch == Arch::cuda ? gpu_scan_starts() : cpu_scan_starts());
  graph.dispatch({"prefix_sum", trace, kernel_options},
                 is_in_place ? std::vector{input, starts} : std::vector{input, output, starts});
}

}  // namespace taichi_lite::ops::sorting
