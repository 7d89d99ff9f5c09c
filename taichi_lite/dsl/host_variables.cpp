#include "taichi_lite/dsl/host_variables.h"

#include <pthread.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace taichi_lite::dsl::detail {
namespace {

using Address = HostVariables::Address;
constexpr std::size_t word_bytes = sizeof(std::uint64_t);

// C++ gives no meaning to a read that spans several objects and their padding, and sanitizers
// report one. The processor's own copy is defined for any mapped memory.
void copy_memory(void* target, Address source, std::size_t bytes) {
  asm volatile("rep movsb" : "+D"(target), "+S"(source), "+c"(bytes) : : "memory");
}

// As much as a number at this address can take up, given that numbers are aligned.
std::uint64_t number_at(Address address) {
  std::uint64_t bits = 0;
  copy_memory(&bits, address, std::min(word_bytes, std::size_t{1} << std::countr_zero(address)));
  return bits;
}

// The upper half of a word may be a neighbour of the number, such as another thread's counter. Of
// the numbers that fill a word, only a double often changes in that half alone.
bool is_same_number(std::uint64_t before, std::uint64_t after) {
  if (before == after) return true;
  return static_cast<std::uint32_t>(before) == static_cast<std::uint32_t>(after) &&
         !std::isnormal(std::bit_cast<double>(before)) &&
         !std::isnormal(std::bit_cast<double>(after));
}

}  // namespace

HostVariables::HostVariables() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
  void* low = nullptr;
  std::size_t bytes = 0;
  if (pthread_attr_getstack(&attributes, &low, &bytes) == 0) {
    stack_ = {reinterpret_cast<Address>(low), reinterpret_cast<Address>(low) + bytes};
  }
  pthread_attr_destroy(&attributes);
}

void HostVariables::add_closure(std::span<const std::byte> closure, Address frame) {
  const auto start = reinterpret_cast<Address>(closure.data());
  frames_.push_back({start, start + closure.size()});
  if (frame < stack_.low || frame >= stack_.high) return;
  for (std::size_t offset = 0; offset + word_bytes <= closure.size(); offset += word_bytes) {
    Address target = 0;
    copy_memory(&target, start + offset, word_bytes);
    if (target > frame && target < stack_.high) captured_.push_back(target);
  }
}

void HostVariables::push_frames(Address low, Address high) {
  // Code that has moved to another thread, or to a coroutine's stack, has no such range.
  const bool is_on_stack = stack_.low <= low && low <= high && high <= stack_.high;
  frames_.push_back(is_on_stack ? Range{low, high} : Range{});
}

HostVariables::Snapshot HostVariables::snapshot() const {
  Snapshot now;
  for (const auto& [low, high] : frames_) {
    const std::size_t used = now.frames.size();
    now.frames.resize(used + (high - low));
    copy_memory(now.frames.data() + used, low, high - low);
  }
  now.captured.resize(captured_.size());
  std::ranges::transform(captured_, now.captured.begin(), number_at);
  return now;
}

bool HostVariables::differ_from(const Snapshot& before) const {
  const Snapshot now = snapshot();
  return now.frames != before.frames ||
         !std::ranges::equal(before.captured, now.captured, is_same_number);
}

}  // namespace taichi_lite::dsl::detail
