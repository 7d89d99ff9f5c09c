#include "machine/access.h"

#include "failure.h"

namespace simulator {
namespace {

struct Request {
  int lane;
  Space space;
  std::uint64_t address;
  std::uint64_t size;
  Access access;

  [[noreturn]] void refuse(Status status, const std::string& reason) const {
    constexpr std::array spaces{"generic", "global", "constant", "shared", "local", "parameter"};
    constexpr std::array accesses{"load", "load", "store", "atomic"};
    fail(status, "lane ", lane, "'s ", size, "-byte ", spaces[static_cast<int>(space)], " ",
         accesses[static_cast<int>(access)], " at ", Hexadecimal{address}, " ", reason);
  }

  const Segments::Segment& variable_in(const Segments& variables) const {
    const std::uint64_t index = (address >> Segments::address_bits) - 1;
    if (index >= variables.segments.size() || offset() + size > variables.segments[index].bytes) {
      refuse(Status::illegal_address, "is out of bounds");
    }
    if ((variables.segments[index].start & (size - 1)) != 0) {
      refuse(Status::misaligned_address, "is in a variable that is misaligned for it");
    }
    return variables.segments[index];
  }

  std::uint64_t offset() const { return address % (1U << Segments::address_bits); }
};

}  // namespace

Region locate(Warp& warp, int lane, Space space, std::uint64_t address, std::uint64_t size,
              Access access) {
  Request request{lane, space, address, size, access};
  if (space == Space::generic) {
    for (const Space candidate : {Space::shared, Space::local, Space::parameter}) {
      if ((address ^ window(candidate)) >> window_bits == 0) request.space = candidate;
    }
    request.address -= window(request.space);
  }
  if ((address & (size - 1)) != 0) request.refuse(Status::misaligned_address, "is misaligned");

  Launch& launch = *warp.launch;
  const bool writes = access == Access::store || access == Access::atomic;
  const auto whole_variable = [&](const Segments& variables, std::byte* storage) {
    const Segments::Segment& variable = request.variable_in(variables);
    return Region{address - request.offset(), variable.bytes, storage + variable.start};
  };
  switch (request.space) {
    case Space::shared:
      return whole_variable(warp.block->shared_segments, warp.block->shared.data());
    case Space::local: {
      if (access == Access::atomic) request.refuse(Status::illegal_address, "is not allowed");
      const Segments& frame = launch.kernel->local;
      Region region = whole_variable(frame, warp.local + lane * frame.bytes);
      region.is_private = true;
      return region;
    }
    case Space::parameter:
      if (writes) request.refuse(Status::illegal_address, "is in read-only memory");
      return whole_variable(launch.kernel->parameters, launch.parameters.data());
    default: break;
  }
  Allocation* allocation = launch.memory->find(address, size);
  if (!allocation) request.refuse(Status::illegal_address, launch.memory->describe_stray(address));
  const bool constant = allocation->kind == Allocation::Kind::constant;
  if (writes && (constant || !allocation->is_writable))
    request.refuse(Status::illegal_address, "is in read-only memory");
  if (space != Space::generic && constant != (space == Space::constant)) {
    request.refuse(Status::illegal_address, "is in another state space");
  }
  return {allocation->address, allocation->size, allocation->touch(), allocation};
}

void fail_read_only_conflict(std::uint64_t address) {
  fail(Status::illegal_address, "one launch both writes ", Hexadecimal{address},
       " and reads it through ld.global.nc");
}

}  // namespace simulator
