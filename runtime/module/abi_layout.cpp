// Saved modules have these numbers compiled into them. A structure may grow at its end, with a new
// `abi_version`, but nothing here may move.

#include <cstddef>

#include "taichi_lite/runtime/cpu/kernel_abi.h"
#include "taichi_lite/runtime/cuda/kernel_abi.h"
#include "taichi_lite/runtime/sparse/sparse_layout.h"

namespace taichi_lite {
namespace {

template <typename... Enumerators>
constexpr bool count_from_zero(Enumerators... enumerators) {
  int next = 0;
  return ((static_cast<int>(enumerators) == next++) && ...);
}

static_assert(count_from_zero(DType::u1, DType::i8, DType::i16, DType::i32, DType::i64, DType::u8,
                              DType::u16, DType::u32, DType::u64, DType::f16, DType::bf16,
                              DType::f32, DType::f64));
static_assert(count_from_zero(Reduction::add, Reduction::mul, Reduction::min, Reduction::max,
                              Reduction::bit_and, Reduction::bit_or, Reduction::bit_xor));
static_assert(sizeof(Slot) == 8 && sizeof(DType) == 1 && sizeof(Reduction) == 1);
// Saved fast code assumes this limit, so it may fall but never rise.
static_assert(narrow_offset_limit <= std::int64_t{1} << 30);

static_assert(offsetof(cpu::KernelContext, services) == 0);
static_assert(offsetof(cpu::KernelContext, arguments) == 8);
static_assert(offsetof(cpu::KernelContext, scratch) == 16);
static_assert(offsetof(cpu::KernelContext, seed) == 24);
static_assert(offsetof(cpu::KernelContext, stopped) == 32);

static_assert(offsetof(cpu::KernelServices, parallel_for) == 0);
static_assert(offsetof(cpu::KernelServices, print) == 8);
static_assert(offsetof(cpu::KernelServices, fail) == 16);
static_assert(offsetof(cpu::KernelServices, claim_block) == 24);
static_assert(offsetof(cpu::KernelServices, release_block) == 32);

static_assert(offsetof(cpu::ParallelLoop, body) == 0);
static_assert(offsetof(cpu::ParallelLoop, count) == 8);
static_assert(offsetof(cpu::ParallelLoop, step) == 16);
static_assert(offsetof(cpu::ParallelLoop, cost) == 24);
static_assert(offsetof(cpu::ParallelLoop, max_threads) == 32);
static_assert(offsetof(cpu::ParallelLoop, target_count) == 40);
static_assert(offsetof(cpu::ParallelLoop, targets) == 48);
static_assert(sizeof(cpu::ParallelLoop) == 56);

static_assert(offsetof(cpu::ReductionTarget, base) == 0);
static_assert(offsetof(cpu::ReductionTarget, first) == 8);
static_assert(offsetof(cpu::ReductionTarget, count) == 16);
static_assert(offsetof(cpu::ReductionTarget, updates) == 24);
static_assert(offsetof(cpu::ReductionTarget, dtype) == 32);
static_assert(offsetof(cpu::ReductionTarget, reduction) == 33);
static_assert(offsetof(cpu::ReductionTarget, dense) == 34);
static_assert(sizeof(cpu::ReductionTarget) == 40);

static_assert(offsetof(cuda::LaunchHeader, scratch) == 0);
static_assert(offsetof(cuda::LaunchHeader, seed) == 8);
static_assert(offsetof(cuda::LaunchHeader, mailbox) == 16);
static_assert(offsetof(cuda::LaunchHeader, arguments) == 24);
static_assert(sizeof(cuda::LaunchHeader) == 32);

static_assert(offsetof(cuda::Mailbox, stopped) == 0);
static_assert(offsetof(cuda::Mailbox, printed) == 8);
static_assert(offsetof(cuda::Mailbox, stored) == 16);
static_assert(offsetof(cuda::Mailbox, failure) == 24);
static_assert(offsetof(cuda::Mailbox, prints) == 8192);

static_assert(cuda::Mailbox::print_capacity == std::size_t{1} << 21);
static_assert(cuda::inline_slot_limit == 500 && cuda::shared_memory_limit == 32768);

// A manifest lists the columns of a sparse tree, and these say what is in them.
static_assert(sparse::zero_block == 0 && sparse::discard_block == 1 && sparse::first_block == 2);
static_assert(sparse::locked == -2147483648);
static_assert(sparse::block_is_active == 1 && sparse::block_is_listed == 2);
static_assert(sparse::cell_is_active == 1 && sparse::cell_was_active == 2);
static_assert(count_from_zero(sparse::Counter::used, sparse::Counter::room, sparse::Counter::free,
                              sparse::Counter::released, sparse::Counter::exhausted));

}  // namespace
}  // namespace taichi_lite
