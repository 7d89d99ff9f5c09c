#include "taichi_lite/passes/autodiff/reverse_mode.h"

#include <utility>

#include "taichi_lite/passes/autodiff/backward_pass.h"
#include "taichi_lite/passes/autodiff/overwrites.h"

namespace taichi_lite::passes::autodiff {

ir::Kernel reverse_mode(ir::Kernel traced, const Twins& gradients) {
  prepare_for_backward_pass(traced);
  BackwardPass backward = build_backward_pass(traced, gradients);
  refuse_overwrites(traced, backward.needed);
  Signature& signature = backward.kernel.signature;
  signature.name += "_grad";
  signature.results.clear();
  signature.result_slots = 0;
  signature.messages.clear();
  signature.uses_random = false;
  mark_written_parameters(backward.kernel);
  return std::move(backward.kernel);
}

}  // namespace taichi_lite::passes::autodiff
