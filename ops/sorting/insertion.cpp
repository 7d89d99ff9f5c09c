#include "taichi_lite/ops/sorting/insertion.h"

namespace taichi_lite::ops::sorting {
namespace {

// Work is counted in the moves of one pair by one place.
constexpr std::int64_t work_of_starting = 8;  // a mispredicted branch
constexpr std::int64_t allowance_per_key = 6;
constexpr std::int64_t most_debt = 512;
constexpr std::int64_t stretch = 256;

// Inserts pairs from left to right, and keeps account of how far that is behind its allowance.
class Inserter {
 public:
  Inserter(dsl::Builder& builder, const Pairs& pairs, const Index& lowest)
      : builder_(builder),
        pairs_(pairs),
        lowest_(lowest),
        debt_(builder.variable(index(builder, 0))),
        paid_until_(builder.variable(lowest)) {}

  [[nodiscard]] dsl::Value<bool> descends_at(const Index& position) const {
    return pairs_.rank_at(position) < pairs_.rank_at(position - 1);
  }
  [[nodiscard]] dsl::Value<bool> has_given_up() const { return debt_ > most_debt; }

  // A pair that is stopped short of its place has cost more than the most debt.
  void insert(const Index& position) {
    const Index place =
        insert_pair(builder_, pairs_, position, dsl::max(position - most_debt, lowest_));
    const Index earned = (position - paid_until_) * allowance_per_key;
    debt_ = dsl::max(debt_ - earned, 0) + work_of_starting + (position - place);
    paid_until_ = position;
  }

 private:
  dsl::Builder& builder_;
  const Pairs& pairs_;
  Index lowest_;
  dsl::Variable<std::int64_t> debt_;
  dsl::Variable<std::int64_t> paid_until_;
};

}  // namespace

Index insert_pair(dsl::Builder& builder, const Pairs& pairs, const Index& position,
                  const Index& lowest) {
  const Pairs::Pair pair = pairs.read(position);
  const Number rank = pairs.rank(pair);
  auto hole = builder.variable(position);
  builder.while_([&] { return hole > lowest; },
                 [&] {
                   const Pairs::Pair before = pairs.read(hole - 1);
                   builder.if_(pairs.rank(before) <= rank, [&] { builder.break_(); });
                   pairs.write(hole, before);
                   hole = hole - 1;
                 });
  pairs.write(hole, pair);
  return hole;
}

dsl::Value<int> tidy_range(dsl::Builder& builder, const Pairs& pairs, const Index& begin,
                           const Index& end) {
  Inserter inserter(builder, pairs, begin);
  builder.serial_for(dsl::range(begin + 1, end, stretch), [&](const Index& first) {
    const auto positions = dsl::range(first, dsl::min(first + stretch, end));
    auto descents = builder.variable(0);
    builder.serial_for(positions, [&](const Index& i) {
      descents = descents | dsl::cast<int>(inserter.descends_at(i));
    });
    builder.if_(descents != 0, [&] {
      builder.serial_for(positions, [&](const Index& i) {
        builder.if_(inserter.descends_at(i), [&] {
          inserter.insert(i);
          builder.if_(inserter.has_given_up(), [&] { builder.break_(); });
        });
      });
    });
    builder.if_(inserter.has_given_up(), [&] { builder.break_(); });
  });
  return dsl::cast<int>(inserter.has_given_up());
}

dsl::Value<int> tidy_seam(dsl::Builder& builder, const Pairs& pairs, const Index& begin,
                          const Index& end) {
  Inserter inserter(builder, pairs, index(builder, 0));
  builder.serial_for(dsl::range(begin, end), [&](const Index& i) {
    builder.if_(inserter.has_given_up() | !inserter.descends_at(i), [&] { builder.break_(); });
    inserter.insert(i);
  });
  return dsl::cast<int>(inserter.has_given_up());
}

}  // namespace taichi_lite::ops::sorting
