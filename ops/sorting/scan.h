// Prefix sums in three steps: the totals of spans, their own prefix sum, and then each span from
// its start. The spans depend only on the length, so every run rounds in the same way.
#pragma once

#include <string>

#include "taichi_lite/dsl/graph.h"
#include "taichi_lite/ops/sorting/words.h"

namespace taichi_lite::ops::sorting {

struct ScanPlan {
  DType input = DType::i32;
  DType output = DType::i32;
  bool exclusive = false;
};

// `input` and `output` may be one name.
void dispatch_scan(dsl::Graph& graph, Arch arch, const ScanPlan& plan, const std::string& input,
                   const std::string& output);

// What a backend's kernel works on: from one array to another, or to itself.
struct Scan {
  [[nodiscard]] DType sum_type() const { return starts.type().dtype; }
  [[nodiscard]] Index length() const { return length_of(input); }
  [[nodiscard]] Number zero() const { return constant(builder, sum_type(), 0); }
  // These convert to and from the type of a sum.
  [[nodiscard]] Number read(const Index& position) const;
  void write(const Index& position, const Number& sum) const;

  dsl::Builder& builder;
  Array1D input;
  Array1D output;
  Array1D starts;  // the sum before each span
  bool exclusive;
};

// Each backend has its kernel, and the length of the `starts` that it needs.
void trace_cpu_scan(const Scan& scan);
TemporaryLength cpu_scan_starts();
void trace_gpu_scan(const Scan& scan);
TemporaryLength gpu_scan_starts();

}  // namespace taichi_lite::ops::sorting
