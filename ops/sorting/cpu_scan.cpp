#include <optional>
#include <vector>

#include "taichi_lite/ops/sorting/blocks.h"
#include "taichi_lite/ops/sorting/scan.h"

namespace taichi_lite::ops::sorting {
namespace {

constexpr std::int64_t span_length = 1 << 15;
// One thread is done with so many elements before a second pass and other threads would be.
constexpr std::int64_t most_lone_integers = 1 << 18;
constexpr std::int64_t most_lone_floats = 1 << 16;

// Gives the total of a range and, with a `start`, stores its sums. The order of the additions is
// the same either way, so the sums of numbers that are not negative never fall from span to span.
Number sum_floats(const Scan& scan, const Index& begin, const Index& end,
                  const std::optional<Number>& start) {
  auto total = scan.builder.variable(scan.zero());
  // Only one addition in a group waits for the group before.
  const auto add_group = [&](const Index& first, int length) {
    std::vector<Number> sums = {scan.read(first)};
    for (int k = 1; k < length; ++k) sums.push_back(sums.back() + scan.read(first + k));
    const Number before = total;
    for (int k = 0; const Number& sum : sums) {
      const Number previous = total;
      total = before + sum;
      if (start) scan.write(first + k++, *start + (scan.exclusive ? previous : Number(total)));
    }
  };
  constexpr int group = 8;
  const Index rest = end - ((end - begin) & (group - 1));
  scan.builder.serial_for(dsl::range(begin, rest, group),
                          [&](const Index& i) { add_group(i, group); });
  scan.builder.serial_for(dsl::range(rest, end), [&](const Index& i) { add_group(i, 1); });
  return total;
}

Number total_of_integers(const Scan& scan, const Index& begin, const Index& end) {
  auto total = scan.builder.variable(scan.zero());
  scan.builder.serial_for(dsl::range(begin, end),
                          [&](const Index& i) { total = total + scan.read(i); });
  return total;
}

// On the CPU a warp is a vector, so its scan is a few shuffles.
void scan_integers(const Scan& scan, const Index& begin, const Index& end, const Number& start) {
  dsl::Builder& builder = scan.builder;
  const dsl::Thread thread(builder);
  auto total = builder.variable(start);
  const auto add_row = [&](const Index& position) {
    const Number own = scan.read(position);
    const Number sum = thread.inclusive_scan(own, Reduction::add);
    scan.write(position, total + (scan.exclusive ? sum - own : sum));
    total = total + thread.shuffle(sum, warp_size - 1);
  };
  const Index rest = end - ((end - begin) & (warp_size - 1));
  builder.serial_for(dsl::range(begin, rest, warp_size),
                     [&](const Index& first) { add_row(first + thread.index()); });
  builder.if_(rest + thread.index() < end, [&] { add_row(rest + thread.index()); });
}

}  // namespace

TemporaryLength cpu_scan_starts() { return {.divisor = span_length, .extra = 1}; }

void trace_cpu_scan(const Scan& scan) {
  dsl::Builder& builder = scan.builder;
  const Array1D& starts = scan.starts;
  const bool has_floats = is_float(scan.sum_type());
  const Index length = scan.length();
  const auto is_lone = length <= (has_floats ? most_lone_floats : most_lone_integers);
  const Index spans = dsl::select(is_lone, 1, divided_up(length, index(builder, span_length)));
  const auto begin = [&](const Index& span) { return span * span_length; };
  const auto end = [&](const Index& span) {
    return dsl::select(span + 1 < spans, begin(span + 1), length);
  };
  const auto find_total = [&](const Index& span) {
    starts[span + 1] = has_floats ? sum_floats(scan, begin(span), end(span), std::nullopt)
                                  : total_of_integers(scan, begin(span), end(span));
  };
  builder.parallel_for(spans - 1, find_total, {.lanes = 1});
  starts[0] = scan.zero();
  builder.serial_for(dsl::range(1, spans),
                     [&](const Index& span) { starts[span] = starts[span - 1] + starts[span]; });
  if (has_floats) {
    const auto run = [&](const Index& span) {
      sum_floats(scan, begin(span), end(span), starts[span]);
    };
    return builder.parallel_for(spans, run, {.lanes = 1});
  }
  const auto run = [&](const dsl::Value<std::int32_t>& position) {
    const Index span = dsl::floor_div(position, warp_size);
    scan_integers(scan, begin(span), end(span), starts[span]);
  };
  builder.parallel_for(dsl::cast<std::int32_t>(spans) * warp_size, run, {.block_size = warp_size});
}

}  // namespace taichi_lite::ops::sorting
