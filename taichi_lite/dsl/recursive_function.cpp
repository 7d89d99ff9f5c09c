#include "taichi_lite/dsl/recursive_function.h"

#include "taichi_lite/dsl/trace.h"

namespace taichi_lite::dsl::detail {
namespace {

using frontend::CallArgument;

Tensor read_in_form(Trace& trace, const Term& term, Form form, Where where) {
  return trace.read(converted(trace.wrap(trace.read_as(term, form.dtype)), form, where));
}

}  // namespace

FunctionBase::FunctionBase(Builder& builder, std::string name, std::vector<Form> parameters,
                           std::optional<Form> result)
    : builder_(builder),
      identity_(builder.trace_->control().add_label()),
      name_(std::move(name)),
      parameters_(std::move(parameters)),
      result_(result) {}

std::optional<Term> FunctionBase::call(const std::vector<Term>& arguments, Where where) const {
  return builder_.trace_->bodies().run_library([&] { return trace_call(arguments, where); });
}

std::optional<Term> FunctionBase::trace_call(const std::vector<Term>& arguments,
                                             Where where) const {
  Trace& trace = builder_.trace_->at(where);
  if (!*body_) {
    throw Error(ErrorKind::syntax,
                concatenate("the function '", name_, "' is called before it is defined"));
  }
  std::vector<CallArgument> passed;
  passed.reserve(arguments.size());
  for (std::size_t k = 0; k < arguments.size(); ++k)
    passed.emplace_back(read_in_form(trace, arguments[k], parameters_[k], where));

  frontend::RecursiveFunction function{identity_, name_};
  if (result_) function.results.push_back({result_->dtype, result_->shape});
  function.trace = [&](const std::vector<CallArgument>& parameters) -> std::vector<Tensor> {
    std::vector<Term> terms;
    terms.reserve(parameters.size());
    for (const CallArgument& each : parameters) terms.push_back(trace.wrap(std::get<Tensor>(each)));
    // The body cannot break out of the loops around a call.
    auto loops = std::exchange(builder_.loops_, {});
    const std::optional<Term> result =
        builder_.run([&] { return (*body_)(terms); }, "the function that is called here", where);
    builder_.loops_ = std::move(loops);
    if (!result) return {};
    return {read_in_form(trace, *result, *result_, {})};
  };
  const std::vector<Tensor> results = trace.recursion().call(function, passed);
  if (results.empty()) return std::nullopt;
  return trace.wrap(results.front());
}

}  // namespace taichi_lite::dsl::detail
