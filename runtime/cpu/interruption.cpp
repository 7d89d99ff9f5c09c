#include "taichi_lite/runtime/cpu/interruption.h"

namespace taichi_lite::cpu {
namespace {

// Only a thread and its own signal handlers share any of this, so it needs no processor fence.
constexpr auto relaxed = std::memory_order_relaxed;

thread_local std::atomic<Interruptible*> innermost = nullptr;

}  // namespace

Interruptible::Interruptible() : outer_(innermost.load(relaxed)) {
  innermost.store(this, std::memory_order_release);
}

Interruptible::~Interruptible() { innermost.store(outer_, std::memory_order_release); }

void Interruptible::interrupt() noexcept {
  Interruptible* scope = innermost.load(std::memory_order_acquire);
  if (scope == nullptr) return;
  scope->requested_.store(true, relaxed);
  if (KernelContext* context = scope->running_.load(relaxed)) {
    std::atomic_ref(context->stopped).store(1, relaxed);
  }
}

void Interruptible::watch(KernelContext* context) noexcept {
  Interruptible* scope = innermost.load(relaxed);
  if (scope == nullptr) return;
  scope->running_.store(context, relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (scope->requested_.load(relaxed)) interrupt();
}

}  // namespace taichi_lite::cpu
