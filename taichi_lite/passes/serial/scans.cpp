#include "taichi_lite/passes/serial/scans.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Sums come first, since a minimum would take one for a shift with no term.
constexpr std::array reductions = {
    std::pair{Op::add, Reduction::add},       std::pair{Op::min, Reduction::min},
    std::pair{Op::max, Reduction::max},       std::pair{Op::bit_and, Reduction::bit_and},
    std::pair{Op::bit_or, Reduction::bit_or}, std::pair{Op::bit_xor, Reduction::bit_xor}};

bool reaches(Value value, Value input, std::set<Value>& seen) {
  if (value == input) return true;
  return seen.insert(value).second && std::ranges::any_of(value->operands, [&](Value operand) {
           return reaches(operand, input, seen);
         });
}

class ScanFinder {
 public:
  ScanFinder(GraphBuilder& builder, Value x, Op op, Reduction reduction)
      : b_(builder),
        x_(x),
        op_(op),
        zero_(builder.constant(x->dtype(), 0)),
        identity_(builder.constant(x->dtype(), identity(reduction, x->dtype()))) {}

  std::optional<Scan> find(Value value) {
    if (value == x_) return Scan{op_, b_.boolean(true), zero_, identity_};
    if (!depends_on(value, x_)) return Scan{op_, b_.boolean(false), zero_, value};
    if (!found_.contains(value))
      found_[value] = value->op == Op::select ? find_choice(Select(*value)) : find_step(*value);
    return found_[value];
  }

 private:
  std::optional<Scan> find_choice(Select select) {
    const auto first = find(select.if_true());
    const auto second = find(select.if_false());
    if (!first || !second || depends_on(select.condition(), x_)) return std::nullopt;
    const auto pick = [&](Value Scan::* part) {
      return b_.select(select.condition(), (*first).*part, (*second).*part);
    };
    return Scan{op_, pick(&Scan::continues), pick(&Scan::shift), pick(&Scan::term)};
  }

  std::optional<Scan> find_step(const Node& node) {
    if (node.operands.size() != 2 || node.dtype() != x_->dtype()) return std::nullopt;
    const bool is_left = depends_on(node.left(), x_);
    const Value other = is_left ? node.right() : node.left();
    auto scan = find(is_left ? node.left() : node.right());
    if (!scan || depends_on(other, x_)) return std::nullopt;
    const bool moves = node.op == Op::add || (node.op == Op::sub && is_left);
    const bool is_first_term = scan->term == identity_;
    if (node.op == op_ || (moves && op_ == Op::add)) {
      scan->term = is_first_term && !moves ? other : b_.binary(node.op, scan->term, other);
      return scan;
    }
    if (!moves || (op_ != Op::min && op_ != Op::max)) return std::nullopt;
    scan->shift = b_.binary(node.op, scan->shift, other);
    if (!is_first_term) scan->term = b_.binary(node.op, scan->term, other);
    return scan;
  }

  GraphBuilder& b_;
  Value x_;
  Op op_;
  Value zero_;
  Value identity_;
  std::map<Value, std::optional<Scan>> found_;
};

}  // namespace

bool depends_on(Value value, Value input) {
  std::set<Value> seen;
  return reaches(value, input, seen);
}

std::optional<Scan> find_scan(GraphBuilder& builder, Value x, Value next) {
  if (depends_on(next, x) && (is_float(x->dtype()) || x->dtype() == DType::u1)) return std::nullopt;
  for (const auto& [op, reduction] : reductions) {
    if (const auto scan = ScanFinder(builder, x, op, reduction).find(next)) return scan;
  }
  return std::nullopt;
}

Value solve_scan(GraphBuilder& b, Scan scan, Value first, Value lane, int lanes) {
  if (scan.continues->integer() == 0) return scan.term;
  const Value none = b.integer(DType::i32, 0);
  // Nonzero once a step has not continued. Masks are slow to move between lanes.
  Value stops = b.select(scan.continues, none, b.integer(DType::i32, 1));
  const auto after = [&](Value earlier, Value exists) {
    const Value joined = b.binary(scan.op, b.binary(Op::add, earlier, scan.shift), scan.term);
    return b.select(b.binary(Op::bit_and, exists, b.binary(Op::equal, stops, none)), joined,
                    scan.term);
  };
  // Each round joins the steps that a lane has gathered with as many before those.
  for (int distance = 1; distance < lanes; distance *= 2) {
    const Value reaches_back = b.binary(Op::less_equal, b.integer(DType::i32, distance), lane);
    const auto earlier = [&](Value value) {
      return b.select(reaches_back, b.rotate_lanes(value, distance), b.constant(value->dtype(), 0));
    };
    scan.term = after(b.rotate_lanes(scan.term, distance), reaches_back);
    scan.shift = b.binary(Op::add, scan.shift, earlier(scan.shift));
    stops = b.binary(Op::bit_or, stops, earlier(stops));
  }
  return after(first, b.boolean(true));
}

}  // namespace taichi_lite::passes
