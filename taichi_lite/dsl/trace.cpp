#include "taichi_lite/dsl/trace.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace taichi_lite::dsl::detail {

using frontend::Place;

Trace::Trace(std::string name, frontend::LanguageOptions options, bool check_bodies)
    : tracer_(std::move(name), options), control_(tracer_), bodies_(check_bodies) {}

Trace& Trace::of(std::span<const Term> operands, Where where) {
  for (const Term& operand : operands) {
    if (operand.trace) return operand.trace->at(where);
  }
  throw error_at(ErrorKind::type,
                 "at least one operand must be a kernel's value; make one with Builder::constant",
                 where);
}

Trace& Trace::at(Where where) {
  if (closed_) {
    throw error_at(ErrorKind::syntax,
                   "this value belongs to a kernel whose function has returned; pass it on through "
                   "a buffer or a result",
                   where);
  }
  ++operation_count_;
  if (where.line() == 0) return *this;
  location_ = location_of(where);
  const auto [found, is_new] =
      location_numbers_.try_emplace({location_.file, location_.line, location_.column});
  if (is_new) found->second = tracer_.add_location(location_);
  tracer_.builder().set_location(found->second);
  return *this;
}

void Trace::require_usable(const Term& term, std::span<const ir::Value> values) {
  if (term.trace.get() != this) {
    throw Error(ErrorKind::syntax,
                "this value belongs to another kernel; pass it on through a buffer or an argument");
  }
  const auto is_visible = [&](ir::Value value) { return tracer_.builder().is_visible(value); };
  if (!std::ranges::all_of(values, is_visible)) {
    throw Error(ErrorKind::syntax,
                "this value was made inside a branch or loop that has ended; assign it to a "
                "variable that is declared before that branch or loop");
  }
}

const Place& Trace::place(const Term& term) {
  const auto& place = std::get<Place>(term.content);
  require_usable(term, place.indices);
  require_usable(term, place.components);
  if (place.is_variable()) require_usable(term, {&place.declaration, 1});
  return place;
}

Tensor Trace::read(const Term& term) {
  if (const auto* constant = std::get_if<Constant>(&term.content)) {
    return frontend::generate(constant->shape(), [&](int k) {
      return tracer_.builder().constant(constant->dtype(), constant->entries()[k]);
    });
  }
  if (const auto* value = std::get_if<Tensor>(&term.content)) {
    require_usable(term, value->elements);
    return *value;
  }
  return frontend::load(tracer_, place(term));
}

std::vector<Tensor> Trace::read_together(std::span<const Term> terms) {
  std::optional<DType> traced;
  for (const Term& term : terms) {
    if (term.trace) traced = frontend::promote(traced.value_or(term.dtype()), term.dtype());
  }
  std::vector<Tensor> values;
  for (const Term& term : terms) {
    const bool adapts = !term.trace && traced;
    values.push_back(adapts ? read_as(term, literal_type(term.dtype(), *traced)) : read(term));
  }
  return values;
}

Tensor Trace::read_as(const Term& term, DType dtype) {
  if (const auto* constant = std::get_if<Constant>(&term.content)) {
    return read({nullptr, constant->to(dtype, {})});
  }
  if (!is_assignable(dtype, term.dtype(), false)) {
    throw Error(ErrorKind::type, concatenate("converting ", name(term.dtype()), " to ", name(dtype),
                                             " may lose precision; cast it if that is intended"));
  }
  return frontend::cast(tracer_, read(term), dtype);
}

}  // namespace taichi_lite::dsl::detail
