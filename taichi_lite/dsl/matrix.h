// Functions of whole vectors and matrices.
#pragma once

#include <array>

#include "taichi_lite/dsl/math.h"
#include "taichi_lite/frontend/matrix.h"

namespace taichi_lite::dsl {

namespace detail {

template <typename A, typename B>
constexpr void require_like_vectors() {
  static_assert(form<A>.dynamic || form<B>.dynamic ||
                    (form<A>.shape.rank == 1 && form<A>.shape == form<B>.shape),
                "this function takes two vectors of one length");
}

constexpr bool may_be_square(Form form, int least, int most) {
  const Shape shape = form.shape;
  return form.dynamic || (shape.rank == 2 && shape.rows == shape.columns && shape.rows >= least &&
                          shape.rows <= most);
}

template <typename T>
std::vector<Term> factorise(Factorisation kind, const Value<T>& matrix, Where where) {
  static_assert(may_be_square(form_of<T>, 2, 3) && form_of<T>.may_be_float(),
                "this function takes a square matrix of floats with 2 or 3 rows");
  return factorise(kind, term_of(matrix), where);
}

}  // namespace detail

template <detail::Operand... Entries>
auto make_vector(const Entries&... entries) {
  static_assert((detail::Traced<Entries> || ...), "a vector of host numbers is a Vector<T, Size>");
  static_assert((detail::form<Entries>.may_have_rank(0) && ...), "a vector is made from scalars");
  return detail::typed<detail::promoted_form<Entries...>().with(Shape::vector(sizeof...(Entries)))>(
      detail::assemble(std::array{detail::term_of(entries)...}, 1, {}));
}

template <detail::Operand... Rows>
auto make_matrix(const Rows&... rows) {
  static_assert((detail::Traced<Rows> || ...), "a matrix of host numbers is a Matrix<T, R, C>");
  static_assert((detail::form<Rows>.may_have_rank(1) && ...), "a matrix is made from its rows");
  constexpr detail::Form row = detail::elementwise_form<Rows...>();
  return detail::typed<row.with(Shape::matrix(sizeof...(Rows), row.shape.rows))>(
      detail::assemble(std::array{detail::term_of(rows)...}, 2, {}));
}

// Of all the entries.
template <typename T>
auto sum(const Value<T>& x, detail::Where where = detail::Where::current()) {
  return detail::typed<detail::form_of<T>.with(Shape{})>(
      detail::reduce(detail::Binary::add, detail::term_of(x), where));
}

template <typename T>
Value<bool> any(const Value<T>& x, detail::Where where = detail::Where::current()) {
  return detail::Access::make<Value<bool>>(
      detail::reduce(detail::Binary::bit_or, detail::term_of(dsl::cast<bool>(x, where)), where));
}

template <typename T>
Value<bool> all(const Value<T>& x, detail::Where where = detail::Where::current()) {
  return detail::Access::make<Value<bool>>(
      detail::reduce(detail::Binary::bit_and, detail::term_of(dsl::cast<bool>(x, where)), where));
}

template <typename A, typename B>
  requires detail::Operands<A, B>
auto dot(const A& left, const B& right, detail::Where where = detail::Where::current()) {
  detail::require_like_vectors<A, B>();
  return detail::typed<detail::promoted_form<A, B>().with(Shape{})>(
      detail::call(frontend::dot, detail::term_of(left), detail::term_of(right), where));
}

// A vector for three entries, and a scalar for two.
template <typename A, typename B>
  requires detail::Operands<A, B>
auto cross(const A& left, const B& right, detail::Where where = detail::Where::current()) {
  detail::require_like_vectors<A, B>();
  constexpr detail::Form both = detail::promoted_form<A, B>();
  static_assert(both.dynamic || both.shape.rows == 2 || both.shape.rows == 3,
                "cross() takes vectors of 2 or 3 entries");
  return detail::typed<(both.shape.rows == 2 ? both.with(Shape{}) : both)>(
      detail::call(frontend::cross, detail::term_of(left), detail::term_of(right), where));
}

template <typename A, typename B>
  requires detail::Operands<A, B>
auto outer_product(const A& left, const B& right, detail::Where where = detail::Where::current()) {
  static_assert(detail::form<A>.may_have_rank(1) && detail::form<B>.may_have_rank(1),
                "outer_product() takes two vectors");
  constexpr Shape shape = Shape::matrix(detail::form<A>.shape.rows, detail::form<B>.shape.rows);
  return detail::typed<detail::promoted_form<A, B>().with(shape)>(
      detail::call(frontend::outer_product, detail::term_of(left), detail::term_of(right), where));
}

template <typename T>
auto squared_norm(const Value<T>& vector, detail::Where where = detail::Where::current()) {
  return dsl::dot(vector, vector, where);
}

template <typename T>
auto norm(const Value<T>& vector, detail::Where where = detail::Where::current()) {
  return dsl::sqrt(dsl::squared_norm(vector, where), where);
}

template <typename T>
auto normalized(const Value<T>& vector, detail::Where where = detail::Where::current()) {
  return detail::apply<detail::Binary::raw_div>(vector, dsl::norm(vector, where), where);
}

template <typename T>
auto transpose(const Value<T>& matrix, detail::Where where = detail::Where::current()) {
  constexpr detail::Form given = detail::form_of<T>;
  static_assert(given.may_have_rank(2), "transpose() takes a matrix");
  return detail::typed<given.with(Shape::matrix(given.shape.columns, given.shape.rows))>(
      detail::call(frontend::transpose, detail::term_of(matrix), where));
}

template <typename T>
auto trace(const Value<T>& matrix, detail::Where where = detail::Where::current()) {
  constexpr detail::Form given = detail::form_of<T>;
  static_assert(detail::may_be_square(given, 1, given.shape.rows), "trace() takes a square matrix");
  return detail::typed<given.with(Shape{})>(
      detail::call(frontend::trace, detail::term_of(matrix), where));
}

template <typename T>
auto determinant(const Value<T>& matrix, detail::Where where = detail::Where::current()) {
  static_assert(detail::may_be_square(detail::form_of<T>, 1, 4),
                "determinant() takes a square matrix with at most 4 rows");
  return detail::typed<detail::form_of<T>.with(Shape{})>(
      detail::call(frontend::determinant, detail::term_of(matrix), where));
}

template <typename T>
Value<T> inverse(const Value<T>& matrix, detail::Where where = detail::Where::current()) {
  static_assert(
      detail::may_be_square(detail::form_of<T>, 1, 4) && detail::form_of<T>.may_be_float(),
      "inverse() takes a square matrix of floats with at most 4 rows");
  return detail::Access::make<Value<T>>(
      detail::call(frontend::inverse, detail::term_of(matrix), where));
}

// The x for which `matrix * x` is `right_side`.
template <typename T, detail::Operand B>
auto solve(const Value<T>& matrix, const B& right_side,
           detail::Where where = detail::Where::current()) {
  static_assert(detail::form_of<T>.may_be_float() && detail::form_of<T>.may_have_rank(2) &&
                    detail::form<B>.may_have_rank(1),
                "solve() takes a matrix of floats and a vector");
  return detail::typed<detail::promoted_form<B, Value<T>>()>(
      detail::solve(detail::term_of(matrix), detail::term_of(right_side), where));
}

// These three follow the signs and orders that frontend/decomposition.h states.

// U, S and V, where the matrix is `U * S * transpose(V)`.
template <typename T>
std::array<Value<T>, 3> svd(const Value<T>& matrix,
                            detail::Where where = detail::Where::current()) {
  const auto factors = detail::factorise(detail::Factorisation::svd, matrix, where);
  const auto factor = [&](int k) { return detail::Access::make<Value<T>>(factors[k]); };
  return {factor(0), factor(1), factor(2)};
}

// An orthogonal R and a symmetric S, where the matrix is `R * S`.
template <typename T>
std::array<Value<T>, 2> polar_decompose(const Value<T>& matrix,
                                        detail::Where where = detail::Where::current()) {
  const auto factors = detail::factorise(detail::Factorisation::polar, matrix, where);
  return {detail::Access::make<Value<T>>(factors[0]), detail::Access::make<Value<T>>(factors[1])};
}

// A vector of eigenvalues, and a matrix with the eigenvectors as its columns.
template <typename T>
auto symmetric_eigen(const Value<T>& matrix, detail::Where where = detail::Where::current()) {
  constexpr detail::Form given = detail::form_of<T>;
  const auto factors = detail::factorise(detail::Factorisation::symmetric_eigen, matrix, where);
  return std::pair(detail::typed<given.with(Shape::vector(given.shape.rows))>(factors[0]),
                   detail::typed<given>(factors[1]));
}

}  // namespace taichi_lite::dsl
