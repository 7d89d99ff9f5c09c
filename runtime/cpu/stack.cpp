#include "taichi_lite/runtime/cpu/stack.h"

#include <sys/mman.h>

#include <exception>

// NOLINTBEGIN(readability-identifier-naming): AddressSanitizer's names. They are null without it.
extern "C" [[gnu::weak]] void __sanitizer_start_switch_fiber(void** saved, const void* bottom,
                                                             std::size_t size);
extern "C" [[gnu::weak]] void __sanitizer_finish_switch_fiber(void* saved, const void** old_bottom,
                                                              std::size_t* old_size);
// NOLINTEND(readability-identifier-naming)

// Calls `call(work)` with the stack pointer at `top`. The C library's swapcontext makes system
// calls that would double the time of a launch. The directives let a debugger see past the switch.
extern "C" void taichi_lite_call_on_stack(const void* work, void (*call)(const void*), void* top);
asm(R"(
  .pushsection .text.taichi_lite_call_on_stack, "ax", @progbits
  .p2align 4
  .type taichi_lite_call_on_stack, @function
taichi_lite_call_on_stack:
  .cfi_startproc
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  mov %rdx, %rsp
  call *%rsi
  leave
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc
  .size taichi_lite_call_on_stack, . - taichi_lite_call_on_stack
  .globl taichi_lite_call_on_stack
  .hidden taichi_lite_call_on_stack
  .popsection
)");

namespace taichi_lite::cpu {
namespace {

constexpr std::int64_t guard_bytes = std::int64_t{64} << 10;
constexpr std::int64_t large_stack_bytes = std::int64_t{64} << 20;

// Tells AddressSanitizer of both switches, which it would otherwise take for a corrupt stack.
[[gnu::noinline]] void call_under_sanitizer(const void* work, void (*call)(const void*),
                                            std::span<std::byte> stack) {
  const auto announced = [&] {
    const void* home = nullptr;
    std::size_t home_size = 0;
    __sanitizer_finish_switch_fiber(nullptr, &home, &home_size);
    call(work);
    return std::pair(home, home_size);
  };
  // A null first argument frees the sanitizer's copy of these frames, so this one has no locals.
  const auto enter = [](const void* erased) __attribute__((no_sanitize("address"))) {
    const auto [home, home_size] = (*static_cast<decltype(&announced)>(erased))();
    __sanitizer_start_switch_fiber(nullptr, home, home_size);
  };
  void* saved = nullptr;
  __sanitizer_start_switch_fiber(&saved, stack.data(), stack.size());
  taichi_lite_call_on_stack(&announced, enter, stack.data() + stack.size());
  __sanitizer_finish_switch_fiber(saved, nullptr, nullptr);
}

}  // namespace

Stack::Stack(std::int64_t bytes)
    : pages_(map_pages(guard_bytes + bytes, PageAccess::none)),
      memory_(pages_.get() + guard_bytes, static_cast<std::size_t>(bytes)) {
  set_access(memory_.data(), bytes, PageAccess::read_write);
  madvise(memory_.data(), memory_.size(), MADV_NOHUGEPAGE);
}

void Stack::call_erased(void (*function)(const void*), const void* argument) {
  if (__sanitizer_start_switch_fiber != nullptr) [[unlikely]] {
    call_under_sanitizer(argument, function, memory_);
  } else {
    taichi_lite_call_on_stack(argument, function, memory_.data() + memory_.size());
  }
}

void Stack::run(const std::function<void()>& work) {
  std::exception_ptr failure;
  const auto attempt = [&] {
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
  };
  call(+[](decltype(&attempt) each) { (*each)(); }, &attempt);
  if (failure) std::rethrow_exception(failure);
}

void run_on_large_stack(const std::function<void()>& work) {
  thread_local bool is_on_one = false;
  if (is_on_one) {
    work();
    return;
  }
  Stack(large_stack_bytes).run([&] {
    is_on_one = true;
    try {
      work();
    } catch (...) {
      is_on_one = false;
      throw;
    }
    is_on_one = false;
  });
}

}  // namespace taichi_lite::cpu
