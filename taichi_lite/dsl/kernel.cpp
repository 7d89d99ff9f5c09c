#include "taichi_lite/dsl/kernel.h"

#include <algorithm>
#include <utility>

#include "taichi_lite/dsl/trace.h"
#include "taichi_lite/passes/normalize/check_bounds.h"

namespace taichi_lite::dsl {

std::string detail::parameter_name(const KernelOptions& options, std::size_t number,
                                   std::size_t count) {
  const std::vector<std::string>& names = options.parameter_names;
  if (names.empty()) return concatenate("argument", number);
  if (names.size() == count) return names[number];
  throw Error(ErrorKind::argument,
              concatenate("the kernel has ", count, " parameters but ", names.size(), " names"));
}

bool DynamicKernel::is_wide() const {
  const auto has_index = [&](DType index) {
    return std::ranges::any_of(handle_->parameters,
                               [&](const auto& type) { return type && type->index == index; });
  };
  return has_index(DType::i64) && !has_index(DType::i32);
}

void DynamicKernel::trace(std::string name,
                          const std::function<std::vector<detail::Term>(Builder&)>& body,
                          std::span<const std::byte> closure, const KernelOptions& options,
                          detail::Where where) {
  const auto trace = std::make_shared<detail::Trace>(
      std::move(name),
      frontend::LanguageOptions{.debug = options.debug,
                                .fast_math = options.fast_math,
                                .iterations = options.independent ? ir::Iterations::independent
                                                                  : ir::Iterations::unordered},
      options.check_bodies);
  // It changes as bodies run. On the stack it could pass for a captured variable, since the unset
  // bytes of a closure may hold any old address there.
  const std::unique_ptr<Builder> builder(new Builder(trace));
  try {
    trace->at(where);
    const std::vector<detail::Term> returned =
        trace->bodies().run_kernel([&] { return body(*builder); }, closure);
    trace->at(where);
    std::vector<frontend::Tensor> results;
    results.reserve(returned.size());
    for (const detail::Term& term : returned) results.push_back(trace->read(term));
    ir::Kernel traced = trace->tracer().finish(results);
    // The checks become part of the kernel, so that one compiler serves kernels with and without.
    if (options.debug) passes::check_bounds(traced);
    handle_ = std::make_shared<const detail::Definition>(
        detail::Definition{std::move(traced), std::move(builder->parameters_),
                           trace->trees().memory(), trace->trees().device()});
  } catch (const Error& error) {
    throw detail::placed(error, trace->location());
  }
}

}  // namespace taichi_lite::dsl
