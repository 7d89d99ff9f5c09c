#include "taichi_lite/ops/sorting/bucket_sort.h"

#include "taichi_lite/ops/sorting/insertion.h"

namespace taichi_lite::ops::sorting {
namespace {

using Int = dsl::Value<std::int32_t>;
using Counters = dsl::Buffer<std::int64_t>;

constexpr int most_digit_bits = 11;
// With so many more bits than a run's length has, about one key in 50 is left out of order.
constexpr int surplus_bits = 3;
// Sorting by this many more costs less than looking for those keys.
constexpr int finishing_bits = 5;
constexpr std::int64_t longest_insertion = 16;
// A run that is too long for insertion is sorted by at least 8 more of the 64 bits.
constexpr int most_levels = 10;

class BucketSort {
 public:
  BucketSort(dsl::Builder& builder, const Pairs& pairs, const Pairs& spare, const Index& begin,
             const Index& end)
      : builder_(builder),
        pairs_(pairs),
        spare_(spare),
        begin_(begin),
        run_begin_(builder.variable(begin)),
        run_end_(builder.variable(end)),
        next_(builder.variable(begin)),
        levels_(builder.variable(0)),
        level_ends_(local_array(builder, most_levels)),
        level_shifts_(local_array(builder, most_levels)) {}

  void trace(const dsl::Value<bool>& starts_in_spare) {
    // A copy in order is the quickest way to bring both arrays into the cache.
    builder_.if_(starts_in_spare, [&] { copy_run(pairs_, spare_); });
    auto is_in_both = builder_.variable(starts_in_spare);
    builder_.while_([&] { return run_begin_ < run_end_; },
                    [&] {
                      sort_run(is_in_both);
                      is_in_both = false;
                      run_begin_ = run_end_;
                      builder_.while_([&] { return (levels_ > 0) & (run_begin_ == run_end_); },
                                      [&] { settle_ties(); });
                    });
  }

 private:
  template <typename Body>
  void for_run(const Body& body) {
    builder_.serial_for(dsl::range(run_begin_, run_end_), body);
  }

  void copy_run(const Pairs& to, const Pairs& from) {
    for_run([&](const Index& i) { to.write(i, from.read(i)); });
  }

  // Orders the run by its top bits, and opens a level if that leaves any bits.
  void sort_run(const dsl::Value<bool>& is_in_both) {
    auto least = builder_.variable(pairs_.rank_at(run_begin_));
    auto greatest = least;
    auto descents = builder_.variable(constant(builder_, least.dtype(), 0));
    builder_.serial_for(dsl::range(run_begin_ + 1, run_end_), [&](const Index& i) {
      const Number rank = pairs_.rank_at(i);
      least = dsl::min(least, rank);
      greatest = dsl::max(greatest, rank);
      descents = descents | dsl::cast(rank < pairs_.rank_at(i - 1), least.dtype());
    });
    next_ = run_end_;
    builder_.if_(descents != 0, [&] {
      const Int width = bit_length(greatest - least);
      const Int enough = bit_length(Number(run_end_ - run_begin_)) + surplus_bits;
      const Int wanted = dsl::select(width <= enough + finishing_bits, width, enough);
      const Int bits = dsl::min(wanted, 2 * most_digit_bits);
      const Int shift = width - bits;
      const Int low_bits = dsl::select(bits > most_digit_bits, bits >> 1, 0);
      builder_.if_((low_bits == 0) & !is_in_both, [&] { copy_run(spare_, pairs_); });
      count_and_move(least >> shift, greatest >> shift, shift, low_bits);
      builder_.if_(shift > 0, [&] {
        level_ends_[levels_] = run_end_;
        level_shifts_[levels_] = shift;
        levels_ = levels_ + 1;
        next_ = run_begin_ + 1;
      });
    });
  }

  void clear(const Counters& counters, const Index& count) {
    builder_.serial_for(count, [&](const Index& digit) { counters[digit] = 0; });
  }

  template <typename Digit>
  void move_by(const Digit& digit_of, const Counters& counters, const Index& digits,
               const Pairs& to, const Pairs& from) {
    auto start = builder_.variable(Index(run_begin_));
    builder_.serial_for(digits, [&](const Index& digit) {
      const Index count = counters[digit];
      counters[digit] = start;
      start = start + count;
    });
    for_run([&](const Index& i) {
      const Pairs::Pair pair = from.read(i);
      const Index digit = digit_of(from.rank(pair));
      const Index target = counters[digit];
      counters[digit] = target + 1;
      to.write(target, pair);
    });
  }

  // `first` and `last` are the extreme ranks, shifted. With no low bits there is only one pass,
  // which starts from the spare pairs.
  void count_and_move(const Number& first, const Number& last, const Int& shift,
                      const Int& low_bits) {
    const Counters low_counters = local_array(builder_, 1 << most_digit_bits);
    // Shifting the extremes apart from each other can add one to their difference.
    const Counters high_counters = local_array(builder_, (1 << most_digit_bits) + 1);
    const Index low_digits = index(builder_, 1) << low_bits;
    const Index high_digits = (dsl::cast<std::int64_t>(last - first) >> low_bits) + 1;
    const auto top = [&](const Number& rank) -> Index {
      return dsl::cast<std::int64_t>((rank >> shift) - first);
    };
    const auto low = [&](const Number& rank) -> Index { return top(rank) & (low_digits - 1); };
    const auto high = [&](const Number& rank) -> Index { return top(rank) >> low_bits; };
    const auto count = [](const Counters& counters, const Index& digit) {
      counters[digit] = counters[digit] + 1;
    };
    clear(high_counters, high_digits);
    builder_.if_(
        low_bits > 0,
        [&] {
          clear(low_counters, low_digits);
          for_run([&](const Index& i) {
            const Number rank = pairs_.rank_at(i);
            count(low_counters, low(rank));
            count(high_counters, high(rank));
          });
          move_by(low, low_counters, low_digits, spare_, pairs_);
        },
        [&] { for_run([&](const Index& i) { count(high_counters, top(pairs_.rank_at(i))); }); });
    move_by(high, high_counters, high_digits, pairs_, spare_);
  }

  // Goes on through the innermost level, until that ends or a long run of ties is out of order.
  void settle_ties() {
    const Index end = level_ends_[levels_ - 1];
    const Int shift = dsl::cast<int>(level_shifts_[levels_ - 1]);
    auto previous = builder_.variable(pairs_.rank_at(next_ - 1));
    auto stop = builder_.variable(end);
    builder_.serial_for(dsl::range(next_, end), [&](const Index& i) {
      const Number rank = pairs_.rank_at(i);
      builder_.if_(
          rank < previous,
          [&] {
            const Index far = i - longest_insertion;
            const Number far_rank = pairs_.rank_at(dsl::max(far, begin_));
            builder_.if_((far >= begin_) & ((far_rank >> shift) == (rank >> shift)), [&] {
              stop = i;
              builder_.break_();
            });
            insert_pair(builder_, pairs_, i, begin_);
          },
          [&] { previous = rank; });
    });
    next_ = stop;
    builder_.if_(stop == end, [&] { levels_ = levels_ - 1; }, [&] { find_run(stop, end, shift); });
  }

  void find_run(const Index& member, const Index& end, const Int& shift) {
    const Number top = pairs_.rank_at(member) >> shift;
    const auto ties = [&](const Index& i) {
      return (i >= begin_) & (i < end) &
             ((pairs_.rank_at(dsl::clamp(i, begin_, end - 1)) >> shift) == top);
    };
    run_begin_ = member;
    run_end_ = member;
    builder_.while_([&] { return ties(run_begin_ - 1); }, [&] { run_begin_ = run_begin_ - 1; });
    builder_.while_([&] { return ties(run_end_); }, [&] { run_end_ = run_end_ + 1; });
  }

  dsl::Builder& builder_;
  const Pairs& pairs_;
  const Pairs& spare_;
  Index begin_;
  // The run to sort next, which is empty if there is none.
  dsl::Variable<std::int64_t> run_begin_;
  dsl::Variable<std::int64_t> run_end_;
  dsl::Variable<std::int64_t> next_;  // everything before it is in order
  // A stack of the nested runs that are in order only above a shift.
  dsl::Variable<int> levels_;
  Counters level_ends_;
  Counters level_shifts_;
};

}  // namespace

void sort_bucket(dsl::Builder& builder, const Pairs& pairs, const Pairs& spare, const Index& begin,
                 const Index& end, const dsl::Value<bool>& starts_in_spare) {
  BucketSort(builder, pairs, spare, begin, end).trace(starts_in_spare);
}

}  // namespace taichi_lite::ops::sorting
