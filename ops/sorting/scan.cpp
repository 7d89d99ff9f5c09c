#include "taichi_lite/ops/sorting/scan.h"

#include <vector>

#include "taichi_lite/ops/sorting/blocks.h"

namespace taichi_lite::ops::sorting {
namespace {

using Int = BlockThread::Int;

constexpr std::int64_t cpu_span_length = 1 << 15;
constexpr int gpu_rows = 8;
// So the totals fill one tile.
constexpr std::int64_t most_gpu_spans = std::int64_t{gpu_rows} * block_size;

// In a 16-bit float, a running sum soon stops changing. In a u1, 1 + 1 is 0.
DType sum_type(const ScanPlan& plan) {
  if (is_float(plan.output)) {
    return plan.input == DType::f64 || plan.output == DType::f64 ? DType::f64 : DType::f32;
  }
  return plan.output == DType::u1 || bit_width(plan.output) == 64 ? DType::i64 : DType::i32;
}

// From one array to another, or to itself.
class Scan {
 public:
  Scan(dsl::Builder& builder, const Array1D& input, const Array1D& output, DType sum,
       bool exclusive)
      : builder_(builder), input_(input), output_(output), sum_(sum), exclusive_(exclusive) {}

  [[nodiscard]] Number zero() const { return constant(builder_, sum_, 0); }

  // Gives the total of a range and, with a `start`, stores its sums. Floats are added in the same
  // order either way, so the sums of numbers that are not negative never fall from span to span.
  Number run_on_cpu(const Index& begin, const Index& end,
                    const std::optional<Number>& start) const {
    auto total = builder_.variable(is_integer(sum_) ? start.value_or(zero()) : zero());
    // Only one addition in a group waits for the group before. The compiler vectorises integers.
    const auto add_group = [&](const Index& first, int length) {
      std::vector<Number> sums = {read(first)};
      for (int k = 1; k < length; ++k) sums.push_back(sums.back() + read(first + k));
      const Number before = total;
      for (int k = 0; const Number& sum : sums) {
        const Number previous = total;
        total = before + sum;
        const Number own = exclusive_ ? previous : Number(total);
        if (start) write(first + k++, is_integer(sum_) ? own : *start + own);
      }
    };
    constexpr int group = 8;
    const Index rest = is_integer(sum_) ? begin : end - ((end - begin) & (group - 1));
    if (is_float(sum_)) {
      builder_.serial_for(dsl::range(begin, rest, group),
                          [&](const Index& i) { add_group(i, group); });
    }
    builder_.serial_for(dsl::range(rest, end), [&](const Index& i) { add_group(i, 1); });
    return total;
  }

  // With no branch, all the loads are under way together. Past the end it gives zeros.
  [[nodiscard]] std::vector<Number> load_tile(const BlockThread& thread, const Index& first,
                                              const Int& length) const {
    std::vector<Number> rows;
    for (int row = 0; row < gpu_rows; ++row) {
      const Int place = thread.place_in_tile(row, gpu_rows);
      rows.push_back(
          dsl::select(place < length, read(first + dsl::min(place, length - 1)), zero()));
    }
    return rows;
  }

  // Gives the tile's total.
  Number scan_tile(const BlockThread& thread, const Index& first, const Int& length,
                   const Number& start) const {
    std::vector<Number> sums;
    auto of_rows = builder_.variable(zero());
    for (const Number& own : load_tile(thread, first, length)) {
      const Number inclusive = thread.inclusive_scan(own, Reduction::add);
      // A difference would turn an infinity into a NaN one place too soon.
      const auto before = [&]() -> Number {
        if (is_integer(sum_)) return inclusive - own;
        return dsl::select(thread.lane() == 0, zero(),
                           thread.shuffle(inclusive, thread.lane() - 1));
      };
      sums.push_back(of_rows + (exclusive_ ? before() : inclusive));
      of_rows = of_rows + thread.shuffle(inclusive, warp_size - 1);
    }
    const BlockThread::Sums of_warps = thread.sum_warps(of_rows);
    for (int row = 0; const Number& sum : sums) {
      const Int place = thread.place_in_tile(row++, gpu_rows);
      builder_.if_(place < length, [&] { write(first + place, start + (of_warps.before + sum)); });
    }
    thread.sync_block();
    return of_warps.total;
  }

 private:
  [[nodiscard]] Number read(const Index& position) const {
    return dsl::cast(Number(input_[position]), sum_);
  }
  void write(const Index& position, const Number& sum) const {
    const DType dtype = output_.type().dtype;
    output_[position] = dtype == DType::u1 ? sum != 0 : dsl::cast(sum, dtype);
  }

  dsl::Builder& builder_;
  Array1D input_;
  Array1D output_;
  DType sum_;
  bool exclusive_;
};

void trace_for_cpu(dsl::Builder& builder, const Scan& scan, const Index& length,
                   const Array1D& starts) {
  const Index spans = divided_up(length, index(builder, cpu_span_length));
  const auto run = [&](const Index& span, const std::optional<Number>& start) {
    const Index begin = span * cpu_span_length;
    return scan.run_on_cpu(begin, dsl::min(begin + cpu_span_length, length), start);
  };
  builder.parallel_for(spans - 1,
                       [&](const Index& span) { starts[span + 1] = run(span, std::nullopt); },
                       {.lanes = 1});
  starts[0] = scan.zero();
  builder.serial_for(dsl::range(1, spans),
                     [&](const Index& span) { starts[span] = starts[span - 1] + starts[span]; });
  builder.parallel_for(spans, [&](const Index& span) { run(span, starts[span]); }, {.lanes = 1});
}

void trace_for_gpu(dsl::Builder& builder, const Scan& scan, const Index& length,
                   const Array1D& starts) {
  const Spans spans(builder, length, gpu_rows, most_gpu_spans);
  for_blocks(builder, spans.count(), [&](const BlockThread& thread) {
    auto own = builder.variable(scan.zero());
    spans.for_tiles(thread.block, [&](const Index& first, const Int& count) {
      for (const Number& element : scan.load_tile(thread, first, count)) own = own + element;
    });
    const Number total = thread.sum_warps(thread.reduce(Number(own), Reduction::add)).total;
    builder.if_(thread.number == 0, [&] { starts[thread.block] = total; });
  });
  for_blocks(builder, index(builder, 1), [&](const BlockThread& thread) {
    Scan(builder, starts, starts, starts.type().dtype, true)
        .scan_tile(thread, index(builder, 0), dsl::cast<std::int32_t>(spans.count()), scan.zero());
  });
  for_blocks(builder, spans.count(), [&](const BlockThread& thread) {
    const Number start = starts[thread.block];
    auto of_tiles = builder.variable(scan.zero());
    spans.for_tiles(thread.block, [&](const Index& first, const Int& count) {
      of_tiles = of_tiles + scan.scan_tile(thread, first, count, start + of_tiles);
    });
  });
}

}  // namespace

void dispatch_scan(dsl::Graph& graph, Arch arch, const ScanPlan& plan, const std::string& input,
                   const std::string& output) {
  const DType sum = sum_type(plan);
  const bool is_in_place = input == output;
  const auto trace = [&](dsl::Builder& builder) {
    const Array1D source = array_parameter(builder, "input", plan.input);
    const Array1D target = is_in_place ? source : array_parameter(builder, "output", plan.output);
    const Array1D starts = array_parameter(builder, "starts", sum);
    const Scan scan(builder, source, target, sum, plan.exclusive);
    (arch == Arch::cuda ? trace_for_gpu : trace_for_cpu)(builder, scan, length_of(source), starts);
  };
  const std::string starts = concatenate("the ", name(sum), " sums of the spans of ", input);
  graph.add_temporary(starts, input,
                      arch == Arch::cuda
                          ? TemporaryLength{std::int64_t{gpu_rows} * block_size, most_gpu_spans, 1}
                          : TemporaryLength{.divisor = cpu_span_length, .extra = 1});
  graph.dispatch({"prefix_sum", trace, kernel_options},
                 is_in_place ? std::vector{input, starts} : std::vector{input, output, starts});
}

}  // namespace taichi_lite::ops::sorting
