#include "taichi_lite/runtime/device.h"

#include <algorithm>
#include <cstdio>
#include <vector>

#include "taichi_lite/runtime/replayer.h"

namespace taichi_lite {

std::unique_ptr<Replayer> Executable::make_replayer() { return nullptr; }

PrintSink DeviceOptions::print_sink() const {
  if (print) return print;
  return [](std::string_view text) {
    std::fwrite(text.data(), 1, text.size(), stdout);
    std::fflush(stdout);
  };
}

std::shared_ptr<Reservation> Device::reserve(std::int64_t bytes, std::int64_t /*item_bytes*/) {
  class Whole final : public Reservation {
   public:
    explicit Whole(std::shared_ptr<Allocation> memory)
        : Reservation(memory->address(), memory->bytes()), memory_(std::move(memory)) {}
    void commit(std::int64_t /*bytes*/) override {}

   private:
    std::shared_ptr<Allocation> memory_;
  };
  return std::make_shared<Whole>(allocate(bytes));
}

std::int64_t Device::reservable_bytes() const { return std::int64_t{64} << 20; }

void Device::copy_within(std::byte* to, const std::byte* from, std::int64_t bytes) {
  std::vector<std::byte> staged(static_cast<std::size_t>(bytes));
  copy_to_host(staged.data(), from, bytes);
  copy_from_host(to, staged.data(), bytes);
}

void Device::fill(std::byte* address, std::span<const std::byte> pattern, std::int64_t count) {
  std::vector<std::byte> staged(pattern.size() * static_cast<std::size_t>(count));
  for (auto at = staged.begin(); at != staged.end();) at = std::ranges::copy(pattern, at).out;
  copy_from_host(address, staged.data(), std::ssize(staged));
}

void Device::run_on_host(const HostPass& pass) {
  std::vector<std::byte> staged(static_cast<std::size_t>(pass.bytes));
  if (pass.access != HostPass::Access::overwrite) {
    copy_to_host(staged.data(), pass.address, pass.bytes);
  }
  pass.body(staged.data(), 0, pass.items);
  if (pass.access != HostPass::Access::read) {
    copy_from_host(pass.address, staged.data(), pass.bytes);
  }
}

}  // namespace taichi_lite
