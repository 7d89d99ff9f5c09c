#include <optional>
#include <vector>

#include "taichi_lite/ops/sorting/scan.h"

namespace taichi_lite::ops::sorting {
namespace {

constexpr std::int64_t shortest_span = 1 << 15;

// The entries of `starts` that come before those of the spans.
constexpr int taken_spans = 0;
constexpr int chained_spans = 1;
constexpr int finished_spans = 2;
constexpr int is_chain_broken = 3;
constexpr int first_start = 4;

class CpuSpans {
 public:
  // One thread is done with `most_alone` elements before several would be.
  CpuSpans(const Scan& scan, const Index& span_length, std::int64_t most_alone)
      : count(dsl::select(scan.length() <= most_alone, 1, divided_up(scan.length(), span_length))),
        scan_(scan),
        span_length_(span_length) {}

  [[nodiscard]] Index begin(const Index& span) const { return span * span_length_; }
  [[nodiscard]] Index end(const Index& span) const {
    return dsl::select(span + 1 < count, begin(span + 1), scan_.length());
  }
  [[nodiscard]] dsl::Element<dsl::Dynamic> start(const Index& span) const {
    return scan_.starts[first_start + span];
  }
  // Each span after this one has the total of the one before in place of its start.
  void find_starts_after(const Index& known) const {
    scan_.builder.serial_for(dsl::range(known + 1, count), [&](const Index& span) {
      start(span) = start(span - 1) + start(span);
    });
  }

  Index count;

 private:
  const Scan& scan_;
  Index span_length_;
};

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

void trace_floats(const Scan& scan) {
  dsl::Builder& builder = scan.builder;
  const CpuSpans spans(scan, index(builder, shortest_span), 2 * shortest_span);
  const auto run = [&](const Index& span, const std::optional<Number>& start) {
    return sum_floats(scan, spans.begin(span), spans.end(span), start);
  };
  builder.parallel_for(spans.count - 1,
                       [&](const Index& span) { spans.start(span + 1) = run(span, std::nullopt); },
                       {.lanes = 1});
  spans.start(index(builder, 0)) = scan.zero();
  spans.find_starts_after(index(builder, 0));
  builder.parallel_for(spans.count, [&](const Index& span) { run(span, spans.start(span)); },
                       {.lanes = 1});
}

// Gives the sum at the end. The compiler turns the loop into a parallel prefix on vectors.
Number scan_integers(const Scan& scan, const Index& begin, const Index& end, const Number& start) {
  auto total = scan.builder.variable(start);
  scan.builder.serial_for(dsl::range(begin, end), [&](const Index& i) {
    const Number own = scan.read(i);
    total = total + own;
    scan.write(i, scan.exclusive ? total - own : Number(total));
  });
  return total;
}

Number total_of_integers(const Scan& scan, const Index& begin, const Index& end) {
  auto total = scan.builder.variable(scan.zero());
  scan.builder.serial_for(dsl::range(begin, end),
                          [&](const Index& i) { total = total + scan.read(i); });
  return total;
}

// Gives false if that takes about a millisecond, as when the thread before has lost its core.
dsl::Value<bool> await_turn(const Scan& scan, const Index& span) {
  constexpr int most_tries = 1 << 18;
  auto is_turn = scan.builder.variable(false);
  scan.builder.serial_for(most_tries, [&](const dsl::Value<int>& /*tries*/) {
    is_turn = dsl::atomic_or(scan.starts[chained_spans], 0) == span;
    scan.builder.if_(is_turn | (scan.starts[is_chain_broken] != 0), [&] { scan.builder.break_(); });
  });
  return is_turn;
}

// Adding integers takes less time than fetching them. So threads take the spans in order, pass each
// start on to the next, and scan a span while it is in the cache from finding its total. Once one
// has waited too long, they leave only the totals, for a second pass.
void trace_integers(const Scan& scan) {
  // Threads that write to the same huge page wait for each other while the system clears it.
  constexpr std::int64_t huge_page = std::int64_t{2} << 20;
  dsl::Builder& builder = scan.builder;
  const std::int64_t longest_span = huge_page / byte_size(scan.sum_type());
  const Index span_length =
      dsl::select(scan.length() < 8 * longest_span, shortest_span, longest_span);
  const CpuSpans spans(scan, span_length, 8 * shortest_span);
  const auto run = [&](const Index& span) {
    return scan_integers(scan, spans.begin(span), spans.end(span), spans.start(span));
  };
  for (int entry = 0; entry <= first_start; ++entry) scan.starts[entry] = scan.zero();
  builder.if_(spans.count == 1, [&] { run(index(builder, 0)); });
  const Index shared = dsl::select(spans.count > 1, spans.count, 0);
  builder.parallel_for(shared, [&](const Index& /*turn*/) {
    const Index span = dsl::atomic_add(scan.starts[taken_spans], 1);
    // With no other thread at work, none is waiting for the total.
    const auto is_alone = dsl::atomic_or(scan.starts[finished_spans], 0) == span;
    const Index end = dsl::select(is_alone, spans.begin(span), spans.end(span));
    const Number total = total_of_integers(scan, spans.begin(span), end);
    const auto pass_on = [&](const Number& start) {
      spans.start(span + 1) = start;
      scan.starts[chained_spans] += 1;
    };
    builder.if_(
        await_turn(scan, span),
        [&] {
          builder.if_(!is_alone, [&] { pass_on(spans.start(span) + total); });
          const Number last = run(span);
          builder.if_(is_alone, [&] { pass_on(last); });
          scan.starts[finished_spans] += 1;
        },
        [&] {
          spans.start(span + 1) = total;
          scan.starts[is_chain_broken] |= 1;
        });
  });
  const Index chained = scan.starts[chained_spans];
  spans.find_starts_after(chained);
  builder.parallel_for(dsl::range(chained, shared), [&](const Index& span) { run(span); },
                       {.lanes = 1});
}

}  // namespace

TemporaryLength cpu_scan_starts() { return {.divisor = shortest_span, .extra = first_start + 2}; }

void trace_cpu_scan(const Scan& scan) {
  (is_float(scan.sum_type()) ? trace_floats : trace_integers)(scan);
}

}  // namespace taichi_lite::ops::sorting
