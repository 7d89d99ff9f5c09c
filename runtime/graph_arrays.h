// What a run of a graph does about its arrays before any launch: it checks those that have to
// match, and allocates the temporaries.
#pragma once

#include <memory>
#include <memory_resource>
#include <span>
#include <vector>

#include "taichi_lite/runtime/device.h"
#include "taichi_lite/runtime/graph_outline.h"

namespace taichi_lite {

class GraphArrays {
 public:
  using Memory = std::pmr::vector<std::shared_ptr<Allocation>>;

  // Throws as `signature_of` does.
  GraphArrays(const GraphOutline& outline, std::span<const Signature* const> kernels);

  // By the number that a Dispatch has for it.
  [[nodiscard]] const Parameter& parameter(int number) const {
    return all_.parameters[position_of(number, argument_count_)];
  }

  // The arguments' slots, and then those of the temporaries, which have no addresses yet. Throws an
  // Error of kind `argument` if arrays that have to match do not.
  [[nodiscard]] std::pmr::vector<Slot> complete(std::span<const Slot> arguments,
                                                std::pmr::memory_resource* memory) const;
  // Fills in those addresses, which last as long as `temporaries` does.
  void allocate(Device& device, std::span<Slot> slots, Memory& temporaries) const;

 private:
  void lay_out(int number, std::span<Slot> slots) const;
  void check_match(std::span<const int> arrays, std::span<const Slot> slots) const;

  Signature all_;
  std::size_t argument_count_;
  std::vector<Temporary> temporaries_;
  std::vector<std::vector<int>> matched_;
};

}  // namespace taichi_lite
