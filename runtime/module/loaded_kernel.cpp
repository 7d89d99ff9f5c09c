#include "taichi_lite/runtime/module/loaded_kernel.h"

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::aot {

LoadedKernel::LoadedKernel(const KernelRecord& record, Loaders loaders, BoundMemory memory,
                           std::shared_ptr<Stager> stager)
    : signature_(record.signature),
      result_names_(record.result_names),
      metadata_(record.metadata),
      memory_(std::move(memory)),
      stager_(std::move(stager)),
      loaders_(std::move(loaders)) {
  for (const Parameter& parameter : signature_.parameters) {
    if (parameter.kind != Parameter::Kind::memory) passed_.push_back(parameter);
  }
}

Coverage LoadedKernel::coverage_for(std::span<const Slot> arguments) const {
  for (const Parameter& parameter : passed_) {
    if (has_wide_extent(arguments.subspan(static_cast<std::size_t>(parameter.slot)),
                        parameter.rank)) {
      return Coverage::huge;
    }
  }
  return variant_for(signature_, arguments) == Variant{} ? Coverage::fast : Coverage::general;
}

Executable& LoadedKernel::executable(std::span<const Slot> arguments) {
  const Coverage coverage = coverage_for(arguments);
  const auto number = static_cast<std::size_t>(coverage);
  if (Executable* ready = ready_[number].load(std::memory_order_acquire)) return *ready;
  if (!loaders_[number]) {
    throw Error(ErrorKind::argument,
                concatenate("the kernel ", signature_.name, " was saved without code for arrays ",
                            coverage == Coverage::huge ? "with an extent of 2^31 or more"
                                                       : "that are large, strided or overlapping"));
  }
  const std::scoped_lock lock(mutex_);
  if (!owned_[number]) {
    owned_[number] = loaders_[number]();
    ready_[number].store(owned_[number].get(), std::memory_order_release);
  }
  return *owned_[number];
}

}  // namespace taichi_lite::aot
