#include "taichi_lite/dsl/term.h"

#include <array>
#include <utility>

#include "taichi_lite/dsl/trace.h"
#include "taichi_lite/frontend/decomposition.h"
#include "taichi_lite/frontend/matrix.h"

namespace taichi_lite::dsl::detail {
namespace {

using frontend::Place;

DType float_type_of(const Tensor& matrix) {
  if (is_float(matrix.dtype)) return matrix.dtype;
  throw Error(ErrorKind::type, concatenate("this needs floats, not ", matrix.describe()));
}

}  // namespace

DType Term::dtype() const {
  if (const auto* value = std::get_if<Tensor>(&content)) return value->dtype;
  if (const auto* place = std::get_if<Place>(&content)) return place->dtype;
  return std::get<Constant>(content).dtype();
}

Shape Term::shape() const {
  if (const auto* value = std::get_if<Tensor>(&content)) return value->shape;
  if (const auto* place = std::get_if<Place>(&content)) return place->shape;
  return std::get<Constant>(content).shape();
}

std::uint64_t next_serial() {
  thread_local std::uint64_t last = 0;
  return ++last;
}

Term confirmed(Term term, Form form) {
  expect(form.dynamic || form == Form{term.dtype(), term.shape()},
         "C++ and the frontend give a value the same type");
  return term;
}

Term snapshot(const Term& term, Where where) {
  if (!std::holds_alternative<Place>(term.content)) return term;
  Trace& trace = Trace::of(term, where);
  return trace.wrap(trace.read(term));
}

Term converted(const Term& term, Form form, Where where) {
  if (form.dynamic) return snapshot(term, where);
  Trace& trace = Trace::of(term, where);
  const Tensor value = trace.read_as(term, form.dtype);
  if (!value.is_scalar() && value.shape != form.shape) {
    throw Error(ErrorKind::type, concatenate("cannot convert ", value.describe(), " to ",
                                             describe(form.dtype, form.shape)));
  }
  return trace.wrap(frontend::generate(form.shape, [&](int k) { return value[k]; }));
}

Term cast(const Term& value, DType dtype, Where where) {
  Trace& trace = Trace::of(value, where);
  return trace.wrap(frontend::cast(trace.tracer(), trace.read(value), dtype));
}

Term bit_cast(const Term& value, DType dtype, Where where) {
  Trace& trace = Trace::of(value, where);
  return trace.wrap(frontend::bit_cast(trace.tracer(), trace.read(value), dtype));
}

Term unary(Unary op, const Term& operand, Where where) {
  Trace& trace = Trace::of(operand, where);
  return trace.wrap(frontend::unary(trace.tracer(), op, trace.read(operand)));
}

Term binary(Binary op, const Term& left, const Term& right, Where where) {
  if (op == Binary::mul && is_matrix_product(left.shape(), right.shape())) {
    return call(frontend::matrix_product, left, right, where);
  }
  const std::array operands = {left, right};
  Trace& trace = Trace::of(operands, where);
  std::vector<Tensor> values = trace.read_together(operands);
  // An integer exponent stays one, which makes the power a chain of products.
  if (op == Binary::pow && !right.trace && is_integer(right.dtype())) values[1] = trace.read(right);
  return trace.wrap(frontend::binary(trace.tracer(), op, values[0], values[1]));
}

Term select(const Term& condition, const Term& if_true, const Term& if_false, Where where) {
  Trace& trace = Trace::of(condition, where);
  const std::vector<Tensor> values = trace.read_together(std::array{if_true, if_false});
  return trace.wrap(frontend::select(trace.tracer(), trace.read(condition), values[0], values[1]));
}

Term reduce(Binary op, const Term& value, Where where) {
  Trace& trace = Trace::of(value, where);
  return trace.wrap(frontend::reduce(trace.tracer(), op, trace.read(value)));
}

Term assemble(std::span<const Term> parts, int rank, Where where) {
  Trace& trace = Trace::of(parts, where);
  const Shape part_shape = parts.front().shape();
  for (const Term& part : parts) {
    if (part.shape() == part_shape && part_shape.rank == rank - 1) continue;
    throw Error(ErrorKind::type, rank == 1 ? "a vector is made from scalars"
                                           : "a matrix is made from vectors of one length");
  }
  const auto count = static_cast<int>(parts.size());
  const Shape shape = rank == 1 ? Shape::vector(count) : Shape::matrix(count, part_shape.rows);
  return trace.wrap(frontend::assemble(trace.tracer(), trace.read_together(parts), shape));
}

Term call(Tensor (*function)(frontend::Tracer&, const Tensor&), const Term& operand, Where where) {
  Trace& trace = Trace::of(operand, where);
  return trace.wrap(function(trace.tracer(), trace.read(operand)));
}

Term call(Tensor (*function)(frontend::Tracer&, const Tensor&, const Tensor&), const Term& left,
          const Term& right, Where where) {
  const std::array operands = {left, right};
  Trace& trace = Trace::of(operands, where);
  const std::vector<Tensor> values = trace.read_together(operands);
  return trace.wrap(function(trace.tracer(), values[0], values[1]));
}

std::vector<Term> factorise(Factorisation kind, const Term& matrix, Where where) {
  Trace& trace = Trace::of(matrix, where);
  const Tensor value = trace.read(matrix);
  const auto factors = [&](auto function) {
    std::vector<Term> terms;
    for (const Tensor& factor : function(trace.tracer(), value, float_type_of(value))) {
      terms.push_back(trace.wrap(factor));
    }
    return terms;
  };
  if (kind == Factorisation::svd) return factors(frontend::svd);
  return factors(kind == Factorisation::polar ? frontend::polar_decompose
                                              : frontend::symmetric_eigen);
}

Term solve(const Term& matrix, const Term& right_side, Where where) {
  const auto solution = [](frontend::Tracer& tracer, const Tensor& left, const Tensor& right) {
    return frontend::solve(tracer, left, right,
                           frontend::promote(float_type_of(left), right.dtype));
  };
  return call(solution, matrix, right_side, where);
}

Term entry(const Term& whole, std::initializer_list<Term> indices, Where where) {
  Trace& trace = Trace::of(whole, where);
  std::vector<frontend::Selector> selectors;
  for (const Term& index : indices) selectors.emplace_back(trace.read(index));
  if (std::holds_alternative<Place>(whole.content)) {
    return trace.wrap(frontend::subscript(trace.tracer(), trace.place(whole), selectors));
  }
  return trace.wrap(frontend::subscript(trace.tracer(), trace.read(whole), selectors));
}

Term declare(const Term& initial, Where where) {
  Trace& trace = Trace::of(initial, where);
  return trace.wrap(frontend::declare(trace.tracer(), "variable", trace.read(initial)));
}

void store(const Term& target, const Term& value, Where where) {
  Trace& trace = Trace::of(target, where);
  frontend::store(trace.tracer(), trace.place(target), trace.read_as(value, target.dtype()));
}

Term atomic(Atomic op, const Term& target, const Term& operand, Where where) {
  Trace& trace = Trace::of(target, where);
  const Tensor value = trace.read_as(operand, target.dtype());
  return trace.wrap(frontend::atomic(trace.tracer(), op, trace.place(target), value));
}

Term compare_exchange(const Term& target, const Term& expected, const Term& desired, Where where) {
  Trace& trace = Trace::of(target, where);
  const Tensor old_value = trace.read_as(expected, target.dtype());
  const Tensor new_value = trace.read_as(desired, target.dtype());
  return trace.wrap(
      frontend::compare_exchange(trace.tracer(), trace.place(target), old_value, new_value));
}

}  // namespace taichi_lite::dsl::detail
