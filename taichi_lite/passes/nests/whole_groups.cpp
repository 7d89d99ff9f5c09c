#include "taichi_lite/passes/nests/whole_groups.h"

#include <utility>

namespace taichi_lite::passes {

using namespace ir;

Value trips_between(GraphBuilder& b, Value begin, Value end) {
  return b.cast(b.binary(Op::sub, b.binary(Op::max, begin, end), begin),
                unsigned_integer(bit_width(begin->dtype())));
}

Values run_whole_groups(GraphBuilder& b, Values initial, std::size_t counter, Value end, int trips,
                        const std::function<Values(const Values&)>& group) {
  const Value begin = initial[counter];
  const Value count = trips_between(b, begin, end);
  const Value covered = b.binary(Op::bit_and, count, b.integer(count->dtype(), -trips));
  const Value last = b.binary(Op::add, begin, b.cast(covered, begin->dtype()));
  Values results = b.loop(std::move(initial), [&](const Values& carried) {
    b.exit_if(b.binary(Op::less_equal, last, carried[counter]), carried);
    return group(carried);
  });
  results[counter] = last;
  return results;
}

}  // namespace taichi_lite::passes
