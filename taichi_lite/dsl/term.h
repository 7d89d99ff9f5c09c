// The untyped operands behind the typed classes, and the operations on them. Keeping these out of
// templates leaves little for a user's compiler to instantiate.
#pragma once

#include <initializer_list>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "taichi_lite/dsl/constant.h"
#include "taichi_lite/frontend/arithmetic.h"
#include "taichi_lite/frontend/place.h"

namespace taichi_lite::dsl::detail {

using frontend::Atomic;
using frontend::Binary;
using frontend::Unary;

class Trace;

struct Term {
  std::shared_ptr<Trace> trace;  // null for a host's constant
  // A place is read each time that the term is used.
  std::variant<frontend::Tensor, frontend::Place, Constant> content;

  [[nodiscard]] DType dtype() const;
  [[nodiscard]] Shape shape() const;
};

// The type that a host's number takes beside a kernel's value, so that `x * 0.5` keeps x's type.
constexpr DType literal_type(DType own, DType neighbour) {
  return is_float(neighbour) ? neighbour : own;
}

// Whether a value may be stored with no cast. A host's integer is also checked against the range.
constexpr bool is_assignable(DType target, DType source, bool from_host) {
  if (from_host) return is_float(target) || is_integer(source);
  return frontend::promote(target, source) == target;
}

// Whether `*` means the matrix product.
constexpr bool is_matrix_product(Shape left, Shape right) {
  return left.rank != 0 && right.rank != 0 && (left.rank == 2 || right.rank == 2);
}

// A number that this thread has not been given before.
std::uint64_t next_serial();
// The term, after a check that the frontend gave it the type which C++ worked out.
Term confirmed(Term term, Form form);
// What the term holds now.
Term snapshot(const Term& term, Where where = {});
// As by assignment to a variable of that form.
Term converted(const Term& term, Form form, Where where);

Term cast(const Term& value, DType dtype, Where where);
Term bit_cast(const Term& value, DType dtype, Where where);
Term unary(Unary op, const Term& operand, Where where);
Term binary(Binary op, const Term& left, const Term& right, Where where);
Term select(const Term& condition, const Term& if_true, const Term& if_false, Where where);
Term reduce(Binary op, const Term& value, Where where);
// A vector from scalars, or a matrix from its rows.
Term assemble(std::span<const Term> parts, int rank, Where where);

using Tensor = frontend::Tensor;
Term call(Tensor (*function)(frontend::Tracer&, const Tensor&), const Term& operand, Where where);
Term call(Tensor (*function)(frontend::Tracer&, const Tensor&, const Tensor&), const Term& left,
          const Term& right, Where where);

enum class Factorisation : std::uint8_t { svd, polar, symmetric_eigen };
std::vector<Term> factorise(Factorisation kind, const Term& matrix, Where where);
Term solve(const Term& matrix, const Term& right_side, Where where);

// An entry of a place is a place.
Term entry(const Term& whole, std::initializer_list<Term> indices, Where where);
Term declare(const Term& initial, Where where);
void store(const Term& target, const Term& value, Where where);
Term atomic(Atomic op, const Term& target, const Term& operand, Where where);
Term compare_exchange(const Term& target, const Term& expected, const Term& desired, Where where);

}  // namespace taichi_lite::dsl::detail
