#include "taichi_lite/runtime/launch_graph.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <utility>

namespace taichi_lite {
namespace {

std::vector<const Signature*> signatures_of(const std::vector<GraphKernel>& kernels) {
  std::vector<const Signature*> signatures(kernels.size());
  std::ranges::transform(kernels, signatures.begin(), &GraphKernel::signature);
  return signatures;
}

}  // namespace

LaunchGraph::LaunchGraph(const GraphOutline& outline, std::vector<GraphKernel> kernels,
                         std::shared_ptr<Device> device)
    : kernels_(std::move(kernels)),
      signature_(signature_of(outline, signatures_of(kernels_))),
      arrays_(outline, signatures_of(kernels_)),
      device_(std::move(device)) {
  std::map<Dispatch, std::size_t> numbers;
  for (const Dispatch& dispatch : outline.dispatches) {
    const auto [entry, is_new] = numbers.try_emplace(dispatch, steps_.size());
    order_.push_back(entry->second);
    if (!is_new) continue;
    steps_.push_back(dispatch);
    const Signature& kernel = *kernels_[static_cast<std::size_t>(dispatch.kernel)].signature;
    slot_count_ += static_cast<std::size_t>(kernel.argument_slots);
    most_results_ = std::max(most_results_, static_cast<std::size_t>(kernel.result_slots));
  }
}

void LaunchGraph::check(std::span<const Slot> arguments) const {
  std::ignore = arrays_.complete(arguments, std::pmr::get_default_resource());
}

void LaunchGraph::launch(std::span<const Slot> arguments, std::span<Slot> results) {
  alignas(Slot) std::array<std::byte, 4096> buffer;
  std::pmr::monotonic_buffer_resource memory(buffer.data(), buffer.size());
  GraphRun(*this, arguments, &memory).launch(arguments, results);
}

GraphRun::GraphRun(const LaunchGraph& graph, std::span<const Slot> arguments,
                   std::pmr::memory_resource* memory)
    : graph_(graph),
      temporaries_(memory),
      slots_(graph.slot_count_, memory),
      results_(graph.most_results_, memory),
      steps_(graph.steps_.size(), memory) {
  std::pmr::vector<Slot> all = graph.arrays_.complete(arguments, memory);
  graph.arrays_.allocate(*graph.device_, all, temporaries_);
  Slot* next = slots_.data();
  auto step = steps_.begin();
  for (const Dispatch& dispatch : graph.steps_) {
    const GraphKernel& kernel = graph.kernels_[static_cast<std::size_t>(dispatch.kernel)];
    ArgumentBinder binder(*kernel.signature, nullptr, memory);
    auto argument = dispatch.arguments.begin();
    int number = 0;
    for (const Parameter& parameter : kernel.signature->parameters) {
      if (parameter.kind != Parameter::Kind::memory) {
        const Parameter& given = graph.arrays_.parameter(*argument++);
        // The graph's own binding has refused a read-only array that any kernel writes.
        std::ignore = binder.bind_packed(
            number, {std::span(all).subspan(static_cast<std::size_t>(given.slot),
                                            static_cast<std::size_t>(given.slot_count()))});
      }
      ++number;
    }
    binder.bind_memory(kernel.memory);
    *step++ = {&kernel.code_for(binder.slots()), {next, binder.slots().size()}};
    next = std::ranges::copy(binder.slots(), next).out;
  }
  if (steps_.empty()) return;
  std::call_once(graph.has_asked_, [&] { graph.replayer_ = steps_.front().code->make_replayer(); });
}

void GraphRun::launch(std::span<const Slot> /*arguments*/, std::span<Slot> /*results*/) {
  if (graph_.replayer_) return graph_.replayer_->launch(steps_, graph_.order_, results_);
  for (const std::size_t number : graph_.order_) {
    steps_[number].code->launch(steps_[number].arguments, results_);
  }
}

}  // namespace taichi_lite
