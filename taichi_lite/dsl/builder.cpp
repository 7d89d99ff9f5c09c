#include "taichi_lite/dsl/builder.h"

#include <algorithm>

#include "taichi_lite/dsl/trace.h"
#include "taichi_lite/frontend/message.h"

namespace taichi_lite::dsl {
namespace {

using detail::Access;
using detail::Term;
using detail::Trace;
using frontend::Phrase;
using frontend::Tensor;

// A body is traced after its loop has begun, so any loop may turn out to need these. A scope that
// nothing leaves compiles to nothing.
constexpr frontend::LoopOptions any_exit{.serial = true, .breaks = true, .continues = true};

Tensor bound_of(Trace& trace, const Term& term) {
  const Tensor bound = trace.read(term);
  if (is_float(bound.dtype)) {
    throw Error(ErrorKind::type,
                concatenate("the bounds of a loop must be integers, not ", bound.describe()));
  }
  return detail::needs_wide_index(bound.dtype) ? frontend::cast(trace.tracer(), bound, DType::i64)
                                               : bound;
}

int add_domain(Trace& trace, const detail::Axes& axes) {
  detail::TreeBindings& trees = trace.trees();
  if (axes.node) return trees.domain_of(*axes.node);
  if (axes.field) return trees.domain_of(trees.buffer_of(*axes.field));
  return axes.buffer ? trees.domain_of(*axes.buffer) : ir::plain_box;
}

std::vector<Tensor> yields_of(Trace& trace, const std::optional<Term>& value) {
  if (!value) return {};
  return {trace.read(*value)};
}

std::vector<Phrase> phrases_of(Trace& trace, std::string_view format,
                               const std::vector<Term>& values) {
  const auto malformed = [&](std::string_view problem) {
    return Error(ErrorKind::syntax, concatenate("the format \"", format, "\" ", problem));
  };
  std::vector<Phrase> phrases(1);
  auto value = values.begin();
  for (std::string_view rest = format; !rest.empty();) {
    if (const bool doubled = rest.starts_with("{{") || rest.starts_with("}}");
        doubled || (rest[0] != '{' && rest[0] != '}')) {
      phrases.back().text += rest[0];
      rest.remove_prefix(doubled ? 2 : 1);
      continue;
    }
    const std::size_t end = rest.find('}');
    if (end == std::string_view::npos || !(rest.starts_with("{}") || rest.starts_with("{:"))) {
      throw malformed("has a brace that is not part of {}, {:conversion}, {{ or }}");
    }
    if (value == values.end()) throw malformed("has more fields than there are values");
    phrases.push_back({std::string(end > 1 ? rest.substr(2, end - 2) : ""), trace.read(*value++)});
    phrases.emplace_back();
    rest.remove_prefix(end + 1);
  }
  if (value != values.end()) throw malformed("has fewer fields than there are values");
  return phrases;
}

void require_valid(Shape shape) {
  const bool valid = shape.rank >= 0 && shape.rank <= 2 && shape.rows > 0 && shape.columns > 0 &&
                     (shape.rank == 2 || shape.columns == 1) && (shape.rank > 0 || shape.rows == 1);
  if (!valid) {
    throw Error(ErrorKind::type,
                "a shape is that of a scalar, or of a vector or matrix with at least one entry");
  }
}

}  // namespace

Builder::~Builder() { trace_->close(); }

std::optional<Term> Builder::run(const detail::Body& body, const char* statement, Where where) {
  trace_->bodies().run_body(body, statement, where);
  return trace_->bodies().take_value();
}

void Builder::run_only_branch(const detail::Body& body, bool captures_nothing, Where where) {
  const std::int64_t before = trace_->operation_count();
  run(body, "if_", where);
  // A body with captures may be empty because a C++ `if` in it chose so.
  if (captures_nothing && trace_->operation_count() == before && trace_->bodies().is_checking()) {
    throw detail::error_at(
        ErrorKind::syntax,
        "the body of if_ adds nothing to the kernel. A C++ `return` ends only the body, and an "
        "assignment to a C++ variable happens whatever the condition. To skip the rest of an "
        "iteration, write `k.if_(condition, [&] { k.continue_(); });`. If the body is empty on "
        "purpose, leave out the if_, or set the kernel's option `.check_bodies = false`",
        where);
  }
}

Term Builder::adopt(const Term& constant, Where where) {
  return trace_->wrap(trace_->at(where).read(constant));
}

Term Builder::declare(const Term& initial, detail::Form form, Where where) {
  const Tensor value =
      trace_->at(where).read_as(initial, form.dynamic ? initial.dtype() : form.dtype);
  return detail::declare(detail::converted(trace_->wrap(value), form, where), where);
}

Value<Dynamic> Builder::random(DType dtype, Where where) {
  return Access::make<Value<Dynamic>>(trace_->wrap(trace_->at(where).control().random(dtype)));
}

std::vector<Term> Builder::begin_for(const detail::Axes& axes, std::optional<LoopHints> hints,
                                     Where where) {
  Trace& trace = trace_->at(where);
  frontend::LoopOptions options = any_exit;
  if (hints) {
    if (!trace.control().may_run_in_parallel()) {
      throw Error(ErrorKind::syntax,
                  "parallel_for cannot stand inside a branch or another loop; use serial_for, or "
                  "one parallel_for over a grid");
    }
    if (hints->max_threads < 0 || hints->block_size < 0 || hints->lanes < 0 || hints->lanes > 32 ||
        (hints->lanes & (hints->lanes - 1)) != 0) {
      throw Error(ErrorKind::argument,
                  "no hint of a loop is negative, and its lanes are 0, 1, 2, 4, 8, 16 or 32");
    }
    options.serial = false;
    options.hints = *hints;
  }
  std::vector<frontend::Range> ranges;
  ranges.reserve(axes.list.size());
  for (const detail::Axis& axis : axes.list) {
    ranges.push_back(
        {bound_of(trace, axis.begin), bound_of(trace, axis.end), bound_of(trace, axis.step)});
  }
  if (!ranges.empty() && (hints || axes.only_active)) options.domain = add_domain(trace, axes);
  if (axes.first_fastest) std::ranges::reverse(ranges);
  std::vector<Term> indices;
  for (const Tensor& index : trace.control().begin_for(ranges, options)) {
    indices.push_back(trace.wrap(index));
  }
  if (axes.first_fastest) std::ranges::reverse(indices);
  loops_.push_back(hints ? Loop::parallel : Loop::serial);
  return indices;
}

void Builder::begin_while(Where where) {
  trace_->at(where).control().begin_while(any_exit);
  loops_.push_back(Loop::condition);
}

void Builder::test_while(const Term& condition, Where where) {
  Trace& trace = trace_->at(where);
  trace.control().test_while(trace.read(condition));
  loops_.back() = Loop::serial;
}

void Builder::end_loop() {
  trace_->control().end_loop();
  loops_.pop_back();
}

void Builder::break_(Where where) {
  Trace& trace = trace_->at(where);
  if (loops_.empty() || loops_.back() != Loop::serial) {
    throw Error(ErrorKind::syntax, "break_ belongs in the body of a serial_for or a while_");
  }
  trace.control().break_loop();
}

void Builder::continue_(Where where) {
  Trace& trace = trace_->at(where);
  if (loops_.empty() || loops_.back() == Loop::condition) {
    throw Error(ErrorKind::syntax, "continue_ belongs in the body of a loop");
  }
  trace.control().continue_loop();
}

void Builder::begin_if(const Term& condition, Where where) {
  Trace& trace = trace_->at(where);
  trace.control().begin_if(trace.read(condition));
}

void Builder::begin_else(const std::optional<Term>& value, Where where) {
  Trace& trace = trace_->at(where);
  trace.control().begin_else(yields_of(trace, value));
}

std::optional<Term> Builder::end_if(const std::optional<Term>& value, Where where) {
  Trace& trace = trace_->at(where);
  const std::vector<Tensor> results = trace.control().end_if(yields_of(trace, value));
  if (results.empty()) return std::nullopt;
  return trace.wrap(results.front());
}

void Builder::print_terms(const detail::Format& format, const std::vector<Term>& values) {
  Trace& trace = trace_->at(format.where);
  std::vector<Phrase> phrases = phrases_of(trace, format.text, values);
  phrases.push_back({"\n"});
  frontend::print(trace.tracer(), phrases);
}

void Builder::assert_terms(const Term& condition, const detail::Format& format,
                           const std::vector<Term>& values) {
  Trace& trace = trace_->at(format.where);
  const ir::Value holds = frontend::truth(trace.tracer(), trace.read(condition));
  frontend::check(trace.tracer(), holds, phrases_of(trace, format.text, values));
}

Value<Dynamic> Builder::parameter(std::string name, DType dtype, Shape shape, Where where) {
  Trace& trace = trace_->at(where);
  require_valid(shape);
  parameters_.emplace_back();
  return Access::make<Value<Dynamic>>(
      trace.wrap(trace.tracer().add_value_parameter(std::move(name), dtype, shape)));
}

DynamicBuffer Builder::buffer(std::string name, const BufferType& type, Where where) {
  Trace& trace = trace_->at(where);
  require_valid(type.element);
  if (type.rank < 0 || (type.index != DType::i32 && type.index != DType::i64)) {
    throw Error(ErrorKind::type, "a buffer's rank is at least 0, and its index type is i32 or i64");
  }
  Shape stored = type.element;
  if (type.order == Order::column_major && stored.rank == 2) std::swap(stored.rows, stored.columns);
  const int number = trace.tracer().add_array_parameter(
      std::move(name), type.dtype, stored, type.rank, {.wide = type.index == DType::i64});
  parameters_.emplace_back(type);
  return Access::make<DynamicBuffer>(detail::BufferHandle{trace_, number, type});
}

}  // namespace taichi_lite::dsl
