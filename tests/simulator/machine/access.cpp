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

  std::uint64_t offset_in(const Segments& variables) const {
    const std::uint64_t index = (address >> Segments::address_bits) - 1;
    const std::uint64_t offset = address % (1U << Segments::address_bits);
    if (index >= variables.segments.size() || offset + size > variables.segments[index].bytes) {
      refuse(Status::illegal_address, "is out of bounds");
    }
    // The first shared segment is the dynamic one, whose start the decoder has aligned.
    const std::uint64_t result = variables.segments[index].start + offset;
    if ((result & (size - 1)) != 0) {
      refuse(Status::misaligned_address, "is in a variable that is misaligned for it");
    }
    return result;
  }
};

}  // namespace

Location locate(Warp& warp, int lane, Space space, std::uint64_t address, std::uint64_t size,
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
  switch (request.space) {
    case Space::shared:
      return {warp.block->shared.data() + request.offset_in(warp.block->shared_segments)};
    case Space::local:
      if (access == Access::atomic) request.refuse(Status::illegal_address, "is not allowed");
      return {warp.local + lane * launch.kernel->local.bytes +
              request.offset_in(launch.kernel->local)};
    case Space::parameter:
      if (writes) request.refuse(Status::illegal_address, "is in read-only memory");
      return {launch.parameters.data() + request.offset_in(launch.kernel->parameters)};
    default: break;
  }
  Allocation* allocation = launch.memory->find(address, size);
  if (!allocation) request.refuse(Status::illegal_address, launch.memory->describe_stray(address));
  const bool constant = allocation->kind == Allocation::Kind::constant;
  if (constant && writes) request.refuse(Status::illegal_address, "is in read-only memory");
  if (space != Space::generic && constant != (space == Space::constant)) {
    request.refuse(Status::illegal_address, "is in another state space");
  }
  return {allocation->bytes.get() + (address - allocation->address), allocation};
}

void fail_read_only_conflict(std::uint64_t address) {
  fail(Status::illegal_address, "one launch both writes ", Hexadecimal{address},
       " and reads it through ld.global.nc");
}

}  // namespace simulator
