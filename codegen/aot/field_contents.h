// Finds the fields that a module's kernels use and never change, such as lookup tables.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/runtime/field_view.h"
#include "taichi_lite/runtime/module/manifest.h"

namespace taichi_lite::aot {

// What kernels do with the bits of a scalar. Only in a word of quantised fields do those differ.
struct BitUse {
  Bits used = 0;
  Bits written = 0;

  void add(BitUse other) { *this = {used | other.used, written | other.written}; }
  [[nodiscard]] Bits kept() const { return used & ~written; }
};

// The bits of its word that one component of a quantised field has, in any of its elements.
Bits bits_of(const quant::Packing& packing);

// By buffer and component, for the fields that are not quantised. A component that is chosen at run
// time may be any.
std::map<std::pair<int, std::size_t>, BitUse> find_bit_uses(const ir::Kernel& traced);

// Each scalar component of a dense field counts by itself, since an allocation may interleave those
// that are written with those that are not. It keeps the memory of the latter alive.
class FieldContents {
 public:
  // What a memory parameter stands for, here and in the module.
  struct Memory {
    std::shared_ptr<Allocation> allocation;
    int number = 0;
  };
  struct Snapshot {
    FieldRecord field;  // with only the components that no kernel writes
    std::string bytes;
  };

  // `memories` has an entry for each memory parameter outside a sparse tree. `device` can read them
  // all.
  void add_kernel(const ir::Kernel& traced, const std::map<int, Memory>& memories,
                  const std::shared_ptr<Device>& device);
  // What they hold now. Those that hold only zeros are left out.
  [[nodiscard]] std::vector<Snapshot> read() const;

 private:
  // A component's memory and offset, which no other component shares.
  using Place = std::pair<int, std::int64_t>;
  struct Field {
    FieldRecord record;
    FieldView view;
  };

  std::map<std::vector<Place>, Field> fields_;
  std::map<Place, BitUse> uses_;
};

}  // namespace taichi_lite::aot
